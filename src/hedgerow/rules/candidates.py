"""The premises that a rule list chooses from: the path to every node of some trees, simplified."""

from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.rules.model import Premise, only_missing
from hedgerow.rules.rowsets import Parts, packed
from hedgerow.rules.simplify import simplified
from hedgerow.tree import Condition, Tree
from hedgerow.tree.condition import merged
from hedgerow.tree.grow.workspace import Samples


class Candidates:
    """It numbers the conditions. Each bound of a range is one, so that it can be dropped alone."""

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
        """For each node but the root."""
        paths: list[dict[tuple[str, bool], int]] = [{}]
        for node in tree.breadth_first():
            if part := node.condition:
                # A rule stands alone, so its text cannot rely on the tree's other splits.
                part = replace(part, moot=False, is_smaller=False)
                side, path = (part.column, part.above > -np.inf), paths[tree.parents[node.index]]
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
        """A path stands for its commonest class, and for the class of highest lift."""
        claims: list[tuple[Parts, int]] = []
        for tree in trees:
            shares = tree.proportions
            for scores in shares[1:], shares[1:] / np.maximum(shares[0], 1e-12):
                claims += zip(
                    self._paths[tree], scores.round(9).argmax(axis=1).tolist(), strict=True
                )
        premises = simplified(list(dict.fromkeys(claims)), self.bits, samples)
        return list({frozenset(parts): parts for parts in premises}.values())

    def premise(self, parts: Parts) -> Premise:
        """As it is read: one condition for each column, which means no more than it says."""
        premise: Premise = ()
        for number in parts:
            premise = merged(premise, self._conditions[number - 1])
        return tuple(map(_as_printed, premise))


def _as_printed(part: Condition) -> Condition:
    """An unseen category meets only "!=", "not in" and "is not missing"."""
    if part.takes_no_value:
        return only_missing(part.feature)
    closed = replace(part, or_unseen=False)
    if part.codes and part.operator == "is not missing":
        return replace(part, or_unseen=True)
    return closed if str(closed) == str(part) else part
