"""Results to standard output; progress and warnings to standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from tautnet.cli import ahead


def tell(message: str) -> None:
    """Write one line to standard error."""
    print(message, file=sys.stderr, flush=True)


def show_warning(message: Warning | str, *_origin: object, **_where: object) -> None:
    """Stand in for ``warnings.showwarning``, leaving out the source line."""
    tell(f"warning: {message}")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, with floats to four digits."""
    cells = [header, *([f"{c:.4g}" if isinstance(c, float) else str(c) for c in r] for r in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(c.ljust(width) for c, width in zip(line, widths, strict=True)).rstrip())


def print_json(result: dict[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite becomes null."""
    print(json.dumps(_finite(result), indent=2, allow_nan=False))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(first: str, compile_ahead: bool = False) -> Iterator[Callable[[str], None]]:
    """Yield a function that rewrites one live line on a terminal, and is silent elsewhere.

    The first compilation inside the block is announced wherever standard error goes. With
    ``compile_ahead``, a second process then compiles what will run a fitted model.
    """
    from numba.core import event
    from rich.console import Console
    from rich.text import Text

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _event: object) -> None:
            if not self.announced:
                self.announced = True
                tell("Compiling kernels. Later runs reuse them.")
                if compile_ahead:
                    ahead.start(stack)

        def on_end(self, _event: object) -> None:
            """A compilation's end needs no line."""

    with (
        ExitStack() as stack,
        event.install_listener("numba:run_pass", Announcer()),
        Console(stderr=True).status(Text(first)) as line,
    ):
        yield lambda text: line.update(Text(text))
