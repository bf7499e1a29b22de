"""The commands that write a model for others to use: ``report`` and ``export``."""

from pathlib import Path

from hedgerow.cli.options import Data, ReadingOptions, RequiredOutput, SavedModel, check_output
from hedgerow.cli.terminal import say
from hedgerow.errors import MissingToolError, count


def report(
    model: SavedModel,
    data: Data | None = None,
    /,
    *,
    output: RequiredOutput,
    reading: ReadingOptions | None = None,
) -> None:
    """Write one offline HTML page: scores, the model, its rules and its columns.

    Parameters
    ----------
    data
        New rows, to check for drift and, if they have labels, to score the model on.
    output
        The HTML file to write.
    """
    from hedgerow.report import write_page

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    write_page(reading.load(model), output, None if data is None else reading.table(data))
    say(f"Wrote {output}.")


def export(
    model: Path,
    /,
    *,
    output: RequiredOutput,
    to: str | None = None,
    table: str = "data",
    dialect: str = "sqlite",
    name: str | None = None,
    verify: Data | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Export a tree or rule list as SQL, source code, ONNX or PMML that predicts the same.

    Parameters
    ----------
    model
        A saved tree or rule list.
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
        write(fitted, output, to, table, dialect, name, rows)
    except MissingToolError as error:
        if rows is None:
            raise
        write(fitted, output, to, table, dialect, name, other_columns=rows.column_names)
        raise MissingToolError(f"Wrote {output}, but could not verify it. {error}") from None
    say(f"Wrote {output}.")
    if rows is not None:
        outputs = "label and probabilities" if fitted.target.classes else "number"
        print(f"Verified: the export gives the model's {outputs} on {count(len(rows), 'row')}.")
