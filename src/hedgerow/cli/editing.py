"""``edit``."""

import csv
import re
from pathlib import Path
from typing import Any

from hedgerow.cli.options import Data, ReadingOptions, check_output
from hedgerow.cli.shipping import Required
from hedgerow.cli.showing import model_text
from hedgerow.cli.terminal import say
from hedgerow.errors import HedgerowError, quote


def edit(
    model: Path,
    data: Data | None = None,
    /,
    *,
    output: Required,
    split: tuple[str, str] | None = None,
    merge: str | None = None,
    refit: bool = False,
    cutoff: float | None = None,
    share: float | None = None,
    reading: ReadingOptions | None = None,
) -> None:
    """Change a tree by hand, or set a classifier's cut-off. Edits apply in the order below.

    Parameters
    ----------
    model
        A saved model.
    data
        Labelled rows, from which the counts and answers are worked out again.
    output
        Where to save the new model.
    split
        NODE COLUMN, or NODE COLUMN=VALUE with a threshold or with comma-separated categories.
        A NODE is a leaf's number, or the first and last leaves below it, such as 5-6.
    merge
        NODE: make one leaf of it. Its numbers are those after any split.
    refit
        Keep the splits, and count the leaves again.
    cutoff
        Answer the positive class from this probability up.
    share
        Instead, flag at most this share of DATA, or of the training rows.
    """
    from hedgerow import edit as edits
    from hedgerow import store
    from hedgerow.dispatch import load
    from hedgerow.rules.cutoff import with_cutoff

    reading = reading or ReadingOptions()
    check_output(output, model, data)
    sets_cutoff = cutoff is not None or share is not None
    if not (split or merge or refit or sets_cutoff):
        raise HedgerowError("Say what to change: --split, --merge, --refit, --cutoff or --share.")
    if data is None and (split or refit):
        raise HedgerowError("--split and --refit need rows: hedgerow edit MODEL DATA.")
    fitted, table = reading.load(model), None if data is None else reading.table(data)
    if split:
        fitted = edits.split(
            fitted, _node(split[0]), table, None, *_column_and_value(fitted.schema, split[1])
        )
    if merge:
        fitted = edits.merge(fitted, _node(merge))
    if refit:
        fitted = edits.refit(fitted, table, None)
    if sets_cutoff:
        fitted = with_cutoff(fitted, cutoff, share, None if share is None else table)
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


def _column_and_value(schema: Any, text: str) -> tuple[str, Any]:
    """A column's name may itself hold an equals sign, and a category a comma."""
    from hedgerow.edit.splits import feature_named
    from hedgerow.io.cells import as_text

    if text in schema.feature_index or "=" not in text:
        return text, None
    names = [name for name in schema.feature_index if text.startswith(f"{name}=")]
    name = max(names, key=len, default=text.partition("=")[0])
    column, value = schema.features[feature_named(schema, name)], text[len(name) + 1 :]
    if not column.categories or value in map(as_text, column.categories):
        return name, value
    return name, next(csv.reader([value], skipinitialspace=True))
