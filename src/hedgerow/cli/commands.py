"""The list of commands, and the messages and exit statuses for their errors.

Each command imports what it needs only when it runs, so that --help is quick.
"""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import pairwise

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from hedgerow._version import __version__
from hedgerow.cli import INTERRUPTED, compiling, demo, editing, scoring, shipping, showing, training
from hedgerow.cli.streams import discard_output
from hedgerow.cli.terminal import say, terminal
from hedgerow.errors import HedgerowError, quote_some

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
    scoring.drift,
    training.compare,
    training.stability,
    showing.show,
    showing.explain,
    editing.edit,
    showing.similar,
    shipping.report,
    shipping.export,
    compiling.compile,
    demo.demo,
)
for _position, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_position)

_WITHOUT_PANDAS = {command.__name__ for command in _COMMANDS} - {
    "compare",
    "compile",
    "demo",
    "export",
}
_OTHER_WORK = "--help", "-h", "--workers", "--scheduler"


def run_command(arguments: Sequence[str]) -> int:
    """Run one command and give its exit status, printing a user's mistake as one message."""
    status = None
    try:
        with terminal():
            status = app(
                _with_bare_reasons_renamed(arguments), exit_on_error=False, print_error=False
            )
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has the rows that it wanted. Python would complain of the pipe as it exits.
        discard_output(sys.stdout)
    except UnusedCliTokensError as error:
        say(f"error: {_about_extra_arguments(arguments, error.unused_tokens or [])}")
        return 2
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
        return INTERRUPTED
    return status or 0


def _with_bare_reasons_renamed(arguments: Sequence[str]) -> list[str]:
    """Turn ``predict --reasons`` with no number into a flag, as an option cannot be both."""
    renamed = list(arguments)
    for position, (argument, following) in enumerate(pairwise([*arguments, ""])):
        if (arguments[0], argument) == ("predict", "--reasons") and not following.isdecimal():
            renamed[position] = "--leaf-reason"
    return renamed


def _about_extra_arguments(arguments: Sequence[str], extra: Sequence[str]) -> str:
    """Name the arguments that nothing takes, and the option that one of them follows."""
    message = f"{arguments[0]} does not take {quote_some(extra)}"
    for before, argument in pairwise(arguments):
        if argument in extra and before.startswith("--"):
            message += f" after {before}"
            break
    return f"{message}. See hedgerow {arguments[0]} --help."


class _HidingPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_pandas_unloaded(arguments: Sequence[str]) -> None:
    """Hide pandas while Arrow first looks for it, if this command has no use for it.

    Arrow imports pandas to test whether a list is a Series, which takes as long as the rest of a
    short command.
    """
    options = {argument.partition("=")[0] for argument in arguments}
    if not arguments or arguments[0] not in _WITHOUT_PANDAS or options.intersection(_OTHER_WORK):
        return
    sys.meta_path.insert(0, hider := _HidingPandas())
    try:
        import_module("pyarrow").array([])
    finally:
        sys.meta_path.remove(hider)
