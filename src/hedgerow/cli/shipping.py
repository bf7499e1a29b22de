"""``report`` and ``export``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from hedgerow.cli.options import Data, ReadingOptions, check_output
from hedgerow.cli.terminal import say
from hedgerow.errors import MissingToolError, count

Required = Annotated[Path, Parameter(name=["--output", "-o"])]


def report(
    model: Path,
    data: Data | None = None,
    /,
    *,
    output: Required,
    reading: ReadingOptions | None = None,
) -> None:
    """Write one offline HTML page: scores, the model, its rules and its columns.

    Parameters
    ----------
    model
        A saved model.
    data
        Labelled rows to score it on as well.
    output
        The HTML file to write.
    """
    from hedgerow.report import write_report

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    write_report(reading.load(model), output, None if data is None else reading.table(data))
    say(f"Wrote {output}.")


def export(
    model: Path,
    /,
    *,
    output: Required,
    to: Literal["sql", "python", "c", "native", "csharp", "onnx"] | None = None,
    table: str = "data",
    dialect: str = "sqlite",
    name: str | None = None,
    verify: Data | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Write a tree or rules as a program that gives the same answers.

    Parameters
    ----------
    model
        A saved tree or rule list.
    output
        The file to write.
    to
        The target. By default, what the output's suffix suggests.
    table
        sql: the table to select from (data).
    dialect
        sql: sqlite (the default), duckdb, postgres, or another that sqlglot knows.
    name
        c, native: the prefix of its names (model). csharp: the class's name (Model).
    verify
        Run the export on this table first, and fail if any row differs from the model.
    """
    reading = reading or ReadingOptions()
    check_output(output, model, verify)
    if to == "native" or (to is None and output.suffix.lower() in (".so", ".dylib", ".dll")):
        check_output(output.with_suffix(".h"), model, verify)
    estimator: Any = reading.load(model)
    rows = None if verify is None else reading.table(verify)
    try:
        estimator.export(output, to, table=table, dialect=dialect, name=name, verify=rows)
    except MissingToolError as error:
        if rows is None:
            raise
        estimator.export(output, to, table=table, dialect=dialect, name=name)
        raise MissingToolError(f"Wrote {output}, but could not verify it. {error}") from None
    say(f"Wrote {output}.")
    if rows is not None:
        print(
            "Verified: the export gives the model's label and probabilities on "
            f"{count(len(rows), 'row')}."
        )
