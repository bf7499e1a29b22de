"""Search on real data, beside its peers: ``python benchmarks/real_search.py [--avx2]``.

It times building an index and finding 10 neighbours of each query, and then one query at a time on
the built index. Each library has its own process and all the cores. ``real_inputs`` has the data.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from measure import in_own_process, print_machine, print_row, timed
from real_inputs import HELD_OUT, INPUTS, TUNED, rows_and_queries

_K, _CHECKED, _MAX_SCIPY_COLUMNS = 10, 20, 100
_PEERS = "faiss", "intelex", "SciPy"

AVX2_ALONE = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+f16c",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
"""Each library's own switch for leaving AVX-512 and VNNI unused. intelex follows MKL's."""


def _built(who: str, X: Any) -> Callable[[Any], Any]:
    """Build an index, and give the function from queries to their neighbours' row numbers."""
    if who == "hedgerow":
        from hedgerow import NeighborIndex

        index = NeighborIndex(X)
        return lambda Q: index.query(Q, _K)[1]
    if who == "SciPy":
        from scipy.spatial import cKDTree

        tree = cKDTree(X, balanced_tree=False)
        return lambda Q: tree.query(Q, _K, workers=-1 if len(Q) > 1 else 1)[1]
    if who == "faiss":
        import faiss

        flat = faiss.IndexFlatL2(X.shape[1])
        flat.add(X)
        return lambda Q: flat.search(Q, _K)[1]
    from sklearnex.neighbors import NearestNeighbors

    model = NearestNeighbors(n_neighbors=_K, n_jobs=-1).fit(X)
    return lambda Q: model.kneighbors(Q)[1]


def _check(X: Any, Q: Any, found: Any) -> None:
    for query, rows in zip(Q[:_CHECKED], found, strict=False):
        distances = np.linalg.norm(X - query.astype(float), axis=1)
        np.testing.assert_allclose(distances[rows], np.sort(distances)[:_K], rtol=1e-12)


def _seconds(who: str, name: str, budget: float) -> list[float]:
    """The median time to build and answer all the queries, and the mean time of a single query."""
    X, Q = rows_and_queries(name)
    if who == "SciPy" and X.shape[1] > _MAX_SCIPY_COLUMNS:  # it takes minutes there
        return [np.inf, np.inf]
    query, singles = _built(who, X), []
    together = query(Q if who == "hedgerow" else Q[:100])
    for first in range(3):
        query(Q[first : first + 1])
    start = time.perf_counter()
    while len(singles) < len(Q) and time.perf_counter() - start < budget / 2:
        singles.append(query(Q[len(singles)][None])[0])
    one = (time.perf_counter() - start) / len(singles)
    if who == "hedgerow":
        _check(X, Q, together)
        np.testing.assert_array_equal(singles, together[: len(singles)])
    return [timed(lambda: _built(who, X)(Q), budget)[1]["seconds"], one]


def _report(names: list[str], seconds: dict[str, dict[str, list[float]]]) -> None:
    headings = "build and query", "fastest peer", "ratio", "one query", "fastest peer", "ratio"
    print_row(["data", "rows × columns, queries", *headings], heading=True)
    ratios: tuple[list[float], list[float]] = [], []
    for name in names:
        X, Q = rows_and_queries(name)
        cells = [name, f"{len(X):,} × {X.shape[1]}, {len(Q):,}"]
        for job, (scale, unit) in enumerate([(1e3, "ms"), (1e6, "µs")]):
            ours = seconds["hedgerow"][name][job]
            best, who = min((seconds[who][name][job], who) for who in _PEERS)
            ratios[job].append(best / ours)
            cells += [f"{ours * scale:,.1f} {unit}", f"{who}, {best * scale:,.1f} {unit}"]
            cells.append(f"{best / ours:.1f}×")
        print_row(cells)
    together, single = (f"{statistics.geometric_mean(each):.1f}×" for each in ratios)
    print_row(["geometric mean", "", "", "", together, "", "", single])
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(INPUTS), help="the inputs to run")
    parser.add_argument("--avx2", action="store_true", help="hold every library to AVX2")
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each figure")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names, budget = options.names, options.budget
    os.environ.update(AVX2_ALONE if options.avx2 else {})
    if options.one:
        print(json.dumps({name: _seconds(options.one, name, budget) for name in names}))
        return
    for name in names:
        rows_and_queries(name)
    arguments = *names, f"--budget={budget}", "--one"
    seconds = {who: in_own_process(__file__, *arguments, who) for who in ("hedgerow", *_PEERS)}
    print_machine()
    for group in (TUNED, HELD_OUT):
        if chosen := [name for name in names if name in group]:
            _report(chosen, seconds)


if __name__ == "__main__":
    main()
