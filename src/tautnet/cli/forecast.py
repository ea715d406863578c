"""``tautnet forecast``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tautnet.cli.console import progress, tell
from tautnet.cli.options import AS_FOUND, Force, Reading
from tautnet.errors import InputError, require_count


def forecast(
    model: Path,
    file: Path,
    /,
    *,
    out: Annotated[Path, Parameter(alias="-o")],
    horizon: int = 1,
    force: Force = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Predict a file's outputs from its inputs and its earlier outputs, with 95% intervals.

    Args:
        model: The model file.
        file: A record with the model's columns. Empty outputs are skipped, so its last rows may
            hold planned inputs alone.
        out: The CSV file to write: the time, then NAME, NAME_low and NAME_high for each output.
        horizon: Each row uses the outputs up to this many rows before it, and nothing later.
    """
    import tautnet
    from tautnet.data.outputs import results
    from tautnet.data.writing import check_output, write_csv
    from tautnet.models.frames import read_for

    require_count("--horizon", horizon, 1)
    loaded = tautnet.load(model)
    if not isinstance(loaded, tautnet.RecurrentModel):
        raise InputError(f"{model} is a model of a table: use tautnet predict")
    check_output(out, [model, file], results(loaded.outputs, loaded.inputs), force)
    run = read_for(loaded, file, reading)
    with progress("Forecasting"):
        result = loaded.forecast(run.record, horizon)
    columns = [
        (name + suffix, part[run.rows, k])
        for k, name in enumerate(loaded.outputs)
        for suffix, part in zip(("", "_low", "_high"), result, strict=True)
    ]
    write_csv(out, [*run.time_columns(), *columns])
    tell(f"Wrote {out}")
