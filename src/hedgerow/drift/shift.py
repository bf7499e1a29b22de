"""Testing whether new rows' histograms differ from training's by more than chance."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.drift.summary import ABOVE, BELOW, FIRST, MISSING, NEW, Baseline

_LEAST_SHARE = 0.001
"""The share given to an empty bin, since the population stability index takes logarithms."""
_TESTS_PER_COLUMN = 4
"""The tests of each column: missing values, range, unseen categories and distribution."""
_UNSEEN_DISPERSION = 2
"""The overdispersion of the count of unseen rows. All a category's rows are unseen together."""


class Threshold(NamedTuple):
    """The size and the significance that a change must reach to count as drift."""

    psi: float
    rate: float
    """The change in the share of rows that are missing, out of range or unseen."""
    significance: float
    """The significance level, for all the columns together."""


DRIFTED = Threshold(0.1, 0.05, 0.01)
"""The threshold of a drift report. A PSI of 0.1 is conventionally a moderate shift."""
FAR = Threshold(0.25, 0.2, 1e-9)
"""The threshold of the notice from ``predict``. A PSI of 0.25 is conventionally a large shift.

Every batch is checked unasked, so a false alarm must almost never happen.
"""


class Shift(NamedTuple):
    """How one column's new rows differ from its training rows. Rates are shares of all rows."""

    psi: float
    missing_then: float
    missing_now: float
    out_of_range: float
    unseen: float
    finding: str
    """What changed, in words. It is empty unless the change reaches the threshold."""


def stability_index(then: Floats, now: Floats) -> Floats:
    """Give the population stability index, the sum of (q - p) ln(q / p), along the last axis."""
    p, q = (np.maximum(_shares(counts), _LEAST_SHARE) for counts in (then, now))
    return ((q - p) * np.log(q / p)).sum(axis=-1)


def critical_z(threshold: Threshold, n_columns: int) -> float:
    """The normal quantile that one test must pass, after Bonferroni's correction."""
    return -NormalDist().inv_cdf(threshold.significance / (_TESTS_PER_COLUMN * n_columns))


def find_shifts(baseline: Baseline, counts: Floats, threshold: Threshold) -> dict[int, Shift]:
    """Test each feature's new histogram against the baseline's. Returns the shifts by feature.

    A change counts if it is both large and significant, after Bonferroni's correction. If
    training left rows out, new rows may be like those that it kept or like its whole table, so
    they are compared with whichever is nearer.
    """
    tables = [baseline.counts]
    if baseline.left_out.any():
        tables.append(baseline.counts + baseline.left_out)
    return min((_shifts(baseline, table, counts, threshold) for table in tables), key=_distance)


def _distance(shifts: dict[int, Shift]) -> tuple[int, float]:
    found = shifts.values()
    return sum(bool(shift.finding) for shift in found), sum(shift.psi for shift in found)


def _shifts(baseline: Baseline, old: Floats, new: Floats, threshold: Threshold) -> dict[int, Shift]:
    both = np.stack([old, new])
    totals = both.sum(axis=-1)[..., None]
    events = np.stack(
        [
            np.column_stack([each[:, MISSING], each[:, BELOW] + each[:, ABOVE], each[:, NEW]])
            for each in (old, new)
        ]
    )
    # After Good and Turing, a category is new as often as one occurred once in training. Likewise
    # a number is out of range as often as one was the lowest or the highest.
    events[0, :, 1] += 2 * np.array([not column.categories for column in baseline.columns])
    events[0, :, 2] += baseline.n_singletons
    rates_then, rates_now = events / totals
    expected = np.minimum(both[..., NEW], rates_then[:, 2] * totals[..., 0])
    psi = stability_index(*_as_rare(both, expected))
    changes = rates_now - rates_then
    changes[:, 0] = np.abs(changes[:, 0])
    changed = np.column_stack([changes >= threshold.rate, psi >= threshold.psi])
    if changed.any():
        z = critical_z(threshold, len(changed))
        either_way = np.stack([events, (totals - events).clip(0)], axis=-1)
        either_way[:, :, 2] /= _UNSEEN_DISPERSION
        pooled = _as_rare(both, both[..., NEW])
        changed &= np.column_stack([_differ(either_way, z), _differ(pooled, z)])
    figures = np.column_stack([psi, rates_then[:, 0], rates_now]).tolist()
    shifts = (Shift._make([*row, ""]) for row in figures)
    return {
        feature: _described(shift, flags.index(True)) if any(flags) else shift
        for feature, shift, flags in zip(baseline.features, shifts, changed.tolist(), strict=True)
    }


def _as_rare(counts: Floats, n_unseen: Floats) -> Floats:
    """Move ``n_unseen`` rows from the bin of unseen categories evenly into training's bins."""
    used = counts[0, :, FIRST:] > 0
    used[:, 0] |= ~used.any(axis=1)
    counts = counts.copy()
    counts[..., NEW] -= n_unseen
    counts[..., FIRST:] += n_unseen[..., None] * _shares(used.astype(float))
    return counts


def _described(shift: Shift, cause: int) -> Shift:
    findings = (
        f"missing in {shift.missing_now:.0%} of rows, against {shift.missing_then:.0%} in training",
        f"outside the training range in {shift.out_of_range:.0%} of rows",
        f"unseen categories in {shift.unseen:.0%} of rows",
        f"its distribution has shifted, PSI {shift.psi:.2f}",
    )
    return shift._replace(finding=findings[cause])


def _shares(counts: Floats) -> Floats:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)


def _differ(counts: Floats, z: float) -> Flags:
    """Whether two samples (first axis) differ over their bins (last axis), by a G-test.

    The chi-squared quantile for the normal quantile ``z`` is Wilson and Hilferty's (1931).
    """
    both = counts.sum(axis=0)
    expected = _shares(both) * counts.sum(axis=-1, keepdims=True)
    ratios = np.divide(counts, expected, out=np.ones_like(counts), where=counts > 0)
    g = 2 * (counts * np.log(ratios)).sum(axis=(0, -1))
    degrees = np.maximum(np.count_nonzero(both, axis=-1) - 1, 1)
    variance = 2 / (9 * degrees)
    return g > degrees * (1 - variance + z * np.sqrt(variance)) ** 3
