"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from hedgerow._version import __version__
from hedgerow.cli import (
    compiling,
    demo,
    editing,
    monitoring,
    scoring,
    shipping,
    showing,
    similar,
    training,
)
from hedgerow.cli.terminal import say, terminal
from hedgerow.errors import HedgerowError

app = App(
    name="hedgerow",
    help="Decision trees, rules and nearest neighbours that a person can check.",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: tuple[Callable[..., object], ...] = (
    training.train,
    scoring.predict,
    scoring.evaluate,
    monitoring.drift,
    training.compare,
    showing.show,
    showing.explain,
    editing.edit,
    similar.similar,
    shipping.report,
    shipping.export,
    compiling.compile,
    demo.demo,
)
for _position, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_position)

_WITHOUT_PANDAS = {command.__name__ for command in _COMMANDS} - {"compile", "demo", "export"}
_OTHER_WORK = "--help", "-h", "--workers", "--scheduler"


def run(arguments: Sequence[str]) -> int:
    """Run one command and give its exit status. A user's mistake is one message."""
    status = None
    try:
        with terminal():
            status = app(list(arguments), exit_on_error=False, print_error=False)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain of the pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except CycloptsError as error:
        say(f"error: {error}")
        return 2
    except HedgerowError as error:
        say(f"error: {error}")
        return 1
    except OSError as error:
        say(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
        return 1
    except MemoryError:
        say("error: there is not enough memory. For large tables, see --workers.")
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    return status or 0


class _HidingPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _keep_pandas_unloaded() -> None:
    """Arrow imports pandas, if it is installed, to test whether a list is a Series.

    That takes as long as the rest of a short command. So pandas is hidden while Arrow first looks.
    """
    sys.meta_path.insert(0, hider := _HidingPandas())
    try:
        import_module("pyarrow").array([])
    finally:
        sys.meta_path.remove(hider)


def _leave(statuses: list[int]) -> None:
    """End the process without taking the interpreter apart.

    That takes time, and aborts if one of Arrow's threads is still letting go of a Python object.
    """
    for status in statuses:
        for stream in sys.stdout, sys.stderr:
            with suppress(AttributeError, OSError, ValueError):  # it may be absent or closed
                stream.flush()
        os._exit(status)


def main() -> None:
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # first, so that it runs after every other clean-up
    # Imports and the compiler make millions of lasting objects, which the collector would go
    # through again and again.
    gc.set_threshold(200_000, 20, 50)
    arguments = sys.argv[1:]
    options = {argument.partition("=")[0] for argument in arguments}
    if arguments and arguments[0] in _WITHOUT_PANDAS and options.isdisjoint(_OTHER_WORK):
        _keep_pandas_unloaded()
    statuses.append(run(arguments))
    sys.exit(statuses[0])
