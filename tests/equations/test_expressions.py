import math

import numpy as np
import pytest

from tautnet.equations.specification import Specification
from tautnet.networks.maps import evaluate
from tautnet.networks.physical import EquationNetwork
from tautnet.training.batch import Batch, BatchedData
from tautnet.training.objective import Objective, Prior
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.problem import Point
from tautnet.trajectory.schemes import EULER

FORMS = [
    "({} + {})", "({} - {})", "{} * {}", "{} / (2 + cos({}))", "-{}", "({})**2", "({})**3",
    "(1.5 + sin({}))**tanh({})", "sqrt(1 + abs({}))", "exp(sin({}))", "log(2 + tanh({}))",
    "tan(tanh({}))", "sign({}) * {}", "min({}, {})", "max({}, {}, {})", "where({} < 0.123, {}, {})",
    "({} >= 0.2) * {}", "(-0.4 < {} <= 0.6) * {}", "({} != 9)", "({} == 9)", "({} > -0.3)",
]  # fmt: skip
PYTHON = vars(math) | {"sign": np.sign, "where": lambda condition, a, b: a if condition else b}


def random_text(rng, depth):
    if not depth:
        return str(rng.choice(["x", "u", "a", "b", "0.7"]))
    form = FORMS[rng.integers(len(FORMS))]
    return form.format(*(random_text(rng, depth - 1) for _ in range(form.count("{}"))))


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions_have_pythons_values_and_their_differences_as_derivatives(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        text, (a, b, x, u) = random_text(rng, 3), rng.normal(size=4)
        content = {
            "inputs": ["u"],
            "parameters": {"a": {}, "b": {}},
            "states": {"x": {"rate": 0}},
            "outputs": {"y": {"value": text}},
        }
        network = EquationNetwork.of(Specification(content))
        weights = np.r_[a, b, 0.0, 1.0, 1.0, 1.0]

        def expected(a, b, x, text=text, u=u):
            return float(
                eval(text, PYTHON, {"a": float(a), "b": float(b), "x": float(x), "u": float(u)})
            )

        found = evaluate(network.output, network.split(weights)[1], np.c_[[x]], np.c_[[u]])
        assert found[0, 0] == pytest.approx(expected(a, b, x), abs=1e-12), text

        # With an error of 1, training's gradient is the expression's own.
        segment = sampled_segment(EULER, [1.0], [[u], [u]], np.c_[[found[0, 0] - 1, np.nan]])
        batch = Batch(network, BatchedData([[segment]], EULER, "hold"), [1.0])
        of = Objective(batch, [Point(np.r_[weights, 0], np.c_[[x]])], np.arange(2), [Prior()])
        gradient = of.gradient(of.x0, of.run(of.x0, batch.room()), np.ones((1, 1)))[:, 0]
        point, steps = np.array([a, b, x]), 1e-6 * np.eye(3)
        slopes = [(expected(*point + step) - expected(*point - step)) / 2e-6 for step in steps]
        assert gradient == pytest.approx(slopes, rel=1e-5, abs=1e-6), text
