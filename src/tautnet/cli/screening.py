"""What ``inspect --outputs`` prints, and the ``fit`` command that it suggests."""

import os
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

from tautnet.cli.console import print_table
from tautnet.cli.options import join_names
from tautnet.data.names import for_shell
from tautnet.logs.screening import Screening, Stretch
from tautnet.readers.options import ReadOptions

_MOST_LISTED = 20


def command(file: Path, outputs: Sequence[str], found: Screening, reading: ReadOptions) -> str:
    """The command that fits the outputs to the inputs that were found, on the rows of use."""
    conditions = found.conditions
    if reading.where and conditions:
        conditions = [f"({reading.where})", *conditions]
    flags: dict[str, Any] = {
        "inputs": join_names([one.name for one in found.candidates if one.role == "input"]) or None,
        "outputs": join_names(outputs),
        **asdict(replace(reading, where=" and ".join(conditions) or reading.where)),
    }
    words = [os.path.join(os.curdir, file) if str(file).startswith("-") else str(file)]
    for name, given in flags.items():
        for value in given if isinstance(given, list | tuple) else [given] * (given is not None):
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return " ".join(["tautnet", "fit", *map(for_shell, words), "-o", "model.npz"])


def print_screening(found: Screening, suggested: str) -> None:
    """Print the unusable rows, the step tests and the tags' roles, and last the command."""
    _print_stretches("Unusable rows", found.unusable, ["column", "why"])
    _print_stretches("Step tests", found.step_tests, ["input"])
    print("\nCandidates, the best first:")
    print_table(["tag", "role", "of"], [[c.name, c.role, c.of or ""] for c in found.candidates])
    if not any(one.role == "input" for one in found.candidates):
        print("\nNo tag drives the outputs clearly, so a model can only forecast from their past.")
    print(f"\nTry:\n{suggested}")


def _print_stretches(title: str, stretches: Sequence[Stretch], more: Sequence[str]) -> None:
    if not stretches:
        print(f"\n{title}: none")
        return
    longest = sorted(stretches, key=lambda one: one.first_row - one.last_row)[:_MOST_LISTED]
    cut = f", the {len(longest)} longest of {len(stretches)}" * (len(longest) < len(stretches))
    print(f"\n{title}{cut}:")
    rows = sorted(astuple(one)[: 2 + len(more)] for one in longest)
    print_table(["first row", "last row", *more], rows)
