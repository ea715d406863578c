"""The periodic runs of a clock on which its listeners are trained or checked.

Most are its orbits at constant inputs. A network that knew only those could swing far out while
the inputs change. So it is also trained on tours, in which one steps up and down again.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tautnet.arrays import Array
from tautnet.tracking.oscillators.clocks import Clock
from tautnet.tracking.oscillators.cycle import EVEN, LAP, Cycle
from tautnet.tracking.oscillators.family import Family

_SHARES = (0.125, 0.375, 0.625, 0.875)  # of a lap, after which each input's tours step up
_TOUR_ERROR = 0.1  # the RMS error aimed for on a tour, in standard deviations
_DWELL = 4.0  # the least time at a value, in which most of a step fades
_TICK = 0.02  # a step of rk4, in the slowest orbit's radians
_SENSED = 5.0  # makes the nearest point of an orbit one at the sensed inputs


@dataclass(frozen=True)
class Course:
    """A periodic run, whose phase is 0 where that of its cycle is.

    Attributes:
        speed: Its angular frequency.
        series: (harmonics, neurons) the Fourier coefficients of the clock's states.
        cycle: What the outputs should be, unless the course is only checked.
        inputs: Its constant inputs, or those at which a tour starts.
        laps: About how many orbits a tour takes, which is at least 2.
    """

    speed: float
    series: NDArray[np.complex128]
    cycle: Cycle | None
    inputs: Array
    laps: int = 1

    def states(self, points: int) -> Array:
        """(neurons, points)"""
        return np.fft.irfft(self.series.T, points, norm="forward")


def courses_of(clock: Clock, family: Family) -> list[Course]:
    """The orbit at each of the family's inputs, and then the tours."""
    orbits, aligned = [], []
    for k, u in enumerate(family.inputs):
        speed, series = clock.orbit(u)
        aligned.append(Course(speed, series, None, u).states(len(EVEN)))
        turn = np.exp(1j * family.shifts[k] * np.arange(len(series)))[:, None]
        cycle = family.cycles[k] if k < len(family.cycles) else None
        orbits.append(Course(speed, series * turn, cycle, u))
    if not family.inputs.shape[1]:
        return orbits
    tree, shapes = KDTree(_landmarks(np.hstack(aligned))), np.vstack(list(family.shapes))
    tours = []
    for column, share in product(family.inputs[: family.recorded].T, _SHARES):
        home, away = orbits[column.argmin()], orbits[column.argmax()]
        states = _tour(clock, home, away, share)
        speed, series = LAP / (len(states) * _TICK), np.fft.rfft(states, axis=0, norm="forward")
        laps = max(round(family.speeds.mean() / speed), 2)
        phases = np.arange(laps * len(EVEN) // 2) / (laps * len(EVEN) // 2)
        nearest = tree.query(_landmarks(states[(phases * len(states)).round().astype(int)].T))[1]
        cycle = Cycle(LAP * phases, shapes[nearest], np.full(shapes.shape[1], _TOUR_ERROR))
        tours.append(Course(speed, series, cycle, home.inputs, laps))
    return orbits + tours


def _tour(clock: Clock, home: Course, away: Course, share: float) -> Array:
    """The states (ticks, neurons) from one rise of the first neuron through 0 to a later one."""
    start = home.states(len(EVEN))[:, 0]
    stays = (home, share * LAP / home.speed), (away, _DWELL)
    for _ in range(4):  # each begins where the last ended, so they soon repeat
        runs = [start[None]]
        for course, time in (*stays, (home, _DWELL + 2 * LAP)):
            runs.append(clock.run(course.inputs, runs[-1][-1], _TICK, round(time / _TICK))[1:])
        states = np.vstack(runs)
        rises = np.flatnonzero((states[:-1, 0] < 0) & (states[1:, 0] >= 0))
        states = states[: rises[rises > len(states) - 2 * LAP / _TICK][0] + 2]
        start = states[-1]
    return np.asarray((states - np.linspace(0, states[-1] - states[0], len(states)))[:-1])


def _landmarks(states: Array) -> Array:
    """Coordinates (points, ...) in which to find the phase and inputs that a state is nearest."""
    return np.column_stack([states[0] / 3, states[1] + states[2], _SENSED * states[3:].T])
