"""The time of ``reasons`` against that of predicting: ``python benchmarks/reasons.py [ROWS]``."""

import sys
import warnings
from functools import partial

import numpy as np
import pyarrow as pa
from measure import print_machine, print_row, timed

import hedgerow as hr

_TRAINING_ROWS = 50_000
_MODELS = (
    hr.ScorecardClassifier,
    hr.ScorecardRegressor,
    hr.TreeClassifier,
    hr.TreeRegressor,
    hr.RuleClassifier,
    hr.C45Classifier,
    hr.LinearTreeRegressor,
)


def table_of(n_rows: int) -> tuple[pa.Table, np.ndarray]:
    """Eight numbers and two categories, of which 2% are missing, and a noisy score of them all."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(8, n_rows)).round(2)
    shops, plans = random.integers(6, size=n_rows), random.integers(2, size=n_rows)
    score = np.linspace(1, 0.2, 8) @ numbers + shops / 4 + 2 * plans * (numbers[0] > 0.5)
    columns = dict(zip("abcdefgh", numbers, strict=True))
    columns["shop"] = np.array([f"shop {code}" for code in range(6)], object)[shops]
    columns["plan"] = np.array(["basic", "gold"], object)[plans]
    blanked = {
        name: pa.array(cells, mask=random.random(n_rows) < 0.02) for name, cells in columns.items()
    }
    return pa.table(blanked), score + random.logistic(size=n_rows)


def main() -> None:
    warnings.simplefilter("ignore", hr.Notice)
    table, score = table_of(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
    print_machine()
    print_row([f"{len(table):,} rows", "size", "predict, s", "reasons, s", "ratio"], True)
    for kind in _MODELS:
        is_classifier = hasattr(kind, "predict_proba")
        y = score > 3 if is_classifier else score
        model = kind().fit(table[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
        predicting, ranking = (
            timed(partial(method, table), 1.0, 3)[1]["seconds"]
            for method in (model.predict_proba if is_classifier else model.predict, model.reasons)
        )
        size = "{} {}".format(*model.to_fitted().model.size)
        times = f"{predicting:.3f}", f"{ranking:.3f}", f"{ranking / predicting:.1f}"
        print_row([kind.__name__, size, *times])


if __name__ == "__main__":
    main()
