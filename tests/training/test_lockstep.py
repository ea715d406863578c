"""The lock-step kernels beside a plain twin, one lane at a time."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

from tautnet.compiled.lanes import LANES, in_lanes
from tautnet.training import training
from tautnet.training.batch import Cohort, Tracks
from tautnet.training.objective import Likelihood, Prior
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
    """Lanes with different signals, lengths and weights."""
    problems = [random_problem(network, scheme, (4 + k % 2, 11), k) for k in range(LANES)]
    segments = [problem.segments for problem, _ in problems]
    gains = 0.1 * np.random.default_rng(0).normal(size=(network.states * network.outputs, LANES))
    weights = np.vstack([np.stack([point.weights for _, point in problems], -1), gains])
    weights = in_lanes(weights[:, :1] if shared else weights)
    starts = in_lanes(np.stack([point.starts for _, point in problems], -1))
    cohort = Cohort(network, Tracks.of(segments, scheme, "linear", shared), np.ones(LANES))
    trained = np.delete(np.arange(len(weights)), 1)
    prior = Prior(**{"decay": 0.3, "start_precision": 0.2} | prior)
    return Likelihood(cohort, weights, starts, trained, prior), segments


def twin(likelihood, scheme, segments, lane):
    """The function from a lane's unknowns to its residuals."""
    weights = likelihood.point(likelihood.x0)[0][:, lane].copy()
    network, q = likelihood.cohort.network, len(likelihood.trained)

    def residuals(x):
        own = weights.astype(x.dtype)
        own[likelihood.trained] = x[:q]
        return twin_errors(network, scheme, segments[lane], own, x[q:].reshape(2, -1))

    return residuals


def jacobian(residuals, x):
    return np.array([residuals(x + 1e-30j * e).imag / 1e-30 for e in np.eye(len(x))]).T


@pytest.mark.parametrize("scheme", [EULER, RK4], ids=lambda scheme: scheme.name)
@pytest.mark.parametrize("name", NETWORKS)
def test_cost_gradients_and_step_equal_the_twin_s(name, scheme, monkeypatch):
    monkeypatch.setattr(training, "_ROWS_PER_UNKNOWN", 1000)
    likelihood, segments = case(NETWORKS[name], scheme)
    x, lane, damping = likelihood.x0, LANES - 1, 50.0
    run, ones = likelihood.run(x, likelihood.cohort.room()), np.ones((1, LANES))
    residuals, own = twin(likelihood, scheme, segments, lane), x[:, lane]
    r, j, precision = residuals(own), jacobian(residuals, own), likelihood.precision[:, lane]
    cost, gradient = r @ r + precision @ own**2, j.T @ r + precision * own
    assert_allclose(likelihood.misfit(x, run).cost(ones)[lane], cost, rtol=1e-12)
    assert_allclose(likelihood.gradient(x, run, ones)[:, lane], gradient, atol=1e-10)
    matrix = j.T @ j + np.diag(precision + damping)
    plain = -np.linalg.solve(matrix, gradient)
    bend = (residuals(own + 0.1 * plain) - r - 0.1 * j @ plain) / 0.1**2
    model = training._GaussNewton(likelihood)
    model.linearize(x, run, ones)
    reached, _, share = model.step(np.full(LANES, damping))
    expected = own + share[lane] * plain - share[lane] ** 2 * np.linalg.solve(matrix, j.T @ bend)
    assert_allclose(reached[:, lane], expected, atol=1e-10)


@pytest.mark.parametrize("bound", [np.inf, 0.05])
def test_shared_lanes_reach_scipy_s_minimum(bound):
    options = {"deviations": np.ones((1, LANES)), "decay": 30.0, "upper": bound}
    likelihood, segments = case(NETWORKS["linear"], EULER, shared=True, **options)
    q, parts = len(likelihood.trained), [twin(likelihood, EULER, segments, k) for k in range(LANES)]
    likelihood.x0[:q] = np.minimum(likelihood.x0[:q], bound)
    likelihood.growth = lambda *_: np.zeros(LANES)

    def residuals(x):
        lanes = zip(parts, x[q:].reshape(LANES, -1), strict=True)
        errors = [part(np.r_[x[:q], starts]) for part, starts in lanes]
        return np.concatenate([*errors, 30**0.5 * x[:q], 0.2**0.5 * x[q:]])

    found = training.levenberg_marquardt(likelihood, 300, 1e-15)
    ours = np.r_[found.weights[likelihood.trained, 0], found.starts.reshape(-1, LANES).T.ravel()]
    upper = np.where(np.arange(len(ours)) < q, bound, np.inf)
    best = least_squares(residuals, ours - 0.01, bounds=(-np.inf, upper), ftol=1e-14, gtol=1e-12)
    assert_allclose(ours, best.x, atol=1e-5)
    assert (ours == bound).any() == (bound < np.inf)


@pytest.mark.parametrize("fault", ["diverges", "indefinite"])
def test_a_failing_lane_leaves_the_others_unchanged(fault):
    sound, _ = case(NETWORKS["state-space"], RK4)
    weights, starts = map(in_lanes, sound.point(sound.x0))
    prior = sound.prior
    if fault == "diverges":
        weights[:, 1] *= 1e200
    else:
        prior = replace(prior, decay=np.where(np.arange(LANES) == 1, -1e9, prior.decay))
    broken = Likelihood(sound.cohort, weights, starts, sound.trained, prior)
    good, bad = (training.levenberg_marquardt(one, 4, 0.0) for one in (sound, broken))
    assert_array_equal(np.delete(bad.weights, 1, -1), np.delete(good.weights, 1, -1))
    assert_array_equal(bad.weights[:, 1], weights[:, 1])
    assert (good.weights != weights)[0].all()
