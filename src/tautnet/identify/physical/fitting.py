"""``fit`` for a user's equations."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.data.names import matches
from tautnet.data.record import Record
from tautnet.equations.specification import Equations, Specification
from tautnet.errors import InputError, warn
from tautnet.identify.dataset import timing_of
from tautnet.identify.folds import FOLDS
from tautnet.identify.knowledge.outcome import stated
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.physical import guesses
from tautnet.identify.physical.descents import Optimum
from tautnet.identify.physical.likelihood import Likelihood, Stretch
from tautnet.identify.physical.result import EquationFit, estimates, trained_network
from tautnet.identify.physical.search import Multistart
from tautnet.identify.physical.uncertainty import covariance
from tautnet.identify.pipeline import Setting
from tautnet.models.combination import Adaptation
from tautnet.models.fit import history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.signals import Channels, Signals
from tautnet.models.verdict import POOR
from tautnet.networks.physical import EquationNetwork, correlations
from tautnet.trajectory.grid import Timing

_UNKNOWNS = limits.Limit(3000, "unknowns")


class EquationsJob:
    """Fits the equations, or updates those of ``start``."""

    def __init__(
        self,
        setting: Setting,
        records: list[Record],
        equations: Equations | None,
        start: RecurrentModel | None,
        knowledge: Knowledge,
    ) -> None:
        if knowledge._dynamic or knowledge.feedthrough is not None:
            raise InputError("equations state the dynamics themselves, so they take only bounds")
        self._old = old = start._members[0] if start else None
        network = _network(equations, old.network if old else None)
        stretches = _stretches(records, network.equations, start)
        self._signals = signals = _signals([record for record, _ in stretches], start)
        self._knowledge = knowledge._named(signals)
        timing = _timing(stretches, network.equations, setting.options.interpolation, start)
        likelihood = Likelihood(network, stretches, signals.outputs, timing, _filtered(network))
        unknowns = likelihood.shifts.size + network.size
        limits.check(_UNKNOWNS, unknowns, "with its first states, the fit")
        values, unknowns = len(likelihood.output_of), _count_unknowns(likelihood)
        if values <= unknowns:  # any equations would fit exactly, and no error bar mean much
            raise InputError(
                f"too few rows: {values} measured value(s) for {unknowns} parameters and first "
                "states"
            )
        self._guess = guesses.first_guess(likelihood, old.weights if old else None)
        guesses.check_start(likelihood, self._guess)
        self._search = Multistart(likelihood, setting, np.random.default_rng(setting.options.seed))

    @property
    def has_candidates(self) -> bool:
        return self._search.best is not None

    def search(self) -> None:
        (self._search.update if self._old else self._search.fit)(self._guess)

    def finish(self) -> EquationFit:
        search, old = self._search, self._old
        search.likelihood = replace(
            search.likelihood, filtered=_filtered(search.likelihood.network)
        )
        best = search.refit()
        result = _conclude(search, best, self._signals, old.weights if old else None)
        result = replace(result, held_out_rmse=_held_out_error(search, best))
        if old:
            unknowns = search.unknowns.holding(np.arange(old.network.size))
            before = _held_out_error(
                replace(search, unknowns=unknowns), best._replace(point=self._guess)
            )
            result = replace(result, earlier_held_out_rmse=before)
        return stated(result, self._knowledge)


def _held_out_error(search: Multistart, best: Optimum) -> Array:
    """The free run's error on the last quarter of each record, after a fit without those rows.

    It is NaN unless the rest still has twice as many values as there are unknowns.
    """
    whole, held, stretches = search.likelihood, [], []
    for record, first in whole.stretches:
        late = np.arange(len(record))[:, None] >= len(record) - len(record) // FOLDS
        held.append((late & ~np.isnan(record.y))[~np.isnan(record.y)])
        stretches.append(Stretch(record._with(y=np.where(late, np.nan, record.y)), first))
    rest, scale = replace(whole, stretches=stretches), whole.scaling.scale
    enough = len(rest.output_of) >= 2 * _count_unknowns(whole)
    if not enough or len(set(rest.output_of)) < len(scale) or search.setting.budget.stop():
        return np.full(len(scale), np.nan)
    point = replace(search, likelihood=rest, history=[]).polished(best).point
    errors, rows = (
        replace(whole, filtered=False).innovations(point[None]).errors[0],
        np.hstack(held),
    )
    squares = np.nan_to_num(errors**2, nan=np.inf, posinf=np.inf)[rows]
    totals, counts = (
        np.bincount(whole.output_of[rows], own, len(scale)) for own in (squares, None)
    )
    return np.asarray(np.sqrt(totals / counts) * scale)


def _network(equations: Equations | None, old: object) -> EquationNetwork:
    if old is None and equations:
        return EquationNetwork.of(equations._parts)
    if not isinstance(old, EquationNetwork) or (equations and equations._parts != old.equations):
        raise InputError("a model goes on with its own equations. Give either, and not both")
    return old


def _count_unknowns(likelihood: Likelihood) -> int:
    """The parameters and first states that are fitted."""
    equations = likelihood.network.equations
    first_states = sum(not state.initial for state in equations.states.values())
    return len(equations.parameters) + first_states * len(likelihood.stretches)


def _filtered(network: EquationNetwork) -> bool:
    """Whether any state has process noise that is not a plain zero."""
    anywhere = np.full((1, len(network.layout.parameters)), np.nan)
    return bool(network.conditions(anywhere).process_noise.any())


def _stretches(
    records: list[Record], equations: Specification, start: RecurrentModel | None
) -> list[Stretch]:
    """The records with the equations' columns. Without inputs, a pause hides nothing."""
    inputs, outputs = tuple(equations.inputs.values()), tuple(equations.outputs)
    units = start.units if start else _units(records[0], inputs, outputs)
    stretches = []
    for record in records:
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
    if start:
        return start._signals.spanning(u, y)
    inputs, outputs = Channels.unscaled(first.inputs, u), Channels.standardizing(first.outputs, y)
    time = first.time_name, first.time_unit
    return Signals(inputs, outputs, dict(first.units), *time, first._reading)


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
    likelihood, point, unknowns = search.likelihood, best.point, search.unknowns
    equations, layout = likelihood.network.equations, likelihood.network.layout
    # Error bars show what these records say of a parameter, whatever an older model said.
    precision = unknowns.precision.copy()
    precision[layout.parameters] = 0.0
    spread = covariance(likelihood, replace(unknowns, precision=precision), point, search.tempering)
    network = EquationNetwork.of(equations, spread)
    if layout.layers:
        ranges = guesses.argument_ranges(likelihood, point)
        for name, layers in layout.layers.items() if old is not None else ():
            (low, high), centre, width = ranges[name], point[layers.centre], point[layers.width]
            ranges[name] = np.minimum(low, centre - width), np.maximum(high, centre + width)
        point = guesses.centred(likelihood, point, ranges)
    member = trained_network(likelihood, network, point, None if old is None else old[layout.units])
    history = search.history
    errors, variances = (one[0] for one in likelihood.innovations(point[None]))
    each = [
        (errors / np.sqrt(variances))[likelihood.output_of == k] for k in range(network.outputs)
    ]
    model = RecurrentModel(
        (member,),
        likelihood.timing,
        signals,
        None,
        history_columns(history),
        _adaptation=Adaptation.of(each, ()),
    )
    scale = signals.outputs.scale
    terms = errors**2 / variances + np.log(2 * np.pi * variances * scale[likelihood.output_of] ** 2)
    free = replace(likelihood, filtered=False).innovations(point[None]).errors[0]
    parameters = estimates(network, point)
    undetermined = [name for name, one in parameters.items() if one.standard_error == math.inf]
    if undetermined:
        outcome = "They stay near their old values"
        if old is None:
            outcome = "Other values fit as well. Fix some as constants, or record more"
        warn(f"the record does not determine {', '.join(undetermined)}. {outcome}")
    for name, left in zip(model.outputs, likelihood.rms(errors), strict=True):
        if left > POOR:
            warn(f"the equations leave {left:.0%} of the spread of {name!r} unexplained")
    none = np.full(len(scale), np.nan)
    return EquationFit(
        model=model,
        status=best.status,
        history=history,
        rmse=np.nan_to_num(likelihood.rms(free), nan=np.inf, posinf=np.inf) * scale,
        linear_rmse=none,
        held_out_rmse=none,
        linear_held_out_rmse=none,
        parameters=parameters,
        undetermined=undetermined,
        correlations=correlations(spread),
        negative_log_likelihood=float(terms.sum() / 2),
    )
