"""What the commands that run a saved recurrent model on a file share."""

from pathlib import Path

from tautnet.models.recurrent import RecurrentModel
from tautnet.readers.options import ReadOptions
from tautnet.readers.reading import FileRun, read_run


def read_for(
    model: RecurrentModel, file: Path, reading: ReadOptions, output_rows: int | None = None
) -> FileRun:
    """Read the model's columns, and its outputs in the first ``output_rows`` rows only."""
    return read_run(
        file,
        reading,
        inputs=model.inputs,
        outputs=model.outputs,
        units=model.units,
        time_name=model._signals.time_name,
        step=model.step,
        output_rows=output_rows,
        remembered=model._signals.reading,
    )
