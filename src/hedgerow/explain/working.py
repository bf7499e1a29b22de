"""A tree's working, for teaching: every candidate split at every node, and why one won."""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any, NamedTuple, cast

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.codebook import Training, as_frame
from hedgerow.core.decisions import EPSILON
from hedgerow.core.figures import counts_text
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.core.samples import Samples, samples_of
from hedgerow.core.thresholds import ANY_VALUE
from hedgerow.core.weights import rescaled
from hedgerow.errors import DataError, HedgerowError
from hedgerow.explain.steps import Candidate, Step, Working
from hedgerow.repeats.recognition import is_training_table
from hedgerow.schema import Column, Value, printable
from hedgerow.tree import Node, Tree
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.arrivals import Arrivals
from hedgerow.tree.grow.grower import candidates_at_root
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN, BY_GUIDE, GrowSettings
from hedgerow.tree.learners import ClassTreeLearner, SelfSizingLearner, TextbookLearner
from hedgerow.tree.linear.learner import LinearTreeLearner
from hedgerow.tree.linear.splits import Split
from hedgerow.tree.regression import target_moments
from hedgerow.tree.regressors import NumberTreeLearner
from hedgerow.tree.tuning.guide import blended_targets
from hedgerow.tree.tuning.objectives import Objective
from hedgerow.tree.tuning.recode import Recoding, recoding_of

_NAMED_CATEGORIES = 6
"""The most categories that are named on each side of a candidate, to keep its table narrow."""


class _Setup(NamedTuple):
    """The settings and rows with which a tree was grown."""

    settings: GrowSettings
    samples: Samples
    """The training rows, recoded and weighted as the grower saw them."""
    sources: Ints
    """For each feature of ``samples``, the schema's feature that it was made from."""
    class_weights: Floats | float = 1.0
    """The factor for each class, from class weights and costs, that the rows' weights include."""
    recoding: Recoding | None = None


@singledispatch
def _setup(learner: Learner, tree: Tree, table: Training) -> _Setup:
    raise NotImplementedError


@_setup.register
def _textbook_setup(learner: TextbookLearner, tree: Tree, table: Training) -> _Setup:
    samples = samples_of(table)._replace(weights=table.weights / tree.row_weight)
    total_weight = table.total_weight / tree.row_weight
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
def _self_sizing_setup(learner: ClassTreeLearner, tree: Tree, table: Training) -> _Setup:
    if tree.routing == ONE_PATH:
        objective = learner.objective(tree.schema, tree.arrays.stats[0])
        return _one_path_setup(learner, objective, tree, table)
    samples = samples_of(table)
    assert tree.schema.target
    settings = GrowSettings(  # a format 1 file's tree grew as in C4.5, with sets of categories
        tree.selection,
        2.0,
        mdl_penalty=True,
        category_subsets=True,
        n_declared_classes=min(len(tree.schema.classes), tree.schema.target.n_declared),
    )
    return _Setup(settings, samples, np.arange(len(samples.values)))


def _one_path_setup(
    learner: SelfSizingLearner, objective: Objective, tree: Tree, table: Training
) -> _Setup:
    samples = samples_of(table)
    samples = samples._replace(
        labels=objective.scaled(samples.labels), weights=samples.weights / tree.row_weight
    )
    recoding = recoding_of(tree.schema, samples)
    total = float(samples.weights.sum())
    plan = learner.plan(objective, recoding, total, tree.row_weight, table.mean_weight)
    settings = plan.settings(tree.selection) if tree.sizes or tree.edits else plan.stump_settings()
    if tree.selection == BY_GUIDE:
        effective = learner.effective(samples_of(table), table.sampling, True)
        blend = blended_targets(objective, effective, samples)
        samples = samples._replace(labels=blend, n_classes=0)
    return _Setup(settings, recoding.samples(samples), recoding.sources, recoding=recoding)


@_setup.register
def _regression_setup(learner: NumberTreeLearner, tree: Tree, table: Training) -> _Setup:
    moments = target_moments(table.labels, table.weights)
    objective = learner.objective(tree.schema, table.labels.min(), *moments)
    return _one_path_setup(learner, objective, tree, table)


def working(
    fitted: Fitted, X: Any, y: Any = None, sample_weight: Any = None, max_depth: int | None = None
) -> Working:
    """Give the candidate splits at each node of a tree, scored again on its training table."""
    learner = fitted.learner
    if _working.dispatch(type(learner)) is _working.dispatch(Learner):
        raise HedgerowError(f"{learner.name} has no working to show. Only trees do.")
    tree = cast(Tree, fitted.model)
    frame = as_frame(X)
    metadata = fitted.required(frame, Metadata(sample_weight), "its working")
    table = fitted.labelled(frame, y, metadata, all_features=True)
    if not is_training_table(fitted.schema, table, range(len(table.values))):
        raise DataError(
            "The working needs the very table that the tree was trained on, and this is another."
        )
    return _working(learner, tree, table, _splits(tree, max_depth))


def _splits(tree: Tree, max_depth: int | None) -> Iterator[tuple[Node, str]]:
    """Yield each inner node above ``max_depth``, with the path to it in words."""
    paths = {0: "All rows"}
    for node in tree.depth_first():
        if not node.is_leaf and (max_depth is None or node.depth < max_depth):
            path = paths.pop(node.index)
            above = "" if node.is_root else f"{path}, "
            paths |= {child.index: f"{above}{child.shown_condition}" for child in node.branches}
            yield node, path


@singledispatch
def _working(
    learner: Learner, tree: Tree, table: Training, splits: Iterator[tuple[Node, str]]
) -> Working:
    raise NotImplementedError


@_working.register
def _rescored(
    learner: TextbookLearner | SelfSizingLearner,
    tree: Tree,
    table: Training,
    splits: Iterator[tuple[Node, str]],
) -> Working:
    setup = _setup(learner, tree, table)
    samples = setup.samples
    arrivals = Arrivals(tree, table.values)
    steps = []
    for node, path in splits:
        span, reached, owners = arrivals.below(node.index)
        weights_here = samples.weights[reached] * np.bincount(owners, arrivals.shares[span])
        here = samples._replace(
            values=samples.values.take(reached, axis=1), labels=samples.labels[reached]
        )
        if not weights_here.any():
            raise DataError(
                "No row reaches one of the tree's splits, so this is not its training table."
            )
        steps.append(_step(tree, node, path, setup._replace(samples=here.weighted(weights_here))))
    # Only the test of a threshold or of a set has more words than the column's name.
    has_priced_test = any(" " in item.test for step in steps for item in step.candidates)
    priced = setup.settings.mdl_penalty and has_priced_test
    return Working(
        tuple(steps),
        priced,
        bool(np.any(setup.class_weights != 1)),
        guided=tree.selection == BY_GUIDE,
    )


@_working.register
def _linear_working(
    learner: LinearTreeLearner, tree: Tree, table: Training, splits: Iterator[tuple[Node, str]]
) -> Working:
    """Give a linear tree's working by growing it again, as each formula depends on its parent's."""
    found = learner.splits(table, tree.n_leaves)
    steps = []
    names = [column.name for column in tree.schema.features]
    if [split and names[split.feature] for split in found] != [
        node.column for node in tree.breadth_first()
    ]:
        raise DataError("These rows give another tree. Give the sample weights that fit was given.")
    for node, path in splits:
        split = cast(Split, found[node.index])
        candidates = tuple(
            Candidate(names[feature], printable(names[feature]), gain, 0.0, 0.0, True)
            for feature, gain in sorted(split.gains.items())
            if gain > 0
        )
        figures = f"{node.prediction_text}; {node.figures()}"
        winner = names[split.feature]
        reason = f"{printable(winner)} wins with the highest gain."
        steps.append(Step(path, {}, None, figures, candidates, winner, reason, False))
    return Working(tuple(steps), True, of_formulas=True)


def _step(tree: Tree, node: Node, path: str, setup: _Setup) -> Step:
    """Score the candidate splits of one node, whose rows are in ``setup``, and say why one won."""
    settings, samples, sources, class_weights, _ = setup
    found, winner, floor, goes_right = candidates_at_root(samples, settings)
    schema = tree.schema
    candidates = []
    # A feature with missing values has a candidate for each side that they may take.
    scores = np.where(
        found["is_valid"], found["gain" if settings.selection == BY_GAIN else "ratio"], -np.inf
    )
    scores[found["gain"] < floor] -= 1e6  # ranks the ineligible splits after all others
    best = {
        sources[index]: index
        for index in np.argsort(-scores, kind="stable")[::-1]
        if found["is_valid"][index]
    }
    for source, feature in sorted(best.items()):
        column = schema.features[source]
        item = found[feature]
        test = printable(column.name)
        if not samples.n_categories[feature]:
            in_order = np.sort(samples.values[feature])
            below, above = in_order[item.split_pos - 1 : item.split_pos + 1].tolist()
            if ANY_VALUE in (-below, above):
                test += ", missing or not"
            else:
                test += f", between {column.text(below)} and {column.text(above)}"
        elif settings.category_subsets:
            test += f", {_sets_text(column, int(feature), setup, goes_right)}"
        figures = (float(item.gain), float(item.split_information), float(item.ratio))
        candidates.append(Candidate(column.name, test, *figures, bool(item.gain >= floor)))
    assert node.column is not None
    name = printable(node.column)
    if winner < 0 or sources[winner] != schema.feature_index[node.column]:
        reason = f"{name} did not win on these rows: {_why_another_won(tree, node)}."
    else:
        scores = scores[list(best.values())]
        measure = "gain" if settings.selection == BY_GAIN else "gain ratio"
        reason = f"{name} wins with the highest {measure}"
        if settings.selection == BY_C45:
            reason += " among splits of at least average gain"
        if (scores >= scores.max() - EPSILON).sum() > 1:
            reason += ", and is the first of those that tie"
        reason += "."
    counts, entropy, text = _figures(node, samples, tree.row_weight / class_weights)
    return Step(
        path, counts, entropy, text, tuple(candidates), node.column, reason, bool(samples.n_classes)
    )


def _sets_text(column: Column, feature: int, setup: _Setup, goes_right: Flags) -> str:
    """Name the categories at a node on each side of a feature's best split into two sets."""
    samples = setup.samples
    names = list(map(printable, column.categories))
    if setup.recoding:
        names = setup.recoding.category_names(feature)
    # Each earlier feature with categories has a bin for each, after one for missing values.
    earlier = samples.n_categories[:feature]
    first_bin = earlier.sum() + np.count_nonzero(earlier) + 1
    values = samples.values[feature]
    codes = np.unique(values[(values >= 0) & (samples.weights > 0)]).astype(np.int64)
    sets = []
    for side in (False, True):
        members = [names[code] for code in codes if goes_right[first_bin + code] == side]
        if (n_more := len(members) - _NAMED_CATEGORIES) > 1:
            members[_NAMED_CATEGORIES:] = [f"and {n_more:,} more"]
        sets.append(f"{{{', '.join(members)}}}")
    return " against ".join(sets)


def _why_another_won(tree: Tree, node: Node) -> str:
    """Say why a node splits on a column that does not score best on its rows."""
    if tree.edits:
        return "the tree was edited by hand"
    if tree.monotone and not node.is_root:
        return "it frees part of a leaf from the constraints"
    if tree.routing == ONE_PATH:
        return "it pays off in the split after it"
    return "it won lower down, and pruning raised it"


def _figures(
    node: Node, samples: Samples, factors: Floats | float
) -> tuple[dict[Value, float], float | None, str]:
    """Give a node's class counts, the entropy that the grower saw, and the counts in words."""
    if not samples.n_classes and node.tree.schema.classes:  # a guided tree saw blended targets
        return node.counts, node.entropy, node.figures()
    if not samples.n_classes:
        return {}, None, f"{node.prediction_text}; {node.figures()}"
    seen = np.bincount(samples.labels, samples.weights, samples.n_classes).astype(float)
    counts = dict(zip(node.tree.schema.classes, rescaled(seen, factors).tolist(), strict=True))
    shares = seen[seen > 0] / seen.sum()
    return (
        counts,
        float(0.0 - shares @ np.log2(shares)),
        counts_text(counts, node.tree.schema.target_name),
    )
