"""Grouping equal values and rows, against Python's own dictionaries."""

import numpy as np
import pytest

from hedgerow._runtime.hashing import first_rows_of, groups_of_values
from hedgerow.neighbors.search.duplicates import duplicate_groups


@pytest.mark.parametrize("size", [0, 1, 300])
def test_all_zeros_and_all_missing_values_are_one_group_each(size):
    values = np.random.default_rng(0).choice([0.0, -0.0, np.nan, -np.nan, 1.5, -1.5], size)
    keys = ["missing" if np.isnan(value) else value for value in values.tolist()]
    distinct = list(dict.fromkeys(keys))
    groups = groups_of_values(values)
    assert groups.tolist() == [distinct.index(key) for key in keys]
    assert first_rows_of(groups).tolist() == [keys.index(key) for key in distinct]


def test_rows_that_share_only_a_hash_are_not_merged():
    rows = np.array([4, 1, 4, 7, 1, 2])
    hashes = (rows % 3).astype(np.uint64)
    groups = duplicate_groups(hashes, lambda ones, others: rows[ones] != rows[others])
    members = [each.tolist() for each in np.split(groups.rows, groups.starts[1:-1])]
    assert members == [[0, 2], [1], [3], [4], [5]]
