"""Users' text, fitted into a picture without breaking a word."""

import textwrap

from hedgerow.schema import Value, printable

_LONGEST_WORD = 100
"""A longer one is no name, and would make the picture unreadably wide."""


def wrapped(text: str, width: int, most_lines: int | None) -> list[str]:
    """A word that is wider than ``width`` gets a line to itself. Dots mark what is left out."""
    lines = [
        line if len(line) <= _LONGEST_WORD else f"{line[:_LONGEST_WORD]}..."
        for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    ]
    if most_lines and len(lines) > most_lines:
        lines[most_lines - 1 :] = [f"{lines[most_lines - 1]} ..."]
    return lines


def label_text(value: Value, width: int = 30) -> str:
    """A name on at most two lines, for a chart."""
    return "\n".join(wrapped(printable(value), width, 2))
