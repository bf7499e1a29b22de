"""What a large tree prints, and the scores by size."""

import re

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")


@pytest.fixture(scope="module")
def waves():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 9, (6_000, 2)).round(2), columns=["a", "b"])
    return X, 3 + np.sin(2 * X["a"]) + np.sin(2 * X["b"]) + random.normal(0, 0.1, len(X))


@pytest.mark.parametrize(
    ("model", "score"),
    [
        (hr.TreeClassifier(), "skill"),
        (hr.TreeRegressor(), "R²"),
        (hr.TreeRegressor(loss="gamma", max_leaves=40), "D²"),
    ],
    ids=repr,
)
def test_a_large_tree_prints_a_screenful_that_accounts_for_every_row(waves, model, score):
    X, y = waves
    model.fit(X, y > 3 if score == "skill" else y)
    text, leaves = str(model), model.apply(X)
    assert len(text.splitlines()) < 32 < model.n_leaves_
    assert len(re.findall(r"\[\d+\]", str(model.tree_))) == model.n_leaves_
    next_leaf = 1
    for n_rows, first, last in re.findall(r"\(\D*([\d,]*\d).*\)  \[(\d+)-?(\d*)\]", text):
        assert int(first) == next_leaf
        next_leaf = int(last or first) + 1
        assert int(n_rows.replace(",", "")) == ((int(first) <= leaves) & (leaves < next_leaf)).sum()
    assert next_leaf == model.n_leaves_ + 1
    sizes, scores = (re.search(rf"\n  {name} (.*)", text)[1].split() for name in ("leaves", score))
    table = model.size_table().to_pandas().set_index("leaves").iloc[:, -2]
    assert len(sizes) > 3
    assert int(sizes[-1]) == model.n_leaves_
    assert scores == [f"{table[int(size)]:.3f}" for size in sizes]


def test_an_edited_tree_prints_its_edits_and_no_scores(waves):
    model = hr.TreeRegressor().fit(*waves)
    twig = next(node for node in model.tree_.depth_first() if node.is_leaf).parent
    text = str(model.merge(twig))
    assert "Its top levels" in text
    assert "Edit 1" in text
    assert "max_leaves" not in text


def test_c45_prints_whole(waves):
    X, y = waves
    model = hr.C45Classifier().fit(X, y > 3)
    assert model.n_leaves_ > 30
    assert str(model) == str(model.tree_)


def test_skill_follows_the_log_loss_of_new_rows_where_accuracy_cannot_move(tmp_path):
    random = np.random.default_rng(0)
    x = random.random((40_000, 1)).round(2)
    y = random.random(len(x)) < np.where(x[:, 0] > 0.7, 0.15, 0.01)
    model = hr.TreeClassifier().fit(x[::2], y[::2])
    table = model.size_table().to_pandas().set_index("leaves")
    assert table["accuracy"][model.n_leaves_] == pytest.approx(table["accuracy"][1])
    expected = hr.evaluate(model, x[1::2], y[1::2], cv=None).skill
    assert table["skill"][model.n_leaves_] == pytest.approx(expected, abs=0.03)
    model.save(tmp_path / "model")
    assert hr.load(tmp_path / "model").size_table().equals(model.size_table())


def test_a_linear_tree_of_many_leaves_keeps_its_tables_narrow(waves):
    model = hr.LinearTreeRegressor(max_leaves=20).fit(*waves)
    lines = str(model).splitlines()
    assert sum(line.startswith("  intercept") for line in lines) > 1
    assert max(map(len, lines)) <= 100
