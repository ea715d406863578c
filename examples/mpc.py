"""Identify a plant from one record, then control it by model-predictive control through CasADi.

The plant is a mass on a spring that stiffens, under a load that nobody measures. The controller
sees only the noisy position, and plans from the state of the model's observer.
Needs the extra ``ipopt``.
"""

import casadi
import numpy as np
from scipy.integrate import solve_ivp

import tautnet

STEP, NOISE, MOST_FORCE = 0.1, 0.003, 2.0
HORIZON = 20
AVERAGING = 0.1  # the weight of the newest one-step error in their running mean

rng = np.random.default_rng(0)


class Plant:
    """Stands in for the real machine."""

    def __init__(self):
        self.state = np.zeros(2)

    def sample(self, force, load):
        """Measure the position, then hold the force for one step."""

        def rate(_, state):
            position, speed = state
            return [speed, force + load - 0.5 * speed - position - 2 * position**3]

        measured = self.state[0] + NOISE * rng.normal()
        self.state = solve_ivp(rate, (0, STEP), self.state, rtol=1e-8).y[:, -1]
        return measured


def identify():
    """The load wanders during the experiment, so the model learns what a disturbance is like."""
    forces = np.repeat(rng.uniform(-MOST_FORCE, MOST_FORCE, 100), 15)
    loads = np.cumsum(0.005 * rng.normal(size=len(forces)))
    record = tautnet.Record(u=forces, y=list(map(Plant().sample, forces, loads)), dt=STEP)
    network = tautnet.StateSpace(states=2, hidden=8)
    return tautnet.fit(record, network, focus="forecast", horizon=HORIZON, ensemble=1, seed=0).model


def lasting_error(model):
    """How far the position leaves the forecast, if a one-step error of 1 comes at every sample."""
    linear = tautnet.linearize(model, observer=True)
    later = [linear.C @ np.linalg.matrix_power(linear.A, k) @ linear.K for k in range(HORIZON - 1)]
    return np.cumsum([1.0, *np.ravel(later)])[None]


def controller(model, observe):
    """A function from (observer's state, its mean error, last force, set point) to the best forces.

    Under a lasting load, the observer's one-step error keeps a mean. The plan expects that error
    to go on, so a plant at rest is forecast to stay there, and no offset remains.
    """
    problem = casadi.Opti()
    start = problem.parameter(observe.size1_in("z"))
    bias, last, goal = (problem.parameter() for _ in range(3))
    forces = problem.variable(1, HORIZON)
    forecast = observe.mapaccum(HORIZON)(z=start, u=forces, y=np.nan)["predicted"]
    positions = forecast + bias * lasting_error(model)
    moves = casadi.diff(casadi.horzcat(last, forces), 1, 1)
    problem.minimize(casadi.sumsqr(positions - goal) + 0.02 * casadi.sumsqr(moves))
    problem.subject_to(problem.bounded(-MOST_FORCE, forces, MOST_FORCE))
    options = {"expand": True, "print_time": False, "error_on_fail": True}
    problem.solver("ipopt", options, {"print_level": 0, "sb": "yes"})
    return problem.to_function("plan", [start, bias, last, goal], [forces])


def main():
    model, plant = identify(), Plant()
    observe = tautnet.to_casadi(model, observer=True)
    plan, z = controller(model, observe), tautnet.initial_state(model, observer=True)
    force = bias = 0.0
    for goal, load in ((0.6, 0.0), (0.6, -0.5), (-0.4, -0.5)):
        positions = []
        for _ in range(160):
            force = float(plan(z, bias, force, goal)[0])
            positions.append(plant.sample(force, load))
            z, predicted = observe(z, force, positions[-1])
            bias += AVERAGING * (positions[-1] - predicted - bias)
        offset = np.mean(positions[-80:]) - goal
        print(f"set point {goal:+.1f}, load {load:+.1f}: mean offset {offset:+.4f} (noise {NOISE})")
        assert abs(offset) < NOISE


if __name__ == "__main__":
    main()
