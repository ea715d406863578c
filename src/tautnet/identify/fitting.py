"""``tautnet.fit``: from records to a model that simulates them."""

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tautnet.data.record import Record
from tautnet.equations.specification import Equations
from tautnet.errors import InputError, warn
from tautnet.identify import dataset
from tautnet.identify.conclusion import conclude
from tautnet.identify.dataset import Dataset
from tautnet.identify.diagnosis import findings, sensor_findings, without_spikes
from tautnet.identify.finishing import Finisher
from tautnet.identify.knowledge.fitting import bounded, check_network, search_with, update_with
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.planning import planned
from tautnet.identify.request import Request, refuse
from tautnet.identify.result import RecordFit
from tautnet.identify.search import policy
from tautnet.identify.search.checkpoint import Checkpoint
from tautnet.identify.search.constraint import Constraint
from tautnet.identify.search.race import Search
from tautnet.identify.search.workers import runner
from tautnet.identify.update import checked_update, update_networks
from tautnet.models.recurrent import RecurrentModel
from tautnet.networks.catalog import family_of
from tautnet.networks.ctrnn import CTRNN
from tautnet.networks.physical import EquationNetwork
from tautnet.networks.state_space import StateSpace
from tautnet.optimize.status import Reason
from tautnet.threads import count_jobs, serial_blas


@serial_blas()
def fit(
    records: Record | Sequence[Record],
    network: StateSpace | CTRNN | Equations | None = None,
    *,
    start: RecurrentModel | None = None,
    knowledge: Knowledge | None = None,
    validation: Record | Sequence[Record] | None = None,
    focus: str = "simulation",
    horizon: int | None = None,
    formulation: str = "auto",
    solver: str = "auto",
    scheme: str | None = None,
    interpolation: str = "hold",
    delays: Sequence[int] | None = None,
    decay: float | None = None,
    l1: float = 0.0,
    restarts: int | None = None,
    ensemble: int | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    checkpoint: str | os.PathLike[str] | Checkpoint | None = None,
    progress: Callable[[str], None] | None = None,
) -> RecordFit:
    """Train a recurrent network that simulates the records, with a noise model for forecasts.

    What is not given is chosen by the errors on held-out samples. The chosen networks then
    go on training on all of the records. Ctrl-C returns the best model so far.

    Args:
        records: One record or several. They share the weights; each has its own initial state.
        network: The kind of network, with any sizes that are known, or the plant's equations.
        start: An old model to go on from. It stays near that where the records say little.
        knowledge: What is known of the plant. An update keeps the old model's by default.
        validation: Records to choose by, in place of held-out parts of ``records``.
        focus: Whether the "simulation" or the "forecast" decides the choice.
        horizon: The samples ahead that the focus "forecast" cares about; 1 by default.
        formulation: "nested", which "auto" means, or "simultaneous".
        solver: For the nested formulation: "lm" for Levenberg-Marquardt, a method of
            ``optimize.minimize``, or "auto" to choose by cost.
        scheme: "euler", for a discrete-time model, or "rk4", for a continuous one. By default
            Euler if the samples are even and inputs held.
        interpolation: Whether inputs "hold" between samples or are "linear".
        delays: Each input's dead time in samples.
        decay: The weight decay, in units of the error's variance; 1 is typical.
        l1: Adds this times the sum of the weights' magnitudes to the mean squared error of the
            standardised outputs. Weights that it removes are exactly zero.
        restarts: Random starts for each of the first networks tried.
        ensemble: The most networks in the model; 1 asks for a single one, which is the default
            when the size is given.
        max_iter: The most iterations in each stage of a network's training.
        time_limit: Seconds after which the best model so far is returned.
        seed: Without a time limit, one seed gives one model on any number of cores, given the
            same kind of processor and the same libraries.
        jobs: Cores to use; all by default.
        cluster: The address of a Dask scheduler, whose workers then train the candidates.
        checkpoint: A folder that keeps finished candidates, so that the same call resumes after a
            kill or Ctrl-C. They are deleted once it completes.
        progress: Called with a line of text as the work advances.

    Raises:
        InputError: If a record or an option cannot be used.
        TrainingError: If every free run diverged.
    """
    began = time.time()
    request = Request(
        focus=focus, horizon=horizon, formulation=formulation, solver=solver, scheme=scheme,
        delays=delays, decay=decay, l1=l1, restarts=restarts, ensemble=ensemble, max_iter=max_iter,
        time_limit=time_limit, seed=seed,
    )  # fmt: skip
    cores, say = count_jobs(jobs), progress or (lambda _text: None)
    if start is not None and not isinstance(start, RecurrentModel):
        raise InputError(f"start must be a recurrent model, not {type(start).__name__}")
    if knowledge is not None and not isinstance(knowledge, Knowledge):
        raise InputError(f"knowledge must be a tautnet.Knowledge, not {type(knowledge).__name__}")
    given = without_spikes(dataset.listed(records), deadline=began + (time_limit or math.inf) / 4)
    if start or isinstance(network, Equations):
        for finding in sensor_findings(given):
            warn(finding.message)
    searching = {"validation": validation, "scheme": scheme, "delays": delays, "decay": decay,
                 "l1": l1 or None, "ensemble": ensemble, "cluster": cluster}  # fmt: skip
    if isinstance(network, Equations) or (
        start and isinstance(start._members[0].network, EquationNetwork)
    ):
        from tautnet.identify.physical.fitting import fit_equations

        refuse("equations", **searching, solver=None if solver == "auto" else solver)
        if not isinstance(network, Equations | None):
            raise InputError("network cannot be given for an update")
        train: Callable[[Any], RecordFit] = partial(
            fit_equations, equations=network, start=start, formulation=formulation,
            interpolation=interpolation, restarts=restarts, max_iter=max_iter,
            time_limit=time_limit and time_limit / (2 if start else 1), seed=seed, jobs=jobs,
            progress=progress,
        )  # fmt: skip
        if not start:
            return bounded(knowledge, lambda: train(given))
        knowledge = knowledge or Knowledge._of_json(start.knowledge)[0]
        return bounded(knowledge, lambda: checked_update(train, given, start))
    if start:
        refuse("an update", **searching, network=network, restarts=restarts)

        def update(constraint: Constraint) -> RecordFit:
            train = partial(
                update_networks, old=start, request=request, constraint=constraint, say=say
            )
            return checked_update(train, given, start)

        return update_with(knowledge, update, given, start)
    network = StateSpace() if network is None else network
    family, records = family_of(network), dataset.as_records(given)
    apart = []
    if validation is not None:
        checked = without_spikes(dataset.listed(validation), "validation record")
        apart = dataset.as_records(checked, records[0])
    signals, lagging = dataset.signals_of(records), tuple[int, ...]()
    for finding in findings(records):
        warn(finding.message)
        lagging += finding.controlled
    data = Dataset(
        dataset.scaled_runs(records, signals), dataset.timing_of(records, scheme, interpolation)
    )
    kept = Checkpoint(Path(checkpoint)) if isinstance(checkpoint, str | os.PathLike) else checkpoint
    held = dataset.scaled_runs(apart, signals)

    def searched(constraint: Constraint, final: Constraint, share: float) -> RecordFit:
        nonlocal began
        own = replace(request, time_limit=time_limit and share * time_limit)
        rules = replace(policy.POLICY, budget=constraint.budget_share * policy.POLICY.budget)
        layout, space, plan, effort, budget = planned(
            own, family, data, held, lagging, constraint, rules, began, kept
        )
        search = Search(layout, space, plan, run, say)
        finisher = Finisher(data, replace(effort, constraint=final), budget, say)
        try:
            search.run()
            result = conclude(search, finisher, signals, ensemble)
        except KeyboardInterrupt:
            if not search.linear:
                raise
            finisher.interrupted = True
            result = conclude(search, finisher, signals, ensemble)
        began = time.time()
        return result

    with np.errstate(all="ignore"), runner(cores, cluster) as run:
        if knowledge and knowledge != Knowledge():
            check_network(knowledge, network, data.outputs)
            beginnings = {record.t[0] for record in given}
            result = search_with(knowledge, searched, records, beginnings, signals)
        else:
            result = searched(Constraint(), Constraint(), 1.0)
    # A caller that brings its own checkpoint forgets it once the model is safe.
    if kept and kept is not checkpoint and result.status.reason is not Reason.INTERRUPTED:
        kept.forget()
    return result
