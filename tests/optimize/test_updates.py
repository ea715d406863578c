from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tautnet import InputError
from tautnet.optimize import updates
from tautnet.optimize.updates import SecantPair, hartley_transform, make_rule

# The directions after two fixed steps on a tridiagonal quadratic, by dense algebra.
DIRECTIONS = {
    ("oss", True): [
        [-1.041659871414, 0.936887548035, -1.500867338285, -1.902494577903, 0.582452404542],
        [-0.707595051439, 0.815139876051, -2.107827325289, 1.727738335096, -1.896247028559],
    ],
    ("ln", True): [
        [-0.352370448083, 0.495210022812, -0.760275940331, -0.212724237204, -0.055535044165],
        [-0.254480381084, 0.181448981077, -0.426436640043, -0.185910662769, -0.100472554226],
    ],
    ("gb1", True): [
        [-0.619937984405, 0.666659871414, -1.047757815237, -0.868657248370, 0.192118153573],
        [-0.244402448545, 0.155002172100, -0.584786477009, 0.402570245065, -0.563619729945],
    ],
    ("gb2", True): [
        [-0.619937984405, 0.666659871414, -1.047757815237, -0.868657248370, 0.192118153573],
        [-0.251211491019, 0.158633302894, -0.602173127421, 0.418534502299, -0.583397315879],
    ],
    ("hartley", True): [
        [-0.619937984405, 0.666659871414, -1.047757815237, -0.868657248370, 0.192118153573],
        [-0.342159593271, 0.047470435477, -0.513762436021, 0.255009342770, -0.575151021978],
    ],
    ("hartley", False): [
        [-0.284978702800, 0.484143950624, -1.130198732510, -0.583456657360, -0.313432677978],
        [-0.260406170803, 0.143561425249, -0.362410222054, -0.008933166947, 0.050689952289],
    ],
    ("diagonal", True): [
        [-0.619937984405, 0.666659871414, -1.047757815237, -0.868657248370, 0.192118153573],
        [-0.313487066997, 0.179786699216, -0.522929358262, 0.364205576878, -0.617873216830],
    ],
}
SIZES = st.sampled_from([1, 2, 3, 4, 5, 7, 12, 13, 16, 31, 97])


def steps(rule, hessian, x, lengths):
    """Follow a rule on x'Ax/2 with fixed step lengths, and yield each step and new direction."""
    g = hessian @ x
    rule.restart(g)
    d = -g
    for length in lengths:
        s = length * d
        y = hessian @ s
        g = g + y
        step = SecantPair(length, s, y, g, y @ s, y @ y / (y @ s))
        d = rule.direction(step)
        yield step, d


def bfgs(matrix, step):
    moved = matrix @ step.s
    return matrix + np.outer(step.y, step.y) / step.ys - np.outer(moved, moved) / (step.s @ moved)


def hartley_matrix(n):
    angles = 2 * np.pi * np.outer(range(n), range(n)) / n
    return (np.cos(angles) + np.sin(angles)) / np.sqrt(n)


def nearest(method, previous, step):
    """The matrix L that a method's definition asks for, given the previous B."""
    n = len(previous)
    if method in ("oss", "ln"):
        return np.eye(n) * (step.p if method == "ln" else 1)
    if method == "gb1" or n == 1:
        return np.eye(n) * np.trace(previous) / n
    if method == "gb2":
        # The update of alpha I is affine in alpha, so the nearest one is a projection.
        slope = bfgs(2 * np.eye(n), step) - bfgs(np.eye(n), step)
        gap = bfgs(previous, step) - bfgs(np.eye(n), step)
        return np.eye(n) * (1 + np.sum(slope * gap) / np.sum(slope * slope))
    basis = hartley_matrix(n) if method == "hartley" else np.eye(n)
    return basis @ np.diag(np.diag(basis @ previous @ basis)) @ basis


@pytest.mark.parametrize(("method", "secant"), DIRECTIONS)
def test_directions_match_the_recorded_vectors(method, secant):
    hessian = np.diag([2.0, 3, 4, 5, 6]) - np.eye(5, k=1) - np.eye(5, k=-1)
    x = np.array([1, -1, 2, 0, 0.5])
    found = [d for _, d in steps(make_rule(method, 2.0, secant), hessian, x, [0.125, 0.5])]
    np.testing.assert_allclose(found, DIRECTIONS[method, secant], atol=1e-12, rtol=0)


@pytest.mark.parametrize(("method", "secant"), DIRECTIONS)
@given(n=SIZES, seed=st.integers(0, 1000), alpha0=st.sampled_from([1.0, "p", "auto"]))
def test_directions_match_dense_algebra(method, secant, n, seed, alpha0):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(n, n))
    hessian = root @ root.T / n + np.eye(n)
    rule, matrix = make_rule(method, alpha0, secant), None
    for step, d in steps(rule, hessian, rng.normal(size=n), rng.uniform(0.1, 0.6, 5)):
        if matrix is None:
            matrix = np.eye(n) * {"p": step.p, "auto": step.p / 100}.get(alpha0, alpha0)
        matrix = bfgs(nearest(method, matrix, step), step)
        expected = np.linalg.solve(matrix if secant else nearest(method, matrix, step), -step.g)
        np.testing.assert_allclose(d, expected, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("n", [2, 7, 31])
def test_lbfgs_corrects_its_diagonal_for_the_latest_steps(n, monkeypatch):
    monkeypatch.setattr(updates, "MOST_PAIRS", 3)
    rng = np.random.default_rng(n)
    root = rng.normal(size=(n, n))
    hessian, lengths = root @ root.T / n + np.eye(n), rng.uniform(0.1, 0.6, 7)
    diagonal, seen = np.eye(n), []
    for step, d in steps(make_rule("lbfgs"), hessian, rng.normal(size=n), lengths):
        seen.append(step)
        diagonal *= step.y @ np.linalg.solve(diagonal, step.y) / step.ys
        diagonal = np.diag(np.diag(bfgs(diagonal, step)))
        np.testing.assert_allclose(d, np.linalg.solve(reduce(bfgs, seen[-3:], diagonal), -step.g))


@given(SIZES)
def test_hartley_transform_matches_its_matrix(n):
    x = np.random.default_rng(n).normal(size=n)
    np.testing.assert_allclose(hartley_transform(x), hartley_matrix(n) @ x, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bfgs"], "one of oss"),
        (["gb2", -1.0], "alpha0"),
        (["gb2", "q"], "alpha0"),
        (["ln", 1.0, False], "non-secant"),
    ],
)
def test_bad_choices_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        make_rule(*arguments)
