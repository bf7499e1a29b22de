"""The commands that apply a saved model to a table: ``predict``, ``evaluate`` and ``drift``."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from hedgerow.cli.cluster import ClusterOptions
from hedgerow.cli.options import (
    AsJson,
    Data,
    Exposure,
    FoldOptions,
    Output,
    ReadingOptions,
    SavedModel,
    Weight,
    WeightKind,
    check_output,
    metadata_of,
)
from hedgerow.cli.terminal import json_text, say
from hedgerow.errors import HedgerowError, quietly

if TYPE_CHECKING:
    import pyarrow as pa

    from hedgerow._runtime.jit import Floats
    from hedgerow.core.fitted import Fitted
    from hedgerow.core.model import Predictions

DRIFTED = 3
"""The exit status when a column that the model uses has drifted, or the outcomes have."""


def predict(
    model: SavedModel,
    data: Data,
    /,
    *,
    output: Output = None,
    format: Literal["csv", "parquet", "jsonl"] | None = None,
    reasons: int | None = None,
    leaf_reason: Annotated[bool, Parameter(show=False)] = False,
    interval: float | None = None,
    strict: bool = False,
    reading: ReadingOptions | None = None,
    cluster: ClusterOptions | None = None,
) -> None:
    """Predict each row of a table, and write the rows with their predictions and probabilities.

    A scorecard of classes also gives each row's points.

    Parameters
    ----------
    data
        A file, folder or pattern, or - for standard input. It is read in chunks.
    output
        The file to write, instead of standard output. On a cluster, a name with no suffix is a
        folder that the workers fill.
    format
        The format to write. By default it follows the output's suffix, or is CSV.
    reasons
        Add this many ranked reasons: the columns that raised each row's prediction most. With no
        number, add each row's leaf or rule, and the conditions that lead there.
    interval
        For a numeric target: add a prediction interval with this coverage, such as 0.9.
    strict
        Refuse categories that training never saw.
    """
    from hedgerow.codebook import Tally
    from hedgerow.core.intervals.extrapolation import Extrapolation, clipped_features
    from hedgerow.core.learner import check_between
    from hedgerow.drift.watch import Watch, baseline_of
    from hedgerow.io.scored import scored, write_tables
    from hedgerow.reasons import check_reasons

    reading = reading or ReadingOptions()
    check_output(output, model, data, may_be_folder=bool(cluster))
    fitted = reading.load(model)
    tally = Tally()
    fitted = fitted.with_settings(strict=fitted.learner.strict or strict)
    watch = Watch()
    watched = clipped_features(fitted.model) if interval is None else fitted.model.used
    extrapolation = Extrapolation(fitted.schema, watched)
    if reasons is not None:
        check_reasons(fitted, reasons)
    added_columns = partial(_added_columns, with_leaf=leaf_reason, n_reasons=reasons)
    if interval is not None:
        check_between("--interval", interval, 0, 1)
        if fitted.schema.classes or cluster:
            case = "on a cluster" if cluster else "for a model of classes"
            raise HedgerowError(f"--interval is not supported {case}.")
    if cluster:
        with cluster.reading(data, reading) as source:
            from hedgerow.cli.scoring_distributed import score_distributed

            score_distributed(fitted, source, output, format, tally, watch, added_columns)
    else:
        intervals = None

        def score(chunk: "pa.Table") -> "pa.Table":
            nonlocal intervals
            if interval is not None:
                intervals = intervals or fitted.intervals_for(chunk)
            values = (intervals or fitted).encode(chunk, tally)
            watch.add(Watch.of(baseline_of(fitted.model), values))
            extrapolation.add(values)
            added = added_columns(fitted, fitted.predict(values), values)
            if intervals and interval:
                added["lower"], added["upper"] = intervals.bounds(values, interval).T
            return scored(chunk, added)

        write_tables(map(score, reading.chunks(data)), output, format)
    tally.announce()
    watch.announce(baseline_of(fitted.model))
    extrapolation.announce()


def _added_columns(
    fitted: "Fitted",
    predictions: "Predictions",
    values: "Floats",
    with_leaf: bool,
    n_reasons: int | None,
) -> dict[str, Any]:
    """Give the columns that ``predict`` adds to some rows, on this machine or on a worker."""
    from hedgerow.reasons import reason_columns
    from hedgerow.rules.table import added_columns
    from hedgerow.scorecard.outputs import points_column

    added = added_columns(fitted, predictions, values if with_leaf else None)
    added |= points_column(fitted.model, values)
    return added | reason_columns(fitted, values, n_reasons) if n_reasons else added


def evaluate(
    model: SavedModel,
    data: Data,
    /,
    *,
    target: str | None = None,
    by: str | None = None,
    period: Literal["month", "quarter", "year"] | None = None,
    rules: bool = False,
    gains: bool = False,
    weight: Weight = None,
    weight_kind: WeightKind = None,
    exposure: Exposure = None,
    output: Output = None,
    as_json: AsJson = False,
    folds: FoldOptions | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Score a saved model on labelled rows.

    With --folds, --group or --time, cross-validate the model's settings on those rows instead.

    Parameters
    ----------
    data
        A table with the target column, or - for standard input.
    target
        The target column, if its name differs from that in training.
    by
        Also score each group of this column, which the model need not use.
    period
        For dates in --by. By default, the shortest of which they span at most 24.
    rules
        Also measure each rule on the rows that the saved model is scored on.
    gains
        For two classes, also give the gains and lift by decile.
    output
        An .svg, .png or .pdf file for the ROC, precision-recall, calibration and gains curves, or
        for actual against predicted numbers.
    """
    from hedgerow.evaluation import cross_validate, score_fitted
    from hedgerow.evaluation.grouping import read_grouping
    from hedgerow.evaluation.overlap import check_for_validation, metadata_to_score, read_given
    from hedgerow.evaluation.ranking import gains_text
    from hedgerow.evaluation.results import with_groups
    from hedgerow.io.text import aligned
    from hedgerow.rules.table import rule_table_on
    from hedgerow.schema import printable
    from hedgerow.tree.text import figures_text

    reading = reading or ReadingOptions()
    folds = folds or FoldOptions()
    check_output(output, model, data)
    fitted = reading.load(model)
    table = reading.table(data)
    target = target or fitted.target.name
    measured = None
    refits = folds.folds is not None or folds.group or folds.time
    if weight_kind:
        fitted = fitted.with_settings(weight_kind=weight_kind)
    metadata = metadata_to_score(fitted, table, metadata_of(table, target, weight, exposure, folds))
    grouping = read_grouping(table, by, period, fitted.learner.hints, fitted.schema)
    if rules:
        with quietly():
            scored = read_given(fitted, table, target, metadata).scored_table()
            measured = rule_table_on(fitted, scored)
    if refits:
        learner = fitted.learner_to_validate()
        n_folds = folds.n_folds(len(table))
        check_for_validation(fitted, metadata)
        result = cross_validate(learner, table, target, metadata, n_folds, folds.seed)
    else:
        result = score_fitted(fitted, read_given(fitted, table, target, metadata))
    result = with_groups(result, grouping)
    record = result.to_dict()
    parts = [str(result)]
    if gains:
        tenths = result.gains()
        record["gains"] = tenths.to_pylist()
        heading = f"Gains and lift for {printable(record['positive'])}"
        parts.append(f"{heading}\n{aligned(gains_text(tenths), '', '  ')}")
    if measured is not None:
        record["rules"] = measured.to_pylist()
        parts.append(aligned(figures_text(measured), "><<"))
    if output:
        result.plot(output)
        say(f"Drew {output}.")
    print(json_text(record) if as_json else "\n\n".join(parts))


def drift(
    model: SavedModel,
    data: Data,
    /,
    *,
    target: str | None = None,
    as_json: AsJson = False,
    reading: ReadingOptions | None = None,
) -> int:
    """Check whether new rows have drifted away from the training rows.

    The exit status is 3 if a column that the model uses has drifted, or if the rows have labels
    and those have moved away from the predictions.

    Parameters
    ----------
    data
        A file, folder or pattern, or - for standard input. It is read in chunks.
    target
        The target column, if there is one and its name differs from that in training.
    """
    from hedgerow.drift.measure import measure_chunks

    reading = reading or ReadingOptions()
    result = measure_chunks(reading.load(model), reading.chunks(data), target)
    print(json_text(result.to_dict()) if as_json else result)
    return DRIFTED if result.drifted_in_use or result.outcome_drifted else 0
