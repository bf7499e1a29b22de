"""The commands that write a model for others to use: ``report`` and ``export``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from hedgerow.cli.options import Data, ReadingOptions, RequiredOutput, SavedModel, check_output
from hedgerow.cli.terminal import say
from hedgerow.errors import HedgerowError, MissingToolError, count, quote


def report(
    model: SavedModel,
    data: Data | None = None,
    /,
    *,
    output: RequiredOutput,
    by: str | None = None,
    period: Literal["month", "quarter", "year"] | None = None,
    training: Data | None = None,
    title: str | None = None,
    notes: str | None = None,
    labels: Annotated[list[str] | None, Parameter(name=["--label", "--labels"])] = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Write one offline HTML page: scores, the model, its rules and its columns.

    Parameters
    ----------
    data
        New rows, to check for drift and, if they have labels, to score the model on.
    output
        The HTML file to write.
    by
        Also score each group of this column, which the model need not use.
    period
        For dates in --by. By default, the shortest of which they span at most 24.
    training
        The training table. It adds a comparison with boosting, and stability, in about 40 fits.
    title
        The page's heading.
    notes
        Your own text, shown below the summary. A blank line starts a paragraph.
    labels
        A name to show for a column, as COLUMN=NAME. Repeatable.
    """
    from hedgerow.report import write_page
    from hedgerow.report.labels import column_names

    reading = reading or ReadingOptions()
    check_output(output, model, data, training)
    fitted = reading.load(model)
    shown = dict(_column_and_label(text, column_names(fitted.schema)) for text in labels or ())
    table, trained_on = (None if each is None else reading.table(each) for each in (data, training))
    write_page(
        fitted,
        output,
        table,
        by=by,
        period=period,
        training=trained_on,
        title=title,
        notes=notes,
        labels=shown,
    )
    say(f"Wrote {output}.")


def _column_and_label(text: str, columns: list[str]) -> tuple[str, str]:
    """Parse COLUMN=NAME, where either may hold an equals sign."""
    if "=" not in text:
        raise HedgerowError(f"Give --label as COLUMN=NAME, not {quote(text)}.")
    matching = [column for column in columns if text.startswith(f"{column}=")]
    column = max(matching, key=len, default=text.partition("=")[0])
    return column, text[len(column) + 1 :]


def export(
    model: Path,
    /,
    *,
    output: RequiredOutput,
    to: str | None = None,
    table: str = "data",
    dialect: str = "sqlite",
    name: str | None = None,
    reasons: int | None = None,
    verify: Data | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Export a model as SQL, source code, ONNX or PMML that predicts the same.

    Parameters
    ----------
    model
        A saved tree, rule list or scorecard.
    output
        The file to write.
    to
        The format: sql, python, c, native, csharp, onnx or pmml. By default it follows the suffix.
    table
        For sql: the table to select from. By default "data".
    dialect
        For sql: sqlite (the default), duckdb, postgres, mysql, spark, bigquery, snowflake, tsql,
        oracle or redshift.
    name
        For c and native: the prefix of names, by default "model". For csharp: the class, "Model".
    reasons
        For sql and pmml: also return this many ranked reasons for each row.
    verify
        Run the export on this table first, and fail if any row differs from the model.
        For a database that cannot be run here, write a query that checks the export there.
    """
    from hedgerow.export import checking_file, files_written
    from hedgerow.export import export as write

    reading = reading or ReadingOptions()
    for path in [*files_written(output, to), checking_file(output)]:
        check_output(path, model, verify)
    fitted = reading.load(model)
    rows = None if verify is None else reading.table(verify)
    try:
        write(fitted, output, to, table, dialect, name, rows, reasons=reasons)
    except MissingToolError as error:
        if rows is None:
            raise
        write(fitted, output, to, table, dialect, name, None, rows.column_names, reasons)
        raise MissingToolError(f"Wrote {output}, but could not verify it. {error}") from None
    say(f"Wrote {output}.")
    if rows is not None:
        outputs = "label and probabilities" if fitted.target.classes else "number"
        if reasons:
            outputs += ", and its reasons,"
        print(f"Verified: the export gives the model's {outputs} on {count(len(rows), 'row')}.")
