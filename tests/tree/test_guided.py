"""A guided tree copies the smooth fit where that helps, and still shows its own rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import spearmanr
from tables import additive_risks

import hedgerow as hr
from hedgerow.codebook import Hints, learn
from hedgerow.core.losses import SQUARED
from hedgerow.core.samples import samples_of
from hedgerow.repeats.effective import EffectiveRows
from hedgerow.tree.grow.settings import BY_GUIDE
from hedgerow.tree.learners import ClassTreeLearner
from hedgerow.tree.tuning import one_path
from hedgerow.tree.tuning.guide import GuideRows, guide_of
from hedgerow.tree.tuning.objectives import NumberObjective

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")


def is_guided(model):
    return model.tree_.selection == BY_GUIDE


def test_guided_trees_rank_nearer_the_truth_than_unguided_ones(monkeypatch):
    new, risk = additive_risks(3_000, 99)

    def mean_correlation():
        models = [hr.TreeClassifier().fit(additive_risks(1_500, seed)[0], "y") for seed in range(5)]
        return np.mean([spearmanr(each.predict_proba(new)[:, 1], risk)[0] for each in models])

    guided = mean_correlation()
    monkeypatch.setattr(one_path, "guide_of", lambda *_: None)
    assert guided > mean_correlation() + 0.02


def test_a_guided_tree_shows_its_own_rows_and_keeps_its_answers(tmp_path):
    table, _ = additive_risks(2_000, 0)
    model = hr.TreeClassifier().fit(table, "y")
    assert is_guided(model)
    leaves = model.apply(table)
    for leaf, _ in model.tree_.paths():
        counted = table["y"][leaves == leaf.number].value_counts()
        assert leaf.counts == {label: counted.get(label, 0) for label in (0, 1)}
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(table["y"].mean(), abs=0.005)
    model.save(tmp_path / "tree")
    loaded = hr.load(tmp_path / "tree")
    assert is_guided(loaded)
    for same in loaded, model.refit(table, "y"), hr.TreeClassifier().fit(table[::-1], "y"):
        np.testing.assert_allclose(same.predict_proba(table), model.predict_proba(table))


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.TreeRegressor])
def test_the_working_of_a_guided_tree_finds_its_splits(kind):
    table, risk = additive_risks(1_000, 1)
    if kind is hr.TreeRegressor:
        table["y"] = risk + np.random.default_rng(0).normal(0, 0.2, len(risk))
    model = kind().fit(table, "y")
    working = model.working(table, "y")
    assert working.guided
    assert all("wins with the highest gain" in step.reason for step in working.steps)


@pytest.mark.parametrize("seed", range(3))
def test_an_interaction_that_the_smooth_fit_misses_keeps_the_unguided_tree(seed):
    random = np.random.default_rng(seed)
    a, b, c = random.random((3, 3_000))
    table = pd.DataFrame({"a": a, "b": b, "c": c, "y": (a > 0.3) ^ (b > 0.3) ^ (c > 0.3)})
    model = hr.TreeClassifier().fit(table[:2_000], "y")
    assert not is_guided(model)
    assert (model.predict(table[2_000:]) == table["y"][2_000:]).mean() > 0.98


def test_a_folds_guide_has_not_learned_its_held_out_labels():
    """Each shop has a few rows, so a fit of all the rows follows the noise of every one."""
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    shops = random.integers(80, size=600)
    risk = expit(x + random.normal(size=80)[shops])
    y = random.random(600) < risk
    training = learn({"x": x, "shop": [f"s{shop}" for shop in shops]}, y, "classes", Hints())
    effective = EffectiveRows(samples_of(training))
    shares = effective.held_out_shares()
    guide = guide_of(
        ClassTreeLearner().objective_for(training.schema, effective), effective, shares
    )
    *by_fold, whole = guide.blends(training.values, np.zeros(600))
    held_out = (np.array(by_fold) * shares).sum(axis=0)
    assert np.corrcoef(whole, y - risk)[0, 1] > 0.05
    assert np.corrcoef(held_out, y - risk)[0, 1] < 0.01


def test_the_samples_of_parts_join_to_the_sample_of_the_whole(monkeypatch):
    monkeypatch.setattr("hedgerow.scorecard.quantiles.SAMPLE_ROWS", 30)
    random = np.random.default_rng(0)
    arrays = random.integers(9, size=(2, 500)), *random.integers(1, 3, size=(3, 500))
    whole = GuideRows(*(array.astype(float) for array in arrays))
    parts = [GuideRows(*(array[..., start::3].copy() for array in whole)) for start in range(3)]
    objective = NumberObjective(None, SQUARED, 0.0, 1.0)
    joined = GuideRows.joined([part.sampled(objective) for part in parts], objective)
    assert len(joined.labels) == 30
    for found, expected in zip(joined, whole.sampled(objective), strict=True):
        np.testing.assert_array_equal(found, expected)
