"""Keeping workers within a small memory limit, much of which their libraries already fill."""

from functools import partial

import pyarrow as pa
from distributed import Worker, WorkerPlugin
from distributed.spill import SpillBuffer
from tornado.ioloop import PeriodicCallback

_MILLISECONDS = 200
"""The time between updates. It is short because a worker can fill its memory within seconds."""


class MemoryMonitor(WorkerPlugin):
    name = "hedgerow memory"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        timer = PeriodicCallback(partial(_update_memory, worker), _MILLISECONDS)
        worker.periodic_callbacks[self.name] = timer
        _update_memory(worker)
        timer.start()

    def teardown(self, worker: Worker) -> None:
        worker.periodic_callbacks.pop(self.name).stop()
        if isinstance(worker.data, SpillBuffer):
            worker.data.offset = 0


def _update_memory(worker: Worker) -> None:
    # Arrow keeps freed memory until it next allocates, which a paused worker never does.
    pa.default_memory_pool().release_unused()
    # Dask moves results to disk as they arrive only once they alone fill 60% of the limit. With
    # the libraries on top that is too late, so all other memory is counted too.
    if isinstance(worker.data, SpillBuffer):
        held = getattr(worker.data.fast, "total_weight", 0)
        worker.data.offset = max(0, worker.monitor.get_process_memory() - held)
