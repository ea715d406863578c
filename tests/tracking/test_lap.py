from dataclasses import replace

import numpy as np

from tautnet.tracking.oscillators.cycle import LAP
from tautnet.tracking.oscillators.lap import Lap
from tautnet.tracking.oscillators.orbit import (
    Orbit,
    close,
    even_laps,
    floquet_multipliers,
    recovers,
)

PHASES = np.linspace(0, LAP, 129)[:, None]
SEGMENT = replace(even_laps(128, 1), targets=np.sin(2 * PHASES), weighting=(PHASES < LAP) / 11.0)


def with_third_neuron(row, leak, start):
    """A clock and one neuron that listens, with these weights from all three."""
    connections = np.array([[1.2, -1.7, 0], [1.7, 1.2, 0], row])
    parts = connections, np.r_[0.72, 0.72, leak], np.r_[0.3, 0, 0], np.full((1, 4), 0.3)
    orbit = Orbit.of(*parts, np.r_[1.0, 0.0, start])
    return close(replace(orbit, start=orbit.run(even_laps(128, 1, 9))[0][-1]), SEGMENT)


def test_the_gradient_with_a_weak_multiplier_matches_differences():
    lap = Lap(with_third_neuron([0.5, -0.3, 0.05], 0.12, 0.0), SEGMENT, 0.1)
    lap.cost(lap.x0)
    assert len(lap._at.multipliers) == 1
    model = lap.linearize(lap.x0)
    for damping in (1.0, 100.0):  # steps keep to the constraint, along which the gradient holds
        step, _ = model.step(damping)
        step *= 1e-3 / np.linalg.norm(step)
        change = (lap.cost(lap.move(lap.x0, step)) - lap.cost(lap.move(lap.x0, -step))) / 2
        np.testing.assert_allclose(change, model.gradient @ step, rtol=0.02)


def test_a_second_attractor_nearby_fails_the_pushes():
    rng = np.random.default_rng(0)
    assert recovers(with_third_neuron([0.1, 0.0, 0.0], 1.0, 0.0), 128, 8, rng)
    bistable = with_third_neuron([0.005, 0.0, 4.05], 4.0, 0.2)
    assert abs(floquet_multipliers(bistable, SEGMENT)[1]) < 0.9
    assert not recovers(bistable, 128, 8, rng)


def test_a_network_at_rest_has_no_lap():
    resting = Orbit.of(np.zeros((2, 2)), np.ones(2), np.zeros(2), np.zeros((1, 3)), np.zeros(2))
    assert close(resting, SEGMENT) is None
