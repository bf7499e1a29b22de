"""Colours for classes, from Okabe and Ito's set for colour-blind readers."""

from collections.abc import Callable, Collection

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.io.text import number_text
from hedgerow.schema import printable
from hedgerow.tree import Tree

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
OTHER, _EMPTY = "#999999", "#DDDDDD"
INK, FAINT = "#222222", "#666666"


def class_colours(totals: Floats, predicted: int | None = None) -> list[str]:
    """A colour for each class. Beyond seven, the rarest share a grey, unless it is predicted."""
    totals = np.where(np.arange(len(totals)) == predicted, np.inf, totals)
    commonest = np.sort(np.argsort(-totals, kind="stable")[: len(PALETTE)]).tolist()
    return [
        PALETTE[commonest.index(label)] if label in commonest else OTHER
        for label in range(len(totals))
    ]


def bar_parts(counts: Floats, colours: list[str]) -> list[tuple[str, float]]:
    """The colour and share of each part of a bar that is wide enough to see."""
    shares = dict.fromkeys((*PALETTE, OTHER), 0.0)
    for colour, share in zip(colours, (counts / (counts.sum() or 1)).tolist(), strict=True):
        shares[colour] += share
    return [(colour, share) for colour, share in shares.items() if share >= 0.005] or [(OTHER, 1.0)]


def legend(
    names: list[str], colours: list[str], answers: Collection[int] = ()
) -> list[tuple[str, str]]:
    """The keys. That of the grey classes names those among ``answers``, and counts the rest."""
    own = [(name, colour) for name, colour in zip(names, colours, strict=True) if colour != OTHER]
    grey = [names[label] for label in sorted(set(answers)) if colours[label] == OTHER]
    if n_unnamed := len(names) - len(own) - len(grey):
        grey.append(f"{n_unnamed:,} more")
    return own + [(", ".join(grey), OTHER)] * bool(grey)


def node_bars(
    tree: Tree, ends: Collection[int] = (), predicted: int | None = None
) -> tuple[list[tuple[str, str]], Callable[[int], list[tuple[str, float]]]]:
    """A tree's legend, and the parts of each node's bar: its classes, or how high its mean is.

    The legend names what the nodes ``ends`` answer, and the class ``predicted`` for a row.
    """
    if classes := tree.schema.classes:
        colours = class_colours(tree.arrays.stats[0], predicted)
        keys = legend(list(map(printable, classes)), colours, tree.answers.classes[list(ends)])
        return keys, lambda node: bar_parts(tree.arrays.stats[node], colours)
    means = tree.proportions[:, 0]
    low, high = means.min(), means.max()
    shares = (means - low) / (high - low or 1)
    keys = [(f"mean, from {number_text(low)} to {number_text(high)}", PALETTE[0])]
    return keys, lambda node: [(PALETTE[0], shares[node]), (_EMPTY, 1 - shares[node])]
