"""The ``edit`` command."""

import csv
import re
from typing import TYPE_CHECKING, Any

from hedgerow.cli.options import Data, ReadingOptions, RequiredOutput, SavedModel, check_output
from hedgerow.cli.showing import model_text
from hedgerow.cli.terminal import say
from hedgerow.errors import HedgerowError, quote

if TYPE_CHECKING:
    from hedgerow.schema import Schema


def edit(
    model: SavedModel,
    data: Data | None = None,
    /,
    *,
    output: RequiredOutput,
    split: tuple[str, str] | None = None,
    merge: str | None = None,
    drop: list[str] | None = None,
    rebin: list[str] | None = None,
    refit: bool = False,
    cutoff: float | None = None,
    share: float | None = None,
    recall: float | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Change a tree or a scorecard by hand, or set a classifier's cut-off.

    Several changes apply in the order in which the options are listed here.

    Parameters
    ----------
    data
        Labelled rows, from which the leaves or the points are computed again.
    output
        Where to save the new model.
    split
        Split a node anew: NODE COLUMN, or NODE COLUMN=VALUE to choose the threshold or the
        comma-separated categories. NODE is a leaf's number, or a range of leaves such as 5-6.
    merge
        Join a range of leaves, such as 5-6, into one. They are numbered as after any --split.
    drop
        Take a column out of a scorecard, with the pairs that use it. May be repeated.
    rebin
        Set a scorecard's lines for a column: COLUMN=A,B,C, with thresholds or with a category for
        each line. Join categories in one line with +, as in car+home,cards. May be repeated.
    refit
        Keep the splits or lines, and fit their numbers again on DATA.
    cutoff
        Predict the positive class when its probability is at least this.
    share
        Choose the cut-off that flags at most this share of DATA, or else of the training rows.
    recall
        Choose the highest cut-off that finds this share of the positive class in DATA, or else in
        the training rows.
    """
    from hedgerow import edit as edits
    from hedgerow import store
    from hedgerow.core.metadata import Metadata
    from hedgerow.dispatch import load
    from hedgerow.rules.cutoff import with_cutoff

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    sets_cutoff = cutoff is not None or share is not None or recall is not None
    needs_rows = split or drop or rebin or refit
    if not (needs_rows or merge or sets_cutoff):
        raise HedgerowError(
            "Say what to change: --split, --merge, --drop, --rebin, --refit, --cutoff, --share or "
            "--recall."
        )
    if data is None and needs_rows:
        raise HedgerowError(
            "--split, --drop, --rebin and --refit need rows: hedgerow edit MODEL DATA."
        )
    fitted = reading.load(model)
    table = None if data is None else reading.table(data)
    if split:
        node = _node(split[0])
        fitted = edits.split(fitted, node, table, None, *_column_and_value(fitted.schema, split[1]))
    if merge:
        fitted = edits.merge(fitted, _node(merge))
    for column in drop or ():
        fitted = edits.drop(fitted, column, table, None, Metadata())
    for text in rebin or ():
        column, at = _column_and_lines(fitted.schema, text)
        fitted = edits.rebin(fitted, column, table, None, at, Metadata())
    if refit:
        fitted = edits.refit(fitted, table, None)
    if sets_cutoff:
        fitted = with_cutoff(fitted, cutoff, share, table if cutoff is None else None, recall)
    saved = load(model).learner  # the options for reading DATA are not the model's own
    names = "missing", "decimal", "date_order", "n_jobs"
    store.save(fitted.with_settings(**{name: getattr(saved, name) for name in names}), output)
    print(model_text(fitted))
    say(f"Saved the model to {output}. Score it on new rows with hedgerow evaluate.")


def _node(text: str) -> int | tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,9})(?:[-,:](\d{1,9}))?", text.strip())):
        raise HedgerowError(
            f"A NODE is a leaf's number, or a range such as 5-6, not {quote(text)}."
        )
    return (int(found[1]), int(found[2])) if found[2] else int(found[1])


def _column_and_value(schema: "Schema", text: str) -> tuple[str, str | list[str] | None]:
    """Parse COLUMN or COLUMN=VALUE. A name may hold an equals sign, and a category a comma."""
    from hedgerow.edit.table import feature_named
    from hedgerow.io.cells import as_text

    if text in schema.feature_index or "=" not in text:
        return text, None
    names = [name for name in schema.feature_index if text.startswith(f"{name}=")]
    name = max(names, key=len, default=text.partition("=")[0])
    column = schema.features[feature_named(schema, name)]
    value = text[len(name) + 1 :]
    if not column.categories or value in map(as_text, column.categories):
        return name, value
    return name, next(csv.reader([value], skipinitialspace=True))


def _column_and_lines(schema: "Schema", text: str) -> tuple[str, list[Any]]:
    """Parse COLUMN=A,B,C. Among categories, + joins those of one line unless it is in a name."""
    from hedgerow.edit.table import feature_named
    from hedgerow.io.cells import as_text

    name, value = _column_and_value(schema, text)
    if not value:
        raise HedgerowError(f"--rebin takes COLUMN=A,B,C, not {quote(text)}.")
    categories = set(map(as_text, schema.features[feature_named(schema, name)].categories))
    if not categories:
        return name, next(csv.reader([str(value)], skipinitialspace=True))
    items = [value] if isinstance(value, str) else value
    return name, [item if item in categories else item.split("+") for item in items]
