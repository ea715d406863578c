import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.problem import rollout
from tautnet.trajectory.schemes import EULER, SCHEMES
from tautnet.trajectory.simultaneous.defects import Simultaneous
from tautnet.trajectory.solution import Guess, Settings
from tautnet.trajectory.sweeps import sweeper
from tautnet.trajectory.sweeps.elimination import Terms
from tests.numerics import NETWORKS, central_differences, random_problem
from tests.transcription import Transcription

DAMPING = 0.4  # of a free start
VARIANTS = {
    "free start": {"start_prior": (0.3, 0.7)},
    "fixed start": {"free_start": False},
}


def random_terms(rng, points, n):
    stiffness = rng.uniform(0, 1, (points, n)) * (rng.random((points, n)) < 0.5)
    return Terms(1.7, stiffness, rng.normal(size=(points, n)))


def dense_model(dense, z, terms):
    """H and g of the model ``d'H d + 2 g'd + constant`` over all unknowns."""

    def residuals(z):
        weighed = dense.defects(z) / np.sqrt(terms.variance * dense.steps)[:, None]
        return np.r_[dense.errors(z), weighed.ravel()]

    r, jacobian = residuals(z), central_differences(residuals, z)
    moves = central_differences(lambda z: dense.unpack(z)[1].ravel(), z)
    matrix = jacobian.T @ jacobian + (moves.T * terms.stiffness.ravel()) @ moves
    starts = moves.reshape(len(terms.offset), -1, len(z))[dense.firsts].reshape(-1, len(z))
    return (
        matrix + DAMPING * starts.T @ starts,
        jacobian.T @ r + moves.T @ (terms.stiffness * terms.offset).ravel(),
        r @ r + np.sum(terms.stiffness * terms.offset**2),
        residuals,
        moves,
    )


@pytest.mark.parametrize("piece", [4, 4096])
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("name", "scheme"),
    list(zip([*NETWORKS, "state-space"], [*SCHEMES, "hermite-simpson"], strict=True)),
)
def test_structured_step_equals_a_dense_solve(name, scheme, variant, piece, monkeypatch):
    monkeypatch.setattr(sweeper, "_PIECE", piece)
    network, rng = NETWORKS[name], np.random.default_rng(1)
    free = np.arange(network.size) % 5 != 1
    problem, point = random_problem(
        network, SCHEMES[scheme], (5, 11), free=free, **VARIANTS[variant]
    )
    dense = Transcription(problem, point.weights, rng.normal(size=(16, network.states)))
    weights, states = dense.unpack(dense.z0)
    terms, p = random_terms(rng, 16, network.states), free.sum()
    matrix, gradient, constant, residuals, moves = dense_model(dense, dense.z0, terms)

    bordered_matrix = np.block([[constant, gradient], [gradient[:, None], matrix]])
    across = bordered_matrix[1 + p :]
    schur = bordered_matrix - across.T @ np.linalg.solve(matrix[p:, p:], across)
    structured = Simultaneous(problem, Guess(weights, np.split(states, [5])), Settings())
    structured.damp(2 * DAMPING)
    assert_allclose(structured.reduce(weights, states, terms), schur[: 1 + p, : 1 + p], atol=2e-6)

    step = np.r_[np.zeros(p), -np.linalg.solve(matrix[p:, p:], gradient[p:])]
    found, costates = structured.smooth(weights, states, terms)
    assert_allclose(found.ravel(), moves @ step, atol=1e-6)
    after = dense.defects(dense.z0) + central_differences(dense.defects, dense.z0) @ step
    slack = -costates[dense.leaving] * terms.variance * dense.steps[:, None]
    assert_allclose(slack, after, atol=1e-6)

    misfit, roughness, squares, largest = sweeper.Sweeper(problem).measure(weights, states)
    defects, r = dense.defects(dense.z0), residuals(dense.z0)
    assert (squares, largest) == pytest.approx((np.sum(defects**2), np.abs(defects).max()))
    prior = problem.start_prior[1] * (states[[0, 5]] - problem.start_prior[0]) ** 2
    assert misfit + prior.sum() + roughness / terms.variance == pytest.approx(r @ r)


def test_nothing_cancels_with_stiff_defects_and_threads_change_no_digit():
    network = NETWORKS["state-space"]
    problem, point = random_problem(network, EULER, (9000, 1, 300), free_start=False)
    guess = Guess(point.weights, rollout(problem, point).states)
    one, two = (
        Simultaneous(problem, guess, Settings(jobs=jobs)).reduce(
            point.weights, np.vstack(guess.states), Terms(1e-30)
        )
        for jobs in (1, 2)
    )
    nested = Nested(problem, point)
    assert_allclose(2 * one[1:, 1:], nested.linearize(nested.x0).matrix, rtol=1e-9, atol=1e-8)
    assert_array_equal(one, two)
