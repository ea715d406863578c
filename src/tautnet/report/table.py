"""The study of a table model: predicted against measured, or a confusion matrix."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tautnet.arrays import Array
from tautnet.models.table import TableModel
from tautnet.models.table_scores import Comparison, compare
from tautnet.report import drawing
from tautnet.report.drawing import GUIDE, MODEL
from tautnet.report.study import Chart, Figures, labelled

_MOST_POINTS = 1500
# With more classes than this, counts and names would overprint.
_MOST_NAMED_CLASSES = 20
_IN_SAMPLE = "If the model was trained on these rows, expect new ones to score worse."


class TableStudy:
    """``data`` is a file or data frame that holds the target too, a pair ``(X, y)``, or None."""

    def __init__(self, model: TableModel, data: Any) -> None:
        self.model, self.data = model, data

    @cached_property
    def _comparison(self) -> Comparison:
        return compare(self.model, self.data)

    @property
    def _compared(self) -> tuple[Array, Array]:
        return self._comparison.measured, self._comparison.predicted

    @property
    def _scores(self) -> list[dict[str, Any]]:
        return list(self._comparison.scores["outputs"])

    def facts(self) -> dict[str, str]:
        model, about = self.model, self.model.summary()
        kind, layers = "classifier" if model.classes else "regressor", about["layers"]
        mean = f", the mean of {about['networks']} networks" * (about["networks"] > 1)
        units = f"{'-'.join(map(str, layers))} units, {about['activation']}"
        facts = {"Model": f"MLP {kind} of {units}{mean}"}
        for role, variables in (("Inputs", model.inputs), ("Target", model.targets)):
            facts[role] = ", ".join(labelled(one.name, one.unit) for one in variables)
        facts["Training"] = f"Solver {about['solver']}. {about['message']}"
        if self.data is not None:
            facts["Table"] = f"{len(self._compared[0]):,} rows with a target"
        return facts

    def figures(self) -> list[Figures]:
        if self.data is None:
            return []
        return [self._class_scores() if self.model.classes else self._errors()]

    def charts(self) -> dict[str, Callable[[], Chart]]:
        charts: dict[str, Callable[[], Chart]] = {}
        if self.data is not None:
            regression = {"parity": self._parity, "residuals": self._residuals}
            charts |= {"confusion": self._confusion} if self.model.classes else regression
        return charts | {"history": self._history} if len(self.model.training.history) else charts

    def _labels(self) -> list[str]:
        return [labelled(target.name, target.unit) for target in self.model.targets]

    def _errors(self) -> Figures:
        header = ["Target", "RMSE", "Mean absolute error", "R²", "Within the 95% interval"]
        rows = [
            [label, score["rmse"], score["mae"], f"{score['r2']:.6f}", f"{score['coverage']:.1%}"]
            for label, score in zip(self._labels(), self._scores, strict=True)
        ]
        return Figures("Errors", _IN_SAMPLE, header, rows)

    def _class_scores(self) -> Figures:
        score = self._scores[0]
        counts = np.array(score["confusion"])
        right, totals = np.diag(counts), counts.sum(axis=1)
        with np.errstate(invalid="ignore"):
            shares = 100 * right / totals, 100 * right / counts.sum(axis=0)
        rows = list(zip(score["classes"], map("{:,}".format, totals), *shares, strict=True))
        title = f"Accuracy {score['accuracy']:.1%}, log loss {score['log_loss']:.3g}"
        return Figures(title, _IN_SAMPLE, ["Class", "Rows", "Recall [%]", "Precision [%]"], rows)

    def _scatter(self, axes: Axes, output: int, x: Array, y: Array) -> None:
        """Evenly spread rows of a long table, and always those with the largest errors."""
        measured, predicted = self._compared
        worst = np.argsort(np.abs(measured - predicted)[:, output])[-_MOST_POINTS // 30 :]
        rows = np.union1d(np.arange(0, len(x), -(-len(x) // _MOST_POINTS)), worst)
        axes.plot(x[rows], y[rows], "o", color=MODEL, markersize=3.5, alpha=0.6, mew=0, zorder=3)

    def _regression_chart(self, title: str, caption: str, draw: Callable[..., None]) -> Chart:
        if len(self._compared[0]) > _MOST_POINTS:
            caption += " A sample of the rows is shown, with the largest errors."
        panels = [partial(draw, output=k, label=label) for k, label in enumerate(self._labels())]
        return Chart(title, caption, panels)

    def _parity(self) -> Chart:
        def draw(axes: Axes, output: int, label: str) -> None:
            measured, predicted = (values[:, output] for values in self._compared)
            self._scatter(axes, output, measured, predicted)
            axes.axline((measured[0], measured[0]), slope=1, color=GUIDE, lw=0.8)
            drawing.finish(axes, f"measured {label}", f"predicted {label}")

        caption = "An exact model would put every row on the line."
        return self._regression_chart("Predicted against measured", caption, draw)

    def _residuals(self) -> Chart:
        def draw(axes: Axes, output: int, label: str) -> None:
            measured, predicted = (values[:, output] for values in self._compared)
            self._scatter(axes, output, predicted, measured - predicted)
            axes.axhline(0, color=GUIDE, lw=0.8)
            drawing.finish(axes, f"predicted {label}", f"residual of {label}")

        return self._regression_chart("Residuals", "Measured minus predicted.", draw)

    def _confusion(self) -> Chart:
        counts, target = np.array(self._scores[0]["confusion"]), self.model.targets[0]

        def draw(axes: Axes) -> None:
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
            if len(counts) <= _MOST_NAMED_CLASSES:
                names = [drawing.shortened(label, 16) for label in target.labels]
                slant: dict[str, Any] = (
                    {"rotation": 45, "ha": "right"} if len("".join(names)) > 32 else {}
                )
                axes.set_xticks(range(len(names)), names, parse_math=False, **slant)
                axes.set_yticks(range(len(names)), names, parse_math=False)
                size = min(10, 70 / len(counts))
                for row, column in np.argwhere(counts):
                    color = "white" if shares[row, column] > 0.5 else "black"
                    axes.text(
                        column,
                        row,
                        counts[row, column],
                        ha="center",
                        va="center",
                        color=color,
                        size=size,
                    )
            drawing.finish(axes, f"predicted {target.name}", f"true {target.name}")
            axes.grid(False)

        return Chart(
            "Confusion matrix", "Rows counted, shaded by their share of the true class.", [draw]
        )

    def _history(self) -> Chart:
        loss = self.model.training.history
        caption = "The best network's mean loss per row, in scaled targets."
        return drawing.history_chart(loss, "loss", caption)
