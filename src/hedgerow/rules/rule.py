"""Rules as users read them, as text and as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats
from hedgerow.schema import Value, plain_label, printable
from hedgerow.tree import Condition


@dataclass(frozen=True, repr=False)
class Rule:
    """One rule, which prints as a sentence.

    Attributes
    ----------
    conditions : tuple of Condition
        At most one for each column. A default rule has none.
    premise : str
        The conditions in words.
    counts : dict
        The weight of each class among the training rows that the rule decides.
    probabilities : dict
        The probability that it gives each class.
    output : label
        The class that it predicts.
    figures : str
        The counts in words, with the reason if it does not predict their commonest class.
    """

    conditions: tuple[Condition, ...]
    output: Value
    counts: dict[Value, float]
    probabilities: dict[Value, float]
    figures: str

    @property
    def premise(self) -> str:
        # Brackets keep "or missing" with its own column.
        several = len(self.conditions) > 1
        return " and ".join(
            f"({part})" if part.names_missing and several else str(part) for part in self.conditions
        )

    def __repr__(self) -> str:
        start = f"if {self.premise} then" if self.conditions else "otherwise"
        return f"{start} {self._output_text()}  ({self.figures})"

    def _output_text(self) -> str:
        return printable(self.output)


class Rules(Sequence[Rule]):
    """A sequence of rules that prints as a numbered list."""

    def __init__(self, rules: Sequence[Rule], positive: int | None = None) -> None:
        self._rules = tuple(rules)
        self._positive = positive

    def __getitem__(self, position: Any) -> Any:
        return self._rules[position]

    def __len__(self) -> int:
        return len(self._rules)

    def __repr__(self) -> str:
        width = len(str(len(self)))
        return "\n".join(f"{number:>{width}}. {rule}" for number, rule in enumerate(self, 1))

    def table(self, counts: Floats | None = None, totals: Floats | None = None) -> pa.Table:
        """Tabulate each rule's support, confidence and lift, from training or given counts.

        With a positive class, its ``rate`` is added, and the lift is that class's.
        """
        classes = list(self[0].counts)
        if counts is None:
            counts = np.array([list(rule.counts.values()) for rule in self])
        totals = counts.sum(axis=0) if totals is None else totals
        outputs = [classes.index(rule.output) for rule in self]
        rows = counts.sum(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            confidence = counts[np.arange(len(self)), outputs] / rows
            rates = {}
            lift = confidence / (totals[outputs] / totals.sum())
            if self._positive is not None:
                rate = counts[:, self._positive] / rows
                rates["rate"] = pa.array(rate, from_pandas=True)
                lift = rate / (totals[self._positive] / totals.sum())
        return pa.table(
            {
                "rule": np.arange(1, len(self) + 1),
                "conditions": [rule.premise or "otherwise" for rule in self],
                "prediction": [plain_label(rule.output) for rule in self],
                "rows": rows,
                "support": rows / totals.sum(),
                "confidence": pa.array(confidence, from_pandas=True),
                **rates,
                "lift": pa.array(lift, from_pandas=True),
            }
        )
