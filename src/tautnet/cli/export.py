"""``tautnet export``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from tautnet.cli.console import tell
from tautnet.cli.options import Force, split_names
from tautnet.errors import InputError

# The forms that take each flag.
_TAKEN_BY = {
    "platform": ("fmu",),
    "float32": ("c",),
    "observer": ("c", "onnx", "mat"),
    "interval": ("c", "onnx"),
    "std": ("c", "onnx", "equations"),
}


def export(
    model: Path,
    /,
    *,
    to: Literal["c", "fmu", "onnx", "equations", "mat"],
    out: Annotated[Path, Parameter(alias="-o")],
    float32: bool = False,
    observer: bool = False,
    interval: bool = False,
    std: bool = False,
    platform: list[str] | None = None,
    force: Force = False,
) -> None:
    """Write a model as C99, an FMU, ONNX, equations or linear matrices, with its scaling inside.

    Args:
        model: The model file.
        to: The form to write. mat is the linear model at rest under the mean training inputs.
        out: The file to write. For C, name.c, which gets name.h beside it.
        float32: Write C in single precision, and print its error and operations.
        observer: Write the observer, which corrects the model with measurements. C and mat hold
            it anyway, if the model has one.
        interval: Add the observer's 95% interval. C holds it anyway.
        std: Add a table model's standard deviation.
        platform: Build the FMU for win64, linux64 or darwin64, and not for this system. May be
            repeated.
    """
    import tautnet
    from tautnet.data.outputs import EXPORTS
    from tautnet.data.writing import atomic_output, check_output
    from tautnet.export.c_files import c_paths, write_c
    from tautnet.export.description import describe
    from tautnet.export.fmu import to_fmu
    from tautnet.export.mat_file import to_mat
    from tautnet.models.observer_step import has_observer

    flags = {"float32": float32, "observer": observer, "std": std, "platform": platform}
    flags["interval"] = interval
    for flag, given in flags.items():
        if given and to not in _TAKEN_BY[flag]:
            raise InputError(f"--{flag} needs --to {' or '.join(_TAKEN_BY[flag])}, not {to}")
    paths = c_paths(out) if to == "c" else (out,)
    for path in paths:
        check_output(path, [model], EXPORTS[to], force)
    loaded = tautnet.load(model)
    step = describe(loaded, observer=observer).step  # refuses a model that has no observer
    if to == "c":
        for remark in write_c(loaded, out, "float32" if float32 else "float64", std, force):
            print(remark)
    elif to == "fmu":
        to_fmu(loaded, out, platform=split_names(",".join(platform or ())))
    elif to == "onnx":
        tautnet.to_onnx(loaded, out, observer=observer, std=std, interval=interval)
    elif to == "mat":
        to_mat(tautnet.linearize(loaded, observer=bool(step and has_observer(step))), out)
    else:
        with atomic_output(out) as scratch:
            scratch.write_text(tautnet.to_equations(loaded, std=std), encoding="utf-8")
    tell(f"Wrote {' and '.join(map(str, paths))}")
