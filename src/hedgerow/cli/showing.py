"""The commands that inspect a saved model: ``show``, ``explain`` and ``similar``."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.options import AsJson, Data, Output, ReadingOptions, SavedModel, check_output
from hedgerow.cli.terminal import json_text, say
from hedgerow.errors import HedgerowError, quote

if TYPE_CHECKING:
    from hedgerow.core.fitted import Fitted


def model_text(fitted: "Fitted", most_lines: int | None = None, whole: bool = False) -> str:
    """The printed model and its notes, cut to ``most_lines`` lines after the heading.

    A model that has an overview prints that instead, unless it is wanted ``whole``.
    """
    if not whole and fitted.overview():
        return str(fitted)
    every = fitted.model.text_lines()
    lines = [next(every), *islice(every, most_lines)]
    if next(every, None) is not None:
        lines.append("... and more, which hedgerow show prints.")
    return "\n".join(lines + fitted.notes())


def _sizes_text(fitted: "Fitted") -> str:
    """The table of scores by size, with what is needed to read it."""
    from hedgerow.io.text import aligned
    from hedgerow.tree.sizes import score_name, size_table
    from hedgerow.tree.text import figures_text

    names, *rows = figures_text(size_table(fitted.model))
    headings = [score_name(name, fitted.learner.loss_function) for name in names]
    lines = [aligned([headings, *rows], ">")]
    if "skill" in names:
        lines.append(
            "Skill is the share of one leaf's log-loss saved. Go by it if a class is rare."
        )
    return "\n".join(lines)


def described(fitted: "Fitted") -> dict[str, Any]:
    """Describe a model as plain data, for --json."""
    from hedgerow.rules.table import rules_of
    from hedgerow.schema import plain_data
    from hedgerow.scorecard.outputs import points_table_of
    from hedgerow.store.parameters import pack

    model, schema = fitted.model, fitted.schema
    size, unit = model.size
    found = {"model": fitted.learner.name, "rows": schema.n_rows, unit: size, "text": str(model)}
    found["weight_kind"] = schema.weight_kind
    found |= {"target": plain_data(schema.target), "columns": list(map(vars, schema.columns))}
    found |= {
        name: value if isinstance(value, dict) else pack(value)
        for name, value in model.settings().items()
    }
    rules = rules_of(model)
    table = rules.table() if rules else points_table_of(model)
    if table is not None:
        shares = zip(schema.columns, schema.by_column(model.importances).tolist(), strict=True)
        found["importances"] = {column.name: share for column, share in shares}
        found["rule_table" if rules else "points_table"] = table.to_pylist()
    return found


def _write_points(fitted: "Fitted", output: Path | None, as_json: bool) -> None:
    from hedgerow.io.scored import write_tables
    from hedgerow.scorecard.outputs import points_table_of

    if (table := points_table_of(fitted.model)) is None:
        raise HedgerowError(f"{fitted.learner.name} has no points table. Only scorecards do.")
    if as_json and output:
        raise HedgerowError("--json prints the table. For a file, give -o alone, such as a .jsonl.")
    if output and output.suffix.lower() in (".svg", ".png", ".pdf", ".dot"):
        raise HedgerowError("--points writes a table: .csv, .parquet or .jsonl.")
    if as_json:
        print(json_text(table.to_pylist()))
    else:
        write_tables([table], output, None)
    if output:
        say(f"Wrote {output}.")


def show(
    model: SavedModel,
    data: Data | None = None,
    /,
    *,
    whole: Annotated[bool, Parameter(name="--all")] = False,
    rules: bool = False,
    points: bool = False,
    sizes: bool = False,
    columns: bool = False,
    working: bool = False,
    depth: int | None = None,
    output: Output = None,
    max_leaves: int = 40,
    as_json: AsJson = False,
    reading: ReadingOptions | None = None,
) -> None:
    """Print or draw a saved model.

    Parameters
    ----------
    data
        The training table, which only --working needs.
    whole
        Print every branch of a large tree, instead of an overview.
    rules
        List the model's rules, with support, confidence and lift.
    points
        Write a scorecard's lines as CSV, or to the .csv, .parquet or .jsonl file of -o.
    sizes
        List the held-out scores at each number of leaves, to help choose train's --max-leaves.
    columns
        List how each column was read.
    working
        Show how each split was chosen: the node's entropy and the candidates' scores.
    depth
        The deepest level that --working shows.
    output
        Draw to this file: a tree (.svg, .png, .dot), or a scorecard, --sizes or knn's score by k
        (.svg, .png, .pdf).
    max_leaves
        The most leaves to draw, by default 40. Larger trees have branches folded.
    """
    from hedgerow.codebook import Codebook
    from hedgerow.draw import charts
    from hedgerow.draw.models import draw_model
    from hedgerow.explain.working import working as working_of
    from hedgerow.io.text import aligned
    from hedgerow.rules.table import rule_table
    from hedgerow.tree.sizes import require_sizes, size_table
    from hedgerow.tree.text import figures_text

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    fitted = reading.load(model)
    if rules + points + sizes + columns + working > 1 or (output and (rules or columns or working)):
        raise HedgerowError(
            "Give one of --rules, --points, --sizes, --columns and --working, "
            "and -o only alone or with --points or --sizes."
        )
    if working != (data is not None):
        raise HedgerowError(
            "--working and the training table go together: hedgerow show MODEL DATA --working."
        )
    if sizes:
        require_sizes(fitted)
    if points:
        _write_points(fitted, output, as_json)
    elif output:
        if sizes:
            charts.finished(charts.size_chart(fitted), output)
        else:
            draw_model(fitted.model, fitted, output, None, max_leaves, None)
        say(f"Drew {output}.")
    elif data is not None:
        account = working_of(fitted, reading.table(data), max_depth=depth)
        print(json_text(account.to_dict()) if as_json else account)
    elif as_json and (rules or sizes):
        print(json_text((size_table(fitted.model) if sizes else rule_table(fitted)).to_pylist()))
    elif rules:
        headings, *cells = figures_text(rule_table(fitted))
        headings = [fitted.weight_noun if name == "rows" else name for name in headings]
        print(aligned([headings, *cells], "><<"))
    elif sizes:
        print(_sizes_text(fitted))
    elif as_json:
        print(json_text(described(fitted)))
    else:
        score = f"\n\n{fitted.scorecard.summary()}" if fitted.scorecard else ""
        print(Codebook(fitted.schema) if columns else model_text(fitted, whole=whole) + score)


def explain(
    model: SavedModel,
    data: Data,
    /,
    *,
    row: int,
    output: Output = None,
    axes: tuple[str, str] | None = None,
    column: list[str] | None = None,
    as_json: AsJson = False,
    reading: ReadingOptions | None = None,
) -> None:
    """Explain the prediction for one row.

    Parameters
    ----------
    data
        The table, or - for standard input.
    row
        The number of the row to explain. The first row below the header is 1.
    output
        Also draw, to this file, the row's path through a tree, its lines or its neighbours.
    axes
        For knn: the two columns on the axes of the picture.
    column
        For knn: a column to print for each neighbour, instead of the most important. Repeatable.
    """
    from hedgerow.draw.models import draw_model
    from hedgerow.explain import explain_row, explained_rows
    from hedgerow.explain.neighbors import explain_columns

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    fitted = reading.load(model)
    table = reading.table(data)
    if not 1 <= row <= len(table):
        raise HedgerowError(
            f"There is no row {row}. Rows count from 1, and the last is {len(table):,}."
        )
    (query,) = explained_rows(fitted, table, row - 1)
    explanation = explain_row(fitted.model, query, fitted.learner.n_jobs)
    if column:
        (explanation,) = explain_columns(fitted.model, fitted, table, row - 1, column)
    if output:
        draw_model(fitted.model, fitted, output, query, 40, axes)
    print(json_text({"row": row} | explanation.to_dict()) if as_json else explanation)


def similar(
    model: Path,
    /,
    *fields: str,
    k: Annotated[int, Parameter(name=["--k", "-k"])] = 5,
    where: list[str] | None = None,
    as_json: AsJson = False,
) -> None:
    """List a knn model's training rows that are most similar to the values given.

    Parameters
    ----------
    model
        A saved knn model.
    fields
        The values to match, each as COLUMN=VALUE. Other columns are ignored.
    k
        The number of rows to list, by default 5.
    where
        List only rows that meet this condition, such as 'sold>=2025-01-01'. It compares a column
        with a value by =, !=, <, <=, > or >=. Repeatable: a row must meet them all.
    """
    from hedgerow import dispatch
    from hedgerow.explain.filters import Conditions
    from hedgerow.explain.neighbors import cell_text
    from hedgerow.explain.similar import similar_rows
    from hedgerow.io.text import aligned
    from hedgerow.schema import plain_data, printable

    for field in fields or [""]:
        if "=" not in field:
            instead = f", not {quote(field)}" if fields else ""
            raise HedgerowError(f"Give one or more fields as COLUMN=VALUE{instead}.")
    fitted = dispatch.load(model)
    given = dict(field.split("=", 1) for field in fields)
    table = similar_rows(fitted.model, fitted, given, k, Conditions(where) if where else None)
    if as_json:
        print(json_text(plain_data(table.to_pylist())))
        return

    lines = [list(map(printable, table.column_names))]
    for row, distance, *cells in map(dict.values, table.to_pylist()):
        texts = ["missing" if cell is None else cell_text(cell) for cell in cells]
        lines.append([str(row), "unknown" if distance is None else f"{distance:.4g}", *texts])
    print(aligned(lines, "<"))
