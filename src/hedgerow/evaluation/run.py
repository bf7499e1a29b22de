"""Making the predictions that are scored."""

import time as clock
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.progress import task
from hedgerow.codebook import Hints, Training, as_frame, learn
from hedgerow.codebook.cells import form_of, library_of
from hedgerow.codebook.infer import infer_column
from hedgerow.codebook.subset import subset_of
from hedgerow.codebook.target import target_cells
from hedgerow.errors import DataError, HedgerowError, count, notify, quietly, quote
from hedgerow.evaluation import splits
from hedgerow.evaluation.measures import measure_classes, measure_numbers
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.overlap import GivenRows
from hedgerow.evaluation.results import Evaluation
from hedgerow.schema import ORDERED_KINDS, UNSEEN, Kind
from hedgerow.tasks.copies import find_copies
from hedgerow.tasks.fitted import Fitted
from hedgerow.tasks.learner import Learner

_MOST_REPEATS = 1_000_000


def cross_validate(
    learner: Learner,
    X: Any,
    y: Any,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    sample_weight: Any = None,
) -> Evaluation:
    """The arguments are those of ``hedgerow.evaluate``, and the weights of ``fit``."""
    if (groups is not None) + (time is not None) + (cv is None or np.ndim(cv) > 0) > 1:
        raise HedgerowError("Give only one of groups, time, and cv=None or a fold for each row.")
    if learner.keeps_sparse and library_of(X) == "scipy":
        raise HedgerowError(
            "evaluate is not supported for neighbours on a sparse matrix. "
            "Use scikit-learn's cross_val_score."
        )
    frame, hints, are_classes = as_frame(X), learner.hints, learner.task == "classes"
    if isinstance(groups, str):
        hints = replace(
            hints, kinds={**(hints.kinds or {}), frame.names[frame.find([groups])[0]]: "ignore"}
        )
    whole = learn(frame, y, learner.task, hints, sample_weight, learner.n_jobs)
    whole = whole if hints.exposures else _with_repeats_written_out(whole)
    originals = _originals(whole.values, whole.schema.n_categories, whole.labels, are_classes)
    if np.ndim(cv):
        plan = splits.given(cv, frame.n_rows, whole.rows)
    elif groups is not None:
        plan = splits.by_group(
            *_fold_keys(whole, groups, "groups", hints), splits.check_folds(cv), seed
        )
    elif time is not None:
        plan = splits.by_time(*_fold_keys(whole, time, "time", hints), splits.check_folds(cv))
    else:
        plan = splits.by_original(
            whole.labels, are_classes, splits.check_folds(cv), seed, originals
        )
    return _score_folds(learner, whole, plan.minding_copies(originals))


def _with_repeats_written_out(whole: Training) -> Training:
    """The rows that whole weights stand for, so that a frequency table scores as they would."""
    if (
        (whole.weights == 1).all()
        or (whole.weights % 1).any()
        or whole.weights.sum() > _MOST_REPEATS
    ):
        return whole
    rows = np.arange(len(whole.weights)).repeat(whole.weights.astype(np.int64))
    written = subset_of(whole, rows).training
    return replace(written, weights=np.ones(len(rows)), total_weight=float(len(rows)))


def _originals(
    values: Floats, n_categories: Ints, targets: Floats, are_classes: bool
) -> Ints | None:
    copies = find_copies(values, n_categories, targets, are_classes)
    return None if copies is None else copies.originals()


def _fold_keys(whole: Training, given: Any, role: str, hints: Hints) -> tuple[Floats, str]:
    cells = target_cells(whole.frame, given)[0].take(whole.rows)
    cells = replace(cells, name=role) if cells.name == "y" else cells
    codes = np.empty(len(whole.rows))
    kind: Kind | None = (
        "category" if role == "groups" else "number" if form_of(cells) == "number" else None
    )
    found = infer_column(cells, kind, hints, None, codes)
    if role == "time" and found.column.kind not in ORDERED_KINDS:
        raise DataError(
            f"Folds by time need dates or numbers, which {quote(cells.name)} does not hold."
        )
    if found.doubt:
        raise found.doubt
    if found.column.gaps:
        row = 0 if found.column.kind == "ignore" else int(np.isnan(codes).argmax())
        raise DataError(
            f"Column {quote(cells.name)} has a missing value in row {cells.row_numbers[row]}, "
            "so that row has no fold. Fill it or drop the row."
        )
    return codes, cells.name


def _score_folds(learner: Learner, whole: Training, plan: splits.Splits) -> Evaluation:
    classes, pairs = whole.schema.classes, plan.pairs()
    whole = replace(whole, frame=whole.frame.cached())
    if len(classes) == 2:  # in a fold the other class might be the rarer
        learner = learner.with_positive(classes[learner.positive_code(classes, whole.totals)])
    predicted = np.zeros(len(whole.labels), np.int64)
    answers = np.zeros((len(whole.labels), max(1, len(classes))))
    is_weighted = bool((whole.weights != 1).any())
    sizes, moments = [], [clock.perf_counter()]
    with quietly(), task("Cross-validating", len(pairs)) as advance:
        for train, test in pairs:
            subset = subset_of(whole, train)
            settings = learner.for_fold(classes, subset.classes.tolist(), len(train))
            # A fold has copies only if the whole table has, in which case the score says so.
            model = settings.fit(subset.training, is_weighted or plan.originals is not None)
            winners, found = model.predict(subset.encode(whole, test), True, learner.n_jobs)
            predicted[test], answers[np.ix_(test, subset.classes)] = subset.classes[winners], found
            sizes.append(model.size)
            moments.append(clock.perf_counter())
            advance(1)
    tested: Ints = np.sort(np.concatenate([test for _, test in pairs]))
    groups, originals = (
        None if ids is None else ids[tested] for ids in (plan.groups, plan.originals)
    )
    outcomes = Outcomes(
        targets=whole.labels[tested],
        predicted=predicted[tested],
        values=answers[tested],
        classes=classes,
        method=plan.method + _of_weights(learner, "trained with the weights and ") * is_weighted,
        folds=plan.folds[tested],
        rows=whole.rows[tested],
        n_table_rows=whole.frame.n_rows,
        groups=groups,
        originals=originals,
        weights=whole.weights[tested] if is_weighted else None,
    )
    result = _measure(learner, outcomes, _class_totals(whole.labels, len(classes)))
    size = (float(np.mean([number for number, _ in sizes])), sizes[0][1])
    return replace(result, size=size, seconds=float(np.median(np.diff(moments))))


def score_fitted(fitted: Fitted, given: GivenRows) -> Evaluation:
    """Score a model as it is, on those of the rows that it was not trained on."""
    schema, overlap, scored = fitted.schema, given.overlap, given.scored
    if schema.classes and (given.targets == UNSEEN).all():
        raise DataError(
            f"{target_cells(given.frame, given.y)[0].at(int(given.rows[0]))} is not a class of "
            "this model, and nor is any other label."
        )
    values, targets, features = (
        given.values.take(scored, axis=1),
        given.targets[scored],
        list(given.features),
    )
    originals = _originals(
        values[features], schema.n_categories[features], targets, bool(schema.classes)
    )
    is_weighted = bool((given.weights != 1).any())
    outcomes = Outcomes(
        targets,
        *fitted.predict(values),
        classes=schema.classes,
        method=_announce_overlap(given) + _of_weights(fitted.learner, "") * is_weighted,
        folds=np.zeros(len(scored), np.int64),
        rows=given.rows[scored],
        n_table_rows=given.frame.n_rows,
        originals=originals,
        weights=given.weights[scored] if is_weighted else None,
    )
    learner = fitted.learner
    if schema.positive is not None:
        learner = learner.with_positive(schema.classes[schema.positive])
    result = _measure(learner, outcomes, _class_totals(given.targets, len(schema.classes)))
    return replace(
        result,
        size=fitted.model.size,
        n_training_rows=overlap.n_rows if overlap else 0,
        on_training_rows=given.are_all_training,
    )


def _of_weights(learner: Learner, trained: str) -> str:
    """How the sample weights bear on a score, as the end of its method."""
    if learner.task == "classes":
        return f", {trained}scored without {'them' if trained else 'the weights'}"
    return f", weighted by {'exposure' if learner.hints.exposures else 'the sample weights'}"


def _announce_overlap(given: GivenRows) -> str:
    """Give a notice of any training rows, and say what is scored."""
    if given.overlap is None:
        return "the fitted model, on the rows given"
    if given.are_all_training:
        notify(
            f"These {len(given.rows):,} look like rows that the model was trained on, so the score "
            "flatters it. Use new rows, or cross-validate."
        )
        return "the fitted model, on what look like its own training rows"
    about, sample = ("", "") if given.overlap.is_exact else ("about ", "a sample of ")
    notify(
        f"Of the {len(given.rows):,} rows given, {about}{given.overlap.n_rows:,} look like rows "
        f"that the model was trained on. A score on those flatters it, so only {sample}the others "
        "are scored."
    )
    left_out = count(given.overlap.n_rows, "row")
    return f"the fitted model, leaving out {about}{left_out} that look like its own training rows"


def _class_totals(targets: Floats, n_classes: int) -> Floats:
    return np.array([np.count_nonzero(targets == code) for code in range(n_classes)], float)


def _measure(learner: Learner, outcomes: Outcomes, totals: Floats) -> Evaluation:
    """Score the outcomes. The rows of each class in ``totals`` decide which is positive."""
    classes = outcomes.classes
    if not classes:
        return measure_numbers(outcomes._replace(are_rates=learner.hints.exposures))
    weighting = learner.weighting(classes, _class_totals(outcomes.targets, len(classes)))
    positive = learner.positive_code(classes, totals) if len(classes) == 2 else None
    return measure_classes(outcomes, weighting, positive)
