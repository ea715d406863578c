"""Oscillators with inputs, judged by SciPy's integration of their matrices."""

from dataclasses import replace

import numpy as np
import pytest

import tautnet
from benchmarks.oscillators import Gait, Judge
from tautnet.tracking.oscillators.cascade import Cascade, Collocation
from tautnet.tracking.oscillators.clocks import clock_for
from tautnet.tracking.oscillators.courses import courses_of
from tautnet.tracking.oscillators.family import family_of
from tautnet.tracking.oscillators.listeners import add_listener
from tautnet.tracking.oscillators.orbit import even_laps
from tautnet.tracking.oscillators.rhythms import rhythms_of

ANGLES = np.arange(40) * 2 * np.pi / 40
GAIT = Gait(np.column_stack([np.sin(ANGLES), np.cos(ANGLES) + 0.5 * np.sin(2 * ANGLES)]), 1.0)
RECORDS = [GAIT.record(speed, 4, np.random.default_rng(0))[0] for speed in (1.0, 0.7, 1.3)]


@pytest.fixture(scope="module")
def fit():
    return tautnet.oscillator(RECORDS, tolerance=0.02)


@pytest.mark.parametrize(
    ("speed", "period"), [(0.7, 1e-3), (0.85, 0.01), (1.0, 1e-3), (1.15, 0.01), (1.3, 1e-3)]
)
def test_period_and_shape_follow_the_input(fit, speed, period):
    assert (np.array(GAIT.steady(fit.model, speed)) < [0.025, period]).all()


@pytest.mark.parametrize("speeds", [(0.7, 1.3), (1.3, 0.7)], ids=str)
def test_a_step_of_the_input_is_followed_smoothly(fit, speeds):
    worst = np.max([GAIT.stepped(fit.model, *speeds, phase) for phase in (0.1, 0.55)], axis=0)
    assert (worst < [0.03, 1.3, 0.2]).all()


def test_the_model_starts_on_the_first_record_and_reports_each(fit):
    errors = fit.model.simulate(RECORDS[0]) - RECORDS[0].y
    rmse = np.sqrt(np.mean(errors**2, axis=0))
    np.testing.assert_allclose(list(fit.rhythms[0]["rmse"].values()), rmse, rtol=0.05)
    found = [(rhythm["inputs"]["u"], rhythm["period"]) for rhythm in fit.rhythms]
    np.testing.assert_allclose(found, [(1.0, 1.0), (0.7, 1.3), (1.3, 0.7)], rtol=1e-4)


def test_a_plot_without_a_record_runs_at_the_first_inputs(fit):
    t, y = tautnet.plot(fit.model)[0].lines[-1].get_data()
    np.testing.assert_allclose(y[: len(RECORDS[0])], RECORDS[0].y[: len(t), 0], atol=0.06)


def test_two_inputs_set_the_period_and_the_size_apart():
    t = np.arange(100) * 0.05
    corners = [(rate, size) for rate in (0.8, 1.0) for size in (1.0, 2.0)]
    records = [
        tautnet.Record(t=t, u=np.tile(u, (100, 1)), y=u[1] * np.sin(2 * np.pi * u[0] * t))
        for u in corners
    ]
    equation = Judge(tautnet.oscillator(records, tolerance=0.05).model, [0.9, 1.3])
    y = equation.outputs(equation.run(equation.start, 10 + np.arange(1000) / 100))[:, 0]
    assert np.abs(np.fft.rfft(y))[9] / 500 == pytest.approx(1.3, abs=0.1)


@pytest.fixture(scope="module")
def untrained():
    """A cascade with three listeners, and a weighting for it."""
    rng, family = np.random.default_rng(0), family_of(rhythms_of(RECORDS, None)[0])
    clock = clock_for(family)
    cascade = Cascade(clock, courses_of(clock, family), (), np.zeros((2, len(clock.leak) + 1)), 128)
    weighting = [rng.random(errors.shape) for errors in cascade.errors]
    for _ in range(3):
        cascade = add_listener(cascade, weighting, rng)
    return replace(cascade, read_out=rng.normal(size=cascade.read_out.shape)), weighting


def test_the_collocated_states_are_those_of_a_free_run(untrained):
    cascade, _ = untrained
    for orbit, states in zip(cascade.orbits()[0][:3], cascade.states, strict=False):
        np.testing.assert_allclose(orbit.run(even_laps(512, 2))[0][:-1:4], states.T, atol=1e-4)


def test_the_gauss_newton_model_matches_differences(untrained):
    cascade, weighting = untrained
    problem = Collocation(cascade, weighting, aim=0.0)

    def residuals(x):
        return (np.hstack(weighting) * np.hstack(problem.cascade(x).errors)).ravel()

    x, moves = problem.x0, 1e-6 * np.eye(len(problem.x0))
    jacobian = np.array([residuals(x + move) - residuals(x - move) for move in moves]) / 2e-6
    assert problem.cost(x) == pytest.approx(np.sum(residuals(x) ** 2))
    model = problem.linearize(x)
    for found, wanted in (
        (model.gradient, jacobian @ residuals(x)),
        (model.matrix, jacobian @ jacobian.T),
    ):
        np.testing.assert_allclose(found / 2, wanted, atol=1e-5 * np.abs(wanted).max())
