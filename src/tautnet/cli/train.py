"""``tautnet train``: fit a multilayer perceptron to a table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from tautnet.cli.console import print_json, progress
from tautnet.cli.options import AS_FOUND, Force, Reading, split_names
from tautnet.errors import InputError


def train(
    file: Path,
    /,
    *,
    target: str,
    out: Annotated[Path, Parameter(alias="-o")],
    inputs: str | None = None,
    ignore: str | None = None,
    groups: str | None = None,
    task: Literal["auto", "regression", "classification"] = "auto",
    hidden: str | None = None,
    activation: str = "tanh",
    solver: str = "auto",
    decay: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
    max_iter: int | None = None,
    restarts: int | None = None,
    holdout: Annotated[float, Parameter(validator=validators.Number(gte=0, lt=1))] = 0.2,
    keep_spikes: bool = False,
    time_limit: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    force: Force = False,
    reading: Reading = AS_FOUND,
    json: bool = False,
) -> None:
    """Train a network that predicts one column of a table from the others.

    Args:
        file: The table, with a row for each example.
        target: The column to predict, or several numeric ones, separated by commas.
        out: The model file to write.
        inputs: The columns to predict from. By default all the others.
        ignore: Columns to leave out.
        groups: The column that names each row's batch, subject or specimen, if new rows will come
            from new ones. It is no input, and the rows of a group are held out together.
        task: With auto, a target of text or of two whole numbers is classified.
        hidden: Units in each hidden layer, such as 20,10. By default chosen from the table's size.
        activation: tanh, logistic, relu or identity.
        solver: auto, lm, hartley, diagonal, gb2, gb1, ln, oss or lbfgs.
        decay: The weight decay. By default chosen from the data.
        max_iter: The most iterations for each network.
        restarts: How many networks to train and average.
        holdout: The share of rows that a trial model is scored on. The saved model then trains on
            all rows. 0 skips the trial.
        keep_spikes: Also train on rows whose target is far from what the others suggest.
        time_limit: Seconds of training, for the trial and the saved model together.
        seed: Seeds the starting weights and the choice of held-out rows.
        jobs: Threads, for large tables.
        json: Print JSON.
    """
    from tautnet.data.outputs import MODEL
    from tautnet.data.writing import check_output
    from tautnet.estimators.columns import training_rows
    from tautnet.estimators.settings import TableSettings
    from tautnet.estimators.training import fit_table, warn_of_spikes
    from tautnet.readers.reading import read_table

    given: dict[str, Any] = {"alpha": decay, "max_iter": max_iter, "restarts": restarts}
    settings = TableSettings(
        hidden_layer_sizes=_sizes(hidden),
        activation=activation,
        solver=solver,
        keep_spikes=keep_spikes,
        time_limit=time_limit,
        seed=seed,
        jobs=jobs,
        **{name: value for name, value in given.items() if value is not None},
    )
    check_output(out, [file], MODEL, force)
    table = read_table(file, reading)
    # A column's own name may hold a comma.
    targets = [target] if target in table.names else split_names(target) or [target]
    rows, features, outputs, positions = training_rows(
        table, targets, split_names(inputs), split_names(ignore), task, groups
    )
    with progress("Training") as show:
        fit = fit_table(
            rows,
            features,
            outputs,
            settings,
            holdout,
            lambda *at: show(_PROGRESS.format(*at)),
            reading.flags(),
        )
    spikes = positions[fit.spikes] + 1
    warn_of_spikes(spikes, "data row(s)", "give --keep-spikes")
    fit.model.save(out)
    summary = {"model": str(out), "rows": fit.rows, **fit.model.summary()}
    summary |= {"spikes": spikes.tolist(), "groups": groups, "held_out": fit.held_out}
    (print_json if json else _print_summary)(summary)


_PROGRESS = "{}: network {} of {}, iteration {}, loss {:.4g}"


def _sizes(hidden: str | None) -> tuple[int, ...] | Literal["auto"]:
    if hidden is None or hidden == "auto":
        return "auto"
    try:
        return tuple(map(int, hidden.split(",")))
    except ValueError:
        raise InputError(f"--hidden takes whole numbers such as 20,10, not {hidden!r}") from None


def _print_summary(summary: dict[str, Any]) -> None:
    from tautnet.cli.score_table import print_scores
    from tautnet.data.names import listed

    shape, count = "-".join(map(str, summary["layers"])), summary["networks"]
    networks = f"the mean of {count} networks" if count > 1 else "one network"
    print(
        f"{summary['task'].capitalize()} of {listed(summary['targets'])} "
        f"from {listed(summary['inputs'])}\n"
        f"Model: {networks} of {shape} units, trained on {summary['rows']} rows\n"
        f"Solver {summary['solver']}, {summary['iterations']} iterations, "
        f"weight decay {summary['decay']:.2g}. {summary['message']}"
    )
    if held_out := summary["held_out"]:
        unseen = f"whose {summary['groups']!r}" if summary["groups"] else "that"
        print(f"\nHeld-out error, on {held_out['rows']} rows {unseen} a trial model did not see:")
        print_scores(held_out)
    print(f"\nWrote {summary['model']}")
