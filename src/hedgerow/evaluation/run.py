"""Making the predictions that are scored."""

import time as clock
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from hedgerow._jit import Floats, Ints
from hedgerow._progress import task
from hedgerow.codebook import Frame, Hints, Training, as_frame, learn
from hedgerow.codebook.frame import form_of
from hedgerow.codebook.infer import infer_column
from hedgerow.codebook.ordered import ambiguity
from hedgerow.codebook.spelling import Lookup
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.errors import DataError, HedgerowError, notify, quietly, quote
from hedgerow.estimators import Classifier, Estimator
from hedgerow.evaluation import splits
from hedgerow.evaluation.measures import Predictions, measure_classes, measure_numbers
from hedgerow.evaluation.results import Evaluation
from hedgerow.schema import UNSEEN, Kind, fingerprint_of
from hedgerow.stakes import restricted, stakes_for


def evaluate(
    model: Estimator,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
) -> Evaluation:
    """Score a model on rows that it has not seen. Print the result to read it.

    Each fold fits a fresh copy, so all tuning and encoding happen inside the fold.

    Parameters
    ----------
    model
        A hedgerow estimator. It is not changed.
    X, y
        As for ``fit``.
    cv
        The number of folds, or each row's fold. None scores a fitted model as it is.
    groups
        A column's name, or a value for each row. Rows of one group are held out together, and
        the column is not given to the model.
    time
        A column's name, or a date or number for each row. Each period is predicted from the
        rows before it.
    seed
        For shuffling the rows into folds.

    Examples
    --------
    >>> import hedgerow as hr
    >>> result = hr.evaluate(hr.C45Classifier(), hr.load_example("penguins"), "species")
    >>> result.accuracy > 0.9 > result.baseline, result.beats_baseline
    (True, True)
    """
    if not isinstance(model, Estimator):
        raise HedgerowError(f"evaluate takes a hedgerow estimator, not {quote(model)}.")
    frame = as_frame(X)
    if (groups is not None) + (time is not None) + (cv is None or np.ndim(cv) > 0) > 1:
        raise HedgerowError("Give only one of groups, time, and cv=None or a fold for each row.")
    if cv is None:
        return _score_fitted(model, frame, y)
    model._check_parameters()
    hints, are_classes = model._hints(), isinstance(model, Classifier)
    if isinstance(groups, str):
        hints = replace(
            hints, kinds={**(hints.kinds or {}), frame.names[frame.find([groups])[0]]: "ignore"}
        )
    whole = learn(frame, y, "classes" if are_classes else "numbers", hints, None, model.n_jobs)
    if np.ndim(cv):
        plan = splits.given(cv, frame.n_rows, whole.rows)
    elif groups is not None:
        plan = splits.by_group(
            *_fold_keys(whole, groups, "groups", hints), splits.check_folds(cv), seed
        )
    elif time is not None:
        plan = splits.by_time(*_fold_keys(whole, time, "time", hints), splits.check_folds(cv))
    else:
        plan = splits.stratified(whole.labels, are_classes, splits.check_folds(cv), seed)
    return _cross_validate(model, whole, y, plan)


def _fold_keys(whole: Training, given: Any, role: str, hints: Hints) -> tuple[Floats, str]:
    cells = target_cells(whole.frame, given)[0].take(whole.rows)
    cells = replace(cells, name=role) if cells.name == "y" else cells
    codes = np.empty(len(whole.rows))
    kind: Kind | None = (
        "category" if role == "groups" else "number" if form_of(cells) == "number" else None
    )
    found = infer_column(cells, kind, hints, hints.date_order, codes)
    if role == "time" and found.column.kind not in ("number", "date"):
        raise DataError(
            f"Folds by time need dates or numbers, which {quote(cells.name)} does not hold."
        )
    if found.column.kind == "date" and found.doubtful_row is not None and not hints.date_order:
        raise ambiguity(cells, "date", found.doubtful_row)
    if found.column.gaps:
        row = 0 if found.column.kind == "ignore" else int(np.isnan(codes).argmax())
        raise DataError(
            f"Column {quote(cells.name)} has a gap in row {cells.row_numbers[row]}, so that row "
            "has no fold. Fill it or drop the row."
        )
    return codes, cells.name


def _settled(model: Estimator, whole: Training) -> dict[str, Any]:
    """Parameters that read a fold's columns as the whole table's were. The target plays no part."""
    schema = whole.schema
    kinds = {whole.frame.names[place]: "ignore" for place in range(len(whole.frame.names))}
    kinds |= {column.name: column.kind for column in schema.columns}

    def style_of(kind: Kind) -> str | None:
        styles = {column.style for column in schema.columns if column.kind == kind} - {None}
        return styles.pop() if len(styles) == 1 else None

    return {
        "kinds": kinds | ({} if "y" in kinds else {"y": "category"}),
        "decimal": model.decimal or style_of("number"),
        "date_order": model.date_order or style_of("date"),
        "strict": False,
    }


def _cross_validate(model: Estimator, whole: Training, y: Any, plan: splits.Splits) -> Evaluation:
    schema, pairs, settings = whole.schema, plan.pairs(), _settled(model, whole)
    assert schema.target
    labels: Any = whole.labels
    if isinstance(model, Classifier):
        cells, codes = target_cells(whole.frame, y)[0], whole.labels.astype(np.int64)
        declared = form_of(cells) == "declared"
        labels = (
            cells.data.take(whole.rows)
            if declared
            else np.array(schema.classes, schema.target.dtype)[codes]
        )
    lookup, frame = Lookup(schema.classes), whole.frame.cached()
    said = np.zeros(len(labels), np.int64)
    answers = np.zeros((len(labels), max(1, len(schema.classes))))
    sizes, moments = [], [clock.perf_counter()]
    with quietly(), task("Cross-validating", len(pairs)) as advance:
        for train, test in pairs:
            if isinstance(model, Classifier):
                settings |= restricted(
                    model.class_weight,
                    model.costs,
                    schema.classes,
                    np.unique(codes[train]).tolist(),
                )
            fitted = clone(model).set_params(**settings)
            if isinstance(getattr(model, "k", None), int | np.integer):
                fitted.k = min(fitted.k, len(train))
            fitted.fit(frame.take(whole.rows[train]), labels.take(train))
            winners, found = fitted._answer(fitted._encode(frame.take(whole.rows[test])), True)
            places = np.array(
                [lookup.code(label, frozenset()) for label in fitted._model.schema.classes] or [0],
                np.int64,
            )
            said[test], answers[np.ix_(test, places)] = places[winners], found
            sizes.append(fitted._size())
            moments.append(clock.perf_counter())
            advance(1)
    tested: Ints = np.sort(np.concatenate([test for _, test in pairs]))
    groups = None if plan.groups is None else plan.groups[tested]
    predictions = Predictions(
        whole.labels[tested], said[tested], answers[tested], groups, plan.method
    )
    result = _measure(model, schema.classes, predictions)
    size = (float(np.mean([number for number, _ in sizes])), sizes[0][1])
    return replace(result, size=size, seconds=float(np.median(np.diff(moments))))


def _score_fitted(model: Estimator, frame: Frame, y: Any) -> Evaluation:
    values, targets, _ = model._labelled(frame, y)
    target = model._model.schema.target
    if (
        target.classes
        and (
            unseen := encode_target(target, (cells := target_cells(frame, y)[0]), model._hints())
            == UNSEEN
        ).all()
    ):
        raise DataError(
            f"{cells.at(int(unseen.argmax()))} is not a class of this model, "
            "and nor is any other label."
        )
    said, answers = model._answer(values, True)
    method = "the fitted model, on the rows given"
    if looks_like_training(model._model, values, targets):
        method = "the fitted model, on what look like its own training rows"
        notify(
            "These look like the rows that the model was trained on, so the score flatters it. "
            "Use new rows, or cross-validate."
        )
    predictions = Predictions(targets, said, answers, None, method)
    return replace(_measure(model, target.classes, predictions), size=model._size())


def looks_like_training(model: Any, values: Floats, targets: Floats) -> bool:
    columns = ((model.schema.features[line], values[line]) for line in model.used)
    same_ranges = all(
        column.high is None or column.high == np.fmax.reduce(codes) for column, codes in columns
    )
    return same_ranges and fingerprint_of(targets) == model.schema.fingerprint


def _measure(model: Estimator, classes: tuple[Any, ...], predictions: Predictions) -> Evaluation:
    if not isinstance(model, Classifier):
        return measure_numbers(predictions)
    known = predictions.targets[predictions.targets >= 0].astype(np.int64)
    totals = np.bincount(known, minlength=len(classes)).astype(float)
    return measure_classes(
        predictions, classes, stakes_for(model.class_weight, model.costs, classes, totals)
    )
