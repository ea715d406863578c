"""What the commands that run a saved recurrent model on a file share."""

from pathlib import Path
from typing import Any

from tautnet.models import frames
from tautnet.models.recurrent import RecurrentModel
from tautnet.readers.options import ReadOptions
from tautnet.readers.reading import FileRun


def read_for(model: RecurrentModel, file: Path, reading: ReadOptions, **outputs: Any) -> FileRun:
    """Read the model's columns. ``outputs`` says which rows of them, as in ``read_run``."""
    return frames.read_for(model._signals, model.step, file, reading, **outputs)
