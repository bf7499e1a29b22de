"""A listener for the start and the end of Numba's compiling."""

import gc
from typing import Any

from numba.core import event

from hedgerow._runtime import progress


class CompileListener(event.Listener):
    """Announces compiling, and defers full garbage collections, which take a tenth of its time.

    Numba compiles one kernel at a time, with its helpers nested inside.
    """

    def __init__(self) -> None:
        self._thresholds: list[tuple[int, int, int]] = []

    def on_start(self, started: Any) -> None:
        if _is_ours(started):
            self._thresholds.append(gc.get_threshold())
            progress.compiling()
            gc.set_threshold(200_000, 20, 1_000)

    def on_end(self, ended: Any) -> None:
        if _is_ours(ended):
            gc.set_threshold(*self._thresholds.pop())


def _is_ours(compiling: Any) -> bool:
    """Whether a compile event is for one of this package's functions. Numba reports everyone's."""
    function = getattr(compiling.data.get("dispatcher"), "py_func", None)
    return str(getattr(function, "__module__", "")).startswith("hedgerow.")
