"""What every command does with the paths that it is given."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from tautnet.cli.console import tell
from tautnet.errors import InputError


def expanded(name: str, argument: Any) -> Any:
    """A command's argument with ``~``, ``*`` and ``?`` expanded, as Windows' shells do not."""
    if isinstance(argument, list | tuple) and all(isinstance(one, Path) for one in argument):
        return type(argument)(path for pattern in argument for path in _matches(pattern))
    if not isinstance(argument, Path):
        return argument
    if name == "out":
        return Path(os.path.expanduser(argument))
    first, *others = _matches(argument)
    if others:
        raise InputError(f"{argument} matches {len(others) + 1} files, where one is needed")
    return first


def _matches(given: Path) -> list[Path]:
    pattern = os.path.expanduser(given)
    if os.path.lexists(pattern) or not re.search(r"[*?]", pattern):
        return [Path(pattern)]
    # Brackets are common in names, as in "run [1].csv", and no wildcard on Windows.
    if found := glob.glob(pattern.replace("[", "[[]")):
        return [Path(path) for path in sorted(found)]
    raise InputError(f"no file matches {given}")


def save_model(model: Any, out: Path, interrupted: bool) -> Path:
    """Save a model, and return where. One that Ctrl-C cut short never replaces a file."""
    from tautnet.data.writing import beside, holds_data

    if interrupted and holds_data(out):
        tell(f"{out} is kept as it was, since this fit did not finish")
        out = beside(out, "interrupted")
    model.save(out)
    return out
