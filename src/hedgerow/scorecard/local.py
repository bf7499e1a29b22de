"""The likelihood of a table on this machine, with its rows counted as independent observations."""

from collections.abc import Iterator
from contextlib import contextmanager

from hedgerow._runtime.threads import ThreadPool, blas_on_one_thread
from hedgerow.codebook import Training
from hedgerow.core.intervals.errors import n_independent
from hedgerow.core.losses import Loss
from hedgerow.core.samples import samples_of
from hedgerow.repeats.effective import EffectiveRows, effective_rows_of
from hedgerow.scorecard.likelihood import Likelihood, likelihood_of
from hedgerow.scorecard.rows import LocalRows


@contextmanager
def local_likelihood(
    training: Training, loss: Loss, may_have_copies: bool, n_jobs: int | None
) -> Iterator[Likelihood]:
    """Set up the likelihood, and the threads that sum it.

    Unequal weights, copied rows and rows whose targets go together within groups all count as
    fewer observations.
    """
    sampling = training.sampling
    effective = effective_rows_of(
        samples_of(training), sampling, may_have_copies, loss.takes_exposure
    )
    row_weight = effective.row_weight * rows_per_observation(effective)
    counts = sampling.counts_of(len(training.weights))
    with ThreadPool(n_jobs, training.values.size) as pool, blas_on_one_thread():
        rows = LocalRows(training.values, training.labels, training.weights, counts, pool)
        yield likelihood_of(rows, loss, row_weight)


def rows_per_observation(effective: EffectiveRows) -> float:
    """The rows that hold as much as one independent row, if targets go together within groups."""
    if (groups := effective.sampling.groups) is None:
        return 1.0
    targets = effective.samples.labels.astype(float)
    weights = effective.samples.weights
    deviations = weights * (targets - weights @ targets / weights.sum())
    return len(groups) / n_independent(deviations, groups)
