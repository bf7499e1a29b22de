"""A row, its neighbours and the decision regions, in two columns."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.draw.charts import Axes, Figure, new_figure
from hedgerow.draw.colours import INK, class_colours, legend
from hedgerow.draw.wrapping import label_text, wrapped
from hedgerow.drift.summary import sample_rows
from hedgerow.errors import HedgerowError, needs, quote_some
from hedgerow.explain.base import Row
from hedgerow.explain.neighbors import voters
from hedgerow.neighbors.model import Neighbors
from hedgerow.schema import UNSEEN, Column, printable

_GRID = 120
"""The cells along each axis. Each cell costs one prediction."""
_MOST_POINTS = 3_000
_MOST_TICKS = 20
"""More dots or labels than these would hide each other."""
_MOST_LINES = 30
_JITTER = 0.3
"""The most that a dot moves, as a share of the gap between values, so that equal rows show."""
_CROWDED = 0.03
"""Neighbours that cover less than this share of the picture also get a close-up."""
_REPEATS = 0.1
"""A feature repeats another if no more than this share of its variance is its own."""


def regions_chart(
    model: Neighbors, row: Row, names: Sequence[str] | None, n_jobs: int | None
) -> Figure:
    """Plot a row, its neighbours and the model's predictions over two columns."""
    if model.n_rows > len(model.targets):
        raise HedgerowError(
            "plot_neighbors is not supported for a model in shards. explain lists the neighbours."
        )
    model.schema.require_columns("plot_neighbors")
    schema = model.schema
    features = _two_features(model, names)
    columns = [schema.features[feature] for feature in features]
    imputed = model.choices.space.imputed[features]
    points = np.where(np.isnan(model.values[features]), imputed[:, None], model.values[features])
    here = np.where(np.isnan(row.codes[features]), imputed, row.codes[features])
    steps = np.array(list(map(_step, columns, model.values[features])))
    random = np.random.default_rng(0)
    points += steps[:, None] * random.uniform(-_JITTER, _JITTER, points.shape)
    targets = model.targets
    some = random.permutation(len(targets))[:_MOST_POINTS]
    near = voters(model, row.codes[:, None], n_jobs)[0][:_MOST_POINTS]
    views = _views(np.column_stack([points, here]), np.column_stack([points[:, near], here]))

    style: dict[str, Any] = {"cmap": "cividis", "vmin": targets.min(), "vmax": targets.max()}
    if schema.classes:
        counts = np.bincount(targets.astype(np.int64), minlength=len(schema.classes))
        colours = class_colours(counts.astype(float), row.predicted_class)
        colour_map = needs("matplotlib.colors", "plot").ListedColormap(colours)
        style = {"cmap": colour_map, "vmin": -0.5, "vmax": len(colours) - 0.5}
    figure = new_figure(3.0 + 4.5 * len(views), 5.2)
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    for axes, view in zip(panels, views, strict=True):
        ticks = [_grid_positions(column, ends) for column, ends in zip(columns, view, strict=True)]
        grid = np.repeat(row.codes[:, None], len(ticks[0]) * len(ticks[1]), axis=1)
        grid[features] = np.reshape(np.meshgrid(*ticks), (2, -1))
        classes, outputs = model.predict(grid, True, n_jobs)
        field = (classes if schema.classes else outputs[:, 0]).reshape(len(ticks[1]), len(ticks[0]))
        axes.pcolormesh(*ticks, field, alpha=0.25, shading="nearest", rasterized=True, **style)
        dots = axes.scatter(*points[:, some], c=targets[some], s=8, linewidths=0, **style)
        for point in points[:, near[:_MOST_LINES]].T:
            axes.plot(*np.transpose([here, point]), color=INK, linewidth=0.5, zorder=2)
        star = axes.scatter(*here, marker="*", s=400, color="white", edgecolors=INK, zorder=3)
        axes.scatter(*points[:, near], c=targets[near], s=40, edgecolors=INK, zorder=4, **style)
        axes.scatter(*here, marker="*", s=400, color="none", edgecolors=INK, zorder=5)
        for axis, column, along in zip((axes.xaxis, axes.yaxis), columns, ticks, strict=True):
            _label_axis(axis, column, along)
    for axes, view in zip(panels[1:], views[1:], strict=True):
        across, up = _padded(view[0]), _padded(view[1])
        axes.set(xlim=across, ylim=up, title="Close-up")
    ring = axes.scatter([], [], s=40, color="white", edgecolors=INK)
    keys = [star, ring]
    labels = [" this row", " its neighbours"]
    if schema.classes:
        for name, colour in legend([label_text(label) for label in schema.classes], colours):
            keys.append(axes.scatter([], [], color=colour, s=25))
            labels.append(f" {name}")
    else:
        figure.colorbar(dots, ax=axes)
    figure.legend(keys, labels, loc="outside right upper", frameon=False)
    fields = row.common_fields()
    prediction = printable(fields["prediction"]) if schema.classes else f"{row.outputs[0]:.6g}"
    panels[0].set_title(f"{printable(fields['target'])}: {prediction}")
    caption = "Dots are moved a little at random, so that equal rows show."
    if len(model.used) > 2:
        caption += (
            "\nRegions hold the other columns at this row's values. "
            "Neighbours are near in all columns."
        )
    figure.supxlabel(caption, fontsize=9)
    return figure


def _two_features(model: Neighbors, names: Sequence[str] | None) -> list[int]:
    """Choose the two features to plot: those named, or else two that weigh much and differ."""
    schema = model.schema
    known = {schema.features[feature].name: feature for feature in model.used}
    if names is None:
        names = [schema.features[feature].name for feature in _telling_features(model)]
    if len(set(names)) != 2 or len(names) != 2 or not set(names) <= set(known):
        raise HedgerowError(
            "The picture needs two of the columns that the model uses: "
            f"{quote_some(list(known), 20)}."
        )
    return [known[name] for name in names]


def _telling_features(model: Neighbors) -> list[int]:
    """Find the heaviest feature, and the one with most weight in what that leaves unexplained.

    Numbers come before categories, unless a number all but repeats the first feature.
    """
    is_category = model.schema.n_categories > 0
    weights = model.choices.feature_weights
    if len(model.used) < 2:
        return []
    first, *others = sorted(model.used, key=lambda each: (is_category[each], -weights[each]))
    sample = model.values[:, sample_rows(len(model.targets), _MOST_POINTS)]

    def merit(feature: int) -> tuple[bool, float]:
        pair = sample[[first, feature]]
        pair = pair[:, ~np.isnan(pair).any(axis=0)]
        unexplained = 1.0
        if not is_category[feature] and pair.size and np.ptp(pair, axis=1).all():
            unexplained -= statistics.correlation(*pair.tolist()) ** 2
        return not is_category[feature] and unexplained > _REPEATS, weights[feature] * unexplained

    return [first, max(others, key=merit)]


def _step(column: Column, codes: Floats) -> float:
    """The least gap between two of a column's values."""
    gaps = np.diff(np.unique(codes[~np.isnan(codes)]))
    return 1.0 if column.categories or not len(gaps) else float(gaps.min())


def _views(every: Floats, near: Floats) -> list[Floats]:
    """Give the ends of both axes for all the points, and again for the near ones if they crowd."""
    whole, close = (np.column_stack([each.min(axis=1), each.max(axis=1)]) for each in (every, near))
    shares = np.ptp(close, axis=1) / np.ptp(whole, axis=1)
    return [whole, close] if 0 < shares.prod() < _CROWDED else [whole]


def _padded(ends: Floats) -> tuple[float, float]:
    margin = 0.05 * np.ptp(ends) or 1
    return ends[0] - margin, ends[1] + margin


def _grid_positions(column: Column, ends: Floats) -> Floats:
    if column.categories:
        return np.unique(np.linspace(ends[0], ends[1], _GRID).round())
    return np.linspace(*_padded(ends), _GRID)


def _label_axis(axis: Axes, column: Column, ticks: Floats) -> None:
    axis.set_label_text(label_text(column.name, 60))
    axis.get_major_formatter().set_useOffset(False)
    if column.categories:
        codes = ticks[:: 1 + len(ticks) // _MOST_TICKS]
        special = {UNSEEN: "(unseen)", len(column.categories): "(missing)"}
        words = [
            special.get(code) or "\n".join(wrapped(column.text(code), 20, 1)) for code in codes
        ]
        axis.set_ticks(codes, words, parse_math=False)
    elif column.kind == "date":
        codes = ticks[_GRID // 10 :: _GRID // 4]
        length = 10 if np.ptp(ticks) > 864_000 else 16  # over ten days, the time is left off
        axis.set_ticks(codes, [column.text(code)[:length] for code in codes])
    elif column.is_temporal:
        codes = ticks[_GRID // 10 :: _GRID // 4]
        unit = next((unit for unit in (3_600, 60, 1) if np.ptp(ticks) > 10 * unit), 1e-3)
        codes = (codes / unit).round() * unit
        axis.set_ticks(codes, list(map(column.text, codes)))
