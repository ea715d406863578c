"""``tautnet simulate``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tautnet.cli.console import progress, tell
from tautnet.cli.options import AS_FOUND, Reading
from tautnet.errors import InputError, require_count, warn


def simulate(
    model: Path,
    file: Path | None = None,
    /,
    *,
    out: Annotated[Path, Parameter(alias="-o")],
    warmup: int = 0,
    duration: float | None = None,
    band: bool = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Run a model freely on a file's inputs, and write its outputs.

    Args:
        model: The model file.
        file: A record with the model's inputs.
        out: The CSV file to write: the time, then each output.
        warmup: Estimate the initial state from the outputs in this many first rows. With 0, start
            from the stored initial state.
        duration: Seconds to run a model without inputs, in place of FILE.
        band: Add the columns NAME_low and NAME_high, which span an ensemble's members.
    """
    import numpy as np

    import tautnet
    from tautnet.cli.running import read_for
    from tautnet.data.writing import check_output, write_csv

    if (file is None) == (duration is None):
        raise InputError("give either a FILE or, for a model without inputs, --duration")
    require_count("--warmup", warmup, 0)
    check_output(out, [model, file] if file else [model])
    loaded = tautnet.load(model)
    if not isinstance(loaded, tautnet.RecurrentModel):
        raise InputError(f"{model} is a model of a table: use tautnet predict")
    run = None if file is None else read_for(loaded, file, reading, warmup)
    if band and len(loaded.members) == 1:
        warn(
            "the model is one network, so its band has no width and says nothing of its error. "
            "tautnet forecast gives an interval"
        )
    with progress("Simulating"):
        result = loaded.run(run.record if run else None, warmup, duration=duration).checked()
    parts = [result.y, result.low, result.high] if band else [result.y]
    suffixes = ("", "_low", "_high")[: len(parts)]
    names = [name + suffix for suffix in suffixes for name in loaded.outputs]
    values = np.hstack(parts)
    time = run.time_columns() if run else [(loaded.signals.time_name, result.record.t)]
    write_csv(out, [*time, *zip(names, (values[run.rows] if run else values).T, strict=True)])
    tell(f"Wrote {out}")
