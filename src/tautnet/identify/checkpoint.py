"""Finished trials kept on disk, so that the same call resumes after a kill or Ctrl-C."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import joblib
import numpy as np

from tautnet import __version__
from tautnet.data.writing import atomic_output
from tautnet.errors import InputError
from tautnet.identify.budget import Budget

Result = TypeVar("Result")


class Task(Protocol[Result]):
    """A piece of training that gives the same result wherever and whenever it is run."""

    def run(self, budget: Budget) -> Result:
        """Do it, or as much of it as the budget allows."""

    def cost(self, reached: Result) -> float:
        """The estimated seconds that it took."""

    def identity(self) -> list[object]:
        """Text, numbers and bytes that differ wherever the result would."""

    def packed(self, reached: Result) -> dict[str, Any]:
        """The result as arrays."""

    def unpacked(self, arrays: dict[str, Any]) -> Result:
        """The inverse of ``packed``."""


@dataclass(frozen=True)
class Checkpoint:
    """A folder of results. They only save time, so a failure to write one costs only time.

    Two fits may therefore share a folder, and either may delete it.
    """

    folder: Path

    def _path(self, task: Task[Any]) -> Path:
        """Another record, seed or version gives another name."""
        return self.folder / f"trial-{joblib.hash(repr([__version__, task.identity()]))}.npz"

    def keep(self, task: Task[Result], reached: Result) -> None:
        """Write a result."""
        with suppress(OSError, InputError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_output(self._path(task)) as scratch, scratch.open("wb") as file:
                np.savez(file, **task.packed(reached))

    def recall(self, task: Task[Result]) -> Result | None:
        """The kept result, or None if there is none that can be read."""
        try:
            with np.load(self._path(task)) as kept:
                return task.unpacked(dict(kept))
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            return None

    def forget(self) -> None:
        """Delete the results, and their folder if it holds nothing else."""
        with suppress(OSError):
            for path in (*self.folder.glob("trial-*.npz"), *self.folder.glob(".trial-*.part")):
                path.unlink(missing_ok=True)
            self.folder.rmdir()
