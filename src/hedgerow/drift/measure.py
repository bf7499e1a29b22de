"""Comparing new rows with the training rows, column by column and leaf by leaf."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Encoder, Frame, Tally, as_frame
from hedgerow.codebook.frames.distinct import distinct_of
from hedgerow.codebook.learn import given_weights
from hedgerow.codebook.target import encode_target, target_cells
from hedgerow.core.fitted import Fitted
from hedgerow.core.metadata import Metadata, rates_of
from hedgerow.drift.categories import CategoryCounts
from hedgerow.drift.leaves import LeafCounts, LeafDrift
from hedgerow.drift.outcome import GROUP_BUCKETS, Observed, OutcomeDrift, OutcomeSums
from hedgerow.drift.shift import DRIFTED, Shift, find_shifts
from hedgerow.drift.summary import Baseline
from hedgerow.drift.watch import LEAST_ROWS
from hedgerow.errors import DataError, HedgerowError, count, quote_some
from hedgerow.io.cells import as_text
from hedgerow.io.read import Options, read_files
from hedgerow.io.text import MOST_PRINTED, number_text, percent, shortened
from hedgerow.schema import plain_data, printable


@dataclass(frozen=True)
class ColumnDrift:
    """How one column of the new rows differs from training. Rates are shares of all the rows.

    Attributes
    ----------
    name : str
    used : bool
        Whether the model's predictions depend on the column.
    drifted : bool
        Whether it changed by much, and by more than chance would for this many rows.
    finding : str
        What changed, in words, if it drifted.
    psi : float or None
        The population stability index. A model from a format 1 file has none.
    missing_then, missing_now : float
    out_of_range, unseen : float or None
        The share of numbers or dates outside the training range, and of categories new to it.
    unseen_examples : tuple
    """

    name: str
    used: bool
    drifted: bool
    finding: str
    psi: float | None
    missing_then: float
    missing_now: float
    out_of_range: float | None
    unseen: float | None
    unseen_examples: tuple[object, ...]


@dataclass(frozen=True, repr=False)
class Drift:
    """How new rows differ from a model's training rows. Print it to read it.

    Attributes
    ----------
    drifted : list of str
        The columns that have drifted.
    drifted_in_use : list of str
        The drifted columns that the model uses.
    outcome_drifted : bool or None
        Whether the actual outcomes have moved away from the predicted ones. None without labels.
    outcome : OutcomeDrift or None
        The figures behind that.
    verdict : str
    n_rows, n_training_rows : int
    columns : tuple of ColumnDrift
        Every column compared. Drifted columns come first, starting with those the model uses.
    not_compared : tuple of str
        Columns that the model does not use, and that are absent or cannot be read as in training.
    leaves : tuple of LeafDrift
        One for each leaf or rule. Neighbours have none.
    leaf_psi : float or None
        The population stability index of the leaves' shares.
    rate_meaning : str or None
        What the leaves' rates are, if the new rows had labels.
    n_unknown_labels : int
        The number of rows whose label is none of the model's classes.
    """

    n_rows: int
    n_training_rows: int
    columns: tuple[ColumnDrift, ...]
    not_compared: tuple[str, ...]
    leaves: tuple[LeafDrift, ...]
    leaf_psi: float | None
    rate_meaning: str | None
    n_unknown_labels: int
    outcome: OutcomeDrift | None
    _has_classes: bool
    _leaf_noun: str
    _weight_noun: str
    _lacks_weights: bool

    @property
    def drifted(self) -> list[str]:
        return [column.name for column in self.columns if column.drifted]

    @property
    def drifted_in_use(self) -> list[str]:
        return [column.name for column in self.columns if column.drifted and column.used]

    @property
    def outcome_drifted(self) -> bool | None:
        return None if self.outcome is None else self.outcome.drifted

    @property
    def verdict(self) -> str:
        if self.outcome_drifted:
            return f"{self._column_verdict()} The outcomes have moved away from the predictions."
        return self._column_verdict()

    def _column_verdict(self) -> str:
        rows = count(self.n_rows, "new row")
        used = self.drifted_in_use
        unused = self.drifted[len(used) :]
        if not self.drifted:
            caveat = ", though so few can show only a large change"
            return f"No column has drifted in {rows}{caveat if self.n_rows < LEAST_ROWS else ''}."
        if not used:
            return f"In {rows}, only {_have_drifted(unused, 'does not use')}."
        also = f"; so {'has' if len(unused) == 1 else 'have'} {len(unused):,} that it does not use"
        return f"In {rows}, {_have_drifted(used, 'uses')}{also if unused else ''}."

    def findings(self) -> list[str]:
        """Say what has changed.

        Returns
        -------
        list of str
            A line for each column that has drifted, for the outcomes if they have, and for what
            limits the leaves' figures.
        """
        lines = []
        for column in self.columns[: min(len(self.drifted), MOST_PRINTED)]:
            examples = column.unseen_examples
            new = f" (new: {quote_some(examples)})" if examples else ""
            lines.append(f"{printable(column.name)}: {column.finding}{new}")
        if self.outcome and self.outcome.drifted:
            lines.append(self.outcome.finding)
        if self.n_unknown_labels:
            rows = count(self.n_unknown_labels, "row has a label", "rows have labels")
            effect = "that lowers the rates below" if self.rate_meaning else "so no rates are given"
            lines.append(f"{rows} that the model does not know")
            if self.leaves:
                lines[-1] += f"; {effect}"
        if self._lacks_weights and self.leaves:
            lines.append(
                f"training summed {self._weight_noun}, which these rows lack, "
                "so their shares and rates are not given"
            )
        return lines

    def column_rows(self) -> list[list[str]]:
        """Give the columns' figures as text.

        Returns
        -------
        list of list of str
            The headings, and then a row for each column.
        """
        headings = ["column", "used", "drifted", "PSI", "missing then", "missing now"]
        rows = [[*headings, "out of range", "unseen"]]
        for column in self.columns:
            drifted = "yes" if column.drifted else "no"
            if not column.drifted and (column.psi or 0) >= DRIFTED.psi:
                drifted = "within chance"
            rates = column.missing_then, column.missing_now, column.out_of_range, column.unseen
            psi = "-" if column.psi is None else f"{column.psi:.3f}"
            used = "yes" if column.used else "no"
            rows.append([printable(column.name), used, drifted, psi, *map(percent, rates)])
        return rows

    def leaf_rows(self) -> list[list[str]]:
        """Give the figures of the leaves or rules as text.

        Returns
        -------
        list of list of str
            The headings, and then a row for each leaf. It is empty for a model without any.
        """
        if not self.leaves:
            return []
        noun = "rate" if self._has_classes or self._weight_noun == "exposure" else "mean"
        as_text = percent if self._has_classes else _number
        columns = {
            self._leaf_noun: [str(leaf.number) for leaf in self.leaves],
            "rows now": [f"{leaf.rows_now:,.0f}" for leaf in self.leaves],
        }
        if any(leaf.weight_now is not None for leaf in self.leaves):
            columns[f"{self._weight_noun} now"] = [_number(leaf.weight_now) for leaf in self.leaves]
        columns["share then"] = [percent(leaf.share_then) for leaf in self.leaves]
        columns["share now"] = [percent(leaf.share_now) for leaf in self.leaves]
        if self.rate_meaning:
            columns[f"{noun} then"] = [as_text(leaf.rate_then) for leaf in self.leaves]
            columns[f"{noun} now"] = [as_text(leaf.rate_now) for leaf in self.leaves]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def to_dict(self) -> dict[str, Any]:
        """Give every attribute as plain data, which JSON can hold.

        Returns
        -------
        dict
        """
        names = "verdict", "drifted", "drifted_in_use", "outcome_drifted"
        record = {name: getattr(self, name) for name in names}
        return plain_data(record | {k: v for k, v in vars(self).items() if k[0] != "_"})

    def __repr__(self) -> str:
        lines = [self.verdict, *(f"  {finding}" for finding in self.findings())]
        if self.outcome and not self.outcome.drifted:
            lines.append(f"The outcomes have not clearly moved: {self.outcome.finding}.")
        lines += ["", shortened(self.column_rows(), "<<<")]
        if any(column.psi is None for column in self.columns):
            lines.append("This model's file has no histograms, so no PSI. Fit it again for those.")
        if self.not_compared:
            lines.append(f"Unused, and absent or unreadable: {quote_some(self.not_compared)}.")
        if self.leaves:
            psi = "" if self.leaf_psi is None else f" (PSI {self.leaf_psi:.3f})"
            heading = f"The share of the {self._weight_noun} in each {self._leaf_noun}{psi}"
            rates = f", and {self.rate_meaning}" if self.rate_meaning else ""
            lines += ["", f"{heading}{rates}:", shortened(self.leaf_rows(), "")]
        return "\n".join(lines)


def _have_drifted(names: list[str], verb: str) -> str:
    have = "has" if len(names) == 1 else "have"
    return (
        f"{count(len(names), 'column')} that the model {verb} {have} drifted: {quote_some(names)}"
    )


def _number(value: float | None) -> str:
    return "-" if value is None else number_text(value)


def measure_drift(fitted: Fitted, X: Any, y: Any = None, sample_weight: Any = None) -> Drift:
    """Compare a table, or a file read in chunks, with the model's training rows.

    ``y`` and the weights default to the columns of training, if the table has them.
    """
    if not isinstance(X, str | os.PathLike):
        return measure_chunks(fitted, [X], y, sample_weight)
    for name, given in ("y", y), ("sample_weight", sample_weight):
        if not isinstance(given, str | None):
            raise HedgerowError(f"With a file, {name} must be the name of one of its columns.")
    return measure_chunks(fitted, read_files(os.fspath(X), Options()), y, sample_weight)


def measure_chunks(
    fitted: Fitted, chunks: Iterable[Any], y: Any = None, sample_weight: Any = None
) -> Drift:
    """Compare the chunks of one table with the model's training rows, keeping only counts."""
    fitted.schema.require_columns("drift")
    schema = fitted.schema
    reader = _LenientEncoder(fitted)
    baseline = Baseline(schema, range(len(schema.features)))
    counts = np.zeros_like(baseline.counts)
    leaves = LeafCounts(fitted)
    categories = CategoryCounts(schema)
    outcomes = OutcomeSums(fitted)
    for chunk in chunks:
        frame = as_frame(chunk, one_row=True)
        values, targets = reader.read(frame, y)
        counts += baseline.count(values)
        categories.add(values, reader.features)
        observed = reader.weighted(frame, targets, sample_weight)
        leaves.add(values, observed.targets, observed.weights)
        if targets is not None and not leaves.lacks_weights:
            outcomes.add(values, observed, reader.buckets(frame))
    if not reader.tally.n_rows:
        raise DataError("The table has no rows to compare with the training rows.")
    Tally(assumptions=reader.tally.assumptions).announce()
    shifts = find_shifts(Baseline(schema, reader.features), counts[reader.features], DRIFTED)
    shifts = categories.revised(shifts, DRIFTED)
    columns = [reader.column_drift(feature, shift) for feature, shift in shifts.items()]
    columns.sort(key=lambda column: (not column.drifted, not column.used, -(column.psi or 0)))
    return Drift(
        reader.tally.n_rows,
        schema.n_rows,
        tuple(columns),
        tuple(name for name, feature in schema.feature_index.items() if feature not in shifts),
        leaves.drifts(),
        leaves.psi(),
        leaves.rate_meaning(),
        leaves.n_unknown_labels,
        outcomes.drift(leaves.n_training_rows) if leaves.can_judge_outcomes else None,
        bool(schema.classes),
        "rule" if fitted.model.size[1] == "rules" else "leaf",
        fitted.weight_noun,
        leaves.lacks_weights,
    )


class _LenientEncoder:
    """An encoder of new rows that drops any unreadable feature that the model does not use."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.tally = Tally()
        self.features = list(range(len(fitted.schema.features)))
        self._used = set(fitted.model.used)
        self._hints = fitted.with_settings(strict=False).learner.hints

    def read(self, frame: Frame, y: Any) -> tuple[Floats, Floats | None]:
        """Encode a chunk's features, and its targets if it has any."""
        first = self.tally.n_rows + 1
        frame = replace(frame, numbers=range(first, first + frame.n_rows))
        try:
            values = self._encode(frame, self.features, self.tally)
        except DataError:
            self.features = [
                each for each in self.features if each in self._used or self._can_read(frame, each)
            ]
            values = self._encode(frame, self.features, self.tally)
        return values, self._targets(frame, y)

    def _encode(self, frame: Frame, features: list[int], tally: Tally) -> Floats:
        learner = self.fitted.learner
        encoder = Encoder(self.fitted.schema, features, learner.name)
        return encoder.encode(frame, self._hints, learner.n_jobs, tally)

    def _can_read(self, frame: Frame, feature: int) -> bool:
        try:
            self._encode(frame, [feature], Tally(styles=dict(self.tally.styles)))
        except DataError:
            return False
        return True

    def _targets(self, frame: Frame, y: Any) -> Floats | None:
        target = self.fitted.target
        if y is None:
            if any(column.name == target.name for column in self.fitted.schema.columns):
                return None
            try:
                y = frame.names[frame.find([target.name])[0]]
            except DataError:
                return None
        return encode_target(target, target_cells(frame, y)[0], self._hints)

    def weighted(self, frame: Frame, targets: Floats | None, sample_weight: Any) -> Observed:
        """A chunk's targets and weights. With exposures, the targets become rates.

        New rows need not have the model's weight or exposure column, nor have it filled in.
        """
        schema = self.fitted.schema
        metadata = self.fitted.remembered(frame, Metadata())
        if sample_weight is None:
            weights = self._optional(frame, metadata.sample_weight)
        else:
            weights = given_weights(frame, sample_weight, self._hints)
        if not schema.has_exposure:
            return Observed(targets, weights)
        exposures = self._optional(frame, metadata.exposure)
        if exposures is None or (weights is None and schema.is_weighted):
            return Observed(targets, None)
        if targets is not None:
            positions = np.arange(self.tally.n_rows - frame.n_rows, self.tally.n_rows)
            targets = rates_of(targets, exposures, positions)
        return Observed(targets, exposures if weights is None else exposures * weights, exposures)

    def buckets(self, frame: Frame) -> Ints | None:
        """Hash each row's group to a bucket, if the model has a group column and the chunk too."""
        name = self.fitted.remembered(frame, Metadata()).groups
        if name is None:
            return None
        distinct = distinct_of(frame.column(frame.find([name])[0]))
        hashes = [zlib.crc32(as_text(each).encode()) for each in [*distinct.as_list(), ""]]
        return np.array(hashes)[distinct.positions] % GROUP_BUCKETS

    def _optional(self, frame: Frame, name: str | None) -> Floats | None:
        if name is not None:
            with suppress(DataError):
                return given_weights(frame, name, self._hints)
        return None

    def column_drift(self, feature: int, shift: Shift) -> ColumnDrift:
        column = self.fitted.schema.features[feature]
        return ColumnDrift(
            column.name,
            feature in self._used,
            bool(shift.finding),
            shift.finding,
            shift.psi if self.fitted.schema.summary else None,
            shift.missing_then,
            shift.missing_now,
            None if column.categories else shift.out_of_range,
            shift.unseen if column.categories else None,
            tuple(self.tally.examples.get(column.name, ())),
        )
