"""Settings for every test, the examples in docstrings included."""

import os
from collections.abc import Generator

# Kernels check no bounds in normal use. Under test, a stray index is an error.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("SCIPY_ARRAY_API", "1")  # or scikit-learn skips one of its checks

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("HEDGEROW_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Where everything should be installed, a skipped test is a failure."""
    report = yield
    is_skipped = report.skipped and not hasattr(report, "wasxfail")
    if is_skipped and os.environ.get("HEDGEROW_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report
