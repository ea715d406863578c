import signal
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("casadi")

from benchmarks.circle import Circle
from tautnet.networks.ctrnn import CTRNNetwork
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import sampled_segment
from tautnet.trajectory.ipopt import solver as ipopt
from tautnet.trajectory.ipopt.program import NonlinearProgram, casadi
from tautnet.trajectory.ipopt.solver import Ipopt
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import Problem, rollout
from tautnet.trajectory.schemes import RK4, SCHEMES
from tautnet.trajectory.solution import Guess
from tests.transcription import Transcription

CIRCLE = Circle("S", 0.1)


def random_case(network, scheme, **terms):
    """Two uneven segments, and a guess whose states are a free run."""
    rng = np.random.default_rng(0)
    segments = tuple(
        sampled_segment(
            scheme,
            rng.uniform(0.02, 0.06, m - 1),
            rng.normal(size=(m, network.inputs)),
            rng.normal(size=(m, network.outputs)),
            "linear",
        )
        for m in (12, 7)
    )
    problem = Problem(network, scheme, segments, **terms)
    guess = Guess(0.5 * rng.normal(size=network.size), rng.normal(size=(2, 1, network.states)))
    return problem, replace(guess, states=rollout(problem, guess.point).states)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
@pytest.mark.parametrize("network", [CTRNNetwork(3, 1, 2), StateSpaceNetwork(2, 2, 1, 3, 2)])
def test_the_program_agrees_with_the_replay_and_the_dense_defects(network, scheme, nested):
    every = np.arange(network.size)
    terms = {"decay": 0.3, "l1": 0.2 * (every % 2), "free": every % 3 > 0, "start_prior": (1, 0.5)}
    problem, guess = random_case(network, scheme, **terms)
    problem = problem.explicit() if nested else problem
    program = NonlinearProgram(problem, guess.weights, nested)
    x, f, g = (program.expressions[name] for name in "xfg")
    objective, defects = casadi.Function("f", [x], [f, g])(program.arguments(guess)["x0"])
    assert float(objective) == pytest.approx(rollout(problem, guess.point).objective, rel=1e-12)
    dense = Transcription(problem, guess.weights, np.vstack(guess.states))
    expected = [] if nested else dense.defects(dense.z0).ravel()
    np.testing.assert_allclose(defects.full().ravel(), expected, atol=1e-13)


@pytest.mark.parametrize("hessian", ipopt.HESSIANS)
@pytest.mark.parametrize("formulation", ["simultaneous", "nested"])
def test_it_ends_where_the_adjoint_gradient_vanishes(formulation, hessian):
    network = StateSpaceNetwork(2, 1, 1, 1)
    problem, guess = random_case(network, RK4, decay=0.5, start_prior=(0.0, 0.5))
    solution = Ipopt(problem, guess.weights, formulation=formulation, hessian=hessian).solve(guess)
    nested = Nested(problem, solution.point)
    assert solution.status.converged
    assert np.abs(nested.gradient(nested.x0)).max() < 1e-5
    assert solution.objective < rollout(problem, guess.point).objective


def test_the_circle_has_the_papers_sizes():
    assert CIRCLE.ipopt().variables == 465
    assert CIRCLE.ipopt(formulation="nested", hessian="limited-memory").variables == 50


def test_a_warm_start_at_a_solution_has_little_to_do():
    problem, guess = random_case(
        StateSpaceNetwork(2, 1, 1, 1),
        RK4,
        decay=0.1,
        l1=0.05,
        start_prior=(0.0, 0.5),
        weight_bounds=(-0.4, 0.4),
    )
    first = Ipopt(problem, guess.weights, exact_zeros=True).solve(guess)
    again = Ipopt(problem, guess.weights, warm=True).solve(first.last)
    assert len(again.history) <= 3 < len(first.history)
    assert again.objective == pytest.approx(first.objective, rel=1e-6)
    at_limit = np.abs(first.point.weights) > 0.4 - 1e-6
    assert at_limit.any()
    assert (first.point.weights == 0).any()
    assert (np.sign(first.multipliers.weights) == np.sign(first.point.weights))[at_limit].all()


def test_ctrl_c_returns_the_iterate_and_the_set_up_survives(monkeypatch):
    solver, guess, calls = CIRCLE.ipopt(max_iter=8), CIRCLE.guess(0), []

    def press(*arguments):
        calls.append(None)
        if len(calls) == 4:
            signal.raise_signal(signal.SIGINT)
        return rollout(*arguments)

    monkeypatch.setattr(ipopt, "rollout", press)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        solution = solver.solve(guess, stop_at=1e-12)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert (solution.status.reason, len(solution.history)) == ("interrupted", 3)
    assert solution.objective == pytest.approx(solution.history[-1].replayed)
    assert solver.solve(guess).status.reason == "iteration_limit"


def test_an_options_file_in_the_working_folder_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "ipopt.opt").write_text("max_iter 1\noutput_file log.txt\n")
    monkeypatch.chdir(tmp_path)
    assert len(CIRCLE.ipopt(max_iter=3).solve(CIRCLE.guess(0)).history) == 3
    assert not (tmp_path / "log.txt").exists()


def test_failures_are_not_reported_as_success():
    problem, guess = random_case(StateSpaceNetwork(2, 1, 1), RK4)
    wild = replace(guess, weights=1e200 * guess.weights)
    diverged = Ipopt(problem, wild.weights, formulation="nested").solve(wild)
    assert (diverged.status.reason, diverged.objective) == ("diverged", np.inf)
    boxed = replace(problem, free=np.arange(len(guess.weights)) > 7, state_bounds=(5.0, 5.001))
    assert Ipopt(boxed, guess.weights).solve(guess).status.reason == "stalled"
