"""The one form of a model that every export target starts from, so that all of them agree.

A tree or rule list is one part. A scorecard is a base and a part for each group of lines::

    tree or rule list:  outputs = the value of its one part, from which a decision picks any class
    card of amounts:    prediction = base + the sum of the parts' values
    card of factors:    prediction = base * the product of the parts' values
    card of points:     points = base + the sum of the parts' values, which a scale makes outputs

A part is a graph of nodes. A *split* reads one input as a number (a category is its code, and an
unseen category is -1) and takes the first step whose limit is not below that number; a missing
value goes to ``on_missing``. A *fork* takes all its steps, each with a share of the row. A step
leads to another node, or to the leaf ``~index``. The part's value is the sum of the values of the
leaves reached, weighted by share. The row's leaf is the first one with the largest share.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.decisions import EPSILON, PAYOFF_TOLERANCE
from hedgerow.core.losses import IDENTITY, LOG, Link
from hedgerow.export.inputs import Input
from hedgerow.export.padded import Stem
from hedgerow.io.cells import as_text
from hedgerow.reasons import reason_names
from hedgerow.reasons.cards import Offset
from hedgerow.schema import Value
from hedgerow.tree import Condition
from hedgerow.tree.linear.formulas import Formula

FORK = -1

Step = tuple[float, int]


class GraphNode(NamedTuple):
    input: int
    """The index of the input that a split reads, or ``FORK``."""
    on_missing: int
    steps: tuple[Step, ...]
    """A split's limits, which rise to infinity, or a fork's shares, each with its target."""


@dataclass(frozen=True)
class Part:
    """A tree or rule list as a graph. A group of a scorecard is a rule list."""

    start: int
    nodes: tuple[GraphNode, ...]
    values: Floats
    """A row for each leaf: one number, or a classification tree's probabilities. In a ``Lowered``
    with payoffs, the probabilities are followed by each class's expected payoff."""
    premises: tuple[tuple[Condition, ...], ...] = ()
    """For a rule list: the conditions of each rule, for the targets that can print them."""
    bins: tuple[int, ...] = ()
    """For a group of a scorecard: the bin that each rule stands for."""
    resumes: tuple[int, ...] = ()
    """For each split that predicts for an unseen category itself: the fork at which the search
    for the row's leaf goes on. These splits' rows in ``values`` come after the leaves' rows."""
    formulas: tuple[Formula, ...] = ()
    """For a linear tree: each leaf's formula, with inputs in place of features."""
    leaf_classes: tuple[int, ...] = ()
    """For a classification tree: the class that each row of ``values`` predicts. Set by
    ``lower``."""

    @property
    def n_leaves(self) -> int:
        return len(self.values) - len(self.resumes)

    @cached_property
    def has_forks(self) -> bool:
        return any(node.input == FORK for node in self.nodes)

    def without_stops(self) -> "Part":
        """Make the graph that finds a row's leaf, in which no unseen category stops at a split."""
        forks = {~stop: fork for stop, fork in enumerate(self.resumes, self.n_leaves)}
        nodes = tuple(
            node._replace(steps=tuple((limit, forks.get(to, to)) for limit, to in node.steps))
            for node in self.nodes
        )
        return replace(self, nodes=nodes, values=self.values[: self.n_leaves], resumes=())


class Decision(NamedTuple):
    """How probabilities give a class: the first preferred class whose score ties with the best.

    A class's score is its expected payoff, or its probability if there are no payoffs.
    """

    classes: tuple[Value, ...]
    """The labels, sorted as in ``classes_``. A regressor has none."""
    preference: tuple[int, ...]
    """The classes' positions, in the order that settles ties."""
    payoffs: Floats
    """The payoff of predicting each class (columns) for each true class (rows), or empty."""

    @property
    def tolerance(self) -> float:
        """How far below the best a tied score may be. Among payoffs it is a share of the best."""
        return PAYOFF_TOLERANCE if len(self.payoffs) else EPSILON


class Scale(NamedTuple):
    """How a total of points gives the probabilities and the class. Classes are positions."""

    positive: int
    at_zero: float
    """The log-odds of the positive class at a total of 0."""
    per_point: float
    """What each point adds to those log-odds."""
    high: int
    """The class that is predicted from ``threshold`` up. The other is predicted below it."""
    threshold: int


class Reasons(NamedTuple):
    """How to find a row's ranked reasons. Each has a number, which is its position in ``texts``.

    A larger number stands for no reason.
    """

    n: int = 0
    texts: Sequence[str] = ()
    by_leaf: Sequence[Sequence[int]] = ()
    """For a tree or rule list: a list for each of the ``n`` places, with each leaf's number."""
    ranks: Sequence[Sequence[int]] = ()
    """For a scorecard: the number of each rule of each part. A row's reasons are its lowest."""
    offsets: Sequence[Offset] = ()

    @property
    def names(self) -> list[str]:
        return reason_names(self.n)


@dataclass(frozen=True)
class Lowered:
    inputs: tuple[Input, ...]
    stems: tuple[tuple[Stem, ...], ...]
    """For each input: how its categories are found when they come with trailing zeros."""
    parts: tuple[Part, ...]
    base: float | None
    """The number that a scorecard starts from. A tree or rule list has None."""
    link: Link
    """What turns a scorecard's numbers into terms of a sum: ``LOG`` for factors."""
    scale: Scale | None
    decision: Decision
    reasons: Reasons

    @property
    def has_leaf(self) -> bool:
        """Whether the model is a tree or rule list, and not a scorecard."""
        return self.base is None

    @property
    def multiplies(self) -> bool:
        return self.link.name == LOG.name

    @property
    def integer_name(self) -> str | None:
        """The name of the output that is a whole number, if there is one."""
        if self.scale:
            return "points"
        return "leaf" if self.has_leaf else None

    @property
    def classes(self) -> tuple[Value, ...]:
        return self.decision.classes

    @property
    def probability_names(self) -> list[str]:
        return [f"p_{as_text(label)}" for label in self.classes]

    @property
    def output_names(self) -> list[str]:
        names = ["prediction", *self.probability_names]
        if self.integer_name:
            names.append(self.integer_name)
        return names + self.reasons.names

    @property
    def spreads(self) -> bool:
        """Whether a row with a missing value can be shared among the leaves of a tree."""
        return any(part.has_forks for part in self.parts)

    def addends(self, numbers: Floats | float) -> Floats:
        """Convert a scorecard's numbers to terms of a sum, which for factors are logarithms."""
        return self.link.apply(np.array(numbers, float))

    @property
    def largest_total(self) -> float:
        """A bound on the absolute value of the sum of the base and the parts."""
        largest = (float(np.abs(self.addends(part.values)).max()) for part in self.parts)
        return sum(largest, 0.0 if self.base is None else abs(float(self.addends(self.base))))

    @property
    def rounding(self) -> float:
        """The absolute error allowed in a predicted number, whose terms may cancel to almost 0."""
        return 1e-14 * self.largest_total if self.link.name == IDENTITY.name else 0.0

    @cached_property
    def graph(self) -> Part:
        """The whole model as one part, for the targets that walk a graph.

        A scorecard becomes a fork that gives a share of 1 to the base's leaf and to every part.
        Its values are ``addends``.
        """
        if self.base is None:
            return self.parts[0]
        values = [[self.base]]
        nodes = [GraphNode(FORK, 0, ())]
        starts = [~0]

        def moved(target: int) -> int:
            """Renumber a part's target to follow the leaves and nodes gathered so far."""
            return target - len(values) if target < 0 else target + len(nodes)

        for part in self.parts:
            starts.append(moved(part.start))
            nodes += [
                GraphNode(index, moved(on_missing), tuple((limit, moved(to)) for limit, to in own))
                for index, on_missing, own in part.nodes
            ]
            values += part.values.tolist()
        if not self.parts:
            return Part(~0, (), self.addends(np.array(values)))
        nodes[0] = GraphNode(FORK, 0, tuple((1.0, start) for start in starts))
        return Part(0, tuple(nodes), self.addends(np.array(values)))
