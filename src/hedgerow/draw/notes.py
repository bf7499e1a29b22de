"""What every display of a model must say beside it: its constraints, edits and cut-off."""

from functools import singledispatch

from hedgerow.core.figures import class_text
from hedgerow.core.model import Model
from hedgerow.scorecard.card import text
from hedgerow.scorecard.card.model import Card
from hedgerow.tree import Tree


def notes_of(model: Model) -> list[str]:
    """Give the sentences that state a model's constraints, edits and cut-off."""
    if not model.cutoff:
        return _own_notes(model)
    label = class_text(model.schema.classes[model.cutoff.positive], model.schema.target_name)
    return [
        *_own_notes(model),
        f"It answers “{label}” from a probability of {model.cutoff.text} up.",
    ]


@singledispatch
def _own_notes(model: Model) -> list[str]:
    return []


@_own_notes.register
def _tree_notes(tree: Tree) -> list[str]:
    return tree.notes()


_own_notes.register(Card, text.notes)
