"""The premises that a rule list chooses from: the path to every node of some trees, simplified."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.core.condition import merged
from hedgerow.core.samples import Samples
from hedgerow.rules.model import Premise, only_missing
from hedgerow.rules.rowsets import Parts, packed
from hedgerow.rules.simplify import simplified
from hedgerow.tree import Condition, Tree


class Candidates:
    """The conditions and paths of some trees, numbered, with the rows that meet each condition.

    Each bound of a range is a condition of its own, so that it can be dropped alone.
    """

    def __init__(self, trees: list[Tree], values: Floats, order: Ints, threads: ThreadPool) -> None:
        """Number the trees' conditions, and try each on the rows of ``values``, in this order."""
        self._conditions: list[Condition] = []
        self._numbers: dict[Condition, int] = {}
        self._paths = {tree: self._paths_in(tree) for tree in trees}
        every_row = packed(np.ones(len(order), np.bool_))
        self.bits: Hashes = np.empty((1 + len(self._conditions), len(every_row)), np.uint64)
        self.bits[0] = every_row
        numbers_by_feature = defaultdict(list)
        for part, number in self._numbers.items():
            numbers_by_feature[trees[0].schema.feature_index[part.column]].append(number)

        def fill(feature: int) -> None:
            column = values[feature].take(order)
            positions = None
            if n_categories := trees[0].schema.n_categories[feature]:
                # A condition is tried once on each category, and on a missing value.
                positions = np.fmin(column, n_categories).astype(np.int64)
                column = np.append(np.arange(n_categories), np.nan)
            for number in numbers_by_feature[feature]:
                met = self._conditions[number - 1].holds(column)
                self.bits[number] = packed(met if positions is None else met.take(positions))

        threads.map(fill, numbers_by_feature)

    def _paths_in(self, tree: Tree) -> list[Parts]:
        """List the condition numbers on the path to each node but the root, numbering new ones."""
        paths: list[dict[tuple[str, bool], int]] = [{}]
        for node in tree.breadth_first():
            if part := node.condition:
                # A rule stands alone, so its text cannot rely on the tree's other splits.
                or_gap = part.or_gap and part.feature.gaps > 0
                part = replace(part, or_gap=or_gap, missing_is_unreachable=False, is_smaller=False)
                side = (part.column, part.above > -np.inf)
                path = paths[tree.parents[node.index]]
                if side in path:
                    (part,) = merged((self._conditions[path[side] - 1],), part)
                number = self._numbers.setdefault(part, len(self._conditions) + 1)
                if number > len(self._conditions):
                    self._conditions.append(part)
                paths.append(path | {side: number})
        return [tuple(path.values()) for path in paths[1:]]

    def pool(self, trees: list[Tree], samples: Samples, threads: ThreadPool) -> list[Parts]:
        """List the distinct premises that come from simplifying every path of these trees.

        Each path is simplified for its commonest class, and again for its class of highest lift.
        """
        labelled: list[tuple[Parts, int]] = []
        for tree in trees:
            shares = tree.proportions
            for scores in shares[1:], shares[1:] / np.maximum(shares[0], 1e-12):
                labelled += zip(
                    self._paths[tree], scores.round(9).argmax(axis=1).tolist(), strict=True
                )
        premises = simplified(list(dict.fromkeys(labelled)), self.bits, samples, threads)
        return list({frozenset(parts): parts for parts in premises}.values())

    def premises(self, rules: list[Parts]) -> list[Premise]:
        """Turn condition numbers into printed premises, with one condition per column."""
        as_printed = cache(_as_printed)
        return [tuple(map(as_printed, self._joined(parts))) for parts in rules]

    def _joined(self, parts: Parts) -> Premise:
        premise: Premise = ()
        for number in parts:
            premise = merged(premise, self._conditions[number - 1])
        return premise


def _as_printed(part: Condition) -> Condition:
    """Adjust a condition so that unseen categories meet it only if its printed text says so.

    An unseen category meets only "!=", "not in" and "is not missing".
    """
    if part.takes_no_value:
        return only_missing(part.feature)
    if part.codes and part.operator == "is not missing":
        return replace(part, or_unseen=True)
    closed = replace(part, or_unseen=False)
    return closed if part.or_unseen and str(closed) == str(part) else part
