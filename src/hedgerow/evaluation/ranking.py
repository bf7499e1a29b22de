"""How well scores put the rows of one class first. No result depends on the order of tied rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints, expect, kernel, run
from hedgerow.draw.curves import Curves


class Scored(NamedTuple):
    """Each row's probability of one class, whether it has that class, and its weight."""

    scores: Floats
    hits: Floats
    """1 for a row of that class, and 0 for any other."""
    masses: Floats
    """The rows' weights, scaled to add up to the number of rows."""


def mean_ranks(values: Floats, masses: Floats) -> Floats:
    """Give the share of the weight that lies below each value, counting half of any that ties."""
    positions = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(positions, masses)
    return (np.cumsum(sizes) - sizes / 2)[positions] / sizes.sum()


def _cumulative(scored: Scored) -> tuple[Floats, Floats, Floats]:
    """Give the distinct scores, highest first, and the rows and hits down to each, after a 0."""
    negated, positions = np.unique(-scored.scores, return_inverse=True)
    rows = np.append(0.0, np.cumsum(np.bincount(positions, scored.masses)))
    found = np.append(0.0, np.cumsum(np.bincount(positions, scored.masses * scored.hits)))
    return -negated, rows, found


class Roc:
    """The weight of the class and of the other rows at each distinct score, highest first.

    The rows must include some of the class and some not. They are sorted once for all measures.
    """

    def __init__(self, scored: Scored) -> None:
        self.scored = scored
        scores, hits, masses = scored
        self._order = np.argsort(-scores)
        ranked = scores[self._order]
        self._starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
        # Each ranked row's mass, negated if the row is not of the class.
        self._signed = np.where(hits, masses, -masses)[self._order]
        self._found = np.add.reduceat(self._signed.clip(0), self._starts)
        self._others = np.add.reduceat((-self._signed).clip(0), self._starts)

    @property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return float(_share_above(self._found) @ self._others / self._others.sum())

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the scores of the class and of the others."""
        gaps = np.cumsum(self._found / self._found.sum() - self._others / self._others.sum())
        return float(np.abs(gaps).max())

    @property
    def average_precision(self) -> float:
        """The mean precision over the thresholds, weighted by the recall that each adds."""
        precision = np.cumsum(self._found) / np.cumsum(self._found + self._others)
        return float(self._found @ precision / self._found.sum())

    def influences(self) -> Floats:
        """Give each row's influence on the AUC (DeLong et al. 1988). Their weighted mean is 0.

        The AUC varies from sample to sample as that mean would.
        """
        auc = self.auc
        total = self.scored.masses.sum()
        of_hits = (1 - _share_above(self._others) - auc) * (total / self._found.sum())
        of_others = (_share_above(self._found) - auc) * (total / self._others.sum())
        sizes = np.diff(self._starts, append=len(self._order))
        influences = np.empty(len(self._order))
        influences[self._order] = np.where(
            self._signed > 0, of_hits.repeat(sizes), of_others.repeat(sizes)
        )
        return influences

    def auc_by_group(self, groups: Ints, n_groups: int) -> Floats:
        """Give the AUC within each group of the rows, or NaN for a group that lacks a class."""
        sums = np.zeros((4, n_groups))
        bounds = np.append(self._starts, len(self._order))
        expect(len(groups))
        run(_count_ordered_pairs, bounds, groups[self._order], self._signed, sums)
        found, others, pairs, _ = sums
        return np.divide(
            pairs, found * others, out=np.full(n_groups, np.nan), where=found * others > 0
        )


@kernel
def _count_ordered_pairs(bounds: Ints, groups: Ints, signed: Floats, sums: Floats) -> None:
    """Sum, for each group, the weight of the pairs in which the row of the class ranks higher.

    The rows are ranked, and those between two ``bounds`` tie, which counts half. The rows of
    ``sums`` are the weight of the class, of the others and of the pairs, and of the class in a tie.
    """
    for level in range(len(bounds) - 1):
        for row in range(bounds[level], bounds[level + 1]):
            sums[3, groups[row]] += max(signed[row], 0.0)
        for row in range(bounds[level], bounds[level + 1]):
            group = groups[row]
            other = max(-signed[row], 0.0)
            sums[1, group] += other
            sums[2, group] += other * (sums[0, group] + sums[3, group] / 2)
        for row in range(bounds[level], bounds[level + 1]):
            sums[0, groups[row]] += sums[3, groups[row]]
            sums[3, groups[row]] = 0.0


def _share_above(weights: Floats) -> Floats:
    """Give the share of the weight that comes before each level, counting half of its own."""
    return (np.cumsum(weights) - weights / 2) / weights.sum()


def gains_table(scored: Scored) -> pa.Table:
    """Cut the ranked rows into tenths. Tied rows across a cut share their hits in proportion."""
    thresholds, rows, found = _cumulative(scored)
    n_rows = round(rows[-1])
    edges = np.unique(np.arange(11) * n_rows // 10)
    expected = np.append(0, np.cumsum(thresholds * np.diff(rows)))
    sizes = np.diff(edges)
    captured = np.interp(edges, rows, found)
    share = edges[1:] / n_rows
    gain = captured[1:] / captured[-1]
    rate = np.diff(captured) / sizes
    lowest = np.searchsorted(rows, edges[1:] - 1e-6).clip(1, len(thresholds)) - 1
    return pa.table(
        {
            "tenth": np.arange(1, len(edges)),
            "rows": sizes,
            "positives": np.diff(captured),
            "min_probability": thresholds[lowest],
            "mean_probability": np.diff(np.interp(edges, rows, expected)) / sizes,
            "rate": rate,
            "lift": rate / (found[-1] / n_rows),
            "share": share,
            "gain": gain,
            "cumulative_lift": gain / share,
        }
    )


def gains_text(gains: pa.Table) -> list[list[str]]:
    """Give the cells of a gains table as they are shown, under a row of headings."""
    shown = {
        "tenth": ("tenth", "d"),
        "rows": ("rows", ","),
        "min_probability": ("probability from", ".1%"),
        "mean_probability": ("predicted rate", ".1%"),
        "rate": ("actual rate", ".1%"),
        "lift": ("lift", ".2f"),
        "gain": ("gain", ".1%"),
        "cumulative_lift": ("cumulative lift", ".2f"),
    }
    return [[heading for heading, _ in shown.values()]] + [
        [format(row[name], style) for name, (_, style) in shown.items()]
        for row in gains.to_pylist()
    ]


def curves_of(name: str, scored: Scored) -> Curves:
    """Give the points of the ROC, precision-recall, calibration and gains curves of one class."""
    (_, rows, found), tenths = _cumulative(scored), gains_table(scored)
    recall = found / found[-1]
    precision = found[1:] / rows[1:]
    return Curves(
        name=name,
        rate=float(found[-1] / rows[-1]),
        roc=((rows - found) / (rows[-1] - found[-1]), recall),
        precision_recall=(recall, np.append(precision[0], precision)),
        calibration=(tenths["mean_probability"].to_numpy(), tenths["rate"].to_numpy()),
        gains=(rows / rows[-1], recall),
    )
