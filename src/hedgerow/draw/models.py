"""The picture that suits each kind of model, alone or with one row."""

from collections.abc import Sequence
from functools import singledispatch

from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.draw import charts
from hedgerow.draw.regions import regions_chart
from hedgerow.draw.step_chart import step_chart
from hedgerow.draw.tree import tree_picture
from hedgerow.errors import HedgerowError
from hedgerow.explain.base import Row
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.model import Neighbors
from hedgerow.scorecard.card.model import Card
from hedgerow.tree import Tree

Axes = Sequence[str] | None
"""The two columns in which to draw neighbours."""


@singledispatch
def draw_model(
    model: Model, fitted: Fitted, path: PathLike, row: Row | None, max_leaves: int, axes: Axes
) -> None:
    """Write a picture of a model, with a row's path, lines or neighbours if a row is given."""
    raise HedgerowError(
        f"{fitted.learner.name} cannot be drawn. Only trees, scorecards and neighbours can."
    )


@draw_model.register
def _draw_tree(
    model: Tree, fitted: Fitted, path: PathLike, row: Row | None, max_leaves: int, axes: Axes
) -> None:
    tree_picture(model, None if row is None else row.codes, max_leaves).save(path)


@draw_model.register
def _draw_card(
    model: Card, fitted: Fitted, path: PathLike, row: Row | None, max_leaves: int, axes: Axes
) -> None:
    charts.finished(step_chart(model, None if row is None else row.codes), path)


@draw_model.register
def _draw_neighbors(
    model: Neighbors, fitted: Fitted, path: PathLike, row: Row | None, max_leaves: int, axes: Axes
) -> None:
    charts.finished(regions_chart(model, row, axes, None) if row else charts.k_chart(model), path)
