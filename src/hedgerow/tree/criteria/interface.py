"""The interface between the grower and a split criterion.

To the grower, a node's *statistics* are a vector of sums over its rows: the weight of each class
for entropy, or the sums of w, w*y and w*y*y for variance. It adds such vectors, and scales them
to share out rows with missing values. Only the criterion knows what they mean.

A criterion is a ``NamedTuple`` with the methods of ``Criterion``. Its fields, if it has any, are
its parameters. Kernels call its compiled methods through the functions at the end of this module.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Record, Records, dispatched, inline
from hedgerow.core.decisions import EPSILON

Targets = NDArray[Any]
"""Each row's target, in the type that the criterion expects: uint32 classes for entropy."""


class FeatureSet(NamedTuple):
    """The training features, arranged for growing. They never change; all threads share them."""

    values: Floats
    """The encoded values, of shape (n_features, n_rows). A missing value is NaN."""
    n_categories: Ints
    """Each feature's number of categories, or 0 for a numeric feature."""
    numeric: Ints
    """The indices of the numeric features."""
    categorical: Ints
    """The indices of the categorical features."""
    index_in_kind: Ints
    """Each feature's position in ``numeric`` or in ``categorical``."""
    bins: NDArray[np.unsignedinteger]
    """Each row's histogram bin in each categorical feature, numbered across all those features."""
    first_bin: Ints
    """Each categorical feature's bin for missing values, which its categories' bins follow."""
    precomputed: Any
    """The result of ``Criterion.precompute``."""


class RowArrays(NamedTuple):
    """The indices, targets and weights of some training rows, as parallel arrays."""

    indices: Indices
    """Each row's index in the training set."""
    targets: Targets
    weights: Floats


class SplitRules(NamedTuple):
    """The settings that bear on scoring a split. ``GrowSettings`` describes them."""

    min_branch_weight: float
    mdl_penalty: bool
    category_subsets: bool
    n_declared_classes: int


class NodeView(NamedTuple):
    """The node whose splits are to be scored, and the arrays that take the results."""

    features: FeatureSet
    rules: SplitRules
    stats: Floats
    rows: RowArrays
    unit_weights: bool
    """Whether every row weighs exactly 1."""
    whole_weights: bool
    """Whether every row's weight is a whole number."""
    entries: Ints
    """``entries[i][start:stop]`` is the node's rows sorted by ``numeric[i]``: see entries.py."""
    start: int
    stop: int
    candidates: Records
    """Output: each feature's best split. Call ``set_candidate``, or set ``is_valid`` to False."""
    goes_right: Flags
    """Output, under ``category_subsets``: each bin's side. The lowest bin with rows goes left."""


@inline
def set_candidate(candidate: Record, gain: float, split_info: float, weight: float) -> None:
    """Record a feature's best split. For a numeric feature, also set ``candidate.split_pos``.

    ``gain`` and ``split_info``, the denominator of the gain ratio, come multiplied by the node's
    ``weight``. Gains per unit weight tie within ``EPSILON``, so they must not depend on the unit
    of the target.
    """
    candidate.is_valid = True
    candidate.gain, candidate.split_information = gain / weight, split_info / weight
    candidate.ratio = gain / split_info if split_info >= EPSILON else 0.0


class Criterion(Protocol):
    """The methods by which the grower sums a node's statistics and scores its splits.

    The first four are plain Python. The rest must be ``inline`` or ``helper``.
    """

    def root_stats(self, targets: Targets, weights: Floats, n_classes: int) -> Floats:
        """Sum the statistics of all the rows. Every node has as many statistics as this."""

    def row_tags(self, targets: Targets) -> NDArray[np.uint8]:
        """Give each row a number below ``N_TAGS`` to carry in its sorted entries, or just zeros."""

    def precompute(self, whole_total: int) -> Any:
        """Build any read-only arrays that all threads share while one tree grows, or return None.

        ``whole_total`` is the rows' total weight if each one's is a small whole number, or else 0.
        """

    def new_scratch(self, features: FeatureSet, max_rows: int, n_stats: int) -> Any:
        """Allocate one thread's working arrays for ``score_features``, since kernels cannot."""

    def add_row(self, stats: Floats, target: Any, weight: float) -> None:
        """Add one row's target and weight to a node's statistics, in place."""

    def weight_of(self, stats: Floats) -> float:
        """The total weight of the rows that some statistics sum."""

    def is_impure(self, stats: Floats, tolerance: float) -> bool:
        """Whether a leaf with these statistics has a training error above ``tolerance``."""

    def score_features(self, node: NodeView, scratch: Any, thread: int, n_threads: int) -> None:
        """Find the best split of each feature in this thread's share of the features."""


add_row = dispatched(Criterion.add_row)
weight_of = dispatched(Criterion.weight_of)
is_impure = dispatched(Criterion.is_impure)
score_features = dispatched(Criterion.score_features)
