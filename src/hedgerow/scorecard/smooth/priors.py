"""The shapes that each term of the smooth fit may take, and how large they are expected to be.

A term's effects are a basis times some coefficients. The coefficients come in groups, each with a
Gaussian prior of its own variance.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.scorecard.quantiles import FeatureBins

SLOPE, WALK, CATEGORIES, APART, PAIR = range(5)
"""The sorts of group. ``APART`` is for missing values and special codes."""
FIRST_VARIANCES = np.array([0.05, 0.01, 0.05, 0.1, 0.3])
"""The variance at which the groups of each sort start, in log-odds or standardised targets."""

_FEWEST_WAVES = 8
_INFORMATION_PER_WAVE = 36.0
"""A walk is represented by its slowest waves. Their number grows as the root of the information
divided by this, since sharper shapes take more rows to see."""
_LONGEST_SLOPE = 6.0
"""A slope spans at most this many units, however rare its extreme values are. Otherwise a flag
that few rows have would be expected to have a huge effect."""
_WALK_SIZE = 2.0
"""The standard deviation of a walk whose coefficients have a variance of 1, with its slope."""


class Basis(NamedTuple):
    """The shapes of one term."""

    shapes: Floats
    """A row for each bin, and a column for each coefficient."""
    sorts: Ints
    """Each coefficient's sort of group. Those of one sort form one group."""


def feature_basis(bins: FeatureBins, information: Floats) -> Basis:
    """Build a feature's shapes, given the Fisher information in each of its bins.

    An ordered feature has a slope, and a random walk over its bins for what a slope cannot follow.
    Categories have one effect each, and two categories are a slope.
    """
    n_ordinary = bins.n_ordinary
    occupied = np.flatnonzero(information[:n_ordinary])
    apart = n_ordinary + np.flatnonzero(information[n_ordinary:])
    if len(occupied) < 2:
        ordinary = np.empty((len(occupied), 0))
        sorts = []
    elif bins.positions is None and len(occupied) > 2:
        ordinary = np.eye(len(occupied))
        sorts = [CATEGORIES] * len(occupied)
    else:
        positions = np.arange(2.0) if bins.positions is None else bins.positions[occupied]
        ordinary = _slope_and_walk(positions, information[occupied])
        sorts = [SLOPE] + [WALK] * (ordinary.shape[1] - 1)
    shapes = np.zeros((len(information), len(sorts) + len(apart)))
    shapes[occupied, : len(sorts)] = ordinary
    shapes[apart, len(sorts) + np.arange(len(apart))] = 1
    return Basis(shapes, np.array(sorts + [APART] * len(apart), np.int64))


def _slope_and_walk(positions: Floats, information: Floats) -> Floats:
    """Give a standardised slope, and the waves of a walk that has no mean and no slope."""
    shares = information / information.sum()
    slope = positions / (np.abs(positions).max() or 1)
    slope -= shares @ slope
    slope /= np.sqrt(shares @ slope**2) or 1
    limited = slope / max(1, np.ptp(slope) / _LONGEST_SLOPE)
    if len(slope) == 2:
        return limited[:, None]
    n_waves = max(_FEWEST_WAVES, int(np.sqrt(information.sum() / _INFORMATION_PER_WAVE) + 1e-6))
    waves = _waves(len(slope))[:, :n_waves]
    waves = waves - shares @ waves - np.outer(slope, (shares * slope) @ waves)
    return np.column_stack([limited, waves])


@cache
def _waves(n_bins: int) -> Floats:
    """The principal components of a random walk, the slowest first."""
    frequencies = np.arange(1, n_bins)
    waves = np.cos(np.pi * np.outer((np.arange(n_bins) + 0.5) / n_bins, frequencies)) / frequencies
    return waves / np.sqrt((waves**2).sum() / n_bins) * _WALK_SIZE


class Design:
    """The bases of all the terms, as one block-diagonal matrix that starts with the intercept."""

    def __init__(self, bases: Sequence[Basis]) -> None:
        self._blocks = []
        n_effects = n_coefficients = 1
        for basis in bases:
            effects = slice(n_effects, n_effects + len(basis.shapes))
            coefficients = slice(n_coefficients, n_coefficients + len(basis.sorts))
            self._blocks.append((effects, coefficients, basis.shapes))
            n_effects = effects.stop
            n_coefficients = coefficients.stop
        self.n_effects = n_effects
        self.n_coefficients = n_coefficients
        n_sorts = len(FIRST_VARIANCES)
        keys = [n_sorts * term + basis.sorts for term, basis in enumerate(bases)]
        distinct, self.groups = np.unique(np.concatenate([*keys, []]), return_inverse=True)
        """The group of each coefficient but the intercept."""
        self.sorts = distinct.astype(np.int64) % n_sorts
        """The sort of each group."""

    def effects(self, coefficients: Floats) -> Floats:
        blocks = (shapes @ coefficients[own] for _, own, shapes in self._blocks)
        return np.concatenate([coefficients[:1], *blocks])

    def by_coefficient(self, by_effect: Floats) -> Floats:
        """Multiply by the transpose, as to turn a gradient by effect into one by coefficient."""
        blocks = (shapes.T @ by_effect[own] for own, _, shapes in self._blocks)
        return np.concatenate([by_effect[:1], *blocks])

    def information(self, by_effect: Floats) -> Floats:
        return self.by_coefficient(self.by_coefficient(by_effect).T)
