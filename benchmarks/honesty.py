"""How often verdicts and intervals are wrong, by simulation: ``python benchmarks/honesty.py``.

Three parts, each over seeded tables whose truth is known:

``noise``      How often a model of pure noise is called clearly better than the baseline.
``signal``     How often a signal is found that a likelihood-ratio test finds 95% of the time.
``intervals``  How many new rows a 90% interval covers, in each fifth of those rows.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from measure import print_row
from numpy.typing import NDArray
from scipy import optimize, special, stats

import hedgerow as hr

Floats = NDArray[np.float64]
Random = np.random.Generator


class Table(NamedTuple):
    X: dict[str, Any]
    y: NDArray[Any]
    arguments: dict[str, Any]
    """For ``evaluate``, such as the sample weights."""


def _features(random: Random, n_rows: int) -> dict[str, Any]:
    return {
        "a": random.normal(size=n_rows),
        "b": random.lognormal(size=n_rows),
        "c": random.choice(list("pqrst"), n_rows),
        "d": random.integers(10, size=n_rows),
    }


def _few_distinct(random: Random, n_rows: int) -> dict[str, Any]:
    return {name: random.choice(list("pqr"), n_rows) for name in "abc"}


def _noise(sort: str, task: str, random: Random) -> Table:
    """A table of 200 to 1,000 rows whose target has nothing to do with its features."""
    n_rows = int(random.integers(200, 1_001))
    X = (_few_distinct if sort == "few distinct rows" else _features)(random, n_rows)
    if task == "classes":
        y: NDArray[Any] = random.random(n_rows) < random.uniform(0.1, 0.5)
    else:
        y = random.lognormal(size=n_rows)
    if sort == "copied":
        rows = np.arange(n_rows).repeat(random.integers(1, 5, n_rows))
        return Table({name: column[rows] for name, column in X.items()}, y[rows], {})
    is_rare = y if task == "classes" else y > np.quantile(y, 0.8)
    weights = {
        "whole weights from 2 to 49": random.integers(2, 50, n_rows),
        "skewed survey weights": random.lognormal(size=n_rows),
        "weight 9 on the rare targets": np.where(is_rare, 9, 1),
    }
    return Table(X, y, {"sample_weight": weights.get(sort)})


_NOISE_SORTS = (
    "unweighted",
    "whole weights from 2 to 49",
    "skewed survey weights",
    "weight 9 on the rare targets",
    "copied",
    "few distinct rows",
)
_NOISE_MODELS = {
    "TreeClassifier": "classes",
    "KNNClassifier": "classes",
    "TreeRegressor": "amounts",
}


def _measure_noise(n_tables: int) -> None:
    print_row(["noise called clearly better", *(f"`{name}`" for name in _NOISE_MODELS)], True)
    for number, sort in enumerate(_NOISE_SORTS):
        cells = []
        for name, task in _NOISE_MODELS.items():
            make = partial(_noise, sort, task)
            tables = (make(np.random.default_rng([number, seed])) for seed in range(n_tables))
            cells.append(
                f"{np.mean([_is_better(getattr(hr, name)(), each) for each in tables]):.1%}"
            )
        print_row([sort, *cells])


def _is_better(model: Any, table: Table) -> bool:
    return hr.evaluate(model, table.X, table.y, **table.arguments).beats_baseline


_SIGNAL_ROWS = 2_000
_BASE_RATE = 0.15
_Z = stats.norm.ppf(0.975) + stats.norm.ppf(0.95)
"""The difference, in standard errors, that a two-sided test at 5% finds 95% of the time."""


def _deviance(task: str, y: Floats, means: Floats, exposure: Floats) -> float:
    if task == "classes":
        return float(-2 * (special.xlogy(y, means) + special.xlogy(1 - y, 1 - means)).sum())
    if task == "counts":
        return float(2 * (means * exposure - special.xlogy(y, means)).sum())
    return len(y) * math.log(np.mean((y - means) ** 2))


def _signal(task: str, n_irrelevant: int, random: Random) -> tuple[Table, bool]:
    """Two equal groups that differ, and whether a likelihood-ratio test at 5% finds that."""
    group, exposure = random.integers(2, size=_SIGNAL_ROWS), np.ones(_SIGNAL_ROWS)
    arguments = {}
    if task == "counts":
        exposure = arguments["exposure"] = random.uniform(0.2, 1.8, _SIGNAL_ROWS)

    def excess_over_z(higher: float) -> float:
        mean = (_BASE_RATE + higher) / 2
        variance = {"classes": mean * (1 - mean), "counts": mean, "amounts": _BASE_RATE**2}[task]
        return (higher - _BASE_RATE) / math.sqrt(4 * variance / _SIGNAL_ROWS) - _Z

    means = np.array([_BASE_RATE, optimize.brentq(excess_over_z, _BASE_RATE, 0.9)])[group]
    if task == "classes":
        y = 1.0 * (random.random(_SIGNAL_ROWS) < means)
    elif task == "counts":
        y = 1.0 * random.poisson(means * exposure)
    else:
        y = means - _BASE_RATE + random.exponential(_BASE_RATE, _SIGNAL_ROWS)
    overall = np.full(_SIGNAL_ROWS, y.sum() / exposure.sum())
    by_group = (np.bincount(group, y) / np.bincount(group, exposure))[group]
    gain = _deviance(task, y, overall, exposure) - _deviance(task, y, by_group, exposure)
    irrelevant = list(_features(random, _SIGNAL_ROWS).items())[:n_irrelevant]
    X = {"group": np.array(["north", "south"])[group]} | dict(irrelevant)
    return Table(X, y, arguments), gain > stats.chi2.ppf(0.95, 1)


_SIGNAL_MODELS: dict[str, Callable[[], Any]] = {
    "classes": hr.TreeClassifier,
    "amounts": hr.TreeRegressor,
    "counts": partial(hr.TreeRegressor, loss="poisson"),
}


def _measure_signal(n_tables: int) -> None:
    headings = ["likelihood-ratio test", "the tree", "the tree, beside 4 irrelevant columns"]
    print_row(["signal found", *headings], True)
    for number, (task, model) in enumerate(_SIGNAL_MODELS.items()):
        found = []
        for seed in range(n_tables):
            alone, is_significant = _signal(task, 0, np.random.default_rng([number, seed]))
            beside, _ = _signal(task, 4, np.random.default_rng([number, seed]))
            found.append([is_significant, _is_better(model(), alone), _is_better(model(), beside)])
        print_row([task, *(f"{share:.1%}" for share in np.mean(found, axis=0))])


def _noisy(sort: str, random: Random, n_rows: int) -> tuple[dict[str, Any], Floats, Floats]:
    """Features, targets, and each row's true standard deviation."""
    X = _features(random, n_rows) | {"size": random.uniform(1, 10, n_rows)}
    means = 3 * X["size"] + 2 * X["a"]
    deviations = {
        "even noise": np.full(n_rows, 2.0),
        "noise grows with size": 0.6 * X["size"],
        "one category is 8 times as noisy": np.where(X["c"] == "p", 8.0, 1.0),
        "noise grows with an unused column": 0.5 + 0.6 * X["d"],
    }[sort]
    return X, means + deviations * random.normal(size=n_rows), deviations


_INTERVAL_SORTS = (
    "even noise",
    "noise grows with size",
    "one category is 8 times as noisy",
    "noise grows with an unused column",
)
_REGRESSORS = ("TreeRegressor", "LinearTreeRegressor", "KNNRegressor")


def _coverage_by_fifth(name: str, sort: str, random: Random) -> Floats:
    """Train on 1,000 rows. Give the coverage of 2,000 new ones by prediction, then by noise."""
    X, y, _ = _noisy(sort, random, 1_000)
    new, truth, deviations = _noisy(sort, random, 2_000)
    model = getattr(hr, name)().fit(X, y)
    low, high = model.predict_interval(new, 0.9).T
    is_covered = (low <= truth) & (truth <= high)
    orders = (np.argsort(key, kind="stable") for key in (model.predict(new), deviations))
    return np.concatenate([is_covered[order].reshape(5, -1).mean(axis=1) for order in orders])


def _measure_intervals(n_tables: int) -> None:
    print_row(["90% intervals: worst and best fifth", *(f"`{name}`" for name in _REGRESSORS)], True)
    for number, sort in enumerate(_INTERVAL_SORTS):
        cells = []
        for name in _REGRESSORS:
            randoms = (np.random.default_rng([number, seed]) for seed in range(n_tables))
            fifths = np.mean([_coverage_by_fifth(name, sort, each) for each in randoms], axis=0)
            cells.append(f"{fifths.min():.1%} to {fifths.max():.1%}")
        print_row([sort, *cells])


_PARTS = {"noise": _measure_noise, "signal": _measure_signal, "intervals": _measure_intervals}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(_PARTS), help=", ".join(_PARTS))
    parser.add_argument("--tables", type=int, default=200, help="of each sort")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        _PARTS[part](options.tables)
        print()
