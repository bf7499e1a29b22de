"""The grower and pruner against naive versions, and the rules that real tables do not pin down."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_trees import Naive, information
from tables import READABLE, mixed

import hedgerow as hr
from hedgerow._runtime.jit import plain
from hedgerow.core.wilson import wilson_bound
from hedgerow.tree.criteria.entropy.screen import MAX_SCREENED_ROWS
from hedgerow.tree.prune.pessimism import SLACK, max_errors_always_pruned


def random_table(seed, n_rows, missing_rate):
    """Values, labels, each column's number of categories, and the same as a dataframe."""
    random = np.random.default_rng(seed)
    n_categories = random.choice([0, 0, 2, 3, 9], random.integers(1, 6)).tolist()
    X = np.column_stack(
        [random.integers(size or random.choice([4, 40]), size=n_rows) for size in n_categories]
    ).astype(float)
    score = np.sin(X @ random.normal(size=len(n_categories)) / 3) + random.normal(
        0, random.choice([0.1, 0.6]), n_rows
    )
    y = np.unique(
        np.digitize(score, np.sort(random.normal(0, 0.5, random.integers(1, 6)))),
        return_inverse=True,
    )[1]
    X[1:][
        random.random((n_rows - 1, len(n_categories)))
        < missing_rate * (random.random(len(n_categories)) < 0.6)
    ] = np.nan
    columns = {
        f"c{index}": pd.Categorical(values, np.arange(size, dtype=float)) if size else values
        for index, (values, size) in enumerate(zip(X.T, n_categories, strict=True))
    }
    return X, y, n_categories, pd.DataFrame(columns)


def assert_agrees(model, naive, X, frame):
    random = np.random.default_rng(0)
    rows = random.integers(len(X), size=(3 * len(X), X.shape[1]))
    new = pd.DataFrame(
        {name: frame[name].array[rows[:, index]] for index, name in enumerate(frame)}
    )
    assert model.n_leaves_ == naive.n_leaves
    expected = [naive.proba(row) for row in np.take_along_axis(X, rows, 0)]
    np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-9)


TABLES = {
    "seed": st.integers(0, 10**6),
    "n_rows": st.integers(2, 160),
    "missing_rate": st.sampled_from([0, 0, 0.1, 0.5]),
}


@given(
    **TABLES,
    min_cases=st.sampled_from([1, 2, 2, 5, 30]),
    confidence=st.sampled_from([None, 0.01, 0.1, 0.25, 0.25, 0.5, 0.7]),
    weighted=st.booleans(),
)
def test_c45_equals_naive(seed, n_rows, missing_rate, min_cases, confidence, weighted):
    X, y, n_categories, frame = random_table(seed, n_rows, missing_rate)
    weights = np.random.default_rng(seed).uniform(1, 9, n_rows) if weighted else None
    model = hr.C45Classifier(confidence or 0.25, min_cases, bool(confidence)).fit(frame, y, weights)
    assert_agrees(model, Naive(X, y, n_categories, weights, "c45", min_cases, confidence), X, frame)


@given(**TABLES, criterion=st.sampled_from(["gain", "gain_ratio"]))
def test_id3_equals_naive(seed, n_rows, missing_rate, criterion):
    X, y, n_categories, frame = random_table(seed, n_rows, missing_rate)
    assert_agrees(
        hr.ID3Classifier(criterion).fit(frame, y),
        Naive(X, y, n_categories, None, criterion, 1),
        X,
        frame,
    )


def test_raising_equals_naive():
    raised = 0
    for seed in range(30):
        X, y, n_categories, frame = random_table(seed, 400, 0.1 * (seed % 3))
        naive = Naive(X, y, n_categories)
        assert_agrees(hr.C45Classifier().fit(frame, y), naive, X, frame)
        raised += naive.n_raised
    assert raised > 20


@pytest.mark.parametrize("n_rows", [MAX_SCREENED_ROWS, MAX_SCREENED_ROWS + 1])
@pytest.mark.parametrize("n_classes", [2, 4, 5])
def test_screened_and_unscreened_nodes_find_the_best_threshold(n_rows, n_classes):
    for seed in range(20):
        random = np.random.default_rng(seed)
        y = random.integers(n_classes, size=n_rows)
        x = (random.normal(size=n_rows) + y * random.choice([0, 0.3])).round(seed % 4)
        values = np.unique(x)
        left = (x <= values[:-1, None]) @ np.eye(n_classes)[y]
        costs = [information(side) + information(np.bincount(y) - side) for side in left]
        root = hr.ID3Classifier(max_depth=1).fit(x[:, None], y).tree_.root
        assert values[np.argmin(costs)] <= root.branches[0].condition.value
        assert root.branches[0].condition.value < values[np.argmin(costs) + 1]


@pytest.mark.parametrize(("confidence", "min_cases"), [(0.01, 2), (0.25, 1), (0.7, 2)])
def test_every_impure_node_is_grown_where_pruning_might_keep_any_split(confidence, min_cases):
    assert max_errors_always_pruned(confidence, min_cases) == 0


@pytest.mark.parametrize(
    ("confidence", "min_cases"),
    [(0.01, 3), (0.01, 10), *product([0.05, 0.1, 0.25, 0.5], [2, 3, 10])],
)
def test_pruning_would_undo_every_split_that_is_not_grown(confidence, min_cases):
    naive = Naive(np.zeros((1, 1)), np.zeros(1, int), [0], confidence=confidence)
    max_errors, random = max_errors_always_pruned(confidence, min_cases), np.random.default_rng(0)
    assert max_errors == 1 if confidence >= 0.25 else 0 < max_errors <= 1
    for _ in range(2_000):
        weights = 10 ** random.uniform(-3, 5, random.integers(2, 6))
        weights[:2] += min_cases
        n_errors = np.minimum(max_errors * random.dirichlet(np.full(len(weights), 0.2)), weights)
        branches = np.column_stack([weights - n_errors, n_errors])
        assert naive.estimate(branches.sum(axis=0)) <= sum(map(naive.estimate, branches)) + SLACK


@pytest.mark.parametrize(("stray_is_alone", "n_leaves"), [(True, 2), (False, 1)])
def test_a_split_that_pruning_undoes_may_still_save_its_parent(stray_is_alone, n_leaves):
    """The first feature saves an error only if the second can isolate one stray row."""
    rows = [(0, 0, 0)] * 301 + [(0, 0, 1)] * 300 + [(1, 0, 0)] * 2000 + [(1, 1, 0)] * 50
    rows = np.array([*rows, (1, 1 + stray_is_alone, 1)])
    X, y = rows[:, :2].astype(float), rows[:, 2]
    frame = pd.DataFrame(X, columns=["c0", "c1"]).astype("category")
    model = hr.C45Classifier().fit(frame, y)
    assert model.n_leaves_ == n_leaves
    assert_agrees(model, Naive(X, y, [2, 3]), X, frame)


def test_skipping_blocks_keeps_the_first_of_near_ties():
    """With so many rows, neighbouring splits differ by less than the tolerance."""
    random = np.random.default_rng(0)
    x = np.arange(400_000.0)
    y = random.random(len(x)) < 0.45 + 0.1 * x / len(x)
    ones, left = np.cumsum(y)[:-1], x[1:]

    def bits(ones, total):
        return sum(part * np.log2(total / np.maximum(part, 1)) for part in (ones, total - ones))

    gains = (bits(y.sum(), len(x)) - bits(ones, left) - bits(y.sum() - ones, len(x) - left)) / len(
        x
    )
    best = 0
    for index, gain in enumerate(gains.tolist()):
        best = index if gain - gains[best] > 1e-6 else best
    assert best != gains.argmax()
    assert (
        hr.ID3Classifier(max_depth=1).fit(x[:, None], y).tree_.root.branches[0].condition.value
        == best + 0.5
    )


def test_pruning_in_rounds_changes_nothing(monkeypatch):
    table = mixed(25_000)
    monkeypatch.setattr("hedgerow.tree.prune.error_based._ROUNDS", ((0.08, 0), (0.6, 0)))
    in_rounds = hr.C45Classifier().fit(table, "y")
    monkeypatch.setattr("hedgerow.tree.prune.error_based._ROUNDS", ((1, 10**9),))
    at_once = hr.C45Classifier().fit(table, "y")
    assert in_rounds.n_leaves_ == at_once.n_leaves_
    np.testing.assert_allclose(
        in_rounds.predict_proba(table), at_once.predict_proba(table), atol=1e-12
    )


@pytest.mark.parametrize("kind", READABLE)
@pytest.mark.parametrize("missing_rate", [0, 0.2])
def test_threads_change_no_bit(kind, missing_rate):
    table = mixed(45_000, 0, missing_rate)
    one, *others = (
        kind(n_jobs=n_jobs).fit(table, "y").predict_proba(table) for n_jobs in (1, 2, 5)
    )
    assert all(np.array_equal(one, other) for other in others)


def test_id3_learns_xor():
    rows = [{"a": a, "b": b, "y": a != b} for a in "pq" for b in "pq"]
    assert hr.ID3Classifier().fit(rows, "y").score(rows, "y") == 1
    assert hr.ID3Classifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).n_leaves_ == 4


@pytest.mark.parametrize("unit", [1e-300, 1e-9, 1e300])
def test_the_unit_does_not_matter(unit):
    X, y = np.arange(-20.0, 20)[:, None], np.arange(40) // 10 % 2
    assert hr.C45Classifier().fit(X * unit, y).predict(X * unit).tolist() == y.tolist()


def test_values_too_close_for_the_sort_key():
    X = np.append(1 + np.random.default_rng(0).permutation(5_000) * 2.0**-52, [-1e300, 1e300])[
        :, None
    ]
    y = X[:, 0] > 1 + 2_500 * 2.0**-52
    model = hr.C45Classifier().fit(X, y)
    assert (model.n_leaves_, model.score(X, y)) == (2, 1)


def test_a_side_never_has_less_than_min_cases():
    X, y = np.arange(2_000.0)[:, None], np.arange(2_000) < 30
    assert (
        min(node.weight for node in hr.C45Classifier(min_cases=40).fit(X, y).tree_.breadth_first())
        == 40
    )


def test_declared_classes_lower_the_minimum_branch_weight():
    X, y = np.arange(200.0)[:, None], ["a"] * 3 + ["b"] * 197
    declared = hr.C45Classifier().fit(X, pd.Categorical(y, list("abcdefghij")))
    # The minimum is a tenth of the rows for each class: 2 with ten classes, and 10 with two.
    assert str(declared.tree_.root.branches[0].condition) == "x0 <= 2"
    assert str(hr.C45Classifier().fit(X, y).tree_.root.branches[0].condition) == "x0 <= 9"
    assert declared.classes_.tolist() == ["a", "b"]


def test_a_many_valued_column_may_stand_alone():
    table = {"code": [f"v{row % 30}" for row in range(90)], "constant": [1] * 90}
    assert hr.C45Classifier().fit(table, np.arange(90) % 2).n_leaves_ == 30


@pytest.mark.parametrize("kind", READABLE)
def test_a_count_is_a_number_of_copies(kind):
    table = mixed(200)
    weights = np.random.default_rng(0).integers(4, size=len(table))
    weighted = kind(weight_kind="counts").fit(table, "y", weights)
    copied = kind().fit(table.loc[table.index.repeat(weights)], "y")
    np.testing.assert_allclose(
        weighted.predict_proba(table), copied.predict_proba(table), atol=1e-9
    )


def test_small_weights_are_scaled_up(penguins):
    light = hr.C45Classifier().fit(penguins, "species", np.full(len(penguins), 2.0**-10))
    assert str(light) == str(hr.C45Classifier().fit(penguins, "species"))


def test_ties_go_to_the_first_column_and_the_first_declared_class():
    assert (
        hr.C45Classifier()
        .fit({"b": [0, 0, 1, 1], "a": [0, 0, 1, 1]}, list("xxyy"))
        .tree_.root.column
        == "b"
    )
    assert hr.C45Classifier().fit([[0], [0]], ["z", "a"]).predict([[0]]) == "a"
    assert (
        hr.C45Classifier().fit([[0], [0]], pd.Categorical(["z", "a"], ["z", "a"])).predict([[0]])
        == "z"
    )


def test_many_missing_values_across_many_branches():
    """Copies of the missing rows outgrow the rest, so partitioning takes several rounds."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(12, size=300), random.integers(9, size=300)]).astype(float)
    y = ((X[:, 0] % 3 + (X[:, 1] > 4)) % 3).astype(int)
    X[random.random(300) < 0.6, 0] = np.nan
    frame = pd.DataFrame({"a": pd.Categorical(X[:, 0]), "b": X[:, 1]})
    assert_agrees(hr.ID3Classifier().fit(frame, y), Naive(X, y, [12, 0], None, "gain", 1), X, frame)


@pytest.mark.parametrize("z", [1.96, -1.96])
def test_wilson_bounds_solve_the_score_equation(z):
    rates, n = np.array([0.01, 0.3, 0.5, 0.9]), np.array([5.0, 20, 1000, 7.5])
    bounds = plain(wilson_bound)(rates, n, z)
    np.testing.assert_allclose((bounds - rates) / np.sqrt(bounds * (1 - bounds) / n), z)
