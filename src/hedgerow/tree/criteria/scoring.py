"""Scoring the columns at the node on top of the stack."""

from hedgerow._runtime.jit import Record, helper, inline
from hedgerow.tree.arrays import total
from hedgerow.tree.criteria.histogram import count_categories
from hedgerow.tree.criteria.multiway import score_branches
from hedgerow.tree.criteria.numeric import Sample, score_cuts
from hedgerow.tree.criteria.screen import MOST_ROWS, set_screen
from hedgerow.tree.criteria.subsets import score_groups
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.grow.sorting import N_TAGS
from hedgerow.tree.grow.workspace import Columns, Scratch, Workspace


@helper
def score_columns(
    columns: Columns,
    settings: GrowSettings,
    work: Workspace,
    scratch: Scratch,
    part: int,
    n_parts: int,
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
    counts = work.tree.counts[task.node]
    screened = (
        task.whole
        and len(counts) <= N_TAGS
        and task.stop - task.start <= MOST_ROWS
        and len(columns.numeric) > 0
    )
    if screened:
        set_screen(scratch.blocks.screen, counts, columns.table)
    for line in range(part, len(columns.numeric), n_parts):
        candidate = work.candidates[columns.numeric[line]]
        score_cuts(
            work.lists[line][task.start : task.stop],
            sample,
            settings,
            scratch.blocks,
            screened,
            candidate,
        )

    first = len(columns.categorical) * part // n_parts
    last = len(columns.categorical) * (part + 1) // n_parts
    if first == last:
        return
    numbers, tally = work.rows.numbers[task.start : task.stop], scratch.tally
    count_categories(columns.bins, columns.first_bin, first, last, numbers, sample, tally)
    known, weight, table = scratch.blocks.known[:n_present], total(sample.counts), sample.table
    for line in range(first, last):
        for label in range(n_present):
            known[label] = sample.counts[label] - tally.counts[label, tally.starts[line]]
        candidate = work.candidates[columns.categorical[line]]
        if settings.grouped:
            score_groups(
                tally, line, known, weight, table, settings, scratch.items, work.sides, candidate
            )
        else:
            score_branches(tally, line, known, weight, table, settings, candidate)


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
