"""The kind of the sample weights in a table on the workers, and its effective sample size."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import weight_kind_for
from hedgerow.distributed.copies import distributed_copying, has_repeats, lists_frequencies
from hedgerow.distributed.passes import compute_sum, later
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.table import DistributedTable
from hedgerow.errors import HedgerowError
from hedgerow.repeats.effective import effective_row_weight


class WeightSums(NamedTuple):
    """Sums over the training rows of a table. A row's weight includes its exposure."""

    total: float
    squares: Floats
    """The sum of the squared weights, for each class or for all rows."""
    n_heavier_than_lightest: float = 0
    n_fractional_weights: float = 0
    n_fractional_targets: float = 0


class SampleSize(NamedTuple):
    """The amount of independent data in a table: ``total_weight / row_weight`` observations."""

    total_weight: float
    row_weight: float
    mean_weight: float
    has_repeats: bool
    """Whether so many rows equal others that the table is searched for copies, and that equal rows
    need draws of their own."""
    has_copied_rows: bool
    are_counts: bool
    """Whether each weight is a number of independent observations."""


def weight_sums(table: DistributedTable) -> WeightSums:
    """Sum the table's weights, which takes a pass only if it has weights or exposures."""
    if not table.schema.has_weighted_figures:
        n_rows = table.schema.n_rows
        return WeightSums(n_rows, _totals(table, n_rows))
    settings = {"lightest": table.survey.lightest, "n_classes": len(table.schema.classes)}
    parts = [later(_sums, part, **settings) for part in table.parts()]
    sums = compute_sum("Reading the weights", parts)
    return WeightSums(float(sums[0]), sums[4:], *sums[1:4].tolist())


def _totals(table: DistributedTable, total: float) -> Floats:
    return table.survey.totals if table.schema.classes else np.array([total], float)


def _sums(part: Partition, lightest: float, n_classes: int) -> Floats:
    weights = part.weights
    counted = weights > lightest, weights % 1, part.labels % 1
    codes = part.labels if n_classes else np.zeros(len(weights))
    squares = np.bincount(codes.astype(np.int64), weights**2, max(1, n_classes))
    return np.array([weights.sum(), *map(np.count_nonzero, counted), *squares])


def with_weight_kind(
    table: DistributedTable, sums: WeightSums, learner: Learner
) -> DistributedTable:
    """Decide whether the weights are importances or counts, and record that in the schema."""
    schema = table.schema
    if not schema.is_weighted:
        return table
    if schema.has_exposure and learner.weight_kind == "counts":
        raise HedgerowError("Counts together with an exposure are not supported on a cluster.")
    are_totals = not schema.has_exposure and not sums.n_fractional_targets
    kind = weight_kind_for(
        learner,
        not sums.n_fractional_weights and table.reader.weight_unit == 1,
        are_totals and sums.n_heavier_than_lightest > 0,
        lambda: bool(schema.classes) and lists_frequencies(table, table.parts()),
    )
    return replace(table, schema=replace(schema, weight_kind=kind))


def sample_size_of(table: DistributedTable, sums: WeightSums) -> SampleSize:
    """Measure the table's effective sample size, allowing for unequal weights and copied rows."""
    are_counts = table.schema.weight_kind == "counts"
    mean_weight = 1.0 if are_counts else sums.total / table.schema.n_rows
    row_weight = mean_weight
    if not (are_counts or table.reader.hints.keeps_weight_unit):
        row_weight = effective_row_weight(_totals(table, sums.total), sums.squares)
    repeats = are_counts or has_repeats(table)
    rows_per_original = (
        distributed_copying(table, table.parts()).rows_per_original if repeats else 1
    )
    has_copies = rows_per_original > 1
    row_weight *= rows_per_original
    are_independent = are_counts and not has_copies
    return SampleSize(sums.total, row_weight, mean_weight, repeats, has_copies, are_independent)
