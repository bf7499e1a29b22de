"""Building a shared library with the system's C compiler."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from hedgerow.errors import HedgerowError, MissingToolError


def run_tool(command: list[str], given: str = "") -> str:
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise HedgerowError(
            f"{Path(command[0]).name} failed: {(done.stderr or done.stdout).strip()[:2000]}"
        )
    return done.stdout


def build_library(source: str, folder: Path) -> Path:
    """The compiler is the one in ``CC``, or else the first usual one that is installed."""
    chosen = shlex.split(os.environ.get("CC", ""))
    compiler = next(
        (
            command
            for command in ([chosen] if chosen else [["cc"], ["gcc"], ["clang"]])
            if shutil.which(command[0])
        ),
        None,
    )
    if compiler is None:
        raise MissingToolError(
            "No C compiler was found. Install gcc or clang (on Debian or Ubuntu: apt install gcc), "
            "or name one in the CC variable."
        )
    code, library = folder / "model.c", folder / "model.so"
    code.write_text(source, "ascii")
    run_tool(
        [
            *compiler,
            "-std=c99",
            "-O2",
            "-ffp-contract=off",
            "-fPIC",
            "-shared",
            "-o",
            str(library),
            str(code),
        ]
    )
    return library
