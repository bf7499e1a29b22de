"""Timing, peak memory and printing, for all the benchmarks. Memory figures need Linux."""

import ctypes
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_STATUS = Path("/proc/self/status")


def megabytes(field: str) -> float:
    """``VmRSS`` is this process's memory now, and ``VmHWM`` its peak."""
    found = re.search(rf"{field}:\s*(\d+)", _STATUS.read_text()) if _STATUS.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else float("nan")


def release_free_memory() -> None:
    """Give the system what glibc has kept of earlier work, which would hide the next peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def reset_peak() -> float:
    if _STATUS.exists():
        Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


def timed(
    work: Callable[[], Any], budget: float = 4.0, least_runs: int = 1
) -> tuple[Any, dict[str, float]]:
    """Run work until the budget is spent. Memory is the first run's peak above what was in use."""
    before, times, peak, result = reset_peak(), [], 0.0, None
    while len(times) < least_runs or (sum(times) < budget and len(times) < 15):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        peak = peak or megabytes("VmHWM") - before
    return result, {"seconds": statistics.median(times), "megabytes": peak}


def in_own_process(script: str, *arguments: str, source: Path | None = None) -> Any:
    """Run a script and read the JSON on its last line. Thread pools of peers disturb each other.

    ``source`` is the ``src`` folder of another checkout to import hedgerow from.
    """
    environment = os.environ | ({"PYTHONPATH": str(source.resolve())} if source else {})
    command = [sys.executable, script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def print_row(cells: Sequence[object], heading: bool = False) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if heading:
        print_row(["---"] * len(cells))


def print_machine() -> None:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    vectors = [flag for flag in ("avx2", "avx512bw", "avx512_vnni", "asimd") if flag in info]
    processor = name[1] if name else platform.machine()
    print(
        f"{processor}, {os.cpu_count()} cores, {', '.join(vectors)}; "
        f"Python {platform.python_version()}\n"
    )
