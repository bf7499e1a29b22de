"""Colours for classes, from Okabe and Ito's set for colour-blind readers."""

import numpy as np

from hedgerow._runtime.jit import Floats

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
OTHER = "#999999"
INK, FAINT = "#222222", "#666666"


def class_colours(totals: Floats) -> list[str]:
    """A colour for each class. Beyond seven, the rarest share a grey."""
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


def legend(names: list[str], colours: list[str]) -> list[tuple[str, str]]:
    own = [(name, colour) for name, colour in zip(names, colours, strict=True) if colour != OTHER]
    return own + [(f"{len(names) - len(own):,} more", OTHER)] * (len(own) < len(names))
