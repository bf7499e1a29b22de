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
_FEW_VALUES = 10
"""With no more values than this, such as 36 months and 60 months, categories serve as well."""
_MIN_SHARE = 0.9  # A unit must be this common, or the column may be free text.
_SAMPLE_SIZE = 100  # A sample rules most columns out before all their values are matched.


def unit_of(distinct: Distinct, markers: frozenset[str], are_numbers: bool = False) -> str:
    """The unit that follows a number in nearly all of a column's values or rows, or "".

    If ``are_numbers`` says that the column is known to be numeric, more than half will do.
    """
    values = distinct.values
    if len(values) <= _FEW_VALUES and not are_numbers:
        return ""
    # Arrow takes milliseconds to prepare a pattern with all the letters of Unicode.
    if not any(text and _MAY_HAVE_UNIT.search(text) for text in values[:_SAMPLE_SIZE].to_pylist()):
        return ""
    if not pc.any(pc.match_substring_regex(values[:_SAMPLE_SIZE], _MEASUREMENT)).as_py():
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
    enough = share > 0.5 if are_numbers else times > _FEW_VALUES and share >= _MIN_SHARE
    if not enough:
        return ""
    numbers = found.field("number").sort()[:: len(found) // _SAMPLE_SIZE + 1].to_pylist()
    return unit if sum(map(looks_like_number, numbers)) >= _MIN_SHARE * len(numbers) else ""


def without_unit(cells: Cells, unit: str) -> Cells:
    """Strip ``unit`` from the end of each cell. Cells in other units stay, and fail to parse."""
    singular = "?" if len(unit) > 2 and unit.endswith("s") else ""  # 1 year, but not 1 m for ms
    ending = rf"([0-9])\pZ?\Q{unit}\E{singular}\s*$"
    may_be_multiple = unit in MAY_BE_MULTIPLES and _any_match(cells, ending)
    if may_be_multiple and _any_match(cells, r"[1-9][0.,]*\s*$"):
        raise DataError(
            f"Column {quote(cells.name)} has numbers with {unit} and numbers without, and {unit} "
            "may be a unit or a multiple. Write them all one way."
        )
    return replace(cells, data=pc.replace_substring_regex(cells.data, ending, r"\1"))


def _any_match(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells.data, pattern)).as_py())
