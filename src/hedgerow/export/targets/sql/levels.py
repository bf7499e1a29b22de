"""SQL for a large tree that shares rows out, whose expressions would be too slow to compile.

The branches are a table. Each different combination of inputs is joined to it once for every level
of the tree, which gives the leaves that it reaches, each with a weight.
"""

import math
import sys
from collections.abc import Iterator

from hedgerow.export.lowered import FORK, Lowered, Part
from hedgerow.export.targets.sql.columns import Columns, Step

_LARGEST = sys.float_info.max
"""Stands for a missing value, as NULL would match nothing in a join."""

_BRANCH_COLUMNS = ("split", "input_number", "above", "up_to", "target", "part", "leaf_part")


def depth_of(tree: Part) -> int:
    """Count the splits on the longest path from a tree's root to a leaf."""
    depths = dict[int, int]()
    for index, node in reversed(list(enumerate(tree.nodes))):
        below = max(depths.get(to, 0) for _, to in (*node.steps, (0, node.on_missing)))
        depths[index] = below + (node.input != FORK)
    return depths[tree.start]


def keys(columns: Columns) -> list[str]:
    """Write each input as a number that is never NULL, so that rows can be joined on it."""
    dialect = columns.dialect
    step = columns.step()
    found = []
    for item in columns.inputs:
        value = step[columns.names[item.name]]
        if literals := columns.categories.get(item.name):
            arms = (f"WHEN {literal} THEN {code}" for code, literal in literals.items())
            value = f"CASE {value} {' '.join(arms)} END"
        found.append(f"COALESCE({value}, {dialect.amount(_LARGEST)})")
    if columns.readable:
        found[0] += f" * {step[columns.readable]}"
    return found


def tables(model: Lowered, columns: Columns) -> dict[str, dict[str, list[str]]]:
    """Make the tables of literals that hold a tree's branches and its leaves' probabilities.

    A branch's target is a split, or the negative of a leaf's number.
    """
    tree = model.graph
    amount = columns.dialect.amount
    spelled = (
        (str(split), str(at), amount(low), amount(high), str(to), amount(part), amount(leaf_part))
        for split, at, low, high, to, part, leaf_part in _branches(tree)
    )
    leaves = {"target": [str(~leaf) for leaf in range(len(tree.values))]}
    for at, values in enumerate(tree.values.T[: len(model.classes)].tolist()):
        leaves[f"p{at}"] = list(map(amount, values))
    branches = dict(zip(_BRANCH_COLUMNS, map(list, zip(*spelled, strict=True)), strict=True))
    return {"hedgerow_branches": branches, "hedgerow_answers": leaves}


def _branches(tree: Part) -> Iterator[tuple[int, int, float, float, int, float, float]]:
    """Yield a row of ``_BRANCH_COLUMNS`` for each branch.

    ``part`` is the share that counts toward the probabilities, and ``leaf_part`` the share that
    counts toward the choice of a leaf.
    """
    largest_known = math.nextafter(_LARGEST, 0)
    for index, node in enumerate(tree.nodes):
        if node.input == FORK:
            continue
        steps = [(min(limit, largest_known), to) for limit, to in node.steps]
        low = -_LARGEST
        fork = [step for step in tree.nodes[node.on_missing].steps if step[0]]
        for high, to in [*steps, (_LARGEST, node.on_missing)]:
            ways = [(to, 1.0, 1.0)]
            if to == node.on_missing:
                ways = [(child, share, share) for share, child in fork]
            elif ~to >= tree.n_leaves:
                ways = [(to, 1.0, 0.0), *((child, 0.0, share) for share, child in fork)]
            yield from ((index, node.input, low, high, *way) for way in ways)
            low = high


def walk(tree: Part, columns: Columns, source: str, results: list[str]) -> Step:
    """Write the named subqueries that walk each distinct row down a tree, a level at a time.

    The last has the inputs ``v0``, ``v1`` and so on, and ``results``: probabilities and the leaf.
    """
    amount = columns.dialect.amount
    values = keys(columns)
    listed = ", ".join(f"v{at}" for at in range(len(values)))
    inputs = ",\n  ".join(f"{value} AS v{at}" for at, value in enumerate(values))
    value = (
        f"CASE input_number {' '.join(f'WHEN {at} THEN v{at}' for at in range(len(values)))} END"
    )
    last = "hedgerow_level_0"
    named = {
        last: f"SELECT DISTINCT\n  {inputs},\n  {tree.start} AS node, {amount(1)} AS weight, "
        f"{amount(1)} AS leaf_weight\nFROM {source} t"
    }
    for level in range(1, depth_of(tree) + 1):
        named[f"hedgerow_level_{level}"] = (
            f"SELECT {listed}, COALESCE(target, node) AS node,\n"
            "  weight * COALESCE(part, 1) AS weight, "
            "leaf_weight * COALESCE(leaf_part, 1) AS leaf_weight\n"
            f"FROM {last} LEFT JOIN hedgerow_branches ON split = node\n"
            f"WHERE split IS NULL OR {value} > above AND {value} <= up_to {columns.dialect.barrier}"
        )
        last = f"hedgerow_level_{level}"
    *shares, leaf = results
    sums = ", ".join(f"SUM(weight * p{at}) AS {name}" for at, name in enumerate(shares))
    return named | {
        "hedgerow_ends": (
            f"SELECT w.*, MAX(leaf_weight) OVER (PARTITION BY {listed}) AS largest FROM {last} w"
        ),
        "hedgerow_shares": (
            f"SELECT {listed}, {sums},\n"
            f"  MIN(CASE WHEN leaf_weight >= largest - 1e-12 THEN -node END) AS {leaf}\n"
            f"FROM hedgerow_ends JOIN hedgerow_answers ON target = node GROUP BY {listed}"
        ),
    }
