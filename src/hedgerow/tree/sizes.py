"""A self-sizing tree's held-out scores at each number of leaves, as a table and as text."""

import pyarrow as pa

from hedgerow.core.fitted import Fitted
from hedgerow.core.losses import SQUARED, Loss
from hedgerow.core.model import Model
from hedgerow.errors import HedgerowError
from hedgerow.io.text import aligned

_FORMATS = {"accuracy": "{:.1%}"}
_SIZES_IN_BRIEF = 5
"""The most sizes below the chosen one that are listed under a large tree."""


def size_table(model: Model) -> pa.Table:
    """Tabulate the held-out scores at each number of leaves that a model tried."""
    names = ("accuracy", "skill") if model.schema.classes else ("r2",)
    leaves, *scores = zip(*model.sizes, strict=True) if model.sizes else [()] * (1 + len(names))
    columns = {"leaves": pa.array(leaves, pa.int64())}
    for name, column in zip(names, scores, strict=False):  # files before format 3 have no skill
        columns[name] = pa.array(column, pa.float64())
    chosen = pa.array([size == model.size[0] for size in leaves], pa.bool_())
    return pa.table(columns | {"chosen": chosen})


def require_sizes(fitted: Fitted) -> None:
    """Refuse a model that has no scores by size, and say why it has none."""
    if fitted.model.edits:
        raise HedgerowError("This tree was edited by hand, so the scores by size no longer apply.")
    if not fitted.model.sizes:
        raise HedgerowError(
            f"This {fitted.learner.name} has no scores by size. They come from a TreeClassifier or "
            "TreeRegressor (--model tree) that chose its size on held-out rows, which a stump or "
            "a tree of very few rows does not."
        )


def score_name(column: str, loss: Loss | None) -> str:
    """Give the printed name of a column of the size table."""
    if column != "r2":
        return column
    return "R²" if loss == SQUARED else "D²"


def smaller_sizes_text(model: Model, loss: Loss | None) -> str:
    """Lay out the scores at the model's own size and a few smaller ones, spread evenly in ratio."""
    n_leaves = model.size[0]
    rows = {row.pop("leaves"): row for row in size_table(model).drop(["chosen"]).to_pylist()}
    smaller = [size for size in rows if size <= n_leaves]
    steps = _SIZES_IN_BRIEF + 1
    wanted = (2 * (n_leaves / 2) ** (step / steps) for step in range(1, steps + 1))
    sizes = sorted({min(smaller, key=lambda size: max(size / at, at / size)) for at in wanted})
    lines = [["leaves", *(f"{size:,}" for size in sizes)]]
    for name in rows[sizes[0]]:
        form = _FORMATS.get(name, "{:.3f}")
        lines.append([score_name(name, loss), *(form.format(rows[size][name]) for size in sizes)])
    return aligned(lines, indent="  ")
