"""``fit`` for a user's equations."""

import math
from dataclasses import astuple, replace

import numpy as np

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.data.record import Record
from tautnet.equations.specification import Specification
from tautnet.errors import InputError, warn
from tautnet.identify.folds import FOLDS
from tautnet.identify.knowledge.outcome import stated
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.physical import doubts, guesses, stepping
from tautnet.identify.physical.descents import Optimum
from tautnet.identify.physical.estimates import estimated
from tautnet.identify.physical.likelihood import Likelihood, Stretch
from tautnet.identify.physical.quantities import Quantities
from tautnet.identify.physical.records import prepared, timing
from tautnet.identify.physical.result import EquationFit, trained_network
from tautnet.identify.physical.search import Multistart, has_process_noise, may_open
from tautnet.identify.pipeline import Setting
from tautnet.models.combination import Adaptation
from tautnet.models.fit import history_columns
from tautnet.models.integration import COARSE
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.signals import Signals
from tautnet.models.verdict import WRONG_EQUATIONS, Training
from tautnet.networks.physical import EquationNetwork, correlations

_UNKNOWNS = limits.Limit(3000, "unknowns")
# No time limit can cut an iteration short. A second pays for about ten of them, and for the error
# bars, if the measured values times the unknowns are this many.
_SLOPES_A_SECOND = 4e5


class EquationsJob:
    """Fits the equations, or updates those of ``start``."""

    def __init__(
        self,
        setting: Setting,
        records: list[Record],
        equations: Specification,
        start: RecurrentModel | None,
        knowledge: Knowledge,
    ) -> None:
        if knowledge._dynamic or knowledge.feedthrough is not None:
            raise InputError("equations state the dynamics themselves, so they take only bounds")
        self._old = old = start._members[0] if start else None
        network, options = EquationNetwork.of(equations), setting.options
        if options.formulation == "simultaneous" and not may_open(network):
            raise InputError(
                "the formulation simultaneous takes no each, add or delay, no first value from an "
                "input, and only a normal noise of one size"
            )
        stretches, self._signals = prepared(records, equations, start)
        self._knowledge = knowledge._named(self._signals)
        steps = timing(stretches, equations, options.interpolation, start)
        likelihood = Likelihood(
            network, stretches, self._signals.outputs, steps, has_process_noise(network)
        )
        if not stepping.needs_fixed_steps(likelihood):
            likelihood = replace(likelihood, tolerance=COARSE)
        unknowns = likelihood.blocks.size + network.size
        limits.check(_UNKNOWNS, unknowns, "with its first states, the fit")
        values, unknowns = len(likelihood.output_of), _count_unknowns(likelihood)
        if values <= unknowns:  # any equations would fit exactly, and no error bar mean much
            raise InputError(
                f"too few rows: {values} measured value(s) for {unknowns} parameters and first "
                "states"
            )
        likelihood = _within(likelihood, options.time_limit)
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
        filtered = has_process_noise(search.likelihood.network)
        search.likelihood = replace(search.likelihood, filtered=filtered)
        best = search.refit(not (old or search.setting.options.interpolation))
        result = _conclude(search, best, self._signals, old.weights if old else None)
        result = replace(result, held_out_rmse=_held_out_error(search, best))
        if old:
            unknowns = search.unknowns.holding(
                np.append(np.arange(old.network.size), search.likelihood.own)
            )
            before = _held_out_error(
                replace(search, unknowns=unknowns), best._replace(point=self._guess)
            )
            result = replace(result, earlier_held_out_rmse=before)
        return stated(result, self._knowledge)


def _within(likelihood: Likelihood, time_limit: float | None) -> Likelihood:
    """On as much of each record as the time limit allows."""
    equations, values = likelihood.network.equations, len(likelihood.output_of)
    columns = len(equations.parameters) + len(equations.states)
    share = _SLOPES_A_SECOND * max(time_limit or math.inf, 2.0) / values / max(columns, 1)
    share = max(share, 5 * _count_unknowns(likelihood) / values)
    if share >= 1:
        return likelihood
    heads = [
        Stretch(one[: math.ceil(share * len(one))], first) for one, first in likelihood.stretches
    ]
    shorter = replace(likelihood, stretches=heads)
    if len(set(shorter.output_of)) < likelihood.network.outputs:
        return likelihood
    warn(
        f"the time limit allows only the first {share:.0%} of each record. All figures are of that"
    )
    return shorter


def _held_out_error(search: Multistart, best: Optimum) -> Array:
    """The free run's error on the last quarter of each record, after a fit without those rows.

    It is NaN unless the rest still has twice as many values as there are unknowns.
    """
    whole, held, stretches = search.likelihood, [], []
    for record, first in whole.stretches:
        late = np.arange(len(record))[:, None] >= len(record) - len(record) // FOLDS
        held.append((late & ~np.isnan(record.y))[~np.isnan(record.y)])
        stretches.append(Stretch(record._with(y=np.where(late, np.nan, record.y)), first))
    tolerance = whole.tolerance and COARSE
    rest, scale = replace(whole, stretches=stretches, tolerance=tolerance), whole.scaling.scale
    enough = len(rest.output_of) >= 2 * _count_unknowns(whole)
    if not enough or len(set(rest.output_of)) < len(scale) or search.setting.budget.stop():
        return np.full(len(scale), np.nan)
    point = replace(search, likelihood=rest, history=[]).polished(best).point
    errors, rows = replace(whole, filtered=False).misses(point), np.hstack(held)
    squares = np.nan_to_num(errors**2, nan=np.inf, posinf=np.inf)[rows]
    totals, counts = (
        np.bincount(whole.output_of[rows], own, len(scale)) for own in (squares, None)
    )
    return np.asarray(np.sqrt(totals / counts) * scale)


def _count_unknowns(likelihood: Likelihood) -> int:
    """The parameters and first states that are fitted."""
    equations = likelihood.network.equations
    first_states = sum(not state.initial for state in equations.states.values())
    each = first_states + len(equations.each)
    return len(equations.parameters) - len(equations.each) + each * len(likelihood.stretches)


def _conclude(
    search: Multistart, best: Optimum, signals: Signals, old: Array | None
) -> EquationFit:
    likelihood, point = search.likelihood, best.point.copy()
    equations, layout = likelihood.network.equations, likelihood.network.layout
    point[equations.each] = np.median(point[likelihood.own], axis=0)
    likelihood, controlled, unstepped = stepping.for_model(likelihood, point)
    errors, variances = (one[0] for one in likelihood.innovations(point[None]))
    residuals, misses = errors / np.sqrt(variances), likelihood.misses(point)
    wrong = doubts.misses_inputs(likelihood, residuals, misses)
    quantities = Quantities(search.likelihood, signals)
    named, spread = estimated(search, best, quantities, search.setting.options.profile)
    parameters = {one.name: named[one.name] for one in (*quantities.parameters, *quantities.report)}
    undetermined = [name for name, one in parameters.items() if one.standard_error == math.inf]
    doubts.warn_of_weaknesses(likelihood, misses, undetermined, old is not None)
    network = replace(
        EquationNetwork.of(equations, _shared(spread, quantities, len(layout.parameters))),
        estimates={name: astuple(one)[:3] for name, one in named.items()},
        controlled=controlled,
        unstepped=unstepped,
    )
    if layout.layers:
        ranges = guesses.argument_ranges(likelihood, point)
        for name, layers in layout.layers.items() if old is not None else ():
            (low, high), centre, width = ranges[name], point[layers.centre], point[layers.width]
            ranges[name] = np.minimum(low, centre - width), np.maximum(high, centre + width)
        point = guesses.centred(likelihood, point, ranges)
    member = trained_network(likelihood, network, point, None if old is None else old[layout.units])
    each = [residuals[likelihood.output_of == k] for k in range(network.outputs)]
    model = RecurrentModel(
        (member,),
        likelihood.timing,
        signals,
        None,
        history_columns(search.history),
        _adaptation=Adaptation.of(each, ()),
        _training=Training((), (WRONG_EQUATIONS,) * wrong),
    )
    scale = signals.outputs.scale
    terms = residuals**2 + np.log(2 * np.pi * variances * scale[likelihood.output_of] ** 2)
    free = replace(likelihood, filtered=False).misses(point) if likelihood.filtered else misses
    none = np.full(len(scale), np.nan)
    return EquationFit(
        model=model,
        status=best.status,
        history=search.history,
        rmse=np.nan_to_num(likelihood.rms(free), nan=np.inf, posinf=np.inf) * scale,
        linear_rmse=none,
        held_out_rmse=none,
        linear_held_out_rmse=none,
        parameters=parameters,
        undetermined=undetermined,
        correlations=correlations(spread[: len(parameters), : len(parameters)]),
        negative_log_likelihood=float(terms.sum() / 2),
        noises={one.name: named[one.name] for one in quantities.noises},
        alternatives=doubts.alternatives(search.tied, quantities, named),
    )


def _shared(spread: Array, quantities: Quantities, count: int) -> Array:
    """The covariance of the parameters, with zeros for those that each record has its own of."""
    places = np.array([one.places[0] for one in quantities.parameters], dtype=np.int64)
    common, covariance = np.flatnonzero(places < count), np.zeros((count, count))
    covariance[np.ix_(places[common], places[common])] = spread[np.ix_(common, common)]
    return covariance
