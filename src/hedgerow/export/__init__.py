"""Trees and rules as SQL, Python, C, a native library, C# or ONNX, and proof that they agree."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hedgerow.codebook import Hints
from hedgerow.errors import HedgerowError, MismatchError, count, quote, quote_some
from hedgerow.export import runners
from hedgerow.export.lowered import Lowered, lower
from hedgerow.export.runners import Results, Rows
from hedgerow.export.targets import source
from hedgerow.export.targets.native import build_library
from hedgerow.export.targets.onnx_graph import onnx_bytes
from hedgerow.export.targets.sql import sql_source
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.rules import RuleList
from hedgerow.tree import Tree

__all__ = ["TARGETS", "Export"]

TARGETS = {
    "sql": ".sql",
    "python": ".py",
    "c": ".c",
    "native": ".so",
    "csharp": ".cs",
    "onnx": ".onnx",
}

_SUFFIXES = {suffix: target for target, suffix in TARGETS.items()} | {
    ".dylib": "native",
    ".dll": "native",
}
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Export:
    """A model in one target, ready to check and to write."""

    model: Lowered
    hints: Hints
    to: str
    name: str
    table: str
    dialect: str

    @classmethod
    def of(
        cls,
        model: Tree | RuleList,
        hints: Hints,
        path: PathLike,
        to: str | None,
        name: str | None,
        table: str,
        dialect: str,
    ) -> "Export":
        to = to or _SUFFIXES.get(Path(path).suffix.lower())
        if to not in TARGETS:
            raise HedgerowError(
                f"Say what to export to, with to= or --to: one of {quote_some(list(TARGETS), 6)}."
            )
        name = name or ("Model" if to == "csharp" else "model")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise HedgerowError(
                f"name must be ASCII letters, digits and underscores, not {quote(name)}."
            )
        if to == "csharp" and not name[0].isupper():  # which also rules out every keyword
            raise HedgerowError(
                f"A C# class's name must start with a capital, and {quote(name)} does not."
            )
        return cls(lower(model, hints), hints, to, name, table, dialect.lower())

    def paths(self, path: PathLike) -> list[Path]:
        """The files that ``write`` makes."""
        return [Path(path), *[Path(path).with_suffix(".h")] * (self.to == "native")]

    def _content(self, folder: Path) -> bytes:
        model = self.model
        if self.to == "onnx":
            return onnx_bytes(model, self.hints)
        if self.to == "native":
            return build_library(source.c_source(model, self.name), folder).read_bytes()
        if self.to == "sql":
            return sql_source(model, self.table, self.dialect).encode()
        if self.to == "python":
            return source.python_source(model).encode()
        return (source.c_source if self.to == "c" else source.csharp_source)(
            model, self.name
        ).encode()

    def write(self, path: PathLike) -> None:
        paths = self.paths(path)
        if len(set(paths)) < len(paths):
            raise HedgerowError("A library's name cannot end in .h, which its header takes.")
        with tempfile.TemporaryDirectory() as folder:
            contents = [
                self._content(Path(folder)),
                source.c_header(self.model, self.name).encode(),
            ]
        for target, content in zip(paths, contents, strict=False):
            with replacing(target) as stream:
                stream.write(content)

    def run(self, rows: Rows) -> Results:
        """Score rows with the export itself."""
        if self.to == "sql":
            query = sql_source(self.model, "hedgerow_rows", self.dialect)
            return runners.run_sql(self.model, query, "hedgerow_rows", self.dialect, rows)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            if self.to in ("c", "native"):
                library = build_library(source.c_source(self.model, self.name), Path(folder))
                return runners.run_library(self.model, library, self.name, rows)
            path = Path(folder, f"model{TARGETS[self.to]}")
            path.write_bytes(self._content(Path(folder)))
            if self.to == "csharp":
                return runners.run_csharp(path, self.name, rows)
            return (runners.run_python if self.to == "python" else runners.run_onnx)(
                self.model, path, rows
            )

    def verify(self, rows: Rows, expected: Results) -> None:
        if not rows:
            raise HedgerowError("There are no rows to verify the export on.")
        labels, probabilities = self.run(rows)
        differs = (labels != expected[0]) | ~(
            np.abs(probabilities - expected[1]) <= _TOLERANCE
        ).all(axis=1)
        if differs.any():
            numbers = (np.flatnonzero(differs) + 1).tolist()
            cells = dict(
                zip((item.name for item in self.model.inputs), rows[numbers[0] - 1], strict=True)
            )
            raise MismatchError(
                f"The {self.to} export differs from the model on {count(len(numbers), 'row')} "
                f"of {len(rows):,}: row {quote_some(numbers, 20)}. The first is {quote(cells)}. "
                "It was not written.",
                numbers,
            )
