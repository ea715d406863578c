"""Drawing that several charts share. A user's text is never read as mathtext."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tautnet.arrays import Array, Indices
from tautnet.report.study import Chart, printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
MEASURED, MODEL, BASELINE, GUIDE = "#9a9a9a", "#0072b2", "#e69f00", "#444444"
SERIES = (MODEL, "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#000000")

# About a wide panel's width in pixels, so that more would not show.
_STRETCHES = 800
_PAUSE = 50  # usual intervals, across which no line is drawn
_LONGEST_LABEL = 48
_LABEL_LINE = 32  # characters that fit beside the lowest panel
# Inches.
_PAGE_WIDTH, _WIDE_HEIGHT, _SMALL_HEIGHT = 10.0, 2.8, 3.5


def lay_out(figure: Figure, chart: Chart) -> list[Axes]:
    """Size the figure for the chart, and return axes for each panel."""
    count = len(chart.panels)
    columns = 1 if chart.wide else 3 if count % 3 == 0 else min(count, 2)
    rows = -(-count // columns)
    if chart.wide:
        figure.set_size_inches(_PAGE_WIDTH, rows * _WIDE_HEIGHT)
    else:
        figure.set_size_inches(min(columns, 2) * _PAGE_WIDTH / 2, rows * _SMALL_HEIGHT)
    figure.set_layout_engine("constrained")
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def shortened(text: str, longest: int = _LONGEST_LABEL) -> str:
    """One line that fits beside a panel. It keeps the end, where the unit is."""
    text = printable(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def finish(axes: Axes, x_label: str, y_label: str) -> None:
    """Label the axes, and put a legend above them if anything drawn has a label."""
    axes.set_xlabel(shortened(x_label), parse_math=False)
    # matplotlib's own wrapping measures text with the math parser, whatever parse_math says.
    axes.set_ylabel(textwrap.fill(shortened(y_label), _LABEL_LINE), parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if entries := len(axes.get_legend_handles_labels()[1]):
        wide = axes.get_position().width * axes.figure.bbox.width > 6 * axes.figure.dpi
        legend = axes.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=min(entries, 5 if wide else 2),
            frameon=False,
            fontsize="small",
            borderaxespad=0.1,
        )
        for text in legend.get_texts():
            text.set(text=shortened(text.get_text(), 30), parse_math=False)


def whole_ticks(axes: Axes) -> None:
    """Ticks for a count along the horizontal axis."""
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _stretches(values: Array) -> Array:
    """The values as at most ``_STRETCHES`` rows, the last of them padded with NaN."""
    length = -(-len(values) // _STRETCHES)
    return np.pad(values, (0, -len(values) % length), constant_values=np.nan).reshape(-1, length)


def extremes(values: Array) -> Indices:
    """The positions of each stretch's lowest and highest value, so that no spike is lost."""
    rows = _stretches(values)
    lowest = np.where(np.isnan(rows), np.inf, rows).argmin(axis=1)
    highest = np.where(np.isnan(rows), -np.inf, rows).argmax(axis=1)
    starts = np.arange(len(rows)) * rows.shape[1]
    return np.unique([starts + lowest, starts + highest])


def line(axes: Axes, t: Array, values: Array, **style: Any) -> None:
    """A signal of any length, in few points. One that has gaps is drawn as dots."""
    shown = extremes(values)
    if np.isnan(values[shown]).mean() > 0.2 or len(values) == 1:
        style |= {"marker": ".", "markersize": 4}
    axes.plot(*_broken(t, shown, t[shown], values[shown]), **style)


def _broken(t: Array, rows: Indices, *signals: Array) -> list[Array]:
    """Signals at some rows, with NaN between two that a pause of the record lies between."""
    intervals = np.diff(t)
    pauses = np.flatnonzero(intervals > _PAUSE * np.median(intervals)) if len(t) > 1 else rows[:0]
    places = np.unique(np.searchsorted(rows, pauses, "right"))
    return [np.insert(signal, places, np.nan) for signal in signals]


def band(axes: Axes, t: Array, low: Array, high: Array, label: str) -> None:
    """The area between two signals of any length."""
    lowest, highest = np.fmin.reduce(_stretches(low), 1), np.fmax.reduce(_stretches(high), 1)
    rows = _stretches(np.arange(len(t), dtype=np.float64))
    middles = np.nanmedian(rows, axis=1).astype(np.int64)
    times, lowest, highest = _broken(t, middles, t[middles], lowest, highest)
    axes.fill_between(times, lowest, highest, color=MODEL, alpha=0.2, linewidth=0, label=label)


def unit_circle(axes: Axes, groups: Sequence[tuple[Any, dict[str, Any]]]) -> None:
    """Groups of complex numbers, each in its style, with the boundary of stability."""
    angles = np.linspace(0, 2 * np.pi, 181)
    axes.plot(np.cos(angles), np.sin(angles), color=GUIDE, linewidth=0.8)
    for points, style in groups:
        axes.plot(points.real, points.imag, linestyle="none", fillstyle="none", **style)
    axes.set_aspect("equal", adjustable="datalim")
    finish(axes, "real part", "imaginary part")


def history_chart(values: Array, name: str, caption: str) -> Chart:
    """The fall of what training minimised."""

    def draw(axes: Axes) -> None:
        line(axes, np.arange(len(values), dtype=np.float64), values, color=MODEL)
        axes.set_yscale("log" if np.nanmin(values) > 0 else "linear")
        whole_ticks(axes)
        finish(axes, "iteration", name)

    return Chart("Training history", caption, [draw])
