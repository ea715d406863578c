"""A recurrent model near an operating point: poles and frequency response."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from tautnet.arrays import Array
from tautnet.errors import TrainingError
from tautnet.models.operating_point import Linearization, linearized, rest_state
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.response import Responder
from tautnet.report import drawing
from tautnet.report.drawing import BASELINE, MODEL, SERIES
from tautnet.report.study import Chart, Figures, labelled

_FREQUENCIES = 300
# The response starts at one cycle in this many samples, or lower if a pole is slower.
_SLOWEST, _SLOWEST_AT_MOST = 1e3, 1e6
# A pole this near the origin only delays: its frequency and damping mean nothing.
_DELAY = 1e-3


def _response(linear: Linearization, frequencies: Array) -> NDArray[np.complex128]:
    """``C (zI - A)^-1 B + D`` on the unit circle: (frequencies, outputs, inputs)."""
    # Members and delays make A large, but leave it nearly empty.
    a, identity = sparse.csc_array(linear.A), sparse.eye_array(len(linear.A), format="csc")
    points = np.exp(2j * np.pi * frequencies * linear.step)
    states = [splu(z * identity - a).solve(linear.B + 0j) for z in points]
    return np.asarray(linear.C @ states + linear.D, dtype=np.complex128)


def _continuous_poles(linear: Linearization) -> NDArray[np.complex128]:
    """One of each conjugate pair, as rates per unit of time, slowest first."""
    poles = linear.poles
    rates = np.log(poles[(np.abs(poles) > _DELAY) & (poles.imag >= 0)]) / linear.step
    return np.asarray(rates[np.argsort(np.abs(rates))], dtype=np.complex128)


@dataclass
class OperatingPoint:
    """The model under the constant inputs ``u``."""

    model: RecurrentModel
    u: Array

    @cached_property
    def _rest(self) -> Array | None:
        with suppress(TrainingError):
            return rest_state(self.model._graph(), self.u)
        return None

    @cached_property
    def linear(self) -> Linearization:
        """At an equilibrium or, where there is none, at the mean of the training states."""
        step, state = self.model._graph(), self._rest
        if state is None:
            state = step.started([one.visited.mean(axis=0) for one in step.members], self.u).initial
        return linearized(step, self.u, state)

    @cached_property
    def _baseline(self) -> Linearization | None:
        baseline = self.model.baseline
        return None if baseline is None else OperatingPoint(baseline, self.u).linear

    def figures(self) -> list[Figures]:
        return [self._gains(), self._modes()] if self.model.inputs else [self._modes()]

    def _gains(self) -> Figures:
        model = self.model
        responder = Responder(model._members, model._mean, model._timing, model._signals, self.u)
        rows: list[list[str | float]] = [
            [
                f"{source} to {output}",
                str(one.gain or "-"),
                self._ratio(output, source),
                *(str(own or "-") for own in (one.dead_time, one.lag)),
                one.remark,
            ]
            for output, each in responder.responses().items()
            for source, one in each.items()
        ]
        times = (labelled(name, model._signals.time_unit) for name in ("Dead time", "Lag"))
        caption = (
            f"What a small step in one input does, {self._where()}, with 95% intervals. The lag "
            "is the time to 63% of the final change, less the dead time."
        )
        header = ["From input to output", "Gain", "Unit", *times, "Remark"]
        return Figures("Static gains", caption, header, rows)

    def _modes(self) -> Figures:
        rates = _continuous_poles(OperatingPoint(self.model.members[0], self.u).linear)
        time = labelled("Time constant", self.model._signals.time_unit)
        header = ["Kind", self._frequency_label("Natural frequency"), "Damping ratio", time]
        with np.errstate(divide="ignore", invalid="ignore"):
            rows: list[list[str | float]] = [
                [
                    ("oscillating" if rate.imag else "real") + ", unstable" * int(rate.real > 0),
                    abs(rate) / (2 * np.pi),
                    -rate.real / abs(rate),
                    1 / abs(rate.real),
                ]
                for rate in rates
            ]
        whose = "The first member's poles" if len(self.model.members) > 1 else "The poles"
        return Figures("Modes", f"{whose} {self._where()}.", header, rows)

    def charts(self) -> dict[str, Callable[[], Chart]]:
        charts = {"poles": self._poles}
        return charts | {"gain": self._gain, "phase": self._phase} if self.model.inputs else charts

    def _where(self) -> str:
        units = self.model.units
        pairs = zip(self.model.inputs, self.u, strict=True)
        inputs = ", ".join(f"{name} = {u:.4g} {units.get(name, '')}".strip() for name, u in pairs)
        state = "at an equilibrium"
        if self._rest is None:
            state = "at the mean training state (no equilibrium was found)"
        return f"{state} for the mean inputs, {inputs}" if inputs else state

    def _frequency_label(self, name: str = "frequency") -> str:
        signals = self.model._signals
        unit = signals.time_unit or f"unit of {signals.time_name}"
        return labelled(name, "Hz" if unit == "s" else f"cycles per {unit}")

    def _poles(self) -> Chart:
        groups: list[tuple[Any, dict[str, Any]]] = []
        if self._baseline:
            groups.append(
                (self._baseline.poles, {"marker": "o", "color": BASELINE, "label": "linear model"})
            )
        groups.append((self.linear.poles, {"marker": "x", "color": MODEL, "label": "model"}))
        outside = int(np.sum(np.abs(self.linear.poles) >= 1))
        whose = "Every member's poles" if len(self.model.members) > 1 else "The poles"
        caption = (
            f"{whose} in discrete time, {self._where()}. "
            f"Unstable poles: {outside or 'none'} of {len(self.linear.poles)}."
        )
        return Chart("Poles", caption, [partial(drawing.unit_circle, groups=groups)])

    @cached_property
    def _responses(self) -> tuple[Array, list[NDArray[np.complex128]]]:
        """Frequencies, and the response of the model and then of any baseline."""
        step = self.model.step
        slowest = np.abs(_continuous_poles(self.linear)).min(initial=np.inf) / (2 * np.pi)
        lowest = np.clip(slowest * step / 10, 1 / _SLOWEST_AT_MOST, 1 / _SLOWEST)
        frequencies = np.geomspace(lowest, 0.499, _FREQUENCIES) / step
        systems = filter(None, [self.linear, self._baseline])
        return frequencies, [_response(linear, frequencies) for linear in systems]

    def _gain(self) -> Chart:
        caption = f"Output amplitude over input amplitude, for small signals {self._where()}."
        return self._response_chart("gain", caption, np.abs)

    def _phase(self) -> Chart:
        def degrees(response: NDArray[np.complex128]) -> Array:
            return np.asarray(np.degrees(np.unwrap(np.angle(response))))

        return self._response_chart("phase", "At the same operating point.", degrees)

    def _response_chart(self, part: str, caption: str, measure: Callable[[Any], Array]) -> Chart:
        frequencies, (own, *baselines) = self._responses

        def draw(axes: Axes, output: int) -> None:
            name = self.model.outputs[output]
            for k, source in enumerate(self.model.inputs):
                color, label = SERIES[k % len(SERIES)], f"from {source}"
                if part == "gain":
                    label = labelled(label, self._ratio(name, source))
                axes.plot(frequencies, measure(own[:, output, k]), color=color, label=label)
                for baseline in baselines:
                    axes.plot(frequencies, measure(baseline[:, output, k]), ":", color=color)
            axes.set_xscale("log")
            if part == "gain" and own[:, output].any():
                axes.set_yscale("log")
            label = labelled(f"{part} of {name}", "degrees" if part == "phase" else "")
            drawing.finish(axes, self._frequency_label(), label)

        caption += " The linear model is dotted." if baselines else ""
        panels = [partial(draw, output=output) for output in range(len(self.model.outputs))]
        return Chart(f"Frequency response: {part}", caption, panels)

    def _ratio(self, output: str, source: str) -> str:
        above, below = (self.model.units.get(name, "") for name in (output, source))
        return f"{above} per {below}" if above and below else ""
