"""What ``track`` returns."""

from dataclasses import dataclass

import numpy as np

from tautnet.arrays import Array
from tautnet.models.fit import Fit, Row, history_columns
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.optimize.status import Reason, Status
from tautnet.tracking.paths.level import Level
from tautnet.tracking.paths.path import Path
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Segment

# A model is continuous if its run is this near to DOP853's, as a part of the target's size.
_CONTINUOUS = 1e-3


@dataclass(frozen=True, eq=False)
class TrackFit(Fit):
    """The result of ``track``. Its ``rmse`` is over the window.

    Attributes:
        objective: The objective of a free run of the model, with the L1 penalty.
        optimality: The largest entry of the Lagrangian's gradient at the solver's point.
        feasibility: The largest defect of a step at the solver's point.
        departure: The largest gap, within the window, between the outputs that training saw and
            those of the differential equation by DOP853. None for Euler without a tolerance.
    """

    objective: float
    optimality: float
    feasibility: float
    departure: float | None


def result(last: Level, checked: bool) -> TrackFit:
    """The fit from the finest solution, ``checked`` by DOP853 or not."""
    path, solution, (segment,) = last.path, last.solution, last.problem.segments
    substeps, run = last.run()
    states, outputs = run.states[0][::substeps], run.outputs[0][::substeps]
    seen = segment.weighting > 0
    rmse = np.sqrt(np.mean((outputs - segment.targets) ** 2, axis=0, where=seen))
    scheme = last.problem.scheme.name if last.problem.scheme.explicit else "rk4"
    continuous = checked and last.gap(outputs) <= _CONTINUOUS * last.size
    between = "hold" if scheme == "euler" else "linear"
    history = _history(last)
    model = RecurrentModel(
        (
            TrainedNetwork.trained(
                path.network, solution.point.weights, path.time_scale, states, rmse
            ),
        ),
        Timing(scheme, last.step, substeps, between, continuous=continuous),
        _signals(path, segment, outputs),
        _history=history_columns(history),
    )
    objective, status = run.objective * path.time_scale, solution.status
    if status.reason is Reason.TARGET_REACHED:  # the solver's message is in its own unit of time
        status = Status(status.reason, f"Reached the target: a free run gives {objective:.3g}.")
    return TrackFit(
        model,
        status,
        history,
        rmse,
        objective,
        solution.optimality,
        solution.feasibility,
        last.departure() if checked else None,
    )


def _signals(path: Path, segment: Segment, outputs: Array) -> Signals:
    records = [one.samples for one in (path.inputs, path.target) if one.samples is not None]
    names = (*path.inputs.names, *path.target.names)
    units = {name: one.units[name] for one in records for name in names if name in one.units}
    return Signals(
        Channels.unscaled(path.inputs.names, segment.inputs),
        Channels.unscaled(path.target.names, outputs),
        units,
        *((records[-1].time_name, records[-1].time_unit) if records else ()),
    )


def _history(level: Level) -> list[Row]:
    """The rows of a level and all coarser ones, with their steps and in the user's units."""
    rows = _history(level.coarser) if level.coarser else []
    scale, earlier = level.path.time_scale, rows[-1]["seconds"] if rows else 0.0
    for row in level.solution.history:
        scaled = {"objective": row.objective * scale, "replayed": row.replayed * scale}
        counts = {"iteration": len(rows) + 1, "seconds": earlier + row.seconds}
        rows.append({**row._asdict(), **scaled, **counts, "step": level.step})
    return rows
