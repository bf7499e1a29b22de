"""Training rows with their weights rescaled, so that a weight of 1 is one independent observation.

A tree's limits and penalties are in numbers of rows. They would trust a table too much if it had
copied rows, or if a few heavy rows decided every mean.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import N_FOLDS, Shares, held_out_shares, table_draws
from hedgerow.core.samples import Samples
from hedgerow.repeats.copies import Copies, find_copies


class EffectiveRows(NamedTuple):
    """Training rows whose weights add up to their effective sample size."""

    samples: Samples
    """The rows, with copies merged and with the rescaled weights."""
    row_weight: float = 1.0
    """The sample weight that a weight of 1 in ``samples`` stands for."""
    sampling: Sampling = Sampling()
    """The rows' groups and times, and their counts of independent observations, without copies."""
    mean_weight: float = 1.0
    """The mean sample weight of the rows as the user gave them, with counts written out."""
    may_repeat: bool = True
    """Whether many rows may equal others, and so need draws of their own to reach different
    folds."""

    def draws(self) -> Hashes:
        """Give each row a random number that does not depend on the order of the table."""
        rows = self.samples
        return table_draws(rows.values, rows.labels, rows.weights, self.may_repeat)

    def held_out_shares(
        self,
        n_folds: int = N_FOLDS,
        draws: Callable[[], Hashes] | None = None,
        n_needed: int | None = None,
    ) -> list[Shares]:
        """For each inner fold, the share of each row that it holds out."""
        rows = self.samples
        return held_out_shares(
            rows.values,
            rows.labels,
            rows.weights,
            self.sampling,
            n_folds,
            draws or self.draws,
            n_needed,
        )

    def held_out_weights(self, n_folds: int = N_FOLDS) -> list[Floats]:
        """For each inner fold, the weight of each row that it holds out."""
        return [self.samples.weights * shares for shares in self.held_out_shares(n_folds)]

    def held_out(self, shares: Shares) -> tuple[Samples, Sampling]:
        """Select the rows that an inner fold holds out, given its share of each row."""
        rows = np.flatnonzero(shares)
        samples, sampling = self.samples.take(rows), self.sampling.held_out(rows)
        if sampling.counts is not None:
            sampling = sampling._replace(counts=(sampling.counts * shares[rows]).round())
        return samples._replace(weights=samples.weights * shares[rows]), sampling


def effective_rows_of(
    samples: Samples, sampling: Sampling, may_have_copies: bool, are_exposures: bool = False
) -> EffectiveRows:
    """Merge copied rows, and rescale the weights to add up to the effective sample size.

    Unequal sample weights lower that size (Kish 1965). Unequal exposures do not, since a longer
    exposure really holds more information.
    """
    mean_weight = _mean_weight(samples.weights, sampling)
    are_equal = not np.ptp(_weights_of_one(samples.weights, sampling))
    if may_have_copies and (copies := _copies_among(samples, sampling)):
        if are_equal and not sampling.has_dependent_rows:
            samples, sampling = _one_row_for_equal_rows(samples, copies)
        elif sampling.counts is None:
            samples, sampling = _one_row_for_each_original(samples, sampling, copies)
    if are_equal or are_exposures:
        row_weight = _mean_weight(samples.weights, sampling)
    else:
        relative = _weights_of_one(samples.weights, sampling)
        unit, n_classes = samples.weights.max(), max(1, samples.n_classes)
        order = np.argsort(samples.weights)  # so that the order of the rows cannot change a sum
        codes = samples.labels[order] if samples.n_classes else np.zeros(len(order), np.int64)
        totals = np.bincount(codes, samples.weights[order] / unit, n_classes).astype(float)
        squares = np.bincount(codes, (samples.weights / unit * relative)[order], n_classes)
        row_weight = effective_row_weight(totals, squares.astype(float))
    if row_weight != 1:
        # Rounding removes the last bits, which depend on the unit of the weights.
        mantissas, exponents = np.frexp(samples.weights / row_weight)
        rounded = np.ldexp((mantissas * 2.0**44).round(), exponents - 44)
        samples = samples._replace(weights=rounded)
    return EffectiveRows(samples, row_weight, sampling, mean_weight, may_have_copies)


def _weights_of_one(weights: Floats, sampling: Sampling) -> Floats:
    """The weight of one of each row's observations."""
    return weights if sampling.counts is None else weights / sampling.counts


def _mean_weight(weights: Floats, sampling: Sampling) -> float:
    """The mean weight of an observation, summed so that the order of the rows plays no part."""
    total = (np.sort(weights) if np.ptp(weights) else weights).sum()
    return float(total / (len(weights) if sampling.counts is None else sampling.counts.sum()))


def effective_row_weight(totals: Floats, squares: Floats) -> float:
    """The sample weight that holds as much information as one unweighted row.

    The arguments are the sums of the weights and of their squares, for each class or for all rows.
    This is Kish's ratio of the two, with each class counted by its squared residual. Nearly all
    that is known of a rare class comes from its own rows, however heavy the others are.
    """
    shares = totals / totals.sum()
    residuals = ((1 - shares) ** 2 + (shares @ shares - shares**2)).clip(1e-100)
    return float(residuals @ squares / (residuals @ totals))


def _copies_among(samples: Samples, sampling: Sampling) -> Copies | None:
    labels = samples.labels.astype(float)
    are_classes = samples.n_classes > 0
    return find_copies(samples.values, samples.n_categories, labels, are_classes, sampling)


def _one_row_for_equal_rows(samples: Samples, copies: Copies) -> tuple[Samples, Sampling]:
    weights = np.bincount(copies.distinct, samples.weights).astype(float)
    merged = samples.take(copies.first_rows)._replace(weights=weights)
    return merged, Sampling(copies.n_originals if copies.n_originals.max() > 1 else None)


def _one_row_for_each_original(
    samples: Samples, sampling: Sampling, copies: Copies
) -> tuple[Samples, Sampling]:
    originals = copies.originals(samples.weights)
    rows = np.unique(originals, return_index=True)[1]
    weights = np.bincount(originals, samples.weights).astype(float)
    return samples.take(rows)._replace(weights=weights), sampling.take(rows)


def leaf_weight(min_leaf: float | None, total: float, unit: float) -> float | None:
    """Convert ``min_leaf`` to the least weight of a leaf, among weights that sum to ``total``.

    Below 1 it is a share of that total. Otherwise it is a number of rows, each weighing ``unit``.
    """
    if min_leaf is None:
        return None
    return float(min_leaf * (total if min_leaf < 1 else unit))
