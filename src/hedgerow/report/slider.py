"""The stops of the cut-off slider, worked out here so that the page's script only shows them."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.core.decisions import Cutoff
from hedgerow.core.model import Model
from hedgerow.core.score_summary import Ranking
from hedgerow.evaluation.held_out import ranking_of
from hedgerow.evaluation.ranking import Scored
from hedgerow.report.scoring import Scoring
from hedgerow.rules.table import counts_whole_rows, rules_of
from hedgerow.scorecard.card.model import PointsCard


class Stop(NamedTuple):
    texts: dict[str, str]
    """The text of each figure at this cut-off, by the figure's name on the page."""
    gains: tuple[float, float]
    roc: tuple[float, float]
    """The stop's position on the gains and ROC charts, as shares of their sides."""


class Slider(NamedTuple):
    ranking: Ranking
    is_of_new_rows: bool
    """Whether it counts the rows given, which the charts also show, or else the training rows."""
    stops: list[Stop]
    """The stops, from the lowest cut-off to the highest."""
    start: int


def slider_of(model: Model, scoring: Scoring) -> Slider | None:
    """Make the cut-off slider for a model of two classes, from this very model's probabilities.

    Those of cross-validation are other models', whose cut-offs would flag other rows. The slider
    starts nearest to what the model flags, or at a tenth of the rows if the model flags none.
    """
    on_new_rows = scoring.ranking if scoring.labelled else None
    ranking = on_new_rows or _training_ranking(model)
    if ranking is None:
        return None
    steps = dict(zip(ranking.rows, zip(ranking.cutoffs, ranking.hits, strict=True), strict=True))
    flagged, found = ranking.answered
    if model.cutoff:
        steps = {size: step for size, step in steps.items() if not np.isclose(size, flagged, 1e-9)}
        steps[flagged] = model.cutoff.probability, found
    sizes = sorted(steps, reverse=True)
    wanted = flagged if flagged or model.cutoff else ranking.rows[-1] / 10
    return Slider(
        ranking,
        on_new_rows is not None,
        [_stop(model, ranking, size, *steps[size]) for size in sizes],
        min(range(len(sizes)), key=lambda index: abs(sizes[index] - wanted)),
    )


class _Levels(NamedTuple):
    """The training rows, in sets that each have one prediction."""

    counts: Floats
    """The weight of each class in each set."""
    probabilities: Floats
    is_flagged: Flags


def _training_ranking(model: Model) -> Ranking | None:
    """Rank the training rows by the counts at each leaf, rule or total, if the model has those."""
    schema = model.schema
    if schema.positive is None or (levels := _levels_of(model)) is None:
        return None
    counts = levels.counts
    if not counts.sum(axis=0).all():
        return None
    if schema.is_weighted and schema.weight_kind != "counts":
        counts = counts * (schema.n_rows / counts.sum())
    level, codes = np.nonzero(counts)
    hits = (codes == schema.positive).astype(float)
    scored = Scored(levels.probabilities[level], hits, counts[level, codes])
    return ranking_of(schema.classes[schema.positive], scored, levels.is_flagged[level])


@singledispatch
def _levels_of(model: Model) -> _Levels | None:
    schema = model.schema
    if schema.stored_numbers or not counts_whole_rows(model):
        return None
    label = schema.classes[schema.positive or 0]
    rules = rules_of(model)
    return _Levels(
        np.array([list(rule.counts.values()) for rule in rules]),
        np.array([rule.probabilities[label] for rule in rules]),
        np.array([rule.output == label for rule in rules]),
    )


@_levels_of.register
def _levels_of_totals(card: PointsCard) -> _Levels:
    points, weights, positives = card.totals
    negatives = (weights - positives).clip(0)
    counts = np.where(np.arange(2) == card.positive, positives[:, None], negatives[:, None])
    classes = card.predictions_by_total.classes[points - card.possible_totals[0]]
    return _Levels(counts, card.probability(points), classes == card.positive)


@singledispatch
def _in_points(model: Model, cutoff: float) -> dict[str, str]:
    """Give the text ``total``, of the totals that reach a cut-off, if the model has points."""
    return {}


@_in_points.register
def _totals_flagged(card: PointsCard, cutoff: float) -> dict[str, str]:
    classes = card.with_cutoff(Cutoff(card.positive, cutoff)).predictions_by_total.classes
    totals = card.possible_totals
    n_unflagged = np.count_nonzero(classes != card.positive)
    if card.points_to_double > 0:
        return {"total": f"{totals[0] + n_unflagged:,} or more"}
    return {"total": f"{totals[-1] - n_unflagged:,} or less"}


def _stop(model: Model, ranking: Ranking, flagged: float, cutoff: float, found: float) -> Stop:
    n_rows, n_hits = ranking.rows[-1], ranking.hits[-1]
    texts = {
        "cutoff": Cutoff(0, cutoff).text,
        "typed": f"{cutoff:.12g}",
        "flagged": f"{flagged:,.0f}",
        "share": f"{flagged / n_rows:.1%}",
        "precision": f"{found / flagged:.1%}" if flagged else "-",
        "recall": f"{found / n_hits:.1%}",
        "found": f"{found:,.0f}",
        "missed": f"{abs(n_hits - found):,.0f}",
        "false": f"{flagged - found:,.0f}",
        **_in_points(model, cutoff),
    }
    recall = round(found / n_hits, 4)
    false_rate = round((flagged - found) / (n_rows - n_hits), 4)
    return Stop(texts, (round(flagged / n_rows, 4), recall), (false_rate, recall))
