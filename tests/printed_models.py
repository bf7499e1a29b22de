"""Scoring rows by a model's printed text alone, as a reader with the manual would.

The reader knows the table's column names and types. Nothing here looks inside a model.
"""

import ast
import datetime as dt
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

_NUMBER = r"-?[\d,.]+(?:e[-+]\d+)?"
_LEAF = re.compile(r"(.*?): (.*)  \((.*)\)  \[(\d+)\]")
_RULE = re.compile(r" *(\d+)\. (?:if (.*) then|otherwise) (.*)  \((.*)\)")
_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


class CutShortError(Exception):
    """A set ends in "and 9 more", and the row's category is not among those that it lists."""


def number(text):
    return float(text.replace(",", ""))


def unquoted(text):
    return ast.literal_eval(text) if re.fullmatch(r"'.*'|\".*\"", text) else text


def like(value, text):
    """Read a printed bound as a value of the same type as a cell."""
    if isinstance(value, pd.Timestamp):
        return pd.Timestamp(text)
    if isinstance(value, dt.time):
        return dt.time.fromisoformat(text)
    if isinstance(value, pd.Timedelta):
        seconds = sum(float(part[:-1]) * _SECONDS[part[-1]] for part in text.lstrip("-").split())
        length = pd.Timedelta(microseconds=round(seconds * 1e6))
        return -length if text.startswith("-") else length
    return number(text)


@dataclass
class Test:
    """One printed condition."""

    __test__ = False

    column: str
    operator: str
    operands: list
    or_missing: bool
    is_cut_short: bool = False

    @classmethod
    def read(cls, text):
        text = re.sub(r"^\((.*)\)$", r"\1", text)
        or_missing = text.endswith(" or missing")
        text = text.removesuffix(" or missing")
        if found := re.fullmatch(r"(.+) < (\w+) <= (.+)", text):
            return cls(found[2], "between", [found[1], found[3]], or_missing)
        pattern = r"(\w+) (is missing|is not missing|not in|in|<=|>|!=|=) ?(.*)"
        column, operator, rest = re.fullmatch(pattern, text).groups()
        if not operator.endswith("in"):
            return cls(column, operator, [unquoted(rest)], or_missing)
        rest, n_cuts = re.subn(r", and [\d,]+ more$", "", rest[1:-1])
        members = re.findall(r"('[^']*'|[^,]+)(?:, |$)", rest)
        return cls(column, operator, list(map(unquoted, members)), or_missing, n_cuts > 0)

    def holds(self, row):
        value = row[self.column]
        if pd.isna(value):
            return self.or_missing or self.operator == "is missing"
        if self.operator.startswith("is"):
            return self.operator == "is not missing"
        if self.operator in ("=", "in", "!=", "not in"):
            is_listed = str(value) in self.operands
            if self.is_cut_short and not is_listed:
                raise CutShortError
            return is_listed == (self.operator in ("=", "in"))
        bounds = [like(value, text) for text in self.operands]
        if self.operator == "between":
            return bounds[0] < value <= bounds[1]
        return value <= bounds[0] if self.operator == "<=" else value > bounds[0]


@dataclass
class Branch:
    """A line of a printed tree, or a rule. Only leaves and rules have a number and an answer."""

    tests: list
    number: int = 0
    answer: str = ""
    figures: str = ""
    children: list = field(default_factory=list)

    def holds(self, row):
        return all(test.holds(row) for test in self.tests)

    @cached_property
    def counts(self):
        """The training rows of each class, as ID3 and C4.5 print them."""
        if self.children:
            return sum((child.counts for child in self.children), Counter())
        pairs = (part.rsplit(": ", 1) for part in self.figures.split(";")[0].split(", "))
        return Counter({label: number(count) for label, count in pairs})

    @cached_property
    def size(self):
        if self.children:
            return sum(child.size for child in self.children)
        return number(re.match(rf"(?:exposure |weight )?({_NUMBER})", self.figures)[1].rstrip(","))


def read_rules(text):
    rules = []
    for line in text.split("\n"):
        index, premise, answer, figures = _RULE.fullmatch(line).groups()
        tests = [Test.read(part) for part in re.split(r"(?<!,) and ", premise or "") if part]
        rules.append(Branch(tests, int(index), answer, figures))
    return rules


def read_tree(text):
    path = [Branch([])]
    for line in text.split("\n"):
        if not line or re.match(r"(A|It|The|Edit) ", line):  # the notes follow the last branch
            break
        depth, line = line.count("|   "), line.replace("|   ", "")
        branch = Branch([])
        if leaf := _LEAF.fullmatch(line):
            line, branch = leaf[1], Branch([], int(leaf[4]), leaf[2], leaf[3])
        if line == "every row":
            return branch
        branch.tests.append(Test.read(line))
        path[depth].children.append(branch)
        path[depth + 1 :] = [branch]
    return path[0]


def leaf_for(branch, row):
    """Follow one path. What no branch names takes the larger one, or the first of two equals."""
    if not branch.children:
        return branch
    taken = [child for child in branch.children if child.holds(row)]
    assert len(taken) <= 1, "two branches claim the row"
    return leaf_for(max(taken or branch.children, key=lambda child: child.size), row)


def textbook_shares(branch, row, classes):
    """Each class's probability in ID3 or C4.5, which share out a row with a missing value."""
    counts = np.array([branch.counts[label] for label in classes])
    if branch.children and pd.isna(row[branch.children[0].tests[0].column]):
        parts = [textbook_shares(c, row, classes) * c.counts.total() for c in branch.children]
        return sum(parts) / counts.sum()
    for child in branch.children:
        if child.holds(row):
            return textbook_shares(child, row, classes)
    return counts / counts.sum()


def _column(text, number):
    """Read one formula's cells from the blocks of a printed table, by their rows' labels."""
    cells, position = {}, None
    for line in re.findall(r"^  .*", text, re.MULTILINE):
        label, *row = re.split(r"  +(?![^\[]*\])", line[2:])  # not within a [category]
        if not label:
            position = row.index(f"[{number}]") if f"[{number}]" in row else None
        elif position is not None and row[position] != "-":
            cells[label] = row[position]
    return cells


def formula_answer(leaf, text, row):
    """Work out a leaf's formula, from the printed tables of coefficients and of ranges."""
    if not leaf.answer.startswith("formula"):
        return number(leaf.answer)
    terms, ranges = (_column(part, leaf.number) for part in text.split("\nEach formula keeps"))
    low, high = map(number, ranges.pop("the answer").split(" to "))
    ranges = {
        name: re.fullmatch(r"(.*) to (.*) \((.*)\)", cell).groups() for name, cell in ranges.items()
    }
    total = number(terms.pop("intercept"))
    for label, coefficient in terms.items():
        if label.startswith("["):
            amount = Test.read(label[1:-1]).holds(row)
        else:
            amount = _variable(label, ranges, row)
        total += number(coefficient) * amount
    return min(max(total, low), high)


def _variable(text, ranges, row):
    def clipped(column, read):
        low, high, if_missing = map(read, ranges[column])
        value = row[column]
        return if_missing if pd.isna(value) else min(max(read(value), low), high)

    if found := re.fullmatch(r"\(days from (.*) to (\w+)\)", text):
        return clipped(found[2], _days) - _days(found[1])
    if found := re.fullmatch(r"\((\w+) in days\)", text):
        return clipped(found[1], _days)
    return clipped(text, float)


def _days(value):
    """A date, a time of day or a duration, printed or not, as a number of days."""
    if isinstance(value, str) and value[-1] in _SECONDS:
        value = like(pd.Timedelta(0), value)
    if isinstance(value, pd.Timedelta):
        return value.total_seconds() / 86_400
    moment = f"1970-01-01 {value}" if re.match(r"\d\d:", str(value)) else value
    return pd.Timestamp(moment).timestamp() / 86_400
