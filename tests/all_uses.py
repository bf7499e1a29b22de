"""Prints each kernel that ``hedgerow compile`` leaves out. It runs as a process of its own.

Other tests fill the cache too, so this goes by the signatures that the exercises call.
"""

import pickle
import pkgutil
import tempfile
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import sparse
from tables import mixed, risks

import hedgerow as hr
from hedgerow._runtime import compiler, jit
from hedgerow.cli.exercises import EXERCISES, exercise


def compiled_functions():
    for found in pkgutil.walk_packages(hr.__path__, "hedgerow."):
        with suppress(ImportError):  # an extra is not installed
            module = None if found.name.endswith("__main__") else import_module(found.name)
            yield from (each for each in vars(module or hr).values() if type(each) is jit.Compiled)


def use_models():
    classes, table = risks(900), mixed(900)
    weights = np.random.default_rng(0).uniform(1, 3, 900)
    numbers, counts = table.dropna(subset="size"), table.dropna(subset="count")
    for model, rows, target in [
        (hr.TreeClassifier(class_weight="balanced", monotone={"age": -1}), classes, "y"),
        (hr.TreeClassifier(max_leaves=4), table, "y"),
        (hr.C45Classifier(costs={("bad", "good"): 5}), classes, "y"),
        (hr.ID3Classifier(), table, "y"),
        (hr.RuleClassifier(), classes, "y"),
        (hr.ScorecardClassifier(special={"age": 18}), classes, "y"),
        (hr.KNNClassifier(), classes, "y"),
        (hr.TreeRegressor(min_leaf=5), numbers, "size"),
        (hr.TreeRegressor(loss="poisson", weight_kind="importance"), counts, "count"),
        (hr.LinearTreeRegressor(), numbers, "size"),
        (hr.ScorecardRegressor(loss="poisson", weight_kind="importance"), counts, "count"),
        (hr.KNNRegressor(p=3), numbers, "size"),
    ]:
        hr.evaluate(model, rows, target, cv=2)
        model = pickle.loads(pickle.dumps(model.fit(rows, target, weights[: len(rows)])))
        getattr(model, "predict_interval", model.predict)(rows)
        model.predict(rows.iloc[0].to_dict())
        model.explain(rows, 1)
        hr.drift(model, rows)
        model.fit(rows, target, groups=np.arange(len(rows)) // 9)
        model.set_params(weight_kind="counts").fit(rows, target, weights[: len(rows)].round())
    X = np.random.default_rng(0).random((900, 4), np.float32)
    for kind in hr.C45Classifier, hr.KNNClassifier:
        for array in X, X.astype(float), np.asfortranarray(X, float):
            kind().fit(array, X[:, 0] > X[:, 1]).predict(array)
    words = sparse.random_array((200, 50), density=0.1, format="csr")
    hr.KNNClassifier(metric="cosine").fit(words, np.arange(200) % 2).predict(words)


def use_indexes():
    random = np.random.default_rng(0)
    for kind in np.float64, np.float32, np.uint8, np.int64:
        for width, options in (3, {}), (99, {}), (20, {"p": 1.5}), (20, {"metric": "cosine"}):
            rows = random.integers(200, size=(3_000, width)).astype(kind)
            rows.flags.writeable = False
            index = hr.NeighborIndex(rows, **options)
            index.add(rows[:9])
            index.query(None, 2)
            index.query(rows[:1], 70)
            index.query_radius(rows[::-100], 0.2)
        index = hr.NeighborIndex(np.tile(rows, 20), metric="dot")
        index.remove([0])
        with tempfile.TemporaryDirectory() as folder:
            index.save(Path(folder, "index"))
            hr.NeighborIndex.load(Path(folder, "index")).query(np.tile(rows[:9], 20), 2)
        hr.NeighborIndex(rows[:, :2] / 200, metric="haversine").query(None, 2)
    hr.NeighborsTransformer().fit_transform(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in EXERCISES:
        covered = exercise(name)
    functions = set(compiled_functions())
    inner = {name for each in functions for name in each.py_func.__code__.co_names}
    for each in functions:
        if each.role == "kernel" and not each.dispatcher.signatures and each.__name__ not in inner:
            print(f"No exercise calls {each.__module__}.{each.__name__}")
    use_models()
    use_indexes()
    for signature in compiler.saved_kernels().keys() - covered:
        print(f"No exercise calls {signature}")
