"""The premises that a rule list chooses from: the path to every node of some trees, simplified."""

from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats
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

    def __init__(self, trees: list[Tree], values: Floats) -> None:
        self._conditions: list[Condition] = []
        self._numbers: dict[Condition, int] = {}
        self._paths = {tree: self._paths_in(tree) for tree in trees}
        features = trees[0].schema.feature_index
        self.bits = np.array(
            [packed(np.ones(values.shape[1], np.bool_))]
            + [packed(part.holds(values[features[part.column]])) for part in self._conditions]
        )

    def _paths_in(self, tree: Tree) -> list[Parts]:
        """List the condition numbers on the path to each node but the root, numbering new ones."""
        paths: list[dict[tuple[str, bool], int]] = [{}]
        for node in tree.breadth_first():
            if part := node.condition:
                # A rule stands alone, so its text cannot rely on the tree's other splits.
                part = replace(part, missing_is_unreachable=False, is_smaller=False)
                side = (part.column, part.above > -np.inf)
                path = paths[tree.parents[node.index]]
                if side in path:
                    (part,) = merged((self._conditions[path[side] - 1],), part)
                if part.or_gap and not part.feature.gaps:
                    part = replace(part, or_gap=False)
                if part not in self._numbers:
                    self._conditions.append(part)
                    self._numbers[part] = len(self._conditions)
                paths.append(path | {side: self._numbers[part]})
        return [tuple(path.values()) for path in paths[1:]]

    def pool(self, trees: list[Tree], samples: Samples) -> list[Parts]:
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
        premises = simplified(list(dict.fromkeys(labelled)), self.bits, samples)
        return list({frozenset(parts): parts for parts in premises}.values())

    def premise(self, parts: Parts) -> Premise:
        """Turn condition numbers into the printed premise, with one condition per column."""
        premise: Premise = ()
        for number in parts:
            premise = merged(premise, self._conditions[number - 1])
        return tuple(map(_as_printed, premise))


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
