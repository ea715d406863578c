"""What keeps an update from spoiling a good model: checks of the new record, and a tether."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import InputError
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.trained import LEAST_NOISE, TrainedNetwork
from tautnet.trajectory.grid import Timing

# A sensor is dead if it moves by less than this part of what the old model expects, in one of so
# many stretches. That must be this part of the output's spread, or more.
_DEAD, _STRETCHES, _LIVELY = 0.03, 5, 0.2
# An input is narrow if it covers less than this part of its old range.
_NARROW = 0.5
_HOLDS = np.geomspace(4, 200, 40).astype(np.int64)  # of the steps on which a tether is measured
_DIFFERENCE = 1e-6


def require_live_sensors(old: RecurrentModel, record: Record, expected: Array) -> None:
    """Refuse an output that stands still while the old model's run, ``expected``, moves."""
    edges = np.linspace(0, len(record), min(_STRETCHES, len(record) // 20) + 1).astype(int)
    channels = old._signals.outputs
    for j, name in enumerate(channels.names):
        for first, last in pairwise(edges):
            rows = first + np.flatnonzero(~np.isnan(record.y[first:last, j]))
            y, moves = record.y[rows, j], expected[rows, j].std() if len(rows) > 10 else 0.0
            if moves > _LIVELY * channels.scale[j] and y.std() < _DEAD * moves:
                raise InputError(
                    f"{name!r} hardly moves in rows {first + 1} to {last}, where the old model "
                    "expects it to. Its sensor seems dead or stuck, so the model is not updated"
                )


def elsewhere(old: RecurrentModel, records: Sequence[Record]) -> tuple[Array, Array] | None:
    """For narrow records, scaled steps over the old range, and how firmly each row is to be held.

    That grows smoothly with the distance from the records. A sharp edge would take a large move of
    the weights, whose effect elsewhere no tether foresees.
    """
    u, inputs = np.vstack([record.u for record in records]), old._signals.inputs
    widths, low, high = inputs.high - inputs.low, u.min(axis=0), u.max(axis=0)
    if not np.any(narrow := high - low < _NARROW * widths):
        return None
    rng = np.random.default_rng(0)
    steps = rng.uniform(inputs.low, inputs.high, (len(_HOLDS), len(widths)))
    steps = steps.repeat(rng.permutation(_HOLDS), axis=0)
    beyond = np.abs(steps - steps.clip(low, high))[:, narrow] / widths[narrow]
    return inputs.to_network(steps), beyond.max(axis=1) ** 2


def tether(member: TrainedNetwork, timing: Timing, u: Array, firmness: Array) -> Array:
    """Rows as ``Prior`` takes them, that hold the member's run on u. A record's firmness is 1."""
    t = timing.step * np.arange(len(u), dtype=np.float64)
    none = np.full((len(u), len(member.noise)), np.nan)
    start = replace(member, initial_state=member.visited.mean(axis=0), earlier_input=u[0])
    segment, samples = start.segment(timing, t, u, none)

    def run(change: Array) -> Array:
        moved = replace(start, weights=member.weights + change)
        y = moved.free_run(timing, segment, start.initial_state)[1][samples]
        return np.ravel(firmness[:, None] * y / np.maximum(member.noise, LEAST_NOISE))

    usual, used = run(0 * member.weights), np.flatnonzero(member.weights)
    slopes = [run(_DIFFERENCE * (np.arange(len(member.weights)) == k)) - usual for k in used]
    factor = np.linalg.qr(np.nan_to_num(np.transpose(slopes) / _DIFFERENCE).clip(-1e9, 1e9), "r")
    found = np.zeros((len(factor), len(member.point.weights)))
    found[:, used] = factor
    return found
