"""The charts of held-out predictions, as shapes in a unit square that a template draws in SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from hedgerow.core.losses import Loss
from hedgerow.core.score_summary import SCATTER_BINS, HeldOut, Ranking, Scatter
from hedgerow.draw.charts import Ticks, number_ticks, round_values
from hedgerow.draw.colours import PALETTE
from hedgerow.errors import count
from hedgerow.io.text import number_text

Point = tuple[float, float]

_CHARACTERS_ACROSS = 31
"""The characters of tick labels that fit across a chart."""


class Line(NamedTuple):
    name: str
    colour: str
    points: list[Point]


class Chart(NamedTuple):
    """A square chart whose axes share a scale, so that its diagonal means something."""

    key: str
    title: str
    caption: str
    x_label: str
    y_label: str
    ticks: Ticks
    lines: Sequence[Line] = ()
    has_dots: bool = False
    cells: Sequence[tuple[float, float, float]] = ()
    """The centre and the opacity of each cell of a histogram."""
    cell_size: float = 1 / SCATTER_BINS

    @property
    def label_step(self) -> int:
        """The step between labelled ticks on the x axis, so that the labels do not touch."""
        room = _CHARACTERS_ACROSS * (self.ticks[1][0] - self.ticks[0][0])
        return math.ceil((1 + max(len(text) for _, text in self.ticks)) / room)


def charts_of(
    held_out: HeldOut, legend: Sequence[tuple[str, str]], loss: Loss | None
) -> list[Chart]:
    """Make the charts of held-out predictions. Classes keep their colours from ``legend``."""
    if held_out.scatter:
        if loss and loss.takes_exposure:  # a single row's rate is mostly chance
            return [_rate_chart(held_out.scatter)]
        return _number_charts(held_out.scatter)
    names = [each.name for each in held_out.rankings]
    kept = {name: colour for name, colour in legend if name in names and colour in PALETTE}
    spare = cycle([colour for colour in PALETTE if colour not in kept.values()] or PALETTE)
    return _class_charts(held_out.rankings, [kept.get(name) or next(spare) for name in names])


def _class_charts(rankings: Sequence[Ranking], colours: list[str]) -> list[Chart]:
    highest = min(1, 1.05 * max(max(each.predicted + each.actual) for each in rankings)) or 1
    gains, roc, calibration = [], [], []
    for each, colour in zip(rankings, colours, strict=True):
        rows, hits = np.array([0, *each.rows], float), np.array([0, *each.hits], float)
        recall = hits / hits[-1]
        others = rows - hits
        gains.append(Line(each.name, colour, _points(rows / rows[-1], recall)))
        roc.append(Line(each.name, colour, _points(others / others[-1], recall)))
        calibration.append(
            Line(each.name, colour, _points(each.predicted, each.actual, 0, highest))
        )
    return [
        Chart(
            "gains",
            "Gains",
            "How much of the class is found by taking the likeliest rows first. "
            "The dashed line is chance.",
            "rows taken",
            "share of the class found",
            _percent_ticks(1),
            gains,
        ),
        Chart(
            "roc",
            "ROC",
            "Finds against false alarms at each cut-off. Nearer the top left is better.",
            "false positive rate",
            "true positive rate",
            _percent_ticks(1),
            roc,
        ),
        Chart(
            "calibration",
            "Calibration",
            "Each dot is a tenth of the rows. On the dashed line, probabilities come true.",
            "predicted rate",
            "actual rate",
            _percent_ticks(highest),
            calibration,
            has_dots=True,
        ),
    ]


def _number_charts(scatter: Scatter) -> list[Chart]:
    low, high = scatter.low, scatter.high
    most = max(scatter.counts)
    cells = [
        (
            (cell % SCATTER_BINS + 0.5) / SCATTER_BINS,
            (cell // SCATTER_BINS + 0.5) / SCATTER_BINS,
            0.15 + 0.85 * math.sqrt(rows / most),
        )
        for cell, rows in zip(scatter.cells, scatter.counts, strict=True)
    ]
    outside = count(scatter.n_outside, "extreme row lies", "extreme rows lie")
    caption = "Darker cells hold more rows. On the dashed line, the prediction is exact."
    if scatter.n_outside:
        caption += f" {outside} outside the chart."
    ticks = number_ticks(low, high, 6)
    means = Line("", PALETTE[0], _points(scatter.predicted, scatter.actual, low, high))
    return [
        Chart(
            "scatter",
            "Actual against predicted",
            caption,
            "predicted",
            "actual",
            ticks,
            cells=cells,
        ),
        Chart(
            "calibration",
            "Calibration",
            "Each dot is a group of rows with similar predictions. On the dashed line, predictions "
            "are right on average.",
            "mean predicted",
            "mean actual",
            ticks,
            [means],
            has_dots=True,
        ),
    ]


def _rate_chart(scatter: Scatter) -> Chart:
    """Make the calibration chart alone, on a scale that its dots fill."""
    highest = 1.1 * max(scatter.predicted + scatter.actual)
    _, calibration = _number_charts(replace(scatter, low=0, high=highest))
    return calibration._replace(x_label="predicted rate", y_label="actual rate")


def _points(
    xs: Iterable[float], ys: Iterable[float], low: float = 0, high: float = 1
) -> list[Point]:
    pairs = (
        ((x - low) / (high - low), (y - low) / (high - low)) for x, y in zip(xs, ys, strict=True)
    )
    return [(x, y) for x, y in pairs if min(x, y) >= -1e-9 and max(x, y) <= 1 + 1e-9]


def _percent_ticks(high: float) -> Ticks:
    return [(value / high, f"{number_text(100 * value)}%") for value in round_values(0, high, 5)]
