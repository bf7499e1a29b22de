"""Colours for classes, from Okabe and Ito's set for colour-blind readers."""

from collections.abc import Callable, Collection

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.io.text import number_text
from hedgerow.schema import printable
from hedgerow.tree import Tree

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
OTHER = "#999999"
_EMPTY = "#DDDDDD"
INK = "#222222"
FAINT = "#666666"


def class_colours(totals: Floats, predicted: int | None = None) -> list[str]:
    """Choose a colour for each class. Beyond seven, the rarest share a grey, unless predicted."""
    totals = np.where(np.arange(len(totals)) == predicted, np.inf, totals)
    commonest = np.sort(np.argsort(-totals, kind="stable")[: len(PALETTE)]).tolist()
    return [
        PALETTE[commonest.index(label)] if label in commonest else OTHER
        for label in range(len(totals))
    ]


def bar_parts(counts: Floats, colours: list[str]) -> list[tuple[str, float]]:
    """Give the colour and share of each visible segment of a bar of class counts."""
    shares = dict.fromkeys((*PALETTE, OTHER), 0.0)
    for colour, share in zip(colours, (counts / (counts.sum() or 1)).tolist(), strict=True):
        shares[colour] += share
    return [(colour, share) for colour, share in shares.items() if share >= 0.005] or [(OTHER, 1.0)]


def legend(
    names: list[str], colours: list[str], predicted: Collection[int] = ()
) -> list[tuple[str, str]]:
    """List a legend's labels and colours. The grey entry names only ``predicted`` classes."""
    own = [(name, colour) for name, colour in zip(names, colours, strict=True) if colour != OTHER]
    grey = [names[label] for label in sorted(set(predicted)) if colours[label] == OTHER]
    if n_unnamed := len(names) - len(own) - len(grey):
        grey.append(f"{n_unnamed:,} more")
    return [*own, (", ".join(grey), OTHER)] if grey else own


def node_bars(
    tree: Tree, ends: Collection[int] = (), predicted: int | None = None
) -> tuple[list[tuple[str, str]], Callable[[int], list[tuple[str, float]]]]:
    """Give a tree's legend, and a function from a node's index to the segments of its bar.

    A bar shows the node's classes, or how high its mean is. The legend names the classes that the
    nodes ``ends`` predict, and the class ``predicted`` for a highlighted row.
    """
    if classes := tree.schema.classes:
        colours = class_colours(tree.arrays.stats[0], predicted)
        keys = legend(list(map(printable, classes)), colours, tree.outputs.classes[list(ends)])
        return keys, lambda node: bar_parts(tree.arrays.stats[node], colours)
    means = tree.proportions[:, 0]
    low, high = means.min(), means.max()
    shares = (means - low) / (high - low or 1)
    noun = "rate" if tree.schema.has_exposure else "mean"
    keys = [(f"{noun}, from {number_text(low)} to {number_text(high)}", PALETTE[0])]
    return keys, lambda node: [(PALETTE[0], shares[node]), (_EMPTY, 1 - shares[node])]
