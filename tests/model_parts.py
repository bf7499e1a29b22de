"""The sample model files, taken apart and put together again."""

import zipfile
from functools import cache
from pathlib import Path

SAMPLES = Path(__file__).with_name("models")


@cache
def parts_of(name, version="v1"):
    with zipfile.ZipFile(SAMPLES / version / f"{name}.hedgerow") as archive:
        return {part: archive.read(part) for part in archive.namelist()}


def repacked(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path
