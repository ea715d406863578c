"""A recurrent model as the header and arrays of a model file, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.errors import require_count
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.catalog import build_network
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.schemes import SCHEMES

_CHANNEL_ARRAYS = ("offset", "scale", "low", "high")
_MEMBER_ARRAYS = ("weights", "initial_state", "visited", "noise", "earlier_input")


def pack(
    _members: tuple[TrainedNetwork, ...],
    _timing: Timing,
    _signals: Signals,
    _baseline: TrainedNetwork | None,
    _history: Mapping[str, Array],
    _period: float | None,
    _floquet_multipliers: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the arrays for a ``RecurrentModel``'s fields."""
    arrays: dict[str, Any] = {f"history.{name}": column for name, column in _history.items()}

    def member(prefix: str, one: TrainedNetwork) -> dict[str, Any]:
        arrays.update({f"{prefix}.{name}": getattr(one, name) for name in _MEMBER_ARRAYS})
        sizes = one.network.sizes
        return {"network": sizes, "time_scale": one.time_scale, "delays": one.delays.tolist()}

    def channels(prefix: str, these: Channels) -> list[str]:
        arrays.update({f"{prefix}.{name}": getattr(these, name) for name in _CHANNEL_ARRAYS})
        return list(these.names)

    if _floquet_multipliers is not None:
        arrays["floquet"] = np.column_stack([_floquet_multipliers.real, _floquet_multipliers.imag])
    header = {
        "inputs": channels("inputs", _signals.inputs),
        "outputs": channels("outputs", _signals.outputs),
        "units": dict(_signals.units),
        "time_name": _signals.time_name,
        "time_unit": _signals.time_unit,
        "timing": asdict(_timing),
        "members": [member(f"member{k}", one) for k, one in enumerate(_members)],
        "baseline": _baseline and member("baseline", _baseline),
        "history": list(_history),
        "period": _period,
    }
    return header, arrays


def unpack(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """A ``RecurrentModel``'s fields. Every shape is checked, as kernels index raw memory."""
    inputs, outputs = (_channels(header, arrays, role) for role in ("inputs", "outputs"))
    units = {_text(name): _text(unit) for name, unit in header["units"].items()}
    signals = Signals(
        inputs, outputs, units, *map(_text, (header["time_name"], header["time_unit"]))
    )
    timing = Timing(**header["timing"])
    if not (header["members"] and outputs.names and SCHEMES[timing.scheme].explicit):
        raise ValueError("it has no network, no output or no scheme that can run freely")
    period, multipliers = header["period"], None
    if period is not None:
        period, multipliers = _positive(period), _array(arrays, "floquet", None, 2) @ [1, 1j]
    members = enumerate(header["members"])
    return {
        "_members": tuple(_member(one, arrays, f"member{k}", signals) for k, one in members),
        "_timing": timing,
        "_signals": signals,
        "_baseline": header["baseline"]
        and _member(header["baseline"], arrays, "baseline", signals),
        "_history": {name: arrays[f"history.{name}"].ravel() * 1.0 for name in header["history"]},
        "_period": period,
        "_floquet_multipliers": multipliers,
    }


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a name")
    return value


def _positive(value: Any) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"{value} is not a positive number")
    return float(value)


def _array(arrays: dict[str, Any], name: str, *shape: int | None) -> Array:
    """A finite array of this shape, in which None stands for any length but zero."""
    array = arrays[name]
    wanted = tuple(max(len(array), 1) if length is None else length for length in shape)
    if array.shape != wanted or array.dtype.kind != "f" or not np.isfinite(array).all():
        raise ValueError(f"{name} is not a finite array of shape {wanted}")
    return np.array(array, dtype=np.float64, order="C")


def _channels(header: dict[str, Any], arrays: dict[str, Any], role: str) -> Channels:
    names = tuple(map(_text, header[role]))
    channels = Channels(
        names, *(_array(arrays, f"{role}.{n}", len(names)) for n in _CHANNEL_ARRAYS)
    )
    _positive(channels.scale.min(initial=1.0))
    return channels


def _member(
    entry: dict[str, Any], arrays: dict[str, Any], prefix: str, signals: Signals
) -> TrainedNetwork:
    inputs, outputs = len(signals.inputs.names), len(signals.outputs.names)
    network = build_network(inputs=inputs, outputs=outputs, **entry["network"])
    for delay in entry["delays"]:
        require_count("a delay", delay, 0)
        limits.check(limits.SAMPLES, delay, "a delay")
    return TrainedNetwork(
        network,
        _array(arrays, f"{prefix}.weights", network.size),
        _positive(entry["time_scale"]),
        _array(arrays, f"{prefix}.initial_state", network.states),
        _array(arrays, f"{prefix}.visited", None, network.states),
        _array(arrays, f"{prefix}.noise", outputs),
        np.array(entry["delays"], dtype=np.int64).reshape(inputs),
        _array(arrays, f"{prefix}.earlier_input", inputs),
    )
