"""Held-out predictions, reduced to the counts that the report draws and a model file keeps."""

import numpy as np

from hedgerow._runtime.jit import Flags
from hedgerow.core.score_summary import SCATTER_BINS, HeldOut, Ranking, Scatter
from hedgerow.draw.curves import MOST_CLASSES
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.ranking import Scored, gains_table, gains_text
from hedgerow.io.text import number_text
from hedgerow.schema import Value, printable

_ROUND_CUTOFFS = np.unique([np.arange(1_001) / 10**digits for digits in (3, 5, 7)])[::-1]
_MOST_STEPS = 200
_TAIL = 0.002
"""The share of the rows at each end that may lie outside the scatter, so as not to squash it."""


def summarise_classes(
    outcomes: Outcomes, positive: Value | None, accuracy: float, baseline: float, caveat: str
) -> HeldOut:
    classes = outcomes.classes
    codes = [code for code in outcomes.present if positive in (None, classes[code])]
    rankings = tuple(
        ranking_of(classes[code], outcomes.against_rest(code), outcomes.predicted == code)
        for code in outcomes.commonest(codes, MOST_CLASSES)
    )
    headline = (
        f"It was right for {accuracy:.1%}, against {baseline:.1%} for always the commonest answer."
    )
    if positive is None or not rankings:
        return HeldOut(headline, rankings, caveat=caveat)
    gains = gains_text(gains_table(outcomes.against_rest(codes[0])))
    return HeldOut(headline, rankings, tuple(map(tuple, gains)), caveat=caveat)


def summarise_numbers(outcomes: Outcomes, mae: float, baseline: float, caveat: str) -> HeldOut:
    headline = (
        f"It was off by {number_text(mae)} on average, "
        f"against {number_text(baseline)} for always the mean."
    )
    if outcomes.loss.takes_exposure:
        actual = outcomes.by_prediction(10)[1]
        mean = float(outcomes.shares @ outcomes.targets)
        headline = (
            f"The actual rate was {number_text(actual[-1])} in the group that it ranked highest "
            f"and {number_text(actual[0])} in the lowest, against {number_text(mean)} in all."
        )
    return HeldOut(headline, scatter=_scatter(outcomes), caveat=caveat)


def ranking_of(label: Value, scored: Scored, is_answered: Flags) -> Ranking:
    """Count the rows that reach each round cut-off, and those that were given the class."""
    scores, hits, masses = scored
    # The tolerance is that of a model's own cut-off.
    highest_reached = np.searchsorted(1e-12 - _ROUND_CUTOFFS, -scores)
    found, others = (
        np.cumsum(np.bincount(highest_reached, masses * each, len(_ROUND_CUTOFFS)))
        for each in (hits, 1 - hits)
    )
    rows = found + others
    rows[-1] = max(rows[-1], np.nextafter(found[-1], np.inf))  # however light the others are
    steps = np.flatnonzero(np.diff(rows, prepend=0))
    if len(steps) > _MOST_STEPS:
        # Even steps along the gains curve keep detail where a rare class is concentrated.
        along = (rows[steps] / rows[-1] + found[steps] / found[-1]) / 2
        steps = steps[np.unique(np.searchsorted(along, np.linspace(0, 1, _MOST_STEPS)))]
    tenths = gains_table(scored)
    answered = masses * is_answered
    found_in_answered = float(answered @ hits)
    return Ranking(
        printable(label),
        tuple(_ROUND_CUTOFFS[steps].tolist()),
        tuple(rows[steps].tolist()),
        tuple(found[steps].tolist()),
        (found_in_answered + float(answered @ (1 - hits)), found_in_answered),
        tuple(tenths["mean_probability"].to_numpy().clip(0, 1).round(6).tolist()),
        tuple(tenths["rate"].to_numpy().clip(0, 1).round(6).tolist()),
    )


def _scatter(outcomes: Outcomes) -> Scatter | None:
    """Count the rows on a grid of actual against predicted values, unless no grid can show them."""
    actual = outcomes.targets
    predicted = outcomes.values[:, 0]
    tenths = outcomes.by_prediction(10)
    low = min(float(np.quantile(each, _TAIL, method="lower")) for each in (actual, predicted))
    high = max(float(np.quantile(each, 1 - _TAIL, method="higher")) for each in (actual, predicted))
    if outcomes.loss.takes_exposure:  # single rows' rates are far wider than any that is predicted
        high = 1.1 * float(max(predicted.max(), tenths[1].max()))
    if not max(1e-300, 1e-12 * abs(high)) < high - low < 1e300:
        return None
    ranges = [(low, high)] * 2
    masses = outcomes.masses
    counts = np.histogram2d(actual, predicted, SCATTER_BINS, ranges, weights=masses)[0].ravel()
    is_outside = (np.minimum(actual, predicted) < low) | (np.maximum(actual, predicted) > high)
    return Scatter(
        low,
        high,
        tuple(np.flatnonzero(counts).tolist()),
        tuple(np.ceil(counts[counts > 0]).astype(int).tolist()),
        int(outcomes.observations @ is_outside),
        *(tuple(means.tolist()) for means in tenths),
    )
