"""Finding workbook formulas that were never calculated, which Calamine would read as empty."""

import posixpath
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_INDEX, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
# A cell of type "str" with an empty value was calculated, and gave empty text.
_UNCALCULATED = re.compile(
    rb'<c (?![^>]*t="str")[^>]*?\br="([A-Z]+\d+)"[^>]*>'
    rb"<f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>"
)


def uncalculated_cell(path: Path, sheet: str, first_row: int) -> str | None:
    """The address of a sheet's first uncalculated formula from ``first_row`` on, such as B2."""
    with zipfile.ZipFile(path) as archive:
        if not {_INDEX, _LINKS} <= set(archive.namelist()):
            return None
        index, links = (ElementTree.fromstring(archive.read(part)) for part in (_INDEX, _LINKS))
        entries = (item for item in index.iterfind(".//{*}sheet") if item.get("name") == sheet)
        ids = {value for entry in entries for key, value in entry.items() if key.endswith("}id")}
        target = next((item.get("Target", "") for item in links if item.get("Id") in ids), "")
        part = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
        xml = archive.read(part) if part in archive.namelist() else b""
    cells = (found[1].decode() for found in _UNCALCULATED.finditer(xml if b"</f>" in xml else b""))
    return next((cell for cell in cells if int(re.sub(r"\D", "", cell)) >= first_row), None)
