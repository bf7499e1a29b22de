"""A tree's working, for teaching: every candidate test at every node, and why one won."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.errors import DataError
from hedgerow.io.text import aligned
from hedgerow.schema import Value, plain_data, printable
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tree import Node, Tree
from hedgerow.tree.evidence import as_sample_weights
from hedgerow.tree.grow.grower import candidates_at_root
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, GrowSettings
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.prune.reduced_error import branch_rows
from hedgerow.tree.text import counts_text


@dataclass(frozen=True)
class Candidate:
    column: str
    test: str
    gain: float
    split_information: float
    gain_ratio: float
    eligible: bool
    """False where C4.5 passes a test over for having less than the average gain."""


@dataclass(frozen=True)
class Step:
    path: str
    counts: dict[Value, float]
    entropy: float
    candidates: tuple[Candidate, ...]
    winner: str
    reason: str


@dataclass(frozen=True, repr=False)
class Working:
    steps: tuple[Step, ...]
    """One for each node that tests something, in the order of the printed tree."""
    priced: bool

    def to_dict(self) -> dict[str, Any]:
        return plain_data(self)

    def __repr__(self) -> str:
        blocks = [
            f"{step.path}  ({counts_text(step.counts)})\n{step_text(step)}" for step in self.steps
        ]
        note = (
            "\nA test on a number or a set has already paid the bits that describe it, as in C4.5."
            * self.priced
        )
        return (
            "\n\n".join(
                [
                    f"Figures are in bits. Split information counts gaps as one more branch.{note}",
                    *blocks,
                ]
            )
            if blocks
            else "There are no tests to show."
        )


def step_text(step: Step) -> str:
    rows = [["candidate", "gain", "split information", "gain ratio", ""]]
    for item in sorted(step.candidates, key=lambda item: -item.gain):
        remark = (
            "wins" if item.column == step.winner else "" if item.eligible else "below average gain"
        )
        rows.append(
            [
                item.test,
                f"{item.gain:.3f}",
                f"{item.split_information:.3f}",
                f"{item.gain_ratio:.3f}",
                remark,
            ]
        )
    return f"  entropy {step.entropy:.3f}\n{aligned(rows, '<>>><', '  ')}\n  {step.reason}"


def working(tree: Tree, samples: Samples, settings: GrowSettings, max_depth: int | None) -> Working:
    """Score the columns again, with the grower's own kernels, on the rows at each node."""
    steps = []
    stack = [(tree.root, "All rows", np.arange(len(samples.labels)), samples.weights)]
    while stack:
        node, path, rows, weights = stack.pop()
        if node.is_leaf or (max_depth is not None and node.depth >= max_depth):
            continue
        here = samples._replace(
            values=samples.values.take(rows, axis=1), labels=samples.labels[rows]
        ).weighted(weights)
        if not len(here.labels):
            raise DataError(
                "No row reaches one of the tree's tests, so this is not its training table."
            )
        steps.append(_step(node, path, here, settings))
        for child, places, parts in branch_rows(tree, node.index, samples.values, rows, weights)[1]:
            below = Node(tree, child)
            stack.append(
                (
                    below,
                    str(below.condition) if node.is_root else f"{path}, {below.condition}",
                    rows[places],
                    parts,
                )
            )
    return Working(
        tuple(steps),
        settings.priced and any(" " in item.test for step in steps for item in step.candidates),
    )


def _step(node: Node, path: str, samples: Samples, settings: GrowSettings) -> Step:
    found, winner, floor = candidates_at_root(samples, settings)
    schema, candidates = node.tree.schema, []
    for line in np.flatnonzero(found["offered"]):
        column = schema.features[line]
        item = found[line]
        test = printable(schema.features[line].name)
        if not column.categories:
            below, above = np.sort(samples.values[line])[item.cut - 1 : item.cut + 1].tolist()
            test += f", cut between {column.text(below)} and {column.text(above)}"
        elif settings.grouped:
            test += ", in two sets"
        figures = (float(item.gain), float(item.split_information), float(item.ratio))
        candidates.append(Candidate(column.name, test, *figures, bool(item.gain >= floor)))
    assert node.column is not None
    name = printable(node.column)
    if winner != schema.feature_index[node.column]:
        reason = f"{name} did not win on these rows: it won lower down, and pruning raised it."
    else:
        scores = found["gain" if settings.choice == BY_GAIN else "ratio"][
            found["offered"] & (found["gain"] >= floor)
        ]
        reason = (
            f"{name} wins with the highest {'gain' if settings.choice == BY_GAIN else 'gain ratio'}"
        )
        reason += " among tests of at least average gain" * (settings.choice == BY_C45)
        reason += (
            ", and is the first of those that tie."
            if (scores >= scores.max() - EPSILON).sum() > 1
            else "."
        )
    evidence = np.bincount(samples.labels, samples.weights, samples.n_classes).astype(float)
    counts = as_sample_weights(evidence, node.tree.row_weight)
    shares = counts[counts > 0] / counts.sum()
    entropy = float(0.0 - shares @ np.log2(shares))
    return Step(
        path,
        dict(zip(schema.classes, counts.tolist(), strict=True)),
        entropy,
        tuple(candidates),
        node.column,
        reason,
    )
