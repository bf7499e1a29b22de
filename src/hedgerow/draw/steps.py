"""A scorecard as one panel of bars for each column, all on one scale.

The report lays the panels out in HTML, and ``step_chart`` draws them with Matplotlib.
"""

import math
from functools import singledispatch
from typing import Literal, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.model import Model
from hedgerow.draw.charts import Ticks, number_ticks, round_values
from hedgerow.draw.colours import PALETTE
from hedgerow.io.text import number_text
from hedgerow.schema import printable
from hedgerow.scorecard.binning import bins_of
from hedgerow.scorecard.card.lines import Group, Line
from hedgerow.scorecard.card.model import Card
from hedgerow.scorecard.card.text import amount_text

Kind = Literal["range", "categories", "apart", "pair"]
"""What a line holds. A line is apart if it has only special codes, missing or new values."""

_COLOURS: dict[Kind, str] = {
    "range": PALETTE[0],
    "categories": PALETTE[0],
    "apart": PALETTE[1],
    "pair": PALETTE[2],
}
_MOST_PARTS = 4
"""The most parts into which ticks cut the scale, so that their labels fit under the bars."""


class Step(NamedTuple):
    """One line of a card, as a bar."""

    condition: str
    kind: Kind
    amount: str
    start: float
    end: float
    """The bar's left and right ends, as shares of the scale."""
    rows: str
    is_met: bool
    """Whether the highlighted row meets the line."""

    @property
    def colour(self) -> str:
        return _COLOURS[self.kind]


class Steps(NamedTuple):
    panels: list[tuple[str, list[Step]]]
    """The title and the bars of each column, and then of all the pairs."""
    amount_name: str
    neutral: float
    """The position on the scale of 0, or of a factor of 1."""
    ticks: Ticks
    caption: str


@singledispatch
def steps_of(model: Model, codes: Floats | None = None) -> Steps | None:
    """Give a scorecard's panels, marking the lines of the encoded row ``codes``, or else None."""
    return None


@steps_of.register
def card_steps(card: Card, codes: Floats | None = None) -> Steps:
    are_factors = card.amount_name == "factor"
    amounts = np.array([line.amount for line in card.lines])
    lengths = np.log(amounts) if are_factors else amounts
    low = float(lengths.min(initial=0))
    high = float(lengths.max(initial=0))
    if low == high:
        high = 1.0
    neutral = -low / (high - low)
    columns: dict[str, list[Step]] = {}
    pairs = []
    for line, position in zip(card.lines, ((lengths - low) / (high - low)).tolist(), strict=True):
        group = card.groups[line.group]
        step = Step(
            line.condition,
            _kind_of(group, line),
            amount_text(card, line.amount),
            min(neutral, position),
            max(neutral, position),
            f"{line.rows:,.0f}",
            codes is not None and bins_of(group.term, codes[:, None])[0] == line.bin,
        )
        if group.is_pair:
            pairs.append(step)
        else:
            columns.setdefault(line.column, []).append(step)
    panels = [(printable(name), steps) for name, steps in columns.items()]
    if pairs:
        panels.append(("Pairs of columns", pairs))
    ticks = _factor_ticks(low, high) if are_factors else number_ticks(low, high, _MOST_PARTS)
    kinds = {step.kind for _, steps in panels for step in steps}
    return Steps(panels, card.amount_name, neutral, ticks, _caption(are_factors, kinds))


def _kind_of(group: Group, line: Line) -> Kind:
    if group.is_pair:
        return "pair"
    (binning,) = group.term
    if line.bin not in binning.bin_of_slot[binning.ordinary_slots]:
        return "apart"
    return "categories" if binning.is_categorical else "range"


def _factor_ticks(low: float, high: float) -> Ticks:
    """Make ticks at round factors, for a scale between these two logarithms."""
    if high - low < math.log(4):  # too few powers of 2 lie within so short a scale
        factors = round_values(math.exp(low), math.exp(high), _MOST_PARTS)
    else:
        base = 2 if high - low < math.log(100) else 10
        powers = range(math.ceil(low / math.log(base)), math.floor(high / math.log(base)) + 1)
        stride = math.ceil(len(powers) / (_MOST_PARTS + 1))
        factors = [float(base) ** power for power in powers if power % stride == 0]
    return [((math.log(each) - low) / (high - low), number_text(each)) for each in factors]


def _caption(are_factors: bool, kinds: set[Kind]) -> str:
    sentences = [f"All the panels have one {'logarithmic ' if are_factors else ''}scale."]
    if "apart" in kinds:
        sentences.append("Orange bars are special codes, or missing or new values.")
    if "pair" in kinds:
        sentences.append("A pair counts only for a row that meets both of its conditions.")
    return " ".join([*sentences, "The rows are those of training."])
