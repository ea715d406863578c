"""Tune a PI controller from a log of the running loop, and check it on all the plants that fit.

The rule is Skogestad's SIMC. The margins are checked at every corner of the three intervals.
"""

import itertools
import warnings

import control
import numpy as np
from scipy.signal import lfilter

import tautnet

GAIN, LAG, DEAD, STEP = 0.8, 60.0, 20.0, 5.0  # of the plant, which the tuning does not know


def logged(samples):
    """Stands in for the historian: a sluggish PI loop with a wandering load."""
    rng = np.random.default_rng(0)
    setpoint = np.repeat([0, 2, -2, 2, 0, -2], samples // 6)
    level, valve = lfilter([0.05], [1, -0.98], rng.normal(size=samples)), np.zeros(samples)
    own, integral, late = 0.0, 0.0, int(DEAD / STEP) + 1
    for k in range(late, samples):
        own += (GAIN * valve[k - late] - own) * (1 - np.exp(-STEP / LAG))
        level[k] += own
        integral += 0.02 * (setpoint[k] - level[k])
        valve[k] = integral + 0.6 * (setpoint[k] - level[k])
    return tautnet.Record(u=valve, y=level, dt=STEP, inputs=["valve"], outputs=["level"])


def margins(controller, gain, lag, dead):
    """The gain margin and the phase margin in degrees. Sampling adds half a step of dead time."""
    plant = control.tf(gain, [lag, 1]) * control.tf(*control.pade(dead + STEP / 2, 5))
    return control.margin(controller * plant)[:2]


with warnings.catch_warnings(action="ignore"):  # that the record shows feedback
    model = tautnet.fit(logged(1800), tautnet.Process()).model
found = model.responses()["level"]["valve"]
figures = found.gain, found.lag, found.dead_time
print("Gain {}, lag {} s, dead time {} s".format(*figures))

gain, lag, dead = (figure.value for figure in figures)
proportional, reset = lag / (gain * (2 * dead + STEP)), min(lag, 8 * dead + 4 * STEP)
controller = proportional * control.tf([reset, 1], [reset, 0])
corners = itertools.product(*((figure.low, figure.high) for figure in figures))
least = np.min([margins(controller, *corner) for corner in corners], axis=0)
print(f"PI: {proportional:.2f} and {reset:.0f} s")
print(f"At worst a gain margin of {least[0]:.1f}, and a phase margin of {least[1]:.0f} degrees")

# The whole model closes the loop too, since it has no feedthrough.
plant = tautnet.to_control(tautnet.linearize(model))
loop = control.feedback(plant * control.ss(control.sample_system(controller, STEP)), 1)
level = control.step_response(loop, STEP * np.arange(200)).outputs
print(f"Overshoot: {level.max() - 1:.0%}")

assert np.all(least > [2, 45])
assert np.all(margins(controller, GAIN, LAG, DEAD) > least)
assert abs(level[-1] - 1) < 1e-3
