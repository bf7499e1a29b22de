"""A neighbours model, with its training rows, to and from JSON and arrays."""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow._runtime.jit import Floats
from hedgerow.codebook.sampling import Sampling
from hedgerow.neighbors.adjustment.schedules import Adjustment, Schedule
from hedgerow.neighbors.model import Choices, Neighbors
from hedgerow.neighbors.row_weights import RowWeights
from hedgerow.neighbors.smoothing import Smoothing
from hedgerow.neighbors.space import SCALES, Space, feature_kinds
from hedgerow.neighbors.sparse.model import SparseNeighbors
from hedgerow.neighbors.sparse.space import SparseSpace
from hedgerow.neighbors.sparse.values import SparseValues
from hedgerow.schema import UNSEEN, Schema
from hedgerow.store import parameters
from hedgerow.store.archive import Archive, Packed
from hedgerow.store.checks import field, items, require
from hedgerow.store.schema import check_codes, read_costs


def pack(model: Neighbors) -> Packed:
    choices = model.choices
    plain = ("k", "weights", "scale", "n_scored", "chosen", "n_copies")
    details = {name: getattr(choices, name) for name in plain}
    details |= {"p": parameters.pack(choices.space.p), "identifiers": model.identifiers}
    arrays = _value_arrays(model.values)
    arrays |= {name: getattr(model, name) for name in ("targets", "rows", "costs")}
    arrays["worths"] = model.class_weights
    arrays |= {"fills": choices.space.imputed, "factors": choices.space.factors}
    if choices.space.cosine:
        details["metric"] = "cosine"
    if choices.ties_to_first:
        details["ties_to_first"] = True
    if choices.smoothing:
        details["smoothing"] = choices.smoothing.share
        arrays["prior"] = choices.smoothing.prior
    if choices.adjustment.schedules:
        schedules = list(map(_packed_schedule, choices.adjustment.schedules))
        details["adjustment"] = {"share": choices.adjustment.share, "schedules": schedules}
    if model.row_weights:
        details["row_weights"] = True
        arrays |= model.row_weights._asdict()
    if model.n_weightless:
        details["n_weightless"] = model.n_weightless
    details["fits_spread"] = model.fits_spread
    if model.sampling.groups is not None:
        arrays["groups"] = model.sampling.groups
    if model.sampling.times is not None:
        arrays["times"] = model.sampling.times
    return details, arrays | {"feature_weights": choices.feature_weights, "curve": choices.curve}


def _packed_schedule(schedule: Schedule) -> dict[str, Any]:
    return {
        "column": int(schedule.feature),
        "codes": schedule.codes.tolist(),
        "amounts": schedule.amounts.tolist(),
        "if_missing": schedule.if_missing,
    }


@singledispatch
def _value_arrays(values: Any) -> dict[str, NDArray[Any]]:
    return {"values": values}


@_value_arrays.register(SparseValues)
def _sparse_arrays(values: SparseValues) -> dict[str, NDArray[Any]]:
    matrix = values.matrix
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return {"cell_starts": starts, "cell_columns": columns, "cell_values": matrix.data}


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> Neighbors:
    targets = archive.array("targets", np.float64, None)
    n_rows = len(targets)
    n_classes = len(schema.classes)
    valid = np.isin(targets, np.arange(n_classes)) if n_classes else np.isfinite(targets)
    require(n_rows and valid.all(), "the targets are invalid")
    weights = _row_weights(archive, n_rows) if "row_weights" in details else None
    choices = _choices(schema, details, archive, int(weights.repeats.sum()) if weights else n_rows)
    values: Any
    model_type: type[Neighbors]
    if schema.n_sparse_columns:
        model_type = SparseNeighbors
        values = _sparse_values(schema, archive, n_rows)
    else:
        model_type = Neighbors
        values = _dense_values(schema, archive, n_rows, choices.space.imputed)
    class_weights = archive.array("worths", np.float64, n_classes)
    in_range = (class_weights > 1e-100) & (class_weights < 1e100)
    require(in_range.all(), "the class weights are invalid")
    named = field(details, "identifiers", dict)
    identifiers = {name: list(items(named, name, str, None)) for name in named}
    one_each = all(len(cells) == n_rows for cells in identifiers.values())
    require(one_each, "the identifiers do not fit the rows")
    return model_type(
        schema,
        values,
        targets,
        archive.array("rows", np.int64, n_rows),
        identifiers,
        class_weights,
        read_costs(schema, archive),
        choices,
        row_weights=weights,
        sampling=_sampling(schema, archive, n_rows),
        fits_spread=field(details, "fits_spread", bool),
        n_weightless=field(details, "n_weightless", int) if "n_weightless" in details else 0,
    )


def _sampling(schema: Schema, archive: Archive, n_rows: int) -> Sampling:
    if schema.held_out_by is None:
        return Sampling()
    name = "groups" if schema.held_out_by == "groups" else "times"
    keys = archive.array(name, np.int64 if name == "groups" else np.float64, n_rows)
    require(np.isfinite(keys).all() and keys.min() < keys.max(), f"the {name} are invalid")
    return Sampling(groups=keys) if name == "groups" else Sampling(times=keys)


def _dense_values(schema: Schema, archive: Archive, n_rows: int, imputed: Floats) -> Floats:
    values = archive.array("values", np.float64, len(schema.features), n_rows)
    for column, codes, fill in zip(schema.features, values, imputed, strict=True):
        known = codes[~np.isnan(codes)]
        if n_categories := len(column.categories):
            fill_fits = 0 <= fill < n_categories if column.ordered else fill == n_categories
            fits = np.isin(known, np.arange(n_categories)).all() and fill_fits
            require(fits, "a row's category is out of range")
        else:
            check_codes(column, np.append(known, fill), "a row's value")
    return values


def _sparse_values(schema: Schema, archive: Archive, n_rows: int) -> SparseValues:
    from scipy import sparse

    starts = archive.array("cell_starts", np.int64, n_rows + 1)
    columns = archive.array("cell_columns", np.int32, None)
    cells = archive.array("cell_values", np.float64, len(columns))
    in_order = starts[0] == 0 and starts[-1] == len(cells) and (starts[:-1] <= starts[1:]).all()
    in_range = ((columns >= 0) & (columns < schema.n_sparse_columns)).all()
    require(in_order and in_range, "the sparse rows are out of range")
    matrix = sparse.csr_array((cells, columns, starts), (n_rows, schema.n_sparse_columns))
    is_valid = matrix.has_canonical_format and np.isfinite(cells).all() and cells.all()
    require(is_valid, "the sparse rows are invalid")
    return SparseValues(matrix)


def _row_weights(archive: Archive, n_rows: int) -> RowWeights:
    repeats = archive.array("repeats", np.int64, n_rows)
    votes = archive.array("votes", np.float64, n_rows)
    valid = (
        (repeats >= 1) & (repeats <= limits.WEIGHT) & (votes >= 1e-100) & (votes <= limits.WEIGHT)
    )
    require(valid.all(), "the sample weights are invalid")
    return RowWeights(repeats, votes)


def _smoothing(schema: Schema, details: dict[str, Any], archive: Archive) -> Smoothing:
    share = field(details, "smoothing", float)
    prior = archive.array("prior", np.float64, len(schema.classes))
    are_shares = (prior >= 0).all() and abs(prior.sum() - 1) < 1e-9
    require(0 < share < 1 and are_shares, "the smoothing is invalid")
    return Smoothing(share, prior)


def _adjustment(schema: Schema, details: dict[str, Any], factors: Floats) -> Adjustment:
    if "adjustment" not in details:
        return Adjustment()
    record = field(details, "adjustment", dict)
    require(not schema.classes, "its classes cannot be adjusted")
    schedules = tuple(_schedule(schema, each) for each in items(record, "schedules", dict))
    features = [schedule.feature for schedule in schedules]
    are_used = len(set(features)) == len(features) > 0 and factors[features].all()
    require(are_used, "its schedules do not fit the columns that it uses")
    adjustment = Adjustment(schedules, field(record, "share", float))
    require(0 < adjustment.share <= 1 and adjustment.is_in_range, "its adjustment is out of range")
    return adjustment


def _schedule(schema: Schema, record: dict[str, Any]) -> Schedule:
    feature = field(record, "column", int)
    require(0 <= feature < len(schema.features), "a schedule is on a column that does not exist")
    column = schema.features[feature]
    codes, amounts = (np.array(items(record, name, float)) for name in ("codes", "amounts"))
    require(len(codes) == len(amounts) > 0, "a schedule's amounts do not fit its values")
    if column.categories:
        every = np.arange(UNSEEN, len(column.categories))
        require(np.array_equal(codes, every), "a schedule does not list its column's categories")
    else:
        check_codes(column, codes, "a schedule's value")
        require((codes[1:] > codes[:-1]).all(), "a schedule's values are out of order")
    return Schedule(feature, codes, amounts, field(record, "if_missing", float))


def _choices(schema: Schema, details: dict[str, Any], archive: Archive, n_rows: int) -> Choices:
    imputed, factors, feature_weights = (
        archive.array(name, np.float64, schema.n_sparse_columns or len(schema.features))
        for name in ("fills", "factors", "feature_weights")
    )
    for weights in (factors, feature_weights):
        require((np.isfinite(weights) & (weights >= 0)).all(), "the column weights are invalid")
    p = parameters.unpack(field(details, "p", float, dict))
    require(isinstance(p, float) and p >= 1, "p is invalid")
    n_categories, ordered = feature_kinds(schema)
    cosine = "metric" in details
    space_type = Space
    if schema.n_sparse_columns:
        require(p in (1, 2), "p is invalid")
        n_categories = np.zeros(len(factors), np.int64)
        space_type = SparseSpace
    if cosine:
        suits = p == 2 and not schema.n_categories.any()
        require(details["metric"] == "cosine" and suits, "the metric is invalid")
    choices = Choices(
        field(details, "k", int),
        field(details, "weights", str),
        field(details, "scale", str),
        feature_weights,
        space_type(p, n_categories, imputed, factors, ordered, cosine),
        archive.array("curve", np.float64, None),
        field(details, "n_scored", int),
        items(details, "chosen", str),
        field(details, "n_copies", int),
        _smoothing(schema, details, archive) if "smoothing" in details else None,
        ties_to_first="ties_to_first" in details,
        adjustment=_adjustment(schema, details, factors),
    )
    require(1 <= choices.k <= min(n_rows, len(choices.curve) or n_rows), "k is out of range")
    are_known = choices.weights in ("uniform", "distance") and choices.scale in SCALES
    require(are_known, "a setting is unknown")
    return choices
