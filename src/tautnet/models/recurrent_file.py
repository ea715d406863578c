"""A recurrent model as the header and arrays of a model file, and back."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.errors import require_count
from tautnet.logs.treatments import Treatment
from tautnet.models.combination import Adaptation
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.noise import NoiseModel
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.models.verdict import Training
from tautnet.networks.catalog import build_network
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.schemes import SCHEMES

_CHANNEL_ARRAYS = ("offset", "scale", "low", "high")
_MEMBER_ARRAYS = ("weights", "initial_state", "visited", "noise", "earlier_input")
_NOISE_ARRAYS = tuple(one.name for one in fields(NoiseModel))
_FORMAT_1_KINDS = ("state-space", "ctrnn")
# How far rounding may take a covariance from symmetric and semidefinite, beside its largest entry.
_ROUNDING = 1e-8


def pack(
    _members: tuple[TrainedNetwork, ...],
    _timing: Timing,
    _signals: Signals,
    _baseline: TrainedNetwork | None,
    _history: Mapping[str, Array],
    _period: float | None,
    _floquet_multipliers: Any,
    _knowledge: Mapping[str, Any],
    _weighted: TrimmedMean | None,
    _adaptation: Adaptation | None,
    _training: Training | None,
) -> tuple[dict[str, Any], dict[str, Any], int]:
    """The header, the arrays and the oldest format that hold a ``RecurrentModel``'s fields."""
    arrays: dict[str, Any] = {f"history.{name}": column for name, column in _history.items()}

    def member(prefix: str, one: TrainedNetwork) -> dict[str, Any]:
        arrays.update({f"{prefix}.{name}": getattr(one, name) for name in _MEMBER_ARRAYS})
        sizes = one.network.sizes
        entry = {"network": sizes, "time_scale": one.time_scale, "delays": one.delays.tolist()}
        if len(one.deviations):
            arrays[f"{prefix}.deviations"] = one.deviations
        if one.dead_times is not None:
            arrays[f"{prefix}.dead_times"] = one.dead_times
        if one.noise_model is None:
            return entry
        for name in _NOISE_ARRAYS:
            arrays[f"{prefix}.noise_model.{name}"] = getattr(one.noise_model, name)
        return entry | {"lags": len(one.noise_model.autoregression)}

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
    sections = {"reading": _signals.reading, "bounds": _signals.bounds, "knowledge": _knowledge}
    newer: dict[str, Any] = {name: dict(value) for name, value in sections.items() if value}
    if (treatments := _signals.treatments) != ():
        newer["treatments"] = treatments and [asdict(one) for one in treatments]
    if _signals.fastest is not None:
        arrays["inputs.fastest"] = _signals.fastest
    if _signals.epoch:
        newer["epoch"] = _signals.epoch
    if _training:
        newer["training"] = asdict(_training)
    if _weighted:
        arrays["ensemble.weights"] = _weighted.weights
        newer["ensemble"] = {"trim": _weighted.trim}
    if _adaptation:
        arrays["adaptation.gate"], further = _adaptation.gate, enumerate(_adaptation.forecasters)
        newer["adaptation"] = {
            "memory": _adaptation.memory,
            "sharpness": _adaptation.sharpness,
            "leaders": _adaptation.leaders,
            "forecasters": [member(f"forecaster{k}", one) for k, one in further],
        }
    if _weighted or _adaptation or _training or "treatments" in newer:
        return header | newer, arrays, 3
    plain = all(
        one.noise_model is None and one.network.kind in _FORMAT_1_KINDS
        for one in filter(None, (*_members, _baseline))
    )
    return header | newer, arrays, 1 if plain and not newer else 2


def unpack(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """A ``RecurrentModel``'s fields. Every shape is checked, as kernels index raw memory."""
    inputs, outputs = (_channels(header, arrays, role) for role in ("inputs", "outputs"))
    units = {_text(name): _text(unit) for name, unit in header["units"].items()}
    time = _text(header["time_name"]), _text(header["time_unit"])
    bounds = {name: _ends(*ends) for name, ends in _section(header, "bounds").items()}
    listed = header.get("treatments", [])
    treatments = None if listed is None else tuple(_treatment(**one) for one in listed)
    fastest = _optional(arrays, "inputs.fastest", len(inputs.names))
    reading, epoch = _section(header, "reading"), _text(header.get("epoch", ""))
    epoch = epoch and str(np.datetime64(epoch))
    signals = Signals(inputs, outputs, units, *time, reading, bounds, treatments, fastest, epoch)
    if not set(bounds) <= set(outputs.names):
        raise ValueError("it bounds an output that it does not have")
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
        "_knowledge": _section(header, "knowledge"),
        "_weighted": _trimmed_mean(header, arrays) if "ensemble" in header else None,
        "_adaptation": _adaptation(header, arrays, signals) if "adaptation" in header else None,
        "_training": _training(signals, **header["training"]) if "training" in header else None,
    }


def _training(signals: Signals, errors: Any, findings: Any, warnings: Any) -> Training:
    if len(errors) != len(signals.outputs.names):
        raise ValueError("its training needs an error for each output")
    return Training((*map(float, errors),), (*map(_text, findings),), (*map(_text, warnings),))


def _adaptation(header: dict[str, Any], arrays: dict[str, Any], signals: Signals) -> Adaptation:
    given, gate = header["adaptation"], _array(arrays, "adaptation.gate", len(header["outputs"]))
    further = enumerate(given["forecasters"])
    forecasters = tuple(_member(one, arrays, f"forecaster{k}", signals) for k, one in further)
    if not (0 < given["memory"] <= 1 and gate.min() > 0):
        raise ValueError("its forecasts need a positive gate, and a memory between 0 and 1")
    require_count("leaders", given["leaders"], 1)
    memory, sharpness = float(given["memory"]), _positive(given["sharpness"])
    return Adaptation(gate, forecasters, memory, sharpness, given["leaders"])


def _trimmed_mean(header: dict[str, Any], arrays: dict[str, Any]) -> TrimmedMean:
    weights = _array(arrays, "ensemble.weights", len(header["members"]))
    trim = float(header["ensemble"]["trim"])
    if not (weights.min() > 0 and abs(weights.sum() - 1) < _ROUNDING and 0 <= trim < 0.5):
        raise ValueError("its ensemble needs positive weights that sum to 1, and a trim below 0.5")
    return TrimmedMean(weights, trim)


def _section(header: dict[str, Any], name: str) -> dict[str, Any]:
    section = header.get(name, {})
    if not isinstance(section, dict):
        raise TypeError(f"its {name} is {section!r}")
    return section


def _treatment(kind: Any, name: Any, sizes: Any) -> Treatment:
    treatment = Treatment(kind, _text(name), tuple(map(float, sizes)))
    if not treatment.valid:
        raise ValueError(f"{kind!r} with {sizes} is no treatment")
    return treatment


def _ends(low: Any, high: Any) -> tuple[float | None, float | None]:
    ends = [end for end in (low, high) if end is not None]
    numbers = all(isinstance(end, int | float) and math.isfinite(end) for end in ends)
    if not numbers or ends != sorted(ends):
        raise ValueError(f"the bounds {low} and {high} leave no range")
    return low, high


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


def _optional(arrays: dict[str, Any], name: str, *shape: int | None) -> Array | None:
    return _array(arrays, name, *shape) if name in arrays else None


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
    deviations = _optional(arrays, f"{prefix}.deviations", None, network.size)
    deviations = np.empty((0, 0)) if deviations is None else deviations
    return TrainedNetwork(
        network,
        _array(arrays, f"{prefix}.weights", network.size),
        _positive(entry["time_scale"]),
        _array(arrays, f"{prefix}.initial_state", network.states),
        _array(arrays, f"{prefix}.visited", None, network.states),
        _array(arrays, f"{prefix}.noise", outputs),
        np.array(entry["delays"], dtype=np.int64).reshape(inputs),
        _array(arrays, f"{prefix}.earlier_input", inputs),
        _noise_model(arrays, f"{prefix}.noise_model", entry["lags"], network.states, outputs)
        if "lags" in entry
        else None,
        deviations=deviations,
        dead_times=_optional(arrays, f"{prefix}.dead_times", 1 + len(deviations), outputs, inputs),
    )


def _noise_model(
    arrays: dict[str, Any], prefix: str, lags: int, states: int, outputs: int
) -> NoiseModel:
    require_count("the lags", lags, 0)
    limits.check(limits.STATES, lags, "an output's noise model")

    def covariance(name: str, size: int) -> Array:
        matrix = _array(arrays, f"{prefix}.{name}", size, size)
        fault = max(np.abs(matrix - matrix.T).max(), -np.linalg.eigvalsh(matrix)[0])
        if fault > _ROUNDING * np.abs(matrix).max():
            raise ValueError(f"{prefix}.{name} is not symmetric and semidefinite")
        return matrix

    return NoiseModel(
        _array(arrays, f"{prefix}.gain", states, outputs),
        _array(arrays, f"{prefix}.autoregression", lags, outputs, outputs),
        covariance("covariance", outputs),
        covariance("diffusion", states),
        covariance("initial_covariance", states),
    )
