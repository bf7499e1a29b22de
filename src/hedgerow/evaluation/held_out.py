"""Held-out answers, reduced to the counts that the report draws and a model file keeps."""

import numpy as np

from hedgerow.draw.curves import MOST_CLASSES
from hedgerow.errors import count
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.ranking import gains_table, gains_text
from hedgerow.io.text import number_text
from hedgerow.schema import Value, printable
from hedgerow.tasks.scorecard import SCATTER_BINS, HeldOut, Ranking, Scatter

_ROUND_CUTOFFS = np.unique([np.arange(1_001) / 10**digits for digits in (3, 5, 7)])[::-1]
_MOST_STEPS = 200
_RARE = 0.15
_TAIL = 0.002
"""The share of the rows at each end that may lie outside the scatter, so as not to squash it."""


def summarise_classes(
    outcomes: Outcomes, positive: Value | None, accuracy: float, baseline: float, is_better: bool
) -> HeldOut:
    classes = outcomes.classes
    codes = [code for code in outcomes.present if positive in (None, classes[code])]
    commonest = sorted(codes, key=lambda code: -(outcomes.targets == code).sum())[:MOST_CLASSES]
    rankings = tuple(_ranking(outcomes, code) for code in codes if code in commonest)
    right = f"was right for {accuracy:.1%}, against {baseline:.1%} for always the commonest answer"
    if positive is None or not rankings:
        return HeldOut(_headline(outcomes, right, is_better), rankings)
    gains = gains_table(*outcomes.against_rest(codes[0]))
    rate = rankings[0].hits[-1] / rankings[0].rows[-1]
    ranks = f"{gains['rate'][0].as_py():.1%} “{printable(positive)}”, against {rate:.1%} of all"
    if rate < _RARE:  # accuracy then says little, since always answering no does as well
        right = (
            f"found {gains['gain'][0].as_py():.0%} of the cases in the tenth that it ranked "
            f"highest, which were {ranks}"
        )
    else:
        right += f", and the tenth that it ranked highest were {ranks}"
    table = tuple(map(tuple, gains_text(gains)))
    return HeldOut(_headline(outcomes, right, is_better), rankings, table)


def summarise_numbers(outcomes: Outcomes, mae: float, baseline: float, is_better: bool) -> HeldOut:
    error = (
        f"was off by {number_text(mae)} on average, "
        f"against {number_text(baseline)} for always the mean"
    )
    if outcomes.are_rates:
        highest, mean = outcomes.by_prediction(10)[1][-1], float(outcomes.shares @ outcomes.targets)
        error = (
            f"ranked highest a group whose rate was {number_text(highest)}, "
            f"against {number_text(mean)} of all"
        )
    scatter = _scatter(outcomes)
    return HeldOut(_headline(outcomes, error, is_better), scatter=scatter)


def _headline(outcomes: Outcomes, result: str, is_better: bool) -> str:
    caveat = "" if is_better else "; that is not clearly better than using no model"
    return f"On {count(len(outcomes.targets), 'held-out row')} it {result}{caveat}."


def _ranking(outcomes: Outcomes, code: int) -> Ranking:
    scores, hits = outcomes.against_rest(code)
    # The tolerance is that of a model's own cut-off.
    rows, found = (
        len(some) - np.searchsorted(np.sort(some), _ROUND_CUTOFFS - 1e-12)
        for some in (scores, scores[hits > 0])
    )
    steps = np.flatnonzero(np.diff(rows, prepend=0))
    if len(steps) > _MOST_STEPS:
        # Even steps along the gains curve keep detail where a rare class is concentrated.
        along = (rows[steps] / rows[-1] + found[steps] / found[-1]) / 2
        steps = steps[np.unique(np.searchsorted(along, np.linspace(0, 1, _MOST_STEPS)))]
    tenths, answered = gains_table(scores, hits), hits[outcomes.predicted == code]
    return Ranking(
        printable(outcomes.classes[code]),
        tuple(_ROUND_CUTOFFS[steps].tolist()),
        tuple(rows[steps].tolist()),
        tuple(found[steps].tolist()),
        (len(answered), int(answered.sum())),
        tuple(tenths["mean_probability"].to_numpy().clip(0, 1).round(6).tolist()),
        tuple(tenths["rate"].to_numpy().clip(0, 1).round(6).tolist()),
    )


def _scatter(outcomes: Outcomes) -> Scatter | None:
    """Count the rows on a grid. There is none if the numbers are all alike, or absurdly spread."""
    actual, predicted, tenths = outcomes.targets, outcomes.values[:, 0], outcomes.by_prediction(10)
    low = min(float(np.quantile(each, _TAIL, method="lower")) for each in (actual, predicted))
    high = max(float(np.quantile(each, 1 - _TAIL, method="higher")) for each in (actual, predicted))
    if outcomes.are_rates:  # single rows' rates are far wider than any that is predicted
        high = 1.1 * float(max(predicted.max(), tenths[1].max()))
    if not max(1e-300, 1e-12 * abs(high)) < high - low < 1e300:
        return None
    counts = np.histogram2d(actual, predicted, SCATTER_BINS, [(low, high)] * 2)[0].ravel()
    return Scatter(
        low,
        high,
        tuple(np.flatnonzero(counts).tolist()),
        tuple(counts[counts > 0].astype(int).tolist()),
        len(actual) - int(counts.sum()),
        *(tuple(means.tolist()) for means in tenths),
    )
