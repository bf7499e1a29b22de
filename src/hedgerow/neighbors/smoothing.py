"""Smoothing the shares of a vote toward the class shares, so that no probability is 0.

It is the m-estimate (Cestnik 1990): beside the k neighbours, m more votes go to the classes in
proportion to their shares of the training rows.
"""

from dataclasses import dataclass

import numpy as np

from hedgerow._runtime.jit import Floats, Ints

_EXTRA_VOTES = (1 / 64, 1 / 16, 1 / 4, 1.0, 3.0)


@dataclass(frozen=True, eq=False)
class Smoothing:
    share: float
    """The part of each probability that comes from ``prior``: m / (k + m)."""
    prior: Floats
    """The class shares, after class weights."""

    def applied(self, winners: Ints, votes: Floats) -> tuple[Ints, Floats]:
        """The likeliest classes and the probabilities. The vote's winner keeps a tie."""
        smoothed = (1 - self.share) * votes + self.share * self.prior
        lead = smoothed.max(axis=1) - smoothed[np.arange(len(winners)), winners]
        return np.where(lead > 1e-12, smoothed.argmax(axis=1), winners), smoothed


def best_smoothing(
    true_shares: Floats, true_priors: Floats, row_weights: Floats, ks: Ints
) -> tuple[Floats, Floats]:
    """For each k: the least log-loss, and the ``Smoothing.share`` that gives it.

    ``true_shares`` is the true class's share of each held-out vote, with shape (row, k), and
    ``true_priors`` its share of the training rows. ``row_weights`` add up to 1.
    """
    shares = np.array([extra / (ks + extra) for extra in _EXTRA_VOTES])
    shortfalls = true_priors[:, None] - true_shares
    losses = np.array(
        [
            -np.einsum("r,rk->k", row_weights, np.log(true_shares + share * shortfalls))
            for share in shares
        ]
    ).round(10)  # the last bits of a logarithm vary with the CPU
    return losses.min(axis=0), shares[losses.argmin(axis=0), np.arange(len(ks))]
