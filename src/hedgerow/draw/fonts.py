"""Which installed fonts can draw a picture's text."""

from collections.abc import Iterable
from functools import cache

from hedgerow.errors import needs, notify, quote

_SHOWN_CHARACTERS = 10


def fonts_for(text: str, font_files: Iterable[str]) -> list[str]:
    """Choose font files, in order, that draw the text. Give a notice if they cannot draw it all."""
    missing = {letter for letter in text if letter.isprintable() and not letter.isascii()}
    chosen = []
    for file in font_files:
        if not missing:
            break
        if drawn := _drawn_by(file, frozenset(missing)):
            chosen.append(file)
            missing -= drawn
    if missing:
        shown = "".join(sorted(missing, key=text.index)[:_SHOWN_CHARACTERS])
        notify(
            f"No installed font has characters such as {quote(shown)}, so the picture shows boxes "
            "for them. Install a font that has them, such as one of the Noto fonts."
        )
    return chosen


@cache
def system_fonts() -> list[str]:
    """List the system's font files, which Graphviz can use, without Matplotlib's own."""
    return sorted(needs("matplotlib.font_manager", "plot").findSystemFonts())


def _drawn_by(file: str, letters: frozenset[str]) -> set[str]:
    try:
        font = needs("matplotlib.ft2font", "plot").FT2Font(file)
    except (OSError, RuntimeError):  # it was removed, or FreeType cannot open it
        return set()
    if font.family_name.replace(" ", "").lstrip(".").startswith("LastResort"):
        return set()  # it has a box for every character
    return {letter for letter in letters if font.get_char_index(ord(letter))}
