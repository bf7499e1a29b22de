"""The command line. Commands import what they need when they run, so that --help is quick."""

import gc
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from hedgerow._version import __version__
from hedgerow.cli import demo, editing, monitoring, scoring, shipping, showing, similar, training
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
    demo.demo,
)
for _position, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_position)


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


def main() -> None:
    # Imports and the compiler make millions of lasting objects, which the collector would go
    # through again and again, and once more at exit.
    gc.set_threshold(200_000, 20, 50)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
