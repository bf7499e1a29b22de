"""Making the held-out predictions that are scored, by cross-validation or on new rows."""

import time as clock
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.progress import task
from hedgerow.codebook import Training
from hedgerow.codebook.frames.cells import library_of
from hedgerow.codebook.subset import Subset, subset_of
from hedgerow.codebook.target import target_cells
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.losses import SQUARED
from hedgerow.core.metadata import Metadata, read_training
from hedgerow.core.model import Model, Predictions
from hedgerow.errors import DataError, HedgerowError, count, notify, quietly
from hedgerow.evaluation import splits
from hedgerow.evaluation.measures import measure_classes, measure_numbers
from hedgerow.evaluation.observations import Observations, observations_in
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.overlap import GivenRows
from hedgerow.evaluation.results import Evaluation
from hedgerow.repeats.counting import count_table, in_standard_form
from hedgerow.schema import UNSEEN


def cross_validate(
    learner: Learner, X: Any, y: Any, metadata: Metadata, cv: Any = 10, seed: int = 0
) -> Evaluation:
    """Score a learner by fitting it in each fold. See ``hedgerow.evaluate`` for the arguments."""
    return score_folds(learner, *read_folds(learner, X, y, metadata, cv, seed))


def read_observations(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Observations:
    """Read a table on parts of which the learner is to be fitted."""
    if learner.keeps_sparse and library_of(X) == "scipy":
        raise HedgerowError(
            "evaluate is not supported for neighbours on a sparse matrix. "
            "Use scikit-learn's cross_val_score."
        )
    return observations_in(read_training(learner, X, y, metadata))


def read_folds(
    learner: Learner, X: Any, y: Any, metadata: Metadata, cv: Any, seed: int
) -> tuple[Observations, splits.Splits]:
    """Read a table, and give each of its observations a fold."""
    observed = read_observations(learner, X, y, metadata)
    whole = observed.table
    sampling = observed.table.sampling
    if np.ndim(cv):
        plan = splits.given(cv, whole.frame.n_rows, whole.rows)
    elif sampling.groups is not None:
        name = whole.schema.group_column or _name_of(metadata.groups, "groups")
        n_folds = splits.check_folds(cv)
        plan = splits.by_group(sampling.groups, observed.repeats, name, n_folds, seed)
    elif sampling.times is not None:
        name = whole.schema.time_column or _name_of(metadata.time, "time")
        plan = splits.by_time(sampling.times, observed.repeats, name, splits.check_folds(cv))
    elif sampling.counts is not None:
        observed, folds = observed.divided(splits.check_folds(cv), seed)
        plan = splits.Splits(folds, f"{cv}-fold cross-validation")
    else:
        are_classes = learner.task == "classes"
        n_folds = splits.check_folds(cv)
        plan = splits.by_original(whole.labels, are_classes, n_folds, seed, observed.originals)
    return observed, plan


def _name_of(array: Any, default: str) -> str:
    name = getattr(array, "name", None)
    return name if name and isinstance(name, str) else default


def fit_part(
    learner: Learner, whole: Training, rows: Ints, may_have_copies: bool
) -> tuple[Subset, Model]:
    """Fit a learner to some of a table's rows, as if it had been given no others."""
    classes = whole.schema.classes
    if len(classes) == 2:  # among these rows the other class might be the rarer
        learner = learner.with_positive(classes[learner.positive_code(classes, whole.totals)])
    subset = subset_of(whole, rows)
    table = subset.training
    n_rows = int(table.sampling.counts_of(len(rows)).sum())
    settings = learner.for_fold(classes, subset.classes.tolist(), n_rows)
    if learner.merges_repeats:
        table = in_standard_form(table, count_table(table))
    return subset, settings.fit(table, may_have_copies=may_have_copies)


class FoldResult(NamedTuple):
    """The predictions of one fold's model for the rows that it held out."""

    classes: Ints
    """The code in the whole table of each class that the model knows."""
    predictions: Predictions
    size: tuple[int, str]


def score_folds(
    learner: Learner,
    observed: Observations,
    plan: splits.Splits,
    rival: Callable[[Training, Ints, Ints], FoldResult] | None = None,
) -> Evaluation:
    """Fit a learner once for each fold, and score its predictions for the rows held out.

    A ``rival`` fits and predicts in the learner's place, given the table and a fold's two parts.
    """
    plan = plan.minding_copies(observed.originals)

    def run_fold(table: Training, train: Ints, test: Ints) -> FoldResult:
        # A fold has copies only if the whole table has, in which case the score says so.
        subset, model = fit_part(learner, table, train, plan.originals is not None)
        predictions = model.predict(subset.encode(table, test), True, learner.n_jobs)
        return FoldResult(subset.classes, predictions, model.size)

    whole = replace(observed.table, frame=observed.table.frame.cached())
    classes = whole.schema.classes
    pairs = plan.pairs()
    tested: Ints = np.sort(np.concatenate([test for _, test in pairs]))
    predicted = np.zeros(len(tested), np.int64)
    outputs = np.zeros((len(tested), max(1, len(classes))))
    sizes = []
    moments = [clock.perf_counter()]
    with quietly(), task("Cross-validating", len(pairs)) as advance:
        for train, test in pairs:
            known, (winners, found), size = (rival or run_fold)(whole, train, test)
            positions = np.searchsorted(tested, test)
            predicted[positions] = known[winners]
            outputs[np.ix_(positions, known)] = found
            sizes.append(size)
            del found  # with many classes it is large, and the next fold needs the room
            moments.append(clock.perf_counter())
            advance(1)
    outcomes = _outcomes(learner, observed, plan, tested, Predictions(predicted, outputs))
    result = _measure(learner, outcomes, whole.totals)
    mean_size = (float(np.mean([number for number, _ in sizes])), sizes[0][1])
    return replace(result, size=mean_size, seconds=float(np.median(np.diff(moments))))


def score_fitted(fitted: Fitted, given: GivenRows) -> Evaluation:
    """Score a model as it is, on those of the rows that it was not trained on."""
    schema = fitted.schema
    overlap = given.overlap
    table = given.table
    if schema.classes and (table.labels == UNSEEN).all():
        raise DataError(
            f"{target_cells(table.frame, given.y)[0].at(int(table.rows[0]))} is not a class of "
            "this model, and nor is any other label."
        )
    observed = observations_in(given.scored_table(), given.features)
    every_row = np.arange(len(observed.repeats))
    one_fold = np.zeros(len(every_row), np.int64)
    groups = observed.table.sampling.groups
    plan = splits.Splits(one_fold, _announce_overlap(given), groups=groups)
    learner = fitted.learner
    if schema.positive is not None:
        learner = learner.with_positive(schema.classes[schema.positive])
    outcomes = _outcomes(learner, observed, plan, every_row, fitted.predict(observed.table.values))
    return replace(
        _measure(learner, outcomes, outcomes.class_totals),
        size=fitted.model.size,
        n_training_rows=overlap.n_rows if overlap else 0,
        on_training_rows=given.are_all_training,
    )


def _outcomes(
    learner: Learner,
    observed: Observations,
    plan: splits.Splits,
    tested: Ints,
    predictions: Predictions,
) -> Outcomes:
    """Put the predictions for the ``tested`` rows beside what is known of those rows."""
    table = observed.table
    method = plan.method
    if np.ptp(table.weights / observed.repeats) > 1e-9 * table.mean_weight:
        schema = table.schema
        sources = []
        are_exposures = learner.predicts_rates and learner.weight_kind == "auto"
        if schema.has_exposure or are_exposures:
            sources.append("exposure")
        if not sources or (schema.has_exposure and schema.weight_kind == "importance"):
            sources.append("the sample weights")
        method += f", weighted by {' and '.join(sources)}"
    return Outcomes(
        targets=table.labels[tested],
        predicted=predictions.classes,
        values=predictions.values,
        classes=table.schema.classes,
        method=method,
        folds=plan.folds[tested],
        rows=table.rows[tested],
        n_table_rows=table.frame.n_rows,
        n_rows=round(observed.repeats[tested].sum()),
        weights=table.weights[tested],
        repeats=observed.repeats[tested],
        counts=table.sampling.take(tested).counts,
        groups=None if plan.groups is None else plan.groups[tested],
        originals=None if observed.originals is None else observed.originals[tested],
        loss=learner.loss_function or SQUARED,
    )


def _announce_overlap(given: GivenRows) -> str:
    """Give a notice if the table holds training rows, and describe the score's method."""
    if given.overlap is None:
        return "the fitted model, on the rows given"
    if given.are_all_training:
        notify(
            "These look like rows that the model was trained on, so the score flatters it. "
            "Use new rows, or cross-validate."
        )
        return "the fitted model, on what look like its own training rows"
    notify(
        f"Of the {len(given.table.rows):,} rows given, {given.overlap.n_rows:,} look like rows "
        "that the model was trained on. A score on those flatters it, so only the others are "
        "scored."
    )
    left_out = count(given.overlap.n_rows, "row")
    return f"the fitted model, leaving out {left_out} that look like its own training rows"


def _measure(learner: Learner, outcomes: Outcomes, totals: Floats) -> Evaluation:
    """Score the outcomes. The weight of each class in ``totals`` decides which is positive."""
    classes = outcomes.classes
    if not classes:
        return measure_numbers(outcomes)
    weighting = learner.weighting(classes, outcomes.class_totals)
    if len(classes) == 2:
        positive = learner.positive_code(classes, totals)
    else:
        positive = int(np.where(totals > 0, totals, np.inf).argmin())
    return measure_classes(replace(outcomes, positive=positive), weighting)
