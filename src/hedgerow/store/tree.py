"""A tree to and from arrays.

Nodes are in breadth-first order and only their numbers of children are stored. A file therefore
cannot express a shared node, and the checks below leave no cycle or child out of range.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.schema import Schema
from hedgerow.store.archive import Archive
from hedgerow.store.checks import field, require
from hedgerow.store.schema import answer_arrays, check_codes, read_answers, read_counts
from hedgerow.tree import Tree
from hedgerow.tree.arrays import LEAF, MEMBER, NODE, Nodes, link
from hedgerow.tree.structure import Structure

_NODE_FIELDS = ("column", "n_children", "n_members", "threshold")
_MEMBER_FIELDS = ("category", "branch")


def pack(tree: Tree) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    nodes, members, counts = tree.arrays
    arrays = {name: nodes[name] for name in _NODE_FIELDS} | {
        name: members[name] for name in _MEMBER_FIELDS
    }
    details = {
        "unseen_as_missing": tree.unseen_as_missing,
        "by_gain": tree.by_gain,
        "row_weight": tree.row_weight,
    }
    sizes = np.array(tree.sizes, np.float64).reshape(-1, 2)
    return details, arrays | {"counts": counts, "sizes": sizes} | answer_arrays(tree.answers)


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> Tree:
    counts = read_counts(schema, archive, None)
    require(counts[0].any(), "the root has no weight")
    nodes = np.zeros(len(counts), NODE)
    for name in _NODE_FIELDS:
        nodes[name] = archive.array(name, NODE[name].type, len(nodes))
    _check_shape(nodes, schema)
    members = np.zeros(
        len(archive.array("branch", np.int32, int(nodes["n_members"].sum()))), MEMBER
    )
    for name in _MEMBER_FIELDS:
        members[name] = archive.array(name, np.int32, len(members))
    _check_members(nodes, members, schema)
    sizes, row_weight = (
        archive.array("sizes", np.float64, None, 2),
        field(details, "row_weight", float),
    )
    require(((sizes >= 0) & (sizes < 1e15)).all(), "the table of sizes is invalid")
    require(1e-100 < row_weight < 1e100, "the row weight is invalid")
    structure, probabilities = Structure(schema, Nodes(nodes, members, counts)), None
    if "shrinkage" in details:  # format 1 has this instead of the probabilities
        shrinkage = field(details, "shrinkage", float)
        require(shrinkage == 0 or shrinkage >= 1, "the shrinkage is invalid")
        probabilities = structure.shrunk(shrinkage) if shrinkage else structure.proportions
    return Tree(
        schema,
        structure.arrays,
        read_answers(schema, archive, len(nodes), probabilities),
        field(details, "unseen_as_missing", bool),
        tuple((int(leaves), accuracy) for leaves, accuracy in sizes.tolist()),
        field(details, "by_gain", bool),
        row_weight,
    )


def _check_shape(nodes: NDArray[Any], schema: Schema) -> None:
    columns, n_children, n_members = nodes["column"], nodes["n_children"], nodes["n_members"]
    require(
        ((columns >= LEAF) & (columns < len(schema.features))).all(),
        "a node splits on a column that does not exist",
    )
    leaves, on_category = columns == LEAF, np.append(schema.n_categories, 0)[columns] > 0
    fits = np.where(
        on_category,
        (n_children >= 2) & (n_members >= n_children),
        (n_members == 0) & (n_children == np.where(leaves, 0, 2)),
    )
    require(fits.all(), "a node's branches do not fit its split")
    require(n_children.sum() == len(nodes) - 1, "a child is out of range, or a node has no parent")
    link(nodes)
    require(
        (leaves | (nodes["first_child"] > np.arange(len(nodes)))).all(), "the nodes form a cycle"
    )
    require(np.isfinite(nodes["threshold"]).all(), "a threshold is not a finite number")
    for feature, column in enumerate(schema.features):
        if column.is_temporal:
            check_codes(column, nodes["threshold"][columns == feature], "a threshold")


def _check_members(nodes: NDArray[Any], members: NDArray[Any], schema: Schema) -> None:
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
        len(reached) == nodes["n_children"][nodes["n_members"] > 0].sum(),
        "a branch has no category",
    )
