"""The stops of the cut-off slider, worked out here so that the page's script only shows them."""

from typing import NamedTuple

import numpy as np

from hedgerow.core.decisions import Cutoff
from hedgerow.core.model import Model
from hedgerow.core.score_summary import Ranking
from hedgerow.evaluation.held_out import ranking_of
from hedgerow.evaluation.ranking import Scored
from hedgerow.report.scoring import Scoring
from hedgerow.rules.table import counts_whole_rows, rules_of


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
        [_stop(ranking, size, *steps[size]) for size in sizes],
        min(range(len(sizes)), key=lambda index: abs(sizes[index] - wanted)),
    )


def _training_ranking(model: Model) -> Ranking | None:
    """Rank the training rows by the counts in each leaf or rule, if the model keeps those."""
    schema = model.schema
    if schema.positive is None or schema.stored_numbers or not counts_whole_rows(model):
        return None
    label = schema.classes[schema.positive]
    rules = rules_of(model)
    counts = np.array([list(rule.counts.values()) for rule in rules])
    if not counts.sum(axis=0).all():
        return None
    if schema.is_weighted and schema.weight_kind != "counts":
        counts *= schema.n_rows / counts.sum()
    in_rule, codes = np.nonzero(counts)
    scores = np.array([rule.probabilities[label] for rule in rules])
    is_answered = np.array([rule.output == label for rule in rules])
    hits = (codes == schema.positive).astype(float)
    scored = Scored(scores[in_rule], hits, counts[in_rule, codes])
    return ranking_of(label, scored, is_answered[in_rule])


def _stop(ranking: Ranking, flagged: float, cutoff: float, found: float) -> Stop:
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
    }
    recall = round(found / n_hits, 4)
    false_rate = round((flagged - found) / (n_rows - n_hits), 4)
    return Stop(texts, (round(flagged / n_rows, 4), recall), (false_rate, recall))
