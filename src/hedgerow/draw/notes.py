"""What every display of a model must say beside it: its constraints, edits and cut-off."""

from functools import singledispatch

from hedgerow.core.model import Model
from hedgerow.schema import printable
from hedgerow.tree import Tree


def notes_of(model: Model) -> list[str]:
    """Give the sentences that state a model's constraints, edits and cut-off."""
    if not model.cutoff:
        return _own_notes(model)
    label = printable(model.schema.classes[model.cutoff.positive])
    percent = 100 * model.cutoff.probability
    return [*_own_notes(model), f"It answers “{label}” from a probability of {percent:.6g}% up."]


@singledispatch
def _own_notes(model: Model) -> list[str]:
    return []


@_own_notes.register
def _tree_notes(tree: Tree) -> list[str]:
    return tree.notes()
