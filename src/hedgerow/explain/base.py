"""What every explanation has: the answer, and the row as the model read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from hedgerow._runtime.jit import Floats
from hedgerow.io.text import aligned
from hedgerow.schema import UNSEEN, Column, Schema, Value, plain_data, printable
from hedgerow.tree import Condition

_SHOWN_CLASSES = 8


@dataclass(frozen=True)
class Row:
    """One encoded row, and the model's answer to it."""

    schema: Schema
    codes: Floats
    unseen: dict[str, Any]
    """The row's own value in each column where training never saw it."""
    winner: int
    answer: Floats

    def code(self, column: Column) -> float:
        return float(self.codes[self.schema.feature_index[column.name]])

    def value(self, column: Column) -> Any:
        return self.unseen.get(column.name, column.value(self.code(column)))

    def text(self, column: Column) -> str:
        if column.name in self.unseen:
            return f"{printable(self.unseen[column.name])} (unseen category)"
        return code_text(column, self.code(column))

    def verdict(self) -> dict[str, Any]:
        """The fields of ``Explanation``."""
        classes = self.schema.classes
        assert self.schema.target
        return {
            "target": self.schema.target.name,
            "prediction": classes[self.winner] if classes else float(self.answer[0]),
            "probabilities": dict(sorted(zip(classes, self.answer.tolist(), strict=False))),
            "unseen": self.unseen,
        }


def code_text(column: Column, code: float) -> str:
    unknown = math.isnan(code) or (column.categories and code == UNSEEN)
    return "missing" if unknown else column.text(code)


@dataclass(frozen=True)
class Check:
    """A condition beside the row's own value."""

    column: str
    condition: str
    value: Any
    value_text: str

    @classmethod
    def of(cls, condition: Condition, row: Row) -> "Check":
        column = condition.feature
        return cls(column.name, str(condition), row.value(column), row.text(column))


def checks_text(checks: Sequence[Check], indent: str) -> list[str]:
    rows = [(check.condition, f"this row: {check.value_text}") for check in checks]
    return [aligned(rows, "<<", indent)] if rows else []


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanation:
    """Print it to read it, or call ``to_dict`` for plain values that suit JSON."""

    target: str
    prediction: Value
    probabilities: dict[Value, float]
    unseen: dict[str, Any]
    """The row's values that training never saw, by column."""

    def to_dict(self) -> dict[str, Any]:
        return plain_data(self)

    def _reasons(self) -> list[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        ranked = sorted(self.probabilities.items(), key=lambda item: -item[1])[:_SHOWN_CLASSES]
        shares = ", ".join(
            f"{printable(label)} {share:.1%}" for label, share in ranked if share >= 0.0005
        )
        answer = f"{printable(self.prediction)}  ({shares})" if ranked else f"{self.prediction:.6g}"
        return "\n".join([f"{printable(self.target)}: {answer}", *self._reasons()])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"
