"""``tautnet fit``."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from tautnet.cli.console import progress
from tautnet.cli.files import save_model
from tautnet.cli.knowledge import NOTHING, Known
from tautnet.cli.options import AS_FOUND, Force, Reading, split_names
from tautnet.cli.summary import summarize
from tautnet.errors import InputError

if TYPE_CHECKING:
    from tautnet import Record


def fit(
    files: list[Path],
    /,
    *,
    outputs: str | None = None,
    out: Annotated[Path, Parameter(alias="-o")],
    inputs: str | None = None,
    equations: Path | None = None,
    start: Annotated[Path | None, Parameter(name="--from")] = None,
    model: Literal["state-space", "ctrnn"] = "state-space",
    states: int | None = None,
    hidden: int | None = None,
    output_hidden: int | None = None,
    validation: list[Path] | None = None,
    focus: Literal["simulation", "forecast"] = "simulation",
    horizon: int | None = None,
    formulation: Literal["auto", "simultaneous", "nested"] = "auto",
    solver: str = "auto",
    scheme: Literal["euler", "rk4"] | None = None,
    interpolation: Literal["hold", "linear"] = "hold",
    delays: str | None = None,
    decay: float | None = None,
    l1: float = 0.0,
    restarts: int | None = None,
    ensemble: int | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    json: bool = False,
    known: Known = NOTHING,
    force: Force = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Train a recurrent network that simulates a logged record.

    What is not given is chosen from the data. Ctrl-C saves the best model so far, beside any
    earlier one, and the same command then resumes the search.

    Args:
        files: One record or several, of the same system.
        outputs: The columns to simulate, separated by commas.
        out: The model file to write.
        inputs: The columns that drive the system, separated by commas.
        equations: A TOML file of the plant's own equations, which names the columns.
        start: An old model to go on from, which names the columns.
        model: The kind of network.
        states: The number of states, or of a CTRNN's neurons.
        hidden: Tanh units in the state equation. 0 gives a linear model.
        output_hidden: Tanh units in the output equation.
        validation: A record to choose by, in place of held-out parts of FILES. May be repeated.
        focus: Which decides the choice. The model does both.
        horizon: The samples ahead that --focus forecast cares about; 1 by default.
        formulation: Whether the states are unknowns too (simultaneous) or come from a run (nested).
        solver: lm, or a quasi-Newton method: oss, ln, gb1, gb2, hartley or diagonal. By default
            the cheaper.
        scheme: euler for a discrete-time model, rk4 for a continuous one. By default euler if the
            samples are even.
        interpolation: How inputs move between samples.
        delays: Each input's dead time in samples, separated by commas.
        decay: The weight decay, in units of the error's variance; 1 is typical.
        l1: A penalty on the weights' magnitudes, which sets some to exactly zero.
        restarts: Random starts for each of the first networks tried.
        ensemble: The most networks in the model. 1 asks for a single small one.
        max_iter: The most iterations in each stage of a network's training.
        time_limit: Seconds after which the best model so far is saved.
        seed: Without a time limit, one seed gives one model.
        jobs: Cores to use; all by default.
        cluster: The address of a Dask scheduler, such as tcp://HOST:8786.
        json: Print the summary as JSON.
    """
    import tautnet
    from tautnet.data.outputs import MODEL
    from tautnet.data.writing import check_output, is_stream
    from tautnet.identify.search.checkpoint import Checkpoint
    from tautnet.readers.reading import read_records
    from tautnet.readers.remembered import read_as_trained

    began = time.perf_counter()
    check_output(
        out, [*files, *(validation or ()), *filter(None, [equations, start])], MODEL, force
    )
    knowledge = known.parsed()
    old = tautnet.load(start) if start else None
    if start and not isinstance(old, tautnet.RecurrentModel):
        raise InputError(f"{start} is a model of a table, and --from needs a recurrent one")
    network = _network(model, states, hidden, output_hidden, equations, bool(start))
    named = old or (network if equations else None)
    if named and (inputs or outputs):
        raise InputError(
            f"{start or equations} names the columns, so leave out --inputs and --outputs"
        )
    if not (named or outputs):
        raise InputError("give the columns to simulate with --outputs")
    causes, effects = (
        (named.inputs, named.outputs) if named else (split_names(inputs), split_names(outputs))
    )

    def read(path: Path) -> list["Record"]:
        remembered = old.signals.reading if old else {}
        return read_as_trained(
            lambda flags: read_records(path, causes, effects, flags), reading, remembered
        )

    records, apart = (
        [one for path in own for one in read(path)] for own in (files, validation or ())
    )
    checkpoint = None if is_stream(out) else Checkpoint(out.with_name(f"{out.name}.search"))
    with progress("Fitting linear models") as say:
        result = tautnet.fit(
            records,
            network,
            start=old,
            knowledge=knowledge,
            validation=apart or None,
            focus=focus,
            horizon=horizon,
            formulation=formulation,
            solver=solver,
            scheme=scheme,
            interpolation=interpolation,
            delays=None if delays is None else _whole_numbers(delays),
            decay=decay,
            l1=l1,
            restarts=restarts,
            ensemble=ensemble,
            max_iter=max_iter,
            time_limit=time_limit,
            seed=seed,
            jobs=jobs,
            cluster=cluster,
            checkpoint=checkpoint,
            progress=say,
        )
    interrupted = result.status.reason == "interrupted"
    saved = save_model(result.model, out, interrupted)
    summarize(result, saved, time.perf_counter() - began, json)
    if interrupted:
        raise KeyboardInterrupt
    if checkpoint:
        checkpoint.forget()


def _network(
    kind: str,
    states: int | None,
    hidden: int | None,
    output_hidden: int | None,
    equations: Path | None,
    updating: bool,
) -> Any:
    import tautnet

    units = hidden is not None or output_hidden is not None
    if equations or updating:
        if units or states is not None or kind == "ctrnn":
            raise InputError("--equations and --from give the network, so it takes no kind or size")
        return equations and tautnet.Equations.read(equations)
    if kind == "state-space":
        return tautnet.StateSpace(states, hidden, output_hidden=output_hidden)
    if units:
        raise InputError("a CTRNN has no hidden units: give its neurons with --states")
    return tautnet.CTRNN(states)


def _whole_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--delays takes whole numbers, as in 0,12, not {text!r}") from None
