"""A recurrent model's free run beside the measured outputs: scores, residuals, correlations."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import TautnetWarning
from tautnet.models.recurrent import RecurrentModel, Simulation
from tautnet.models.scores import correlation, correlation_error, rms, score_outputs, verdict
from tautnet.report import drawing
from tautnet.report.drawing import BASELINE, GUIDE, MEASURED, MODEL, SERIES
from tautnet.report.study import Chart, Figures, labelled

# A record longer than this no longer shows single samples, and gets a close-up of this many.
_LONG, _DETAIL = 900, 300
_LAGS, _MOST_INPUTS = 50, 24
# White noise stays within this many standard errors 99 times in 100.
_LIMIT = 2.576
# A plot's range leaves out what lies further than this many training ranges from the data.
_VIEW = 2.0
# A baseline with more than this many times the model's error would hide the model's residual.
_COMPARABLE = 5.0


@dataclass
class FreeRun:
    """The charts of one record, whose signals are in the model's order."""

    model: RecurrentModel
    simulated: Simulation

    @property
    def record(self) -> Record:
        return self.simulated.record

    @cached_property
    def times(self) -> Array:
        """Where the samples lie along a chart: at their dates, if the record has any."""
        stamps = self.record._dates
        return self.record.t if stamps is None else np.asarray(dates.date2num(stamps))

    @property
    def warmup(self) -> int:
        return self.simulated.warmup

    @cached_property
    def baseline(self) -> Array | None:
        if self.model.baseline is None:
            return None
        with warnings.catch_warnings():
            # It shares the model's inputs, and its divergence shows in its score.
            warnings.simplefilter("ignore", TautnetWarning)
            return self.model.baseline.run(self.record, self.warmup).y

    @property
    def measured(self) -> bool:
        """Whether there is anything to compare each output with."""
        return not np.isnan(self.record.y[self.warmup :]).all(axis=0).any()

    @property
    def _diverged(self) -> bool:
        return bool(np.isnan(self.simulated.y).any())

    def figures(self) -> Figures:
        score = score_outputs(self.record, self.simulated.y, self.warmup)
        columns: dict[str, Iterable[str | float]] = {"RMSE": score.rmse}
        columns["Of the spread"] = map("{:.2%}".format, score.nrmse)
        if self.baseline is not None:
            linear = score_outputs(self.record, self.baseline, self.warmup)
            columns["Linear model's RMSE"] = linear.rmse
        columns["Residual white"] = map(verdict, score.whiteness, score.nrmse)
        if self.model.inputs:
            columns["Free of inputs"] = map(verdict, score.independence, score.nrmse)
        caption = (
            f"The model runs freely{self._start()}. A p below 0.01 says that the residual holds "
            "more than white noise. Beside an error of half the spread, a higher p shows nothing."
        )
        labels = map(self.label, range(len(self.model.outputs)))
        rows = list(zip(labels, *columns.values(), strict=True))
        return Figures("Errors", caption, ["Output", *columns], rows)

    def charts(self) -> dict[str, Callable[[], Chart]]:
        charts = {"simulation": self._simulation}
        charts |= {"inputs": self._inputs} if self.model.inputs else {}
        if self.measured and not self._diverged:
            charts |= {"detail": self._detail} if len(self.record) > _LONG else {}
            charts |= {"residuals": self._residuals, "autocorrelation": self._autocorrelation}
            charts |= {"cross-correlation": self._cross_correlation} if self.model.inputs else {}
        return charts

    def label(self, output: int) -> str:
        name = self.model.outputs[output]
        return labelled(name, self.model.units.get(name, ""))

    def _start(self) -> str:
        if not self.warmup:
            return " from its stored initial state"
        return f", and sees only the first {self.warmup} measured samples, which are not scored"

    def each_output(self, draw: Callable[..., None]) -> list[Callable[[Axes], None]]:
        return [partial(draw, output=output) for output in range(len(self.model.outputs))]

    def _residual(self, output: int) -> Array:
        return (self.record.y[:, output] - self.simulated.y[:, output])[self.warmup :]

    def _simulation(self) -> Chart:
        caption = f"The model runs freely{self._start()}."
        if len(self.model.members) > 1:
            caption += " The band spans the ensemble's members; it is no confidence interval."
        title = "Measured against simulated" if self.measured else "Simulation"
        return Chart(title, caption, self.each_output(self._draw_run), wide=True)

    def _inputs(self) -> Chart:
        channels = self.model._signals.inputs

        def draw(axes: Axes, k: int) -> None:
            name, trained = channels.names[k], (channels.low[k], channels.high[k])
            axes.axhspan(
                *trained, color=GUIDE, alpha=0.08, lw=0, label="" if k else "trained range"
            )
            drawing.line(axes, self.times, self.record.u[:, k], color=GUIDE, lw=1.0)
            self.finish(axes, labelled(name, self.model.units.get(name, "")))

        panels = [partial(draw, k=k) for k in range(len(channels.names))[:_MOST_INPUTS]]
        return Chart("Inputs", "What drove that run.", panels, wide=True)

    def _detail(self) -> Chart:
        def draw(axes: Axes, output: int) -> None:
            worst = self.warmup + int(np.nan_to_num(np.abs(self._residual(output))).argmax())
            first = min(max(worst - _DETAIL // 2, 0), len(self.record) - _DETAIL)
            self._draw_run(axes, output, slice(first, first + _DETAIL))

        caption = f"The {_DETAIL} samples around each output's largest error."
        return Chart("Where the model is worst", caption, self.each_output(draw), wide=True)

    def _draw_run(self, axes: Axes, output: int, rows: slice = slice(None)) -> None:
        t, run, entries = self.times[rows], self.simulated, (rows, output)
        line, measured = partial(drawing.line, axes, t), self.record.y[entries]
        if not np.isnan(measured).all():
            line(measured, color=MEASURED, lw=2.6, label="measured")
        if len(t) <= _LONG and self.baseline is not None:
            line(self.baseline[entries], color=BASELINE, lw=0.9, label="linear model")
        line(run.y[entries], color=MODEL, lw=1.1, label="simulated")
        if len(self.model.members) > 1:
            drawing.band(axes, t, run.low[entries], run.high[entries], "ensemble")
        # A warm-up too short to see gets no entry in the legend.
        if self.warmup and (end := self.times[self.warmup - 1]) > t[len(t) // 200]:
            axes.axvspan(t[0], end, color=GUIDE, alpha=0.1, lw=0, label="warm-up")
        self.keep_in_view(axes, output, measured, run.y[entries])
        self.finish(axes, self.label(output))

    def keep_in_view(self, axes: Axes, output: int, anchor: Array, own: Array) -> None:
        """A member, a baseline or a model that runs away must not flatten the rest."""
        values = anchor if self._diverged else np.append(anchor, own)
        if np.isnan(values).all():
            return
        channels = self.model._signals.outputs
        reach = _VIEW * max(channels.high[output] - channels.low[output], channels.scale[output])
        low, high = np.nanmin(values), np.nanmax(values)
        bottom, top = axes.get_ylim()
        if bottom < low - reach or top > high + reach:
            axes.set_ylim(low - reach / 4, high + reach / 4)

    def finish(self, axes: Axes, label: str) -> None:
        axes.margins(x=0)
        if self.record._dates is None:
            drawing.finish(axes, labelled(self.record.time_name, self.record.time_unit), label)
            return
        axes.xaxis_date()
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
        drawing.finish(axes, "", label)

    def _residuals(self) -> Chart:
        def draw(axes: Axes, output: int) -> None:
            t, own = self.times[self.warmup :], self._residual(output)
            if self.baseline is not None:
                linear = (self.record.y - self.baseline)[self.warmup :, output]
                if rms(linear) < _COMPARABLE * rms(own):
                    drawing.line(axes, t, linear, color=BASELINE, lw=0.7, label="linear model")
            drawing.line(axes, t, own, color=MODEL, lw=0.9, label="model" if axes.lines else "")
            self.keep_in_view(axes, output, np.zeros(1), own)
            self.finish(axes, f"residual of {self.label(output)}")

        return Chart("Residuals", "Measured minus simulated.", self.each_output(draw), wide=True)

    def _autocorrelation(self) -> Chart:
        def draw(axes: Axes, output: int) -> None:
            self._draw_correlations(axes, output, {"": self._residual(output)}, white=True)

        caption = "White noise would stay in the grey band at 99 in 100 of the lags after 0."
        return Chart("Residual against itself", caption, self.each_output(draw))

    def _cross_correlation(self) -> Chart:
        columns = zip(self.model.inputs, self.record.u[self.warmup :].T, strict=True)
        draw = partial(
            self._draw_correlations, signals={f"with {n}": u for n, u in columns}, white=False
        )
        caption = (
            "Values well outside the grey band suggest that earlier inputs explain more than the "
            "model does. The band allows for colour in both signals."
        )
        return Chart("Residual against the inputs", caption, self.each_output(draw))

    def _draw_correlations(
        self, axes: Axes, output: int, signals: dict[str, Array], white: bool
    ) -> None:
        residual = self._residual(output)
        count = int(np.sum(~np.isnan(residual)))
        errors = (correlation_error(residual, signal) for signal in signals.values())
        limit = _LIMIT * (count**-0.5 if white else max(errors))
        axes.axhspan(-limit, limit, color=GUIDE, alpha=0.15, lw=0)
        for k, (label, signal) in enumerate(signals.items()):
            values = correlation(residual, signal, min(_LAGS, max(count // 4, 1)))
            axes.plot(values, ".-", color=SERIES[k % len(SERIES)], lw=0.8, label=label)
        drawing.whole_ticks(axes)
        drawing.finish(axes, "lag [samples]", f"correlation, {self.model.outputs[output]}")
