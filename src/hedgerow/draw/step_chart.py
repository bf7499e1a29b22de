"""A scorecard's panels as a Matplotlib figure. Every length is in points, from the top left."""

from itertools import accumulate
from typing import NamedTuple

from rich.cells import cell_len

from hedgerow._runtime.jit import Floats
from hedgerow.draw.cards import instructions
from hedgerow.draw.charts import Axes, Figure, new_figure
from hedgerow.draw.colours import FAINT, INK, OTHER
from hedgerow.draw.notes import notes_of
from hedgerow.draw.steps import Step, Steps, card_steps
from hedgerow.draw.wrapping import wrapped
from hedgerow.scorecard.card.model import Card

_FONT_SIZE = 9
_LETTER = 5.6
"""A generous mean width of a letter."""
_TEXT_LINE = 11.5
_PADDING = 4
_MARGIN = 14
_GUTTER = 30
_BAR_WIDTH = 130
_NOTE_LETTERS = 100
_CONDITION_LETTERS = 36
_CONDITION_LINES = 5
_PANELS_DOWN = 3
_MOST_ACROSS = 3
"""Panels go in one stack, or in up to this many once a stack would have over ``_PANELS_DOWN``."""


class _Edges(NamedTuple):
    """Where each part of a panel ends, from the panel's left."""

    conditions: float
    amounts: float
    bars: float
    rows: float


def step_chart(card: Card, codes: Floats | None) -> Figure:
    """Draw each column's lines as bars, highlighting those of the encoded row ``codes``."""
    steps = card_steps(card, codes)
    edges = _edges_of(steps)
    n_across = max(1, min(_MOST_ACROSS, -(-len(steps.panels) // _PANELS_DOWN)))
    width = n_across * (edges.rows + _GUTTER) - _GUTTER
    figure = new_figure()
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    top = _paragraphs(axes, [instructions(card)], 0, width, INK)
    bottoms = [top] * n_across
    for title, bars in steps.panels:
        stack = bottoms.index(min(bottoms))
        left = stack * (edges.rows + _GUTTER)
        bottoms[stack] = _panel(axes, steps, title, bars, edges, left, bottoms[stack] + _MARGIN)
    notes = notes_of(card)
    if codes is not None and steps.panels:
        notes.append("The row meets the lines in bold.")
    if steps.panels:
        notes.append(steps.caption)
    height = _paragraphs(axes, notes, max(bottoms) + 2 * _PADDING, width, FAINT)
    axes.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(height + _MARGIN, -_MARGIN))
    figure.set_size_inches((width + 2 * _MARGIN) / 72, (height + 2 * _MARGIN) / 72)
    return figure


def _condition_lines(step: Step) -> list[str]:
    """Wrap a condition. A long list of categories is cut short, but a pair is given in full."""
    most_lines = None if step.kind == "pair" else _CONDITION_LINES
    return wrapped(step.condition, _CONDITION_LETTERS, most_lines) or [""]


def _edges_of(steps: Steps) -> _Edges:
    """Make each part of the panels wide enough for its longest text."""

    def width(texts: list[str]) -> float:
        return _LETTER * max(map(cell_len, texts), default=0) + 3 * _PADDING

    every = [step for _, bars in steps.panels for step in bars]
    conditions = [line for step in every for line in _condition_lines(step)]
    names = [line for title, _ in steps.panels for line in wrapped(title, _CONDITION_LETTERS, 3)]
    return _Edges(
        *accumulate(
            [
                max(width(conditions), 1.15 * width(names)),  # the names are in bold
                width([steps.amount_name, *(step.amount for step in every)]),
                _BAR_WIDTH + 2 * _PADDING,
                width(["rows", *(step.rows for step in every)]),
            ]
        )
    )


def _write(axes: Axes, x: float, y: float, text: str, **style: object) -> None:
    axes.text(x, y, text, **{"size": _FONT_SIZE, "color": INK, "va": "center_baseline"} | style)


def _paragraphs(axes: Axes, texts: list[str], top: float, width: float, colour: str) -> float:
    """Write some paragraphs across the figure, and give the height at which they end."""
    for text in texts:
        for line in wrapped(text, min(_NOTE_LETTERS, int(width / _LETTER)), None):
            _write(axes, 0, top + _TEXT_LINE / 2, line, color=colour)
            top += _TEXT_LINE + 1
    return top


def _panel(
    axes: Axes, steps: Steps, title: str, bars: list[Step], edges: _Edges, left: float, top: float
) -> float:
    """Draw one panel, and give the height at which it ends."""

    def across(share: float) -> float:
        return left + edges.bars - _BAR_WIDTH * (1 - share)

    for line in wrapped(title, _CONDITION_LETTERS, 3):
        top += _TEXT_LINE
        _write(axes, left, top - _PADDING, line, weight="bold")
    for edge, heading in (edges.amounts, steps.amount_name), (edges.rows, "rows"):
        _write(axes, left + edge, top - _PADDING, heading, ha="right", color=FAINT)
    top += _PADDING
    axes.hlines(top, left, left + edges.rows, OTHER, linewidth=0.8)
    y = top + _PADDING / 2
    for previous, step in zip([bars[0], *bars], bars, strict=False):
        if step.kind != previous.kind:
            y += _PADDING
        lines = _condition_lines(step)
        weight = "bold" if step.is_met else "normal"
        middle = y + (_TEXT_LINE + _PADDING) / 2
        for index, line in enumerate(lines):
            _write(axes, left, middle + index * _TEXT_LINE, line, weight=weight)
        _write(axes, left + edges.amounts, middle, step.amount, ha="right", weight=weight)
        _write(axes, left + edges.rows, middle, step.rows, ha="right", color=FAINT)
        height = len(lines) * _TEXT_LINE + _PADDING
        # The bars of a column's ranges touch, and so make a flight of steps.
        thickness = height if step.kind == "range" else _TEXT_LINE - 1
        axes.barh(
            y + height / 2 if step.kind == "range" else middle,
            _BAR_WIDTH * (step.end - step.start),
            thickness,
            across(step.start),
            color=step.colour,
            edgecolor=INK if step.is_met else "white",
            linewidth=1.8 if step.is_met else 0.4,
            zorder=3 if step.is_met else 2,
        )
        y += height
    y += _PADDING / 2
    for share, text in steps.ticks:
        axes.vlines(across(share), top, y, "#DDDDDD", linewidth=0.6, zorder=1)
        _write(axes, across(share), y + 6, text, ha="center", size=_FONT_SIZE - 2, color=FAINT)
    axes.vlines(across(steps.neutral), top, y, FAINT, linewidth=0.8)
    return y + _TEXT_LINE
