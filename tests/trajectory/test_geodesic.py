import numpy as np
from numpy.testing import assert_allclose

from tautnet.trajectory.nested.geodesic import Accelerated
from tautnet.trajectory.nested.shooting import Nested
from tautnet.trajectory.schemes import EULER
from tests.numerics import NETWORKS, central_differences, random_problem


def test_the_correction_answers_the_residuals_second_derivative():
    problem, point = random_problem(NETWORKS["state-space"], EULER, lengths=(40,))
    plain, segment, damping = Nested(problem, point), problem.segments[0], 300.0
    x = plain.x0

    def residuals(z):
        return (segment.emphasis * (plain.replay(z).outputs[0] - segment.targets)).ravel()

    jacobian = central_differences(residuals, x)
    matrix = jacobian.T @ jacobian + damping / 2 * np.eye(len(x))
    velocity = -np.linalg.solve(matrix, jacobian.T @ residuals(x))
    near = [residuals(x + side * 0.01 * velocity) for side in (-1, 0, 1)]
    second = (near[0] - 2 * near[1] + near[2]) / 0.01**2
    expected = -np.linalg.solve(matrix, jacobian.T @ second / 2)
    step, _ = Accelerated(problem, point).linearize(x).step(damping)
    assert_allclose(step - velocity, expected, atol=0.05 * np.abs(expected).max())
