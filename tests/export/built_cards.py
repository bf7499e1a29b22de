"""Scorecards built by hand, which have every kind of line, and rows that meet each of them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import hedgerow as hr
from hedgerow.scorecard.binning import Binning
from hedgerow.scorecard.card.lines import Figures, Group

REGIONS = ["East", "North", *(f"zone {letter}" for letter in "abcdefghijklmn")]
TABLE = pd.DataFrame({"age": [20.5, 70] * 32, "km": [1.5, 9] * 32, "region": REGIONS * 4})
AGE, KM, REGION = range(3)


def ranges(feature, thresholds, bins, special=()):
    """``bins`` has the bin of each range, of each special code, and of a missing value."""
    slots = np.array([*bins, bins[-1]], np.uint8)
    return Binning(feature, False, np.array(thresholds, float), np.array(special, float), slots)


def regions(bins, unseen, missing):
    """``bins`` is repeated to give the bin of each region."""
    slots = np.array([*np.resize(bins, len(REGIONS)), unseen, missing], np.uint8)
    return Binning(REGION, True, np.empty(0), np.empty(0), slots)


def group(amounts, *term):
    rows = 10.0 + np.arange(len(amounts))
    return Group(term, np.array(amounts, float), Figures(rows, rows, rows / 2))


GROUPS = (
    group(
        [0, 25, -30, 40, 90, 7, 12],
        ranges(AGE, [25, 30, 40, 65], [0, 1, 2, 3, 4, 5, 1, 6], [-9, 0]),
    ),
    group([14, 0, 33, 5], regions([0, 1, 1, 2], unseen=1, missing=3)),
    group([0, 18], ranges(KM, [5], [0, 1, 0])),
    group([0, 0, 0, -45], ranges(AGE, [40], [0, 1, 0, 0, 0], [-9, 0]), ranges(KM, [5], [0, 1, 0])),
    group([0, 0, 0, 21], ranges(AGE, [30], [1, 0, 0, 0, 0], [-9, 0]), regions([1, 0], 0, 1)),
)


def with_lines(fitted_card, groups, **fields):
    """Give a card that was fitted on ``TABLE`` other lines."""
    fitted = fitted_card.to_fitted()
    model = replace(fitted.model, groups=tuple(groups), **fields)
    return fitted_card.from_fitted(replace(fitted, model=model))


def points(groups=GROUPS, labels=("yes", "no"), base=0.0, log_odds=-1.5, **options):
    y = pd.Categorical(list(labels) * 32, labels)  # declared, so that the classes are not sorted
    card = hr.ScorecardClassifier(**options).fit(TABLE, y)
    return with_lines(card, groups, base=base, log_odds_at_zero=log_odds)


@cache
def _regressor(loss):
    return hr.ScorecardRegressor(loss=loss).fit(TABLE, [1.0, 3.0] * 32)


def amounts(groups=GROUPS, base=-0.25):
    scaled = (replace(each, amounts=each.amounts / 10) for each in groups)
    return with_lines(_regressor("squared"), scaled, base=base)


def factors(groups=GROUPS, base=0.125):
    scaled = (replace(each, amounts=(100 + each.amounts) / 100) for each in groups)
    return with_lines(_regressor("poisson"), scaled, base=base)


def cut_off_at_a_total():
    card = points(labels=(True, False), positive=False)
    return card.with_cutoff(float(card.card_.probability(np.array(39))))


CARDS = {
    "points": points,
    "a lender's scale": lambda: points(base=540.0, log_odds=20.0, points_to_double=-20),
    "cut-off": cut_off_at_a_total,
    "costs": lambda: points(labels=(7, 3), costs={(7, 3): 4}),
    "one class always": lambda: points(log_odds=-12.0),
    "only a pair": lambda: points(GROUPS[-1:]),
    "empty, a tie": lambda: points((), log_odds=0.0),
    "amounts": amounts,
    "factors": factors,
    "empty tariff": lambda: factors(()),
}


def every_case():
    """Each combination of values on and between the limits, missing values and other spellings."""
    ages = [-10, -9, 0, 25, 30, np.nextafter(30, 31), 40, 50, 65, 80, np.nan]
    places = ["North", " EAST", "zone a", "zone n", "never seen", None]
    rows = [(age, km, place) for age in ages for km in (5, 6, np.nan) for place in places]
    return pd.DataFrame(rows, columns=list(TABLE))
