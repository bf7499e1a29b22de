"""Where a table's bytes come from, what format they are in, and how they become text."""

import bz2
import codecs
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa

from hedgerow import limits
from hedgerow.errors import DataError, HedgerowError, notify, quote, quote_some
from hedgerow.io.atomic import PathLike

CHUNK_ROWS = 100_000

_BLOCK_BYTES = 1 << 18
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
"""The encodings to detect. With more, small cp1252 files are taken for other code pages."""
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(path, "zstd"),
}
_DAMAGE_ERRORS = OSError, EOFError, UnicodeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
_SIGNATURES = {
    rb"PAR1": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"\$FL[23]": "sav",
    rb"\x00{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "dta",  # older files start with their version
}
_SUFFIXES = {
    ".arff": "arff",
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".dta": "dta",
    ".parquet": "parquet",
    ".por": "por",
    ".sas7bdat": "sas7bdat",
    ".sav": "sav",
    ".xpt": "xport",
    ".xlsx": "workbook",
}


@dataclass(frozen=True)
class Options:
    """The user's options for reading a file. ``read_table`` describes each."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: tuple[int, ...] = ()
    whole: bool = False
    """Whether the caller will hold all the rows anyway, so that they need not be streamed."""
    may_be_empty: bool = False
    """Whether a file without data rows is accepted, as it is among several."""

    def __post_init__(self) -> None:
        for name in ("encoding", "delimiter", "sheet"):
            if not isinstance(value := getattr(self, name), str | None):
                raise HedgerowError(f"{name} must be text, not {quote(value)}.")
        if self.header_row is not None and not _is_row_number(self.header_row):
            raise HedgerowError(
                "header_row (--header-row) must be the number of a line, from 1, or 0 for none, "
                f"not {quote(self.header_row)}."
            )
        if not isinstance(self.skip_rows, tuple) or not all(map(_is_row_number, self.skip_rows)):
            raise HedgerowError(
                "skip_rows (--skip-row) must be a list of row numbers, from 1, as in [1, 250], "
                f"not {quote(self.skip_rows)}."
            )


def _is_row_number(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def first_bytes(path: Path, size: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(size)


def uncompressed_name(name: str) -> str:
    return re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", name, flags=re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """An unpacked file that can be read more than once."""

    path: Path
    name: str
    member: str = ""
    """The file's name inside a zip archive."""

    @property
    def suffix(self) -> str:
        return Path(self.member or uncompressed_name(self.name)).suffix.lower()

    def format(self) -> str:
        """The file's format, judged by its magic bytes, its suffix, or how it starts."""
        if not (start := first_bytes(self.path, _BLOCK_BYTES)):
            raise DataError("the file is empty: it has no data rows.")
        signed = (name for magic, name in _SIGNATURES.items() if re.match(magic, start))
        if known := next(signed, None) or _SUFFIXES.get(self.suffix):
            return known
        start = start.removeprefix(codecs.BOM_UTF8).lstrip()
        if re.match(rb"(%[^\n]*+\s*+)*+@relation", start, re.IGNORECASE):
            return "arff"
        return "jsonl" if re.match(rb"(\[\s*)?{", start) else "csv"

    def encoding(self, given: str | None) -> str:
        """The canonical name of the ``given`` encoding, or else of the detected one."""
        if given is not None:
            try:
                "".encode(given)
            except LookupError:
                raise DataError(f"there is no text encoding called {given!r}.") from None
            return codecs.lookup(given).name
        if self.is_ascii():
            return "utf-8"
        import chardet

        # The escape characters of a terminal's colours would make the text count as binary.
        sample = self._sample_and_quotes[0].replace(b"\x1b", b" ")
        detected = chardet.detect(sample, max_bytes=3 * _BLOCK_BYTES, include_encodings=_ENCODINGS)
        if (found := detected["encoding"]) is None:
            raise DataError(
                "this is not text in UTF-8, UTF-16 or cp1252. If it is a table, name its "
                "encoding with encoding= or --encoding."
            )
        encoding = codecs.lookup(found).name.removesuffix("-sig")
        if encoding == "cp1252":
            notify(f"Read {self.name} as cp1252. If letters look wrong, name its encoding.")
        return encoding

    @cached_property
    def _sample_and_quotes(self) -> tuple[bytes, bool]:
        """The file's first block that is not plain ASCII, and whether the file has a double quote.

        Only a block that is not ASCII says anything about the encoding.
        """
        non_ascii = b""
        quoted = False
        with self.path.open("rb") as stream:
            while not (non_ascii and quoted) and (block := stream.read(_BLOCK_BYTES)):
                if not non_ascii and not block.isascii():
                    block += stream.readline(_BLOCK_BYTES)
                    if b"\0" in block:  # UTF-16 has two bytes to a unit
                        block += stream.read(len(block) % 2)
                    non_ascii = block
                quoted = quoted or b'"' in block
        return non_ascii, quoted

    def is_ascii(self) -> bool:
        return not self._sample_and_quotes[0]

    def has_quotes(self) -> bool:
        return self._sample_and_quotes[1]

    def is_compressed(self) -> bool:
        return _decompressor(self.path) is not None

    def text(self, encoding: str) -> TextIO:
        """Open the file as text, without a byte order mark and with its own line endings."""
        return self.path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Open a path as a ``Source``. Pipes and compressed files are copied to a temporary file."""
    name = "standard input" if path == "-" else str(path)
    with ExitStack() as stack:

        def temporary_path() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"

        found = Path(path)
        member = ""
        if path == "-" or not found.is_file():
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(found.open("rb"))
            found = temporary_path()
            with found.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        if decompressor := _decompressor(found):
            max_bytes = max(limits.GZIP_BYTES, limits.GZIP_RATIO * found.stat().st_size)
            with _unpacking_errors(name), decompressor(found) as inside:
                member = inside.name if isinstance(inside, zipfile.ZipExtFile) else ""
                found = temporary_path()
                _copy_limited(inside, found, max_bytes)
        yield Source(found, name, member)


def _decompressor(path: Path) -> Callable[[Path], Any] | None:
    """The function that opens a compressed file, or None if it is not compressed."""
    start = first_bytes(path, 10)
    if start.startswith(b"PK\x03\x04"):
        try:
            with zipfile.ZipFile(path) as archive:
                return _open_member if _WORKBOOK_PARTS.isdisjoint(archive.namelist()) else None
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
            return _open_member  # it will fail in the same way, and its caller reports that
    openers = (opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start))
    return next(openers, None)


def _open_member(path: Path) -> IO[bytes]:
    """Open the one file in a zip archive. Hidden files, such as macOS adds, do not count."""
    with zipfile.ZipFile(path) as archive:
        files = (member for member in archive.infolist() if not member.is_dir())
        members = [file for file in files if not Path(file.filename).name.startswith(".")]
        if len(members) != 1:
            names = quote_some([member.filename for member in members]) or "no files"
            raise DataError(f"is an archive of {names}, not of one table. Unpack it first.")
        if members[0].flag_bits & 1:
            raise DataError("is protected by a password. Unpack it first.")
        return archive.open(members[0])


def _copy_limited(packed: IO[bytes], path: Path, max_bytes: int) -> None:
    """Copy a decompressing stream to ``path``, and refuse more than ``max_bytes``."""
    with path.open("wb") as copy:
        while block := packed.read(_BLOCK_BYTES):
            copy.write(block)
            if copy.tell() > max_bytes:
                raise DataError(f"unpacks to over {max_bytes:,} bytes, the limit for its size.")


@contextmanager
def _unpacking_errors(name: str) -> Iterator[None]:
    """Turn what goes wrong in decompressing a file into an error that names it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name} {error}") from None
    except NotImplementedError as error:
        raise DataError(f"{name} cannot be unpacked ({error}). Unpack it first.") from None
    except _DAMAGE_ERRORS as error:
        if getattr(error, "errno", None):  # a full disk, say, and no fault of the file
            raise
        raise DataError(f"{name} cannot be read: it is damaged or cut-off ({error}).") from None
