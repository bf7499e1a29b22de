"""The explanation of a prediction by a neighbours model of a sparse matrix."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.fitted import Fitted
from hedgerow.errors import HedgerowError, quote_some
from hedgerow.explain.base import Row, explain_row, explained_rows
from hedgerow.explain.neighbors import (
    SHOWN_COLUMNS,
    NeighborsExplanation,
    case_of,
    explain_columns,
    shares_of_distance,
    vote_fields,
    voters,
)
from hedgerow.neighbors.search.postings import Sparse
from hedgerow.neighbors.sparse.model import SparseNeighbors


@explain_row.register
def _explain(model: SparseNeighbors, row: Row, n_jobs: int | None) -> NeighborsExplanation:
    query: Any = row.codes
    rows, distances, votes = voters(model, query, n_jobs)
    space = model.choices.space
    n_columns = model.schema.n_sparse_columns
    near: Any = model.values.take(rows, axis=1)
    own_point: Sparse = space.points(query)[:, :n_columns]
    points: Sparse = space.points(near)[:, :n_columns]
    differences = abs(points - own_point[np.zeros(len(rows), np.int64)])
    cases = []
    overall = Counter[str]()
    for rank, (position, distance, vote) in enumerate(zip(rows, distances, votes, strict=True)):
        features, apart = _stored_entries(differences, rank)
        shares = _named(features, shares_of_distance(apart[None], space.p)[0])
        values = _named(*_stored_entries(near.matrix, rank))
        cases.append(case_of(model, position, distance, vote, values, _texts(values), shares))
        overall.update({name: vote * share for name, share in shares.items()})
    total = overall.total() or 1
    values = _named(*_stored_entries(query.matrix, 0))
    # What makes rows near is what they share, so those columns come first.
    features, sizes = _stored_entries(own_point, 0)
    in_common = sizes * (votes @ points[:, features])
    heaviest = [f"x{each}" for each in features[np.lexsort((-abs(sizes), -in_common))]]
    largest_first = {name: float(share / total) for name, share in overall.most_common()}
    return NeighborsExplanation(
        **row.common_fields(),
        **vote_fields(model),
        values=values,
        texts=_texts(values),
        neighbors=tuple(cases),
        distance_shares=largest_first,
        columns=tuple(dict.fromkeys([*heaviest, *largest_first]))[:SHOWN_COLUMNS],
    )


@explain_columns.register
def _explain_columns(
    model: SparseNeighbors, fitted: Fitted, X: Any, row: int | None, columns: Sequence[str | int]
) -> list[NeighborsExplanation]:
    found = [re.fullmatch(r"x?(\d{1,9})", str(name), re.ASCII) for name in columns]
    positions = [int(each[1]) if each else -1 for each in found]
    known = range(len(model.values))
    if unknown := [name for name, at in zip(columns, positions, strict=True) if at not in known]:
        raise HedgerowError(
            f"There is no column {quote_some(unknown)}. They run from 'x0' to 'x{known[-1]}'."
        )
    names = tuple(f"x{at}" for at in dict.fromkeys(positions))
    rows = explained_rows(fitted, X, row)
    return [replace(_explain(model, each, fitted.learner.n_jobs), columns=names) for each in rows]


def _stored_entries(matrix: Sparse, row: int) -> tuple[Ints, Floats]:
    stored = slice(*matrix.indptr[row : row + 2])
    return matrix.indices[stored], matrix.data[stored]


def _named(features: Ints, numbers: Floats) -> dict[str, float]:
    return dict(zip(map("x{}".format, features.tolist()), numbers.tolist(), strict=True))


def _texts(values: dict[str, float]) -> dict[str, str]:
    return {name: f"{value:.4g}" for name, value in values.items()}
