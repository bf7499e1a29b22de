"""The result of reading text as numbers or as dates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Parsed:
    values: NDArray[np.float64]
    """NaN where the text does not fit."""
    style: str | None = None
    """The decimal mark or date order that the text itself proves, if it does."""
    doubtful: NDArray[np.bool_] | None = None
    """The texts that read two ways, if there are any and nothing in the column settles it."""
    unit: str = ""
    note: str | None = None
