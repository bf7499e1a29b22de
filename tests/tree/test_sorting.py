"""The sorting of features and of categories, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow._runtime.sorting import argsort
from hedgerow.core.thresholds import ANY_VALUE
from hedgerow.tree.criteria.entries import MISSING_ENTRY, RANK_SHIFT, ROW_MASK, TAG_SHIFT
from hedgerow.tree.grow.sorting import sort_features

ODD_VALUES = [0.0, -0.0, np.nan, -np.nan, ANY_VALUE, -ANY_VALUE, 5e-324, 1.0, np.nextafter(1, 2)]


@given(
    odd=st.lists(st.sampled_from(ODD_VALUES), max_size=9),
    n_values=st.sampled_from([1, 2, 20, 120, 126, 900]),
    n_rows=st.sampled_from([1, 30, 3_000]),
    seed=st.integers(0, 9),
)
def test_entries_are_in_order_whether_values_are_few_or_many(odd, n_values, n_rows, seed):
    random = np.random.default_rng(seed)
    values = random.choice([*odd, *random.normal(size=n_values)], (2, n_rows))
    tags = random.integers(4, size=n_rows, dtype=np.uint8)
    entries, order = np.empty((2, n_rows + 1), np.int64), np.empty((2, n_rows), np.uint32)
    sort_features(values, np.arange(2), tags, entries, order)
    for cells, own, rows in zip(values, entries[:, :n_rows], order, strict=True):
        assert rows.tolist() == (own & ROW_MASK).tolist() == cells.argsort(kind="stable").tolist()
        assert (own >> TAG_SHIFT & 3).tolist() == tags[rows].tolist()
        assert (own >= MISSING_ENTRY).tolist() == np.isnan(cells[rows]).tolist()
        known, ranks = cells[rows][own < MISSING_ENTRY], own[own < MISSING_ENTRY] >> RANK_SHIFT
        assert np.diff(ranks).tolist() == (known[1:] > known[:-1]).tolist()


@pytest.mark.parametrize("size", [0, 1, 7, 100, 101, 900])
def test_equal_keys_go_by_their_ties(size):
    random = np.random.default_rng(size)
    keys, ties = random.integers(9, size=size) / 2, random.permutation(size)
    argsort(keys, ties, order := np.empty(size, np.int64))
    assert order.tolist() == np.lexsort((ties, keys)).tolist()
