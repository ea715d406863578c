"""The lock-step kernels beside a plain twin, one lane at a time."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

from tautnet.compiled.lanes import LANES, aligned, in_lanes
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.training import levenberg, steps
from tautnet.training.algebra import padded
from tautnet.training.batch import MOST_MEMBERS, Batch, BatchedData
from tautnet.training.objective import Objective, Prior
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.problem import Point
from tautnet.trajectory.schemes import EULER, RK4
from tests.numerics import NETWORKS, dense_map, random_problem


def twin_errors(network, scheme, segments, weights, starts):
    """The predictor in NumPy, for complex numbers too."""
    rate, output = network.split(weights[: network.size])
    gain, errors = weights[network.size :].reshape(network.states, -1), []
    for segment, x in zip(segments, starts, strict=True):
        for t in range(len(segment)):
            y = dense_map(network.output, output, x, segment.inputs[t])
            errors.append(segment.weighting[t] * (y - segment.targets[t]))
            if t + 1 < len(segment):
                h, slopes = segment.steps[t], []
                for row, u in zip(scheme.coupling, segment.stage_inputs[:, t], strict=True):
                    point = x + h * sum(c * k for c, k in zip(row, slopes, strict=True))
                    slopes.append(dense_map(network.rate, rate, point, u))
                x = x + h * (np.array(scheme.quadrature) @ np.array(slopes)) - gain @ errors[-1]
    return np.concatenate(errors)


def case(network, scheme, shared=False, **prior):
    """Members with different signals, lengths and weights, or one with all their segments."""
    problems = [random_problem(network, scheme, (4 + k % 2, 11), k) for k in range(MOST_MEMBERS)]
    segments = [problem.segments for problem, _ in problems]
    gains = 0.1 * np.random.default_rng(0).normal(size=(4, network.states * network.outputs))
    points = [
        Point(np.r_[point.weights, gain], point.starts)
        for (_, point), gain in zip(problems, gains, strict=True)
    ]
    if shared:
        segments = [[one for own in segments for one in own]]
        points = [Point(points[0].weights, np.vstack([point.starts for point in points]))]
    batch = Batch(network, BatchedData(segments, scheme, "linear"), [1.0] * len(points))
    trained = np.delete(np.arange(batch.size), 1)
    prior = Prior(**{"decay": 0.3, "start_precision": 0.2} | prior)
    return Objective(batch, points, trained, [prior] * len(points))


def twin(objective, member):
    """The function from a member's unknowns to its residuals."""
    network, data, q = objective.batch.network, objective.data, len(objective.trained)

    def residuals(x):
        own = objective.points[member].weights.astype(x.dtype)
        own[objective.trained] = x[:q]
        starts = x[q:].reshape(-1, network.states)
        return twin_errors(network, data.scheme, data.members[member], own, starts)

    return residuals


def jacobian(residuals, x):
    return np.array([residuals(x + 1e-30j * e).imag / 1e-30 for e in np.eye(len(x))]).T


@pytest.mark.parametrize("scheme", [EULER, RK4], ids=lambda scheme: scheme.name)
@pytest.mark.parametrize("name", NETWORKS)
def test_cost_gradients_and_step_equal_the_twin_s(name, scheme, monkeypatch):
    monkeypatch.setattr(levenberg, "_ROWS_PER_UNKNOWN", 1000)
    objective = case(NETWORKS[name], scheme)
    # A member's longer segment comes first in its lane.
    lane, damping, q = MOST_MEMBERS - 1, 50.0, len(objective.trained)
    x, ones = objective.x0, np.ones((NETWORKS[name].outputs, LANES))
    run, own = objective.run(x, objective.batch.room()), x[:, lane]

    def residuals(x):
        return twin(objective, lane)(np.r_[x[:q], x[q:].reshape(2, -1)[::-1].ravel()])

    r, j, precision = residuals(own), jacobian(residuals, own), objective.precision[:, lane]
    cost, gradient = r @ r + precision @ own**2, j.T @ r + precision * own
    assert_allclose(objective.misfit(x, run).cost(ones)[lane], cost, rtol=1e-12)
    assert_allclose(objective.gradient(x, run, ones)[:, lane], gradient, atol=1e-10)
    matrix = j.T @ j + np.diag(precision + damping)
    plain = -np.linalg.solve(matrix, gradient)
    bend = (residuals(own + 0.1 * plain) - r - 0.1 * j @ plain) / 0.1**2
    descent, reached = levenberg._Descent(objective, 0.0), levenberg._Iterate(objective)
    figures = descent.model.local.figures
    figures[steps.DAMPING] = damping
    descent.model.linearize(descent.here, ones)
    descent.model.step(descent.here, reached)
    share = figures[steps.SHARE, lane]
    expected = own + share * plain - share**2 * np.linalg.solve(matrix, j.T @ bend)
    assert_allclose(reached.x[:, lane], expected, atol=1e-10)


@pytest.mark.parametrize("every", [2, 3, 7])
@pytest.mark.parametrize("scheme", [EULER, RK4], ids=lambda scheme: scheme.name)
def test_rows_that_are_skipped_still_count_in_the_gradient_and_in_later_rows(scheme, every):
    objective = case(NETWORKS["state-space"], scheme, decay=0.0, start_precision=0.0)
    lane, x, q = MOST_MEMBERS - 1, objective.x0, len(objective.trained)
    n, p = objective.batch.network.states, objective.batch.network.outputs
    sampling = 1.0 * (np.arange(len(objective.data.steps)) % every == 1)
    sampling[11:] = 0.0  # of the longer segment alone
    rows, gradient = aligned(p * int(sampling.sum()), padded(q + n)), aligned(len(x))
    run = objective.run(x, objective.batch.room())
    objective.add_derivatives(x, run, in_lanes(np.ones((p, 1))), sampling, rows, gradient)

    def residuals(x):
        return twin(objective, lane)(np.r_[x[:q], x[q:].reshape(2, -1)[::-1].ravel()])

    j = jacobian(residuals, x[:, lane])
    assert_allclose(gradient[:, lane], j.T @ residuals(x[:, lane]), atol=1e-10)
    wanted = j[-11 * p :].reshape(11, p, -1)[sampling[:11] > 0, :, : q + n].reshape(len(rows), -1)
    assert_allclose(rows[:, : q + n, lane], wanted, atol=1e-10)


@pytest.mark.parametrize("bound", [np.inf, 0.05])
def test_shared_lanes_reach_scipy_s_minimum(bound):
    options = {"deviations": np.ones(NETWORKS["linear"].outputs), "decay": 30.0, "upper": bound}
    objective = case(NETWORKS["linear"], EULER, shared=True, **options)
    q = len(objective.trained)
    objective.x0[:q] = np.minimum(objective.x0[:q], bound)
    objective.growth = lambda *_: np.zeros(LANES)

    def residuals(x):
        return np.concatenate([twin(objective, 0)(x), 30**0.5 * x[:q], 0.2**0.5 * x[q:]])

    [found] = levenberg.levenberg_marquardt(objective, 300, 1e-15)
    ours = np.r_[found.point.weights[objective.trained], found.point.starts.ravel()]
    upper = np.where(np.arange(len(ours)) < q, bound, np.inf)
    best = least_squares(residuals, ours - 0.01, bounds=(-np.inf, upper), ftol=1e-14, gtol=1e-12)
    assert_allclose(ours, best.x, atol=1e-5)
    assert (ours == bound).any() == (bound < np.inf)


@pytest.mark.parametrize("fault", ["diverges", "indefinite"])
def test_a_failing_lane_leaves_the_others_unchanged(fault):
    sound = case(NETWORKS["state-space"], RK4)
    # Without a gain, or a predictor that is unstable from the start could refuse every step.
    size, priors = sound.batch.network.size, list(sound.priors)
    points = [Point(p.weights * (np.arange(len(p.weights)) < size), p.starts) for p in sound.points]
    sound = Objective(sound.batch, list(points), sound.trained[sound.trained < size], list(priors))
    if fault == "diverges":
        points[1] = Point(1e200 * points[1].weights, points[1].starts)
    else:
        priors[1] = replace(priors[1], decay=-1e9)
    broken = Objective(sound.batch, points, sound.trained, priors)
    good, bad, given = (
        np.array([one.point.weights for one in levenberg.levenberg_marquardt(of, iterations, 0.0)])
        for of, iterations in ((sound, 4), (broken, 4), (broken, 0))
    )
    assert_array_equal(np.delete(bad, 1, 0), np.delete(good, 1, 0))
    assert_array_equal(bad[1], points[1].weights)
    assert (good != given)[:, 0].all()


@pytest.mark.parametrize("pole", [0.8, 0.98, 0.998])
def test_the_sampled_gram_matrix_sees_the_whole_transient_of_an_initial_state(pole):
    t, zeros = np.arange(20000.0), np.zeros((20000, 1))
    segment, network = Timing("euler", 1.0).segment(t, zeros, zeros)[0], StateSpaceNetwork(1, 1, 1)
    point = Point(np.array([pole - 1, 0, 0, 1, 0, 0, 0]), np.ones((1, 1)))
    batch = Batch(network, BatchedData([[segment]], EULER, "hold"), [1.0])
    descent = levenberg._Descent(Objective(batch, [point], np.array([1]), [Prior()]), 0.0)
    descent.model.linearize(descent.here, np.ones((1, LANES)))
    assert descent.model.local.borders[0, 0, 0, 1, 0] == pytest.approx(1 / (1 - pole**2), rel=0.1)
