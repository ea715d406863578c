"""A recurrent model near an operating point: its step and frequency responses, and its poles."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.errors import TrainingError
from tautnet.models.operating_point import Linearization, linearized, rest_state
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.response import Responder
from tautnet.report import drawing
from tautnet.report.drawing import BASELINE, MODEL, SERIES
from tautnet.report.study import Chart, Figures, labelled

_FREQUENCIES = 200
_MOST_STEPS, _LONGEST_STEP = 24, 20000  # panels, and samples
# The response starts at one cycle in this many samples, or lower if a pole is slower.
_SLOWEST, _SLOWEST_AT_MOST = 1e3, 1e6
# A pole this near the origin only delays: its frequency and damping mean nothing.
_DELAY = 1e-3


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

    @cached_property
    def _responder(self) -> Responder:
        model = self.model
        return Responder(model._members, model._mean, model._timing, model._signals, self.u)

    def figures(self) -> list[Figures]:
        return [self._gains(), self._modes()] if self.model.inputs else [self._modes()]

    def _gains(self) -> Figures:
        rows: list[list[str | float]] = [
            [
                f"{source} to {output}",
                str(one.gain or "-"),
                self._ratio(output, source),
                *(str(own or "-") for own in (one.dead_time, one.lag)),
                one.remark,
            ]
            for output, each in self._responder.responses().items()
            for source, one in each.items()
        ]
        times = (labelled(name, self.model._signals.time_unit) for name in ("Dead time", "Lag"))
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
        responses = {"step": self._step, "gain": self._gain, "phase": self._phase}
        return {"poles": self._poles} | (responses if self.model.inputs else {})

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

    def _step(self) -> Chart:
        model, responses = self.model, self._responder.responses()

        def draw(axes: Axes, output: str, source: str) -> None:
            own, j = responses[output][source], model.outputs.index(output)
            needed = (
                1.2 * own.dead_time.value + 5 * own.lag.value if own.lag and own.dead_time else 0
            )
            samples = np.clip(needed / model.step, 20 if needed else 100, _LONGEST_STEP)
            step = self._responder.step_response(source, float(samples) * model.step)
            drawing.line(axes, step.t, step.y[:, j], color=MODEL)
            if np.isfinite(step.high[:, j]).all():
                drawing.band(axes, step.t, step.low[:, j], step.high[:, j], "")
            time = labelled(f"time after a step in {source}", model._signals.time_unit)
            drawing.finish(axes, time, labelled(output, self._ratio(output, source)))

        pairs = islice(product(model.outputs, model.inputs), _MOST_STEPS)
        caption = f"The change for each unit of a small step, {self._where()}. Bands hold 95%."
        return Chart(
            "Step responses", caption, [partial(draw, output=j, source=i) for j, i in pairs]
        )

    @cached_property
    def _responses(self) -> tuple[Array, NDArray[np.complex128], Array]:
        """Frequencies, and what ``Responder.frequency_response`` gives there."""
        step, each = self.model.step, self._responder.responses().values()
        slowest = max((one.lag.value for own in each for one in own.values() if one.lag), default=0)
        lowest = 1 / np.clip(60 * slowest / step, _SLOWEST, _SLOWEST_AT_MOST)
        frequencies = np.geomspace(lowest, 0.499, _FREQUENCIES) / step
        return frequencies, *self._responder.frequency_response(frequencies)

    def _gain(self) -> Chart:
        _, response, (half, _) = self._responses
        caption = f"Output amplitude over input amplitude, for small signals {self._where()}."
        ends = np.abs(response) * np.exp(np.multiply.outer([-1, 1], np.minimum(half, 3)))
        return self._response_chart("gain", caption, np.abs, ends)

    def _phase(self) -> Chart:
        def degrees(response: NDArray[np.complex128]) -> Array:
            return np.asarray(np.degrees(np.unwrap(np.angle(response))))

        _, response, (_, half) = self._responses
        ends = degrees(response) + np.multiply.outer([-1, 1], np.degrees(np.minimum(half, np.pi)))
        return self._response_chart("phase", "At the same operating point.", degrees, ends)

    def _response_chart(
        self, part: str, caption: str, measure: Callable[[Any], Array], ends: Array
    ) -> Chart:
        (frequencies, own, _), baseline = self._responses, self.model.baseline
        linear = baseline and OperatingPoint(baseline, self.u)._responder
        dotted = [linear.frequency_response(frequencies)[0]] if linear else []

        def draw(axes: Axes, output: int) -> None:
            name = self.model.outputs[output]
            for k, source in enumerate(self.model.inputs):
                color, label = SERIES[k % len(SERIES)], f"from {source}"
                if part == "gain":
                    label = labelled(label, self._ratio(name, source))
                axes.plot(frequencies, measure(own[output, k]), color=color, label=label)
                axes.fill_between(frequencies, *ends[:, output, k], color=color, alpha=0.2, lw=0)
                for other in dotted:
                    axes.plot(frequencies, measure(other[output, k]), ":", color=color)
            axes.set_xscale("log")
            if part == "gain" and own[output].any():
                axes.set_yscale("log")
            label = labelled(f"{part} of {name}", "degrees" if part == "phase" else "")
            drawing.finish(axes, self._frequency_label(), label)

        caption += " Bands hold 95%." + " The linear model is dotted." * bool(dotted)
        panels = [partial(draw, output=output) for output in range(len(self.model.outputs))]
        return Chart(f"Frequency response: {part}", caption, panels)

    def _ratio(self, output: str, source: str) -> str:
        above, below = (self.model.units.get(name, "") for name in (output, source))
        return f"{above} per {below}" if above and below else ""
