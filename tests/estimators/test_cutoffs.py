"""A cut-off flags just the rows whose probability reaches it, wherever the model goes."""

import pickle
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone
from tables import CLASSIFIERS, READABLE, mixed, risks

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")
TABLE, NEW = risks(700), risks(300, 10)
EITHER = pytest.mark.parametrize("positive", ["bad", "good"])


@cache
def fitted(kind, positive):
    settings = {"max_depth": 2} if kind is hr.ID3Classifier else {}
    return kind(positive=positive, **settings).fit(TABLE, "y")


def scores_of(model, table, positive):
    return model.predict_proba(table)[:, model.classes_.tolist().index(positive)]


def some_of(scores, most=6):
    """Probabilities that rows really have."""
    distinct = np.unique(scores.clip(0, 1))
    return distinct[np.unique(np.linspace(0, len(distinct) - 1, most).astype(int))].tolist()


@EITHER
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_cutoff_flags_the_rows_that_reach_it(kind, positive, tmp_path):
    model = fitted(kind, positive)
    scores, before = scores_of(model, NEW, positive), model.predict(NEW)
    exact = some_of(scores)
    for p in [0, 0.07, 0.5, 1, *exact, *(p + 1e-9 for p in exact if p < 0.999)]:
        policy = model.with_cutoff(p)
        policy.save(tmp_path / "m")
        for copy in (policy, hr.load(tmp_path / "m"), pickle.loads(pickle.dumps(policy))):
            assert (type(copy), copy.cutoff, str(copy)) == (kind, p, str(policy))
            np.testing.assert_array_equal(scores_of(copy, NEW, positive), scores)
            # A mean of leaves or of votes may fall a rounding error short.
            np.testing.assert_array_equal(copy.predict(NEW) == positive, scores >= p - 1e-13)
    assert (model.cutoff, model.predict(NEW).tolist()) == (None, before.tolist())


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("labels", [("z", "a"), (True, False), (0, 1), (10, 2)], ids=str)
def test_the_rarer_class_is_positive_and_the_cutoff_outranks_costs(kind, labels):
    X, y = TABLE.drop(columns="y"), np.where(TABLE["y"] == "bad", *labels)
    model = kind(cutoff=0.21, costs={labels: 50}, class_weight={labels[0]: 2}).fit(X, y)
    scores = scores_of(model, NEW, labels[0])
    np.testing.assert_array_equal(model.predict(NEW) == labels[0], scores >= 0.21)
    np.testing.assert_array_equal(model.with_cutoff(0.61).predict(NEW) == labels[0], scores >= 0.61)


@EITHER
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_explanations_follow_the_cutoff(kind, positive):
    model, p = fitted(kind, positive), 0.04 if positive == "bad" else 0.96
    policy, rows = model.with_cutoff(p), NEW[:60]
    items = policy.explain(rows)
    assert [item.prediction for item in items] == policy.predict(rows).tolist()
    for item, row in zip(items, rows.to_dict("records"), strict=True):
        likeliest = item.probabilities[item.prediction] >= 0.5 - 1e-6
        assert (f"because of the cut-off of {p:.0%}" in str(item)) != likeliest
        if found := getattr(item, "counterfactual", None):
            changed = row | {change.column: change.new_value for change in found.changes}
            assert policy.predict(changed)[0] == found.prediction != item.prediction
    assert any(item.overruled_by for item in items)


@EITHER
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_evaluation_follows_the_cutoff(kind, cv, positive):
    result = hr.evaluate(fitted(kind, positive).with_cutoff(0.23), NEW, "y", cv=cv)
    held_out = result.out_of_fold.to_pandas()
    assert result.positive == positive
    np.testing.assert_array_equal(
        held_out["prediction"] == positive, held_out[f"p_{positive}"] >= 0.23
    )
    assert result.accuracy == pytest.approx((held_out["prediction"] == NEW["y"]).mean())


def test_every_fold_flags_the_same_class():
    """The classes are so nearly even that the rarer one differs between folds."""
    table = mixed(301, n_classes=2).assign(y=["a", "b"] * 150 + ["a"], shop=np.arange(301) // 7)
    result = hr.evaluate(hr.TreeClassifier(cutoff=0.1), table, "y", cv=5, groups="shop")
    held_out = result.out_of_fold.to_pandas()
    assert result.positive == "b"
    np.testing.assert_array_equal(held_out["prediction"] == "b", held_out["p_b"] >= 0.1)


@pytest.mark.parametrize("model", [hr.ID3Classifier(), hr.C45Classifier(prune=False)])
def test_a_share_of_training_rows_that_were_shared_out(model):
    """A row with a missing value has no leaf's probability, but a mean of several."""
    with pytest.raises(hr.HedgerowError, match="a share needs rows"):
        model.fit(TABLE, "y").with_cutoff(share=0.33)


@EITHER
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_share_flags_as_many_rows_as_fit_within_it(kind, positive):
    model = fitted(kind, positive)
    cases = [(NEW, {"X": NEW})] + [(TABLE, {})] * (kind in READABLE[2:])
    for rows, given in cases:
        scores = scores_of(model, rows, positive).round(10)
        possible = np.array([0, *((scores >= p).mean() for p in np.unique(scores))])
        for share in [0, 0.02, 0.1, 0.33, 0.9, 1, *some_of(possible)]:
            try:
                policy = model.with_cutoff(share=share, **given)
            except hr.HedgerowError:
                assert (scores == 1).mean() > share
                continue
            flagged = (policy.predict(rows) == positive).mean()
            assert flagged <= share
            if given or kind is hr.TreeClassifier:
                assert flagged == possible[possible <= share].max()


def test_a_share_that_no_leaf_fits_gives_a_notice():
    with pytest.warns(hr.Notice, match="none is flagged"):
        fitted(hr.TreeClassifier, "bad").with_cutoff(share=0.0001)


def test_the_tree_is_not_grown_again_and_a_clone_keeps_the_cutoff(monkeypatch):
    model = fitted(hr.TreeClassifier, None)
    with monkeypatch.context() as patch:
        patch.delattr("hedgerow.core.learner.Learner.fit")
        policy = model.with_cutoff(0.1)
    assert [rule.counts for rule in policy.rules_] == [rule.counts for rule in model.rules_]
    assert "by the cut-off of 10%" in str(policy)
    assert str(clone(policy).fit(TABLE, "y")) == str(policy)


def test_refusals():
    model = fitted(hr.TreeClassifier, "bad")
    for refused, words in (
        (model.with_cutoff, "Give either"),
        (lambda: model.with_cutoff(0.1, share=0.1), "Give either"),
        (lambda: model.with_cutoff(0.1, X=NEW), "Give either"),
        (lambda: model.with_cutoff(10), "from 0 to 1"),
        (lambda: model.with_cutoff(np.nan), "from 0 to 1"),
        (lambda: model.with_cutoff(share="0.1"), "from 0 to 1"),
        (lambda: model.with_cutoff(share=0.1, X=NEW[:0]), "no rows"),
        (lambda: fitted(hr.KNNClassifier, "bad").with_cutoff(share=0.1), "a share needs rows"),
        (lambda: hr.TreeClassifier().fit(mixed(90), "y").with_cutoff(0.1), "two classes"),
        (lambda: hr.TreeClassifier(positive="class 0").fit(mixed(90), "y"), "two classes"),
        (lambda: hr.TreeClassifier(positive="awful").fit(NEW, "y"), "'awful'.*'bad'"),
    ):
        with pytest.raises(hr.HedgerowError, match=words):
            refused()
