"""``show`` and ``explain``: reading a model and its reasons."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hedgerow.cli.options import AsJson, Data, Output, ReadingOptions, check_output
from hedgerow.cli.terminal import print_json, say
from hedgerow.errors import HedgerowError, count

if TYPE_CHECKING:
    from hedgerow.estimators import Estimator
    from hedgerow.estimators.readable import WithRules


def with_rules(model: "Estimator") -> "WithRules":
    return _offering(model, "rule_table", "Only trees and rule lists have rules")


def _offering(model: "Estimator", method: str, refusal: str) -> Any:
    if not hasattr(type(model), method):
        raise HedgerowError(f"{refusal}, and this is a {type(model).__name__}.")
    return model


def model_text(model: "Estimator", most_lines: int | None = None) -> str:
    from hedgerow.tree.text import tree_lines

    size, unit = model._size()
    heading = {
        "leaves": f"A tree with {count(size, 'leaf', 'leaves')}:",
        "rules": f"{count(size, 'rule')}; the first that a row meets decides:",
    }
    every = tree_lines(model._model) if unit == "leaves" else iter(str(model).split("\n"))
    lines = list(islice(every, most_lines))
    lines += ["... and more, which hedgerow show prints."] * (next(every, None) is not None)
    return "\n".join(([heading[unit]] if unit in heading else []) + lines)


def described(model: Any) -> dict[str, Any]:
    """A model as plain values."""
    from hedgerow.schema import plain_data
    from hedgerow.store.parameters import pack

    schema, (size, unit) = model.codebook_.schema, model._size()
    found = {"model": type(model).__name__, "rows": schema.n_rows, unit: size, "text": str(model)}
    found |= {"target": plain_data(schema.target), "columns": list(map(vars, schema.columns))}
    if unit == "neighbours":
        return (
            found
            | {
                name: pack(getattr(model, f"{name}_"))
                for name in ("k", "p", "weights", "scale", "feature_weights")
            }
            | {"k_scores": model.k_scores_}
        )
    importances = dict(
        zip(
            (column.name for column in schema.columns),
            model.feature_importances_.tolist(),
            strict=True,
        )
    )
    return found | {"importances": importances, "rule_table": model.rule_table().to_pylist()}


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
        Each node's entropy and candidate tests, and why the winner won.
    depth
        Stop the working at this depth.
    output
        Draw it: a tree as .svg, .png or .dot; sizes, or the score against k, as .svg or .png.
    max_leaves
        Fold a drawn tree to this many leaves (40).
    """
    from hedgerow.io.text import aligned
    from hedgerow.tree.text import figures_text

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    estimator: Any = reading.load(model)
    if rules + sizes + columns + working > 1 or (output and (rules or columns or working)):
        raise HedgerowError(
            "Give one of --rules, --sizes, --columns and --working, "
            "and -o only alone or with --sizes."
        )
    if working != (data is not None):
        raise HedgerowError(
            "--working and the training table go together: hedgerow show MODEL DATA --working."
        )
    if sizes:
        _offering(estimator, "size_table", "Only --model tree chooses its own size")
    if output:
        if sizes or hasattr(estimator, "plot_scores"):
            (estimator.plot_sizes if sizes else estimator.plot_scores)(output)
        else:
            _offering(estimator, "draw", "Only trees and neighbours are drawn").draw(
                output, max_leaves=max_leaves
            )
        say(f"Drew {output}.")
    elif data is not None:
        account = _offering(estimator, "working", "Only trees have working").working(
            reading.table(data), max_depth=depth
        )
        print_json(account.to_dict()) if as_json else print(account)
    elif rules or sizes:
        table = estimator.size_table() if sizes else with_rules(estimator).rule_table()
        print_json(table.to_pylist()) if as_json else print(
            aligned(figures_text(table), ">" if sizes else "><<")
        )
    elif as_json:
        print_json(described(estimator))
    else:
        score = f"\n\n{estimator.scorecard_.summary()}" if estimator.scorecard_ else ""
        print(estimator.codebook_ if columns else model_text(estimator) + score)


def explain(
    model: Path,
    data: Data,
    /,
    *,
    row: int,
    output: Output = None,
    axes: tuple[str, str] | None = None,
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
    """
    reading = reading or ReadingOptions()
    check_output(output, model, data)
    estimator: Any = reading.load(model)
    table = reading.table(data)
    if not 1 <= row <= len(table):
        raise HedgerowError(
            f"There is no row {row}. Rows count from 1, and the last is {len(table):,}."
        )
    explanation = estimator.explain(table, row - 1)
    if output and hasattr(estimator, "plot_neighbors"):
        estimator.plot_neighbors(table, output, row=row - 1, columns=axes)
    elif output:
        _offering(estimator, "draw", "Only trees and neighbours are drawn").draw(
            output, X=table, row=row - 1
        )
    print_json({"row": row} | explanation.to_dict()) if as_json else print(explanation)
