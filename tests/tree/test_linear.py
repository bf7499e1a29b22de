"""The learner of trees with linear leaves, against known laws and naive arithmetic."""

import numpy as np
import pytest

from hedgerow._runtime import jit
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.tree.arrays import LEAF, compact
from hedgerow.tree.linear import designs, groups
from hedgerow.tree.linear.columns import columns_of
from hedgerow.tree.linear.designs import Design
from hedgerow.tree.linear.grower import LinearLimits, grow_linear
from hedgerow.tree.linear.stepwise import new_selection, select

DAY = 86_400


def samples_from(X, y, n_categories=None, weights=None):
    sizes = np.zeros(len(X), np.int64) if n_categories is None else np.array(n_categories)
    weights = np.ones(len(y)) if weights is None else weights
    return Samples(X, sizes, np.isnan(X).any(axis=1), y, weights, 0)


def standardised(X, weights):
    X = np.ma.masked_invalid(X)
    centred = X - np.ma.average(X, 1, weights, keepdims=True)
    return (centred / np.ma.average(centred**2, 1, weights, keepdims=True) ** 0.5).filled(0)


class Model:
    def __init__(self, X, y, n_categories=None, weights=None, n_jobs=1, temporal=None, **limits):
        samples = samples_from(X, y, n_categories, weights)
        temporal = np.zeros(len(X), np.bool_) if temporal is None else temporal
        with ThreadPool(n_jobs) as pool:
            self.tree, self.formulas, self.errors = grow_linear(
                samples, LinearLimits(**limits), pool, temporal
            )
        self.leaves = np.flatnonzero(self.tree.nodes["column"] == LEAF)

    def path(self, row):
        path = [0]
        while (node := self.tree.nodes[path[-1]]).column != LEAF:
            value, members = row[node.column], self.tree.members[node.first_member :]
            branch = value > node.threshold
            if node.n_members:
                branch = dict(members[: node.n_members].tolist()).get(value, node.other_branch)
            path.append(node.first_child + (node.missing_branch if np.isnan(value) else branch))
        return path

    def apply(self, X):
        return np.array([self.path(row)[-1] for row in X.T])

    def predict(self, X):
        return self.formulas.predict(X, self.apply(X))

    def features(self, leaf):
        formula = self.formulas[leaf]
        return {*formula.terms["feature"].tolist(), *formula.effects["feature"].tolist()}

    def numbers(self):
        arrays = self.tree.nodes, self.tree.members, *vars(self.formulas).values()
        return [array.tolist() for array in arrays]


MIXED = [0, 0, 0, 0, 5, 3]


def mixed(n_rows, seed=0, missing_rate=0.05):
    random = np.random.default_rng(seed)
    X = np.vstack([random.normal(size=(4, n_rows)).round(2), random.integers(5, size=(2, n_rows))])
    X[5] %= 3
    y = np.abs(2 * X[0]) + np.where(X[5] == 1, -2, 2) * X[1] + 3 * (X[4] == 2) + X[2] / 2
    y += random.normal(size=n_rows) * np.where(X[0] > 0, 1, 0.3)
    X[random.random(X.shape) < missing_rate] = np.nan
    return X, y


@pytest.mark.parametrize("seed", range(10))
def test_stepwise_regression_ends_at_a_least_squares_fit_that_no_step_improves(seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(8, 8)) @ random.normal(size=(8, 200)) / 3
    y, weights = inputs[:3].sum(axis=0) + random.normal(size=200), random.uniform(0.5, 2, 200)
    columns = columns_of(samples_from(inputs, y, weights=weights))
    design, root = np.vstack([np.ones(200), standardised(inputs, weights), y]), np.sqrt(weights)
    gram = Design.of(columns, np.arange(8)).gram(inputs, y, weights)
    rules = new_selection(np.full(8, 4.0), np.zeros(8), np.arange(8), 8, 8)
    rss, cost = jit.run(select, gram, rules)

    def solve(columns):
        return np.linalg.lstsq((design[sorted(columns)] * root).T, y * root)[:2]

    used = np.flatnonzero(rules.chosen)
    np.testing.assert_allclose([*gram[-1, used], rss], np.concatenate(solve(used)))
    assert cost == 4 * (len(used) - 1)
    hat = (np.linalg.qr((design[used] * root).T)[0] ** 2).sum(axis=1)
    leverages = Design.of(columns, used[1:] - 1).leverages(inputs, gram[np.ix_(used, used)])
    np.testing.assert_allclose(leverages * weights, hat)
    for column in range(1, 9):
        larger, smaller = {*used, column}, {*used} - {column}
        variance = solve(larger)[1][0] / (weights.sum() - len(larger))
        assert (solve(smaller)[1][0] - solve(larger)[1][0] > 4 * variance) == (column in used)


@pytest.mark.parametrize("n_inputs", [0, 6, 7, 23])
@pytest.mark.parametrize("n_rows", [256, 700])
def test_a_design_gives_the_sums_of_the_matrix_that_it_stands_for(n_inputs, n_rows, monkeypatch):
    monkeypatch.setattr(designs, "_STEPS_AT_ONCE", 60_000)
    random = np.random.default_rng(n_inputs)
    (X, y), weights = mixed(n_rows), random.uniform(0.5, 2, n_rows)
    indicators = [X[f] == category for f in (4, 5) for category in range(MIXED[f])]
    every = np.vstack([standardised(X[:4], weights), *indicators])
    which, factors = random.integers(12, size=2 * n_inputs), random.normal(size=2 * n_inputs)
    positions = 1 + np.arange(2 * n_inputs) // 2
    matrix = np.vstack([np.ones(n_rows), np.zeros((n_inputs, n_rows)), y])
    np.add.at(matrix, positions, factors[:, None] * every[which])
    columns = columns_of(samples_from(X, y, MIXED, weights))
    design = Design(columns, which, positions, factors, len(matrix))

    labels = random.integers(4, size=(3, n_rows), dtype=np.uint8)
    with ThreadPool(2) as pool:
        grams = design.grams(X, y, weights, labels, 5, pool)[..., : len(matrix), : len(matrix)]
    is_member = labels[:, None] == np.arange(5)[:, None]
    expected = np.einsum("fgr,ir,jr->fgij", is_member * weights, matrix, matrix)
    np.testing.assert_allclose(np.tril(grams), np.tril(expected), atol=1e-9)
    coefficients = random.normal(size=n_inputs + 1)
    np.testing.assert_allclose(design.predict(X, coefficients), coefficients @ matrix[:-1])


def test_the_variance_of_each_features_terms_is_that_of_what_they_add():
    (X, y), weights = mixed(1_500), np.random.default_rng(0).uniform(0.5, 2, 1_500)
    model, expected = Model(X, y, MIXED, weights), np.zeros(len(X))
    leaves = model.apply(X)
    for leaf in model.leaves:
        formula, own, counts = model.formulas[leaf], X[:, leaves == leaf], weights[leaves == leaf]
        added = np.zeros_like(own)
        for feature, coefficient, _, _, fill, _, _ in formula.terms.tolist():
            added[feature] = coefficient * np.nan_to_num(own[feature], nan=fill)
        for feature, category, effect in formula.effects.tolist():
            added[feature] += effect * (own[feature] == category)
        expected += np.cov(added, aweights=counts, ddof=0).diagonal() * counts.sum()
    assert expected[4] > 0
    np.testing.assert_allclose(model.formulas.term_variances(X, weights, leaves, 2.0), expected / 4)


def test_an_exact_law_is_found_exactly():
    X = np.random.default_rng(0).uniform(0, 100, (4, 2_000)).round()
    X[3] %= 6
    y = np.where(X[0] > 37, 500 - 1.5 * X[1], 20 + 0.25 * X[2] + 7 * (X[3] == 4))
    model = Model(X, y, [0, 0, 0, 6])
    assert model.tree.nodes[["column", "threshold"]].tolist() == [(0, 37), (LEAF, 0), (LEAF, 0)]
    left, right = model.formulas[1], model.formulas[2]
    assert (left.intercept, left.effects.tolist(), right.intercept) == (20, [(3, 4, 7)], 500)
    assert left.terms[["feature", "coefficient"]].tolist() == [(2, 0.25)]
    assert right.terms[["feature", "coefficient"]].tolist() == [(1, -1.5)]


def test_a_change_of_slope_alone_is_found():
    X = np.random.default_rng(0).normal(size=(5, 1_000))
    model = Model(X, np.sign(X[3]) * X[1])
    assert model.tree.nodes["column"].tolist() == [3, LEAF, LEAF]


def test_answers_follow_from_the_short_numbers_and_stay_in_range():
    X, y = mixed(1_500)
    model, new = Model(X, y, MIXED), mixed(300, 1, 0.2)[0]
    new[:4, :100] *= 1e30
    new[4:, 50:150] = -1
    for row, leaf, answer in zip(new.T, model.apply(new), model.predict(new), strict=True):
        total, low, high, terms, effects = model.formulas[leaf]
        for feature, coefficient, least, most, fill, origin, unit in terms.tolist():
            assert float(f"{coefficient:.4g}") == coefficient
            assert least <= fill <= most
            x = fill if np.isnan(row[feature]) else min(max(row[feature], least), most)
            total += coefficient * ((x - origin) / unit)
        for feature, category, effect in effects.tolist():
            assert float(f"{effect:.4g}") == effect
            total += effect * (row[feature] == category)
        assert answer == min(max(total, low), high)
        assert y.min() - 0.1 <= answer <= y.max() + 0.1


def test_each_node_has_the_statistics_of_the_rows_that_reach_it():
    (X, y), weights = mixed(1_500), np.random.default_rng(0).uniform(0.5, 2, 1_500)
    model, centred = Model(X, y, MIXED, weights), y - np.average(y, weights=weights)
    expected = np.zeros_like(model.tree.stats)
    for row, value, weight in zip(X.T, centred, weights, strict=True):
        expected[model.path(row)] += weight * value ** np.arange(3)
    np.testing.assert_allclose(model.tree.stats, expected, atol=1e-8)
    assert len(model.tree.members)
    assert len(model.leaves) > 3
    assert compact(model.tree).nodes.tolist() == model.tree.nodes.tolist()


@pytest.mark.parametrize("side", [0, 1])
def test_missing_values_go_where_they_fit(side):
    X = np.random.default_rng(0).uniform(size=(2, 600))
    y = 10.0 * (X[0] > 0.7) + X[1]
    X[0, np.flatnonzero((X[0] > 0.7) == side)[:60]] = np.nan
    root = Model(X, y).tree.nodes[0]
    assert (root.column, root.missing_branch, root.other_branch) == (0, side, 0)


def test_a_date_has_an_origin_and_a_coefficient_per_day():
    days = np.random.default_rng(0).integers(19_000, 19_400, 200)
    X, y = days[None] * float(DAY), 3 + 0.125 * (days - days.min())
    formula = Model(X, y, temporal=np.array([True])).formulas[0]
    assert formula.terms[["coefficient", "origin", "unit"]].tolist() == [(0.125, X.min(), DAY)]
    assert formula.intercept == 3
    assert formula.terms["if_missing"] % DAY == 0


def test_limits_hold():
    X, y = mixed(2_000)
    assert len(Model(X, y, MIXED, max_leaves=3).leaves) == 3
    assert len(Model(X, y, MIXED, max_depth=1).leaves) == 2
    assert Model(X, y, MIXED, min_leaf_weight=300).tree.stats[:, 0].min() >= 300
    for limit in 0, 1, 2:
        model = Model(X, y, MIXED, max_terms=limit)
        assert max(len(model.features(leaf)) for leaf in model.leaves) == limit


@pytest.mark.parametrize("seed", range(5))
def test_a_weight_acts_as_that_many_rows(seed):
    (X, y), counts = mixed(500, seed), np.random.default_rng(seed).integers(1, 4, 500)
    weighted = Model(X, y, MIXED, counts.astype(float))
    assert weighted.numbers() == Model(X.repeat(counts, axis=1), y.repeat(counts), MIXED).numbers()


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e15, 0), (-2.54, 0), (1, 1e9)])
def test_the_unit_of_the_target_changes_only_the_rounding(unit, offset):
    X, y = mixed(1_000)
    model, other = Model(X, y, MIXED), Model(X, y * unit + offset, MIXED)
    assert other.tree.nodes.tolist() == model.tree.nodes.tolist()
    np.testing.assert_allclose((other.predict(X) - offset) / unit, model.predict(X), atol=0.1)


def test_threads_and_plain_python_change_no_bit(monkeypatch):
    X, y = mixed(500)
    assert len(np.unique(X[0])) > 257  # so that every bin is used
    compiled, threaded = Model(X, y, MIXED), Model(X, y, MIXED, n_jobs=3)
    monkeypatch.setattr(jit, "_plain_steps_left", 1e18)
    assert len(compiled.leaves) > 1
    for other in threaded, Model(X, y, MIXED):
        assert other.numbers() == compiled.numbers()
        assert other.errors.tolist() == compiled.errors.tolist()


def test_a_large_table_gives_one_tree_in_any_order_and_on_any_threads():
    X, y = mixed(45_000)
    order = np.random.default_rng(0).permutation(len(y))
    model, threaded = Model(X, y, MIXED), Model(X, y, MIXED, n_jobs=3)
    assert len(model.leaves) > 3
    assert threaded.numbers() == model.numbers() == Model(X[:, order], y[order], MIXED).numbers()
    assert threaded.errors.tolist() == model.errors.tolist()


def test_a_rare_value_outside_the_sample_of_the_quantiles_is_split_off(monkeypatch):
    monkeypatch.setattr(groups, "sampled_rows", lambda *_: (np.arange(100, 500), None))
    X = np.random.default_rng(0).normal(size=(2, 2_000))
    X[0] = np.arange(2_000) < 40
    assert Model(X, np.where(X[0], -9, 1) * X[1]).tree.nodes["column"].tolist() == [0, LEAF, LEAF]


def test_held_out_errors_cover_new_rows():
    model, (X, y) = Model(*mixed(2_000), MIXED), mixed(4_000, 1)
    low, high = np.quantile(model.errors, [0.05, 0.95])
    errors = y - model.predict(X)
    assert 0.87 < np.mean((low <= errors) & (errors <= high)) < 0.94


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_noise_is_not_split(heavy_tails):
    random = np.random.default_rng(0)
    y = random.standard_t(2 if heavy_tails else 100, 2_000)
    assert len(Model(random.normal(size=(10, 2_000)), y).leaves) == 1


def test_a_wide_table_gives_a_short_formula():
    random = np.random.default_rng(0)
    X = np.vstack([random.normal(size=(1_500, 150)), random.integers(5_000, size=150)])
    model = Model(X, X[700] - X[1_200] + random.normal(0, 0.3, 150), [0] * 1_500 + [5_000])
    assert len(model.leaves) == 1
    assert {700, 1_200} <= model.features(0)
    assert len(model.features(0)) <= 5


@pytest.mark.parametrize(
    ("X", "y", "expected"),
    [
        (mixed(100)[0], np.full(100, 0.1), 0.1),
        (np.ones((2, 1)), np.array([1 / 3]), 1 / 3),
        (np.empty((0, 100)), np.arange(100.0), 49.5),
        (np.full((2, 100), [[np.nan], [7.0]]), np.arange(100.0), 49.5),
    ],
    ids=["constant target", "one row", "no features", "useless features"],
)
def test_with_nothing_to_learn_the_answer_is_the_mean(X, y, expected):
    model = Model(X, y)
    assert len(model.leaves) == 1
    assert not model.features(0)
    assert (model.predict(X) == expected).all()
    assert np.isfinite(model.errors).all()
