"""A tree to and from arrays.

Nodes are in breadth-first order and only their numbers of children are stored. A file therefore
cannot express a shared node, and the checks below leave no cycle or child out of range.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Records
from hedgerow.core.decisions import Outputs
from hedgerow.core.thresholds import ANY_VALUE
from hedgerow.schema import Schema
from hedgerow.store.archive import Archive, Packed
from hedgerow.store.checks import field, items, require
from hedgerow.store.schema import check_codes, prediction_arrays, read_counts, read_predictions
from hedgerow.tree import Tree
from hedgerow.tree.arrays import LEAF, MEMBER, NODE, ONE_PATH, Nodes, link
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, BY_GUIDE
from hedgerow.tree.structure import Structure

_NODE_FIELDS = ("column", "n_children", "n_members", "threshold")
_ONE_PATH_FIELDS = ("missing_branch", "other_branch")
_ROUTINGS = ("stop", "share", "one_path")
_MEMBER_FIELDS = ("category", "branch")


def _node_fields(routing: int) -> tuple[str, ...]:
    return _NODE_FIELDS + _ONE_PATH_FIELDS if routing == ONE_PATH else _NODE_FIELDS


def pack(tree: Tree) -> Packed:
    details, arrays = pack_splits(tree)
    return details, arrays | {"counts": tree.arrays.stats} | prediction_arrays(tree.outputs)


def pack_splits(tree: Tree) -> Packed:
    """Pack a tree's structure and settings, without its nodes' statistics and predictions."""
    nodes, members, _ = tree.arrays
    arrays = {name: nodes[name] for name in _node_fields(tree.routing)}
    arrays |= {name: members[name] for name in _MEMBER_FIELDS}
    details = {
        "routing": _ROUTINGS[tree.routing],
        "by_gain": tree.selection == BY_GAIN,
        "guided": tree.selection == BY_GUIDE,
        "row_weight": tree.row_weight,
        "smoothing": float(tree.shrinkage),
        "constrained": np.flatnonzero(tree.outputs.constrained).tolist(),
        **pack_steering(tree.monotone, tree.edits),
    }
    sizes = np.array(tree.sizes or np.empty((0, 2)), np.float64)
    return details, arrays | {"sizes": sizes}


def pack_steering(monotone: tuple[tuple[int, int], ...], edits: tuple[str, ...]) -> dict[str, Any]:
    """Pack a model's monotone constraints and its edits."""
    return {
        "rising": [feature for feature, direction in monotone if direction > 0],
        "falling": [feature for feature, direction in monotone if direction < 0],
        "edits": edits,
    }


def unpack_steering(schema: Schema, details: dict[str, Any]) -> dict[str, Any]:
    """Read and check a model's arguments ``monotone`` and ``edits``."""
    monotone = [
        (feature, sign)
        for name, sign in (("rising", 1), ("falling", -1))
        for feature in items(details, name, int)
    ]
    edits = items(details, "edits", str)
    require(
        all(0 <= feature < len(schema.features) for feature, _ in monotone),
        "a constraint is invalid",
    )
    require(all(edit.isprintable() for edit in edits), "its edits are invalid")
    return {"monotone": tuple(sorted(monotone)), "edits": edits}


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> Tree:
    counts = read_counts(schema, archive, None)
    require(counts[0].any(), "the root has no weight")
    parts = unpack_splits(schema, details, archive, counts)
    probabilities = None
    if "shrinkage" in details:  # format 1 has this instead of the probabilities
        shrinkage = field(details, "shrinkage", float)
        structure = Structure(schema, parts["arrays"])
        require(shrinkage == 0 or shrinkage >= 1, "the shrinkage is invalid")
        probabilities = structure.shrunk(shrinkage, 0.0) if shrinkage else structure.proportions
    outputs = read_predictions(schema, archive, len(counts), probabilities)
    return Tree(outputs=with_constrained(outputs, schema, details), **parts)


def with_constrained(outputs: Outputs, schema: Schema, details: dict[str, Any]) -> Outputs:
    if not (nodes := items(details, "constrained", int)):
        return outputs
    require(not schema.classes or schema.positive is not None, "a constraint has no positive class")
    require(
        0 <= min(nodes) <= max(nodes) < len(outputs.values),
        "a constrained node is out of range",
    )
    return replace(outputs, constrained=np.isin(np.arange(len(outputs.values)), nodes))


def unpack_splits(
    schema: Schema, details: dict[str, Any], archive: Archive, stats: Floats
) -> dict[str, Any]:
    """Read and check a tree's structure. Returns every argument of ``Tree`` but its predictions."""
    nodes = np.zeros(len(stats), NODE)
    require(field(details, "routing", str) in _ROUTINGS, "its routing is unknown")
    routing = _ROUTINGS.index(details["routing"])
    for name in _node_fields(routing):
        nodes[name] = archive.array(name, NODE[name].type, len(nodes))
    _check_shape(nodes, schema, routing)
    n_members = len(archive.array("branch", np.int32, int(nodes["n_members"].sum())))
    members = np.zeros(n_members, MEMBER)
    for name in _MEMBER_FIELDS:
        members[name] = archive.array(name, np.int32, len(members))
    _check_members(nodes, members, schema, routing)
    sizes = archive.array("sizes", np.float64, None, None)
    row_weight = field(details, "row_weight", float)
    require(
        sizes.shape[1] in (2, 3) and (np.abs(sizes) < 1e15).all(), "the table of sizes is invalid"
    )
    require(1e-100 < row_weight < 1e100, "the row weight is invalid")
    shrinkage = field(details, "smoothing", float)
    require(0 <= shrinkage < 1e9, "its shrinkage is invalid")
    return {
        **unpack_steering(schema, details),
        "shrinkage": shrinkage,
        "schema": schema,
        "arrays": Nodes(nodes, members, stats),
        "sizes": tuple((int(leaves), *scores) for leaves, *scores in sizes.tolist()),
        "selection": _selection(details),
        "row_weight": row_weight,
        "routing": routing,
    }


def _selection(details: dict[str, Any]) -> int:
    if "guided" in details and field(details, "guided", bool):  # formats 1 and 2 do not say
        return BY_GUIDE
    return BY_GAIN if field(details, "by_gain", bool) else BY_C45


def _check_shape(nodes: Records, schema: Schema, routing: int) -> None:
    columns, n_children, n_members = nodes["column"], nodes["n_children"], nodes["n_members"]
    require(
        ((columns >= LEAF) & (columns < len(schema.features))).all(),
        "a node splits on a column that does not exist",
    )
    leaves = columns == LEAF
    on_category = np.append(schema.n_categories, 0)[columns] > 0
    if routing == ONE_PATH:
        fits_categories = (n_children == 2) & (n_members > 0)
    else:
        fits_categories = (n_children >= 2) & (n_members >= n_children)
    fits_otherwise = (n_members == 0) & (n_children == np.where(leaves, 0, 2))
    fits = np.where(on_category, fits_categories, fits_otherwise)
    for name in _ONE_PATH_FIELDS:
        fits &= (nodes[name] == 0) | (nodes[name] == 1)
    require(fits.all(), "a node's branches do not fit its split")
    require(n_children.sum() == len(nodes) - 1, "a child is out of range, or a node has no parent")
    link(nodes)
    require(
        (leaves | (nodes["first_child"] > np.arange(len(nodes)))).all(), "the nodes form a cycle"
    )
    require(np.isfinite(nodes["threshold"]).all(), "a threshold is not a finite number")
    for feature, column in enumerate(schema.features):
        if column.is_temporal:
            thresholds = nodes["threshold"][columns == feature]
            check_codes(column, thresholds[np.abs(thresholds) != ANY_VALUE], "a threshold")


def _check_members(nodes: Records, members: Records, schema: Schema, routing: int) -> None:
    owners = np.repeat(np.arange(len(nodes)), nodes["n_members"])
    categories, branches = members["category"], members["branch"]
    known = (categories >= 0) & (categories < schema.n_categories[nodes["column"][owners]])
    ordered = (np.diff(categories) > 0) | (np.diff(owners) > 0)
    require(known.all() and ordered.all(), "a split's categories are out of range or order")
    require(
        ((branches >= 0) & (branches < nodes["n_children"][owners])).all(),
        "a child is out of range",
    )
    reached = np.unique(nodes["first_child"][owners] + branches)
    require(
        routing == ONE_PATH or len(reached) == nodes["n_children"][nodes["n_members"] > 0].sum(),
        "a branch has no category",
    )
