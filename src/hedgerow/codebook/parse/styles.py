"""What is known before text is read as numbers, dates or times, and what comes of reading it.

Some text reads two ways, such as 1,250 and 01/02/2024. So that a row has one answer whatever rows
come with it, the style is chosen in this order:

1. the user's option;
2. the style that the column had in training;
3. what the column's other cells prove, if there are enough of them.

Other cells may turn a reading into a refusal, but never into another reading.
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
"""A cell that reads only one way settles at most this many that read two. It may be a slip."""


@dataclass(frozen=True)
class Known:
    """What is known of a column before its text is read."""

    style: str | None = None
    """The user's option or training's style. It decides all text that reads two ways."""
    fallback: str | None = None
    """What earlier chunks of the column, or in training other columns, have proved."""
    unit: str = ""
    training_range: tuple[float, float] | None = None
    """None while training."""
    semicolons: bool = False
    """Whether the text is from a file with semicolons, as countries with decimal commas write."""


@dataclass(frozen=True)
class Parsed:
    """The distinct texts of a column, read. Each mask has an item for each text."""

    values: NDArray[np.float64]
    """NaN where the text does not fit."""
    style: str | None = None
    """The style that they were read in, if any of them shows one or needs one."""
    lasting: bool = True
    """Whether that style also holds for new rows. Plain decimals say nothing of 1,250."""
    two_way: NDArray[np.bool_] | None = None
    """The texts that read two ways, if there are any and the others do not settle them."""
    in_doubt: bool = False
    """Whether nothing else settles them either, so that ``values`` may not be used."""
    proofs: NDArray[np.bool_] | None = None
    """The texts that read in only one style."""
    may_be_thousands: bool = False
    """Whether all their points are as in 1.250, and were taken for decimal points."""
    unit: str = ""
    note: str | None = None
    """What was converted, in words. None for plain numerals and ISO dates and times."""
