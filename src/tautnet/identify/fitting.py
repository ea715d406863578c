"""``tautnet.fit``: from records to a model that simulates them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Literal

import numpy as np

from tautnet.data.record import Record
from tautnet.equations.file import Equations
from tautnet.equations.specification import Specification
from tautnet.errors import InputError, noting_warnings
from tautnet.identify import dataset, pipeline
from tautnet.identify.black_box import BlackBoxJob
from tautnet.identify.budget import Budget
from tautnet.identify.checkpoint import Checkpoint
from tautnet.identify.diagnosis import without_spikes
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.options import FitOptions
from tautnet.identify.pipeline import Job, Setting
from tautnet.identify.policy import Policy
from tautnet.identify.process.form import Process
from tautnet.identify.process.job import ProcessJob
from tautnet.identify.result import RecordFit
from tautnet.identify.update import UpdateJob
from tautnet.identify.validation import HOPELESS
from tautnet.identify.workers import Workers, connected
from tautnet.logs import treatments
from tautnet.models.frames import DataFrame, to_train_on
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.verdict import Training
from tautnet.networks.ctrnn import CTRNN
from tautnet.networks.state_space import StateSpace
from tautnet.threads import count_jobs, serial_blas

Records = Record | DataFrame | Sequence[Record | DataFrame]
Request = StateSpace | CTRNN | Process | Equations


def fit(
    records: Records,
    network: Request | None = None,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    as_logged: bool = False,
    start: RecurrentModel | None = None,
    knowledge: Knowledge | None = None,
    validation: Records | None = None,
    focus: Literal["simulation", "forecast"] = "simulation",
    horizon: int | None = None,
    formulation: Literal["auto", "simultaneous", "nested"] = "auto",
    solver: str = "auto",
    scheme: Literal["euler", "rk4"] | None = None,
    interpolation: Literal["hold", "linear"] | None = None,
    delays: Sequence[int] | None = None,
    decay: float | None = None,
    l1: float = 0.0,
    restarts: int | None = None,
    ensemble: int | None = None,
    max_iter: int | None = None,
    profile: bool = False,
    time_limit: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[str], None] | None = None,
) -> RecordFit:
    """Train a recurrent network that simulates the records, with a noise model for forecasts.

    What is not given is chosen by the errors on held-out samples. The best candidates then go on
    training on all of the records, and form a weighted ensemble. Ctrl-C returns the best model so
    far. ``FitOptions`` describes the arguments from ``focus`` to ``cluster``.

    Args:
        records: One record or data frame, or several. They share the weights; each has its own
            initial state.
        network: The kind of network, with any sizes that are known; a ``Process``; or the plant's
            equations.
        inputs: A data frame's columns that drive the plant.
        outputs: Its columns to simulate. Equations and an old model name both themselves.
        as_logged: Do not treat the faults of logging, such as a frozen sensor or a wrapped angle.
        start: An old model to go on from. It stays near that where the records say little.
        knowledge: What is known of the plant. In an update it adds to the old model's, unless it
            is an empty ``Knowledge()``, which clears that.
        validation: Records to choose by, in place of held-out parts of ``records``.
        checkpoint: A folder that keeps finished candidates, so that the same call resumes after a
            kill or Ctrl-C. They are deleted once it completes.
        progress: Called with a line of text as the work advances.

    Raises:
        InputError: If a record or an option cannot be used.
        TrainingError: If every free run diverged.
    """
    given = locals()
    options = FitOptions(**{one.name: given[one.name] for one in fields(FitOptions)})
    kept = None if checkpoint is None else Checkpoint(Path(checkpoint))
    records, validation = to_train_on(records, validation, inputs, outputs, start or network)
    result = fit_with(
        options, records, network, start, knowledge, validation, kept, progress, as_logged=as_logged
    )
    if kept and result.status.reason != "interrupted":
        kept.forget()
    return result


@serial_blas()
def fit_with(
    options: FitOptions,
    records: Records,
    network: Request | None = None,
    start: RecurrentModel | None = None,
    knowledge: Knowledge | None = None,
    validation: Records | None = None,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[str], None] | None = None,
    policy: Policy | None = None,
    as_logged: bool = False,
) -> RecordFit:
    """``fit``, for a caller that has its options ready, and that forgets the checkpoint itself."""
    options.check()
    budget, jobs = Budget.of(options.time_limit), count_jobs(options.jobs)
    if start is not None and not isinstance(start, RecurrentModel):
        raise InputError(f"start must be a recurrent model, not {type(start).__name__}")
    if knowledge is not None and not isinstance(knowledge, Knowledge):
        raise InputError(f"knowledge must be a tautnet.Knowledge, not {type(knowledge).__name__}")
    known = start._signals.treatments if start else ()
    physical, given = _equations(network, start), dataset.listed(records)
    with noting_warnings() as said:
        kinds, smooth = {*treatments.KINDS}, True
        if physical:
            from tautnet.identify.physical.records import with_columns

            given = with_columns(given, physical, start)
            # Doses, counts and replicates would look like a logger's faults.
            smooth = physical.plain and all(np.diff(one.t).all() for one in given)
            # A user's equations state their rates in real time.
            kinds = kinds - {"standstill"} if smooth else {"marker"}
        given, done = treatments.for_training(given, known, () if as_logged else kinds)
        apart = [] if validation is None else dataset.listed(validation)
        apart = [part for one in apart for part in treatments.as_in_training(one, done)._parts()]
        with budget.share(0.25):
            given = without_spikes(given, deadline=budget.deadline) if smooth else given
        apart = without_spikes(apart, "validation record") if apart else []
        policy = policy or Policy()
        if options.time_limit:
            policy = policy.with_budget(options.time_limit * jobs)
        else:
            policy = policy.for_samples(sum(map(len, given)))
        workers = Workers(budget, jobs, checkpoint)
        setting = Setting(options, policy, workers, progress)
        with np.errstate(all="ignore"):
            job = _job(setting, given, apart, network, start, knowledge)
            with connected(options.cluster) as workers.client:
                result = pipeline.run(job, budget)
    if result.model is start:
        return result
    signals = result.model._signals.treated(done, given[0])
    if not physical and (not start or signals.fastest is not None):
        signals = signals.paced(given)
    training = _training(result, said)
    return replace(result, model=replace(result.model, _signals=signals, _training=training))


def _equations(network: Request | None, start: RecurrentModel | None) -> Specification | None:
    """Those to fit, if any."""
    given = network._parts if isinstance(network, Equations) else None
    if not (start and start._physical):
        return None if start else given
    if given and given != start._physical.equations:
        raise InputError("a model goes on with its own equations. Give either, and not both")
    return start._physical.equations


def _training(result: RecordFit, warnings: list[str]) -> Training:
    errors = np.where(np.isnan(result.held_out_rmse), result.rmse, result.held_out_rmse)
    errors = np.fmin(errors / result.model._signals.outputs.scale, HOPELESS)
    findings = (result.model._training or Training()).findings
    return Training(tuple(errors.tolist()), findings, tuple(warnings))


def _job(
    setting: Setting,
    records: list[Record],
    validation: list[Record],
    network: Request | None,
    start: RecurrentModel | None,
    knowledge: Knowledge | None,
) -> Job:
    """The job that the arguments ask for, unless it cannot use one of them."""
    options = setting.options
    if isinstance(network, Process) and not start:
        held = ["interpolation"] * (options.interpolation == "hold")
        options.refuse_others("a process model", ["focus", "horizon", *held])
        return ProcessJob(setting, records, validation, knowledge or Knowledge())
    if not (start or isinstance(network, Equations | Process)):
        if options.profile:
            raise InputError("profile is for the parameters of equations")
        return BlackBoxJob(
            setting, records, validation, network or StateSpace(), knowledge or Knowledge()
        )
    if start and options.interpolation == start._timing.interpolation:
        options = replace(options, interpolation=FitOptions.interpolation)  # it asks for no change
    cleared, knowledge = knowledge == Knowledge(), knowledge or Knowledge()
    if start and not cleared:
        knowledge = knowledge._named(start._signals)._beside(Knowledge._of_json(start.knowledge)[0])
    if start and not start._physical:
        used = ["focus", "horizon", "formulation", "solver", "cluster"]
        options.refuse_others("an update", used, network=network)
        return UpdateJob(setting, records, validation, start, knowledge)
    from tautnet.identify.physical.fitting import EquationsJob

    used = ["interpolation", "profile", *(() if start else ("formulation", "restarts"))]
    other = None if isinstance(network, Equations) else network
    job = "an update of equations" if start else "equations"
    options.refuse_others(job, used, validation=validation or None, network=other)
    equations = _equations(network, start)
    assert equations
    return EquationsJob(setting, records, equations, start, knowledge)
