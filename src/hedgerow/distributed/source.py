"""A table in partitions: a Dask DataFrame, or files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd

from hedgerow.codebook import as_frame
from hedgerow.codebook.frames.cells import library_of
from hedgerow.core.metadata import Metadata
from hedgerow.distributed.passes import Lazy, later
from hedgerow.errors import DataError
from hedgerow.io.read import Options
from hedgerow.io.read.pieces import pieces_of, read_piece

WEIGHT, EXPOSURE = "hedgerow weight", "hedgerow exposure"
"""The names of the columns that hold sample weights and exposures that came as Dask Series."""


@dataclass(frozen=True)
class PartitionSource:
    names: list[str]
    locations: list[str]
    """The name of each partition in error messages."""
    load: Callable[[Sequence[str] | None], list[Lazy]]
    """Gives the lazy partitions, with at least the named columns, or with all for None."""
    named: bool = True
    target_in_table: bool = True

    def map(
        self, function: Callable[..., Any], columns: list[str] | None, *lazy: Lazy, **settings: Any
    ) -> list[Lazy]:
        """Apply a function lazily to each raw partition, passing its name as ``location``."""
        tables = zip(self.load(columns), self.locations, strict=True)
        return [later(function, each, *lazy, location=name, **settings) for each, name in tables]


def from_files(path: str, options: Options) -> PartitionSource:
    """Split a file, a folder or a pattern of files into partitions that the workers read."""
    pieces = pieces_of(path, options)
    names = read_piece(pieces[0], header_only=True).column_names

    def load(columns: Sequence[str] | None) -> list[Lazy]:
        return [later(read_piece, piece=piece, columns=columns) for piece in pieces]

    return PartitionSource(names, [str(piece) for piece in pieces], load)


def from_dask(table: Any, y: Any, metadata: Metadata) -> tuple[PartitionSource, str, Metadata]:
    """Turn a Dask DataFrame into a source that also holds the target, weights and exposures.

    Returns the source, the target column's name, and metadata that names the other two columns.
    """
    if isinstance(table, PartitionSource):
        return table, y, metadata
    if getattr(table, "ndim", 2) != 2 or not hasattr(table, "columns"):
        raise DataError("Of Dask's collections only a DataFrame is supported.")
    frame = as_frame(table._meta)
    table = table.rename(columns=dict(zip(table.columns, frame.names, strict=True)))
    in_table = isinstance(y, str)
    given = {"y": y, "sample_weight": metadata.sample_weight, "exposure": metadata.exposure}
    for role, column in given.items():
        if isinstance(column, str) or (column is None and role != "y"):
            continue
        if library_of(column) != "dask" or not hasattr(column, "divisions") or column.ndim != 1:
            raise DataError(f"On a cluster, {role} must be a column's name or a Dask Series.")
        # A target that is a column of the table takes that column's place.
        own_name = column.name if isinstance(column.name, str) and column.name else "y"
        given[role] = {"y": own_name, "sample_weight": WEIGHT, "exposure": EXPOSURE}[role]
        table = _with_column(table, given[role], column)

    # Every pass needs the same partitions, and Dask would merge them if it read fewer columns.
    parts = table.to_delayed()
    locations = [f"partition {number}" for number in range(len(parts))]
    names = list(table.columns)
    source = PartitionSource(names, locations, lambda _columns: parts, frame.named, in_table)
    return source, given["y"], Metadata(given["sample_weight"], given["exposure"])


def _with_column(table: Any, name: str, column: Any) -> Any:
    """Add a Dask Series to a table, pairing rows by position, as on one machine, not by index."""
    if column.npartitions != table.npartitions:
        raise DataError(
            f"The table has {table.npartitions} partitions, but {name!r} has {column.npartitions}."
        )
    tables, columns = (each.to_delayed(optimize_graph=False) for each in (table, column))
    parts = [later(_assigned, *pair, name=name) for pair in zip(tables, columns, strict=True)]
    return dd.from_delayed(parts, table._meta.assign(**{name: column._meta}), verify_meta=False)


def _assigned(part: Any, column: Any, name: str) -> Any:
    if len(part) != len(column):
        raise DataError(
            f"A partition has {len(part):,} rows, but its part of {name!r} has {len(column):,}."
        )
    if name in part and not part[name].array.equals(column.array):
        raise DataError(
            f"The table has a column {name!r} that differs from the target of that name. "
            "Rename one."
        )
    return part.assign(**{name: column.array})
