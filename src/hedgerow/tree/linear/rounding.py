"""Turning a leaf's fit into a formula in the user's units, with numbers short enough to print.

Coefficients and effects get three significant digits, or more where three would show in the
errors, as they do when two terms nearly cancel. Ranges are rounded outward. The intercept is fitted
last, to make up for the rounding.
"""

import math

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.core.samples import Samples
from hedgerow.schema import SECONDS_A_DAY
from hedgerow.tree.linear.columns import NUMERIC, sum_of_squares
from hedgerow.tree.linear.formulas import EFFECT, TERM, Formula, Formulas
from hedgerow.tree.linear.regression import Fit

_DAY = float(SECONDS_A_DAY)
_TOLERANCE = 1.005
"""Rounding may raise the residual sum of squares (RSS) by this factor, which no user notices."""
_NEGLIGIBLE = 1e-6
"""An RSS of this share of the target's variation never calls for more than four digits."""
_MOST_DIGITS = 12


def rounded_formula(fit: Fit, samples: Samples, scale: float, is_temporal: Flags) -> Formula:
    """Convert a fit to a formula in the user's units, with as few digits as keep it accurate.

    ``samples`` has the user's targets, and ``fit`` saw them centred and divided by ``scale``.
    """
    y, weights = samples.labels, samples.weights

    def rounded_to(digits: int) -> tuple[Formula, Floats, float]:
        formula = _terms(fit, scale, is_temporal, digits)
        residuals = y - formula_predictions(formula, samples)
        return formula, residuals, sum_of_squares(residuals / scale, weights)

    allowed = _TOLERANCE * rounded_to(_MOST_DIGITS)[2]
    for digits in range(3, _MOST_DIGITS + 1):
        formula, residuals, rss = rounded_to(digits)
        if rss <= allowed or (
            digits > 3 and rss <= _NEGLIGIBLE * sum_of_squares(y / scale, weights)
        ):
            break
    low, high = float(y.min()), float(y.max())
    if low == high:
        return Formula(low, low, high)
    error = max(scale * math.sqrt(rss / weights.sum()), 1e-9 * (high - low))
    intercept = round(float(np.average(residuals, weights=weights)), _decimals(error))
    low, high = _outward(low, high, _decimals(high - low))
    return formula._replace(intercept=intercept + 0.0, low=low, high=high)


def formula_predictions(formula: Formula, samples: Samples) -> Floats:
    return Formulas.of([formula]).predict(samples.values, np.zeros(len(samples.labels), np.int64))


def _terms(fit: Fit, scale: float, is_temporal: Flags, digits: int) -> Formula:
    """Round a fit's terms and effects to ``digits``, as a formula with no intercept or bounds."""
    terms, effects = [], []
    fields = [field[fit.chosen].tolist() for field in fit.columns]
    for coefficient, *column in zip((scale * fit.coefficients[1:]).tolist(), *fields, strict=True):
        feature, category, low, high, mean, deviation = column
        if category != NUMERIC:
            effects.append((feature, category, float(f"{coefficient:.{digits}g}")))
            continue
        decimals = _decimals(high - low)
        origin = 0.0
        unit = 1.0
        if is_temporal[feature]:
            origin = low // _DAY * _DAY
            unit = _DAY
        if is_temporal[feature] and high - low > 600:
            step = _DAY if high - low > 10 * _DAY else 60.0
            low, high = low // step * step, -(-high // step) * step
            fill = round(mean / step) * step
        else:
            low, high = _outward(low, high, decimals)
            fill = round(round(mean, decimals + 6), decimals) + 0.0  # halves all go one way
        slope = float(f"{coefficient / deviation * unit:.{digits}g}")
        terms.append((feature, slope, low, high, fill, origin, unit))
    return Formula(0.0, -math.inf, math.inf, np.array(terms, TERM), np.array(effects, EFFECT))


def _decimals(size: float) -> int:
    """The decimal places that give a number of this size three significant digits."""
    return 2 - int(f"{size:e}".partition("e")[2])


def _outward(low: float, high: float, decimals: int) -> tuple[float, float]:
    below = round(low, decimals)
    above = round(high, decimals)
    step = 10.0**-decimals
    below, above = below - step * (below > low), above + step * (above < high)
    return round(below, decimals) + 0.0, round(above, decimals) + 0.0
