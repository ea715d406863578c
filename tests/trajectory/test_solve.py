from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from benchmarks.circle import GOOD, L1, Circle
from tautnet import InputError
from tautnet.networks.layers import Layer, layer_weights
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.optimize.status import Reason, Status
from tautnet.trajectory import solve as solver
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.interior import iteration, loop
from tautnet.trajectory.problem import Point, Problem, free_run, rollout
from tautnet.trajectory.schemes import EULER, HERMITE_SIMPSON, RK4, SCHEMES, TRAPEZOID
from tautnet.trajectory.simultaneous import state_penalties
from tautnet.trajectory.simultaneous.defects import Simultaneous
from tautnet.trajectory.solve import Guess, Settings, solve
from tests.numerics import NETWORKS, central_differences, random_problem
from tests.transcription import Transcription

FORMULATIONS = ["simultaneous", "nested"]
NETWORK = StateSpaceNetwork(2, 1, 1, hidden=2)


def small(scheme=EULER, seed=0, **options):
    """Noise for targets, so that the residuals and the multipliers stay large."""
    options = {"decay": 0.2, "start_prior": (0.0, 0.1)} | options
    problem, point = random_problem(NETWORK, scheme, (8, 14), seed, **options)
    return problem, Guess(point.weights, rollout(problem, point).states)


def assert_kkt(problem, solution, tolerance=1e-4):
    """Check first-order optimality on the dense transcription, with the solver's multipliers."""
    assert solution.status.reason is Reason.CONVERGED, solution.status
    weights, states, found = (
        solution.point.weights,
        np.vstack(solution.states),
        solution.multipliers,
    )
    dense, on_states = Transcription(problem, weights, states), np.vstack(found.states)

    def lagrangian(z):
        w, x = dense.unpack(z)
        smooth = np.sum(dense.errors(z) ** 2) + np.sum(problem.decay * w**2)
        bounds = found.weights @ w + np.vdot(on_states, x)
        return smooth + np.vdot(np.vstack(found.defects), dense.defects(z)) + bounds

    by_weights, by_states = np.split(central_differences(lagrangian, dense.z0), [dense.free.sum()])
    l1, w = np.broadcast_to(problem.l1, len(weights))[dense.free], weights[dense.free]
    worst = np.max(np.abs(by_weights + l1 * np.sign(w)) - l1 * (w == 0))
    assert max(worst, np.abs(by_states).max()) < tolerance
    assert solution.optimality == pytest.approx(max(worst, 0), abs=tolerance / 10)
    assert np.abs(dense.defects(dense.z0)).max() == pytest.approx(solution.feasibility, abs=1e-9)
    assert solution.feasibility < 1e-8
    for x, dual, (lower, upper) in (
        (weights, found.weights, problem.weight_bounds),
        (states, on_states, problem.state_bounds),
    ):
        assert ((lower <= x) & (x <= upper)).all()
        slack = np.minimum(np.where(dual > 0, upper - x, x - lower), 1)
        assert np.abs(dual * slack).max() < 1e-7


CASES = {
    "plain": {},
    "fixed start": {"free_start": False},
    "mask": {"free": np.arange(NETWORK.size) % 3 > 0},
    "l1": {"l1": 0.1},
    "weight bounds": {"weight_bounds": (-0.2, 0.4)},
    "l1 and bounds": {"l1": 0.05, "weight_bounds": (-0.2, np.inf)},
    "state bounds": {"state_bounds": (-0.15, np.array([0.2, np.inf]))},
}


@pytest.mark.parametrize("scheme", [EULER, HERMITE_SIMPSON], ids=lambda scheme: scheme.name)
@pytest.mark.parametrize("case", CASES)
def test_converged_points_satisfy_the_kkt_conditions(case, scheme):
    problem, guess = small(scheme, **CASES[case])
    solution = solve(problem, guess, Settings(tol=1e-12, max_iter=1000))
    assert_kkt(problem, solution)
    if "bounds" in case:
        found = solution.multipliers
        assert np.abs(np.r_[found.weights, np.vstack(found.states).ravel()]).max() > 1e-3
    if "l1" in case:
        assert 0 < np.count_nonzero(solution.point.weights) < NETWORK.size


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_l1_and_bounds_agree_with_scipy_on_the_split_problem(formulation):
    problem, guess = small(l1=0.1, weight_bounds=(-0.3, 0.5), free_start=False)
    solution = solve(problem, guess, Settings(formulation=formulation, tol=1e-12, max_iter=1000))
    found, smooth = solution.point.weights, replace(problem, l1=0.0)

    def objective(parts):
        weights = np.subtract(*parts.reshape(2, -1))
        return rollout(smooth, Point(weights, solution.point.starts)).objective + 0.1 * parts.sum()

    nearby = np.maximum(np.r_[found, -found], 0) * 0.9 + 0.01
    bounds = [(0, 0.5)] * len(found) + [(0, 0.3)] * len(found)
    peer = minimize(objective, nearby, method="SLSQP", bounds=bounds, tol=1e-13)
    weights = np.subtract(*peer.x.reshape(2, -1))
    assert solution.objective == pytest.approx(peer.fun, rel=1e-8)
    assert_array_equal(found == 0, np.abs(weights) < 1e-6)
    assert_allclose(found, weights, atol=1e-3)


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_the_exact_hessian_converges_faster_on_large_residuals(formulation):
    problem, guess = small(free_start=False, decay=0.5)
    gauss_newton, exact = (
        solve(
            problem,
            guess,
            Settings(formulation=formulation, hessian=hessian, tol=1e-13, max_iter=999),
        )
        for hessian in ("gauss-newton", "exact")
    )
    assert exact.status.converged
    assert exact.objective == pytest.approx(gauss_newton.objective)
    assert len(exact.history) < len(gauss_newton.history)
    assert exact.optimality < gauss_newton.optimality / 10


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_states_converge_at_the_scheme_s_order(scheme):
    network = NETWORKS["ctrnn"]
    _, point = random_problem(network, scheme)

    def segment(scheme, steps):
        t = np.linspace(0, 1, steps + 1) ** 1.5
        return sampled_segment(scheme, np.diff(t), t[:, None], np.ones((len(t), 2)), "linear")

    def error(steps):
        held = np.zeros(network.size, dtype=bool)
        problem = Problem(network, scheme, (segment(scheme, steps),), free=held, free_start=False)
        guess = Guess(point.weights, [np.tile(point.starts[0], (steps + 1, 1))])
        return np.linalg.norm(solve(problem, guess, Settings(tol=1e-14)).states[0][-1] - exact)

    exact = free_run(network, RK4, point.weights, segment(RK4, 2000), point.starts[0])[0][-1]
    assert np.log2(error(12) / error(24)) == pytest.approx(scheme.order, abs=0.2)


def plant(seed, noise, length=400, sensor=np.positive):
    """A noisy record of a lightly damped oscillator, and the linear model as a guess."""
    rng, network = np.random.default_rng(seed), StateSpaceNetwork(2, 1, 1, hidden=6)
    linear, read_out = np.array([[0, 1, 0, 0], [-1, -0.6, 2, 0.0]]), np.eye(1, 4)
    rate = Layer(linear, 0.4 * rng.normal(size=(6, 4)), np.zeros((2, 6)))
    weights = layer_weights(rate, Layer(read_out, np.zeros((0, 4)), np.zeros((1, 0))))
    u = rng.normal(size=(length, 1))
    segment = sampled_segment(EULER, np.full(length - 1, 0.25), u, u)
    states, y = free_run(network, EULER, weights, segment, np.zeros(2))
    segment = replace(segment, targets=sensor(y) + noise * rng.normal(size=y.shape))
    return Problem(network, EULER, (segment,), decay=1e-6), Guess(weights, [states])


def test_loose_states_keep_their_scale_only_because_of_the_anchor(monkeypatch):
    def least_variance():
        last = solve(*plant(0, 0.1), Settings(loose=True, max_iter=30)).last
        return np.linalg.eigvalsh(np.cov(last.states[0].T))[0]

    assert least_variance() > 0.5
    monkeypatch.setattr(state_penalties, "_ANCHOR_WEIGHT", 0.0)
    assert least_variance() < 0.05


def test_defects_cannot_pass_off_an_unstable_network(monkeypatch):
    """The target leads the input, as only the bounded solution of x+ = 2x - 2u can."""
    u = np.random.default_rng(0).normal(size=(200, 1))
    ahead = sum(np.roll(u, -k) / 2**k for k in range(20))
    segment = sampled_segment(EULER, np.ones(199), u, ahead)
    problem = Problem(StateSpaceNetwork(1, 1, 1), EULER, (segment,), decay=1e-3)
    guess = Guess(np.array([-0.5, 0.0, 0.0, 1.0, 0.0, 0.0]), [ahead])
    guarded = solve(problem, guess)
    assert guarded.status.converged
    assert guarded.history[-1].objective == pytest.approx(guarded.objective)
    assert guarded.objective < np.sum((ahead - u) ** 2)

    monkeypatch.setattr(iteration, "disagrees", lambda *_: False)
    monkeypatch.setattr(solver, "_misled", lambda *_: False)
    fooled = solve(problem, guess)
    assert fooled.history[-1].objective < 0.1 < 1e6 < fooled.history[-1].replayed
    assert fooled.objective > guarded.objective


def test_the_circle_is_found_and_ipopt_cannot_improve_it():
    pytest.importorskip("casadi")
    circle = Circle("S", 0.1)
    quick = solve(circle.problem(), circle.guess(0), Settings(stop_at=GOOD))
    assert quick.status.reason is Reason.TARGET_REACHED
    assert rollout(circle.problem(), quick.point).objective == quick.objective < GOOD
    found = solve(circle.problem(), circle.guess(0), Settings(max_iter=1000, tol=1e-11))
    assert_kkt(circle.problem(), found, tolerance=L1 / 10)
    polished = circle.ipopt(warm=True).solve(
        Guess(found.point.weights, found.states, found.multipliers)
    )
    assert polished.objective > 0.999 * found.objective


def test_no_iterate_that_could_reach_the_target_goes_without_a_free_run():
    circle = Circle("S", 0.1)
    *earlier, last = solve(circle.problem(), circle.guess(0), Settings(stop_at=GOOD)).history
    hopeful = [row.replayed for row in earlier if row.objective < GOOD]
    assert hopeful
    assert np.min(hopeful) >= GOOD > last.replayed  # NaN, for no run, fails this


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
@pytest.mark.parametrize(
    "terms", [{}, {"l1": 0.05, "weight_bounds": (-0.4, 0.5)}], ids=["plain", "barrier"]
)
def test_the_compiled_loop_takes_pythons_steps_however_often_it_returns(scheme, terms, monkeypatch):
    every = np.arange(NETWORK.size)
    free = (every < NETWORK.rate.size) & (every % 4 > 0)
    problem, point = random_problem(NETWORK, scheme, (70,), free=free, free_start=False, **terms)
    given = problem, Guess(point.weights, rollout(problem, point).states), Settings(max_iter=12)
    assert Simultaneous(*given).boxed() is not None
    compiled, stepwise = solve(*given), solve(*given, lambda row: None)
    monkeypatch.setattr(Simultaneous, "boxed", lambda self: None)
    plain = solve(*given)
    rows = [np.array(one.history)[:, [0, 2, 3, 4, 5]] for one in (compiled, stepwise, plain)]
    assert len(rows[0]) == 12
    assert_array_equal(rows[0], rows[1])
    assert_allclose(rows[0], rows[2], rtol=1e-6)
    assert_allclose(compiled.point.weights, plain.point.weights, atol=1e-6)


def test_ctrl_c_in_the_compiled_loop_returns_a_whole_iterate(monkeypatch):
    circle, kernel, calls = Circle("S", 0.1), loop._compiled, []

    def pressed(*arguments):
        calls.append(arguments[-1])
        ending = kernel(*arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return ending

    monkeypatch.setattr(loop, "_compiled", pressed)
    solution = solve(circle.problem(), circle.guess(0))
    assert (solution.status.reason, len(solution.history)) == (Reason.INTERRUPTED, len(calls[0]))
    assert solution.objective == pytest.approx(rollout(circle.problem(), solution.point).objective)


def test_a_warm_start_stays_at_the_solution():
    problem, guess = small(TRAPEZOID, l1=0.1)
    cold = solve(problem, guess)
    warm = solve(problem, Guess(cold.point.weights, cold.states, cold.multipliers))
    assert warm.objective == pytest.approx(cold.objective, rel=1e-5)
    assert len(warm.history) < len(cold.history) / 2


def test_threads_change_no_digit():
    problem, guess = plant(0, 0.1, length=9000)
    one, two = (solve(problem, guess, Settings(max_iter=3, jobs=jobs)).last for jobs in (1, 2))
    assert_array_equal(one.weights, two.weights)
    assert_array_equal(one.states[0], two.states[0])


@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_an_interrupt_returns_the_best_free_run_and_spares_the_guess(formulation):
    problem, guess = plant(1, 0.1, sensor=np.tanh)
    before = guess.weights.copy(), guess.states[0].copy()

    def interrupt(row):
        if row.iteration == 12:
            raise KeyboardInterrupt

    solution = solve(problem, guess, Settings(formulation=formulation), interrupt)
    assert solution.status.reason is Reason.INTERRUPTED
    assert solution.objective == min(row.replayed for row in solution.history)
    assert solution.objective == pytest.approx(rollout(problem, solution.point).objective)
    assert_array_equal(guess.weights, before[0])
    assert_array_equal(guess.states[0], before[1])


@pytest.mark.parametrize(
    ("settings", "callback", "reason", "iterations"),
    [
        (Settings(max_iter=3), None, Reason.ITERATION_LIMIT, 3),
        (Settings(max_iter=0), None, Reason.ITERATION_LIMIT, 0),
        (Settings(deadline=0.0), None, Reason.TIME_LIMIT, 0),
        (Settings(), lambda row: Status(Reason.STOPPED, ""), Reason.STOPPED, 1),
    ],
)
def test_limits_end_the_search(settings, callback, reason, iterations):
    solution = solve(*small(), settings, callback)
    assert (solution.status.reason, len(solution.history)) == (reason, iterations)


def test_constraints_that_cannot_be_met_are_no_success():
    problem, guess = small(free=np.zeros(NETWORK.size, dtype=bool), state_bounds=(5.0, 5.001))
    assert not solve(problem, guess).status.converged


def test_a_weight_without_room_is_held():
    lower = np.r_[0.25, np.full(NETWORK.size - 1, -np.inf)]
    solution = solve(*small(weight_bounds=(lower, 0.25)))
    assert solution.point.weights.max() == solution.point.weights[0] == 0.25


@pytest.mark.parametrize(
    ("options", "formulation", "cause"),
    [
        ({"state_bounds": (-1.0, 1.0)}, "nested", "need the simultaneous"),
        ({"scheme": TRAPEZOID}, "nested", "need the simultaneous"),
        ({"weight_bounds": (1.0, 0.0)}, "nested", "lower bound on a weight"),
        ({"state_bounds": (1.0, 1.0)}, "simultaneous", "lower bound on a state"),
    ],
)
def test_impossible_problems_are_refused(options, formulation, cause):
    with pytest.raises(InputError, match=cause):
        solve(*small(**options), Settings(formulation=formulation))


def test_a_guess_of_the_wrong_shape_is_refused():
    problem, guess = small()
    with pytest.raises(InputError, match="shapes"):
        solve(problem, replace(guess, weights=guess.weights[1:]))
    with pytest.raises(InputError, match="every grid point"):
        solve(problem, replace(guess, states=[states[:1] for states in guess.states]))
