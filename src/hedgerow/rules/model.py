"""A finished list of rules. The first rule that a row meets decides."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.rules.rule import Rule, Rules
from hedgerow.schema import Schema
from hedgerow.tasks.decisions import decide_all, payoffs_of
from hedgerow.tree import Condition

Premise = tuple[Condition, ...]

_ROWS_PER_TASK = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class RuleList:
    schema: Schema
    premises: tuple[Premise, ...]
    """The last is empty: it is the default rule."""
    counts: Floats
    """The class weights of the training rows that each rule decides."""
    costs: Floats
    row_weight: float = 1.0
    """The weight in the counts that is one row of evidence: above 1 if rows had copies."""

    @cached_property
    def probabilities(self) -> Floats:
        """Each rule's counts, with one more row shared out like the whole table's."""
        counts = self.counts / self.row_weight
        totals = counts.sum(axis=0)
        prior = (totals + (totals > 0) / max(1, np.count_nonzero(totals))) / (counts.sum() + 1)
        return (counts + prior) / (counts.sum(axis=1, keepdims=True) + 1)

    @cached_property
    def outputs(self) -> Ints:
        return decide_all(self.probabilities, payoffs_of(self.costs))

    @cached_property
    def used(self) -> list[int]:
        return sorted(
            {
                self.schema.feature_index[part.column]
                for premise in self.premises
                for part in premise
            }
        )

    @cached_property
    def importances(self) -> Floats:
        """Each rule's training rows, shared evenly among its columns, as shares of the whole."""
        totals = np.zeros(len(self.schema.features))
        for premise, weight in zip(self.premises, self.counts.sum(axis=1), strict=True):
            for part in premise:
                totals[self.schema.feature_index[part.column]] += weight / len(premise)
        return totals / (totals.sum() or 1)

    @cached_property
    def rules(self) -> Rules:
        classes = self.schema.classes
        figures = zip(
            self.premises,
            self.outputs,
            self.counts.tolist(),
            self.probabilities.tolist(),
            strict=True,
        )
        return Rules(
            [
                Rule(
                    premise,
                    classes[output],
                    dict(zip(classes, counts, strict=True)),
                    dict(zip(classes, shares, strict=True)),
                )
                for premise, output, counts, shares in figures
            ]
        )

    def met(self, values: Floats) -> Iterator[Flags]:
        """For each rule in turn, the rows that meet it."""
        for premise in self.premises:
            rows = np.ones(values.shape[1], np.bool_)
            for part in premise:
                rows &= part.holds(values[self.schema.feature_index[part.column]])
                if not rows.any():
                    break
            yield rows

    def deciding_rules(self, values: Floats, n_jobs: int | None = 1) -> Ints:
        deciding = np.full(values.shape[1], -1)

        def decide(rows: slice) -> None:
            found, waiting = deciding[rows], np.ones(rows.stop - rows.start, np.bool_)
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
