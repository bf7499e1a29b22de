"""Reading what the user gives beside the features and the target, and deciding what it means.

Sample weights are of one of two kinds. The kind is decided here, once, and fitting, tuning and
scoring all follow it:

- Under *importance*, only the ratios of the weights count. Each row is one observation.
- Under *counts*, a row of weight 3 is three observations, as if it had been written out.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from hedgerow._runtime.hashing import groups_of, hash_labelled, hash_terms
from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Encoder, Frame, Hints, Training, as_frame, learn
from hedgerow.codebook.frames.cells import form_of
from hedgerow.codebook.infer import infer_column
from hedgerow.codebook.learn import given_weights
from hedgerow.codebook.sampling import Sampling
from hedgerow.codebook.subset import subset_of
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.core.learner import Learner
from hedgerow.errors import DataError, HedgerowError, quietly, quote, quote_some
from hedgerow.schema import ORDERED_KINDS, Kind, Schema, WeightKind


class Metadata(NamedTuple):
    """The optional arguments of ``fit``. Each is a column's name, a value for each row, or None."""

    sample_weight: Any = None
    exposure: Any = None
    groups: Any = None
    time: Any = None

    def check(self, learner: Learner) -> None:
        """Refuse the arguments that do not suit the learner or each other."""
        if self.exposure is not None and not learner.predicts_rates:
            raise HedgerowError(
                "An exposure needs a TreeRegressor or a ScorecardRegressor with a loss such as "
                "loss='poisson' (--loss poisson)."
            )
        if self.groups is not None and self.time is not None:
            raise HedgerowError("Give only one of groups and time.")


def read_training(learner: Learner, X: Any, y: Any, metadata: Metadata) -> Training:
    """Describe and encode a table, with the weights, exposures, groups or times of its rows."""
    metadata.check(learner)
    frame = as_frame(X)
    exposure_column = _column_name(frame, metadata.exposure, "exposure column")
    group_column = _column_name(frame, metadata.groups, "group column")
    time_column = _column_name(frame, metadata.time, "time column")
    hints = learner.hints
    if ignored := [name for name in (exposure_column, group_column) if name is not None]:
        hints = replace(hints, kinds={**(hints.kinds or {}), **dict.fromkeys(ignored, "ignore")})
    training = learn(frame, y, learner.task, hints, metadata.sample_weight, learner.n_jobs)
    check_has_features(training.schema)
    training = with_weight_kind(training, y, metadata, learner)
    if metadata.exposure is not None:
        training = with_exposure(training, metadata.exposure, hints)
        if not training.weights.all():
            training = subset_of(training, np.flatnonzero(training.weights)).training
    training = with_groups_or_times(training, metadata, hints)
    schema = replace(
        training.schema,
        exposure_column=exposure_column,
        group_column=group_column,
        time_column=time_column,
    )
    return replace(training, schema=schema)


def _column_name(frame: Frame, given: Any, role: str) -> str | None:
    return frame.names[frame.find([given], role)[0]] if isinstance(given, str) else None


def check_has_features(schema: Schema) -> None:
    if not schema.features:
        reasons = [f"{column.name} ({'; '.join(column.notes)})" for column in schema.columns]
        raise DataError(
            f"There is no feature to learn from, as every column is left out: "
            f"{quote_some(reasons)}. To use one anyway, give its kind with kinds= (--kind)."
        )


def with_weight_kind(table: Training, y: Any, metadata: Metadata, learner: Learner) -> Training:
    """Decide the kind of the table's sample weights, and record it in its schema and sampling.

    A schema that has a kind already is a fitted model's, and the rows are new ones.
    """
    if metadata.sample_weight is None or (table.weights == 1).all():
        return table
    given = given_weights(table.frame, metadata.sample_weight, learner.hints)
    schema = table.schema
    may_be_totals = (
        metadata.exposure is None
        and schema.weight_kind is None
        and bool(np.ptp(table.weights))
        and _are_whole(table.labels)
    )
    kind = weight_kind_for(
        learner,
        _are_whole(given),
        may_be_totals,
        lambda: schema.weight_kind == "counts" or _lists_frequencies(table, y, given, learner),
    )
    sampling = Sampling(table.weights, are_counts_given=True) if kind == "counts" else Sampling()
    return replace(table, schema=replace(schema, weight_kind=kind), sampling=sampling)


def _are_whole(numbers: Floats) -> bool:
    return bool((numbers == np.floor(numbers)).all())


def weight_kind_for(
    learner: Learner,
    are_weights_whole: bool,
    may_be_totals: bool,
    lists_frequencies: Callable[[], bool],
) -> WeightKind:
    """Decide whether sample weights are importance or counts, on one machine or on a cluster.

    The targets may be totals if they are whole, the weights are unequal, and there is no exposure.
    """
    if learner.weight_kind == "importance":
        return "importance"
    if learner.weight_kind == "counts":
        if not are_weights_whole:
            raise DataError(
                "weight_kind='counts' needs whole numbers, but some sample weights are fractions. "
                "For such weights, give weight_kind='importance' (--weight-kind importance)."
            )
        return "counts"
    if learner.predicts_rates and may_be_totals:
        raise DataError(
            "The target holds whole numbers and the weights are unequal, which can mean two "
            "things. If each target is a total over a time at risk, give that time as exposure= "
            "(--exposure) instead of as the weight. If the weights say how much each row counts, "
            "or the target is a rate already, give weight_kind='importance' or 'counts' "
            "(--weight-kind)."
        )
    return "counts" if are_weights_whole and lists_frequencies() else "importance"


def _lists_frequencies(table: Training, y: Any, given: Floats, learner: Learner) -> bool:
    """Whether a table with whole weights can only be a table of frequencies.

    A cross-tabulation also lists the combinations that never occurred, with a count of 0. Those
    rows are left out of training, but they help to show what kind of table it is.
    """
    schema = table.schema
    if not schema.classes or not schema.target or schema.n_sparse_columns:
        return False
    if is_frequency_table(table.values, table.labels):
        return True
    if given.all():
        return False
    with suppress(DataError), quietly():  # a row of weight 0 may hold anything
        hints = replace(learner.hints, strict=False)
        labels = encode_target(schema.target, target_cells(table.frame, y)[0], hints)
        rows = np.flatnonzero(labels >= 0)
        values = Encoder(schema).encode(table.frame.take(rows), hints, learner.n_jobs)
        return is_frequency_table(values, labels[rows])
    return False


def is_frequency_table(values: Floats, labels: Floats) -> bool:
    """Whether each row is listed once, and most combinations of features under several classes."""
    combinations = groups_of(hash_terms(values, range(len(values))))
    n_distinct = groups_of(hash_labelled(values, labels, range(len(values)))).max() + 1
    return bool(n_distinct == len(labels) and (np.bincount(combinations) > 1).mean() > 0.5)


def with_exposure(table: Training, exposure: Any, hints: Hints) -> Training:
    """Turn each total into a rate, and multiply its weight by its exposure.

    A row with no exposure then has a weight of 0, and the caller leaves it out.
    """
    exposures = given_weights(table.frame, exposure, hints, "exposure")[table.rows]
    rates = rates_of(table.labels, exposures, table.rows)
    weights = table.weights * exposures
    if table.schema.weight_kind == "importance":  # so that the weights keep the exposure's unit
        weights /= table.weights.mean()
    if not weights.any():
        raise DataError("Every exposure is 0, so there is no rate.")
    schema = replace(table.schema, has_exposure=True)
    return replace(table, schema=schema, labels=rates, weights=weights)


def rates_of(totals: Floats, exposures: Floats, rows: Ints) -> Floats:
    """Divide totals by their exposures. ``rows`` holds their positions, for the error."""
    with np.errstate(divide="ignore", over="ignore"):
        rates = np.divide(totals, exposures, out=np.zeros(len(totals)), where=totals != 0)
    if (is_infinite := np.isinf(rates)).any():
        first = int(is_infinite.argmax())
        raise DataError(
            f"Row {rows[first] + 1} has a target of {totals[first]:g} but an exposure of "
            f"{exposures[first]:g}, so it has no rate. Correct the row, or drop it."
        )
    return rates


def with_groups_or_times(table: Training, metadata: Metadata, hints: Hints) -> Training:
    """Record the training rows' groups or times, by which they are then held out."""
    if metadata.groups is None and metadata.time is None:
        return table
    role: Literal["groups", "time"] = "time" if metadata.groups is None else "groups"
    codes, name = read_keys(table, getattr(metadata, role), role, hints)
    if role == "groups":
        sampling = table.sampling._replace(groups=codes.astype(np.int64))
        needed = "group need at least 2 groups"
    else:
        sampling = table.sampling._replace(times=codes)
        needed = "time need at least 2 different times"
    if not np.ptp(codes):
        raise DataError(f"Folds by {needed}, and {quote(name)} has 1.")
    return replace(table, schema=replace(table.schema, held_out_by=role), sampling=sampling)


def read_keys(table: Training, given: Any, role: str, hints: Hints) -> tuple[Floats, str]:
    """Read the rows' groups or times, as ``role`` says. Give their codes and their name."""
    cells = target_cells(table.frame, given)[0].take(table.rows)
    if cells.name == "y":
        cells = replace(cells, name=role)
    kind: Kind | None = None
    if role == "groups":
        kind = "category"
    elif form_of(cells) == "number":
        kind = "number"
    codes = np.empty(len(table.rows))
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
