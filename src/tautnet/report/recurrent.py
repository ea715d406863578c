"""The study of a recurrent model: a plant, an oscillator or a tracked path."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import combinations, islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import warn
from tautnet.identify.diagnosis import findings
from tautnet.models.recurrent import RecurrentModel
from tautnet.report import drawing
from tautnet.report.drawing import MEASURED, MODEL
from tautnet.report.forecasts import HorizonStudy
from tautnet.report.free_run import FreeRun
from tautnet.report.local import OperatingPoint
from tautnet.report.study import Chart, Figures, labelled

# An oscillator's phase plot covers this many periods, enough to show a drift off its orbit.
_PERIODS = 5
_MOST_PAIRS = 6
_MOST_POINTS = 3000


class RecurrentStudy:
    """Without a record, only what needs none. An oscillator then runs for a few periods."""

    def __init__(self, model: RecurrentModel, record: Record | None, warmup: int | None) -> None:
        self.model = model
        self.run: FreeRun | None = None
        self.point: OperatingPoint | None = None
        u = model._signals.inputs.offset
        if record is not None:
            self.run = FreeRun(model, model.run(record, warmup))
            record, u = self.run.record, self.run.record.u.mean(axis=0)
            if self.run.simulated.failure:
                warn(self.run.simulated.failure)
            if not self.run.measured and not np.isnan(record.y).all():
                warn("an output has no measured value after the warm-up, so nothing is scored")
        elif model.period:
            self.run = self._periods(model.period)
        if not (model.period or model._unstepped):
            self.point = OperatingPoint(model, u)
        self._first = model._members[0]
        self.ahead: HorizonStudy | None = None
        if self.run and self.run.measured and self._first.noise_model and not model._unstepped:
            self.ahead = HorizonStudy(self.run)

    @cached_property
    def _own(self) -> tuple[list[Any], list[Any]]:
        """The network's own tables and curves, if its kind has a ``report``.

        A table is (title, caption, header, rows), and a curve (title, x label, y label, x, y).
        """
        report = getattr(self._first.network, "report", None)
        return report(self._first.weights) if report else ([], [])

    def facts(self) -> dict[str, str]:
        model = self.model
        facts = {"Model": model.describe()}
        for role, names in (("Inputs", model.inputs), ("Outputs", model.outputs)):
            facts[role] = ", ".join(labelled(n, model.units.get(n, "")) for n in names) or "none"
        if model.period:
            facts["Period"] = f"{model.period:.6g} {model._signals.time_unit}"
        if self.run:
            t, unit = self.run.record.t, self.run.record.time_unit
            span = f"{t[0]:.6g} to {t[-1]:.6g} {unit}"
            if (dates := self.run.record._dates) is not None:
                span = " to ".join(np.datetime_as_string(dates[[0, -1]], "s")).replace("T", " ")
            facts["Record"] = f"{len(t):,} samples, from {span}"
        if treatments := model._signals.treatments:
            facts["Treated"] = "; ".join(map(str, treatments))
        return facts

    def figures(self) -> list[Figures]:
        tables = [self.run.figures()] if self.run and self.run.measured else []
        tables += [self.ahead.figures()] if self.ahead else []
        if self.run and self.point and (found := findings([self.run.record])):
            rows = [[one.kind, f"{one.message[0].upper()}{one.message[1:]}."] for one in found]
            caption = "What would mislead a fit of this record, or flatter a score on it."
            tables.append(Figures("Findings", caption, ["Kind", "What was seen"], rows))
        tables += [Figures(*table) for table in self._own[0]]
        return [*tables, *self.point.figures()] if self.point else tables

    def charts(self) -> dict[str, Callable[[], Chart]]:
        charts = self.run.charts() if self.run else {}
        if self.ahead:
            charts |= self.ahead.charts()
        if self._own[1]:
            charts["networks"] = self._curves
        if self.run and not self.model.inputs:
            charts["orbit"] = partial(self._orbit, self.run)
        if self.model.floquet_multipliers is not None:
            charts["floquet"] = self._floquet
        if self.point:
            charts |= self.point.charts()
        if np.isfinite(self.model.history.get("objective", [])).any():
            charts["history"] = self._history
        return charts

    def _curves(self) -> Chart:
        def draw(axes: Axes, title: str, x_label: str, y_label: str, x: Array, y: Array) -> None:
            axes.plot(x, y, color=MODEL)
            axes.set_title(drawing.shortened(title), fontsize="medium", parse_math=False)
            drawing.finish(axes, x_label, y_label)

        panels = [lambda axes, curve=curve: draw(axes, *curve) for curve in self._own[1]]
        return Chart("What the networks learned", "The unknown parts of the equations.", panels)

    def _periods(self, period: float) -> FreeRun:
        model = self.model
        t = np.arange(int(_PERIODS * period / model.step + 1e-6) + 1) * model.step
        u = np.tile(model._signals.inputs.offset, (len(t), 1))
        return FreeRun(model, model.run(Record(t=t, u=u, inputs=model.inputs), 0))

    def _orbit(self, given: FreeRun) -> Chart:
        run = self._periods(self.model.period) if self.model.period else given
        curves = [given.record.y[:_MOST_POINTS], run.simulated.y[:_MOST_POINTS]]
        labels = [run.label(output) for output in range(len(self.model.outputs))]
        if len(labels) == 1:
            times = given.record.t, run.record.t
            curves = [_with_slope(t[:_MOST_POINTS], y) for t, y in zip(times, curves, strict=True)]
            labels.append(f"rate of change of {self.model.outputs[0]}")

        def draw(axes: Axes, pair: tuple[int, int]) -> None:
            measured, simulated = (curve[:, pair].T for curve in curves)
            if given.measured:
                axes.plot(*measured, "o", color=MEASURED, markersize=3.5, label="measured")
            axes.plot(*simulated, color=MODEL, lw=1.2, label="simulated")
            drawing.finish(axes, labels[pair[0]], labels[pair[1]])

        pairs = islice(combinations(range(len(labels)), 2), _MOST_PAIRS)
        caption = f"A free run of {_PERIODS} periods." if self.model.period else "The free run."
        return Chart("Phase plot", caption, [partial(draw, pair=pair) for pair in pairs])

    def _floquet(self) -> Chart:
        multipliers = np.asarray(self.model.floquet_multipliers)
        others = np.abs(np.delete(multipliers, np.abs(multipliers - 1).argmin())).max(initial=0)
        caption = (
            "The multiplier at 1 is a shift along the orbit. The largest of the others has size "
            f"{others:.3g}: each period multiplies a small disturbance by that, so the orbit "
            f"{'attracts' if others < 1 else 'does not attract'}."
        )
        groups = [(multipliers, {"marker": "x", "color": MODEL})]
        return Chart("Floquet multipliers", caption, [partial(drawing.unit_circle, groups=groups)])

    def _history(self) -> Chart:
        objective = self.model.history["objective"]
        caption = "What training minimised. It jumps where a new stage changes the data or network."
        return drawing.history_chart(objective, "objective", caption)


def _with_slope(t: Array, y: Array) -> Array:
    """One output and its rate of change, (samples, 2)."""
    return np.hstack([y, np.gradient(y, t, axis=0) if len(t) > 1 else np.nan * y])
