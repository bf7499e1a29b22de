"""Peak memory with very many classes: ``python benchmarks/many_classes.py [ESTIMATOR...]``.

Each model is fitted on 100,000 rows of 1,000 classes in a process of its own, and then scores
those rows. The figures are the whole process's peak during each step.
"""

import argparse
import json
import warnings

import numpy as np
from measure import in_own_process, megabytes, print_row, reset_peak

import hedgerow as hr

_MODELS = ["TreeClassifier", "RuleClassifier", "C45Classifier", "ID3Classifier", "KNNClassifier"]
_ROWS, _CLASSES, _FEATURES = 100_000, 1_000, 10
_SPREADS = {"distinct": 0.2, "overlapping": 0.6, "nearly noise": 5.0}
"""The standard deviation within a class, where the classes' centres have 1."""


def _measure(name: str, classes: str) -> dict[str, str]:
    warnings.simplefilter("ignore")
    random = np.random.default_rng(0)
    y = random.integers(_CLASSES, size=_ROWS)
    X = random.normal(size=(_CLASSES, _FEATURES))[y]
    X += random.normal(scale=_SPREADS[classes], size=X.shape)
    model = getattr(hr, name)()
    figures = {}
    for step, arguments in ("fit", (X, y)), ("predict", (X,)), ("predict_proba", (X,)):
        reset_peak()
        getattr(model, step)(*arguments)
        figures[step] = f"{megabytes('VmHWM'):,.0f}"
    size, unit = model.to_fitted().model.size
    return {"size": f"{size:,} {unit}", **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=_MODELS)
    parser.add_argument("--one", choices=_SPREADS, help="measure one case in this process")
    options = parser.parse_args()
    if options.one:
        print(json.dumps(_measure(options.models[0], options.one)))
    else:
        print_row(["MB", "classes", "size", "fit", "predict", "predict_proba"], heading=True)
        for name in options.models:
            for classes in _SPREADS:
                figures = in_own_process(__file__, name, "--one", classes)
                print_row([f"`{name}`", classes, *figures.values()])
