"""The circle of Thore's paper (ESANN 2014), as the benchmarks of both solvers set it up."""

from dataclasses import dataclass

import numpy as np

import tautnet
from tautnet.tracking.paths.path import describe_path
from tautnet.trajectory.schemes import EULER

NETWORK = tautnet.CTRNN(neurons=5, outputs=[3, 4], bias=[1, 0, 0, 0, 0])
WINDOWS = {"S": (5.0, 8.2), "L": (13.2, 16.4)}
L1 = 1e-7
GOOD = 1e-5  # a replayed objective below this counts as solved
LOOSE = (-100.0, 100.0)  # the paper bounds weights and states loosely, but gives no values


def target(t):
    return np.column_stack([np.sin(5 * np.pi * t / 8), np.cos(5 * np.pi * t / 8)])


def initial_parts(start):
    """w+ and w- of a numbered start, each (5, 5) and uniform on (0, 1)."""
    return np.random.default_rng(start).random((2, 5, 5))


@dataclass(frozen=True)
class Circle:
    """One case, such as ``Circle("S", 0.1)``. Ipopt gets the paper's loose bounds."""

    window: str
    step: float

    def problem(self, bounded=False):
        return self._path(bounded).problem(EULER, self.step)

    def guess(self, start):
        plus, minus = initial_parts(start)
        return self._path().guess(self.problem(), plus - minus)

    def ipopt(self, **settings):
        """Ipopt, set up for this case. Keep it for all starts."""
        from tautnet.trajectory.ipopt.solver import Ipopt

        return Ipopt(self.problem(bounded=True), self.guess(0).weights, **settings)

    def overlap(self, start):
        """The ``overlap`` for ``Ipopt.solve`` that starts it at w+ and w- themselves."""
        common = initial_parts(start).min(axis=0).ravel()
        return np.pad(common, (0, self._path().network.size - common.size))

    def _path(self, bounded=False):
        limits = LOOSE if bounded else None
        window = WINDOWS[self.window]
        return describe_path(
            NETWORK, target, window, l1=L1, weight_bounds=limits, state_bounds=limits
        )
