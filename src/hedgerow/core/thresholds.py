"""Choosing a round number between two values, so that a threshold reads well.

A threshold may lie from ``below`` up to but excluding ``above``. Each function here takes arrays
with one element per threshold.
"""

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, expect, kernel, run

ANY_VALUE = float(np.finfo(float).max)
"""The threshold, or its negative, of a split that separates missing values from all others."""
_SECONDS = (86_400.0, 3_600.0, 60.0)


def midpoints(below: Floats, above: Floats) -> Floats:
    """The midpoints, without overflow, or ``below`` where no float lies between the two."""
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


def round_thresholds(below: Floats, above: Floats, dates: Flags) -> Floats:
    """Choose the number with the fewest digits in each interval, as near its middle as can be."""
    chosen = midpoints(below, above)
    with np.errstate(all="ignore"):
        top = np.floor(np.log10(np.maximum(np.abs(below), np.abs(above)))) + 1
    expect(4 * len(chosen))
    run(_round, np.array([below, above, top, dates]), chosen)
    for split in np.flatnonzero(np.abs(top) > 7):  # there the powers may not have been exact
        tidy = float(f"{chosen[split]:.15g}")
        chosen[split] = tidy if below[split] <= tidy < above[split] else chosen[split]
    # Next to the stand-in for a missing value, the threshold stays as near to that as it can.
    chosen[above == ANY_VALUE] = np.nextafter(ANY_VALUE, 0)
    return np.where(below == -ANY_VALUE, below, chosen)


@kernel
def _round(splits: Floats, middles: Floats) -> None:
    """Round each midpoint in place to the fewest digits, or a date's to days, hours or minutes.

    The rows of ``splits`` are the two ends, the number of digits before the point, and 1 for dates.
    """
    for split in range(len(middles)):
        below, above, middle = splits[0, split], splits[1, split], middles[split]
        for turn in range(0 if splits[3, split] else 6, 38):
            # Powers of ten above 1 are exact, so scale by those, whichever the direction.
            exponent = splits[2, split] + 3 - turn // 2
            unit = _SECONDS[turn // 2] if turn < 6 else np.float64(10) ** abs(exponent)
            is_fine = turn >= 6 and exponent < 0
            scaled = middle * unit if is_fine else middle / unit
            whole = np.floor(scaled) if turn % 2 else np.rint(scaled)
            rounded = whole / unit if is_fine else whole * unit
            if below <= rounded < above:
                middles[split] = rounded + 0.0
                break
