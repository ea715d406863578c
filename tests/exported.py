"""Running each export as its user would, and models whose names try to break out of text."""

import ctypes
import re
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd

import tautnet
from tautnet.models.table import TableModel, Training
from tautnet.models.table_columns import Scaling, Variable
from tautnet.models.table_noise import NoiseShape
from tautnet.networks.mlp import MLP
from tautnet.optimize.status import iteration_limit
from tests.random_models import STEP

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion"]
AWKWARD = {
    "inputs": ('a */ b /* "c" ??/', "<b>débit</b> $\\x$ 温度\\"),
    "outputs": ("it's.<script>alert(1)</script>", "_two\nlines {0} %s \u202e"),
}


def pulses(model, samples=120):
    """A record of one-sample pulses over a slow wave, the first at the very first sample."""
    k = np.arange(samples)[:, None]
    u = np.sin(0.07 * k + np.arange(len(model.inputs))) + 3.0 * (k % 17 == 0) - 2.0 * (k % 29 == 5)
    return tautnet.Record(t=k[:, 0] * STEP, u=u)


def measured(model, samples=120):
    """The pulses, with the model's own outputs and a little noise."""
    record = pulses(model, samples)
    y = model.simulate(record)
    noise = 0.01 * y.std(axis=0) * np.random.default_rng(0).normal(size=y.shape)
    return tautnet.Record(t=record.t, u=record.u, y=y + noise)


def random_table_model(
    activation="tanh", members=1, classes=(), names=("a", "kind", "b", "c", "target")
):
    """Three numbers and a text column; two targets, or these classes."""
    rng = np.random.default_rng(0)
    a, kind, b, c, target = names
    inputs = (
        Variable(a, "m"),
        Variable(kind, "", ("*/", 'é "x"', "<b>")),
        Variable(b),
        Variable(c),
    )
    targets = (
        (Variable(target, "", classes),) if classes else (Variable(target, "kN"), Variable("w"))
    )
    outputs = len(classes) or 2
    network = MLP((6, 5, 4, outputs), activation)
    spread = 0.0 if classes else 1.0
    return TableModel(
        inputs,
        targets,
        network,
        0.6 * rng.normal(size=(members, network.size)),
        Scaling(rng.normal(size=6), rng.uniform(0.5, 2, 6)),
        Scaling(np.full(outputs, 40 * spread), np.full(outputs, 1 + 9 * spread)),
        np.zeros(outputs),
        np.zeros((0, network.size * (network.size + 1) // 2), np.float32),
        Training("lm", iteration_limit(4), 0.0, 0.5 ** np.arange(5)),
    )


def uncertain_table_model(activation="tanh", members=1, posteriors=1):
    """A regressor with noise, and with a covariance for its first members."""
    model = random_table_model(activation, members)
    shape = (posteriors, model._covariance_roots.shape[1])
    roots = 0.1 * np.random.default_rng(2).normal(size=shape).astype(np.float32)
    uneven = MLP((model._network.sizes[0] + 2, 3, 2))
    shape = NoiseShape(uneven, np.random.default_rng(3).normal(size=uneven.size))
    even = replace(model, _noise=np.array([0.04, 0.5]), _covariance_roots=roots)
    return replace(even, _noise_shape=shape) if members > 1 else even


def table_rows(model, rows=40):
    """The same rows as an export's numbers and as a data frame."""
    rng = np.random.default_rng(1)
    u = rng.normal(size=(rows, 4))
    u[:, 1] = rng.integers(3, size=rows)
    frame = pd.DataFrame(u.copy(), columns=[variable.name for variable in model.inputs])
    frame[model.inputs[1].name] = np.array(model.inputs[1].categories)[u[:, 1].astype(int)]
    return u, frame


def compile_c(source):
    library = source.with_suffix(".so")
    subprocess.run(
        ["cc", *STRICT, "-O1", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True
    )
    return ctypes.CDLL(str(library))


def call_c(library, name, start, size, outputs, *signals):
    """``name(state, *row, result)`` for each row, in the type of the signals."""
    dtype = signals[0].dtype
    state, results = np.zeros(size, dtype), np.zeros((len(signals[0]), outputs), dtype)
    getattr(library, start)(ctypes.c_void_p(state.ctypes.data))
    for row in zip(*map(np.ascontiguousarray, signals), results, strict=True):
        getattr(library, name)(*(ctypes.c_void_p(one.ctypes.data) for one in (state, *row)))
    return results


def macro(header, name):
    return int(re.search(rf"#define {name} (\d+)", header.read_text(encoding="utf-8"))[1])


_MAIN = """
#include <stdio.h>
#include "model.h"

int main(void)
{
    double x[MODEL_STATES], u[MODEL_INPUTS + 1], y[MODEL_OUTPUTS];
    model_init(x);
    while (fread(u, sizeof(double), MODEL_INPUTS + 1, stdin)) {
        model_step(x, u, y);
        fwrite(y, sizeof(double), MODEL_OUTPUTS, stdout);
    }
    return 0;
}
"""


def run_c(model, u, folder):
    tautnet.to_c(model, folder / "model.c")
    return run_c_files(u, folder)


def run_c_files(u, folder):
    (folder / "main.c").write_text(_MAIN)
    command = ["cc", *STRICT, "-O1", "main.c", "model.c", "-o", "main", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    # A spare column makes a row of a model without inputs something to read.
    rows = np.column_stack([u, np.zeros(len(u))]).tobytes()
    done = subprocess.run([folder / "main"], input=rows, capture_output=True, check=True)
    return np.frombuffer(done.stdout).reshape(len(u), -1)


def onnx_session(model, folder, **options):
    import onnx
    import onnxruntime

    tautnet.to_onnx(model, folder / "model.onnx", **options)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])


def run_onnx(model, u, folder):
    return onnx_session(model, folder).run(["y"], {"u": u})[0]


def run_casadi(model, u, _folder):
    function = tautnet.to_casadi(model)
    if function.n_in() == 1:
        return function.map(len(u))(u.T).full().T
    return function.mapaccum(len(u))(x=tautnet.initial_state(model), u=u.T)["y"].full().T


def run_control(model, u, _folder):
    import control

    system = tautnet.to_control(model)
    start = tautnet.initial_state(model) if system.nstates else 0.0
    t = np.arange(len(u)) * STEP
    inputs = u.T if u.size else 0.0
    return control.input_output_response(system, t, inputs, start, squeeze=False).outputs.T


def observe_c(model, u, y, folder, dtype="float64"):
    tautnet.to_c(model, folder / "model.c", dtype=dtype)
    size, library = (
        macro(folder / "model.h", "MODEL_OBSERVER_STATES"),
        compile_c(folder / "model.c"),
    )
    signals = u.astype(dtype), y.astype(dtype)
    return call_c(library, "model_observe", "model_observer_init", size, y.shape[1], *signals)


def observe_onnx(model, u, y, folder):
    return onnx_session(model, folder, observer=True).run(["predicted"], {"u": u, "y": y})[0]


def observe_casadi(model, u, y, _folder):
    run = tautnet.to_casadi(model, observer=True).mapaccum(len(u))
    return run(z=tautnet.initial_state(model, observer=True), u=u.T, y=y.T)["predicted"].full().T


OBSERVERS = {"c": observe_c, "onnx": observe_onnx, "casadi": observe_casadi}
RUNNERS = {"c": run_c, "onnx": run_onnx, "casadi": run_casadi, "control": run_control}
