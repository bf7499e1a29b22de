"""The public ``Codebook``: a mapping from each column's name to its description."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from hedgerow.codebook.encode import Encoder
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.learn import learn
from hedgerow.codebook.report import report_text
from hedgerow.errors import DataError, quote
from hedgerow.schema import UNSEEN, Column, Kind, Schema, Target


class Codebook(Mapping[str, Column]):
    """Each column's kind, and its categories or range. Printing it gives the column report.

    A fitted model has one as ``codebook_``. It maps each column's name to its description.

    Examples
    --------
    >>> book = Codebook.from_table({"sky": ["Sunny", "rain", " SUNNY"], "mm": ["0", "12,5", "?"]})
    >>> book["mm"].kind, book["mm"].high, book["mm"].gaps
    ('number', 12.5, 1)
    >>> codes = book.encode({"sky": "RAIN", "mm": 3})
    >>> book.decode(codes).to_pylist()
    [{'sky': 'rain', 'mm': 3.0}]
    """

    def __init__(self, schema: Schema, hints: Hints | None = None) -> None:
        self.schema = schema
        self._hints = hints or Hints()
        self._by_name = {column.name: column for column in schema.columns}

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        kinds: Mapping[str | int, Kind] | None = None,
        missing: Iterable[Any] | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> Self:
        """Describe every column of a table. The options are those of the estimators."""
        hints = Hints(kinds, missing, decimal, date_order)
        return cls(learn(table, None, None, hints).schema, hints)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.schema.columns

    @property
    def target(self) -> Target | None:
        return self.schema.target

    def encode(self, table: Any, *, strict: bool = False) -> NDArray[np.float64]:
        """Encode a table as a matrix of codes, with a column for each feature that is not ignored.

        A missing value is NaN, and a category never seen is -1 or, with ``strict``, an error.
        """
        return Encoder(self.schema).encode(table, replace(self._hints, strict=strict)).T.copy()

    def decode(self, codes: ArrayLike) -> pa.Table:
        """Convert a matrix of codes back to a table of values. This reverses ``encode``."""
        by_feature = np.asarray(codes, float).T
        features = self.schema.features
        if by_feature.ndim != 2 or len(by_feature) != len(features):
            raise DataError(
                f"Expected rows of {len(features)} codes, got shape {by_feature.T.shape}."
            )
        for column, values in zip(features, by_feature, strict=True):
            known = np.isnan(values) | np.isin(values, np.arange(UNSEEN, len(column.categories)))
            if column.categories and not known.all():
                raise DataError(
                    f"Column {quote(column.name)} has no code {values[known.argmin()]}."
                )
        pairs = zip(features, by_feature.tolist(), strict=True)
        return pa.table({column.name: list(map(column.value, values)) for column, values in pairs})

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return report_text(self.schema)
