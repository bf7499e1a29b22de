"""A linear tree to and from arrays."""

from dataclasses import fields
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Ints, Records
from hedgerow.schema import CODE_RANGES, SECONDS_A_DAY, Schema
from hedgerow.store.archive import Archive, Packed
from hedgerow.store.checks import require
from hedgerow.store.models import regression
from hedgerow.tree.linear.formulas import EFFECT, TERM, Formulas
from hedgerow.tree.linear.model import LinearTree

_BY_NODE = ("intercepts", "lows", "highs")


def pack(model: LinearTree) -> Packed:
    details, arrays = regression.pack(model)
    formulas = model.formulas
    arrays |= {name: getattr(formulas, name) for name in (*_BY_NODE, "first_term", "first_effect")}
    for kind, records in (("term", formulas.terms), ("effect", formulas.effects)):
        arrays |= {f"{kind}_{name}": records[name] for name in records.dtype.names or ()}
    return details, arrays | {
        "training_errors": model.training_errors,
        "term_variances": model.term_variances,
    }


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> LinearTree:
    tree = regression.unpack(schema, details, archive)
    n_categories = schema.n_categories
    first_term, terms = _records(archive, "term", TERM, len(tree), len(n_categories))
    first_effect, effects = _records(archive, "effect", EFFECT, len(tree), len(n_categories))
    known = (effects["category"] >= 0) & (effects["category"] < n_categories[effects["feature"]])
    numeric = (n_categories[terms["feature"]] == 0) & (terms["unit"] > 0)
    require(known.all() and numeric.all(), "a term does not fit its column")
    for feature in np.unique(terms["feature"]):
        # A range is rounded outward, so it may end at the midnight after the last time or date.
        low, high = CODE_RANGES.get(schema.features[feature].kind, (-np.inf, np.inf))
        codes = np.array(terms[terms["feature"] == feature][["low", "high", "if_missing"]].tolist())
        is_inside = (codes >= low - SECONDS_A_DAY) & (codes <= high + SECONDS_A_DAY)
        require(is_inside.all(), "a term's range is out of range")
    intercepts, lows, highs = (archive.finite(name, len(tree)) for name in _BY_NODE)
    return LinearTree(
        **{part.name: getattr(tree, part.name) for part in fields(tree)},
        formulas=Formulas(intercepts, lows, highs, first_term, terms, first_effect, effects),
        training_errors=archive.finite("training_errors", len(tree)),
        term_variances=archive.finite("term_variances", len(n_categories)),
    )


def _records(
    archive: Archive, kind: str, dtype: np.dtype[np.void], n_nodes: int, n_features: int
) -> tuple[Ints, Records]:
    """Read the formulas' terms or effects. Returns each node's first index, and the records."""
    firsts = archive.array(f"first_{kind}", np.int64, n_nodes + 1).copy()
    records = np.zeros(len(archive.array(f"{kind}_feature", np.int64, None)), dtype)
    for name in dtype.names or ():
        records[name] = archive.array(f"{kind}_{name}", dtype[name].type, len(records))
        require(np.isfinite(records[name]).all(), "a formula holds a number that is not finite")
    ordered = firsts[0] == 0 and firsts[-1] == len(records) and (firsts[1:] >= firsts[:-1]).all()
    in_range = ((records["feature"] >= 0) & (records["feature"] < n_features)).all()
    require(ordered and in_range, "a formula is out of range")
    return firsts, records
