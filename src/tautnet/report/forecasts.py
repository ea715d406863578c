"""A recurrent model's forecasts by horizon, beside the last value again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes

from tautnet.data.record import Record
from tautnet.models.observer import Forecast
from tautnet.models.scores import Score, score_outputs, with_forecast
from tautnet.report import drawing
from tautnet.report.drawing import BASELINE, GUIDE, MEASURED, MODEL
from tautnet.report.free_run import FreeRun
from tautnet.report.study import Chart, Figures

_HORIZONS = (1, 3, 10, 30)
# The work grows with the rows times the horizon. So many rows give an error to a few percent.
_ROWS = 2000
# The chart of one forecast shows this horizon, over so many last rows.
_SHOWN, _SHOWN_ROWS = 10, 300


@dataclass
class HorizonStudy:
    """The forecasts on a free run's record, scored on the same samples."""

    run: FreeRun

    @cached_property
    def _record(self) -> Record:
        """The first rows, as far as it takes to have measured every output after the warm-up."""
        record, warmup = self.run.record, self.run.warmup
        return record[: warmup + int(np.isnan(record.y[warmup:]).argmin(axis=0).max()) + _ROWS]

    @cached_property
    def _forecasts(self) -> dict[int, Forecast]:
        horizons = (k for k in _HORIZONS if k <= max(len(self._record) // 4, 1))
        return {k: self.run.model.forecast(self._record, k) for k in horizons}

    @cached_property
    def _scores(self) -> list[Score]:
        record = self._record
        free = score_outputs(record, self.run.simulated.y[: len(record)], self.run.warmup)
        return [with_forecast(free, record.y, one, k) for k, one in self._forecasts.items()]

    def _column(self, name: str, output: int) -> list[float]:
        return [getattr(score, name)[output] for score in self._scores]

    def figures(self) -> Figures:
        rows: list[list[str | float]] = [
            [self.run.label(output), str(horizon), error, last, f"{covered:.0%}"]
            for output in range(len(self.run.model.outputs))
            for horizon, error, last, covered in zip(
                self._forecasts,
                *(self._column(n, output) for n in ("k_step_rmse", "last_value_rmse", "coverage")),
                strict=True,
            )
        ]
        header = ["Output", "Samples ahead", "RMSE", "The last value again", "In the 95% interval"]
        caption = "Each forecast uses the inputs up to its sample, and only the earlier outputs."
        if len(self._record) < len(self.run.record):
            caption += f" They cover the first {len(self._record):,} samples."
        return Figures("Forecasts", caption, header, rows)

    def charts(self) -> dict[str, Callable[[], Chart]]:
        return {"forecast": self._forecast, "horizon": self._by_horizon}

    def _forecast(self) -> Chart:
        horizon = max(k for k in self._forecasts if k <= _SHOWN)
        rows = slice(max(len(self._record) - _SHOWN_ROWS, self.run.warmup), None)

        def draw(axes: Axes, output: int) -> None:
            t, measured = self.run.times[: len(self._record)][rows], self._record.y[rows, output]
            y, low, high = (part[rows, output] for part in self._forecasts[horizon])
            drawing.line(axes, t, measured, color=MEASURED, lw=2.6, label="measured")
            drawing.line(axes, t, y, color=MODEL, lw=1.1, label="forecast")
            drawing.band(axes, t, low, high, "95% interval")
            self.run.keep_in_view(axes, output, measured, y)
            self.run.finish(axes, self.run.label(output))

        caption = f"Each point is predicted from the outputs up to {horizon} sample(s) before it."
        return Chart("Forecast", caption, self.run.each_output(draw), wide=True)

    def _by_horizon(self) -> Chart:
        def draw(axes: Axes, output: int) -> None:
            horizons, free = list(self._forecasts), self._scores[0].rmse[output]
            own, last = (self._column(n, output) for n in ("k_step_rmse", "last_value_rmse"))
            axes.plot(horizons, own, "o-", color=MODEL, label="forecast")
            axes.plot(horizons, last, "s-", color=BASELINE, label="the last value again")
            if np.isfinite(free):
                axes.axhline(free, color=GUIDE, ls=":", label="free run")
            axes.set(xscale="log", yscale="log" if min(own) > 0 else "linear")
            axes.set_xticks(horizons, map(str, horizons))
            axes.set_xticks([], minor=True)
            drawing.finish(axes, "samples ahead", f"RMSE of {self.run.label(output)}")

        caption = "The model is worth having where it lies below the last value again."
        return Chart("Error by horizon", caption, self.run.each_output(draw))
