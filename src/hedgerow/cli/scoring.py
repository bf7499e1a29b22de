"""``predict`` and ``evaluate``."""

from pathlib import Path
from typing import Literal

from hedgerow.cli.cluster import ClusterOptions
from hedgerow.cli.options import AsJson, Data, FoldOptions, Output, ReadingOptions, check_output
from hedgerow.cli.terminal import print_json


def predict(
    model: Path,
    data: Data,
    /,
    *,
    output: Output = None,
    format: Literal["csv", "parquet", "jsonl"] | None = None,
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
    strict
        Refuse categories that training never saw.
    """
    from hedgerow.codebook import Tally
    from hedgerow.io.scored import scored, write_tables

    reading = reading or ReadingOptions()
    check_output(output, model, data, may_be_folder=bool(cluster))
    estimator, tally = reading.load(model), Tally()
    estimator.strict = estimator.strict or strict
    if cluster:
        with cluster.reading(data, reading) as source:
            from hedgerow.cli.scoring_distributed import score_distributed

            score_distributed(estimator, source, output, format, tally)
    else:
        chunks = (
            scored(estimator, chunk, estimator._answer(estimator._encode(chunk, tally), True))
            for chunk in reading.chunks(data)
        )
        write_tables(chunks, output, format)
    tally.announce()


def evaluate(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    rules: bool = False,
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
    """
    from hedgerow import evaluation
    from hedgerow.cli.showing import with_rules
    from hedgerow.errors import quietly
    from hedgerow.evaluation.overlap import read_given
    from hedgerow.io.text import aligned
    from hedgerow.tree.text import figures_text

    reading, folds = reading or ReadingOptions(), folds or FoldOptions()
    estimator, table = reading.load(model), reading.table(data)
    target = target or estimator._model.schema.target.name
    measured = None
    if rules:
        readable = with_rules(estimator)
        with quietly():
            rows, labels = read_given(estimator, table, target).scored_table(target)
            measured = readable.rule_table(rows, labels)
    refit = folds.folds is not None or folds.group or folds.time
    result = evaluation.evaluate(
        estimator, table, target, **(folds.arguments(len(table)) if refit else {"cv": None})
    )
    if as_json:
        print_json(result.to_dict() | ({} if measured is None else {"rules": measured.to_pylist()}))
    else:
        print(
            result if measured is None else f"{result}\n\n{aligned(figures_text(measured), '><<')}"
        )
