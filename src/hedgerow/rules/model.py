"""A finished list of rules. The first rule that a row meets decides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import Cutoff, Outputs
from hedgerow.core.figures import causes_text, counts_text, rates_text
from hedgerow.core.model import Predictions
from hedgerow.errors import count
from hedgerow.rules.rule import Rule, Rules
from hedgerow.schema import Column, Schema
from hedgerow.tree import Condition

Premise = tuple[Condition, ...]

_ROWS_PER_TASK = 1 << 16
"""The rows that a thread predicts at a time, few enough for their masks to stay in cache."""


def only_missing(column: Column) -> Condition:
    """Give the condition "is missing" for a column, in the one form that rule lists use."""
    if column.categories:
        return Condition(column, codes=(), or_gap=True)
    return Condition(column, above=np.inf, or_gap=True)


def smoothed(counts: Floats, n_rows: float = 1.0) -> Floats:
    """Give each rule's class probabilities, after adding ``n_rows`` in the table's proportions."""
    totals = counts.sum(axis=0)
    prior = (totals + (totals > 0) / np.count_nonzero(totals)) / (counts.sum() + 1)
    return (counts + n_rows * prior) / (counts.sum(axis=1, keepdims=True) + n_rows)


@dataclass(frozen=True, eq=False, repr=False)
class RuleList:
    """A fitted list of rules, in which the first rule that a row meets decides."""

    schema: Schema
    premises: tuple[Premise, ...]
    """The conditions of each rule. The last rule, the default, has none."""
    counts: Floats
    """The weight of each class among the training rows that each rule decides."""
    outputs: Outputs

    importance_meaning: ClassVar[str] = "use in rules, by the rows that each rule decides"
    edits: ClassVar[tuple[str, ...]] = ()
    sizes: ClassVar[tuple[tuple[int, float], ...]] = ()

    @property
    def size(self) -> tuple[int, str]:
        return len(self.premises), "rules"

    def text_lines(self) -> Iterator[str]:
        yield f"{count(len(self.premises), 'rule')}; the first that a row meets decides:"
        yield from str(self).split("\n")

    @property
    def cutoff(self) -> Cutoff | None:
        return self.outputs.cutoff

    def with_cutoff(self, cutoff: Cutoff | None) -> "RuleList":
        return replace(self, outputs=replace(self.outputs, cutoff=cutoff))

    def settings(self) -> dict[str, Any]:
        return {}

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        deciding = self.deciding_rules(values, n_jobs)
        probabilities = self.outputs.values[deciding if with_probabilities else deciding[:0]]
        return Predictions(self.outputs.classes[deciding], probabilities)

    @cached_property
    def used(self) -> list[int]:
        columns = {part.column for premise in self.premises for part in premise}
        return sorted(self.schema.feature_index[name] for name in columns)

    @cached_property
    def importances(self) -> Floats:
        """Each feature's share of the training rows, a rule's rows going evenly to its columns."""
        totals = np.zeros(len(self.schema.features))
        for premise, weight in zip(self.premises, self.counts.sum(axis=1), strict=True):
            for part in premise:
                totals[self.schema.feature_index[part.column]] += weight / len(premise)
        return totals / (totals.sum() or 1)

    @cached_property
    def rules(self) -> Rules:
        return Rules(list(map(self._rule, range(len(self.premises)))), self.schema.positive)

    def _rule(self, index: int) -> Rule:
        classes = self.schema.classes
        counts, shares = (
            dict(zip(classes, figures[index].tolist(), strict=True))
            for figures in (self.counts, self.outputs.values)
        )
        text = rates_text(counts, self.schema)
        text += causes_text(self.outputs, index, counts, self.schema)
        if self.schema.stored_numbers:  # format 1 counts may hold class weights, and are not rows
            text = counts_text(counts, self.schema.target_name)
        return Rule(
            self.premises[index], classes[self.outputs.classes[index]], counts, shares, text
        )

    def departure(self, index: int) -> str | None:
        """Name the setting that makes a rule predict other than its commonest class, if any."""
        return self.outputs.departure(index, self.counts[index])

    def met(self, values: Floats) -> Iterator[Flags]:
        """Yield, for each rule in turn, a mask of the encoded rows that meet its conditions."""
        for premise in self.premises:
            rows = np.ones(values.shape[1], np.bool_)
            for part in premise:
                rows &= part.holds(values[self.schema.feature_index[part.column]])
                if not rows.any():
                    break
            yield rows

    def deciding_rules(self, values: Floats, n_jobs: int | None = 1) -> Ints:
        """Give the index of the first rule that each encoded row meets."""
        deciding = np.full(values.shape[1], -1)

        def decide(rows: slice) -> None:
            found = deciding[rows]
            waiting = np.ones(rows.stop - rows.start, np.bool_)
            for number, met in enumerate(self.met(values[:, rows])):
                found[met & waiting] = number
                waiting &= ~met
                if not waiting.any():
                    break

        with ThreadPool(n_jobs, len(deciding)) as pool:
            pool.map(decide, slices(len(deciding), _ROWS_PER_TASK))
        return deciding

    def __repr__(self) -> str:
        return str(self.rules)
