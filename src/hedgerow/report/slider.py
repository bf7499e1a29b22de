"""The stops of the cut-off slider, worked out here so that the page's script only shows them."""

from typing import NamedTuple

from hedgerow.core.decisions import Cutoff
from hedgerow.core.score_summary import HeldOut, Ranking


class Stop(NamedTuple):
    texts: dict[str, str]
    """The text of each figure at this cut-off, by the figure's name on the page."""
    gains: tuple[float, float]
    roc: tuple[float, float]
    """The stop's position on the gains and ROC charts, as shares of their sides."""


class Slider(NamedTuple):
    positive: str
    stops: list[Stop]
    """The stops, from the lowest cut-off to the highest."""
    start: int
    own: Stop
    """The figures of the model's own decisions."""


def slider_of(held_out: HeldOut, cutoff: Cutoff | None) -> Slider | None:
    """Make the cut-off slider for a model of two classes.

    It starts nearest to what the model flags, or at a tenth of the rows if the model flags none.
    """
    if not (held_out.gains and held_out.rankings):
        return None
    ranking = held_out.rankings[0]
    steps = dict(zip(ranking.rows, zip(ranking.cutoffs, ranking.hits, strict=True), strict=True))
    flagged, found = ranking.answered
    if cutoff:
        steps[flagged] = cutoff.probability, found
    sizes = sorted(steps, reverse=True)
    wanted = flagged if flagged or cutoff else ranking.rows[-1] / 10
    return Slider(
        ranking.name,
        [_stop(ranking, size, *steps[size]) for size in sizes],
        min(range(len(sizes)), key=lambda index: abs(sizes[index] - wanted)),
        _stop(ranking, flagged, cutoff.probability if cutoff else 0, found),
    )


def _stop(ranking: Ranking, flagged: float, cutoff: float, found: float) -> Stop:
    n_rows, n_hits = ranking.rows[-1], ranking.hits[-1]
    texts = {
        "cutoff": f"{100 * cutoff:.6g}%",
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
