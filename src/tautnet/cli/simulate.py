"""``tautnet simulate``."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tautnet.cli.console import progress, tell
from tautnet.cli.options import AS_FOUND, Force, Reading
from tautnet.errors import InputError, require_count, warn


def simulate(
    model: Path,
    file: Path | None = None,
    /,
    *,
    out: Annotated[Path, Parameter(alias="-o")],
    warmup: int | None = None,
    duration: float | None = None,
    band: bool = False,
    states: bool = False,
    force: Force = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Run a model freely on a file's inputs, and write its outputs.

    Args:
        model: The model file.
        file: A record with the model's inputs.
        out: The CSV file to write: the time, then each output.
        warmup: Estimate the initial state from the outputs in this many first rows. By default as
            in score, if the file has outputs. With 0, start from the stored initial state.
        duration: Seconds to run a model without inputs, in place of FILE.
        band: Add the columns NAME_low and NAME_high, which span an ensemble's members.
        states: Add a column for each state of a model from equations. One that has an output's
            name is called NAME_state.
    """
    import tautnet
    from tautnet.data.outputs import results
    from tautnet.data.writing import check_output, write_csv
    from tautnet.models.frames import read_for
    from tautnet.models.scores import default_warmup

    if (file is None) == (duration is None):
        raise InputError("give either a FILE or, for a model without inputs, --duration")
    require_count("--warmup", warmup or 0, 0)
    loaded = tautnet.load(model)
    if not isinstance(loaded, tautnet.RecurrentModel):
        raise InputError(f"{model} is a model of a table: use tautnet predict")
    check_output(out, filter(None, [model, file]), results(loaded.outputs, loaded.inputs), force)
    rows_read = default_warmup(sys.maxsize) if warmup is None else warmup
    run = file and read_for(loaded, file, reading, output_rows=rows_read, optional=warmup is None)
    if band and len(loaded.members) == 1:
        warn(
            "the model is one network, so its band has no width and says nothing of its error. "
            "tautnet forecast gives an interval"
        )
    with progress("Simulating"):
        result = loaded.run(run.record if run else None, warmup, duration=duration).checked()
    if states and not result.named_states:
        raise InputError("--states needs a model from equations: a network's states have no names")
    parts = {"": result.y} | ({"_low": result.low, "_high": result.high} if band else {})
    columns = [
        (name + suffix, values)
        for suffix, part in parts.items()
        for name, values in zip(loaded.outputs, part.T, strict=True)
    ]
    if states:
        named = result.named_states.items()
        columns += [(name + "_state" * (name in loaded.outputs), values) for name, values in named]
    time = run.time_columns() if run else [(loaded._signals.time_name, result.record.t)]
    rows = run.rows if run else slice(None)
    write_csv(out, [*time, *((name, values[rows]) for name, values in columns)])
    tell(f"Wrote {out}")
