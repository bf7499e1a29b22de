"""How far the validator's figures can be trusted: ``python benchmarks/validation.py [PART...]``.

``auc``      How often the 95% interval covers the true AUC.
``drift``    How often outcomes that have not drifted raise an alarm, and how often others do.
``compare``  How often one of two equally good models is called clearly better.
``speed``    The time that ``by=`` with 50 groups adds to ``evaluate``, on a million rows.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from measure import print_machine, print_row, timed
from numpy.typing import NDArray
from scipy import special, stats
from sklearn.base import clone

import hedgerow as hr

Random = np.random.Generator
Table = dict[str, NDArray[Any]]


def _binormal(random: Random, n_rows: int, rate: float, auc: float, group_size: int = 1) -> Table:
    """Rows whose ``x`` has this AUC. A group's rows share their class and half of their noise."""
    n_groups = n_rows // group_size
    y = (random.random(n_groups) < rate).repeat(group_size)
    noise = random.normal(size=n_groups).repeat(group_size) + random.normal(size=n_rows)
    x = noise / 2**0.5 + y * 2**0.5 * stats.norm.ppf(auc)
    return {"x": x, "y": y, "group": np.arange(n_groups).repeat(group_size)}


def auc_coverage(n_trials: int) -> None:
    print_row(["rows", "positive", "AUC", "rows are", "covered"], heading=True)
    cases = [(100, 0.5, 0.7), (200, 0.1, 0.8), (300, 0.3, 0.95), (1_000, 0.05, 0.75)]
    cases = [(*case, "independent") for case in [*cases, (5_000, 0.2, 0.6)]]
    cases += [(1_000, 0.2, 0.8, "weighted"), (1_000, 0.2, 0.8, "in groups of 5")]
    for n_rows, rate, auc, sort in cases:
        random = np.random.default_rng(0)
        make = partial(_binormal, random, rate=rate, auc=auc)
        groups = "group" if "groups" in sort else None
        model = hr.TreeClassifier(max_leaves=12, kinds={"group": "ignore"})
        model.fit(make(5_000), "y", groups=groups)
        truth = hr.evaluate(model, make(1_000_000), "y", cv=None).auc
        n_covered = 0
        for _ in range(n_trials):
            weights = random.lognormal(0, 0.7, n_rows) if sort == "weighted" else None
            rows = make(n_rows, group_size=5 if groups else 1)
            low, high = hr.evaluate(model, rows, "y", cv=None, sample_weight=weights).auc_interval
            n_covered += low <= truth <= high
        print_row(
            [f"{n_rows:,}", f"{rate:.0%}", f"{truth:.2f}", sort, f"{n_covered / n_trials:.1%}"]
        )


def _rows(sort: str, random: Random, n_rows: int, level: float = 0, slope: float = 1) -> Table:
    """Rows of one sort of target. ``level`` and ``slope`` change its link to the same columns."""
    a, b = random.normal(size=(2, n_rows))
    c = random.integers(5, size=n_rows)
    table = {"a": a, "b": b, "c": np.array(list("pqrst"))[c]}
    score = level + slope * (a + (b > 0) + 0.3 * c - 1.1)
    if sort == "groups":
        table["group"] = np.arange(n_rows) // 10
        score = score + 1.5 * random.normal(size=n_rows)[table["group"]]
    if sort == "weights":
        table["sample_weight"] = random.lognormal(0, 1, n_rows)
    if sort in ("counts", "costs"):
        table["exposure"] = random.uniform(0.1, 1, n_rows)
        y = random.poisson(table["exposure"] * np.exp(score / 2 - 1.5))
        y = random.gamma(y, 1) * random.lognormal(6, 1, n_rows) if sort == "costs" else y
    elif sort == "numbers":
        y = score + random.lognormal(0, 0.8, n_rows)
    elif sort == "three classes":
        y = np.array(list("xyz"))[np.digitize(score + random.logistic(size=n_rows), [-1, 1.5])]
    else:
        y = random.random(n_rows) < special.expit(score - (4 if sort == "rare class" else 1))
    return table | {"y": y}


DRIFT_CASES = [
    ("two classes", hr.TreeClassifier()),
    ("two classes", hr.TreeClassifier(class_weight="balanced")),
    ("two classes", hr.C45Classifier()),
    ("two classes", hr.C45Classifier(costs={(True, False): 5})),
    ("two classes", hr.ID3Classifier()),
    ("two classes", hr.RuleClassifier()),
    ("two classes", hr.KNNClassifier()),
    ("two classes", hr.ScorecardClassifier()),
    ("rare class", hr.TreeClassifier()),
    ("rare class", hr.KNNClassifier()),
    ("three classes", hr.TreeClassifier()),
    ("weights", hr.TreeClassifier()),
    ("groups", hr.TreeClassifier()),
    ("numbers", hr.TreeRegressor()),
    ("numbers", hr.LinearTreeRegressor()),
    ("numbers", hr.KNNRegressor()),
    ("counts", hr.TreeRegressor(loss="poisson")),
    ("costs", hr.TreeRegressor(loss="poisson")),
    ("costs", hr.ScorecardRegressor(loss="tweedie")),
]


def outcome_alarms(n_trials: int) -> None:
    """Each trial trains on 2,000 fresh rows, since their chance bears on the alarm too."""
    batches = {
        "unchanged, 100 rows": (100, 0, 1),
        "unchanged, 2,000": (2_000, 0, 1),
        "unchanged, 30,000": (30_000, 0, 1),
        "level up, 2,000": (2_000, 0.7, 1),
        "slope reversed, 2,000": (2_000, 0, -1),
    }
    print_row(["target", "model", *batches], heading=True)
    roles = {"sample_weight": "sample_weight", "exposure": "exposure", "groups": "group"}
    for sort, model in DRIFT_CASES:
        random = np.random.default_rng(0)
        alarms = np.zeros(len(batches))
        for _ in range(n_trials):
            old = _rows(sort, random, 2_000)
            fitted = clone(model).fit(old, "y", **{k: v for k, v in roles.items() if v in old})
            alarms += [
                hr.drift(fitted, _rows(sort, random, *batch)).outcome_drifted
                for batch in batches.values()
            ]
        print_row([sort, repr(model), *(f"{share:.1%}" for share in alarms / n_trials)])


def false_differences(n_trials: int) -> None:
    """Two columns say equally much, and each of two models sees one of them."""
    print_row(["target", "a difference is called clear"], heading=True)
    for name, kind in ("classes", hr.TreeClassifier), ("numbers", hr.TreeRegressor):
        random = np.random.default_rng(0)
        models = {column: kind(kinds={column: "ignore"}) for column in "ab"}
        n_clear = 0
        for _ in range(n_trials):
            a, b, noise = random.normal(size=(3, 1_000))
            y = a + b + noise > 0 if name == "classes" else a + b + noise
            n_clear += hr.compare(models, {"a": a, "b": b}, y, cv=5).differences[0].is_clear
        print_row([name, f"{n_clear / n_trials:.1%}"])


def speed_by_group(_: int) -> None:
    print_machine()
    print_row(["model", "by", "evaluate, s", "with by=, s", "added"], heading=True)
    for sort, model in ("two classes", hr.TreeClassifier()), ("numbers", hr.TreeRegressor()):
        random = np.random.default_rng(0)
        model.fit(_rows(sort, random, 100_000), "y")
        rows = _rows(sort, random, 1_000_000)
        codes = random.integers(50, size=1_000_000)
        rows["region"] = np.array([f"region {number}" for number in range(50)])[codes]
        rows["opened"] = np.datetime64("2020-01-01") + random.integers(1_520, size=1_000_000)
        work = partial(hr.evaluate, model, pa.table(rows), "y", cv=None)
        plain = timed(work, least_runs=5)[1]["seconds"]
        for by, period in ("region", None), ("opened", "month"):
            seconds = timed(partial(work, by=by, period=period), least_runs=5)[1]["seconds"]
            added = f"{seconds / plain - 1:.0%}"
            print_row([type(model).__name__, by, f"{plain:.3f}", f"{seconds:.3f}", added])


PARTS: dict[str, tuple[Callable[[int], None], int]] = {
    "auc": (auc_coverage, 2_000),
    "drift": (outcome_alarms, 200),
    "compare": (false_differences, 200),
    "speed": (speed_by_group, 1),
}
"""Each part, with its usual number of trials."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--trials", type=int, help="the number of tables in each case")
    options = parser.parse_args()
    warnings.simplefilter("ignore", hr.Notice)
    for name in options.parts or PARTS:
        part, n_trials = PARTS[name]
        part(options.trials or n_trials)
        print()


if __name__ == "__main__":
    main()
