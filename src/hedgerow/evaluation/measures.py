"""Figures from predictions."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, Ints, plain
from hedgerow.evaluation.results import ClassEvaluation, NumberEvaluation
from hedgerow.schema import Value
from hedgerow.tasks.weights import Weighting
from hedgerow.tasks.wilson import wilson_bound

_Z95 = 1.959963984540054
_CLEAR_LEAD = 3.0
"""In standard errors. Folds share training rows, so the usual 2 would be fooled too often."""
_SMALLEST_PROBABILITY = 1e-6
_OTHER = "(other)"


class Outcomes(NamedTuple):
    """The scored rows' targets beside the predictions for them."""

    targets: Floats
    """Numbers, or codes of classes with -1 for one that the model never saw."""
    predicted: Ints
    values: Floats
    """Probabilities, or a column of predicted numbers."""
    groups: Ints | None
    method: str
    originals: Ints | None = None
    """If there are copies: for each row, a number that its copies share."""

    @property
    def draws(self) -> Ints | None:
        """Rows with the same number are one draw, and not independent evidence."""
        return self.originals if self.groups is None else self.groups

    @property
    def n_copies(self) -> int:
        return 0 if self.originals is None else len(self.originals) - len(np.unique(self.originals))


def measure_classes(
    outcomes: Outcomes, classes: tuple[Value, ...], weighting: Weighting
) -> ClassEvaluation:
    order = np.argsort(np.array(classes, object))
    ranks = np.append(np.argsort(order), len(classes))
    truth, predicted = ranks[outcomes.targets.astype(np.int64)], ranks[outcomes.predicted]
    names = [classes[position] for position in order] + [_OTHER] * bool(
        (outcomes.targets < 0).any()
    )
    width, n_rows, right = len(names), len(truth), truth == predicted
    answers = np.pad(outcomes.values[:, order], ((0, 0), (0, width - len(classes))))
    confusion = np.bincount(truth * width + predicted, minlength=width**2).reshape(width, width)
    totals, hits = confusion.sum(axis=1), confusion.diagonal()
    losses = np.pad(
        weighting.losses()[np.ix_(order, order)],
        ((0, width - len(classes)), (0, 0)),
        constant_values=1,
    )
    constant = int((totals @ losses).argmin())
    aucs = [
        _auc(answers[:, label], truth == label)
        for label in np.flatnonzero((totals > 0) & (totals < n_rows))
    ]

    def shares(of: Ints) -> dict[Value, float | None]:
        return {
            name: hit / n if n else None
            for name, hit, n in zip(names, hits.tolist(), of.tolist(), strict=True)
        }

    return ClassEvaluation(
        method=outcomes.method,
        n_rows=n_rows,
        n_copies=outcomes.n_copies,
        beats_baseline=_leads(losses[truth, constant] - losses[truth, predicted], outcomes),
        accuracy=float(right.mean()),
        interval=_wilson(float(right.mean()), _effective_rows(right, outcomes)),
        baseline=float(totals.max() / n_rows),
        baseline_class=names[int(totals.argmax())],
        log_loss=float(
            0.0 - np.log(answers[np.arange(n_rows), truth].clip(_SMALLEST_PROBABILITY)).mean()
        ),
        auc=float(np.mean(aucs)) if aucs else None,
        classes=tuple(names),
        confusion=confusion,
        precision=shares(confusion.sum(axis=0)),
        recall=shares(totals),
        cost=None if weighting.are_even else float(losses[truth, predicted].mean()),
        baseline_cost=None if weighting.are_even else float(losses[truth, constant].mean()),
    )


def measure_numbers(outcomes: Outcomes) -> NumberEvaluation:
    unit = float(np.abs(outcomes.targets).max()) or 1.0  # keeps squares finite
    truth = outcomes.targets / unit
    errors, deviations = outcomes.values[:, 0] / unit - truth, truth - truth.mean()
    return NumberEvaluation(
        method=outcomes.method,
        n_rows=len(truth),
        n_copies=outcomes.n_copies,
        beats_baseline=_leads(deviations**2 - errors**2, outcomes, paired_ranks=True),
        mae=unit * float(np.abs(errors).mean()),
        rmse=unit * math.sqrt((errors**2).mean()),
        r2=float(1 - errors @ errors / (deviations @ deviations)) if deviations.any() else None,
        baseline_mae=unit * float(np.abs(deviations).mean()),
        baseline_rmse=unit * math.sqrt((deviations**2).mean()),
    )


def _by_group(values: Floats, groups: Ints | None) -> Floats:
    return (
        values
        if groups is None
        else np.bincount(np.unique(groups, return_inverse=True)[1], values).astype(float)
    )


def _leads(savings: Floats, outcomes: Outcomes, paired_ranks: bool = False) -> bool:
    """Whether the model's savings over the baseline, row by row, are clearly above zero.

    It is McNemar's test when savings are 1, 0 or -1. A group is one draw, and so is a row with its
    copies. Squared errors are so skewed that a few rows would settle it, so their signed ranks are
    tested.
    """
    sums, groups = _by_group(savings, outcomes.draws), outcomes.groups
    if sums.sum() <= 0:
        return False
    if paired_ranks:
        sums = np.sign(sums) * _ranks(np.abs(sums))
    needed = (
        _CLEAR_LEAD if groups is None else min(_CLEAR_LEAD, max(_Z95, 0.8 * math.sqrt(len(sums))))
    )
    return bool(sums.sum() > needed * math.sqrt(sums @ sums))


def _effective_rows(right: Flags, outcomes: Outcomes) -> float:
    """Rows of one group tend to be right or wrong together, and so count for less."""
    if outcomes.draws is None:
        return len(right)
    deviations = right - right.mean()
    sums = _by_group(deviations, outcomes.draws)
    if not sums.any():
        return len(sums)
    # Originals that are copied unevenly count for less than their number.
    least = 1 if outcomes.groups is None else len(sums)
    effective = len(right) * (deviations @ deviations) / (sums @ sums)
    return float(np.clip(effective, least, len(right) - outcomes.n_copies))


def _wilson(share: float, n_rows: float) -> tuple[float, float]:
    low, high = (float(plain(wilson_bound)(share, n_rows, z)) for z in (-_Z95, _Z95))
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def _ranks(values: Floats) -> Floats:
    """From 1, with ties sharing their mean."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[positions]


def _auc(scores: Floats, positive: Flags) -> float:
    n_positive = int(positive.sum())
    return float(
        (_ranks(scores)[positive].mean() - (n_positive + 1) / 2) / (len(scores) - n_positive)
    )
