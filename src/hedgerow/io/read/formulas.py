"""Formulas that were never calculated, as programs write them. Calamine reads them as empty."""

import posixpath
import re
import zipfile
from xml.etree import ElementTree

_INDEX, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
# A cell of type "str" with an empty value was calculated, and gave empty text.
_UNCALCULATED = re.compile(
    rb'<c (?![^>]*t="str")[^>]*?\br="([A-Z]+\d+)"[^>]*>'
    rb"<f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>"
)


def uncalculated_cell(archive: zipfile.ZipFile, sheet: str, first_row: int) -> str | None:
    """The first such cell of an xlsx file's sheet, such as B2, from this row on."""
    if not {_INDEX, _LINKS} <= set(archive.namelist()):
        return None
    index, links = (ElementTree.fromstring(archive.read(part)) for part in (_INDEX, _LINKS))
    entries = (item for item in index.iterfind(".//{*}sheet") if item.get("name") == sheet)
    ids = {value for entry in entries for key, value in entry.items() if key.endswith("}id")}
    target = next((item.get("Target", "") for item in links if item.get("Id") in ids), "")
    part = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
    text = archive.read(part) if part in archive.namelist() else b""
    cells = (
        found[1].decode() for found in _UNCALCULATED.finditer(text if b"</f>" in text else b"")
    )
    return next((cell for cell in cells if int(re.sub(r"\D", "", cell)) >= first_row), None)
