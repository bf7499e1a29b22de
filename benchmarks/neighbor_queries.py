"""Cosine, sparse and radius queries, and added rows: ``python benchmarks/neighbor_queries.py``.

Each time includes building the index, and each library uses all the cores.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from measure import print_machine, print_row, timed
from real_inputs import film_titles
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

import hedgerow as hr

_K, _QUERIES, _TEXT_QUERIES = 10, 5_000, 3_000
Case = tuple[str, Callable[[], Any], str, Callable[[], Any]]
"""A title, our work, and the name and work of what it is compared with."""


def _nearest(X: Any, Q: Any, metric: str) -> Any:
    return hr.NeighborIndex(X, metric=metric).query(Q, _K)


def cosine() -> Iterator[Case]:
    for width in (16, 128):
        X = np.random.default_rng(0).normal(size=(50_000 + _QUERIES, width)).astype(np.float32)
        search = partial(_nearest, X[_QUERIES:], X[:_QUERIES])
        title = f"Cosine, 50,000 by {width}"
        yield title, partial(search, "cosine"), "Euclidean", partial(search, "minkowski")


def sparse() -> Iterator[Case]:
    """TF-IDF of 50,000 film titles, by words and by character trigrams."""
    from sparse_dot_topn import sp_matmul_topn

    def peer(X: Any, Q: Any) -> Any:
        return NearestNeighbors(metric="cosine", n_jobs=-1).fit(X).kneighbors(Q, _K)

    titles = film_titles()[: 50_000 + _TEXT_QUERIES]
    for terms, analyzer, n in ("words", "word", 1), ("trigrams", "char_wb", 3):
        rows = TfidfVectorizer(analyzer=analyzer, ngram_range=(n, n)).fit_transform(titles)
        X, Q, title = rows[_TEXT_QUERIES:], rows[:_TEXT_QUERIES], f"Cosine, 50,000 titles, {terms}"
        ours = partial(_nearest, X, Q, "cosine")
        yield title, ours, "scikit-learn", partial(peer, X, Q)
        top = partial(sp_matmul_topn, Q, X.T, _K, sort=True, n_threads=os.cpu_count())
        yield title, ours, "sparse_dot_topn", top


def radius() -> Iterator[Case]:
    """The radius takes in about 50 rows."""

    def ours(X: Any, Q: Any, r: float) -> Any:
        return hr.NeighborIndex(X).query_radius(Q, r)

    def peer(X: Any, Q: Any, r: float) -> Any:
        return NearestNeighbors(n_jobs=-1).fit(X).radius_neighbors(Q, r, sort_results=True)

    for width, n_queries in ((3, 50_000), (32, _QUERIES)):
        X, Q = np.split(np.random.default_rng(0).random((100_000 + n_queries, width)), [100_000])
        job = X, Q, np.median(hr.NeighborIndex(X).query(Q[:100], 50)[0][:, -1])
        yield (
            f"Radius, 100,000 by {width}",
            partial(ours, *job),
            "scikit-learn",
            partial(peer, *job),
        )


def add() -> Iterator[Case]:
    random = np.random.default_rng(0)

    def add_and_query(index: hr.NeighborIndex) -> None:
        for row in random.random((1_000, 1, 3)):
            index.add(row)
            index.query(row)

    large, small = (hr.NeighborIndex(random.random((size, 3))) for size in (1_000_000, 10_000))
    title = "1,000 times add and query, 1,000,000 rows"
    yield title, partial(add_and_query, large), "10,000 rows", partial(add_and_query, small)


if __name__ == "__main__":
    groups = {group.__name__: group for group in (cosine, sparse, radius, add)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    names = parser.parse_args().only
    print_machine()
    print_row(["case", "seconds", "compared with", "seconds", "ratio"], heading=True)
    for name in names:
        for title, ours, other, theirs in groups[name]():
            for work in ours, ours, theirs:  # compiles, also what only more work calls for
                work()
            one, two = (timed(work, budget=1)[1]["seconds"] for work in (ours, theirs))
            print_row([title, f"{one:.3f}", other, f"{two:.3f}", f"{one / two:.2f}"])
