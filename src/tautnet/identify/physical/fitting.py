"""``fit`` for a user's equations."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.data.names import matches
from tautnet.data.record import Record
from tautnet.equations.specification import Equations, Specification
from tautnet.errors import InputError, warn
from tautnet.identify.dataset import timing_of
from tautnet.identify.physical import guesses
from tautnet.identify.physical.descents import Optimum, Watch
from tautnet.identify.physical.likelihood import Evidence, Stretch
from tautnet.identify.physical.result import EquationFit, estimates, trained_network
from tautnet.identify.physical.search import Multistart
from tautnet.identify.physical.uncertainty import covariance
from tautnet.models.fit import history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.signals import Channels, Signals
from tautnet.networks.physical import EquationNetwork, correlations
from tautnet.threads import count_jobs, serial_blas
from tautnet.trajectory.grid import Timing

_UNKNOWNS = limits.Limit(3000, "unknowns")
# Leaving more than this part of an output's spread unexplained deserves a warning.
_POOR = 0.7


def fit_equations(
    records: Record | Sequence[Record],
    equations: Equations | None,
    *,
    start: RecurrentModel | None = None,
    formulation: str = "auto",
    interpolation: str = "hold",
    restarts: int | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> EquationFit:
    """Fit the equations, or update those of ``start``. The options are those of ``fit``."""
    watch = Watch(max_iter, time.monotonic() + (time_limit or math.inf))
    old = start._members[0] if start else None
    network = _network(equations, old.network if old else None)
    stretches = _stretches(records, network.equations, start)
    signals = _signals([record for record, _ in stretches], start)
    timing = _timing(stretches, network.equations, interpolation, start)
    with serial_blas(), np.errstate(all="ignore"):
        evidence = Evidence(network, stretches, signals.outputs, timing, _filtered(network))
        limits.check(
            _UNKNOWNS, evidence.shifts.size + network.size, "with its first states, the fit"
        )
        _require_values(evidence)
        guess = guesses.first_guess(evidence, old.weights if old else None)
        guesses.check_start(evidence, guess)
        rng, say = np.random.default_rng(seed), progress or (lambda _text: None)
        search = Multistart(evidence, watch, formulation, restarts, count_jobs(jobs), rng, say)
        try:
            best = search.update(guess) if old else search.fit(guess)
        except KeyboardInterrupt:
            if search.best is None:
                raise
            best, watch.interrupted = search.best, True
        return _conclude(search, best, signals, old.weights if old else None)


def _network(equations: Equations | None, old: object) -> EquationNetwork:
    if old is None and equations:
        return EquationNetwork.of(equations._parts)
    if not isinstance(old, EquationNetwork) or (equations and equations._parts != old.equations):
        raise InputError("a model goes on with its own equations. Give either, and not both")
    return old


def _require_values(evidence: Evidence) -> None:
    """With no more values than unknowns, any equations fit exactly and no error bar means much."""
    equations, values = evidence.network.equations, len(evidence.output_of)
    first_states = sum(not state.initial for state in equations.states.values())
    unknowns = len(equations.parameters) + first_states * len(evidence.stretches)
    if values <= unknowns:
        raise InputError(
            f"too few rows: {values} measured value(s) for {unknowns} parameters and first states"
        )


def _filtered(network: EquationNetwork) -> bool:
    """Whether any state has process noise that is not a plain zero."""
    anywhere = np.full((1, len(network.layout.parameters)), np.nan)
    return bool(network.conditions(anywhere).process_noise.any())


def _stretches(
    given: Record | Sequence[Record], equations: Specification, start: RecurrentModel | None
) -> list[Stretch]:
    """The records with the equations' columns. Without inputs, a pause hides nothing."""
    records = list(given) if isinstance(given, list | tuple) else [given]
    checked = [record for record in records if isinstance(record, Record)]
    if not records or len(checked) < len(records):
        raise InputError("expected a tautnet.Record, or a list of them that is not empty")
    inputs, outputs = tuple(equations.inputs.values()), tuple(equations.outputs)
    units = start.units if start else _units(checked[0], inputs, outputs)
    stretches = []
    for record in checked:
        if start and not record._timed:
            record = record._with(t=record.t * start.step, _timed=True)
        record = record._matched(inputs, outputs, units)
        parts = record._segments() if inputs else [record]
        stretches += [Stretch(part, part.t[0] == record.t[0]) for part in parts]
    return stretches


def _units(record: Record, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """The record's units, by the equations' names for its columns."""
    names = [*record.inputs, *record.outputs]
    units = [record.units.get(name, "") for name in names]
    found = {name: matches(name, names, units) for name in (*inputs, *outputs)}
    return {name: units[at[0]] for name, at in found.items() if at and units[at[0]]}


def _signals(records: list[Record], start: RecurrentModel | None) -> Signals:
    """Inputs stay unscaled, so that a comparison or a root sees them exactly."""
    first = records[0]
    u, y = (np.vstack([getattr(record, role) for record in records]) for role in "uy")
    for name, empty in zip(first.outputs, np.isnan(y).all(axis=0), strict=True):
        if empty:
            raise InputError(f"the output {name!r} has no values")
    inputs = Channels.unscaled(first.inputs, u)
    outputs = Channels.standardizing(first.outputs, y)
    if start is None:
        time = first.time_name, first.time_unit
        return Signals(inputs, outputs, dict(first.units), *time, first._reading)

    def widened(old: Channels, new: Channels) -> Channels:
        return replace(old, low=np.minimum(old.low, new.low), high=np.maximum(old.high, new.high))

    old = start.signals
    return replace(old, inputs=widened(old.inputs, inputs), outputs=widened(old.outputs, outputs))


def _timing(
    stretches: list[Stretch],
    equations: Specification,
    interpolation: str,
    start: RecurrentModel | None,
) -> Timing:
    records = [record for record, _ in stretches]
    if start and interpolation == "hold":
        interpolation = start._timing.interpolation
    if not equations.discrete:
        return replace(timing_of(records, "rk4", interpolation), continuous=True)
    timing = timing_of(records, "euler", "hold")
    if not timing.even:
        raise InputError("states with a next need evenly sampled records. Give each a rate instead")
    return start._timing if start else timing


def _conclude(
    search: Multistart, best: Optimum, signals: Signals, old: Array | None
) -> EquationFit:
    evidence, point, unknowns = search.evidence, best.point, search.unknowns
    equations, layout = evidence.network.equations, evidence.network.layout
    # Error bars show what these records say of a parameter, whatever an older model said.
    precision = unknowns.precision.copy()
    precision[layout.parameters] = 0.0
    spread = covariance(evidence, replace(unknowns, precision=precision), point, search.memory)
    network = EquationNetwork.of(equations, spread)
    if layout.layers:
        ranges = guesses.argument_ranges(evidence, point)
        for name, layers in layout.layers.items() if old is not None else ():
            (low, high), centre, width = ranges[name], point[layers.centre], point[layers.width]
            ranges[name] = np.minimum(low, centre - width), np.maximum(high, centre + width)
        point = guesses.centred(evidence, point, ranges)
    member = trained_network(evidence, network, point, None if old is None else old[layout.units])
    history = search.watch.history
    model = RecurrentModel((member,), evidence.timing, signals, None, history_columns(history))
    errors, variances = (one[0] for one in evidence.innovations(point[None]))
    scale = signals.outputs.scale
    terms = errors**2 / variances + np.log(2 * np.pi * variances * scale[evidence.output_of] ** 2)
    free = replace(evidence, filtered=False).innovations(point[None]).errors[0]
    parameters = estimates(network, point)
    undetermined = [name for name, one in parameters.items() if one.standard_error == math.inf]
    if undetermined:
        outcome = "They stay near their old values"
        if old is None:
            outcome = "Other values fit as well. Fix some as constants, or record more"
        warn(f"the record does not determine {', '.join(undetermined)}. {outcome}")
    for name, left in zip(model.outputs, evidence.rms(errors), strict=True):
        if left > _POOR:
            warn(f"the equations leave {left:.0%} of the spread of {name!r} unexplained")
    none = np.full(len(scale), np.nan)
    return EquationFit(
        model=model,
        status=search.watch.stop or best.status,
        history=history,
        rmse=np.nan_to_num(evidence.rms(free), nan=np.inf, posinf=np.inf) * scale,
        linear_rmse=none,
        held_out_rmse=none,
        linear_held_out_rmse=none,
        parameters=parameters,
        undetermined=undetermined,
        correlations=correlations(spread),
        negative_log_likelihood=float(terms.sum() / 2),
    )
