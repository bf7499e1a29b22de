"""Small example tables. README.md in this folder credits their authors."""

from pathlib import Path

import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.io.read import read_table

NAMES = ("penguins", "tennis", "loans", "policies")


def example_path(name: str) -> Path:
    if name not in NAMES:
        raise HedgerowError(f"There is no example called {name!r}. Try {' or '.join(NAMES)}.")
    return Path(__file__).with_name(f"{name}.csv")


def load_example(name: str) -> pa.Table:
    """Read one of the bundled tables.

    Parameters
    ----------
    name : {"penguins", "tennis", "loans", "policies"}
        Their targets are ``species``, ``PlayTennis``, ``status``, and ``claims`` or ``cost``.
        The loans and the policies are made up.

    Returns
    -------
    pyarrow.Table

    Examples
    --------
    >>> load_example("tennis").shape
    (14, 6)
    """
    return read_table(example_path(name))
