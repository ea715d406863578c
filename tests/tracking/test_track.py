import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import tautnet
from tautnet import CTRNN, InputError, Record, TautnetWarning
from tautnet.tracking.paths import method

NETWORK = CTRNN(neurons=5, outputs=[3, 4], bias=[1, 0, 0, 0, 0])
BIAS = np.eye(5)[0]
W0 = np.subtract(*np.random.default_rng(1).random((2, 5, 5)))
PAPER = {"window": (5.0, 8.2), "step": 0.1, "scheme": "euler", "l1": 1e-7, "initial_weights": W0}


def circle(t):
    return np.column_stack([np.sin(5 * np.pi * t / 8), np.cos(5 * np.pi * t / 8)])


def track(network=NETWORK, target=circle, **changes):
    if changes.get("solver") == "ipopt":
        pytest.importorskip("casadi")
    return tautnet.track(network, target, **(PAPER | changes))


def euler(weights, step=0.1, leak=1.0, drive=lambda t: BIAS, start=0.0):
    states = [np.full(5, start)]
    for k in range(82):
        v = states[-1]
        states.append(v + step * (weights @ np.tanh(v) - leak * v + drive(k * step)))
    return np.array(states)


def objective(weights, states, step=0.1, l1=1e-7):
    errors = states[50:, 3:] - circle(np.arange(50, 83) * 0.1)
    return step * np.sum(errors**2) + l1 * np.abs(weights).sum()


def exact(weights, t, drive=lambda t: BIAS):
    def slope(time, v):
        return weights @ np.tanh(v) - v + drive(time)

    run = solve_ivp(slope, (0, t[-1]), np.zeros(5), "DOP853", t_eval=t, rtol=1e-10, atol=1e-12)
    return run.y[3:].T


solvers = pytest.mark.parametrize("solver", ["native", "ipopt"])


@solvers
def test_a_plain_euler_loop_reproduces_the_objective(solver):
    fit = track(solver=solver, stop_at=1e-5)
    states = euler(fit.model.weights)
    assert fit.status.reason == "target_reached"
    assert fit.objective == pytest.approx(objective(fit.model.weights, states), rel=1e-6)
    assert fit.objective < 1e-5
    np.testing.assert_allclose(fit.model.simulate(duration=8.2), states[:, 3:], atol=1e-8)
    assert [row["iteration"] for row in fit.history] == list(range(1, len(fit.history) + 1))
    assert not fit.model.continuous


@solvers
def test_a_penalty_leaves_exact_zeros_at_a_minimum(solver):
    fit = track(solver=solver, l1=1e-4)
    weights = fit.model.weights
    assert fit.status.reason == "converged"
    assert (weights == 0).any()
    assert np.abs(weights[weights != 0]).min() > 1e-5
    for nudge in 1e-6 * np.vstack([np.eye(25), -np.eye(25)]).reshape(-1, 5, 5):
        moved = weights + nudge
        assert objective(moved, euler(moved), l1=1e-4) > fit.objective - 1e-11


@solvers
def test_the_nested_formulation_finishes_a_good_start(solver):
    rough = track(stop_at=1e-2)
    start, goal = rough.model.weights, rough.objective / 2
    fit = track(solver=solver, formulation="nested", initial_weights=start, stop_at=goal)
    assert objective(fit.model.weights, euler(fit.model.weights)) < goal


@solvers
def test_mask_and_bounds_hold(solver):
    mask = ~np.eye(5, dtype=bool)
    lower = np.full((5, 5), -2.5)
    lower[1, 2] = 0.25
    limits = {"weight_bounds": (lower, 2.5), "state_bounds": (None, [9, 9, 9, 0.9, 9])}
    fit = track(solver=solver, mask=mask, l1=1e-5, **limits)
    weights = fit.model.weights
    assert not np.diag(weights).any()
    assert (weights >= lower).all()
    assert np.abs(weights).max() == pytest.approx(2.5, abs=1e-5)
    assert euler(weights)[:, 3].max() == pytest.approx(0.9, abs=1e-4)


def test_leak_start_and_input_are_the_users_own():
    leak, start = np.array([1.0, 2.0, 0.5, 1.5, 1.0]), np.linspace(-0.2, 0.2, 5)
    network = CTRNN(5, outputs=[3, 4], bias=BIAS, leak=leak, initial_state=start)
    fit = track(network, inputs=lambda t: np.outer(np.sin(2 * t), np.eye(5)[1]), stop_at=1e-4)
    states = euler(fit.model.weights, 0.1, leak, lambda t: [1, np.sin(2 * t), 0, 0, 0], start)
    assert objective(fit.model.weights, states) == pytest.approx(fit.objective, rel=1e-6)
    assert fit.objective < 1e-4
    t = np.arange(83) * 0.1
    run = fit.model.simulate(Record(t=t, u=np.outer(np.sin(2 * t), np.eye(5)[1])))
    np.testing.assert_allclose(run, states[:, 3:], atol=1e-8)


@pytest.mark.parametrize("speed", [1e-3, 1000.0])
def test_the_unit_of_time_does_not_matter(speed):
    fit = track(
        CTRNN(5, outputs=[3, 4], bias=BIAS * speed, leak=speed),
        lambda t: circle(t * speed),
        window=(5.0 / speed, 8.2 / speed),
        step=0.1 / speed,
        l1=1e-7 / speed**2,
        initial_weights=W0 * speed,
        stop_at=1e-5 / speed,
    )
    weights = fit.model.weights / speed
    assert objective(weights, euler(weights)) == pytest.approx(fit.objective * speed, rel=1e-6)
    assert fit.status.reason == "target_reached"


def test_a_circle_trained_in_continuous_time_holds_under_dop853():
    fit = tautnet.track(NETWORK, circle, window=(5.0, 8.2), l1=1e-8)
    t = np.linspace(5.0, 8.2, 500)
    replayed = exact(fit.model.weights, t)
    assert np.linalg.norm(replayed - circle(t), axis=1).max() < 1e-3
    assert fit.model.continuous
    own = fit.model.simulate(Record(t=np.r_[0, t]))[1:]
    np.testing.assert_allclose(own, replayed, atol=1e-5)


@pytest.mark.parametrize(
    ("scheme", "solver"),
    [("trapezoid", "native"), ("rk4", "native"), ("hermite-simpson", "ipopt")],
)
def test_refinement_goes_on_until_dop853_agrees(scheme, solver):
    tolerance = 2e-3 if scheme == "trapezoid" else 2e-5
    fit = track(scheme=scheme, solver=solver, step=0.2, tolerance=tolerance, l1=1e-6)
    steps = list(dict.fromkeys(row["step"] for row in fit.history))
    assert len(steps) > 1
    assert steps == [0.2 / 2**k for k in range(len(steps))]
    t = np.arange(round(5 / steps[-1]), round(8.2 / steps[-1]) + 1) * steps[-1]
    error = np.sqrt(np.mean((exact(fit.model.weights, t) - circle(t)) ** 2, axis=0))
    assert fit.departure <= tolerance
    assert error.max() < tolerance + 3e-3
    np.testing.assert_allclose(fit.rmse, error, atol=2e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scheme", ["trapezoid", "hermite-simpson"])
def test_the_defects_left_by_an_early_stop_do_not_refine_the_grid(scheme):
    fit = track(scheme=scheme, step=0.05, tolerance=1e-4, stop_at=1e-3)
    assert fit.status.reason == "target_reached"
    assert fit.model.step == 0.05
    t = np.arange(100, 165) * 0.05
    assert 0.05 * np.sum((exact(fit.model.weights, t) - circle(t)) ** 2) < 1e-3


def test_an_input_function_is_read_between_the_grid_points():
    def drive(t):
        return np.outer(np.sin(6 * t), np.eye(5)[1])

    fit = track(scheme="hermite-simpson", inputs=drive, stop_at=1e-4)
    t = np.arange(50, 83) * 0.1
    replayed = exact(fit.model.weights, t, lambda time: BIAS + drive(time)[0])
    assert 0.1 * np.sum((replayed - circle(t)) ** 2) < 2e-4
    assert fit.departure < 1e-3


def test_a_tolerance_out_of_reach_is_reported():
    with pytest.warns(TautnetWarning, match="still departs"):
        fit = track(tolerance=1e-9, step=0.4, max_iter=20)
    assert fit.departure > 1e-9


def test_samples_give_the_window_and_the_names(tmp_path):
    t = np.sort(np.r_[5.0, np.random.default_rng(0).uniform(5, 8.2, 80), 8.2])
    values = circle(t)
    values[7, 0] = np.nan
    record = Record(t=t, y=values, outputs=["x", "z"], units={"x": "m"})
    fit = track(target=record, window=None, stop_at=1e-5)
    assert objective(fit.model.weights, euler(fit.model.weights)) < 2e-5
    same = track(target=(t, values), window=None, stop_at=1e-5)
    np.testing.assert_array_equal(same.model.weights, fit.model.weights)
    pickle.loads(pickle.dumps(fit)).model.save(tmp_path / "model.npz")
    loaded = tautnet.load(tmp_path / "model.npz")
    assert (loaded.outputs, loaded.units) == (("x", "z"), {"x": "m"})
    np.testing.assert_array_equal(loaded.weights, fit.model.weights)


def test_restarts_keep_the_best_and_follow_the_seed():
    def run(**changes):
        return track(initial_weights=None, max_iter=15, **changes).objective

    one, four = (np.array([run(restarts=count, seed=s) for s in range(4)]) for count in (1, 4))
    assert (four <= one).all()
    assert (four < one).any()
    assert len(set(one)) == 4
    assert run(restarts=4, seed=3) == four[3]


@solvers
def test_limits_end_the_solve(solver):
    assert track(solver=solver, time_limit=1e-9).status.reason == "time_limit"
    fit = track(solver=solver, max_iter=3)
    assert (fit.status.reason, len(fit.history)) == ("iteration_limit", 3)


def test_starts_that_the_time_limit_cuts_off_are_admitted(monkeypatch):
    """The first start is the best and converges, but the second never ends."""
    solved, solve = track(max_iter=3000).model.weights, method.solve
    deadlines = iter([np.inf, 0.0])

    def timed(problem, guess, settings):
        return solve(problem, guess, replace(settings, deadline=next(deadlines)))

    monkeypatch.setattr(method, "solve", timed)
    fit = track(initial_weights=solved, restarts=2, max_iter=3000)
    assert fit.objective < 1e-5
    assert fit.status.reason == "time_limit"


@pytest.mark.parametrize("rule", ["oss", "ln", "gb1", "gb2", "hartley", "diagonal"])
def test_quasi_newton_methods_serve_the_nested_formulation(rule):
    near = track(stop_at=1e-5).model.weights * 1.003
    goal = objective(near, euler(near), l1=0) / 10
    fit = track(formulation="nested", solver=rule, l1=0, initial_weights=near, stop_at=goal)
    weights = fit.model.weights
    assert fit.status.reason == "target_reached"
    assert fit.objective == pytest.approx(objective(weights, euler(weights), l1=0), rel=1e-6)
    assert fit.objective < goal


def test_arguments_are_left_unchanged():
    weights = np.asfortranarray(W0, dtype=np.float32)
    track(initial_weights=weights, mask=np.tri(5, dtype=int), max_iter=2)
    np.testing.assert_array_equal(weights, W0.astype(np.float32))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"network": CTRNN(5)}, "outputs="),
        ({"network": tautnet.StateSpace(2, 2)}, "CTRNN"),
        ({"network": CTRNN(5, outputs=[3, 5])}, "from 0 to 4"),
        ({"network": CTRNN(5, outputs=[3, 4])}, "never leave"),
        ({"network": CTRNN(5, outputs=[3, 3])}, "different"),
        ({"network": CTRNN(5, outputs=[3, 4], bias=[1, 0])}, "bias"),
        ({"network": CTRNN(5, outputs=[3, 4], leak=0)}, "positive"),
        ({"target": lambda t: circle(t).T}, "shape"),
        ({"target": lambda t: circle(t) * np.nan}, "no value"),
        ({"target": np.zeros((9, 2))}, "function of time"),
        ({"target": (np.arange(7.0), np.ones((7, 2)))}, "needed from 5 to 8.2"),
        ({"inputs": lambda t: np.full((len(t), 5), np.nan)}, "not finite"),
        ({"window": None}, "needs a window"),
        ({"window": (8.2, 5.0)}, "start < end"),
        ({"step": 0}, "step must be a positive"),
        ({"step": 5}, "longer than the window"),
        ({"step": 1e-12}, "limit"),
        ({"step": None}, "needs a step"),
        ({"scheme": "heun"}, "scheme must be one of"),
        ({"solver": "snopt"}, "solver must be one of"),
        ({"solver": "gb2"}, "nested"),
        ({"solver": "gb2", "formulation": "nested"}, "no l1"),
        ({"solver": "gb2", "hessian": "exact"}, "no hessian"),
        ({"hessian": "limited-memory"}, "hessian must be one of"),
        ({"formulation": "nested", "scheme": "trapezoid"}, "collocation"),
        ({"formulation": "nested", "state_bounds": (-2, 2)}, "simultaneous"),
        ({"l1": -1}, "negative"),
        ({"mask": np.zeros((5, 5))}, "no connection"),
        ({"weight_bounds": (1, -1)}, "no room"),
        ({"weight_bounds": 3}, "pair"),
        ({"state_bounds": (1, 2)}, "initial state"),
        ({"initial_weights": np.ones((4, 4))}, "initial_weights"),
        ({"restarts": 0}, "restarts"),
    ],
)
def test_bad_input_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        track(**changes)
