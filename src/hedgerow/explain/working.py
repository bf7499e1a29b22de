"""A tree's working, for teaching: every candidate split at every node, and why one won."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any, NamedTuple, cast

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import as_frame
from hedgerow.codebook.learn import read_weights
from hedgerow.errors import DataError, HedgerowError
from hedgerow.io.text import aligned
from hedgerow.schema import Value, plain_data, printable
from hedgerow.tasks.decisions import EPSILON
from hedgerow.tasks.fitted import Fitted
from hedgerow.tasks.learner import Learner
from hedgerow.tasks.recognition import is_training_table
from hedgerow.tasks.weights import rescaled
from hedgerow.tree import Node, Tree
from hedgerow.tree.arrays import ANY_VALUE, ONE_PATH
from hedgerow.tree.arrivals import Arrivals
from hedgerow.tree.figures import counts_text
from hedgerow.tree.fit import samples_for, two_way
from hedgerow.tree.grow.grower import candidates_at_root
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, GrowSettings
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.learners import ClassTreeLearner, SelfSizingLearner, TextbookLearner
from hedgerow.tree.regression import target_moments
from hedgerow.tree.regressors import NumberTreeLearner
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.recode import recoding_of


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
    entropy: float | None
    """None for a numeric target, whose gains are shares of the node's error."""
    figures: str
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
    weighted : bool
        Whether class weights or costs bear on entropies and gains. They never do on the counts.
    """

    steps: tuple[Step, ...]
    priced: bool
    weighted: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Give all the steps as plain values.

        Returns
        -------
        dict
            It suits ``json.dumps``.
        """
        return plain_data(self)

    def __repr__(self) -> str:
        if not self.steps:
            return "There are no splits to show."
        key = "Figures are in bits. Split information counts missing values as one more branch."
        if self.steps[0].entropy is None:
            key = "A gain is the share of the node's error that a split removes, less a penalty."
        elif self.priced:
            key += "\nA split on a number or a set has already paid the bits that describe it, "
            key += "as in C4.5."
        key += "\nEntropies and gains follow the class weights and costs." * self.weighted
        return "\n\n".join(
            [key, *(f"{step.path}  ({step.figures})\n{step_text(step)}" for step in self.steps)]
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
    if step.entropy is None:
        return f"{aligned([[*row[:2], row[4]] for row in rows], '<><', '  ')}\n  {step.reason}"
    return f"  entropy {step.entropy:.3f}\n{aligned(rows, '<>>><', '  ')}\n  {step.reason}"


class _Setup(NamedTuple):
    """How a tree was grown."""

    settings: GrowSettings
    samples: Samples
    """As the grower saw them."""
    sources: Ints
    """The feature behind each of theirs."""
    class_weights: Floats | float = 1.0
    """Those that their weights include, for class weights and costs."""


@singledispatch
def _setup(learner: Learner, tree: Tree, samples: Samples, total_weight: float) -> _Setup:
    raise NotImplementedError


@_setup.register
def _textbook_setup(
    learner: TextbookLearner, tree: Tree, samples: Samples, total_weight: float
) -> _Setup:
    settings = learner.recipe(tree.schema, total_weight, float(samples.weights.min())).settings
    totals = np.bincount(samples.labels, samples.weights, samples.n_classes).astype(float)
    weights = learner.weighting(tree.schema.classes, totals).training_weights
    return _Setup(
        settings,
        samples._replace(weights=samples.weights * weights[samples.labels]),
        np.arange(len(samples.values)),
        weights,
    )


@_setup.register
def _self_sizing_setup(
    learner: ClassTreeLearner, tree: Tree, samples: Samples, total_weight: float
) -> _Setup:
    if tree.routing == ONE_PATH:
        return _one_path_setup(
            learner, learner.objective(tree.schema, tree.arrays.stats[0]), tree, samples
        )
    settings = two_way(tree.schema, None, tree.selection).settings  # as in a format 1 file
    return _Setup(settings, samples, np.arange(len(samples.values)))


def _one_path_setup(
    learner: SelfSizingLearner, objective: Objective, tree: Tree, samples: Samples
) -> _Setup:
    schema, samples = tree.schema, samples._replace(weights=samples.weights / tree.row_weight)
    recoding = recoding_of(schema, samples)
    plan = learner.plan(
        objective,
        recoding,
        float(samples.weights.sum()),
        tree.row_weight,
    )
    settings = plan.settings(tree.selection) if tree.sizes or tree.edits else plan.stump_settings()
    return _Setup(settings, recoding.samples(samples), recoding.sources)


@_setup.register
def _regression_setup(
    learner: NumberTreeLearner, tree: Tree, samples: Samples, total_weight: float
) -> _Setup:
    objective = learner.objective(
        tree.schema, 0.0, *target_moments(samples.labels, samples.weights)
    )
    return _one_path_setup(
        learner, objective, tree, samples._replace(labels=objective.scaled(samples.labels))
    )


def working(
    fitted: Fitted, X: Any, y: Any = None, sample_weight: Any = None, max_depth: int | None = None
) -> Working:
    """Score the features again, with the grower's own kernels, on the rows at each node."""
    learner, frame = fitted.learner, as_frame(X)
    if _setup.dispatch(type(learner)) is _setup.dispatch(Learner):
        raise HedgerowError(
            f"Only trees with one answer in each leaf have working, and this is a {learner.name}."
        )
    tree, schema = cast(Tree, fitted.model), fitted.schema
    values, labels, weights, _ = fitted.labelled(frame, y, sample_weight, all_features=True)
    if not is_training_table(schema, values, labels, range(len(values))):
        raise DataError(
            "The working needs the very table that the tree was trained on, and this is another."
        )
    total = float(read_weights(frame, sample_weight, learner.hints).sum())
    setup = _setup(learner, tree, samples_for(schema, values, labels, weights), total)
    settings, samples = setup.settings, setup.samples
    arrivals, steps, paths = Arrivals(tree, values), [], {0: "All rows"}
    for node in tree.depth_first():
        if node.is_leaf or (max_depth is not None and node.depth >= max_depth):
            continue
        span, rows, owners = arrivals.below(node.index)
        evidence = samples.weights[rows] * np.bincount(owners, arrivals.shares[span])
        here = samples._replace(
            values=samples.values.take(rows, axis=1), labels=samples.labels[rows]
        )
        if not evidence.any():
            raise DataError(
                "No row reaches one of the tree's splits, so this is not its training table."
            )
        path = paths.pop(node.index)
        steps.append(_step(tree, node, path, setup._replace(samples=here.weighted(evidence))))
        above = "" if node.is_root else f"{path}, "
        paths |= {child.index: f"{above}{child.condition}" for child in node.branches}
    return Working(
        tuple(steps),
        settings.mdl_penalty
        and any(" " in item.test for step in steps for item in step.candidates),
        bool(np.any(setup.class_weights != 1)),
    )


def _step(tree: Tree, node: Node, path: str, setup: _Setup) -> Step:
    settings, samples, sources, class_weights = setup
    found, winner, floor = candidates_at_root(samples, settings)
    schema, candidates = node.tree.schema, []
    # A feature with missing values has a candidate for each side that they may take.
    scores = np.where(
        found["is_valid"], found["gain" if settings.selection == BY_GAIN else "ratio"], -np.inf
    )
    scores[found["gain"] < floor] -= 1e6
    best = {
        sources[index]: index
        for index in np.argsort(-scores, kind="stable")[::-1]
        if found["is_valid"][index]
    }
    for source, feature in sorted(best.items()):
        column, item = schema.features[source], found[feature]
        test = printable(column.name)
        if not samples.n_categories[feature]:
            below, above = np.sort(samples.values[feature])[
                item.split_pos - 1 : item.split_pos + 1
            ].tolist()
            apart = ANY_VALUE in (-below, above)
            test += (
                ", missing or not"
                if apart
                else f", between {column.text(below)} and {column.text(above)}"
            )
        elif settings.category_subsets:
            test += ", in two sets"
        figures = (float(item.gain), float(item.split_information), float(item.ratio))
        candidates.append(Candidate(column.name, test, *figures, bool(item.gain >= floor)))
    assert node.column is not None
    name = printable(node.column)
    if winner < 0 or sources[winner] != schema.feature_index[node.column]:
        cause = (
            "it pays off in the split after it"
            if tree.routing == ONE_PATH
            else "it won lower down, and pruning raised it"
        )
        cause = "the tree was edited by hand" if tree.edits else cause
        reason = f"{name} did not win on these rows: {cause}."
    else:
        scores = scores[list(best.values())]
        reason = f"{name} wins with the highest gain" + " ratio" * (settings.selection != BY_GAIN)
        reason += " among splits of at least average gain" * (settings.selection == BY_C45)
        reason += (
            ", and is the first of those that tie."
            if (scores >= scores.max() - EPSILON).sum() > 1
            else "."
        )
    return Step(
        path,
        *_figures(node, samples, tree.row_weight / class_weights),
        tuple(candidates),
        node.column,
        reason,
    )


def _figures(
    node: Node, samples: Samples, factors: Floats | float
) -> tuple[dict[Value, float], float | None, str]:
    """The true counts, the entropy that the grower saw, and the counts in words."""
    if not samples.n_classes:
        return {}, None, f"{node.answer_text}; {node.figures()}"
    seen = np.bincount(samples.labels, samples.weights, samples.n_classes).astype(float)
    counts = dict(zip(node.tree.schema.classes, rescaled(seen, factors).tolist(), strict=True))
    shares = seen[seen > 0] / seen.sum()
    return counts, float(0.0 - shares @ np.log2(shares)), counts_text(counts)
