"""A table as the observations that it stands for: counts written out, and copies identified."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Training
from hedgerow.repeats.copies import find_copies
from hedgerow.repeats.counting import written_out


@dataclass(frozen=True)
class Observations:
    table: Training
    """The rows. Counts remain only if they are too many to write out, and then exclude copies."""
    repeats: Floats
    """The number of the user's rows that each row stands for, copies included."""
    originals: Ints | None = None
    """If some rows are copies of others: for each row, a number from 0 that its copies share."""

    def divided(self, n_folds: int, seed: int) -> tuple["Observations", Ints]:
        """Send each counted observation to a random fold. Give the pieces, and their folds."""
        counts = self.table.sampling.counts_of(len(self.repeats))
        sizes = np.random.default_rng(seed).multinomial(
            counts.astype(np.int64), np.full(n_folds, 1 / n_folds)
        )
        rows, folds = np.nonzero(sizes)
        pieces = self.table.take(rows)
        n_each = sizes[rows, folds].astype(float)
        pieces = replace(
            pieces,
            weights=pieces.weights / counts[rows] * n_each,
            sampling=pieces.sampling._replace(counts=n_each),
        )
        return Observations(pieces, self.repeats[rows] / counts[rows] * n_each), folds


def observations_in(table: Training, features: Sequence[int] | None = None) -> Observations:
    """Write out a table's counts, and find its copied rows by ``features``, or else by all."""
    table = written_out(table)
    schema, sampling = table.schema, table.sampling
    values = table.values
    n_categories = schema.n_categories
    if features is not None:
        values = values[list(features)]
        n_categories = n_categories[list(features)]
    copies = find_copies(values, n_categories, table.labels, bool(schema.classes), sampling)
    repeats = sampling.counts_of(len(table.labels))
    if copies is None:
        return Observations(table, repeats)
    if sampling.counts is None:
        return Observations(table, repeats, copies.originals(table.weights))
    counts = (repeats * (copies.n_originals / copies.counts)[copies.distinct]).round().clip(1)
    return Observations(replace(table, sampling=sampling._replace(counts=counts)), repeats)
