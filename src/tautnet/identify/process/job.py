"""``fit`` for a process model alone, and its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tautnet.data.record import Record
from tautnet.errors import InputError
from tautnet.identify.black_box import BlackBoxJob
from tautnet.identify.knowledge import outcome
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.pipeline import Setting
from tautnet.identify.process.errors import Fitted
from tautnet.identify.process.form import DEAD, GAIN, LAG, SECOND, place
from tautnet.identify.process.members import with_covariances
from tautnet.identify.result import Estimate, RecordFit
from tautnet.identify.space import Space
from tautnet.models.signals import Signals
from tautnet.networks.state_space import StateSpace


@dataclass(frozen=True, eq=False)
class ProcessFit(RecordFit):
    """What ``fit`` returns for a ``Process``.

    Attributes:
        parameters: By output, input and name, each with a ``value``, a ``standard_error`` and a
            ``unit``. A path has a ``gain``, a ``dead_time`` and a ``lag``, and perhaps a shorter
            ``second_lag``. One that integrates has a ``slope`` for its gain, and perhaps a ``lag``.
    """

    parameters: Mapping[str, Mapping[str, Mapping[str, Estimate]]]


class ProcessJob(BlackBoxJob):
    """A search with one candidate."""

    def __init__(
        self, setting: Setting, given: list[Record], validation: list[Record], knowledge: Knowledge
    ) -> None:
        if knowledge.gains or knowledge.at_rest or knowledge.feedthrough:
            raise InputError(
                "a process model has no feedthrough, and cannot be held to a gain's sign or to a "
                "start at rest. Leave that statement out"
            )
        self._stated = knowledge
        options = replace(setting.options, ensemble=1)
        super().__init__(
            replace(setting, options=options),
            given,
            validation,
            StateSpace(hidden=0),
            Knowledge(bounds=knowledge.bounds, feedthrough=False),
        )

    def _narrowed(self, space: Space) -> Space:
        if not space.data.inputs:
            raise InputError("a process model needs at least one input")
        if not space.data.timing.even:
            raise InputError("a process model needs evenly sampled records. Resample this one")
        stated = self._stated
        integrators = 1 if stated.integrates else 0 if stated.stable else None
        return replace(space, processes="only", integrators=integrators)

    def finish(self) -> ProcessFit:
        stated = replace(self._stated, bounds=self._knowledge.bounds)
        result, signals = outcome.stated(super().finish(), stated), self._signals
        model = self._chosen[0].source.final.structure.process
        assert model
        parameters = {
            signals.outputs.names[j]: {
                name: _estimates(one, i, j, signals, model.step)
                for i, name in enumerate(signals.inputs.names)
            }
            for j, one in enumerate(with_covariances(model, self._refit.data))
        }
        return ProcessFit(**vars(result), parameters=parameters)


def _estimates(one: Fitted, i: int, j: int, signals: Signals, step: float) -> dict[str, Estimate]:
    """Those of the path from input i to output j, in the user's units."""
    paths, time, units = one.paths, signals.time_unit, signals.units
    effect, cause = units.get(signals.outputs.names[j]), units.get(signals.inputs.names[i])
    unit = f"{effect or 1}/({cause})" if cause else effect or ""

    def estimate(kind: int, factor: float, unit: str) -> Estimate:
        k = place(i, kind)
        value, error = paths.values[k], np.sqrt(abs(one.covariance[k, k])) or np.inf
        if kind in (LAG, SECOND):
            value, error = np.exp(value), np.exp(value) * error
        low = max(value - 1.96 * error, -np.inf if kind == GAIN else 0.0)
        ends = float(factor * low), float(factor * (value + 1.96 * error))
        return Estimate(float(factor * value), float(factor * error), unit, *ends)

    ratio = signals.outputs.scale[j] / signals.inputs.scale[i]
    kinds = [LAG] * (not paths.integrates[i]) + [SECOND] * bool(paths.second[i])
    lags = sorted((estimate(kind, step, time) for kind in kinds), key=lambda lag: -lag.value)
    first = {"gain": estimate(GAIN, ratio, unit)}
    if paths.integrates[i]:
        first = {"slope": estimate(GAIN, ratio / step, f"{unit or 1}/{time}" if time else unit)}
    named = dict(zip(("lag", "second_lag"), lags, strict=False))
    return first | {"dead_time": estimate(DEAD, step, time)} | named
