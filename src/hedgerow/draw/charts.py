"""Charts of how a model chose its size or its k, and what all charts share."""

import math
import warnings
from pathlib import Path
from typing import Any

from hedgerow.core.fitted import Fitted
from hedgerow.draw.colours import PALETTE
from hedgerow.draw.fonts import fonts_for
from hedgerow.errors import HedgerowError, needs, quote
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.neighbors.model import Neighbors
from hedgerow.tree.sizes import require_sizes, score_name, size_table

Figure = Any
Axes = Any
Ticks = list[tuple[float, str]]
"""The position of each tick, as a share of its axis, and its label."""

_UNITS = {1e12: "T", 1e9: "B", 1e6: "M", 1e3: "k"}


def new_figure(width: float = 6.4, height: float = 4.0) -> Figure:
    """Make an empty figure without pyplot, so that no window opens and no global state changes."""
    needs("matplotlib.figure", "plot")
    from hedgerow.draw.figure import NotebookFigure

    return NotebookFigure((width, height), layout="constrained")


def finished(figure: Figure, path: PathLike | None) -> Figure:
    """Give a figure's text its fonts, keep dollar signs literal, and save it if there is a path."""
    texts = figure.findobj(needs("matplotlib.text", "plot").Text)
    fallbacks = _fallback_families("".join(text.get_text() for text in texts))
    for text in texts:
        text.set(parse_math=False, usetex=False, fontfamily=[*text.get_fontfamily(), *fallbacks])
    if path is not None:
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in ("svg", "png", "pdf"):
            raise HedgerowError(f"A chart is drawn as .svg, .png or .pdf, not as {quote(kind)}.")
        with replacing(path) as stream, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # one notice has said so
            figure.savefig(stream, format=kind, dpi=144)
    return figure


def _fallback_families(text: str) -> list[str]:
    """Name installed fonts for the characters that Matplotlib's default font lacks."""
    fonts = needs("matplotlib.font_manager", "plot")
    default = fonts.findfont(fonts.FontProperties())
    families = {
        font.fname: font.name
        for font in sorted(fonts.fontManager.ttflist, key=lambda font: font.fname)
        if font.style == "normal" and font.weight == 400
    }
    return [families[file] for file in fonts_for(text, [default, *families]) if file != default]


def round_values(low: float, high: float, most: int) -> list[float]:
    """List evenly spaced round numbers that cut a range into at most ``most`` parts."""
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(n * power for n in (1, 2, 2.5, 5, 10, 20) if n * power * most >= high - low)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def number_ticks(low: float, high: float, most: int) -> Ticks:
    """Make the ticks for a numeric axis, shortening large numbers to 200k or 1.5M."""
    values = round_values(low, high, most)
    step = values[1] - values[0] if len(values) > 1 else high - low
    largest = max(-low, high)
    units = (unit for unit in _UNITS if max(unit, 1e4) <= largest < 1e15 and step > unit / 20)
    unit = next(units, 1)
    suffix = _UNITS.get(unit, "")
    return [
        ((value - low) / (high - low), f"{value / unit:,.12g}{suffix if value else ''}")
        for value in values
    ]


def _score_curve(
    axes: Axes, scores: dict[int, float], chosen: int, label: str, percent: bool
) -> None:
    ticker = needs("matplotlib.ticker", "plot")
    axes.plot(list(scores), list(scores.values()), marker="o", markersize=3.5, color=PALETTE[0])
    axes.axvline(chosen, color=PALETTE[5], linestyle="--", linewidth=1, label=label)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    if percent:
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)


def size_chart(fitted: Fitted) -> Figure:
    """Plot a tree's held-out score against its number of leaves."""
    model = fitted.model
    require_sizes(fitted)
    axes = new_figure().subplots()
    chosen, unit = model.size
    label = f"chosen: {chosen:,} {unit}"
    column = size_table(model).column_names[-2]  # for classes the skill, if the model has it
    scores = {size[0]: size[-1] for size in model.sizes}
    _score_curve(axes, scores, chosen, label, column == "accuracy")
    largest = model.sizes[-1][0]
    if largest > 30:  # on a linear axis the small sizes would be crowded together
        round_sizes = (base * 10**power for power in range(8) for base in (1, 2, 5))
        ticks = [size for size in round_sizes if size <= largest]
        axes.set_xscale("log")
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
    measure = score_name(column, fitted.learner.loss_function).capitalize()
    axes.set(
        xlabel="leaves", ylabel=f"{measure} on held-back rows", title=f"{measure} against size"
    )
    return axes.figure


def k_chart(model: Neighbors, axes: Axes = None) -> Figure:
    """Plot a neighbours model's leave-one-out score against k."""
    scores = model.choices.k_scores
    k = model.choices.k
    classes = bool(model.schema.classes)
    if not len(scores):
        raise HedgerowError("k was given, so there are no scores to show. Fit with k='auto'.")
    axes = axes or new_figure().subplots()
    _score_curve(axes, scores, k, f"chosen: k = {k}", classes)
    measure = "accuracy" if classes else "RMSE"
    title = "Accuracy against k" if classes else "RMSE against k"
    axes.set(xlabel="k", ylabel=f"leave-one-out {measure}", title=title)
    return axes.figure
