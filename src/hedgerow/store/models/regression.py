"""A regression tree to and from arrays."""

from typing import Any

from hedgerow.core.decisions import Outputs, no_costs
from hedgerow.core.losses import LOSSES, Loss, loss_for
from hedgerow.schema import Schema
from hedgerow.store.archive import Archive, Packed
from hedgerow.store.checks import field, require
from hedgerow.store.models import bands, tree
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.regression import DEVIATION, WEIGHT, RegressionTree


def pack(model: RegressionTree) -> Packed:
    details, arrays = tree.pack_splits(model)
    arrays |= {"stats": model.arrays.stats, "answers": model.outputs.values}
    band_details, band_arrays = bands.pack(model.bands)
    return details | band_details | {"loss": model.loss.setting}, arrays | band_arrays


def read_loss(details: dict[str, Any]) -> Loss:
    loss = details.get("loss")
    is_power = isinstance(loss, float) and 1 < loss < 2
    require(is_power or field(details, "loss", str) in LOSSES, "its loss is unknown")
    return loss_for(loss)


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> RegressionTree:
    stats = archive.finite("stats", None, 3)
    require(
        len(stats) and (stats[:, WEIGHT] > 0).all() and (stats[:, DEVIATION] >= 0).all(),
        "the nodes' statistics are invalid",
    )
    parts = tree.unpack_splits(schema, details, archive, stats)
    require(parts["routing"] == ONE_PATH, "its routing does not fit a regression tree")
    predictions = Outputs(archive.finite("answers", len(stats), 1), no_costs())
    return RegressionTree(
        outputs=tree.with_constrained(predictions, schema, details),
        loss=read_loss(details),
        bands=bands.unpack(schema, details, archive, len(stats)),
        **parts,
    )
