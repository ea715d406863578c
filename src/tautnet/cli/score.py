"""``tautnet score``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tautnet.cli.console import print_json, print_table, progress
from tautnet.cli.options import AS_FOUND, Reading
from tautnet.errors import InputError, TrainingError

if TYPE_CHECKING:
    from tautnet import Record, RecurrentModel, Score


def score(
    files: list[Path],
    /,
    *,
    warmup: int | None = None,
    horizon: int | None = None,
    json: bool = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Measure a model's error on a file. For a recurrent model it is that of a free run.

    Args:
        files: A model file, or several to compare on the same rows. Then a record or table with
            their columns, outputs included.
        warmup: Estimate the initial state from this many first rows, and score the rest. By
            default 50, or a fifth of a shorter record.
        horizon: Also score forecasts this many samples ahead, beside the last value again.
        json: Print the scores as JSON.
    """
    import tautnet
    from tautnet.models.frames import read_for

    *paths, file = files
    if not paths:
        raise InputError("give a model, and then a file to score it on")
    loaded = {str(path): tautnet.load(path) for path in paths}
    models = {path: one for path, one in loaded.items() if isinstance(one, tautnet.RecurrentModel)}
    if tables := {path: one for path, one in loaded.items() if isinstance(one, tautnet.TableModel)}:
        from tautnet.cli.score_table import score_tables

        if models or warmup is not None or horizon is not None:
            lacks = (
                "cannot be compared with a recurrent one"
                if models
                else "has no --warmup or --horizon"
            )
            raise InputError(f"{next(iter(tables))} is a model of a table, which {lacks}")
        score_tables(tables, file, reading, json, len(paths) > 1)
        return
    records = [one._record(read_for(one, file, reading).record, None) for one in models.values()]
    outputs = {}
    with progress("Simulating"):
        for (path, model), record in zip(models.items(), _on_the_same_rows(records), strict=True):
            result = _scored(model, record, warmup, horizon, alone=len(paths) == 1)
            outputs[path] = _outputs(model, record, result)
    if not json:
        _print(result, outputs)
        return
    each = [{"model": path, "outputs": own} for path, own in outputs.items()]
    found = {"models": each} if len(paths) > 1 else {"outputs": each[0]["outputs"]}
    print_json({"run": "free", "warmup": result.warmup, "horizon": horizon} | found)


def _on_the_same_rows(records: list["Record"]) -> list["Record"]:
    """Each model's record, without the measurements that another's treatments leave out."""
    import numpy as np

    if len(set(map(len, records))) > 1:
        raise InputError("the models read different rows from this file, so score each alone")
    gaps: dict[str, Any] = {}
    for record in records:
        for name, y in zip(record.outputs, record.y.T, strict=True):
            gaps[name] = gaps.get(name, False) | np.isnan(y)
    return [
        one._with(y=np.where(np.transpose([gaps[name] for name in one.outputs]), np.nan, one.y))
        for one in records
    ]


def _scored(
    model: "RecurrentModel", record: "Record", warmup: int | None, horizon: int | None, alone: bool
) -> "Score":
    """Among several models, one whose run diverges scores infinity."""
    from tautnet.models.scores import score_outputs
    from tautnet.models.stretches import usual_warmup

    if alone or horizon is not None:
        return model.score(record, warmup, horizon=horizon)
    run = model.run(record, usual_warmup(record) if warmup is None else warmup)
    return score_outputs(run.record, run.y, run.warmup)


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


def _print(result: "Score", models: dict[str, list[dict[str, Any]]]) -> None:
    from tautnet.models.scores import verdict

    outputs = [output | {"model": path} for path, own in models.items() for output in own]
    order = [output["name"] for output in outputs]
    outputs.sort(key=lambda output: order.index(output["name"]))

    def table(titles: dict[str, str]) -> None:
        titles = {"model": "model"} | titles if len(models) > 1 else titles
        keys = ["name", "unit", *(key for key in titles if any(key in one for one in outputs))]
        rows = [[cell(output, key) for key in keys] for output in outputs]
        print_table(["output", "unit", *(titles[key] for key in keys[2:])], rows)

    def cell(output: dict[str, Any], key: str) -> Any:
        if key not in output:
            return "-"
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
