"""Rule lists: the search against a naive one, and what the learner promises."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score
from tables import mixed

import hedgerow as hr
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.samples import Samples
from hedgerow.rules import learn
from hedgerow.rules.draft import NO_CLASS, Draft, RuleLimits, best_saving, insert, remove
from hedgerow.rules.rowsets import packed, padded
from hedgerow.rules.search import drafts
from hedgerow.rules.simplify import simplified

SEEDS = range(6)
EXPORTS = [{"to": "python"}, {"to": "onnx"}, {"to": "sql"}, {"to": "sql", "dialect": "duckdb"}]
EXPORTS += [{"to": to} for to, tool in [("c", "gcc"), ("csharp", "mcs")] if shutil.which(tool)]


def risks(seed, n_rows=4_000):
    """Groups with risks of 1%, 12% and 35%, so that no label changes."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 4)).round(2), columns=list("abcd"))
    risk = np.select([X["a"] > 1, X["b"] > 0.8], [0.35, 0.12], 0.01)
    return X, np.where(random.random(n_rows) < risk, "bad", "good")


def counts_of(model, label):
    return np.array([(rule.counts[label], sum(rule.counts.values())) for rule in model.rules_]).T


def premises_of(model):
    return [rule.premise for rule in model.rules_]


def random_rows(seed, n_rows=150):
    """Rows that are weighted for odd seeds, and only kept or left out for even ones."""
    random = np.random.default_rng(seed)
    flags = np.vstack([np.ones(n_rows, bool), random.random((6, n_rows)) < 0.6])
    labels = (flags[1] & flags[2]) + (random.random(n_rows) < 0.2).astype(np.uint32)
    weights = random.choice([0, 0.5, 1, 2.25] if seed % 2 else [0.0, 1, 1], n_rows)
    samples = Samples(
        np.empty((0, n_rows)), np.empty(0, int), np.empty(0, bool), labels, weights, 3
    )
    premises = [tuple((1 + random.permutation(6)[: 1 + n % 4]).tolist()) for n in range(12)]
    return flags, np.array([packed(row) for row in flags]), samples, premises


@pytest.mark.filterwarnings("ignore:overflow")  # counting bits wraps around, in plain Python too
@pytest.mark.parametrize("seed", SEEDS)
def test_a_draft_agrees_with_counting_every_list_afresh(seed):
    flags, bits, samples, premises = random_rows(seed)

    def counts(rules):
        first = np.argmax([flags[list(parts)].all(axis=0) for parts in [*rules, (0,)]], axis=0)
        found = np.zeros((len(rules) + 1, 3))
        np.add.at(found, (first, samples.labels), samples.weights)
        return found

    def loss(rules):
        return sum(
            row.sum() * entropy(row, base=2) + 4 * (row.sum() - row.max())
            for row in counts(rules)
            if row.any()
        )

    draft, random = (
        Draft.empty(bits, samples, 4, RuleLimits(20, 0, NO_CLASS)),
        np.random.default_rng(seed),
    )
    for step, parts in enumerate(premises):
        rules = draft.rules
        options = [[*rules[:at], parts, *rules[at:]] for at in range(len(rules) + 1)]
        expected = [loss(rules) - loss(option) for option in options]
        (premise,) = padded([parts], 4)
        saving, position = best_saving(draft, premise)
        assert saving == pytest.approx(max(0, *expected), abs=1e-5)
        assert not saving or saving == pytest.approx(expected[position], abs=1e-5)
        place = random.integers(len(options))
        insert(draft, premise, place)
        rules = options[place]
        if step % 2:
            place = random.integers(len(options))
            remove(draft, draft.slots[place])
            del rules[place]
        assert draft.rules == rules
        np.testing.assert_allclose(draft.counted(samples.weights), counts(rules))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_search_drops_the_conditions_that_do_not_pay(seed):
    _, bits, samples, _ = random_rows(seed, 2_000)
    limits = RuleLimits(20, 3, NO_CLASS)
    lists = drafts([(4, 1, 5, 2), (3,), (5, 6)], bits, samples, limits, np.array([np.inf, 32]))
    assert [draft.rules for draft in lists] == [[], [(1, 2)]]


@pytest.mark.parametrize("seed", SEEDS)
def test_simplifying_agrees_with_trying_every_drop(seed):
    flags, bits, samples, premises = random_rows(seed)

    def bound(parts):
        weights, z = samples.weights * flags[list(parts)].all(axis=0), 0.6744897501960817
        n = weights.sum()
        p = min(1, (weights[samples.labels != 1].sum() + 0.5) / n)
        return round(np.roots([n + z * z, -2 * n * p - z * z, n * p * p]).max(), 9)

    def naive(parts):
        shorter = [tuple(part for part in parts if part != out) for out in parts]
        best = min(shorter, key=bound) if len(parts) > 1 else None
        return naive(best) if best and bound(best) <= bound(parts) else parts

    found = simplified([(parts, 1) for parts in premises], bits, samples, ThreadPool())
    assert found == list(map(naive, premises))


@pytest.mark.parametrize("seed", SEEDS)
def test_rules_rank_a_rare_class_though_no_label_changes(seed):
    model, (X, y) = hr.RuleClassifier().fit(*risks(seed)), risks(99)
    assert 3 <= len(model.rules_) <= 6
    assert roc_auc_score(y == "bad", model.predict_proba(X)[:, 0]) > 0.83


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("budget", [0, 1, 2, 5])
@pytest.mark.parametrize("positive", [None, "good"])
def test_under_a_budget_the_rules_pick_out_the_positive_class(seed, budget, positive):
    model = hr.RuleClassifier(budget, positive=positive).fit(*risks(seed))
    found, rows = counts_of(model, positive or "bad")
    assert min(budget, 1) <= len(rows) - 1 <= budget
    assert ((found / rows)[:-1] > found[-1] / rows[-1]).all()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("min_leaf", "least"), [(None, 3), (25, 25), (0.1, 60), (600, 600)])
def test_every_rule_decides_enough_rows(seed, min_leaf, least):
    model = hr.RuleClassifier(min_leaf=min_leaf).fit(mixed(600, seed), "y")
    assert counts_of(model, "class 0")[1].min() >= least
    assert (len(model.rules_) == 1) == (least == 600)


@pytest.mark.parametrize("min_leaf", [0, -1, True, "5", np.nan])
def test_min_leaf_is_checked(min_leaf):
    with pytest.raises(hr.HedgerowError, match="min_leaf"):
        hr.RuleClassifier(min_leaf=min_leaf).fit(*risks(0, 100))


@pytest.mark.parametrize(
    ("stakes", "cause"),
    [
        ({"class_weight": "balanced"}, "the class weights"),
        ({"costs": [[0, 9], [1, 0]]}, "the costs"),
    ],
)
def test_stakes_move_the_answers_and_never_the_counts(stakes, cause):
    X, y = risks(0)
    plain, moved = hr.RuleClassifier().fit(X, y), hr.RuleClassifier(**stakes).fit(X, y)
    assert premises_of(moved) == premises_of(plain)
    assert [rule.counts for rule in moved.rules_] == [rule.counts for rule in plain.rules_]
    assert counts_of(moved, "bad").sum(axis=1).tolist() == [(y == "bad").sum(), len(y)]
    row = X.iloc[[X["a"].argmax()]]
    assert f"It answers bad because of {cause}." in str(moved.explain(row))
    assert plain.explain(row).fired[0].departure is None


def test_shuffled_labels_nearly_always_leave_the_default_alone():
    lengths = []
    for seed in range(20):
        table = mixed(400, seed, n_classes=2 + seed % 2)
        table["y"] = np.random.default_rng(seed).permutation(table["y"])
        lengths.append(len(hr.RuleClassifier().fit(table, "y").rules_))
    assert lengths.count(1) >= 18


@pytest.mark.parametrize("scale", [0.01, 1, 1_000])
def test_uneven_weights_do_not_lengthen_the_list(scale):
    plain, weighted = 0, 0
    for seed in SEEDS:
        X, y = risks(seed)
        weights = scale * np.random.default_rng(seed + 50).lognormal(size=len(y))
        model = hr.RuleClassifier().fit(X, y, sample_weight=weights)
        found, rows = counts_of(model, "bad").sum(axis=1)
        assert found / rows == pytest.approx(np.average(y == "bad", weights=weights))
        weighted += len(model.rules_)
        plain += len(hr.RuleClassifier().fit(X, y).rules_)
    assert weighted <= plain + 2


def test_the_order_of_the_rows_changes_nothing():
    table = mixed()
    first, second = (hr.RuleClassifier().fit(rows, "y") for rows in (table, table[::-1]))
    assert str(first.rules_) == str(second.rules_)


def discs(seed, n_rows):
    """A round boundary, which takes many rules."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)).round(2), columns=list("abc"))
    return X, (X["a"] ** 2 + X["b"] ** 2 > 1.4) ^ (random.random(n_rows) < 0.05)


@pytest.mark.parametrize("n_leaves", [10, 30, 2_000])
def test_threads_and_row_order_change_nothing_however_far_the_trees_are_cut(n_leaves, monkeypatch):
    monkeypatch.setattr(learn, "_most_leaves", lambda _n_rows: n_leaves)
    X, y = discs(0, 8_000)
    model = hr.RuleClassifier(n_jobs=1).fit(X, y)
    assert str(hr.RuleClassifier(n_jobs=3).fit(X[::-1], y[::-1]).rules_) == str(model.rules_)
    assert len(model.rules_) <= 4 * n_leaves
    assert model.score(*discs(1, 4_000)) > 0.88


def telling_gaps(column, positive):
    """Whether one column is missing decides, except in most of many shops."""
    table = mixed(900, gaps=0.25).drop(columns="y")
    table["shop"] = [f"shop {row % 8}" for row in range(len(table))]
    answer = table[column].isna() & (table["shop"] > "shop 1")
    model = hr.RuleClassifier(4, positive=positive).fit(table, answer)
    assert model.score(table, answer) == 1
    return model, pd.concat([table, table.assign(colour="pink"), table.assign(shop="new")])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("column", ["size", "colour", "day"])
@pytest.mark.parametrize(("positive", "words"), [(True, "is missing"), (False, "is not missing")])
def test_missing_values_are_conditions_everywhere(column, positive, words, tmp_path):
    model, rows = telling_gaps(column, positive)
    assert f"{column} {words}" in str(model.rules_)
    row = rows[rows[column].isna() == positive].query("shop == 'shop 5'").iloc[:1]
    assert f"{column} {words}" in str(model.explain(row))
    model.save(tmp_path / "rules.hedgerow")
    loaded = hr.load(tmp_path / "rules.hedgerow")
    assert str(loaded.rules_) == str(model.rules_)
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    for options in EXPORTS:
        loaded.export(tmp_path / "exported", verify=rows, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("positive", "words"), [(True, "shop in"), (False, "shop not in")])
def test_an_unseen_category_meets_only_what_reads_as_true_of_it(positive, words, tmp_path):
    table = pd.DataFrame({"shop": [*"abcdefgh", None] * 30})
    model = hr.RuleClassifier(1, positive=positive).fit(table, ~(table["shop"] > "b"))
    model.save(tmp_path / "rules.hedgerow")
    loaded, rows = hr.load(tmp_path / "rules.hedgerow"), pd.DataFrame({"shop": ["new", None, "a"]})
    assert words in str(loaded.rules_)
    assert loaded.predict(rows).tolist() == [False, True, True]
    for options in EXPORTS:
        loaded.export(tmp_path / "exported", verify=rows, **options)
