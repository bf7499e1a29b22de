"""The container of a model file: a zip of JSON and ``.npy`` arrays, with the zip's checksums."""

import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from hedgerow import limits
from hedgerow.errors import ModelFileError
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.store.checks import require

Packed = tuple[dict[str, Any], dict[str, NDArray[Any]]]
"""A model as it is stored: its part of the JSON header, and its arrays by name."""

_HEADER = "model.json"
_MOST_COMPRESSED = 16 << 20
"""The bytes in the largest array that is compressed. Compressing larger ones would be slow."""
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, MemoryError, NotImplementedError,
    OSError, OverflowError, RuntimeError, SyntaxError, TypeError, ValueError,
)  # fmt: skip


def write_archive(
    path: PathLike, header: dict[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write a header and arrays to a zip, atomically. The same input gives the same bytes."""
    text = json.dumps(header, allow_nan=False, separators=(",", ":")).encode()
    size = len(text) + sum(array.nbytes + 128 for array in arrays.values())
    if len(text) > limits.MODEL_HEADER_BYTES or size > limits.MODEL_BYTES:
        raise ModelFileError(
            f"The model takes {size:,} bytes, {len(text):,} of them names: over the limit."
        )

    def entry(name: str, size: int) -> zipfile.ZipInfo:
        info = zipfile.ZipInfo(name)
        info.compress_type = (
            zipfile.ZIP_DEFLATED if size <= _MOST_COMPRESSED else zipfile.ZIP_STORED
        )
        info.file_size = size
        info.external_attr = 0o644 << 16
        return info

    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(entry(_HEADER, len(text)), text)
        for name, array in arrays.items():
            with archive.open(entry(f"{name}.npy", array.nbytes), "w") as member:
                little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
                npy.write_array(member, little, version=(1, 0), allow_pickle=False)


class Archive:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        parts = archive.infolist()
        require(len({part.filename for part in parts}) == len(parts), "two parts have one name")
        if sum(part.file_size for part in parts) > limits.MODEL_BYTES:
            raise ModelFileError(f"it unpacks to over {limits.MODEL_BYTES:,} bytes, the limit")
        for part in parts:
            is_known = part.compress_type in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED)
            require(is_known, "its compression is unknown")
            most = max(limits.MODEL_PACKED_BYTES, limits.MODEL_RATIO * part.compress_size)
            if part.file_size > most:
                raise ModelFileError(
                    f"{part.filename} unpacks to {part.file_size:,} bytes, "
                    "over the limit for its size"
                )

    def _open(self, name: str) -> IO[bytes]:
        require(name in self._archive.namelist(), f"it has no {name}")
        return self._archive.open(name)

    def header(self) -> Any:
        most = limits.MODEL_HEADER_BYTES
        with self._open(_HEADER) as member:
            if self._archive.getinfo(_HEADER).file_size > most:
                raise ModelFileError(f"its header is over {most:,} bytes, the limit")
            return json.loads(member.read(most))

    def array(self, name: str, kind: type[np.generic], *shape: int | None) -> NDArray[Any]:
        """Read an array, checking its type and shape. None in ``shape`` allows any length."""
        with self._open(f"{name}.npy") as member:
            require(npy.read_magic(member) == (1, 0), f"{name} has an unknown layout")
            found, _, dtype = npy.read_array_header_1_0(member)
            fits = len(found) == len(shape) and all(
                n >= 0 and want in (None, n) for want, n in zip(shape, found, strict=True)
            )
            has_type = dtype == np.dtype(kind).newbyteorder("<")
            require(fits and has_type, f"{name} has the wrong shape or type")
            size = member.tell() + math.prod(found) * dtype.itemsize
            stored_size = self._archive.getinfo(f"{name}.npy").file_size
            require(size == stored_size, f"{name} has the wrong size")
            member.seek(0)
            return np.ascontiguousarray(npy.read_array(member, allow_pickle=False), kind)

    def finite(self, name: str, *shape: int | None) -> NDArray[np.float64]:
        """Read an array of floats, checking its shape and that every number is finite."""
        array = self.array(name, np.float64, *shape)
        require(np.isfinite(array).all(), f"{name} holds a number that is not finite")
        return array


@contextmanager
def open_archive(path: PathLike) -> Iterator[Archive]:
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                yield Archive(archive)
        except ModelFileError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(
                f"it is not a hedgerow model file, or is damaged or cut off ({error})"
            ) from error
