"""Where a table's bytes come from, what format they are in, and how they become text."""

import codecs
import gzip
import math
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, TextIO

import charset_normalizer

from hedgerow import limits
from hedgerow._files import PathLike
from hedgerow.errors import DataError, notify

CHUNK_ROWS = 100_000

_BLOCK = 1 << 18
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""The first that fits wins. The library's own ranking, or a wider choice, garbles some files."""
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}
_SUFFIXES = {
    ".arff": "arff",
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "workbook",
}


@dataclass(frozen=True)
class Options:
    """What the user says about a file's layout. ``read_table`` describes each."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: tuple[int, ...] = ()
    whole: bool = False
    """Whether the caller will hold all the rows at once anyway."""
    may_be_empty: bool = False
    """For one of several files."""


@dataclass(frozen=True)
class Source:
    """An unpacked file that can be read more than once."""

    path: Path
    name: str

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def format(self) -> str:
        with self.path.open("rb") as stream:
            start = stream.read(_BLOCK)
        if not start:
            raise DataError("the file is empty: it has no data rows.")
        if known := _SIGNATURES.get(start[:4]) or _SUFFIXES.get(self.suffix):
            return known
        start = start.removeprefix(codecs.BOM_UTF8).lstrip()
        if re.match(rb"(%[^\n]*+\s*+)*+@relation", start, re.IGNORECASE):
            return "arff"
        return "jsonl" if start.startswith(b"{") else "csv"

    def encoding(self, given: str | None) -> str:
        if given is not None:
            try:
                "".encode(given)
            except LookupError:
                raise DataError(f"there is no text encoding called {given!r}.") from None
            return codecs.lookup(given).name
        matches = charset_normalizer.from_bytes(
            self._survey[0], cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if match is None:
            raise DataError(
                "this is not text in UTF-8, UTF-16 or cp1252. If it is a table, name its "
                "encoding with encoding= or --encoding."
            )
        if match.encoding == "cp1252":
            notify(f"Read {self.name} as cp1252. If accents look wrong, name its encoding.")
        return codecs.lookup(match.encoding).name

    @cached_property
    def _survey(self) -> tuple[bytes, bool]:
        """The first lines that are not plain ASCII, and whether the file has a quote.

        Only those lines say anything of the encoding.
        """
        telling, quoted = b"", False
        with self.path.open("rb") as stream:
            while not (telling and quoted) and (block := stream.read(_BLOCK)):
                if not telling and not block.isascii():
                    block += stream.readline(_BLOCK)
                    telling = block = block + stream.read(len(block) % 2 if b"\0" in block else 0)
                quoted = quoted or b'"' in block
        return telling, quoted

    def is_ascii(self) -> bool:
        return not self._survey[0]

    def has_quotes(self) -> bool:
        return self._survey[1]

    def text(self, encoding: str) -> TextIO:
        return self.path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Standard input, pipes and gzipped files are copied to a temporary file first."""
    name = "standard input" if path == "-" else str(path)
    with ExitStack() as stack:

        def draft() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"

        found = Path(path)
        if path == "-" or not found.is_file():
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(found.open("rb"))
            with (found := draft()).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        with found.open("rb") as start:
            packed = start.read(2) == b"\x1f\x8b"
        if packed:
            most = max(limits.GZIP_BYTES, limits.GZIP_RATIO * found.stat().st_size)
            with gzip.open(found) as inside, (found := draft()).open("wb") as copy:
                _unpack(inside, copy, most, name)
        yield Source(found, name)


def _unpack(packed: BufferedIOBase, copy: BinaryIO, most: int, name: str) -> None:
    try:
        while block := packed.read(_BLOCK):
            copy.write(block)
            if copy.tell() > most:
                raise DataError(f"{name} unpacks to over {most:,} bytes, the limit for its size.")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{name} is a damaged or cut-off gzip file ({error}).") from None
