"""A tree's working, for teaching: every candidate split at every node, and why one won."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any, cast

import numpy as np

from hedgerow.tasks.weights import rescaled
from hedgerow.codebook import Frame, as_frame
from hedgerow.codebook.learn import read_weights
from hedgerow.errors import DataError, HedgerowError
from hedgerow.io.text import aligned
from hedgerow.schema import Value, plain_data, printable
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tasks.fitted import Fitted
from hedgerow.tasks.learner import Learner
from hedgerow.tasks.recognition import is_training_table
from hedgerow.tree import Node, Tree
from hedgerow.tree.arrivals import Arrivals
from hedgerow.tree.fit import samples_for
from hedgerow.tree.grow.grower import candidates_at_root
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, GrowSettings
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.learners import TreeLearner
from hedgerow.tree.text import counts_text


@dataclass(frozen=True)
class Candidate:
    column: str
    test: str
    gain: float
    split_information: float
    gain_ratio: float
    eligible: bool
    """False where C4.5 passes a split over for having less than the average gain."""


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
    """Why each split of a tree won. Print it to read it.

    Attributes
    ----------
    steps : tuple of Step
        One for each split, in the order of the printed tree, with its ``path``, ``counts``,
        ``entropy``, ``candidates``, ``winner`` and ``reason``.
    priced : bool
        Whether gains are net of C4.5's penalty for describing a split.
    """

    steps: tuple[Step, ...]
    priced: bool

    def to_dict(self) -> dict[str, Any]:
        """Give all the steps as plain values.

        Returns
        -------
        dict
            It suits ``json.dumps``.
        """
        return plain_data(self)

    def __repr__(self) -> str:
        blocks = [
            f"{step.path}  ({counts_text(step.counts)})\n{step_text(step)}" for step in self.steps
        ]
        note = (
            "\nA split on a number or a set has already paid the bits that describe it, as in C4.5."
            * self.priced
        )
        return (
            "\n\n".join(
                [
                    "Figures are in bits. "
                    f"Split information counts missing values as one more branch.{note}",
                    *blocks,
                ]
            )
            if blocks
            else "There are no splits to show."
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


def working(
    fitted: Fitted, X: Any, y: Any = None, sample_weight: Any = None, max_depth: int | None = None
) -> Working:
    """Score the features again, with the grower's own kernels, on the rows at each node."""
    return _working(fitted.learner, fitted, as_frame(X), y, sample_weight, max_depth)


@singledispatch
def _working(learner: Learner, *_arguments: Any) -> Working:
    raise HedgerowError(f"Only trees have working, and this is a {learner.name}.")


@_working.register
def _tree_working(
    learner: TreeLearner,
    fitted: Fitted,
    frame: Frame,
    y: Any,
    sample_weight: Any,
    max_depth: int | None,
) -> Working:
    tree, schema = cast(Tree, fitted.model), fitted.schema
    values, labels, weights, _ = fitted.labelled(frame, y, sample_weight, all_features=True)
    if not is_training_table(schema, values, labels, range(len(values))):
        raise DataError(
            "The working needs the very table that the tree was trained on, and this is another."
        )
    total = float(read_weights(frame, sample_weight, learner.hints).sum())
    settings = learner.recipe(schema, total, float(weights.min())).settings
    settings = settings._replace(selection=BY_GAIN) if tree.by_gain else settings
    codes = labels.astype(np.int64)
    totals = np.bincount(codes, weights, len(schema.classes)).astype(float)
    weights = weights * learner.weighting(schema.classes, totals).training_weights[codes]

    arrivals, steps, paths = Arrivals(tree, values), [], {0: "All rows"}
    for node in tree.depth_first():
        if node.is_leaf or (max_depth is not None and node.depth >= max_depth):
            continue
        span, rows, owners = arrivals.below(node.index)
        evidence = weights[rows] * np.bincount(owners, arrivals.shares[span]) / tree.row_weight
        here = samples_for(schema, values.take(rows, axis=1), labels[rows], evidence)
        if not evidence.any():
            raise DataError(
                "No row reaches one of the tree's splits, so this is not its training table."
            )
        path = paths.pop(node.index)
        steps.append(_step(tree, node, path, here.weighted(evidence), settings))
        above = "" if node.is_root else f"{path}, "
        paths |= {child.index: f"{above}{child.condition}" for child in node.branches}
    return Working(
        tuple(steps),
        settings.mdl_penalty
        and any(" " in item.test for step in steps for item in step.candidates),
    )


def _step(tree: Tree, node: Node, path: str, samples: Samples, settings: GrowSettings) -> Step:
    found, winner, floor = candidates_at_root(samples, settings)
    schema, candidates = node.tree.schema, []
    for feature in np.flatnonzero(found["is_valid"]):
        column = schema.features[feature]
        item = found[feature]
        test = printable(schema.features[feature].name)
        if not column.categories:
            below, above = np.sort(samples.values[feature])[
                item.split_pos - 1 : item.split_pos + 1
            ].tolist()
            test += f", between {column.text(below)} and {column.text(above)}"
        elif settings.category_subsets:
            test += ", in two sets"
        figures = (float(item.gain), float(item.split_information), float(item.ratio))
        candidates.append(Candidate(column.name, test, *figures, bool(item.gain >= floor)))
    assert node.column is not None
    name = printable(node.column)
    if winner != schema.feature_index[node.column]:
        reason = f"{name} did not win on these rows: it won lower down, and pruning raised it."
    else:
        scores = found["gain" if settings.selection == BY_GAIN else "ratio"][
            found["is_valid"] & (found["gain"] >= floor)
        ]
        reason = f"{name} wins with the highest gain" + " ratio" * (settings.selection != BY_GAIN)
        reason += " among splits of at least average gain" * (settings.selection == BY_C45)
        reason += (
            ", and is the first of those that tie."
            if (scores >= scores.max() - EPSILON).sum() > 1
            else "."
        )
    evidence = np.bincount(samples.labels, samples.weights, samples.n_classes).astype(float)
    counts = rescaled(evidence, tree.row_weight)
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
