"""The one form of a model that every exporter starts from, so that they cannot drift apart.

It is a graph of nodes. A *split* reads one input as a number (a category is its code, and an
unseen one is -1) and takes the first step whose limit is not below it; a missing value goes to
``on_missing``. A *fork* takes all its steps, each with a share of the row. A step leads to a node,
or to ``~answer``. The result is the sum of the answers reached, weighted by share, and the
leaf is the first with the largest share. In a linear tree, the answer reached is a formula.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, singledispatch
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Records
from hedgerow.codebook import Hints
from hedgerow.core.decisions import EPSILON, PAYOFF_TOLERANCE, Answers
from hedgerow.core.model import Model
from hedgerow.errors import HedgerowError
from hedgerow.export.inputs import Input, input_for
from hedgerow.export.padded import Stem, stems_of
from hedgerow.io.cells import as_text
from hedgerow.rules import RuleList
from hedgerow.schema import UNSEEN, Value, plain_label
from hedgerow.tree import Condition, Tree
from hedgerow.tree.arrays import ANY_VALUE, LEAF, ONE_PATH, STOP
from hedgerow.tree.linear.formulas import Formula
from hedgerow.tree.linear.model import LinearTree

FORK = -1

Step = tuple[float, int]


@dataclass(frozen=True)
class GraphNode:
    input: int
    """The input's index, or ``FORK``."""
    on_missing: int
    steps: tuple[Step, ...]
    """Limits that rise to infinity, or shares, each with where it leads."""


@dataclass(frozen=True)
class Lowered:
    inputs: tuple[Input, ...]
    stems: tuple[tuple[Stem, ...], ...]
    """For each input: how its categories are found when they come with trailing zeros."""
    start: int
    nodes: tuple[GraphNode, ...]
    classes: tuple[Value, ...]
    """Sorted, as in ``classes_``. A regressor has none."""
    preference: tuple[int, ...]
    """The classes in the order that settles ties."""
    answers: Floats
    """Each answer's probabilities and then, if errors have costs, each class's expected payoff.

    The prediction is the first preferred class that ties with the best in the last of those parts.
    A regressor's answer is its one number.
    """
    outputs: tuple[int, ...]
    """The prediction of each answer alone."""
    premises: tuple[tuple[Condition, ...], ...] = ()
    """For a list of rules: the conditions of each answer, for targets that can print them."""
    payoffs: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """What turns probabilities into expected payoffs, or empty."""
    resumes: tuple[int, ...] = ()
    """The answers after the leaves are those of splits where an unseen category stops. Each has
    a fork here, from which the search for the row's leaf goes on."""
    formulas: tuple[Formula, ...] = ()
    """For a linear tree: each leaf's, with inputs in place of features."""

    @property
    def n_leaves(self) -> int:
        return len(self.answers) - len(self.resumes)

    @property
    def output_names(self) -> list[str]:
        return ["prediction", *(f"p_{as_text(label)}" for label in self.classes), "leaf"]

    @property
    def tolerance(self) -> float:
        """How far below the best a tied score may be. Among payoffs it is a share of the best."""
        return PAYOFF_TOLERANCE if len(self.payoffs) else EPSILON

    @property
    def rounding(self) -> float:
        """How far off a regressor's answer may be where its parts cancel to almost 0."""
        return 1e-14 * float(np.abs(self.answers).max())

    @cached_property
    def spreads(self) -> bool:
        """Whether a row can be shared out among leaves."""
        return any(node.input == FORK for node in self.nodes)


@dataclass
class _Graph:
    nodes: list[GraphNode] = field(default_factory=list)

    def add(self, node: GraphNode) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


class _Entry(NamedTuple):
    """Where a model's graph starts, and the answers that it leads to."""

    start: int
    answers: Answers
    premises: tuple[tuple[Condition, ...], ...] = ()
    resumes: tuple[int, ...] = ()
    formulas: tuple[Formula, ...] = ()


def lower(model: Model, hints: Hints) -> Lowered:
    schema, graph = model.schema, _Graph()
    # ONNX needs one column to count rows by.
    features = model.used or list(range(min(1, len(schema.features))))
    start, answers, premises, resumes, formulas = _lower(
        model, {feature: index for index, feature in enumerate(features)}, graph
    )
    order = np.argsort(np.array(schema.classes, object))
    ranks, parts = np.argsort(order), [answers.values]
    payoffs = np.empty((0, 0))
    if schema.classes and len(answers.payoffs):
        parts.append(answers.values @ answers.payoffs)
        payoffs = answers.payoffs[np.ix_(order, order)]
    inputs = tuple(
        input_for(schema.features[feature], hints, schema.stored_numbers) for feature in features
    )
    return Lowered(
        inputs,
        tuple(stems_of(item, schema.stored_numbers) for item in inputs),
        start,
        tuple(graph.nodes),
        tuple(plain_label(schema.classes[code]) for code in order),
        tuple(ranks.tolist()),
        np.hstack([part[:, order] for part in parts]) if schema.classes else parts[0],
        tuple(ranks[answers.classes].tolist()) if schema.classes else (),
        premises,
        payoffs,
        resumes,
        formulas,
    )


def without_stops(model: Lowered) -> Lowered:
    """The graph that finds a row's leaf: an unseen category is shared out where it would stop."""
    forks = {~answer: fork for answer, fork in enumerate(model.resumes, model.n_leaves)}
    nodes = tuple(
        replace(node, steps=tuple((limit, forks.get(to, to)) for limit, to in node.steps))
        for node in model.nodes
    )
    return replace(model, nodes=nodes, answers=model.answers[: model.n_leaves], resumes=())


@singledispatch
def _lower(model: Model, positions: dict[int, int], graph: _Graph) -> _Entry:
    raise HedgerowError(
        "A nearest-neighbours model cannot be exported: it is its training rows. Ship the "
        "model file, if those rows may be shared, or train a tree or rules."
    )


def _category_steps(targets: dict[int, int], otherwise: int) -> tuple[Step, ...]:
    """Runs of codes that lead to one node. ``targets`` is in order of code."""
    steps: list[Step] = [(UNSEEN, otherwise)]
    for code, target in targets.items():
        for limit, to in [(code - 1, otherwise)] * (steps[-1][0] < code - 1) + [(code, target)]:
            if steps[-1][1] == to:
                steps.pop()
            steps.append((float(limit), to))
    if steps[-1][1] == otherwise:
        steps.pop()
    return (*steps, (math.inf, otherwise))


@_lower.register
def _lower_tree(tree: Tree, positions: dict[int, int], graph: _Graph) -> _Entry:
    """Unless rows take one path, each split is followed by the fork for its missing values."""
    records, members, shares = tree.arrays.nodes, tree.arrays.members, tree.shares.tolist()
    inner = records["column"] != LEAF
    sources = np.argsort(tree.leaf_numbers)[np.count_nonzero(inner) :].tolist()
    stride, resumes = 1 if tree.routing == ONE_PATH else 2, []
    targets = np.where(inner, stride * (np.cumsum(inner) - 1), -tree.leaf_numbers).tolist()
    for index in np.flatnonzero(inner).tolist():
        node, fork = records[index], targets[index] + 1
        children = targets[node.first_child : node.first_child + node.n_children]
        on_missing = otherwise = fork
        if tree.routing == ONE_PATH:
            on_missing, otherwise = children[node.missing_branch], children[node.other_branch]
        elif tree.routing == STOP and node.n_members:
            sources.append(index)
            resumes.append(fork)
            otherwise = -len(sources)
        steps: tuple[Step, ...] = ((float(node.threshold), children[0]), (math.inf, children[1]))
        if node.n_members:
            own = members[node.first_member : node.first_member + node.n_members].tolist()
            steps = _category_steps({code: children[branch] for code, branch in own}, otherwise)
        elif abs(node.threshold) == ANY_VALUE:
            steps = ((math.inf, children[int(node.threshold < 0)]),)
        graph.add(GraphNode(positions[node.column], on_missing, steps))
        if tree.routing != ONE_PATH:
            own_shares = shares[node.first_child : node.first_child + node.n_children]
            graph.add(GraphNode(FORK, fork, tuple(zip(own_shares, children, strict=True))))
    answers = replace(tree.answers, values=tree.answers.values[sources])
    return _Entry(targets[0], answers, resumes=tuple(resumes))


@_lower.register
def _lower_linear_tree(tree: LinearTree, positions: dict[int, int], graph: _Graph) -> _Entry:
    def by_input(records: Records) -> Records:
        records = records.copy()
        records["feature"] = [positions[feature] for feature in records["feature"].tolist()]
        return records

    formulas = tuple(
        formula._replace(terms=by_input(formula.terms), effects=by_input(formula.effects))
        for formula in (leaf.formula for leaf in tree.leaves)
    )
    return _lower_tree(tree, positions, graph)._replace(formulas=formulas)


@_lower.register
def _lower_rules(model: RuleList, positions: dict[int, int], graph: _Graph) -> _Entry:
    """From the last rule back: a condition that fails leads to the next rule."""
    start = ~(len(model.premises) - 1)
    for number in range(len(model.premises) - 2, -1, -1):
        failed, start = start, ~number
        for part in reversed(model.premises[number]):
            on_missing = start if part.or_gap else failed
            if part.takes_no_value:
                steps: tuple[Step, ...] = ((math.inf, failed),)
            elif part.codes is None:
                steps = (
                    *[(part.above, failed)] * (part.above > -math.inf),
                    (part.up_to, start),
                    *[(math.inf, failed)] * (part.up_to < math.inf),
                )
            else:
                met = set(part.codes)
                steps = _category_steps(
                    {
                        code: start if code in met else failed
                        for code in range(len(part.feature.categories))
                    },
                    start if part.or_unseen else failed,
                )
            start = graph.add(
                GraphNode(positions[model.schema.feature_index[part.column]], on_missing, steps)
            )
    return _Entry(start, model.answers, model.premises)
