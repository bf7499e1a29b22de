"""Users' text, fitted into a picture without breaking a word."""

import textwrap

from hedgerow.schema import Value, printable

_LONGEST_WORD = 100
"""A longer word is cut short, as it would make the picture unreadably wide."""


def wrapped(text: str, width: int, most_lines: int | None) -> list[str]:
    """Wrap text between words into at most ``most_lines`` lines. Dots mark what is left out."""
    lines = [
        line if len(line) <= _LONGEST_WORD else f"{line[:_LONGEST_WORD]}..."
        for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    ]
    if most_lines and len(lines) > most_lines:
        lines[most_lines - 1 :] = [f"{lines[most_lines - 1]} ..."]
    return lines


def label_text(value: Value, width: int = 30) -> str:
    """Format a value as a chart's label, on at most two lines."""
    return "\n".join(wrapped(printable(value), width, 2))
