"""``tautnet score``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tautnet.cli.console import print_json, print_table, progress
from tautnet.cli.options import AS_FOUND, Reading
from tautnet.errors import InputError, TrainingError

if TYPE_CHECKING:
    from tautnet import Record, RecurrentModel, Score


def score(
    model: Path,
    file: Path,
    /,
    *,
    warmup: int | None = None,
    horizon: int | None = None,
    json: bool = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Measure a model's error on a file. For a recurrent model it is that of a free run.

    Args:
        model: The model file.
        file: A record or table with the model's columns, outputs included.
        warmup: Estimate the initial state from this many first rows, and score the rest. By
            default 50, or a fifth of a shorter record.
        horizon: Also score forecasts this many samples ahead, beside the last value again.
        json: Print the scores as JSON.
    """
    import tautnet
    from tautnet.cli.running import read_for

    loaded = tautnet.load(model)
    if not isinstance(loaded, tautnet.RecurrentModel):
        from tautnet.cli.score_table import score_table

        if warmup is not None or horizon is not None:
            raise InputError(f"{model} is a model of a table, which has no --warmup or --horizon")
        score_table(loaded, file, reading, json)
        return
    record = read_for(loaded, file, reading).record
    with progress("Simulating"):
        result = loaded.score(record, warmup, horizon=horizon)
        outputs = _outputs(loaded, record, result)
    if json:
        print_json({"run": "free", "warmup": result.warmup, "horizon": horizon, "outputs": outputs})
    else:
        _print(result, outputs)


def _outputs(model: "RecurrentModel", record: "Record", result: "Score") -> list[dict[str, Any]]:
    columns = {
        "samples": result.samples,
        "rmse": result.rmse.tolist(),
        "nrmse": result.nrmse.tolist(),
        "linear_rmse": _linear_rmse(model, record, result.warmup),
        "whiteness": result.whiteness.tolist(),
        "independence": result.independence.tolist() if model.inputs else None,
    }
    if result.horizon:
        ahead = ("k_step_rmse", "last_value_rmse", "coverage")
        columns |= {key: getattr(result, key).tolist() for key in ahead}
    return [
        {"name": name, "unit": model.units.get(name, "")}
        | {key: column[k] for key, column in columns.items() if column is not None}
        for k, name in enumerate(result.outputs)
    ]


def _linear_rmse(model: "RecurrentModel", record: "Record", warmup: int) -> list[float] | None:
    import warnings

    if model.baseline is None:
        return None
    with warnings.catch_warnings(action="ignore"):  # they would seem to be about the model itself
        try:
            return list(model.baseline.score(record, warmup).rmse.tolist())
        except TrainingError:
            return [float("inf")] * len(model.outputs)


def _print(result: "Score", outputs: list[dict[str, Any]]) -> None:
    from tautnet.models.scores import verdict

    def table(titles: dict[str, str]) -> None:
        keys = ["name", "unit", *(key for key in titles if key in outputs[0])]
        rows = [[cell(output, key) for key in keys] for output in outputs]
        print_table(["output", "unit", *(titles[key] for key in keys[2:])], rows)

    def cell(output: dict[str, Any], key: str) -> Any:
        if key in ("whiteness", "independence"):
            return verdict(output[key], output["nrmse"])
        return f"{output[key]:.2%}" if key in ("nrmse", "coverage") else output[key]

    print(f"Free run over {max(result.samples)} samples, after a warm-up of {result.warmup}:")
    tests = {"whiteness": "residual white", "independence": "free of inputs"}
    table({"rmse": "RMSE", "nrmse": "of spread", "linear_rmse": "linear model", **tests})
    if result.horizon:
        print(f"\nForecasts {result.horizon} sample(s) ahead, on the same samples:")
        errors = {"k_step_rmse": f"{result.horizon}-step RMSE"}
        table(errors | {"last_value_rmse": "last value again", "coverage": "in the 95% interval"})
