"""Where in the gap between two neighbouring values a threshold goes."""

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, Records, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.tree.arrays import LEAF


def tests_on_numbers(nodes: Records) -> Ints:
    return np.flatnonzero((nodes["column"] != LEAF) & (nodes["n_members"] == 0))


def midpoints(below: Floats, above: Floats) -> Floats:
    with np.errstate(over="ignore"):
        middle = (below + above) / 2
    middle = np.where(np.isinf(middle), below / 2 + above / 2, middle)
    return np.where(middle < above, middle, below)


def tidy_midpoints(below: Floats, above: Floats) -> Floats:
    """As in the textbooks. 2.4499999999999997 becomes 2.45 where that parts the same values."""
    middle = midpoints(below, above)
    tidy = np.array([float(f"{value:.15g}") for value in middle.tolist()])
    return np.where((below <= tidy) & (tidy < above), tidy, middle)


def seen_values(
    middle: Floats,
    columns: Ints,
    n_categories: Ints,
    values: Floats,
    order: Indices,
    pool: ThreadPool,
) -> Floats:
    """As in C4.5: the highest value in the whole training set that is not above the midpoint."""
    lines, places = (np.cumsum(n_categories == 0) - 1)[columns], np.zeros(len(middle), np.int64)
    columns = columns.astype(np.int64)
    pool.map(
        lambda some: run(
            _find_places, middle[some], columns[some], lines[some], values, order, places[some]
        ),
        slices(len(middle), 1000),
    )
    return values[columns, order[lines, places]]


@kernel
def _find_places(
    thresholds: Floats, columns: Ints, lines: Ints, values: Floats, order: Indices, places: Ints
) -> None:
    """Binary searches, all a step at a time so that their reads overlap."""
    last, step = order.shape[1] - 1, 1
    while step <= last:
        step *= 2
    while step > 1:
        step //= 2
        for test in range(len(places)):  # the value at a place is never above its threshold
            place = min(places[test] + step, last)
            within = values[columns[test], order[lines[test], place]] <= thresholds[test]
            places[test] += (place - places[test]) * int(within)


def round_values(below: Floats, above: Floats, dates: Flags) -> Floats:
    """The value with the fewest digits in each gap, and of those the nearest to its middle."""
    middle = midpoints(below, above)
    chosen, left = middle.copy(), np.ones(len(middle), np.bool_)

    def settle(among: Flags, candidates: Floats) -> None:
        fits = left & among & (below <= candidates) & (candidates < above)
        chosen[fits], left[fits] = candidates[fits] + 0.0, False

    with np.errstate(all="ignore"):
        for seconds in (86_400, 3_600, 60):
            for rounding in (np.rint, np.floor):
                settle(dates, rounding(middle / seconds) * seconds)
        top = np.floor(np.log10(np.maximum(np.abs(below), np.abs(above)))) + 1
        for digits in range(16):
            # Powers of ten above 1 are exact, so scale by those, whichever the direction.
            exponent = top - digits
            power = 10.0 ** np.abs(exponent)
            for rounding in (np.rint, np.floor):
                settle(
                    left,
                    np.where(
                        exponent < 0,
                        rounding(middle * power) / power,
                        rounding(middle / power) * power,
                    ),
                )
            if not left.any():
                break
    for test in np.flatnonzero(np.abs(top) > 7):  # there the powers may not have been exact
        tidy = float(f"{chosen[test]:.15g}")
        chosen[test] = tidy if below[test] <= tidy < above[test] else chosen[test]
    return chosen


def covering_decimals(thresholds: Floats, above: Floats) -> Floats:
    """A float32 0.7 is 0.69999999. Its threshold becomes 0.7, so that a plain 0.7 goes with it."""
    with np.errstate(over="ignore"):
        singles = thresholds.astype(np.float32)
    places = np.flatnonzero((singles == thresholds) & (thresholds % 1 != 0))
    decimals, covering = singles[places].astype(str).astype(float), thresholds.copy()
    fits = (thresholds[places] < decimals) & (decimals < above[places])
    covering[places[fits]] = decimals[fits]
    return covering
