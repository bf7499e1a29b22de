"""Charts of held-out predictions against the true targets."""

from collections.abc import Sequence
from textwrap import fill
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.draw.charts import Axes, Figure, new_figure
from hedgerow.draw.colours import FAINT, PALETTE
from hedgerow.draw.wrapping import wrapped
from hedgerow.errors import needs
from hedgerow.io.text import number_text

MOST_CLASSES = len(PALETTE)
_MOST_POINTS = 5_000
"""More dots would only hide each other and make the file large."""
_GUIDE = {"color": FAINT, "linestyle": "--", "linewidth": 1, "zorder": 1}


class Curves(NamedTuple):
    """The x and y coordinates of the curves for one class against the rest."""

    name: str
    rate: float
    """The class's share of the rows."""
    roc: tuple[Floats, Floats]
    precision_recall: tuple[Floats, Floats]
    calibration: tuple[Floats, Floats]
    gains: tuple[Floats, Floats]


def class_chart(classes: Sequence[Curves], title: str) -> Figure:
    """Draw the ROC, precision-recall, calibration and gains curves of some classes."""
    figure = new_figure(8.4, 8.4)
    roc, precision, calibration, gains = panels = figure.subplots(2, 2).ravel()
    for curves, colour in zip(classes, PALETTE, strict=False):
        name = "\n".join(wrapped(curves.name, 30, 2))
        roc.plot(*curves.roc, color=colour, label=f" {name}")  # "_x" would be hidden
        precision.plot(*curves.precision_recall, color=colour, drawstyle="steps-pre")
        precision.axhline(curves.rate, **_GUIDE | ({"color": colour} if classes[1:] else {}))
        calibration.plot(*curves.calibration, color=colour, marker="o", markersize=4)
        gains.plot(*curves.gains, color=colour)
    roc.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    precision.set(title="Precision and recall", xlabel="recall", ylabel="precision")
    calibration.set(title="Calibration, by tenths", xlabel="predicted rate", ylabel="actual rate")
    gains.set(title="Gains", xlabel="rows, from the likeliest", ylabel="share of the class found")
    highest = min(1, 1.1 * max(np.max(curves.calibration) for curves in classes))
    for axes in panels:
        top = highest if axes is calibration else 1
        axes.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
        if axes is not precision:
            axes.plot([0, top], [0, top], **_GUIDE)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda share, _: f"{number_text(round(100 * share, 9))}%")
        _tidy(axes)
    roc.legend(frameon=False, loc="lower right")
    figure.suptitle(fill(title, 90), fontsize="medium")
    return figure


def number_chart(actual: Floats, predicted: Floats, title: str) -> Figure:
    """Draw actual against predicted numbers, for a fixed sample of the rows if they are many."""
    figure = new_figure(6.4, 6.4)
    axes = figure.subplots()
    some = np.random.default_rng(0).permutation(len(actual))[:_MOST_POINTS]
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    axes.scatter(predicted[some], actual[some], s=12, alpha=0.4, linewidths=0, color=PALETTE[0])
    axes.plot(ends, ends, **_GUIDE)
    axes.set(xlabel="predicted", ylabel="actual", title="Actual against predicted")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(needs("matplotlib.ticker", "plot").MaxNLocator(5))
        ticks = axis.get_majorticklocs()
        if len(set(map(number_text, ticks))) == len(ticks):  # or else Matplotlib shows an offset
            axis.set_major_formatter(lambda value, _: number_text(value))
    _tidy(axes)
    if len(some) < len(actual):
        title += f" A sample of {len(some):,} is drawn."
    figure.suptitle(fill(title, 70), fontsize="medium")
    return figure


def _tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
