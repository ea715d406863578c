"""``tautnet oscillator``: train a network that holds a rhythm."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tautnet.cli.console import print_json, print_table, progress
from tautnet.cli.options import AS_FOUND, Force, Reading, split_names


def oscillator(
    files: list[Path],
    /,
    *,
    outputs: str,
    out: Annotated[Path, Parameter(alias="-o")],
    inputs: str | None = None,
    period: float | None = None,
    neurons: int | None = None,
    tolerance: float | None = None,
    step: float | None = None,
    restarts: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    force: Force = False,
    reading: Reading = AS_FOUND,
    json: bool = False,
) -> None:
    """Train a network that repeats a recorded rhythm for good, and may be steered by inputs.

    Args:
        files: Records of one or more cycles, which are aligned by phase and averaged.
        outputs: The columns of the rhythm, separated by commas.
        out: The model file to write.
        inputs: Columns that steer the rhythm, such as a speed. Each file holds them constant.
        period: The length of a cycle, in seconds. By default the records' own. Rows without a time
            column share it evenly.
        neurons: The network's size. By default it grows until it meets the tolerance.
        tolerance: The RMS error aimed for, beyond the samples' noise, as a part of each output's
            standard deviation. By default 0.005.
        step: Seconds between the model's samples. By default the file's step, or 1/200 of the
            period.
        restarts: The most networks to grow. By default 3.
        time_limit: Seconds after which the best network so far is taken.
        seed: Seeds the random choices.
        json: Print JSON.
    """
    import tautnet
    from tautnet.data.outputs import MODEL
    from tautnet.data.writing import check_output
    from tautnet.readers.reading import read_records, read_signals

    check_output(out, files, MODEL, force)
    causes, effects = split_names(inputs), split_names(outputs)
    if causes:
        records = [one for file in files for one in read_records(file, causes, effects, reading)]
    else:
        records = [read_signals(file, reading, effects) for file in files]
    records = [part for record in records for part in record._parts()]
    given: dict[str, Any] = {"tolerance": tolerance, "restarts": restarts}
    with progress("Growing an oscillator"):
        fit = tautnet.oscillator(
            records,
            period,
            neurons=neurons,
            step=step,
            time_limit=time_limit,
            seed=seed,
            **{name: value for name, value in given.items() if value is not None},
        )
    model = fit.model
    model.save(out)
    assert model.floquet_multipliers is not None
    summary = {
        "model": str(out),
        "neurons": len(model.weights),
        "period": model.period,
        "step": model.step,
        "floquet_multipliers": [[z.real, z.imag] for z in model.floquet_multipliers.tolist()],
        "rmse": dict(zip(model.outputs, fit.rmse.tolist(), strict=True)),
        "rhythms": fit.rhythms,
        "units": model.units,
        "status": fit.status.reason.value,
        "message": fit.status.message,
    }
    (print_json if json else _print_summary)(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    slowest, rhythms = abs(complex(*summary["floquet_multipliers"][1])), summary["rhythms"]
    where = " at and between the recorded inputs" * (len(rhythms) > 1)
    print(
        f"Oscillator of {summary['neurons']} neurons, with a step of {summary['step']:.6g}\n"
        f"{summary['message']}\nThe cycle attracts{where}: pushed runs returned to it. "
        f"Its largest Floquet multiplier after 1 is {slowest:.2g}."
    )
    for rhythm in rhythms:
        at = "".join(f" at {name} = {value:.4g}" for name, value in rhythm["inputs"].items())
        print(f"\nPeriod{at}: {rhythm['period']:.6g}")
        columns = {"free-run RMSE": rhythm["rmse"]}
        if any(rhythm["scatter"].values()):
            print(
                f"The {rhythm['cycles']} recorded cycles last {rhythm['recorded_period']:.4g} "
                f"+/- {rhythm['period_spread']:.2g}. Each sample is compared at its own phase."
            )
            columns["cycles differ by"] = rhythm["scatter"]
        rows = [
            (name, *(column[name] for column in columns.values()), summary["units"].get(name, ""))
            for name in summary["rmse"]
        ]
        print_table(("output", *columns, "unit"), rows)
    print(f"\nWrote {summary['model']}")
