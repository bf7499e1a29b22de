"""Ranked reasons agree with naive versions, which work one row at a time from public figures."""

import csv
import io
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from tables import mixed, risks

import hedgerow as hr
from hedgerow.core.condition import merged


def listed(model, table, n=4):
    """Each row's reasons as a list. The nulls must all come after them."""
    rows = [list(row.values()) for row in model.reasons(table, n).to_pylist()]
    found = [[text for text in row if text is not None] for row in rows]
    assert all(row == own + [None] * (n - len(own)) for row, own in zip(rows, found, strict=True))
    return found


def assert_ranks(found, rises, n=4):
    """Compare with ``{text: rise}``. Rises that are equal may come in any order."""
    wanted = sorted((rise for rise in rises.values() if rise > 1e-11), reverse=True)[:n]
    assert len(set(found)) == len(found)
    assert [rises[text] for text in found] == pytest.approx(wanted)


def by_column(changes):
    """Add up ``(column, text, change)``, and name each column by the text of its largest rise."""
    grouped = defaultdict(list)
    for column, text, change in changes:
        grouped[column].append((text, change))
    return {
        max(own, key=lambda pair: pair[1])[0]: sum(change for _, change in own)
        for own in grouped.values()
    }


def column_in(text, columns):
    return next(word for word in text.split() if word in columns)


def codes_of(model, table):
    names = [column.name for column in model.codebook_.schema.features]
    return [dict(zip(names, row, strict=True)) for row in model.codebook_.encode(table)]


def meets(codes, condition):
    return condition.holds(np.array([codes[condition.column]]))[0]


def new_rows():
    table = mixed(150, seed=1, gaps=0.2, n_classes=2)
    table.loc[::7, "colour"] = "never seen"
    return table


def scores(table):
    size = table["size"].fillna(0)
    slopes = np.where(size > 0, 40 * size, -9 * size) - 4 * table["count"].fillna(2)
    return (
        slopes + 12 * (table["colour"] == "green") + np.random.default_rng(0).normal(size=len(size))
    )


def path_changes(node, codes, value_of, share=1.0, conditions=(), changes=()):
    """Yield each column's condition and change, for each path that a row takes from a node."""
    taken = [child for child in node.branches if meets(codes, child.condition)]
    if node.is_leaf or (not taken and not np.isnan(codes[node.column])):
        for part in conditions:
            own = sum(change for column, change in changes if column == part.column)
            yield part.column, str(part), share * own
    elif taken:
        (child,) = taken
        step = node.column, value_of(child) - value_of(node)
        below = merged(conditions, child.condition), (*changes, step)
        yield from path_changes(child, codes, value_of, share, *below)
    else:
        for child in node.branches:
            part = share * child.weight / sum(each.weight for each in node.branches)
            yield from path_changes(child, codes, value_of, part, conditions, changes)


@pytest.mark.parametrize("positive", ["class 0", "class 1"])
@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.C45Classifier, hr.ID3Classifier])
def test_a_tree_s_reasons_are_the_rises_along_its_paths(kind, positive):
    model = kind(positive=positive, max_depth=5).fit(mixed(n_classes=2), "y")
    found = listed(model, table := new_rows())
    assert max(map(len, found)) > 1
    for own, codes in zip(found, codes_of(model, table), strict=True):
        changes = path_changes(
            model.tree_.root,
            codes,
            lambda node: node.probabilities[positive],
        )
        assert_ranks(own, by_column(changes))


def test_a_regression_tree_s_reasons_are_its_positive_contributions():
    table = mixed().drop(columns="y")
    model = hr.TreeRegressor().fit(table, scores(table))
    for own, explained in zip(listed(model, new_rows()), model.explain(new_rows()), strict=True):
        assert_ranks(own, {part.text: part.amount for part in explained.contributions})


def test_a_linear_tree_adds_a_column_s_term_to_its_splits():
    table = mixed().drop(columns="y")
    model = hr.LinearTreeRegressor(max_leaves=4).fit(table, scores(table))
    rows = new_rows()
    found = listed(model, rows)
    assert {"size", "count", "colour"} <= {text.split()[0] for own in found for text in own}
    cases = zip(found, model.explain(rows), rows.to_dict("records"), strict=True)
    for own, explained, cells in cases:
        parts = [part for part in explained.contributions if part.column]
        rises = by_column((part.column, part.column, part.amount) for part in parts)
        assert_ranks([column_in(text, rises) for text in own], rises)
        for text in own:
            if text.startswith("count") and "missing" not in text and cells["count"] >= 0:
                assert pd.eval(text, local_dict=cells)


@pytest.mark.parametrize("positive", ["class 0", "class 1"])
def test_a_rule_list_s_reasons_are_the_rises_on_the_way_down(positive):
    model = hr.RuleClassifier(positive=positive).fit(mixed(1_500, n_classes=2), "y")
    rules = list(model.rules_)
    assert len(rules) > 3

    def rate(later):
        weights = [sum(rule.counts.values()) for rule in later]
        return np.average([rule.probabilities[positive] for rule in later], weights=weights)

    def blamed(failed, deciding):
        """The first column in which no value can meet both a failed rule and what is known."""
        for part in failed.conditions:
            values = np.append(np.linspace(-5, 15, 20_001), np.nan)
            if part.codes is not None:
                values = np.append(np.arange(-1, len(part.feature.categories)), np.nan)
            elif part.feature.is_temporal:
                values = np.append(np.arange(19_700, 20_100) * 86_400, np.nan)
            is_possible = part.holds(values)
            for own in rules[deciding].conditions:
                if own.column == part.column:
                    is_possible &= own.holds(values)
            for own, *others in (rule.conditions for rule in rules[:deciding]):
                if not others and own.column == part.column and own.operator != "between":
                    is_possible &= ~own.holds(values)
            if not is_possible.any():
                return part.column
        return f"not ({failed.premise})"

    table = mixed(1_500, n_classes=2)
    by_rule = dict(zip(model.apply(table) - 1, listed(model, table), strict=True))
    for at, own in by_rule.items():
        rises = defaultdict(float)
        for earlier in range(at):
            rises[blamed(rules[earlier], at)] += rate(rules[earlier + 1 :]) - rate(rules[earlier:])
        for part in rules[at].conditions:
            rises[part.column] += (rate([rules[at]]) - rate(rules[at:])) / len(rules[at].conditions)
        assert_ranks([text if text in rises else column_in(text, table) for text in own], rises)


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [([1, 2, 8, 9], "x > 5 or missing"), (["a", "a", "b", "c"], "x != a or missing")],
)
def test_failing_one_condition_reads_as_its_opposite(cells, wanted):
    table = {"x": cells * 30}
    model = hr.RuleClassifier(positive="good").fit(table, ["good", "good", "bad", "bad"] * 30)
    fitted = model.to_fitted()
    schema = replace(fitted.schema, target=replace(fitted.target, positive=0))
    model = model.from_fitted(replace(fitted, model=replace(fitted.model, schema=schema)))
    assert listed(model, {"x": [cells[0], cells[-1], None]}) == [[], [wanted], [wanted]]


def test_a_row_that_only_the_default_rule_flags_has_a_reason():
    table = pd.DataFrame({"income": [1, 9, 9, 1] * 30, "savings": [1, 1, 9, 9] * 30})
    model = hr.RuleClassifier(positive="bad").fit(table, ["bad", "bad", "good", "bad"] * 30)
    good, default = model.rules_
    assert (good.output, default.output) == ("good", "bad")
    assert listed(model, table[1:3]) == [[f"not ({good.premise})"], []]


def discounted(n_rows=6_000):
    """Rows in which a plan takes back what many calls add, and the rate of a rare outcome."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "calls": random.integers(6, size=n_rows),
            "plan": random.choice(["basic", "gold"], n_rows, p=[0.7, 0.3]),
            "age": random.integers(18, 80, n_rows),
            "debt": random.integers(100, size=n_rows),
        }
    )
    is_gold, calls_often = table["plan"] == "gold", table["calls"] > 3
    log_odds = (
        2 * calls_often - 4 * (calls_often & is_gold) + table["debt"] / 50 - table["age"] / 40
    )
    return table, random.random(n_rows) < 1 / (1 + np.exp(1 - log_odds))


def card_rises(card, table, toward):
    """Work out each row's ``{text: rise}`` from its lines, and their means in this same table."""
    model = card.card_
    values = card.to_fitted().encode(table)
    amounts = []
    for group in model.groups:
        bins = np.zeros(len(table), int)
        for side in group.term:
            codes = values[side.feature]
            slots = codes if side.is_categorical else (codes[:, None] > side.thresholds).sum(axis=1)
            bins = 2 * bins + side.bin_of_slot[slots.astype(int)]
        effects = toward(group.amounts[bins])
        amounts.append((bins, effects - effects.mean()))
    for row in range(len(table)):
        met = [line for line in model.lines if amounts[line.group][0][row] == line.bin]
        rises = {line.text: amounts[line.group][1][row] for line in met}
        for pair in (line for line in met if len(line.columns) == 2):
            for line in met:
                if line.column in pair.columns and rises[line.text] + rises[pair.text] <= 0:
                    rises[line.text] = 0
        yield rises


@pytest.mark.parametrize(
    ("card", "toward"),
    [
        (hr.ScorecardClassifier(), np.positive),
        (hr.ScorecardClassifier(positive=False), np.positive),
        (hr.ScorecardClassifier(points_to_double=-20, anchor=(600, 0.02)), np.negative),
        (hr.ScorecardRegressor(), np.positive),
        (hr.ScorecardRegressor(loss="poisson"), np.log),
    ],
)
def test_a_card_s_reasons_are_its_lines_above_their_means(card, toward):
    table, y = discounted()
    card.fit(table, y if hasattr(card, "points") else y.astype(float))
    assert any(group.is_pair for group in card.card_.groups)
    every = zip(listed(card, table, 3), card_rises(card, table, toward), strict=True)
    for own, rises in list(every)[:300]:
        assert_ranks(own, rises, 3)


def test_a_line_that_a_pair_takes_back_is_no_reason():
    card = hr.ScorecardClassifier().fit(*discounted())
    rows = pd.DataFrame({"calls": 5, "plan": ["basic", "gold"], "age": 79, "debt": 0})
    basic, gold = listed(card, rows)
    assert basic[0] == "calls: 4 or more"
    assert not any("calls" in text for text in gold)


@pytest.mark.parametrize("kind", [hr.ScorecardClassifier, hr.TreeClassifier, hr.C45Classifier])
def test_a_row_s_reasons_do_not_depend_on_the_other_rows(kind):
    table = risks()
    model = kind().fit(table, "y")
    found = listed(model, table)
    assert listed(model, pd.concat([table] * 50)) == found * 50
    assert listed(model, table.iloc[3].to_dict(), 2) == [found[3][:2]]
    assert model.reasons(table[:0]).shape == (0, 4)


@pytest.mark.parametrize("kind", [hr.ScorecardClassifier, hr.TreeClassifier, hr.RuleClassifier])
def test_a_model_that_uses_no_column_gives_no_reasons(kind):
    table = {"x": [1, 1, 2, 2] * 9}
    assert listed(kind().fit(table, [0, 1] * 18), table) == [[]] * 36


def test_refusals():
    model = hr.TreeClassifier().fit(risks(), "y")
    for n in 0, 1.5, True, "4", 10**9:
        with pytest.raises(hr.HedgerowError, match="whole number from 1 to 1,000"):
            model.reasons(risks(), n)
    with pytest.raises(hr.HedgerowError, match="this TreeClassifier has 3 classes"):
        hr.TreeClassifier().fit(mixed(), "y").reasons(mixed())
    fitted = model.to_fitted()
    schema = replace(fitted.schema, target=replace(fitted.target, positive=None))
    format_1 = model.from_fitted(replace(fitted, model=replace(fitted.model, schema=schema)))
    with pytest.raises(hr.HedgerowError, match="names no positive class"):
        format_1.reasons(risks())


@pytest.mark.parametrize("kind", [hr.ScorecardClassifier, hr.TreeClassifier])
def test_the_command_line(kind, cli):
    risks().to_csv("loans.csv", index=False)
    table = hr.read_table("loans.csv")
    model = kind().fit(table, "y")
    model.save("m")
    wanted = model.reasons(table, 2)
    rows = list(csv.DictReader(io.StringIO(cli("predict", "--reasons", "2", "m", "loans.csv").out)))
    assert [row["reason_2"] or None for row in rows] == wanted["reason_2"].to_pylist()
    cli("predict", "m", "loans.csv", "--reasons=2", "-o", "scored.parquet")
    assert (
        pq.read_table("scored.parquet", columns=wanted.column_names).to_pydict()
        == wanted.to_pydict()
    )
    done = cli("export", "m", "-o", "m.sql", "--reasons", "2", "--verify", "loans.csv")
    assert "and its reasons" in done.out


def test_the_command_line_refuses_neighbours_by_name(cli):
    risks(200).to_csv("loans.csv", index=False)
    hr.KNNClassifier().fit(hr.read_table("loans.csv"), "y").save("m")
    done = cli("predict", "m", "loans.csv", "--reasons", "2", fails=True)
    assert "KNNClassifier has no ranked reasons" in done.err
