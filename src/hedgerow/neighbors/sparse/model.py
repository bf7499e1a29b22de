"""A finished neighbours model of a sparse matrix, and how it reads new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Encoder, as_frame
from hedgerow.codebook.frames.cells import library_of
from hedgerow.codebook.frames.frame import Frame
from hedgerow.core.fitted import encoder_for
from hedgerow.errors import DataError
from hedgerow.neighbors.checks import sparse_rows
from hedgerow.neighbors.model import Neighbors
from hedgerow.neighbors.search.postings import Sparse
from hedgerow.neighbors.sparse.values import SparseValues


@dataclass(frozen=True, eq=False, repr=False)
class SparseNeighbors(Neighbors):
    """A neighbours model whose ``values`` are ``SparseValues``.

    Its schema only counts the columns.
    """

    @property
    def used(self) -> list[int]:
        return []

    def settings(self) -> dict[str, Any]:
        return self.choices.settings()

    def _one_for_each(self, values: Floats) -> Iterator[Neighbors]:
        return iter(())

    def feature_name(self, feature: int) -> str:
        return f"x{feature}"


def frame_of(rows: Sparse) -> Frame:
    """Wrap sparse rows in a ``Frame`` that has a matrix but no named columns."""
    return Frame([], rows.shape[0], [].__getitem__, named=False, matrix=lambda: rows)


class SparseEncoder(Encoder):
    """An encoder for a sparse matrix or an array of numbers, whose columns match by position."""

    def frame_of(self, table: Any, one_row: bool = False) -> Frame:
        if isinstance(table, Frame) and not table.names:
            return table
        n_columns = self.schema.n_sparse_columns
        if library_of(table) != "scipy" and as_frame(table, one_row=True).named:
            raise DataError(
                "This model was fitted on a sparse matrix, so it takes a matrix or an array of "
                f"{n_columns:,} columns, and not a table with named columns."
            )
        rows = sparse_rows(table, "X")
        if rows.shape[1] != n_columns:
            raise DataError(
                f"X has {rows.shape[1]} features, but {self._owner} is expecting {n_columns} "
                "features as input."
            )
        return frame_of(rows)

    def encode(self, table: Any, *_: Any, **__: Any) -> Any:
        return SparseValues(self.frame_of(table).matrix())

    def each_row(self, values: Any) -> Any:
        return [values.take([row]) for row in range(values.shape[1])]

    def unseen_values(self, _: Frame, __: Floats, rows: Sequence[int]) -> list[dict[str, Any]]:
        return [{} for _ in rows]


@encoder_for.register
def _encoder(model: SparseNeighbors, owner: str) -> Encoder:
    return SparseEncoder(model.schema, [], owner)
