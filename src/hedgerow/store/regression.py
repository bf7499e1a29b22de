"""A regression tree to and from arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats
from hedgerow.schema import Schema
from hedgerow.store import tree
from hedgerow.store.archive import Archive
from hedgerow.store.checks import field, require
from hedgerow.tasks.decisions import Answers, no_costs
from hedgerow.tasks.intervals import N_QUANTILES, ErrorBands
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.regression import DEVIATION, WEIGHT, RegressionTree


def pack(model: RegressionTree) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    details, arrays = tree.pack_splits(model)
    arrays |= {"stats": model.arrays.stats, "answers": model.answers.probabilities}
    arrays |= {"error_scales": model.bands.scales, "error_quantiles": model.bands.quantiles}
    return details | {"is_poisson": model.is_poisson}, arrays


def finite(archive: Archive, name: str, *shape: int | None) -> Floats:
    array = archive.array(name, np.float64, *shape)
    require(np.isfinite(array).all(), f"{name} holds a number that is not finite")
    return array


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> RegressionTree:
    stats = finite(archive, "stats", None, 3)
    require(
        len(stats) and (stats[:, WEIGHT] > 0).all() and (stats[:, DEVIATION] >= 0).all(),
        "the nodes' statistics are invalid",
    )
    parts = tree.unpack_splits(schema, details, archive, stats)
    require(parts["routing"] == ONE_PATH, "its routing does not fit a regression tree")
    answers = Answers(finite(archive, "answers", len(stats), 1), no_costs())
    return RegressionTree(
        answers=tree.with_constrained(answers, schema, details),
        is_poisson=field(details, "is_poisson", bool),
        bands=ErrorBands(
            finite(archive, "error_scales", len(stats)),
            finite(archive, "error_quantiles", N_QUANTILES),
        ),
        **parts,
    )
