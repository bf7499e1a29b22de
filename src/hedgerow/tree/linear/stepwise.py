"""Stepwise least squares on the Gram matrices of ``designs``.

*Sweeping* a column (Goodnight 1979) puts it into the regression, and sweeping it again takes it
out. In a swept matrix, the last row holds the coefficients of the columns that are in, and ends
with the residual sum of squares (RSS). Those columns' block is the negated inverse of what it was.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, helper, inline, kernel

USUAL_TERMS = 12
"""The most terms in a formula that is still easy to read."""
_COLLINEAR = 1e-11
"""A standardised column stays out if the chosen ones leave at most this share of it unexplained."""
_EXACT = 1e-11
"""This is added to the target's mean square, which is about 1, to drown rounding error."""
_TIE = 1 + 1e-6
"""A later column must beat an earlier one by this factor, so that rounding error decides nothing.
"""
_NO_COLUMNS = np.zeros(0, np.int64)


class Selection(NamedTuple):
    """The rules of a stepwise regression, and its working arrays.

    The rules have an item for each input. The working arrays have one for the constant too.
    """

    costs: Floats
    """The number of residual variances that each column must save to be chosen."""
    term_costs: Floats
    """The further cost of each column if it is the only one of its term."""
    terms: Ints
    """The term that the column is part of, numbered below the number of columns."""
    max_terms: int
    max_columns: int
    chosen: Flags
    sizes: Ints
    """For each term, the number of its columns that are chosen."""
    min_pivots: Floats
    surcharge: float
    """The further cost of a term once the formula has ``USUAL_TERMS`` others."""
    starting: Ints
    """The columns that go in before the search begins, as far as the rows allow.

    Some columns pay only together, as two dates do if the target follows the days between them.
    A search that starts from none never finds those.
    """


def new_selection(
    costs: Floats,
    term_costs: Floats,
    terms: Ints,
    max_terms: int,
    max_columns: int,
    surcharge: float = 0.0,
    starting: Ints = _NO_COLUMNS,
) -> Selection:
    """Build a ``Selection`` from its rules."""
    size = len(costs) + 1
    working = np.zeros(size, np.bool_), np.zeros(size, np.int64), np.zeros(size)
    return Selection(
        costs, term_costs, terms, max_terms, max_columns, *working, surcharge, starting
    )


@kernel
def select(gram: Floats, rules: Selection) -> tuple[float, float]:
    """Run a stepwise regression on a Gram matrix in place. Returns the RSS and the total cost.

    It starts from the columns in ``rules.starting``. Each step then drops a column that no
    longer pays, or else adds the one that pays best. It reads and writes only the lower triangle.
    """
    last = len(gram) - 1
    weight = gram[0, 0]
    chosen = rules.chosen
    sizes = rules.sizes
    for i in range(last):
        chosen[i], sizes[i], rules.min_pivots[i] = i == 0, 0, _COLLINEAR * (gram[i, i] + weight)
    least_rss = _EXACT * (gram[last, last] + weight)
    gram[last, last] += least_rss
    _sweep(gram, np.int64(0), 1.0)  # type: ignore[arg-type]
    n_terms, n_columns, total_cost = 0, 1, 0.0
    for turn in range(len(rules.starting) + 3 * last):
        best, best_gain, rss = 0, 0.0, max(gram[last, last], least_rss)
        has_room = weight > 2 * n_columns + 1
        is_too_long = n_terms > rules.max_terms or n_columns > rules.max_columns + 1
        if turn < len(rules.starting):
            best = rules.starting[turn]
            if not has_room or gram[best, best] <= rules.min_pivots[best]:
                continue
        for i in range(1, 0 if best else last):
            saved = gram[last, i] * gram[last, i] / max(abs(gram[i, i]), 1e-300)
            gain = 0.0
            if chosen[i] and is_too_long:
                gain = 1 / (saved + least_rss)
            elif chosen[i]:
                gain = _cost(rules, i, n_terms) * rss / (weight - n_columns) - saved * _TIE
                gain = rss + gain if gain > 0 else 0.0
            elif (
                has_room
                and not is_too_long
                and n_columns <= rules.max_columns
                and gram[i, i] > rules.min_pivots[i]
                and (sizes[rules.terms[i - 1]] or n_terms < rules.max_terms)
            ):
                left = max(rss - saved, least_rss)
                gain = saved - _cost(rules, i, n_terms) * left / (weight - n_columns - 1)
            if gain > best_gain * _TIE:
                best, best_gain = i, gain
        if best == 0:
            break
        term, step = rules.terms[best - 1], -1 if chosen[best] else 1
        total_cost += step * _cost(rules, best, n_terms)
        _sweep(gram, best, float(step))
        n_terms += int(sizes[term] + step > 0) - int(sizes[term] > 0)
        chosen[best], sizes[term] = step > 0, sizes[term] + step
        n_columns += step
    return max(gram[last, last], least_rss), total_cost


@inline
def _cost(rules: Selection, column: int, n_terms: int) -> float:
    """The cost of having a column in the formula, given the other columns that are chosen."""
    is_chosen = int(rules.chosen[column])
    if rules.sizes[rules.terms[column - 1]] > is_chosen:
        return rules.costs[column - 1]
    surcharge = rules.surcharge if n_terms - is_chosen >= USUAL_TERMS else 0.0
    return rules.costs[column - 1] + rules.term_costs[column - 1] + surcharge


@kernel
def sweep_all(gram: Floats, pivots: Floats) -> None:
    """Regress the target on all the columns, by sweeping each in, and record the ``pivots``.

    The product of the pivots is the determinant of those columns' Gram matrix.
    """
    for column in range(len(gram) - 1):
        pivots[column] = gram[column, column]
        _sweep(gram, column, 1.0)


@helper
def _sweep(gram: Floats, pivot: int, sign: float) -> None:
    """Sweep a column in, or with a ``sign`` of -1 out. Row 0 is scratch above the diagonal."""
    scale, column = 1 / gram[pivot, pivot], gram[0]
    first = gram[pivot, 0]
    for i in range(1, len(gram)):
        column[i] = gram[max(i, pivot), min(i, pivot)]
    gram[0, 0] -= first * first * scale
    for i in range(1, len(gram)):
        factor, row = column[i] * scale, gram[i]
        row[0] -= factor * first
        for j in range(1, i + 1):
            row[j] -= factor * column[j]
    for i in range(len(gram)):
        gram[max(i, pivot), min(i, pivot)] = sign * scale * (column[i] if i else first)
    gram[pivot, pivot] = -scale
