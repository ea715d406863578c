"""The entry point: which commands exist, and how failures become messages and exit statuses.

A command's module imports numerical code inside the command, so that ``--help`` stays instant.
"""

import _thread
import importlib
import io
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cyclopts import App, CycloptsError, Parameter

from tautnet import __version__
from tautnet.cli.console import show_warning, tell
from tautnet.cli.files import expanded
from tautnet.errors import InputError, TautnetWarning, TrainingError

# Each is a function in the module of the same name.
COMMANDS = (
    "demo",
    "inspect",
    "fit",
    "simulate",
    "forecast",
    "score",
    "oscillator",
    "train",
    "predict",
    "report",
    "export",
)

NO_MODEL, BAD_INPUT, INTERRUPTED = 1, 2, 130
_AFTER_CALLBACK = 0.05  # seconds


def _application() -> App:
    app = App(
        name="tautnet",
        help="Train small neural networks to high accuracy in seconds.",
        version=__version__,
        default_parameter=Parameter(negative=()),
    )
    for position, name in enumerate(COMMANDS):
        module = importlib.import_module(f"tautnet.cli.{name}")
        app.command(getattr(module, name), sort_key=position)
    return app


@contextmanager
def _no_interrupt_lost() -> Iterator[None]:
    """Python prints and drops a Ctrl-C that lands in a callback, as when a kernel loads."""

    def send_again(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(_AFTER_CALLBACK, _thread.interrupt_main).start()
        else:
            usual(lost)

    usual, sys.unraisablehook = sys.unraisablehook, send_again
    try:
        yield
    finally:
        sys.unraisablehook = usual


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a code page may lack a name's letters
    with warnings.catch_warnings(), _no_interrupt_lost():
        warnings.simplefilter("default", TautnetWarning)
        warnings.showwarning = show_warning
        try:
            command, given, _ = _application().parse_args(
                arguments, exit_on_error=False, print_error=False
            )
            given.arguments = {name: expanded(name, one) for name, one in given.arguments.items()}
            command(*given.args, **given.kwargs)
        except (CycloptsError, InputError, OSError) as error:
            tell(f"error: {error}")
            return BAD_INPUT
        except MemoryError:
            tell("error: out of memory. Use fewer rows or columns, or a smaller network")
            return BAD_INPUT
        except TrainingError as error:
            tell(f"error: {error}")
            return NO_MODEL
        except KeyboardInterrupt:
            tell("interrupted")
            return INTERRUPTED
    return 0
