"""The options that put a command on a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

from hedgerow.cli.options import ReadingOptions
from hedgerow.errors import HedgerowError, needs

if TYPE_CHECKING:
    from hedgerow.distributed.source import PartitionSource


@Parameter(name="*", group="On a cluster")
@dataclass(kw_only=True)
class ClusterOptions:
    scheduler: str | None = None
    """The address of a Dask scheduler to run on. Its workers must be able to read the files."""
    workers: int | None = None
    """Run on this many worker processes, started on this machine."""
    memory_limit: str | None = None
    """The memory of each process that --workers starts, such as 4GB."""

    def __bool__(self) -> bool:
        is_local = self.workers is not None
        if (self.scheduler and is_local) or (self.memory_limit and not is_local):
            raise HedgerowError(
                "Give either --scheduler, or --workers with or without --memory-limit."
            )
        return self.scheduler is not None or is_local

    @contextmanager
    def reading(self, data: str, reading: ReadingOptions) -> Iterator["PartitionSource"]:
        """Connect to the cluster or start a local one, and yield the files as partitions."""
        distributed = needs("distributed", "dask")
        import dask

        from hedgerow.distributed.source import from_files

        if self.workers is not None and self.workers < 1:
            raise HedgerowError("--workers must be at least 1.")
        source = from_files(data, reading.layout())
        try:
            if self.scheduler:
                client = distributed.Client(self.scheduler)
            else:
                client = distributed.Client(
                    n_workers=self.workers,
                    host="127.0.0.1",
                    dashboard_address=None,
                    silence_logs=logging.ERROR,
                    memory_limit=self.memory_limit or "auto",
                )
        except (OSError, ValueError, RuntimeError) as error:
            raise HedgerowError(f"Cannot reach or start the cluster: {error}") from None
        # By default a local cluster stops replacing a worker that is not back 15 seconds after it
        # died, which happens if the worker restarts slowly or dies again.
        with client, dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}):
            yield source
