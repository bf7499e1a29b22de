"""A few rows are scored without an index, and get the same answers as with one."""

import pickle

import numpy as np
import pytest
from tables import mixed

import hedgerow as hr
from hedgerow._runtime import jit


@pytest.mark.parametrize("scale", [1.0, 1e-200, 1e200])
@pytest.mark.parametrize(
    "settings", [{"p": 1}, {"p": 2}, {"p": 7.5}, {"p": np.inf}, {"metric": "cosine"}], ids=str
)
@pytest.mark.parametrize("kind", [hr.KNNClassifier, hr.KNNRegressor])
def test_the_same_bits_as_the_index(kind, settings, scale, monkeypatch):
    """Rounded numbers and categories make many ties and duplicates."""
    table, new = (
        each.drop(columns="day").assign(
            size=each["size"].round() * scale, count=each["count"] * scale
        )
        for each in (mixed(700), mixed(12, 1))
    )
    y, weights = table.pop("y").str[-1].astype(int), 1 + np.arange(700) % 3
    if "metric" in settings:
        table = table[["size", "count"]]
    model = kind(k=6, weights="distance", scale="none", **settings).fit(table, y, weights)

    def answers(model):
        numbers = getattr(model, "predict_proba", model.predict)(new)
        return numbers.tolist(), model.predict(new).tolist(), str(model.explain(new, 3))

    indexed, fresh = answers(model), pickle.loads(pickle.dumps(model))
    monkeypatch.setattr(jit, "_plain_steps_left", 1e18)
    assert answers(fresh) == indexed
    assert not fresh.to_fitted().model._votings
