"""The histograms that are held for open nodes, each in a *slot*.

A held histogram lists only the bins that hold rows. So a node of a few rows costs a few steps for
each feature, however many bins there are. Rows are first summed by bin, in one array that has all
the bins and is zero between uses.
"""

from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.intrinsics import AHEAD, prefetch
from hedgerow._runtime.jit import Floats, Indices, Ints, helper, inline, kernel
from hedgerow.tree.tuning.histograms.bins import BinnedTable, Layout
from hedgerow.tree.tuning.histograms.sums import add_to_bin


class Histograms(NamedTuple):
    by_bin: Floats
    """The sums of the rows that were last added, of shape (n_bins, n_planes)."""
    starts: Ints
    bins: Indices
    planes: Floats
    """These three have, for each slot, the fields of that name in ``BinnedNode``."""


def new_histograms(layout: Layout, n_planes: int, n_slots: int) -> Histograms:
    n_bins = int(layout.starts[-1])
    return Histograms(
        np.zeros((n_bins, n_planes)),
        np.zeros((n_slots, len(layout.starts)), np.int64),
        np.empty((n_slots, n_bins), np.uint32),
        np.empty((n_slots, n_planes, n_bins)),
    )


@kernel
def add_rows(sums: Any, table: BinnedTable, amounts: Floats, rows: Indices, by_bin: Floats) -> None:
    """Add some rows to the sums by bin."""
    by_row, starts = table.by_row, table.layout.starts
    width = by_row.shape[1]
    for i in range(len(rows)):
        coming = np.int64(rows[np.uint64(min(i + AHEAD, len(rows) - 1))])
        prefetch(by_row, coming * width)
        prefetch(by_row, coming * width + width - 1)
        prefetch(amounts, 2 * coming)
        bins, weight, amount = by_row[rows[i]], amounts[rows[i], 0], amounts[rows[i], 1]
        for source in range(width):
            add_to_bin(sums, by_bin, np.uint64(starts[source] + bins[source]), weight, amount)


@helper
def collect(held: Histograms, firsts: Ints, slot: int) -> None:
    """Move the sums by bin into a slot. ``firsts`` has the number of each source's first bin."""
    by_bin, planes, size = held.by_bin, held.planes[slot], 0
    for source in range(len(firsts) - 1):
        for found in range(firsts[source], firsts[source + 1]):
            is_listed = found == firsts[source]
            for plane in range(len(planes)):
                planes[plane, size], by_bin[found, plane] = by_bin[found, plane], 0.0
                is_listed |= planes[plane, size] != 0
            held.bins[slot, size] = found
            size += int(is_listed)
        held.starts[slot, source + 1] = size


@helper
def subtract(held: Histograms, whole_slot: int, part_slot: int) -> None:
    """Move the sums by bin into one slot, and subtract them from the histogram in another."""
    by_bin, whole, part = held.by_bin, held.planes[whole_slot], held.planes[part_slot]
    whole_bins, whole_starts = held.bins[whole_slot], held.starts[whole_slot]
    part_bins, part_starts = held.bins[part_slot], held.starts[part_slot]
    start = n_in_whole = n_in_part = np.uint64(0)
    for source in range(len(whole_starts) - 1):
        stop = np.uint64(whole_starts[source + 1])
        for entry in range(start, stop):
            found = whole_bins[entry]
            positions = entry, n_in_whole, n_in_part
            # The first two planes are often the only ones, and are quicker outside a loop.
            left, taken = _take(by_bin, found, 0, whole, part, positions)
            more_left, more_taken = _take(by_bin, found, 1, whole, part, positions)
            left, taken = left + abs(more_left), taken + abs(more_taken)
            for plane in range(2, len(whole)):
                more_left, more_taken = _take(by_bin, found, plane, whole, part, positions)
                left, taken = left + more_left, taken + more_taken
            whole_bins[n_in_whole] = part_bins[n_in_part] = found
            n_in_whole += np.uint64((left > 0) | (entry == start))
            n_in_part += np.uint64((taken > 0) | (entry == start))
        start = stop
        whole_starts[source + 1], part_starts[source + 1] = n_in_whole, n_in_part


@inline
def _take(
    by_bin: Floats, found: Any, plane: int, whole: Floats, part: Floats, positions: Any
) -> tuple[float, float]:
    """Move one sum of a bin to the part, and give what is left of the whole's and what was taken.

    The positions are the bin's entry in the whole, its new entry there, and its entry in the part.
    """
    entry, in_whole, in_part = positions
    taken, by_bin[found, plane] = by_bin[found, plane], 0.0
    left = whole[plane, entry] - taken
    whole[plane, in_whole], part[plane, in_part] = left, taken
    return left, taken
