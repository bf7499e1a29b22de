"""The one form of a model that every exporter starts from, so that they cannot drift apart.

It is a graph of nodes. A *split* reads one input as a number (a category is its code, and an
unseen one is -1) and takes the first step whose limit is not below it; a missing value goes to
``on_missing``. A *fork* takes all its steps, each with a share of the row. A step leads to a node,
or to ``~answer``. The result is the sum of the answers reached, weighted by share.
"""

import math
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Hints
from hedgerow.errors import HedgerowError
from hedgerow.export.inputs import Input, input_for
from hedgerow.rules import RuleList
from hedgerow.schema import UNSEEN, Value, plain_label
from hedgerow.tasks.decisions import Answers
from hedgerow.tasks.model import Model
from hedgerow.tree import Condition, Tree
from hedgerow.tree.arrays import ANY_VALUE, LEAF, ONE_PATH, STOP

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
    start: int
    nodes: tuple[GraphNode, ...]
    classes: tuple[Value, ...]
    """Sorted, as in ``classes_``."""
    preference: tuple[int, ...]
    """The classes in the order that settles ties."""
    answers: Floats
    """Each answer's probabilities and then, if errors have costs, each class's expected payoff.

    The prediction is the first preferred class within 1e-6 of the best in the last of those parts.
    """
    outputs: tuple[int, ...]
    """The prediction of each answer alone."""
    premises: tuple[tuple[Condition, ...], ...] = ()
    """For a list of rules: the conditions of each answer, for targets that can print them."""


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


def lower(model: Model, hints: Hints) -> Lowered:
    schema, graph = model.schema, _Graph()
    # ONNX needs one column to count rows by.
    features = model.used or list(range(min(1, len(schema.features))))
    start, answers, premises = _lower(
        model, {feature: index for index, feature in enumerate(features)}, graph
    )
    order = np.argsort(np.array(schema.classes, object))
    ranks, parts = np.argsort(order), [answers.probabilities]
    if len(answers.payoffs):
        parts.append(answers.probabilities @ answers.payoffs)
    return Lowered(
        tuple(
            input_for(schema.features[feature], hints, schema.stored_numbers)
            for feature in features
        ),
        start,
        tuple(graph.nodes),
        tuple(plain_label(schema.classes[code]) for code in order),
        tuple(ranks.tolist()),
        np.hstack([part[:, order] for part in parts]),
        tuple(ranks[answers.classes].tolist()),
        premises,
    )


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
    """Each split is followed by the fork for its missing values."""
    records, members, shares = tree.arrays.nodes, tree.arrays.members, tree.shares.tolist()
    inner = records["column"] != LEAF
    sources = np.argsort(tree.leaf_numbers)[np.count_nonzero(inner) :].tolist()
    targets = np.where(inner, 2 * (np.cumsum(inner) - 1), -tree.leaf_numbers).tolist()
    for index in np.flatnonzero(inner).tolist():
        node, fork = records[index], targets[index] + 1
        children = targets[node.first_child : node.first_child + node.n_children]
        on_missing = otherwise = fork
        if tree.routing == ONE_PATH:
            on_missing, otherwise = children[node.missing_branch], children[node.other_branch]
        elif tree.routing == STOP and node.n_members:
            sources.append(index)
            otherwise = -len(sources)
        steps: tuple[Step, ...] = ((float(node.threshold), children[0]), (math.inf, children[1]))
        if node.n_members:
            own = members[node.first_member : node.first_member + node.n_members].tolist()
            steps = _category_steps({code: children[branch] for code, branch in own}, otherwise)
        elif abs(node.threshold) == ANY_VALUE:
            steps = ((math.inf, children[int(node.threshold < 0)]),)
        graph.add(GraphNode(positions[node.column], on_missing, steps))
        own_shares = shares[node.first_child : node.first_child + node.n_children]
        graph.add(GraphNode(FORK, fork, tuple(zip(own_shares, children, strict=True))))
    return _Entry(
        targets[0], replace(tree.answers, probabilities=tree.answers.probabilities[sources])
    )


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
