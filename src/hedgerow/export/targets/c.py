"""C source, and a shared library built from it with the system's compiler."""

import ctypes
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from hedgerow.errors import MissingToolError
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import ExportTarget, Request, Results, as_number, run_tool
from hedgerow.export.targets.source import fill, output_code, tables


def _c_text(text: str) -> str:
    """Write a C string in ASCII, with octal escapes for quotes, trigraphs and comment marks."""
    plain = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?*' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{plain}"'


def _header(request: Request) -> str:
    model = request.model
    name = request.name or "model"
    order = "\n".join(
        f" *   row[{position}]  {item.column.kind:<8}  {_c_text(item.name)}"
        for position, item in enumerate(model.inputs)
    )
    return fill(
        "model.h.txt",
        name=name,
        NAME=name.upper(),
        order=order,
        n_columns=len(model.inputs),
        n_classes=len(model.classes),
        has_leaf=model.has_leaf,
        scale=model.scale,
        multiplies=model.multiplies,
    )


def _source(request: Request) -> bytes:
    name = request.name or "model"
    arrays = tables(request.model, _c_text, "HUGE_VAL", 4)
    arrays |= output_code(request.model, "exp", "fabs")
    return (_header(request) + fill("model.c.txt", name=name, NAME=name.upper(), **arrays)).encode()


def _library(request: Request) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.c")
        source.write_bytes(_source(request))
        return _compiled(source, request.file_name).read_bytes()


def _compiled(source: Path, file_name: str = "model.so") -> Path:
    """Compile a C file to a shared library, with ``CC`` or the first usual compiler found."""
    words = shlex.shlex(os.environ.get("CC", ""), posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""  # for Windows paths
    chosen = list(words)
    library = source.with_suffix(".so")
    for compiler in [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(compiler[0]):
            options = ["-std=c99", "-O2", "-ffp-contract=off", "-fPIC", "-shared"]
            if sys.platform == "darwin":  # or programs would look for it in the scratch folder
                options += ["-install_name", f"@rpath/{file_name}"]
            run_tool([*compiler, *options, "-o", str(library), str(source), "-lm"])
            return library
    raise MissingToolError(
        "No C compiler was found. Install gcc or clang (on Debian or Ubuntu: apt install gcc), "
        "or name one in the CC variable."
    )


class _Value(ctypes.Structure):
    _fields_ = (("number", ctypes.c_double), ("text", ctypes.c_char_p))


def _run(request: Request, path: Path, rows: Rows) -> Results:
    model = request.model
    name = request.name or "model"
    library = ctypes.CDLL(str(path))
    predict = library[f"{name}_predict"]
    predict.restype = ctypes.c_int if model.classes else ctypes.c_double
    if model.integer_name:
        integer = library[f"{name}_{model.integer_name}"]
        integer.restype = ctypes.c_longlong if model.scale else ctypes.c_int
    classes, integers = np.zeros((2, len(rows)), np.int64)
    outputs = np.empty((len(rows), len(model.classes) or 1))
    for position, row in enumerate(rows):
        texts = [cell.encode() if isinstance(cell, str) else None for cell in row]
        values = (_Value * len(row))(*map(_Value, map(as_number, row), texts))
        if model.integer_name:
            integers[position] = integer(values)
        if model.classes:
            classes[position] = predict(values, ctypes.c_void_p(outputs[position].ctypes.data))
        else:
            outputs[position] = predict(values)
    return Results(classes, outputs, integers)


SOURCE = ExportTarget(
    (".c",), _source, lambda request, path, rows: _run(request, _compiled(path), rows)
)
LIBRARY = ExportTarget((".so", ".dylib", ".dll"), _library, _run, _header)
