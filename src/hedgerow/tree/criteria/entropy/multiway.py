"""The split of a categorical feature with a branch for each category, as in ID3 and C4.5.

There is nothing to search for: the gain follows from the information of each bin in the node's
histogram. Missing values are left out of the gain, and are one more branch in the split
information (Quinlan 1993, chapter 3).
"""

from hedgerow._runtime.jit import Record, inline
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.criteria.entropy.histogram import ClassHistogram
from hedgerow.tree.criteria.entropy.information import NodeClasses, information, xlogx
from hedgerow.tree.criteria.interface import set_candidate


@inline
def score_multiway(
    histogram: ClassHistogram, feature: int, node: NodeClasses, weight: float, candidate: Record
) -> None:
    """Record the gain of a split with a branch for each category of ``categorical[feature]``.

    The split is valid if at least two branches have the minimum weight.
    """
    candidate.is_valid = False
    after, branch_terms, n_heavy = 0.0, 0.0, 0
    for i in range(histogram.starts[feature] + 1, histogram.starts[feature + 1]):
        after += histogram.information[i]
        branch_terms += histogram.xlogx_weights[i]
        n_heavy += int(histogram.weights[i] > max(node.rules.min_branch_weight - EPSILON, 0.0))
    if n_heavy >= 2:
        missing = histogram.weights[histogram.starts[feature]]
        lookup = node.xlogx_table
        gain = information(node.known, lookup) - after
        if gain * (weight - missing) / weight < EPSILON:
            gain = 0.0
        split_info = xlogx(weight, lookup) - branch_terms - xlogx(missing, lookup)
        set_candidate(candidate, gain, split_info, weight)
