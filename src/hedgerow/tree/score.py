"""Scoring the columns at the node on top of the stack."""

from hedgerow._jit import Floats, Indices, Record, helper, inline
from hedgerow._prefetch import AHEAD, prefetch
from hedgerow.tree.categories import score_branches
from hedgerow.tree.cuts import Sample, score_cuts
from hedgerow.tree.groups import score_groups
from hedgerow.tree.nodes import clear, total
from hedgerow.tree.settings import Settings
from hedgerow.tree.workspace import Columns, Scratch, Workspace


@helper
def score_columns(
    columns: Columns, settings: Settings, work: Workspace, scratch: Scratch, part: int, n_parts: int
) -> None:
    """Fill in the candidates of one share of the columns. Shares may run side by side."""
    task = work.tasks[work.state[0].n_tasks - 1]
    n_present = _number_present_classes(work, task, scratch)
    all_present = n_present == work.tree.counts.shape[1]
    sample = Sample(
        work.rows.labels[task.start : task.stop] if all_present else scratch.labels,
        work.rows.weights[task.start : task.stop],
        scratch.counts[:n_present],
        columns.table[: len(columns.table) if task.whole else 0],
        scratch.label_of,
    )
    for line in range(part, len(columns.numeric), n_parts):
        candidate = work.candidates[columns.numeric[line]]
        score_cuts(
            work.lists[line][task.start : task.stop], sample, settings, scratch.blocks, candidate
        )

    first = len(columns.categorical) * part // n_parts
    last = len(columns.categorical) * (part + 1) // n_parts
    numbers = work.rows.numbers[task.start : task.stop]
    if first < last:
        _fill_histogram(columns, first, last, numbers, sample, scratch.histogram)
    for line in range(first, last):
        bins = scratch.histogram[columns.first_bin[line] : columns.first_bin[line + 1]]
        filled = scratch.filled[: _list_filled(columns, line, numbers, bins, n_present, scratch)]
        known = scratch.blocks.known[:n_present]
        candidate = work.candidates[columns.categorical[line]]
        if settings.grouped:
            sides = work.sides[columns.first_bin[line] :]
            score_groups(
                bins, filled, sample.counts, sample.table, settings, scratch.items, sides, candidate
            )
        else:
            score_branches(bins, filled, sample.counts, sample.table, settings, known, candidate)
        clear(bins[0][:n_present])
        for place in range(len(filled)):
            clear(bins[filled[place]][:n_present])


@inline
def _number_present_classes(work: Workspace, task: Record, scratch: Scratch) -> int:
    """Renumber the classes without the absent ones, so that those cost nothing."""
    counts, n_present = work.tree.counts[task.node], 0
    for label in range(len(counts)):
        scratch.label_of[label] = 0
        if counts[label] > 0:
            scratch.label_of[label], scratch.counts[n_present] = n_present, counts[label]
            n_present += 1
    if n_present < len(counts):
        labels = work.rows.labels[task.start : task.stop]
        for place in range(len(labels)):
            scratch.labels[place] = scratch.label_of[labels[place]]
    return n_present


@helper
def _fill_histogram(
    columns: Columns, first: int, last: int, numbers: Indices, sample: Sample, histogram: Floats
) -> None:
    width = columns.bins.shape[1]
    for place in range(len(numbers)):
        coming = numbers[min(place + AHEAD, len(numbers) - 1)] * width
        prefetch(columns.bins, coming + first)
        prefetch(columns.bins, coming + last - 1)
        bins = columns.bins[numbers[place]][first:last]
        label, weight = sample.labels[place], sample.weights[place]
        for line in range(len(bins)):
            histogram[bins[line], label] += weight


@inline
def _list_filled(
    columns: Columns, line: int, numbers: Indices, bins: Floats, n_present: int, scratch: Scratch
) -> int:
    """List the bins that hold weight, by way of the rows if those are fewer."""
    filled, n_filled = scratch.filled, 0
    if len(bins) <= 2 * len(numbers) + 8:
        for slot in range(1, len(bins)):
            filled[n_filled] = slot
            n_filled += int(total(bins[slot][:n_present]) > 0)
        return n_filled
    for place in range(len(numbers)):
        slot = columns.bins[numbers[place], line] - columns.first_bin[line]
        if slot > 0 and not scratch.listed[slot]:
            scratch.listed[slot], filled[n_filled] = True, slot
            n_filled += 1
    for place in range(n_filled):
        scratch.listed[filled[place]] = False
    return n_filled
