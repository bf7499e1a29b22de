"""Measurements with their unit in every cell: 1.5 kg, 20°C."""

import re
from dataclasses import replace

import pyarrow.compute as pc

from hedgerow.codebook.frames.cells import Cells
from hedgerow.codebook.frames.distinct import Distinct
from hedgerow.codebook.parse.numbers import MAY_BE_MULTIPLES, SIGNS, looks_like_number
from hedgerow.codebook.parse.spellings import NUMBER_MISSING_MARKERS, are_markers
from hedgerow.errors import DataError, quote

_MEASUREMENT = rf"^\s*(?P<number>[^\pL°{SIGNS}]*[0-9])\pZ?(?P<unit>[\pL°][\pL°²³/.]{{0,11}})\s*$"
_MAY_HAVE_UNIT = re.compile(r"^[\W\d]*[0-9]\s?[^\s0-9][^0-9]*$")
_FEW = 10
"""With no more values than this, such as 36 months and 60 months, categories serve as well."""
_MOST = 0.9
_PROBE = 100


def unit_of(distinct: Distinct, markers: frozenset[str], are_numbers: bool = False) -> str:
    """The unit that follows a number in nearly all of a column's values or rows, or nothing.

    Where the kind is settled, as in a fold of a larger table, more than half will do.
    """
    values = distinct.values
    if len(values) <= _FEW and not are_numbers:
        return ""
    # Arrow takes milliseconds to prepare a pattern with all the letters of Unicode.
    if not any(text and _MAY_HAVE_UNIT.search(text) for text in values[:_PROBE].to_pylist()):
        return ""
    if not pc.any(pc.match_substring_regex(values[:_PROBE], _MEASUREMENT)).as_py():
        return ""
    known = ~are_markers(values, NUMBER_MISSING_MARKERS | markers)
    known &= values.is_valid().to_numpy(zero_copy_only=False)
    parts = pc.extract_regex(values.filter(known), _MEASUREMENT)
    found = parts.drop_null()
    counted = pc.value_counts(found.field("unit")).to_pylist()
    times, unit = max(((item["counts"], item["values"]) for item in counted), default=(0, ""))
    if not times:
        return ""
    counts = distinct.counts[known]
    has_unit = pc.equal(pc.struct_field(parts, "unit"), unit).fill_null(False)
    n_rows = counts[has_unit.to_numpy(zero_copy_only=False)].sum()
    share = max(times / len(parts), n_rows / max(1, counts.sum()))
    enough = share > 0.5 if are_numbers else times > _FEW and share >= _MOST
    if not enough:
        return ""
    numbers = found.field("number").sort()[:: len(found) // _PROBE + 1].to_pylist()
    return unit if sum(map(looks_like_number, numbers)) >= _MOST * len(numbers) else ""


def without_unit(cells: Cells, unit: str) -> Cells:
    """Cells in any other unit stay as they are, and so do not pass as numbers."""
    singular = "?" if len(unit) > 2 and unit.endswith("s") else ""  # 1 year, but not 1 m for ms
    ending = rf"([0-9])\pZ?\Q{unit}\E{singular}\s*$"
    if unit in MAY_BE_MULTIPLES and _has(cells, ending) and _has(cells, r"[1-9][0.,]*\s*$"):
        raise DataError(
            f"Column {quote(cells.name)} has numbers with {unit} and numbers without, and {unit} "
            "may be a unit or a multiple. Write them all one way."
        )
    return replace(cells, data=pc.replace_substring_regex(cells.data, ending, r"\1"))


def _has(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells.data, pattern)).as_py())
