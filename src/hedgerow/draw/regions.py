"""A row, its neighbours and the decision regions, in two columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.draw.charts import Axes, Figure, new_figure
from hedgerow.draw.colours import INK, class_colours, legend
from hedgerow.draw.wrapping import label_text, wrapped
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
    spans = np.column_stack([points, here])
    ticks = [_grid_positions(column, codes) for column, codes in zip(columns, spans, strict=True)]
    grid = np.repeat(row.codes[:, None], len(ticks[0]) * len(ticks[1]), axis=1)
    grid[features] = np.reshape(np.meshgrid(*ticks), (2, -1))
    classes, outputs = model.predict(grid, True, n_jobs)

    figure = new_figure(7.5, 5.2)
    axes = figure.subplots()
    random = np.random.default_rng(0)
    targets = model.targets
    style: dict[str, Any] = {"cmap": "cividis", "vmin": targets.min(), "vmax": targets.max()}
    if schema.classes:
        counts = np.bincount(targets.astype(np.int64), minlength=len(schema.classes))
        colours = class_colours(counts.astype(float), row.predicted_class)
        colour_map = needs("matplotlib.colors", "plot").ListedColormap(colours)
        style = {"cmap": colour_map, "vmin": -0.5, "vmax": len(colours) - 0.5}
    field = (classes if schema.classes else outputs[:, 0]).reshape(len(ticks[1]), len(ticks[0]))
    axes.pcolormesh(*ticks, field, alpha=0.25, shading="nearest", rasterized=True, **style)
    for along, column in zip(points, columns, strict=True):
        jitter = random.uniform(-0.3, 0.3, len(along))
        if column.categories:
            along += jitter
    some = random.permutation(len(targets))[:_MOST_POINTS]
    near = voters(model, row.codes[:, None], n_jobs)[0][:_MOST_POINTS]
    dots = axes.scatter(*points[:, some], c=targets[some], s=12, linewidths=0, **style)
    for point in points[:, near[:100]].T:
        axes.plot(*np.transpose([here, point]), color=INK, linewidth=0.5, zorder=2)
    axes.scatter(*points[:, near], c=targets[near], s=45, edgecolors=INK, zorder=3, **style)
    star = axes.scatter(*here, marker="*", s=260, color="white", edgecolors=INK, zorder=4)
    ring = axes.scatter([], [], s=45, color="white", edgecolors=INK)
    keys = [star, ring]
    labels = [" this row", " its neighbours"]
    if schema.classes:
        for name, colour in legend([label_text(label) for label in schema.classes], colours):
            keys.append(axes.scatter([], [], color=colour, s=25))
            labels.append(f" {name}")
    else:
        figure.colorbar(dots, ax=axes)
    figure.legend(keys, labels, loc="outside right upper", frameon=False)
    for axis, column, along in zip((axes.xaxis, axes.yaxis), columns, ticks, strict=True):
        _label_axis(axis, column, along)
    fields = row.common_fields()
    prediction = printable(fields["prediction"]) if schema.classes else f"{row.outputs[0]:.6g}"
    axes.set_title(f"{printable(fields['target'])}: {prediction}")
    if len(model.used) > 2:
        figure.supxlabel(
            "Regions hold the other columns at this row's values. "
            "Neighbours are near in all columns.",
            fontsize=9,
        )
    return figure


def _two_features(model: Neighbors, names: Sequence[str] | None) -> list[int]:
    """Choose the two features to plot: those named, or the most heavily weighted, numbers first."""
    schema = model.schema
    weights = model.choices.feature_weights
    known = {schema.features[feature].name: feature for feature in model.used}
    if names is None:
        names = sorted(
            known, key=lambda name: (bool(schema.n_categories[known[name]]), -weights[known[name]])
        )[:2]
    if len(set(names)) != 2 or len(names) != 2 or not set(names) <= set(known):
        raise HedgerowError(
            "The picture needs two of the columns that the model uses: "
            f"{quote_some(list(known), 20)}."
        )
    return [known[name] for name in names]


def _grid_positions(column: Column, codes: Floats) -> Floats:
    if column.categories:
        return np.unique(np.linspace(codes.min(), codes.max(), _GRID).round())
    margin = 0.05 * (codes.max() - codes.min()) or 1
    return np.linspace(codes.min() - margin, codes.max() + margin, _GRID)


def _label_axis(axis: Axes, column: Column, ticks: Floats) -> None:
    axis.set_label_text(label_text(column.name, 60))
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
