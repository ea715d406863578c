"""Verdicts kept on disk, so that the same call resumes after a kill or Ctrl-C."""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from tautnet import __version__
from tautnet.data.writing import atomic_output
from tautnet.errors import InputError
from tautnet.identify.search.design import Draft
from tautnet.identify.search.training import Trained
from tautnet.identify.search.trial import Trial, Verdict
from tautnet.identify.search.validation import Validation
from tautnet.optimize.status import Reason

# A trial of fewer estimated seconds is as soon run again as written.
_WORTH_KEEPING = 0.01


@dataclass(frozen=True)
class Checkpoint:
    """A folder of verdicts. They only save time, so a failure to write one costs only time.

    Two searches may therefore share a folder, and either may delete it.
    """

    folder: Path

    def _path(self, trial: Trial) -> Path:
        """Another record, seed or version gives another name."""
        runs = [part for own in trial.layout.lanes for run in own for part in vars(run).values()]
        numbers = [*runs, *(vars(trial.draft).values() if trial.draft else ())]
        effort = replace(trial.effort, deadline=0.0)
        settings = (__version__, repr(trial.design), trial.layout.timing, effort, trial.horizon)
        key = joblib.hash([settings, *(np.asarray(part, float).tobytes() for part in numbers)])
        return self.folder / f"trial-{key}.npz"

    def keep(self, trial: Trial, verdict: Verdict) -> None:
        """Write a verdict, unless the trial was cut short."""
        (draft, noise, reason, history), validation, sound, stabilized = verdict
        if trial.cost < _WORTH_KEEPING or reason in (Reason.TIME_LIMIT, Reason.INTERRUPTED):
            return
        arrays: dict[str, Any] = vars(draft) | {
            "noise": noise,
            "errors": validation.errors,
            "sound": sound,
        }
        with suppress(OSError, InputError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_output(self._path(trial)) as scratch, scratch.open("wb") as file:
                np.savez(file, notes=json.dumps([reason, history, stabilized]), **arrays)

    def recall(self, trial: Trial) -> Verdict | None:
        """The kept verdict, or None if there is none that can be read."""
        if trial.cost < _WORTH_KEEPING:
            return None
        try:
            with np.load(self._path(trial)) as kept:
                reason, history, stabilized = json.loads(kept["notes"].item())
                scale, damping = float(kept["time_scale"]), kept["damping"]
                draft = Draft(kept["weights"], kept["starts"], scale, kept["visited"], damping)
                trained = Trained(draft, kept["noise"], Reason(reason), history)
                blocks = trial.layout.laid(trial.design.delays).blocks
                return Verdict(
                    trained, Validation(kept["errors"], blocks), kept["sound"], stabilized
                )
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            return None

    def forget(self) -> None:
        """Delete the verdicts, and their folder if it holds nothing else."""
        with suppress(OSError):
            for path in (*self.folder.glob("trial-*.npz"), *self.folder.glob(".trial-*.part")):
                path.unlink(missing_ok=True)
            self.folder.rmdir()
