"""Computing the scores and the verdict from held-out predictions."""

import math
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.losses import SQUARED
from hedgerow.core.weights import Weighting
from hedgerow.evaluation.class_results import ClassEvaluation
from hedgerow.evaluation.number_results import NumberEvaluation
from hedgerow.evaluation.outcomes import Measure, Outcomes
from hedgerow.evaluation.ranking import Roc
from hedgerow.evaluation.significance import (
    accuracy_interval,
    auc_interval,
    follows_targets,
    leads,
    ranks_above_chance,
    saves_much,
    trails,
)
from hedgerow.schema import Value

_SMALLEST_PROBABILITY = 1e-6
_OTHER = "(other)"


def measure_classes(outcomes: Outcomes, weighting: Weighting) -> ClassEvaluation:
    """Score a classifier."""
    classes, order, present = outcomes.classes, outcomes.class_order, outcomes.present
    positive = outcomes.positive if len(classes) == 2 else None
    ranks = np.append(np.argsort(order), len(classes))
    truth = ranks[outcomes.targets.astype(np.int64)]
    predicted = ranks[outcomes.predicted]
    names = [classes[position] for position in order]
    if (outcomes.targets < 0).any():
        names.append(_OTHER)
    width = len(names)
    n_rows = outcomes.n_rows
    masses = outcomes.masses
    right = truth == predicted
    confusion = np.bincount(truth * width + predicted, masses, width**2).reshape(width, width)
    totals = confusion.sum(axis=1)
    hits = confusion.diagonal()
    losses = np.pad(
        weighting.losses()[np.ix_(order, order)],
        ((0, width - len(classes)), (0, 0)),
        constant_values=1,
    )
    constant = int((totals @ losses).argmin())
    outputs = outcomes.values
    codes = outcomes.targets.astype(np.int64)
    of_truth = np.where(codes >= 0, outputs[np.arange(len(codes)), codes], 0)
    log_losses = 0.0 - np.log(of_truth.clip(_SMALLEST_PROBABILITY))
    prior_losses = 0.0 - np.log(totals[truth] / totals.sum())
    squared_errors = np.einsum("rc,rc->r", outputs, outputs) - 2 * of_truth + 1

    def mean(figures: Any) -> float:
        return float(np.average(figures, weights=masses))

    skill = 1 - mean(log_losses) / mean(prior_losses) if prior_losses.any() else None
    label: Measure = "accuracy" if weighting.are_even else "cost"
    savings = losses[truth, constant] - losses[truth, predicted]
    can_rank = ranks_above_chance(prior_losses - log_losses, outcomes)
    loses_labels = leads(-savings, outcomes)
    better_by: Measure | None = None
    if leads(savings, outcomes):
        better_by = label
    elif can_rank and (not loses_labels or (skill or 0) > 0):  # a low cut-off gives up accuracy
        better_by = "AUC"
    elif saves_much(log_losses, prior_losses, outcomes):  # as when folds are too small to rank in
        better_by = "log-loss"
    loses_probabilities = skill is not None and trails(log_losses, prior_losses, outcomes)

    def shares(of: Floats) -> dict[Value, float | None]:
        return {
            name: hit / n if n else None
            for name, hit, n in zip(names, hits.tolist(), of.tolist(), strict=True)
        }

    roc = outcomes.roc
    specificity = None
    if positive is not None:
        is_negative = outcomes.targets != positive
        if is_negative.any():
            is_passed = outcomes.predicted[is_negative] != positive
            specificity = float(np.average(is_passed, weights=masses[is_negative]))
    auc = None
    if roc:
        auc = roc.auc
    elif present:
        auc = float(np.mean([Roc(outcomes.against_rest(code)).auc for code in present]))
    return ClassEvaluation(
        _outcomes=outcomes,
        method=outcomes.method,
        n_rows=n_rows,
        n_copies=outcomes.n_copies,
        beats_baseline=better_by is not None,
        better_by=better_by,
        worse_by=label if loses_labels else "log-loss" if loses_probabilities else None,
        ranks_above_chance=can_rank,
        accuracy=mean(right),
        interval=accuracy_interval(right, outcomes),
        baseline=float(totals.max() / totals.sum()),
        baseline_class=names[int(totals.argmax())],
        log_loss=mean(log_losses),
        skill=skill,
        brier=mean(squared_errors) / (2 if len(classes) == 2 else 1),
        auc=auc,
        auc_interval=auc_interval(roc, outcomes) if roc else None,
        gini=2 * roc.auc - 1 if roc else None,
        ks=roc.ks if roc else None,
        specificity=specificity,
        positive=None if positive is None else classes[positive],
        average_precision=roc.average_precision if roc else None,
        classes=tuple(names),
        confusion=confusion if (masses % 1).any() else confusion.astype(np.int64),
        precision=shares(confusion.sum(axis=0)),
        recall=shares(totals),
        cost=None if weighting.are_even else mean(losses[truth, predicted]),
        baseline_cost=None if weighting.are_even else mean(losses[truth, constant]),
    )


def measure_numbers(outcomes: Outcomes) -> NumberEvaluation:
    """Score a regressor."""
    unit = outcomes.unit
    truth = outcomes.targets / unit
    predicted = outcomes.values[:, 0] / unit
    shares = outcomes.shares
    mean = np.average(truth, weights=shares) if np.ptp(truth) else truth[0]
    errors = predicted - truth
    deviations = truth - mean
    square = float(shares @ errors**2)
    baseline_square = float(shares @ deviations**2)
    loss = outcomes.scoring_loss
    measure = outcomes.main_measure
    losses = loss.deviance(truth, predicted)
    baseline_losses = loss.deviance(truth, np.full(len(truth), mean))

    def deviance(by_row: Floats) -> float | None:
        """The mean deviance in the target's own unit, unless the RMSE already gives it."""
        return None if loss == SQUARED else outcomes.loss_figure(float(shares @ by_row))

    is_better = saves_much(losses, baseline_losses, outcomes) or follows_targets(
        predicted, truth, baseline_losses - losses, outcomes
    )
    is_worse = trails(losses, baseline_losses, outcomes)
    return NumberEvaluation(
        _outcomes=outcomes,
        method=outcomes.method,
        n_rows=outcomes.n_rows,
        n_copies=outcomes.n_copies,
        beats_baseline=is_better,
        better_by=measure if is_better else None,
        worse_by=measure if is_worse and deviations.any() else None,
        mae=unit * float(shares @ np.abs(errors)),
        rmse=unit * math.sqrt(square),
        r2=1 - square / baseline_square if baseline_square else None,
        baseline_mae=unit * float(shares @ np.abs(deviations)),
        baseline_rmse=unit * math.sqrt(baseline_square),
        deviance=deviance(losses),
        baseline_deviance=deviance(baseline_losses),
    )
