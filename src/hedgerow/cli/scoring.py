"""``predict`` and ``evaluate``."""

from pathlib import Path
from typing import Any, Literal

from hedgerow.cli.cluster import ClusterOptions
from hedgerow.cli.options import (
    AsJson,
    Data,
    Exposure,
    FoldOptions,
    Output,
    ReadingOptions,
    Weight,
    WeightKind,
    check_output,
    metadata_of,
)
from hedgerow.cli.terminal import print_json, say
from hedgerow.errors import HedgerowError, quietly


def predict(
    model: Path,
    data: Data,
    /,
    *,
    output: Output = None,
    format: Literal["csv", "parquet", "jsonl"] | None = None,
    reasons: bool = False,
    interval: float | None = None,
    strict: bool = False,
    reading: ReadingOptions | None = None,
    cluster: ClusterOptions | None = None,
) -> None:
    """Write each row with its prediction and probabilities.

    Parameters
    ----------
    model
        A saved model.
    data
        A file, folder or pattern, or - for standard input. It is read in chunks.
    output
        The file to write, instead of standard output. On a cluster, a name with no suffix is a
        folder that the workers fill.
    format
        By default what the output's suffix says, or CSV.
    reasons
        Add each row's leaf or rule, and the conditions that lead there.
    interval
        For numbers: add lower and upper bounds that should hold this share of rows, such as 0.9.
    strict
        Refuse categories that training never saw.
    """
    from hedgerow.codebook import Tally
    from hedgerow.core.intervals.extrapolation import Extrapolation, clipped_features
    from hedgerow.core.learner import check_between
    from hedgerow.drift.watch import Watch, baseline_of
    from hedgerow.io.scored import scored, write_tables
    from hedgerow.rules.table import added_columns

    reading = reading or ReadingOptions()
    check_output(output, model, data, may_be_folder=bool(cluster))
    fitted, tally = reading.load(model), Tally()
    fitted = fitted.with_settings(strict=fitted.learner.strict or strict)
    watch = Watch()
    watched = clipped_features(fitted.model) if interval is None else fitted.model.used
    extrapolation = Extrapolation(fitted.schema, watched)
    if interval is not None:
        check_between("--interval", interval, 0, 1)
        if fitted.schema.classes or cluster:
            case = "on a cluster" if cluster else "for a model of classes"
            raise HedgerowError(f"--interval is not supported {case}.")
    if cluster:
        with cluster.reading(data, reading) as source:
            from hedgerow.cli.scoring_distributed import score_distributed

            score_distributed(fitted, source, output, format, tally, watch, reasons)
    else:
        intervals = None

        def score(chunk: Any) -> Any:
            nonlocal intervals
            if interval is not None:
                intervals = intervals or fitted.intervals_for(chunk)
            values = (intervals or fitted).encode(chunk, tally)
            watch.add(Watch.of(baseline_of(fitted.model), values))
            extrapolation.add(values)
            added = added_columns(fitted, fitted.predict(values), values if reasons else None)
            if intervals and interval:
                added["lower"], added["upper"] = intervals.bounds(values, interval).T
            return scored(chunk, added)

        write_tables(map(score, reading.chunks(data)), output, format)
    tally.announce()
    watch.announce(baseline_of(fitted.model))
    extrapolation.announce()


def evaluate(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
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
    """Score a saved model on labelled rows. With --folds, --group or --time, cross-validate its
    settings.

    Parameters
    ----------
    model
        A saved model.
    data
        A table with the target column, or - for standard input.
    target
        The column of true answers, if its name differs from that in training.
    rules
        Also measure each rule on the rows that the saved model is scored on.
    gains
        For two classes, also give the gains and lift by tenths.
    output
        An .svg, .png or .pdf file for the ROC, precision-recall, calibration and gains curves, or
        for actual against predicted numbers.
    """
    from hedgerow.evaluation import cross_validate, score_fitted
    from hedgerow.evaluation.overlap import check_for_validation, metadata_to_score, read_given
    from hedgerow.evaluation.ranking import gains_text
    from hedgerow.io.text import aligned
    from hedgerow.rules.table import measured_rules
    from hedgerow.schema import printable
    from hedgerow.tree.text import figures_text

    reading, folds = reading or ReadingOptions(), folds or FoldOptions()
    check_output(output, model, data)
    fitted, table = reading.load(model), reading.table(data)
    target, measured = target or fitted.target.name, None
    refits = folds.folds is not None or folds.group or folds.time
    if weight_kind:
        fitted = fitted.with_settings(weight_kind=weight_kind)
    metadata = metadata_to_score(fitted, table, metadata_of(table, target, weight, exposure, folds))
    if rules:
        with quietly():
            scored = read_given(fitted, table, target, metadata).scored_table()
            measured = measured_rules(fitted, scored)
    if refits:
        learner, n_folds = fitted.learner_to_validate(), folds.n_folds(len(table))
        check_for_validation(fitted, metadata)
        result = cross_validate(learner, table, target, metadata, n_folds, folds.seed)
    else:
        result = score_fitted(fitted, read_given(fitted, table, target, metadata))
    record, parts = result.to_dict(), [str(result)]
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
    if as_json:
        print_json(record)
    else:
        print("\n\n".join(parts))
