"""A large index beside faiss and scikit-learn: ``python benchmarks/large_index.py [--rows N]``.

It measures building, memory, opening a saved index, filters, the inner product and the haversine,
for 10 neighbours. Each library has a fresh process and all the cores. Imports are not timed, and
nor is loading our compiled kernels, but in the row that says so. Files come from the page cache.

Each vector is a real sentence embedding plus 0.6 of another, at length 1. With ``--generated`` the
embeddings are made up, which needs no download. A million need 4 GB of memory and 5 GB of disk.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import in_own_process, megabytes, print_machine, print_row, reset_peak
from real_inputs import rows_and_queries

_K, _QUERIES, _PLACE_QUERIES, _WIDTH = 10, 1_000, 100_000, 384
_SHARES = 0.5, 0.001

Figures = dict[str, Any]


def _write_inputs(folder: Path, n_rows: int, generated: bool) -> None:
    """Write the vectors and the places, each with their queries first."""
    random = np.random.default_rng(0)
    if generated:  # topics, with a spectrum that falls slowly, as a sentence model's does
        topics = random.normal(size=(2_000, _WIDTH))[random.integers(2_000, size=40_000)]
        base = (topics + random.normal(size=topics.shape)) * np.arange(8, 8 + _WIDTH) ** -0.5
        base = (base @ np.linalg.qr(random.normal(size=(_WIDTH, _WIDTH)))[0]).astype(np.float32)
    else:
        base = rows_and_queries("package embeddings")[0]
    vectors = np.empty((_QUERIES + n_rows, _WIDTH), np.float32)
    for block in np.array_split(vectors, 1 + n_rows // 10_000):
        one, other = base[random.integers(len(base), size=(2, len(block)))]
        block[:] = one + 0.6 * other
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    np.save(folder / "vectors.npy", vectors)
    towns = random.uniform(-1, 1, (5_000, 2)) * [1.1, 3.0]
    places = towns[random.zipf(1.3, _PLACE_QUERIES + n_rows) % len(towns)]
    np.save(folder / "places.npy", places + random.normal(0, 0.004, places.shape))


def _seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


class _Hedgerow:
    def __init__(self) -> None:
        from hedgerow import NeighborIndex

        self._type = NeighborIndex

    def warm_up(self, folder: Path) -> None:
        """Load the kernels, by a job that is just large enough to use them all."""
        rows = np.random.default_rng(0).random((4_000, _WIDTH), np.float32)
        for metric in "cosine", "dot":
            self.build(rows, metric)
            self.query(rows[:400], None)
        self.query(rows[:400], np.arange(len(rows)) < 100)
        self.save(folder / "small")
        self.load(folder / "small")
        self.query(rows[:1], None)
        self.nearest_places(rows[:, :2], rows[:, :2])

    def build(self, X: Any, metric: str) -> None:
        self._index = self._type(X, metric=metric)

    def query(self, Q: Any, mask: Any) -> Any:
        return self._index.query(Q, _K, where=mask)[1]

    def save(self, path: Path) -> None:
        self._index.save(path)

    def load(self, path: Path) -> None:
        self._index = self._type.load(path)

    def nearest_places(self, X: Any, Q: Any) -> Any:
        return self._type(X, metric="haversine").query(Q, _K)[1]


class _Peers:
    """faiss's flat index, whose inner product is the cosine here, and scikit-learn's ball tree."""

    def __init__(self) -> None:
        import faiss

        self._faiss = faiss

    def warm_up(self, _folder: Path) -> None:
        import sklearn.neighbors  # noqa: F401

        rows = np.random.default_rng(0).random((4_000, _WIDTH), np.float32)
        self.build(rows, "dot")
        self.query(rows[:400], None)

    def build(self, X: Any, _metric: str) -> None:
        self._index = self._faiss.IndexFlatIP(X.shape[1])
        self._index.add(X)

    def query(self, Q: Any, mask: Any) -> Any:
        if mask is None:
            return self._index.search(Q, _K)[1]
        selector = self._faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))
        return self._index.search(Q, _K, params=self._faiss.SearchParameters(sel=selector))[1]

    def save(self, path: Path) -> None:
        self._faiss.write_index(self._index, str(path))

    def load(self, path: Path) -> None:
        self._index = self._faiss.read_index(str(path))

    def nearest_places(self, X: Any, Q: Any) -> Any:
        from sklearn.neighbors import NearestNeighbors

        tree = NearestNeighbors(metric="haversine", algorithm="ball_tree", n_jobs=-1)
        return tree.fit(X).kneighbors(Q, _K)[1]


def _search(library: Any, folder: Path, metric: str) -> Figures:
    """Build and query, and under the cosine also filter and save."""
    Q, X = np.split(np.load(folder / "vectors.npy"), [_QUERIES])
    library.warm_up(folder)
    before = reset_peak()
    building = _seconds(lambda: library.build(X, metric))[0]
    querying, found = _seconds(lambda: library.query(Q, None))
    figures: Figures = {f"{metric}: build and 1,000 queries": (building + querying, found)}
    if metric == "dot":
        return figures
    for name, field in ("held", "VmRSS"), ("at the peak", "VmHWM"):
        figures[f"memory {name}, over the data's"] = (
            (megabytes(field) - before) * 1e6 / X.nbytes,
            None,
        )
    figures["1,000 more queries"] = _seconds(lambda: library.query(Q, None))
    for share in _SHARES:
        mask = np.random.default_rng(1).permutation(len(X)) < max(_K, share * len(X))
        name = f"1,000 queries with {share:.1%} allowed"
        figures[name] = _seconds(lambda mask=mask: library.query(Q, mask))
    library.save(folder / type(library).__name__)
    return figures


def _opening(library: Any, folder: Path, is_warm: bool) -> Figures:
    query = np.array(np.load(folder / "vectors.npy", mmap_mode="r")[:1])
    if is_warm:
        library.warm_up(folder)
    name = "open and one query" if is_warm else "the same, with loading our kernels"
    return {
        name: _seconds(
            lambda: library.load(folder / type(library).__name__) or library.query(query, None)
        )
    }


def _places(library: Any, folder: Path) -> Figures:
    Q, X = np.split(np.load(folder / "places.npy"), [_PLACE_QUERIES])
    library.warm_up(folder)
    return {"haversine: build and 100,000 queries": _seconds(lambda: library.nearest_places(X, Q))}


_ROUNDS = 3
"""The libraries take this many turns at building, since the first to touch memory pays more."""
_JOBS: dict[str, Callable[[Any, Path], Figures]] = {
    "cosine": lambda library, folder: _search(library, folder, "cosine"),
    "open": lambda library, folder: _opening(library, folder, True),
    "open cold": lambda library, folder: _opening(library, folder, False),
    "dot": lambda library, folder: _search(library, folder, "dot"),
    "haversine": _places,
}
_LIBRARIES = {"hedgerow": _Hedgerow, "peers": _Peers}


def _report(ours: Figures, theirs: Figures) -> None:
    print_row(["measure", "hedgerow", "peer", "ratio", "same neighbours"], heading=True)
    for name, (figure, found) in ours.items():
        peer, expected = theirs[name]
        if found is None:
            print_row([name, f"{figure:.2f}", f"{peer:.2f}", "", ""])
            continue
        same = np.mean([np.isin(*pair) for pair in zip(found, expected, strict=True)])
        print_row(
            [name, f"{figure:.3f} s", f"{peer:.3f} s", f"{peer / figure:.1f}×", f"{same:.2%}"]
        )


def _medians(rounds: list[Figures]) -> Figures:
    """Take the median of each number, and anything else from the first round."""
    return {
        name: float(np.median([each[name] for each in rounds]))
        if isinstance(first, float)
        else first
        for name, first in rounds[0].items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the rows of each index")
    parser.add_argument("--generated", action="store_true", help="make the embeddings up")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        who, job, folder = options.one
        figures = _JOBS[job](_LIBRARIES[who](), Path(folder))
        print(json.dumps(figures, default=lambda found: found[:_QUERIES].tolist()))
        return
    results: dict[str, Figures] = {who: {} for who in _LIBRARIES}
    with tempfile.TemporaryDirectory() as folder:
        _write_inputs(Path(folder), options.rows, options.generated)
        for job in _JOBS:
            rounds = [
                {who: in_own_process(__file__, "--one", who, job, folder) for who in results}
                for _ in range(_ROUNDS if job in ("cosine", "dot") else 1)
            ]
            for who, figures in results.items():
                figures |= _medians([each[who] for each in rounds])
    print_machine()
    _report(*results.values())


if __name__ == "__main__":
    main()
