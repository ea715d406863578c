"""``tautnet fit``."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, Token

from tautnet.cli.console import progress
from tautnet.cli.files import save_model
from tautnet.cli.knowledge import NOTHING, Known
from tautnet.cli.options import AS_FOUND, Force, Reading, split_names
from tautnet.cli.summary import summarize
from tautnet.errors import InputError
from tautnet.identify.options import FitOptions

if TYPE_CHECKING:
    from tautnet import Record


def _whole_numbers(_type: object, tokens: Sequence[Token]) -> list[int]:
    try:
        return [int(part) for token in tokens for part in token.value.split(",")]
    except ValueError:
        raise ValueError("it takes whole numbers, as in 0,12") from None


@dataclass(frozen=True, kw_only=True)
class _Flags(FitOptions):
    """The options as flags.

    Attributes:
        delays: Each input's dead time in samples, separated by commas.
    """

    delays: Annotated[list[int] | None, Parameter(converter=_whole_numbers)] = None


USUAL = _Flags()
Options = Annotated[_Flags, Parameter(name="*", group="Searching and training")]


def fit(
    files: list[Path],
    /,
    *,
    outputs: str | None = None,
    out: Annotated[Path, Parameter(alias="-o")],
    inputs: str | None = None,
    equations: Path | None = None,
    start: Annotated[Path | None, Parameter(name="--from")] = None,
    model: Literal["state-space", "ctrnn", "process"] = "state-space",
    states: int | None = None,
    hidden: int | None = None,
    output_hidden: int | None = None,
    validation: list[Path] | None = None,
    options: Options = USUAL,
    as_logged: bool = False,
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
        model: The kind of network, or a process model: gains, lags and dead times.
        states: The number of states, or of a CTRNN's neurons.
        hidden: Tanh units in the state equation. 0 gives a linear model.
        output_hidden: Tanh units in the output equation.
        validation: A record to choose by, in place of held-out parts of FILES. May be repeated.
        as_logged: Do not treat the faults of logging, such as a frozen sensor or a wrapped angle.
        json: Print the summary as JSON.
    """
    import tautnet
    from tautnet.data.outputs import MODEL
    from tautnet.data.writing import check_output, is_stream
    from tautnet.identify.checkpoint import Checkpoint
    from tautnet.identify.fitting import fit_with
    from tautnet.models.frames import experiments_of
    from tautnet.readers.reading import read_records
    from tautnet.readers.remembered import read_as_trained
    from tautnet.threads import count_jobs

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
        remembered = old._signals.reading if old else {}
        return read_as_trained(
            lambda flags: read_records(
                path, causes, effects, flags, not as_logged, experiments_of(named)
            ),
            reading,
            remembered,
        )

    records, apart = (
        [one for path in own for one in read(path)] for own in (files, validation or ())
    )
    checkpoint = None if is_stream(out) else Checkpoint(out.with_name(f"{out.name}.search"))
    with progress("Fitting linear models", count_jobs(options.jobs) > 1) as say:
        result = fit_with(
            options,
            records,
            network,
            old,
            knowledge,
            apart or None,
            checkpoint,
            say,
            as_logged=as_logged,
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
        if units or states is not None or kind != "state-space":
            raise InputError("--equations and --from give the network, so it takes no kind or size")
        return equations and tautnet.Equations.read(equations)
    if kind == "state-space":
        return tautnet.StateSpace(states, hidden, output_hidden=output_hidden)
    if kind == "process":
        if units or states is not None:
            raise InputError("a process model finds its own lags, so it takes no size")
        return tautnet.Process()
    if units:
        raise InputError("a CTRNN has no hidden units: give its neurons with --states")
    return tautnet.CTRNN(states)
