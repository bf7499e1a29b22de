"""A regression tree to and from arrays."""

from typing import Any

from numpy.typing import NDArray

from hedgerow.schema import Schema
from hedgerow.store import bands, tree
from hedgerow.store.archive import Archive
from hedgerow.store.bands import finite
from hedgerow.store.checks import field, require
from hedgerow.tasks.decisions import Answers, no_costs
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.regression import DEVIATION, WEIGHT, RegressionTree


def pack(model: RegressionTree) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    details, arrays = tree.pack_splits(model)
    arrays |= {"stats": model.arrays.stats, "answers": model.answers.probabilities}
    band_details, band_arrays = bands.pack(model.bands)
    return details | band_details | {"is_poisson": model.is_poisson}, arrays | band_arrays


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
        bands=bands.unpack(schema, details, archive, len(stats)),
        **parts,
    )
