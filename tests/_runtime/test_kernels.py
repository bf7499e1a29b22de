"""Kernels as plain Python, and compiled for other CPUs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features
from tables import ESTIMATORS, mixed, n_classes_for

from hedgerow._runtime import jit

SEARCH_TESTS = Path(__file__).parents[1] / "neighbors" / "test_search.py"


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_plain_python_gives_the_same_bits(kind, monkeypatch):
    table = mixed(70, n_classes=n_classes_for(kind))
    y = table.pop("y").str[-1].astype(int)

    def outputs():
        model = kind(**({"p": 2, "scale": "range"} if "KNN" in kind.__name__ else {})).fit(table, y)
        return getattr(model, "predict_proba", model.predict)(mixed(30, 1))

    compiled = outputs()
    monkeypatch.setattr(jit, "_plain_steps_left", 1e18)
    np.testing.assert_array_equal(outputs(), compiled)


_HERE = set(get_host_cpu_features().split(","))
_AVX2 = "+sse4.2,+avx,+avx2,+fma"


@pytest.mark.parametrize(
    "features", ["", _AVX2, f"{_AVX2},+avxvnni"], ids=["generic", "AVX2", "VNNI"]
)
def test_search_built_for_other_cpus(features):
    """Features that this CPU lacks are left out. All other tests use all that it has."""
    present = ",".join(feature for feature in features.split(",") if feature in _HERE)
    tests = [str(SEARCH_TESTS), "-k", "equals_naive or 8_bit"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": present},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout


_TILE = """if 1:
    import sys
    from numba.core.codegen import JITCPUCodegen

    # The code is laid out for the CPU in question, but compiled for this one, which can run it.
    real = JITCPUCodegen.magic_tuple
    JITCPUCodegen.magic_tuple = lambda self: (real(self)[0], "", sys.argv[1])
    import pytest
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[2]]))"""


def test_search_laid_out_for_avx512():
    tests = f"{SEARCH_TESTS}::test_equals_naive"
    done = subprocess.run(
        [sys.executable, "-c", _TILE, "+avx512bw", tests],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
