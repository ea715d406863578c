"""A kind of network that the exports have never seen, made of every operation of the graph."""

from dataclasses import dataclass

import numpy as np
import pytest

import tautnet
from tautnet.equations import graph
from tautnet.equations.graph import argument, constant, entrywise, join, less, where
from tautnet.equations.numeric import evaluate, jacobians
from tautnet.networks.network import Network
from tautnet.trajectory.grid import Timing
from tests.export.test_equations import euler_run
from tests.export.test_observer import observed, with_gaps
from tests.exported import OBSERVERS, RUNNERS, pulses
from tests.random_models import STEP, model_of, random_member, with_noise


@dataclass(frozen=True)
class Odd(Network):
    """Its names are ones that C, or the equations' text, keep for themselves."""

    kind = "odd"

    def graph(self, x, v):
        a, b = argument("int", 3), argument("out", 2)
        layer = graph.dense("exp", np.arange(15).reshape(3, 5), join(a, b), np.arange(15, 18))
        gate = graph.function("main", (a, b), entrywise("tanh", layer).named("x"), "*/\n")
        two = entrywise("sqrt", constant("", 4.0)).named("NAN")
        first, second = gate(x, v), gate(0.5 * x, join(two, v[:1]), times=2)
        rooted = where(less(0.0, x), entrywise("sqrt", x + 0.1), entrywise("sin", x)).named("i")
        ratio = less(x[:1], 9.0) / (less(-9.0, x[:1]) + less(-8.0, x[:1]))
        powers = entrywise("power", x, two) * 0.01 + entrywise("power", 1.5, first)
        smooth = entrywise("log", entrywise("exp", second) + 1.0) * entrywise("cos", x[[2, 0, 1]])
        rate = first * rooted - x + ratio * smooth / powers + entrywise("equal", v[:1], v[:1])
        picked = where(less(v[:1], 0.0), x[:2], constant("y0", [1.0, -2.0])[[1, 1]])
        return rate, join(picked[:1] + x[2:], two)


def odd_model():
    return with_noise(model_of([random_member(Odd(3, 2, 2))], Timing("euler", STEP)))


@pytest.mark.parametrize("export", [*RUNNERS, "equations"])
def test_every_export_repeats_its_free_run(export, tmp_path):
    model = odd_model()
    record = pulses(model, 40)
    with np.errstate(invalid="ignore"):
        found = (
            euler_run(tautnet.to_equations(model), record.u)
            if export == "equations"
            else RUNNERS[export](model, record.u, tmp_path)
        )
    np.testing.assert_allclose(found, model.simulate(record), rtol=0, atol=1e-10)


@pytest.mark.parametrize("export", OBSERVERS)
def test_every_export_repeats_its_observer(export, tmp_path):
    model = odd_model()
    u, y = with_gaps(model)
    found = OBSERVERS[export](model, u, y, tmp_path)
    np.testing.assert_allclose(found, observed(model, u, y), rtol=0, atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_its_derivatives_agree_with_central_differences(seed):
    function, point = odd_model()._graph().function, np.random.default_rng(seed).normal(size=5)
    steps = 1e-6 * np.eye(5)
    above, below = (evaluate(function, *np.hsplit(point + s * steps, [3])) for s in (1, -1))
    for found, *ends in zip(jacobians(function, point[:3], point[3:]), above, below, strict=True):
        np.testing.assert_allclose(np.hstack(found), np.subtract(*ends).T / 2e-6, atol=1e-7)
