"""Scoring rows by hand, from nothing but a scorecard's printed text, and tables to try it on."""

import re

import numpy as np
import pandas as pd

_NUMBER = r"-?[\d,]+(?:\.\d+)?"
_ROW = re.compile(rf"^(\S*)\s+(\S.*?)\s\s+({_NUMBER})\s+[\d,]+(?:\s+\S+){{1,2}}$")
_PAIR = re.compile(rf"^(?:and )?if (.*) and (.*), (add|subtract|multiply by) ({_NUMBER})$")


def _number(text):
    return float(text.replace(",", ""))


def _in_range(text, value):
    text, _, excepted = text.partition(" except ")
    if f"{value:g}" in excepted.split(" and "):
        return False
    for pattern, test in (
        (r"any (?:value|other)", lambda: True),
        (r"up to (\S+)", lambda high: value <= high),
        (r"over (\S+) to (\S+)", lambda low, high: low < value <= high),
        (r"over (\S+)", lambda low: value > low),
        (r"(\S+) or more", lambda low: value >= low),
        (r"(\S+) to (\S+)", lambda low, high: low <= value <= high),
    ):
        if found := re.fullmatch(pattern, text):
            return test(*map(_number, found.groups()))
    return False


def _line_for(conditions, value):
    """The one line that names the value, or whose range holds it."""
    words = [re.split(r", | \(or | or (?!more)|\)", condition) for condition in conditions]
    name = "missing" if pd.isna(value) else value if isinstance(value, str) else f"{value:g}"
    met = [index for index, own in enumerate(words) if name in own]
    if not met and isinstance(value, str):
        met = [index for index, own in enumerate(words) if {"new", "any other"} & set(own)]
    elif not (pd.isna(value) or isinstance(value, str)):
        met = {*met, *(index for index, own in enumerate(words) if _in_range(own[0], value))}
    (line,) = met
    return line


def _holds(side, row):
    column, operator, rest = side.split(" ", 2)
    value = row[column]
    if pd.isna(value):
        return "missing" in rest
    if operator in ("=", "in"):
        return value in re.split(r", |[{}]| \(", rest)
    threshold, _, excepted = rest.partition(" (not ")
    if operator == "is" or f"{value:g}" in excepted.rstrip(")").split(" or "):
        return False
    return (value > _number(threshold)) == (operator == ">")


def lines_met(text, table):
    """Give the printed lines' numbers, and a matrix that says which lines each row meets."""
    groups, pairs, amounts = {}, [], []
    for line in text.split("\n\n")[0].split("\n")[1:]:
        if found := _PAIR.match(line):
            pairs.append((len(amounts), found[1], found[2]))
            amounts.append(_number(found[4]) * (-1 if found[3] == "subtract" else 1))
        elif found := _ROW.match(line):
            lines = groups.setdefault(found[1], {}) if found[1] else [*groups.values()][-1]
            lines[len(amounts)] = found[2]
            amounts.append(_number(found[3]))
        elif groups and line.startswith(" "):  # a long list goes on
            lines[len(amounts) - 1] += f" {line.strip()}"
    met = np.zeros((len(table), len(amounts)), bool)
    for number, row in enumerate(table.to_dict("records")):
        for column, lines in groups.items():
            met[number, list(lines)[_line_for(list(lines.values()), row[column])]] = True
        for index, first, second in pairs:
            met[number, index] = _holds(first, row) and _holds(second, row)
    return np.array(amounts), met


def by_hand(text, table):
    """Each row's total points, amount or rate."""
    amounts, met = lines_met(text, table)
    found = re.search(rf"[sS]tart from ({_NUMBER})", text)
    base = _number(found[1]) if found else 0
    if "multiply by one line" in text:
        return base * np.where(met, amounts, 1).prod(axis=1)
    return base + met @ amounts


def applicants(n_rows=3000, seed=0):
    """Features of several sorts, and a risk with a trend, a U, a special code and a pair."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 80, n_rows),
            "income": random.lognormal(10.5, 0.5, n_rows).round(),
            "ratio": random.beta(2, 4, n_rows),
            "months": np.where(random.random(n_rows) < 0.1, -9, random.integers(60, size=n_rows)),
            "home": random.choice(
                ["own", "rent", "family", "boat"], n_rows, p=[0.4, 0.3, 0.2, 0.1]
            ),
            "noise": random.normal(size=n_rows),
        }
    )
    lacks_income = random.random(n_rows) < 0.1
    risk = (
        ((table["age"] - 50) / 25) ** 2
        + np.where(lacks_income, 1.2, 10.5 - np.log(table["income"]))
        + 2 * table["ratio"]
        + np.where(table["months"] < 0, -1.5, -table["months"] / 60)
        + table["home"].map({"own": -0.5, "rent": 0.4, "family": 0, "boat": 0.5})
        + 2 * ((table["ratio"] > 0.4) & (table["home"] == "own"))
    )
    table.loc[lacks_income, "income"] = np.nan
    return table, (risk - risk.mean()).to_numpy()


def loans(n_rows=3000, seed=0):
    table, risk = applicants(n_rows, seed)
    is_bad = np.random.default_rng(seed + 1).logistic(size=n_rows) < risk - 1.2
    return table.assign(status=np.where(is_bad, "bad", "good"))


def policies(loss, n_rows=3000, seed=0):
    """The applicants with a target ``y`` that suits the loss, and their ``years`` at risk."""
    table, risk = applicants(n_rows, seed)
    random = np.random.default_rng(seed + 1)
    years = random.uniform(0.2, 2, n_rows)
    counts = random.poisson(0.5 * years * np.exp(risk / 2))
    targets = {
        "squared": 1000 + 100 * risk + random.normal(0, 80, n_rows),
        "poisson": counts,
        "gamma": random.gamma(2, 300 * np.exp(risk / 2)),
        "tweedie": random.gamma(2 * counts, 300),
    }
    has_years = loss in ("poisson", "tweedie")
    return table.assign(y=targets[loss], **({"years": years} if has_years else {}))


def with_strange_values(table):
    """Some rows, each also with a missing value, a new category or a value on a threshold."""
    some = table.head(60)
    changes = [{name: np.nan} for name in ("age", "income", "ratio", "months")]
    changes += [{"home": None}, {"home": "tent"}, {"ratio": 0.4}, {"income": 30_000}, {"age": 120}]
    return pd.concat([table.head(400), *(some.assign(**change) for change in changes)])
