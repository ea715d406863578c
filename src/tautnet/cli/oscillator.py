"""``tautnet oscillator``: train a network that holds a rhythm."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tautnet.cli.console import print_json, print_table, progress
from tautnet.cli.options import AS_FOUND, Force, Reading, split_names


def oscillator(
    file: Path,
    /,
    *,
    outputs: str,
    period: float,
    out: Annotated[Path, Parameter(alias="-o")],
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
    """Train a network without inputs that repeats one cycle of samples for good.

    Args:
        file: One cycle. Without a time column, its rows share the period evenly.
        outputs: The columns of the rhythm, separated by commas.
        period: The length of a cycle, in seconds.
        out: The model file to write.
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
    from tautnet.readers.reading import read_signals

    check_output(out, [file], MODEL, force)
    record = read_signals(file, reading, split_names(outputs))
    given: dict[str, Any] = {"tolerance": tolerance, "restarts": restarts}
    with progress("Growing an oscillator"):
        fit = tautnet.oscillator(
            record,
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
        "units": model.units,
        "status": fit.status.reason.value,
        "message": fit.status.message,
    }
    (print_json if json else _print_summary)(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    slowest = abs(complex(*summary["floquet_multipliers"][1]))
    print(
        f"Oscillator of {summary['neurons']} neurons, with a period of {summary['period']:.6g} "
        f"and a step of {summary['step']:.6g}\n{summary['message']}\n"
        f"The cycle attracts: its largest Floquet multiplier after 1 is {slowest:.2g}, "
        "and pushed runs returned to it.\n"
    )
    rows = [(name, rmse, summary["units"].get(name, "")) for name, rmse in summary["rmse"].items()]
    print_table(("output", "free-run RMSE", "unit"), rows)
    print(f"\nWrote {summary['model']}")
