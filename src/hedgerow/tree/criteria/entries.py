"""The format of the presorted numeric features that the grower keeps and criteria read.

For each numeric feature, a node has one int64 *entry* per row, in order of value::

    bits 32-62   the rank of the value; missing values have the highest rank
    bits 30-31   a tag of the criterion's choosing, such as the row's class
    bits 0-29    the row's position in the node's ``RowArrays``

So a scan for the best threshold never reads the values themselves. *Split position* ``pos`` sends
``entries[:pos]`` left and the rest right. It is valid where entries ``pos - 1`` and ``pos`` differ
in value.

Once all of a node's rows have the same value, the feature's entries are no longer partitioned.
Below that node they keep the rank, but their rows and tags mean nothing: ask ``is_constant`` first.
"""

import numpy as np

from hedgerow._runtime.jit import Ints, inline

RANK_SHIFT, TAG_SHIFT, N_TAGS = 32, 30, 4
ROW_MASK = (1 << TAG_SHIFT) - 1
MISSING_ENTRY = ((1 << 31) - 1) << RANK_SHIFT
"""The lowest entry of a missing value. The entries of all known values are less."""


@inline
def values_differ(entries: Ints, i: int, j: int) -> bool:
    """Whether two entries stand for different feature values."""
    return (entries[np.uint64(i)] ^ entries[np.uint64(j)]) >> RANK_SHIFT != 0


@inline
def is_constant(entries: Ints) -> bool:
    """Whether a node's entries all stand for one value, or all for a missing one."""
    return not values_differ(entries, 0, len(entries) - 1)
