"""``tautnet report``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tautnet.cli.console import progress, tell
from tautnet.cli.options import AS_FOUND, Force, Reading
from tautnet.errors import InputError


def report(
    model: Path,
    file: Path,
    /,
    *,
    out: Annotated[Path, Parameter(alias="-o")],
    warmup: int | None = None,
    force: Force = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Write one HTML page of a model's scores and charts on a file.

    Args:
        model: The model file.
        file: A record or table with the model's columns, outputs included.
        out: The page to write.
        warmup: Estimate the initial state from this many first rows. By default as in score, and
            0 for an oscillator.
    """
    import tautnet
    from tautnet.data.outputs import REPORT
    from tautnet.data.writing import check_output
    from tautnet.models.frames import read_for
    from tautnet.readers.reading import read_table_for

    check_output(out, [model, file], REPORT, force)
    loaded = tautnet.load(model)
    data: object
    if isinstance(loaded, tautnet.RecurrentModel):
        data = read_for(loaded, file, reading).record
    elif warmup:
        raise InputError(f"{model} is a model of a table, so it takes no warm-up")
    else:
        data = read_table_for(file, reading, loaded.reading, loaded.inputs + loaded.targets)
    with progress("Drawing the report"):
        title = f"{model.name} on {file.name}"
        tautnet.write_report(loaded, data, out, warmup=warmup, title=title)
    tell(f"Wrote {out}")
