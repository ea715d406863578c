"""Train jax-sysid's documented residual network, in its own environment; see against_jax_sysid.

Arguments: an .npz of standardised records, the test first, and the settings as JSON. Prints the CPU
seconds and the test error for each number of epochs.
"""

import json
import sys
import time

import jax
import numpy as np
from jax_sysid.models import Model

SETTINGS = json.loads(sys.argv[2])
STATES, WARMUP, UNITS = SETTINGS["states"], SETTINGS["warmup"], 5
# Each weight's shape and initial spread, and the settings below, are those of jax-sysid's README.
WEIGHTS = {
    "a": ((STATES, STATES), 0.0),
    "b": ((STATES, 1), 0.1),
    "c": ((1, STATES), 0.1),
    "from_state": ((UNITS, STATES), 0.1),
    "from_input": ((UNITS, 1), 0.5),
    "to_state": ((STATES, UNITS), 0.5),
    "unit_bias": ((UNITS,), 0.0),
    "state_bias": ((STATES,), 0.0),
    "sensed": ((UNITS, STATES), 0.5),
    "to_output": ((1, UNITS), 0.5),
    "sensor_bias": ((UNITS,), 0.0),
    "output_bias": ((1,), 0.0),
}


@jax.jit
def advance(x, u, params):
    w = dict(zip(WEIGHTS, params, strict=True))
    units = jax.nn.sigmoid(w["from_state"] @ x + w["from_input"] @ u + w["unit_bias"])
    return w["a"] @ x + w["b"] @ u + w["to_state"] @ units + w["state_bias"]


@jax.jit
def observe(x, u, params):
    w = dict(zip(WEIGHTS, params, strict=True))
    units = jax.nn.sigmoid(w["sensed"] @ x + w["sensor_bias"])
    return w["c"] @ x + w["to_output"] @ units + w["output_bias"]


def main():
    signals, rng = np.load(sys.argv[1]), np.random.default_rng(SETTINGS["seed"])
    (u, *inputs), (y, *outputs) = (
        [signals[f"{name}{k}"] for k in range(len(signals) // 2)] for name in "uy"
    )
    weights = [spread * rng.normal(size=shape) for shape, spread in WEIGHTS.values()]
    weights[0] = 0.5 * np.eye(STATES)
    model, found = Model(STATES, 1, 1, state_fcn=advance, output_fcn=observe), []
    for epochs in (1, 1, *SETTINGS["epochs"]):
        model.init(params=weights)
        model.loss(rho_x0=1e-4, rho_th=1e-4)
        model.optimization(adam_epochs=epochs, lbfgs_epochs=epochs, iprint=-1)
        began = time.process_time()
        model.fit(*(own if own[1:] else own[0] for own in (outputs, inputs)))
        seconds = time.process_time() - began
        simulated, _ = model.predict(model.learn_x0(u[:WARMUP], y[:WARMUP], verbosity=False), u)
        found.append([seconds, float(np.sqrt(np.mean((np.array(simulated) - y)[WARMUP:] ** 2)))])
    # Every fit compiles again, which is nearly all that one of a single epoch does.
    print("\n" + json.dumps([[seconds - found[1][0], error] for seconds, error in found[2:]]))


if __name__ == "__main__":
    main()
