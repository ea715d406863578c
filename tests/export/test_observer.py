"""The exported observers against the compiled filter, with which they share no arithmetic."""

import re
import subprocess
from dataclasses import replace
from functools import cache

import casadi
import numpy as np
import pytest

import tautnet
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing
from tests.exported import (
    OBSERVERS,
    STRICT,
    compile_c,
    macro,
    measured,
    onnx_session,
    random_table_model,
)
from tests.random_models import STEP, adapting, model_of, random_member, random_model, with_noise

pytestmark = pytest.mark.filterwarnings("ignore:.*(extrapolates|unexplained)")


def everything():
    network = StateSpaceNetwork(2, 2, 2, hidden=3)
    members = [random_member(network, k, [2 * k, 1]) for k in range(2)]
    model = with_noise(model_of(members, Timing("rk4", STEP, 2, "linear")), diffusion=0.01)
    return replace(model, _signals=replace(model._signals, bounds={"y1": (0.05, None)}))


def smallest():
    member = random_member(StateSpaceNetwork(1, 1, 1, hidden=1))
    return with_noise(model_of([member], Timing("euler", STEP), ["u"], ["y"]), lags=0)


@cache
def from_equations():
    """A tank that overflows, with a leak that varies in time, fitted to a few samples."""
    rate = "a * u - sqrt(level) * (1 + 0.1 * sin(t))"
    equations = {
        "inputs": ["u"],
        "parameters": {"a": {"start": 1}},
        "states": {"level": {"rate": rate, "initial": 1, "min": 0, "max": 1.2, "noise": 0.05}},
        "outputs": {"y": {"value": "level ** 2", "noise": 0.05}},
    }
    t = STEP * np.arange(30)
    record = tautnet.Record(t=t, u=1 + np.sin(5 * t), y=1 + 0.2 * np.sin(5 * t - 1))
    return tautnet.fit(record, tautnet.Equations(equations)).model


MODELS = {
    "equations": from_equations,
    "single": lambda: with_noise(random_model("euler"), lags=3, diffusion=0.01),
    "ensemble": lambda: adapting(with_noise(random_model("ensemble"), lags=1)),
    "continuous": lambda: with_noise(random_model("autonomous"), diffusion=0.1),
    "everything": everything,
    "smallest": smallest,
    "adapting": lambda: adapting(everything()),
    "adapting alone": lambda: adapting(smallest()),
}


def test_in_c_a_missing_input_keeps_its_last_value(tmp_path):
    model = MODELS["single"]()
    record = measured(model, 30)
    gappy, held = record.u.copy(), record.u.copy()
    gappy[5:9, 0], held[5:9, 0] = np.nan, held[4, 0]
    observer = model.observer()
    expected = [observer.step(*row) for row in zip(held, record.y, strict=True)]
    np.testing.assert_allclose(
        OBSERVERS["c"](model, gappy, record.y, tmp_path), expected, atol=1e-8
    )


def with_gaps(model):
    if model.inputs:
        record = measured(model, 60)
        u, y = record.u, record.y.copy()
    else:
        y = model.simulate(duration=59.5 * STEP)
        u = np.empty((len(y), 0))
    y += 0.3 * model._signals.outputs.scale * np.sin(np.arange(len(y)) / 5)[:, None]
    y[np.random.default_rng(0).random(y.shape) < 0.2] = np.nan
    y[20:26] = np.nan
    y[[33, 45, 46]] += 9 * model._signals.outputs.scale  # a spike, and one that lasts
    return u, y


def observed(model, u, y):
    observer = model.observer()
    return np.array([observer.step(*sample) for sample in zip(u, y, strict=True)])


@pytest.mark.parametrize("export", OBSERVERS)
@pytest.mark.parametrize("kind", MODELS)
def test_an_export_repeats_the_observer(kind, export, tmp_path):
    model = MODELS[kind]()
    u, y = with_gaps(model)
    found = OBSERVERS[export](model, u, y, tmp_path)
    np.testing.assert_allclose(found, observed(model, u, y), rtol=0, atol=1e-8)


@pytest.mark.parametrize("export", OBSERVERS)
def test_a_lost_filter_starts_again_and_has_no_say_meanwhile(export, tmp_path):
    members = [random_member(StateSpaceNetwork(2, 2, 2), k) for k in range(2)]
    members[1] = replace(members[1], time_scale=1e-70)  # overflows within the gap
    model = with_noise(model_of(members, Timing("euler", STEP)))
    u, y = with_gaps(with_noise(random_model("linear")))
    found, expected = OBSERVERS[export](model, u, y, tmp_path), observed(model, u, y)
    assert np.isfinite(found).all()
    assert np.abs(found[25]).max() < 1e3 < np.abs(found[21]).max()
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.filterwarnings("ignore:the forecast leaves out")
@pytest.mark.parametrize("kind", ["ensemble", "adapting", "adapting alone", "single"])
def test_the_exported_intervals_are_those_of_the_forecast(kind, tmp_path):
    model = MODELS[kind]()
    u, y = with_gaps(model)
    expected = [*model.forecast(tautnet.Record(u=u, y=y, dt=STEP))]
    names, start = ["predicted", "low", "high"], tautnet.initial_state(model, observer=True)
    session = onnx_session(model, tmp_path, observer=True, interval=True)
    symbolic = tautnet.to_casadi(model, observer=True, interval=True).mapaccum(len(u))
    ran = symbolic(z=start, u=u.T, y=y.T)
    tautnet.to_c(model, tmp_path / "model.c")
    library, in_c = compile_c(tmp_path / "model.c"), np.empty((len(u), 3, y.shape[1]))
    z = np.empty(macro(tmp_path / "model.h", "MODEL_OBSERVER_STATES"))
    library.model_observer_init(z.ctypes)
    for sample, results in zip(zip(u.copy(), y, strict=True), in_c, strict=True):
        library.model_observe_interval(*(one.ctypes for one in (z, *sample, *results)))
    for found in (
        in_c.transpose(1, 0, 2),
        session.run(names, {"u": u, "y": y}),
        [ran[name].full().T for name in names],
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-8)


def test_the_printed_stack_bounds_the_compilers(tmp_path):
    tautnet.to_c(MODELS["ensemble"](), tmp_path / "model.c")
    header = (tmp_path / "model.h").read_text()
    printed = int(re.findall(r"up to ([\d,]+) bytes of arrays", header)[1].replace(",", ""))
    subprocess.run(["cc", "-O0", "-fstack-usage", "-c", "model.c"], cwd=tmp_path, check=True)
    lines = [line.split("\t") for line in (tmp_path / "model.su").read_text().splitlines()]
    frames = {place.split(":")[-1]: int(size) for place, size, _ in lines}
    top = frames.pop("model_observe_interval")
    # Each array is padded a little, and the deepest chain of calls has more than the top frame.
    assert 0.9 * top < printed < top + 3 * max(frames.values())


def test_a_casadi_forecast_leaves_out_the_covariance():
    observe = tautnet.to_casadi(adapting(MODELS["single"]()), observer=True)
    z, u, y = observe.sx_in()
    blind, seeing = (observe(observe(z, u, one)[0], u, one)[1] for one in (np.nan, y))
    covariance = z[9 : 9 + 9**2]  # after the states, and three lags of two outputs
    assert [casadi.depends_on(one, covariance) for one in (blind, seeing)] == [False, True]


def test_an_onnx_observer_continues_from_its_last_state(tmp_path):
    model = everything()
    (u, y), session = with_gaps(model), onnx_session(model, tmp_path, observer=True)
    first, z = session.run(None, {"u": u[:9], "y": y[:9]})
    rest, _ = session.run(None, {"u": u[9:], "y": y[9:], "z": z})
    np.testing.assert_allclose(np.vstack([first, rest]), observed(model, u, y), atol=1e-8)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_c_is_also_cpp(dtype, tmp_path):
    tautnet.to_c(MODELS["ensemble"](), tmp_path / "plant.c", dtype=dtype)
    command = ["c++", "-x", "c++", "-std=c++11", *STRICT[1:], "-fsyntax-only", "plant.c"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_a_model_without_a_noise_model_says_that_it_has_no_observer(tmp_path):
    tautnet.to_c(random_model("euler"), tmp_path / "plant.c")
    header = (tmp_path / "plant.h").read_text()
    assert "no noise model" in header
    assert "plant_observe" not in header
    for model, cause in ((random_model("euler"), "no noise"), (random_table_model(), "no state")):
        with pytest.raises(tautnet.InputError, match=cause):
            tautnet.to_casadi(model, observer=True)
