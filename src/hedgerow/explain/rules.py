"""The explanation of a rule list's prediction: the rules that the row meets."""

from dataclasses import dataclass

from hedgerow.core.figures import counts_text
from hedgerow.explain.base import Check, Explanation, Row, checks_text, explain_row
from hedgerow.explain.layout import Line
from hedgerow.rules import RuleList
from hedgerow.schema import Value, printable


@dataclass(frozen=True)
class Fired:
    number: int
    """The rule's number, from 1, as in the printed list."""
    conditions: tuple[Check, ...]
    output: Value
    counts: dict[Value, float]
    departure: str | None
    """What made ``output`` differ from the commonest class in ``counts``, if it does."""


@dataclass(frozen=True, repr=False, kw_only=True)
class RulesExplanation(Explanation):
    """The rules that a row meets, beside the fields of every ``Explanation``.

    Attributes
    ----------
    decided_by : int
        The number of the deciding rule, from 1.
    fired : tuple of Fired
        Each with ``number``, ``conditions``, ``output``, ``counts`` and ``departure``. The first
        decided. The default rule is listed only if no other fired.
    """

    decided_by: int
    fired: tuple[Fired, ...]

    def _reasons(self) -> list[Line]:
        first, *others = self.fired
        reason = (
            "the first that this row meets"
            if first.conditions
            else "the default, as this row meets no other"
        )
        lines = [f"Rule {first.number} decides: {reason}.", *checks_text(first.conditions, "  ")]
        lines.append(f"  Training rows that it decides: {counts_text(first.counts, self.target)}")
        if first.departure:
            lines.append(f"  It answers {printable(first.output)} because of {first.departure}.")
        for rule in others:
            lines += [
                f"Rule {rule.number} also fired, for {printable(rule.output)}, but comes later.",
                *checks_text(rule.conditions, "  "),
            ]
        lines += [
            f"{printable(name)} is {printable(value)}, an unseen category."
            for name, value in self.unseen.items()
        ]
        return lines


@explain_row.register
def _explain(model: RuleList, row: Row, n_jobs: int | None) -> RulesExplanation:
    met = [position for position, rows in enumerate(model.met(row.codes[:, None])) if rows[0]]
    fired = []
    for position in met[:-1] or met:  # every row meets the default, which is last
        rule = model.rules[position]
        checks = tuple(Check.of(part, row) for part in rule.conditions)
        departure = model.departure(position)
        fired.append(Fired(position + 1, checks, rule.output, rule.counts, departure))
    return RulesExplanation(**row.common_fields(), decided_by=fired[0].number, fired=tuple(fired))
