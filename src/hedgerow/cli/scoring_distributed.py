"""``predict`` on a cluster."""

import secrets
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from distributed import Future, get_client

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.progress import task
from hedgerow.codebook import Tally
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Predictions
from hedgerow.distributed.passes import Lazy, compute, later, watching
from hedgerow.distributed.predict import predictions_later
from hedgerow.distributed.reading import located
from hedgerow.distributed.source import PartitionSource
from hedgerow.drift.watch import Watch, baseline_of
from hedgerow.errors import HedgerowError
from hedgerow.io.read.files import conform_to_schema
from hedgerow.io.scored import scored, write_tables

AddedColumns = Callable[[Fitted, Predictions, Floats], dict[str, Any]]

_AHEAD = 4
"""The partitions scored ahead of the one being written. More would fill the workers' memory."""


def score_distributed(
    fitted: Fitted,
    source: PartitionSource,
    output: Path | None,
    kind: str | None,
    tally: Tally,
    watch: Watch,
    added_columns: AddedColumns,
) -> None:
    """Predict a table's partitions on the cluster, and write the rows with their predictions.

    An output with no suffix is a folder, which the workers fill. Any other is written by the
    client.
    """
    tables = source.load(None)
    shared, values, predictions, tallies = predictions_later(fitted, tables, source.locations)
    parts = [
        later(_scored, table, shared, found, codes, added_columns=added_columns)
        for table, codes, found in zip(tables, values, predictions, strict=True)
    ]
    checks = [later(_checks, shared, *pair) for pair in zip(values, tallies, strict=True)]
    if output is None or (output.suffix and not output.is_dir()):
        write_tables(_in_order(parts, checks, source.locations, tally, watch), output, kind)
        return
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise HedgerowError(
            f"{output} is already there, and is not an empty folder. Choose another name."
        )
    draft = output.absolute().with_name(f".{output.name}.{secrets.token_hex(4)}.part")
    paths = [draft / f"part-{number:06}.{kind or 'parquet'}" for number in range(len(parts))]
    draft.mkdir()
    try:
        written = [
            later(_write, part, own, path=path)
            for part, own, path in zip(parts, checks, paths, strict=True)
        ]
        for own, name in zip(compute("Scoring", written, written), source.locations, strict=True):
            with located(name):
                tally.add(own[0])
            watch.add(own[1])
        draft.replace(output)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _scored(
    table: pa.Table, fitted: Fitted, found: Predictions, values: Floats, added_columns: AddedColumns
) -> pa.Table:
    return scored(table, added_columns(fitted, found, values))


def _checks(fitted: Fitted, values: Floats, tally: Tally) -> tuple[Tally, Watch]:
    return tally, Watch.of(baseline_of(fitted.model), values)


def _write(table: pa.Table, checks: tuple[Tally, Watch], path: Path) -> tuple[Tally, Watch]:
    write_tables([table], path, None)
    return checks


def _in_order(
    parts: list[Lazy], checks: list[Lazy], names: list[str], tally: Tally, watch: Watch
) -> Iterator[pa.Table]:
    client = get_client()
    waiting: deque[list[Future[Any]]] = deque()
    schema = None
    with task("Scoring", len(parts)) as advance:
        for number, name in enumerate(names):
            for coming in range(number + len(waiting), min(number + _AHEAD, len(parts))):
                waiting.append(client.compute([parts[coming], checks[coming]]))
            futures = waiting.popleft()
            with watching(client, futures):
                table, own = client.gather(futures)
            with located(name):
                tally.add(own[0])
            watch.add(own[1])
            yield conform_to_schema(table, schema := schema or table.schema, name)
            advance(1)
