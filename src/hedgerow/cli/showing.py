"""``show`` and ``explain``: reading a model and its reasons."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hedgerow.cli.options import AsJson, Data, Output, ReadingOptions, check_output
from hedgerow.cli.terminal import print_json, say
from hedgerow.errors import HedgerowError

if TYPE_CHECKING:
    from hedgerow.core.fitted import Fitted


def model_text(fitted: "Fitted", most_lines: int | None = None) -> str:
    """``most_lines`` does not count the heading."""
    every = fitted.model.text_lines()
    lines = [next(every), *islice(every, most_lines)]
    if next(every, None) is not None:
        lines.append("... and more, which hedgerow show prints.")
    return "\n".join(lines + fitted.notes())


def described(fitted: "Fitted") -> dict[str, Any]:
    """A model as plain values."""
    from hedgerow.rules.table import rules_of
    from hedgerow.schema import plain_data
    from hedgerow.store.parameters import pack

    model, schema, (size, unit) = fitted.model, fitted.schema, fitted.model.size
    found = {"model": fitted.learner.name, "rows": schema.n_rows, unit: size, "text": str(model)}
    found["weight_kind"] = schema.weight_kind
    found |= {"target": plain_data(schema.target), "columns": list(map(vars, schema.columns))}
    found |= {
        name: value if isinstance(value, dict) else pack(value)
        for name, value in model.settings().items()
    }
    if rules := rules_of(model):
        shares = zip(schema.columns, schema.by_column(model.importances).tolist(), strict=True)
        found["importances"] = {column.name: share for column, share in shares}
        found["rule_table"] = rules.table().to_pylist()
    return found


def show(
    model: Path,
    data: Data | None = None,
    /,
    *,
    rules: bool = False,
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
    model
        A saved model.
    data
        For --working: the table that it was trained on.
    rules
        Its rules, with support, confidence and lift.
    sizes
        Accuracy against the number of leaves, to choose --max-leaves by.
    columns
        What was made of each column.
    working
        Each node's entropy and candidate splits, and why the winner won.
    depth
        Stop the working at this depth.
    output
        Draw it: a tree as .svg, .png or .dot; sizes, or the score against k, as .svg or .png.
    max_leaves
        Fold a drawn tree to this many leaves (40).
    """
    from hedgerow.codebook import Codebook
    from hedgerow.draw import charts
    from hedgerow.draw.models import draw_model
    from hedgerow.explain.working import working as working_of
    from hedgerow.io.text import aligned
    from hedgerow.rules.table import rule_table
    from hedgerow.tree.text import figures_text

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    fitted = reading.load(model)
    if rules + sizes + columns + working > 1 or (output and (rules or columns or working)):
        raise HedgerowError(
            "Give one of --rules, --sizes, --columns and --working, "
            "and -o only alone or with --sizes."
        )
    if working != (data is not None):
        raise HedgerowError(
            "--working and the training table go together: hedgerow show MODEL DATA --working."
        )
    if sizes and fitted.model.edits:
        raise HedgerowError("This tree was edited by hand, so the scores by size no longer apply.")
    if sizes and not fitted.model.sizes:
        raise HedgerowError(
            f"Only --model tree chooses its own size, and this is a {fitted.learner.name}."
        )
    if output:
        if sizes:
            charts.finished(charts.size_chart(fitted), output)
        else:
            draw_model(fitted.model, fitted, output, None, max_leaves, None)
        say(f"Drew {output}.")
    elif data is not None:
        account = working_of(fitted, reading.table(data), max_depth=depth)
        print_json(account.to_dict()) if as_json else print(account)
    elif rules or sizes:
        table, sides = (
            (charts.size_table(fitted.model), ">") if sizes else (rule_table(fitted), "><<")
        )
        print_json(table.to_pylist()) if as_json else print(aligned(figures_text(table), sides))
    elif as_json:
        print_json(described(fitted))
    else:
        score = f"\n\n{fitted.scorecard.summary()}" if fitted.scorecard else ""
        print(Codebook(fitted.schema) if columns else model_text(fitted) + score)


def explain(
    model: Path,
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
    """Give the reason for one row's answer.

    Parameters
    ----------
    model
        A saved model.
    data
        The table, or - for standard input.
    row
        The row, from 1 for the first below the header.
    output
        Also draw it: the row's path through a tree, or its neighbours and the decision regions.
    axes
        The two columns to draw neighbours in.
    column
        A column to print for the neighbours, instead of those that weigh most. Repeatable.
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
    print_json({"row": row} | explanation.to_dict()) if as_json else print(explanation)
