"""From a user's training table to its schema and its encoded columns."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook.frames.cells import Cells, column_pool
from hedgerow.codebook.frames.frame import Frame, as_frame
from hedgerow.codebook.hints import Hints
from hedgerow.codebook.infer import Inferred, infer_column
from hedgerow.codebook.leakage import leaking_features, sampled_rows
from hedgerow.codebook.parse.styles import CELLS_PER_PROOF
from hedgerow.codebook.sampling import Sampling
from hedgerow.codebook.target import find_classes, read_amounts, read_numbers, target_cells
from hedgerow.errors import DataError, count, notify, quote, raise_together
from hedgerow.io.cells import as_text, is_missing
from hedgerow.schema import Column, Kind, Schema, Target, fingerprint_of

Task = Literal["classes", "numbers"]

_ENOUGH_PROOFS = 10  # So many cells in one style cannot all be typos.
_LEAKAGE_NOTE = "predicts the target almost perfectly: possible target leakage"


@dataclass(frozen=True)
class Training:
    """An encoded training table: its schema, and the codes, labels and weights of its rows."""

    schema: Schema
    values: NDArray[np.float64]
    """One row of codes for each of the schema's features."""
    labels: NDArray[np.float64]
    weights: NDArray[np.float64]
    rows: NDArray[np.int64]
    """The positions in the user's table of the rows that have a label and a weight."""
    total_weight: float
    """The total weight of the user's table, including the rows without a label."""
    frame: Frame
    sampling: Sampling = Sampling()  # noqa: RUF009

    def take(self, rows: NDArray[np.int64]) -> "Training":
        """Select encoded rows, which may repeat, and keep the schema."""
        return replace(
            self,
            values=self.values.take(rows, axis=1),
            labels=self.labels[rows],
            weights=self.weights[rows],
            rows=self.rows[rows],
            sampling=self.sampling.take(rows),
        )

    @cached_property
    def totals(self) -> NDArray[np.float64]:
        """The total weight of each class. It is empty for a numeric target."""
        n_classes = len(self.schema.classes)
        if not n_classes:
            return np.empty(0)
        return np.bincount(self.labels.astype(np.int64), self.weights, n_classes).astype(float)

    @property
    def mean_weight(self) -> float:
        """The mean weight of one observation. A row with a count is that many observations."""
        return float(self.weights.sum() / self.sampling.counts_of(len(self.weights)).sum())

    def identifiers(self) -> dict[str, list[str | None]]:
        """The values of each identifier column in the training rows, as text."""
        return identifiers_of(self.frame, self.schema, self.rows)


def identifiers_of(
    frame: Frame, schema: Schema, rows: NDArray[np.int64]
) -> dict[str, list[str | None]]:
    names = [column.name for column in schema.columns if column.identifier]
    columns = (frame.column(position).data.take(rows) for position in frame.find(names))
    lists = (
        data.tolist() if isinstance(data, np.ndarray) else data.to_pylist() for data in columns
    )
    return {
        name: [None if is_missing(cell) else as_text(cell) for cell in cells]
        for name, cells in zip(names, lists, strict=True)
    }


def learn(
    table: Any,
    y: Any,
    task: Task | None,
    hints: Hints,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> Training:
    """Describe and encode a table. Without a ``task`` there is no target."""
    frame = as_frame(table)
    check_size(frame.n_rows, len(frame.names))
    kinds = kinds_by_position(frame, hints, y)
    weights = read_weights(frame, sample_weight, hints)
    positions = list(range(len(frame.names)))
    weight_column = None
    if isinstance(sample_weight, str):
        (weight_position,) = frame.find([sample_weight])
        kinds[weight_position] = "ignore"
        weight_column = frame.names[weight_position]
    target = None
    labels = np.zeros(frame.n_rows)
    if task:
        target, labels, position = read_target(frame, y, task, hints, kinds, weights)
        positions = [other for other in positions if other != position]
        if not positions:
            raise DataError(f"The table has no column but the target, {quote(target.name)}.")
    kept = ~np.isnan(labels) & (weights > 0)
    rows = np.flatnonzero(kept)
    if target:
        check_labelled(target, len(rows))
    total_weight = float(weights.sum())
    subset = None if kept.all() else rows
    if subset is not None:
        labels, weights = labels[rows], weights[rows]

    with column_pool(n_jobs, len(rows), len(positions)) as pool:
        columns, values = _read_columns(frame, positions, subset, kinds, hints, pool)
    fingerprint = fingerprint_of(labels) if target else 0
    schema = Schema(tuple(columns), target, frame.named, len(rows), fingerprint)
    if sample_weight is not None:
        is_weighted = bool((weights != 1).any())
        schema = replace(schema, is_weighted=is_weighted, weight_column=weight_column)
    if target:
        schema = note_leakage(schema, values, labels, sampled_rows(len(rows)))
    return Training(schema, values, labels, weights, rows, total_weight, frame)


def check_labelled(target: Target, n_rows: int) -> None:
    """Raise an error if no row has a label, and give a notice if only some lack one."""
    if not n_rows:
        raise DataError(
            f"No row has a label: the target {quote(target.name)} is all missing values (NaN)."
        )
    if target.gaps:
        notify(f"Left out {count(target.gaps, 'row')} with no label in {quote(target.name)}.")


def read_weights(frame: Frame, sample_weight: Any, hints: Hints) -> NDArray[np.float64]:
    """Read the sample weights. Rescale the positive ones to a mean of 1 if it is below 1."""
    weights = given_weights(frame, sample_weight, hints)
    if sample_weight is not None and not hints.keeps_weight_unit:
        weights /= weight_unit(float(weights.sum()), int(np.count_nonzero(weights)))
    return weights


def weight_unit(total: float, n_positive: int) -> float:
    """The divisor that raises the positive weights to a mean of 1, or 1 if it is no lower."""
    if not n_positive:
        raise DataError("Every sample weight is zero; at least one weight must be non-zero.")
    return min(1.0, total / n_positive)


def given_weights(
    frame: Frame, given: Any, hints: Hints, noun: Literal["weight", "exposure"] = "weight"
) -> NDArray[np.float64]:
    """Read sample weights or exposures as they are, from a column's name or from numbers."""
    if given is None:
        return np.ones(frame.n_rows)
    if isinstance(given, str):
        return _weight_column(frame.column(frame.find([given], f"{noun} column")[0]), hints, noun)
    name = "sample_weight" if noun == "weight" else noun
    weights = np.array(given, float)
    weights = np.full(frame.n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (frame.n_rows,):
        raise DataError(f"{name} should have shape ({frame.n_rows},), not {weights.shape}.")
    if (row := _first_bad_weight(weights)) is not None:
        raise DataError(
            f"{name}, row {row + 1}: {weights[row]} is not from 0 to {limits.WEIGHT:g}."
        )
    return weights


def _weight_column(cells: Cells, hints: Hints, noun: str) -> NDArray[np.float64]:
    weights = read_numbers(cells, hints, f"{noun.capitalize()}s must be numbers.")
    if (row := _first_bad_weight(weights)) is None:
        return weights
    if np.isnan(weights[row]):
        raise DataError(
            f"Column {quote(cells.name)}, row {cells.row_numbers[row]}: the {noun} is missing. "
            "Fill it in, with 0 to leave the row out."
        )
    article = "a" if noun == "weight" else "an"
    raise DataError(f"{cells.at(row)} is not {article} {noun} from 0 to {limits.WEIGHT:g}.")


def _first_bad_weight(weights: NDArray[np.float64]) -> int | None:
    good = (weights >= 0) & (weights <= limits.WEIGHT)
    return None if good.all() else int(good.argmin())


def check_size(n_rows: int, n_columns: int) -> None:
    if not n_rows:
        raise DataError("The table has no rows (0 samples) to learn from.")
    if not n_columns:
        raise DataError(
            f"The table has no columns: 0 feature(s) (shape=({n_rows}, 0)) while a "
            "minimum of 1 is required."
        )
    if n_rows > limits.ROWS:
        raise DataError(f"The table has {n_rows:,} rows; the limit is {limits.ROWS:,}.")


def kinds_by_position(frame: Frame, hints: Hints, y: Any) -> dict[int | None, Kind]:
    """The kinds that the user gave, by column position. The key None is for a separate target."""
    kinds: dict[int | None, Kind] = {}
    outside = None if isinstance(y, str) else getattr(y, "name", None) or "y"
    hints.given_markers.check_columns(frame.names, outside)
    for key, kind in (hints.kinds or {}).items():
        if key == outside and key not in frame.names:
            kinds[None] = kind
        elif isinstance(key, int | np.integer) and 0 <= key < len(frame.names):
            kinds[int(key)] = kind
        else:
            kinds[frame.find([str(key)])[0]] = kind
    return kinds


def read_target(
    frame: Frame,
    y: Any,
    task: Task,
    hints: Hints,
    kinds: dict[int | None, Kind],
    weights: NDArray[np.float64],
) -> tuple[Target, NDArray[np.float64], int | None]:
    """Read the target's description, its encoded labels, and its position if it is a column.

    A column that duplicates a separate target is marked "ignore" in ``kinds``.
    """
    cells, position = target_cells(frame, y)
    if task == "numbers":
        labels, unit = read_amounts(cells, hints.for_column(cells.name))
        target = Target(
            cells.name,
            unit=unit,
            dtype="float64",
            gaps=int(np.isnan(labels).sum()),
            never_negative=not (labels < 0).any(),
        )
    else:
        counted = None if weights.all() else weights > 0
        target, labels = find_classes(cells, hints, kinds.get(position), counted)
    if position is None and cells.name in frame.names:
        namesake = frame.names.index(cells.name)
        if namesake not in kinds and _are_equal(target_cells(frame, cells.name)[0], cells):
            kinds[namesake] = "ignore"
            notify(f"Column {quote(cells.name)} is the target itself, so it is left out.")
    return target, labels, position


def _are_equal(one: Cells, other: Cells) -> bool:
    if isinstance(one.data, np.ndarray) and isinstance(other.data, np.ndarray):
        return np.array_equal(one.data, other.data, equal_nan=True)
    return type(one.data) is type(other.data) and one.data.equals(other.data)


def _read_columns(
    frame: Frame,
    positions: list[int],
    rows: NDArray[np.int64] | None,
    kinds: dict[int | None, Kind],
    hints: Hints,
    pool: ThreadPool,
) -> tuple[list[Column], NDArray[np.float64]]:
    values = np.empty((len(positions), frame.n_rows if rows is None else len(rows)))

    def fetch(index: int) -> tuple[Cells, NDArray[np.float64]]:
        cells = frame.column(positions[index])
        return cells if rows is None else cells.take(rows), values[index]

    names = [frame.names[position] for position in positions]
    given = [kinds.get(position) for position in positions]
    columns = announced(describe_columns(names, given, fetch, hints, pool))
    used = [index for index, column in enumerate(columns) if column.kind != "ignore"]
    for new, old in enumerate(used):
        if new != old:
            values[new] = values[old]
    return columns, values[: len(used)]


def describe_columns(
    names: list[str],
    kinds: list[Kind | None],
    fetch: Callable[[int], tuple[Cells, NDArray[np.float64]]],
    hints: Hints,
    pool: ThreadPool,
) -> list[Inferred]:
    """Infer and encode every column, resolving ambiguous text by the other columns' style.

    ``fetch`` gives a column's cells, and the array that takes its codes.
    """

    def infer(index: int, fallback: str | None = None) -> Inferred | DataError:
        if kinds[index] == "ignore":
            return Inferred(Column(names[index], "ignore", notes=("as asked",)))
        try:
            cells, out = fetch(index)
            return infer_column(cells, kinds[index], hints, fallback, out)
        except DataError as error:
            return error

    found = pool.map_evenly(infer, range(len(names)))
    shown: dict[Kind, Counter[str]] = defaultdict(Counter)
    for item in found:
        if isinstance(item, Inferred) and item.proven_style:
            proven, n_proofs = item.proven_style
            shown[item.column.kind][proven] += n_proofs
    has_decimal_commas = shown["number"][","] >= _ENOUGH_PROOFS  # then 1.250 is ambiguous
    for index, item in enumerate(found):
        if isinstance(item, Inferred) and item.doubt:
            style = _style_of_table(shown[item.column.kind], item.n_ambiguous)
            found[index] = infer(index, style) if style else item
        elif isinstance(item, Inferred) and item.may_be_thousands and has_decimal_commas:
            found[index] = infer(index, ",")
    outcomes = [(item.doubt or item) if isinstance(item, Inferred) else item for item in found]
    raise_together([item for item in outcomes if isinstance(item, DataError)])
    return [item for item in outcomes if isinstance(item, Inferred)]


def _style_of_table(proofs: Counter[str], n_ambiguous: int) -> str | None:
    """The style on which the other columns agree, or None if too few of their cells prove it.

    A decimal point elsewhere does not settle 1,250: programs write one in every country.
    """
    if len(proofs) != 1 or "." in proofs:
        return None
    ((style, n_proofs),) = proofs.items()
    return style if n_proofs >= min(_ENOUGH_PROOFS, n_ambiguous / CELLS_PER_PROOF) else None


def announced(found: list[Inferred]) -> list[Column]:
    """Give each inferred column's notices, and return the columns."""
    for item in found:
        for notice in item.notices:
            notify(f"Column {quote(item.column.name)}: {notice}.")
    return [item.column for item in found]


def note_leakage(
    schema: Schema,
    values: NDArray[np.float64],
    targets: NDArray[np.float64],
    rows: NDArray[np.int64],
) -> Schema:
    """Mark each column that predicts the target too well as a possible leak, with a note."""
    if not (found := leaking_features(values, targets, rows, len(schema.classes))):
        return schema
    names = {schema.features[index].name for index in found}
    columns = [
        replace(column, notes=(*column.notes, _LEAKAGE_NOTE), may_leak=True)
        if column.name in names
        else column
        for column in schema.columns
    ]
    return replace(schema, columns=tuple(columns))
