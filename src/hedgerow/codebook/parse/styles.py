"""What is known before text is read as numbers, dates or times, and what comes of reading it.

Some text is ambiguous, such as 1,250 and 01/02/2024. A *style* resolves it: a decimal mark, a date
order or the parts of a duration. A *proof* is a cell that fits only one style. So that a row has
one prediction whatever rows come with it, the style is chosen in this order:

1. the user's option;
2. the style that the column had in training;
3. what the column's other cells prove, if there are enough of them.

Other cells may cause a cell to be refused, but never change its value.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

STYLE_NAMES = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
    "h:m": "hours and minutes",
    "m:s": "minutes and seconds",
}
CELLS_PER_PROOF = 20
"""The most ambiguous cells that one proof resolves. It is limited, since a proof may be a typo."""


@dataclass(frozen=True)
class Known:
    """What is known of a column before its text is read."""

    style: str | None = None
    """The user's option or training's style. It decides all ambiguous text."""
    fallback: str | None = None
    """The style that earlier chunks of the column, or in training other columns, have proved."""
    unit: str = ""
    training_range: tuple[float, float] | None = None
    """The column's lowest and highest code in training. It is None during training."""
    semicolons: bool = False
    """Whether the text is from a file with semicolons, as countries with decimal commas write."""


@dataclass(frozen=True)
class Parsed:
    """The result of parsing a column's distinct texts. Each mask has an item for each text."""

    values: NDArray[np.float64]
    """The code of each text, or NaN where it cannot be parsed."""
    style: str | None = None
    """The style that the texts were read in, if any of them shows one or needs one."""
    holds_for_new_rows: bool = True
    """Whether ``style`` also applies to new rows. Plain decimals say nothing of 1,250."""
    ambiguous: NDArray[np.bool_] | None = None
    """A mask of the ambiguous texts, if there are any and the other texts do not resolve them."""
    is_unresolved: bool = False
    """Whether nothing resolves the ambiguous texts, so that ``values`` may not be used."""
    proofs: NDArray[np.bool_] | None = None
    """A mask of the texts that fit only one style."""
    may_be_thousands: bool = False
    """Whether every point in the texts is as in 1.250, and was taken for a decimal point."""
    unit: str = ""
    note: str | None = None
    """A description of what was converted. None for plain numerals and ISO dates and times."""
