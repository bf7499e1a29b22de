"""Smoothing the shares of a vote toward the class shares, so that no probability is 0.

It is the m-estimate (Cestnik 1990): beside the k neighbours, m more votes go to the classes in
proportion to their shares of the training rows.
"""

from dataclasses import dataclass

import numpy as np

from hedgerow._runtime.jit import Floats, Ints

_EXTRA_VOTES = (1 / 64, 1 / 16, 1 / 4, 1.0, 3.0)
"""The values of m that tuning tries: from almost no smoothing up to three more votes."""


@dataclass(frozen=True, eq=False)
class Smoothing:
    share: float
    """The part of each probability that comes from ``prior``: m / (k + m)."""
    prior: Floats
    """The class shares, after class weights."""

    def applied(self, winners: Ints, votes: Floats) -> tuple[Ints, Floats]:
        """Smooth the votes, and return the likeliest classes and the probabilities.

        If classes then tie, the winner of the vote is kept.
        """
        smoothed = (1 - self.share) * votes + self.share * self.prior
        lead = smoothed.max(axis=1) - smoothed[np.arange(len(winners)), winners]
        return np.where(lead > 1e-12, smoothed.argmax(axis=1), winners), smoothed


def smoothing_shares(ks: Ints) -> Floats:
    """The values of ``Smoothing.share`` that tuning tries, with shape (smoothing, k)."""
    return np.array([extra / (ks + extra) for extra in _EXTRA_VOTES])


def log_losses(true_shares: Floats, true_priors: Floats, ks: Ints) -> Floats:
    """The log-loss of held-out votes under each smoothing, which is a new first axis.

    ``true_shares`` is the true class's share of each vote, with shape (variant, row, k), and
    ``true_priors`` its share of the training rows.
    """
    smoothed = smoothing_shares(ks)[:, None, None] * (true_priors[:, None] - true_shares)
    smoothed += true_shares
    return np.negative(np.log(smoothed, out=smoothed), out=smoothed)
