"""Reading the target as classes or numbers, for training and for evaluation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow.codebook import value_labels
from hedgerow.codebook.categories import find_categories
from hedgerow.codebook.frames.cells import Cells, as_data, form_of, library_of, seconds_of
from hedgerow.codebook.frames.distinct import distinct_of
from hedgerow.codebook.frames.frame import Frame
from hedgerow.codebook.frames.labels import holds_only_text, label_type, labels_as_given
from hedgerow.codebook.frames.streams import is_stream, read_column_stream
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.infer import column_unit
from hedgerow.codebook.parse import ordered
from hedgerow.codebook.parse.spellings import MISSING_MARKERS, Lookup, fold, na_is_a_code
from hedgerow.codebook.parse.styles import Known
from hedgerow.errors import DataError, count, notify, quote, quote_some
from hedgerow.io.cells import EXACT_INTEGERS, as_text, as_unambiguous_text, is_missing
from hedgerow.schema import CATEGORICAL_KINDS, UNSEEN, Kind, Label, Target

_MANY_CLASSES = 20  # More distinct numbers than this suggest a regression target.
_USE_CLASSIFIER = "Classes need a classifier."


def target_cells(frame: Frame, y: Any) -> tuple[Cells, int | None]:
    """The target's cells, and their position in the table if ``y`` names a column."""
    if y is None:
        raise DataError("This model requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        position = frame.find([y], "target column")[0]
        cells = frame.column(position)
        return _with_source(cells, frame.fetch(position)), position
    name = getattr(y, "name", None)
    if is_stream(y):
        y = read_column_stream(y)
    if not library_of(y) or len(getattr(y, "shape", ())) > 1:
        array = np.asarray(y, object if isinstance(y, list | tuple) else None)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise DataError(
                f"y should be a 1d array or a column's name, not of shape {array.shape}."
            )
        y = array
    if len(y) != frame.n_rows:
        raise DataError(f"The table has {count(frame.n_rows, 'row')}, but y has {len(y):,}.")
    name = name if isinstance(name, str) and name else "y"
    return _with_source(Cells(name, as_data(y, name), frame.row_numbers, exact=True), y), None


def _with_source(cells: Cells, source: Any) -> Cells:
    is_float32 = isinstance(cells.data, np.ndarray) and getattr(source, "dtype", None) == "float32"
    return replace(cells, data=np.asarray(source) if is_float32 else cells.data, source=source)


def read_numbers(cells: Cells, hints: Hints, advice: str = _USE_CLASSIFIER) -> NDArray[np.float64]:
    """Read a regression target or weights as floats. Durations become seconds."""
    return read_amounts(cells, hints.for_column(cells.name), advice=advice)[0]


def read_amounts(
    cells: Cells, hints: Hints, unit: str = "", advice: str = _USE_CLASSIFIER
) -> tuple[NDArray[np.float64], str]:
    """Read a column's numbers and its unit, such as $ or kg. A given ``unit`` rules out others."""
    if form_of(cells) == "duration":
        return seconds_of(cells.data), ""
    kind: Kind = "number"
    known = Known(unit=unit)
    values = np.empty(len(cells.data))
    if not unit and spells_durations(cells, hints):
        # A target keeps no style, so 12:30 is ambiguous, as it is in new rows.
        kind = "duration"
        known = Known(training_range=(-np.inf, np.inf))
    reading = ordered.read_with_any_unit(cells, kind, hints, known, values)
    if reading.unreadable is not None and not unit and np.isnan(values).all():
        raise DataError(f"Column {quote(cells.name)} holds no numbers. {advice}")
    ordered.refuse_unreadable(cells, kind, hints, reading, training=False)
    if error := ordered.ambiguity_error(cells, kind, reading):
        raise error
    ordered.refuse_infinity(cells, values)
    if notice := reading.skipped_notice():
        notify(f"Column {quote(cells.name)}: {notice}.")
    return values, reading.parsed.unit


def spells_durations(cells: Cells, hints: Hints) -> bool:
    """Whether a numeric target is text such as 2h 30m, which is read as seconds."""
    if form_of(cells) != "text":
        return False
    kind = _kind_given(cells.name, hints) or ordered.guess_kind(cells, hints)
    return kind in ("time", "duration")


def _kind_given(name: str, hints: Hints) -> Kind | None:
    kinds = (hints.kinds or {}).items()
    return next((kind for key, kind in kinds if fold(str(key)) == fold(name)), None)


def find_classes(
    cells: Cells, hints: Hints, kind: Kind | None, counted: NDArray[np.bool_] | None
) -> tuple[Target, NDArray[np.float64]]:
    """Find a classification target's classes, and encode each row's label.

    ``counted`` marks the rows of positive weight. A categorical ``kind`` makes classes even of
    continuous values.
    """
    forced = kind in CATEGORICAL_KINDS
    exact = cells.exact or kind == "exact"
    hints = value_labels.with_both_forms(cells, hints.for_column(cells.name))
    if cells.delimiter is not None and not forced:
        cells = _numbers_if_plain(cells, hints)
    form = form_of(cells)
    distinct = distinct_of(cells)
    if form == "text" and exact:
        _refuse_colliding_labels(cells)
    if form == "number" and not forced:
        _refuse_continuous(cells, distinct.values.to_numpy(zero_copy_only=False))
    if len(distinct.values) > limits.CATEGORIES:
        raise _too_many(cells, len(distinct.values))
    found = find_categories(distinct, form, hints.markers, exact, trim=cells.delimiter is not None)

    # A declared class may never occur.
    class_codes = [
        int(code) if size and code >= 0 else None
        for code, size in zip(found.codes.tolist(), distinct.counts.tolist(), strict=True)
    ]
    occurring = sorted({code for code in class_codes if code is not None})
    if len(occurring) > limits.CLASSES:
        raise _too_many(cells, len(occurring))
    codes = np.empty(len(cells.data))
    renumbered = {old: new for new, old in enumerate(occurring)}
    distinct.expand([np.nan if code is None else renumbered[code] for code in class_codes], codes)
    classes = tuple(found.values[code] for code in occurring)
    if classes and isinstance(classes[0], str) and not holds_only_text(cells):
        rows = distinct.example_rows()[list(map(class_codes.index, occurring))]
        classes = labels_as_given(cells, rows.tolist()) or classes

    notices = found.notices
    if cells.exact and kind is None:
        notices += _marker_class_notices(classes)
    for notice in notices:
        notify(f"Target {quote(cells.name)}: {notice}.")
    if form != "number" and len(classes) > max(_MANY_CLASSES, cells.count() / 2):
        notify(
            f"The target {quote(cells.name)} has {len(classes):,} classes, most with one row. "
            "Is it the right column?"
        )
    known = ~np.isnan(codes)
    weighted_classes = classes if counted is None else np.unique(codes[known & counted])
    return Target(
        cells.name,
        classes,
        len(found.values if form == "declared" else weighted_classes),
        label_type(cells, classes),
        cells.count(~known),
        notices + found.notes,
        form == "declared",
        exact=exact,
    ), codes


def _refuse_colliding_labels(cells: Cells) -> None:
    """Raise an error if labels of different types, such as 1 and "1", have the same text."""
    labels = cells.source if str(getattr(cells.source, "dtype", "")) == "object" else ()
    texts = {label for label in labels if isinstance(label, str)}
    others = (label for label in labels if not isinstance(label, str) and not is_missing(label))
    for label in others if texts else ():
        if as_unambiguous_text(label) in texts:
            raise DataError(
                f"The target {quote(cells.name)} has both {label} as {type(label).__name__} and "
                f"{quote(as_unambiguous_text(label))} as text. Give the labels one type."
            )


def _marker_class_notices(classes: tuple[Label, ...]) -> tuple[str, ...]:
    words = [label for label in classes if isinstance(label, str)]
    markers = [word for word in words if word.strip().lower() in MISSING_MARKERS]
    others = [word for word in words if word not in markers]
    if markers := [word for word in markers if word != "NA" or not na_is_a_code(word, others)]:
        return (
            f"labels given as y are taken exactly, so {quote_some(markers)} is a class. If it "
            "means a missing label, say so with missing=",
        )
    return ()


def encode_target(target: Target, cells: Cells, hints: Hints) -> NDArray[np.float64]:
    """Encode new rows' targets as in training, with ``UNSEEN`` for a class that it never saw."""
    hints = hints.for_column(cells.name if hints.given_markers.own(cells.name) else target.name)
    if not target.classes:
        return read_amounts(cells, hints, target.unit)[0]
    hints = value_labels.with_both_forms(cells, hints)
    cells = value_labels.as_trained(cells, target.classes)
    lookup = Lookup(target.classes)
    distinct = distinct_of(cells)
    found = []
    as_given = cells.exact or _kind_given(target.name, hints) == "exact"
    for label in distinct.as_list():
        code, loosely = (np.nan, False) if label is None else lookup.match(label, hints.markers)
        match = target.classes[int(code)] if code >= 0 else None
        both_text = isinstance(label, str) and isinstance(match, str | bytes)
        if as_given and target.exact and both_text and label != as_text(match):
            code = UNSEEN
            notify(
                f"Target {quote(cells.name)}: labels are taken exactly, so {quote(label)} is not "
                f"the class {quote(match)}."
            )
        elif loosely:
            notify(
                f"Target {quote(cells.name)}: {quote(label)} is taken for the class {quote(match)}."
            )
        taken = as_given and label and as_text(label).strip().lower() not in hints.markers
        found.append(UNSEEN if taken and np.isnan(code) else code)
    codes = np.empty(len(cells.data))
    distinct.expand(found, codes)
    return codes


def _guess_kind(cells: Cells, hints: Hints) -> Kind:
    """Guess the kind of a text target, by the rules for a feature."""
    kind = ordered.guess_kind(cells, hints)
    return "number" if kind == "category" and column_unit(distinct_of(cells), hints) else kind


def _numbers_if_plain(cells: Cells, hints: Hints) -> Cells:
    """Convert labels from a text file to numbers if all are plain numbers, or else keep them."""
    if form_of(cells) != "text" or _guess_kind(cells, hints) != "number":
        return cells
    values = np.empty(len(cells.data))
    reading = ordered.read_with_any_unit(cells, "number", hints, Known(), values)
    if reading.unreadable is not None or reading.leading_zeros:
        return cells
    known = values[~np.isnan(values)]
    if (known != np.floor(known)).any() or np.isinf(known).any():
        return replace(cells, data=values)
    are_names = reading.parsed.note and len(np.unique(known)) <= _MANY_CLASSES  # as 10% and 20%
    if are_names or (np.abs(known) > EXACT_INTEGERS).any():
        return cells
    if reading.parsed.unit:  # as classes these keep their text, which new labels have too
        _refuse_continuous(cells, np.unique(known))
        return cells
    integers = pa.array(values, from_pandas=True).cast(pa.int64())
    return replace(cells, data=pa.chunked_array([integers]))


def _refuse_continuous(cells: Cells, values: NDArray[Any]) -> None:
    values = values[~np.isnan(values)]
    if np.isinf(values).any():
        raise DataError(f"The target {quote(cells.name)} holds infinity, which is not a class.")
    fractions = values[values != np.floor(values)]
    advice = "To predict a number, use a regressor: TreeRegressor, or --model tree."
    many = len(values) > max(_MANY_CLASSES, 2 * cells.count() ** 0.5)
    scattered = many and not np.ptp(values) < 2 * len(values)  # codes of classes lie close together
    if len(fractions) or scattered:
        example = as_text(fractions[0] if len(fractions) else values[0])
        raise DataError(
            f"Unknown label type: the target {quote(cells.name)} is continuous, with "
            f"{count(len(values), 'different value')} such as {example}. {advice} If they are "
            "classes, give the target the kind 'category' with kinds= or --kind."
        )
    if many:
        notify(
            f"The target has {len(values):,} different numbers, each taken for a class. {advice}"
        )


def _too_many(cells: Cells, n_classes: int) -> DataError:
    return DataError(
        f"The target {quote(cells.name)} has {n_classes:,} classes; "
        f"the limit is {limits.CLASSES:,}."
    )


def holds_numbers(frame: Frame, name: str, hints: Hints) -> bool:
    """Whether a target column suits regression: it has fractions, many integers or durations."""
    cells = target_cells(frame, name)[0]
    hints = hints.for_column(cells.name)
    if (kind := _kind_given(cells.name, hints)) is not None:
        return kind in ("number", "duration")
    if form_of(cells) not in ("number", "text", "duration"):
        return False
    try:
        if form_of(cells) == "text":
            if _guess_kind(cells, hints) not in ("number", "duration"):
                return False
            are_few = len(distinct_of(cells).values) <= _MANY_CLASSES
            if are_few and form_of(_numbers_if_plain(cells, hints)) == "text":
                return False
        values = read_numbers(cells, hints)
    except DataError:  # many numbers with a typo are still numbers; training reports the typo
        return len(distinct_of(cells).values) > _MANY_CLASSES
    known = np.unique(values[~np.isnan(values)])
    return len(known) > _MANY_CLASSES or bool((known != np.floor(known)).any())
