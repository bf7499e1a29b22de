"""The criteria for numeric targets, against a naive grower and against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance
from sklearn.tree import DecisionTreeRegressor

from hedgerow._runtime import jit
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.decisions import EPSILON
from hedgerow.core.samples import Samples
from hedgerow.tree.arrays import LEAF, compact
from hedgerow.tree.criteria.deviance import SquaredError, Tweedie
from hedgerow.tree.grow.grower import grow
from hedgerow.tree.grow.settings import BY_GAIN, GrowSettings

POISSON = Tweedie(1.0)
CRITERIA = [SquaredError(), POISSON, Tweedie(1.2), Tweedie(1.9), Tweedie(2.0)]
each_criterion = pytest.mark.parametrize("criterion", CRITERIA, ids=repr)


def settings_for(criterion, min_branch_weight=20.0, **others):
    return GrowSettings(
        BY_GAIN, min_branch_weight, category_subsets=True, criterion=criterion, **others
    )


def random_samples(criterion, n_rows, seed=0, weighted=False, n_categories=()):
    """Four numeric features with ties, then the categorical ones."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(4, n_rows)).round(seed % 3)
    signal = np.sin(2 * values[0]) + values[1] * values[2] / 2
    for size in n_categories:
        codes = random.integers(size, size=n_rows)
        values, signal = np.vstack([values, codes]), signal + random.normal(0, 0.7, size)[codes]
    weights = random.uniform(0.5, 3, n_rows) if weighted else np.ones(n_rows)
    targets = signal + random.normal(0, 0.3, n_rows)
    if criterion.power:
        targets = np.exp(targets) * ((random.random(n_rows) < 0.9) | (criterion.power == 2))
    sizes = np.array([0, 0, 0, 0, *n_categories])
    return Samples(values, sizes, np.zeros(len(values), np.bool_), targets, weights, 0)


def grown(samples, settings, n_jobs=1):
    with ThreadPool(n_jobs) as pool:
        return compact(grow(samples, settings, pool).tree)


def partition_of(tree, samples, index=0, rows=None):
    """The tree as nested (feature, left, right), with each leaf as the list of its rows."""
    node, rows = tree.nodes[index], np.arange(len(samples.labels)) if rows is None else rows
    if node.column == LEAF:
        return rows.tolist()
    values, members = samples.values[node.column, rows], tree.members[node.first_member :]
    right = values > node.threshold
    if node.n_members:
        members = members[: node.n_members]
        right = np.isin(values, members["category"][members["branch"] == 1])
    sides = enumerate([rows[~right], rows[right]], node.first_child)
    return node.column, *(partition_of(tree, samples, child, side) for child, side in sides)


def naive_deviance(criterion, y, w):
    mean = np.average(y, weights=w)
    if isinstance(criterion, SquaredError):
        return w @ (y - mean) ** 2
    power = criterion.power
    if power == 1:
        return 2 * w[y > 0] @ (y[y > 0] * np.log(y[y > 0] / mean))
    if power == 2:
        return 2 * w @ np.log(mean / y)
    return 2 * w @ (mean ** (2 - power) - y ** (2 - power)) / ((power - 1) * (2 - power))


def naive_partition(samples, settings, rows):
    y, w, criterion = samples.labels[rows], samples.weights[rows], settings.criterion
    if np.ptp(y) == 0:
        return rows.tolist()
    mean, before = np.average(y, weights=w), naive_deviance(criterion, y, w)
    pearson, n_rows = w @ (y - mean) ** 2, w.sum()
    if criterion.power:
        pearson, n_rows = pearson / mean**criterion.power, max(len(rows), w.sum())
    squares = w * (y - mean) ** 2
    usual = 1 - squares[y > mean].max() / squares.sum() if criterion.power > 1 else 1
    best, best_gain = None, 0.0
    for feature, x in enumerate(samples.values[:, rows]):
        levels = list(np.unique(x))
        if samples.n_categories[feature]:
            prior = 5 * w.sum() / n_rows
            levels.sort(key=lambda c: (w * (y - mean))[x == c].sum() / (w[x == c].sum() + prior))
        heads = [np.isin(x, levels[:size]) for size in range(1, len(levels))]
        heads = [h for h in heads if min(w[h].sum(), w[~h].sum()) >= settings.min_branch_weight]
        if not heads:
            continue
        after = [sum(naive_deviance(criterion, y[s], w[s]) for s in (h, ~h)) for h in heads]
        head = heads[np.argmax(after <= min(after) + 1e-10 * before)]
        choices = 2.0 ** (len(levels) - 2) if samples.n_categories[feature] else len(heads)
        penalty = settings.mdl_penalty * usual * np.log(choices) / n_rows
        gain = (before - min(after)) / pearson - penalty
        if gain > best_gain + EPSILON:
            best, best_gain = (feature, head == head[x.argmin()]), gain
    if best is None:
        return rows.tolist()
    return best[0], *(naive_partition(samples, settings, rows[s]) for s in (best[1], ~best[1]))


@each_criterion
@pytest.mark.parametrize("seed", range(24))
def test_the_tree_is_that_of_a_naive_grower(criterion, seed):
    samples = random_samples(criterion, 120, seed, seed % 2, n_categories=(2, 6, 40))
    settings = settings_for(criterion, [1.0, 3.0, 8.0][seed // 8], mdl_penalty=seed % 4 < 2)
    tree = grown(samples, settings)
    assert len(tree.nodes) > 1
    assert partition_of(tree, samples) == naive_partition(samples, settings, np.arange(120))


@each_criterion
@pytest.mark.parametrize("seed", range(8))
def test_the_tree_is_that_of_a_naive_grower_where_most_rows_have_the_lowest_value(criterion, seed):
    samples = random_samples(criterion, 300, seed, seed % 2, n_categories=(150,))
    samples.values[:3] = samples.values[:3].clip([[0.8], [1.2], [0.5]])
    settings = settings_for(criterion, 4.0, mdl_penalty=seed < 2)
    expected = naive_partition(samples, settings, np.arange(300))
    assert partition_of(grown(samples, settings), samples) == expected


@pytest.mark.parametrize("criterion", CRITERIA[:2], ids=repr)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_tree_is_that_of_scikit_learn(criterion, weighted):
    samples = random_samples(criterion, 3_000, 2, weighted)
    X, y, weights = samples.values.T, samples.labels, samples.weights
    tree = grown(samples, settings_for(criterion, max_depth=6))
    expected = DecisionTreeRegressor(
        criterion="poisson" if criterion.power else "squared_error",
        max_depth=6,
        min_weight_fraction_leaf=(20 - 1e-9) / weights.sum(),
        random_state=0,
    ).fit(X, y, weights)
    assert len(tree.nodes) == expected.tree_.node_count > 50
    leaves = tree.stats[tree.nodes["column"] == LEAF]
    means = expected.tree_.value[expected.tree_.children_left < 0].ravel()
    np.testing.assert_allclose(np.sort(leaves[:, 1] / leaves[:, 0]), np.sort(means), atol=1e-9)
    given = {"sample_weight": weights, "power": criterion.power}
    deviance = weights.sum() * mean_tweedie_deviance(y, expected.predict(X), **given)
    assert criterion.deviance(leaves).sum() == pytest.approx(deviance)


@each_criterion
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_target_changes_no_split(criterion, unit):
    samples = random_samples(criterion, 500, 1, True, (5,))
    settings = settings_for(criterion, 5.0, mdl_penalty=True)
    scaled = grown(samples._replace(labels=samples.labels * unit), settings)
    assert scaled.nodes.tolist() == grown(samples, settings).nodes.tolist()


@pytest.mark.parametrize(
    ("criterion", "value"),
    [(each, value) for each in CRITERIA for value in (0.0, 0.1, 1.0) if each.loss.allows(value)],
)
def test_a_constant_target_gives_one_leaf(criterion, value):
    samples = random_samples(criterion, 200, 1, True)._replace(labels=np.full(200, value))
    tree = grown(samples, settings_for(criterion))
    assert len(tree.nodes) == 1
    assert criterion.deviance(tree.stats) == pytest.approx([0], abs=1e-9)


def test_a_poisson_child_may_have_no_events():
    samples = random_samples(POISSON, 200, 2)
    samples = samples._replace(labels=2.0 * (samples.values[3] > 0))
    tree = grown(samples, settings_for(POISSON, mdl_penalty=True))
    assert tree.nodes["column"].tolist() == [3, LEAF, LEAF]
    assert tree.stats[1, 1] == 0


@each_criterion
def test_threads_and_plain_python_change_no_bit(criterion, monkeypatch):
    samples = random_samples(criterion, 400, 2, True, (3, 30))
    settings = settings_for(criterion, max_depth=6)
    compiled, threaded = grown(samples, settings), grown(samples, settings, n_jobs=3)
    monkeypatch.setattr(jit, "_plain_steps_left", 1e18)
    assert len(compiled.nodes) > 20
    for other in threaded, grown(samples, settings):
        assert other.nodes.tolist() == compiled.nodes.tolist()
        assert other.stats.tolist() == compiled.stats.tolist()
