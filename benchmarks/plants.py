"""Simulated plants of many kinds, and families of troubled records whose truth is known.

A plant maps an input (samples,) to a noise-free output. A family maps a seed to a ``Case``.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import signal

import tautnet

LEAD_IN = 200  # samples dropped, so that no record starts at rest


def _filter(rng, order):
    """A random stable filter of unit gain on white noise, with no feedthrough."""
    pairs = rng.uniform(0.7, 0.95, order // 2) * np.exp(1j * rng.uniform(0.1, 0.8, order // 2))
    a = np.poly([*pairs, *pairs.conj(), *rng.uniform(0.6, 0.95, order % 2)]).real
    b = np.r_[0.0, 1.0, 0.5 * rng.normal(size=order - 1)]
    b /= np.linalg.norm(signal.lfilter(b, a, signal.unit_impulse(500)))
    return lambda u: signal.lfilter(b, a, u)


def _stepped(rate, states, output=lambda x: x[0], step=0.2, substeps=8):
    def run(u):
        x, y, h = np.zeros(states), np.empty(len(u)), step / substeps
        for k, held in enumerate(u):
            y[k] = output(x)
            for _ in range(substeps):
                x = x + h * rate(x + h / 2 * rate(x, held), held)
        return y

    return run


def linear(rng):
    return _filter(rng, rng.integers(1, 5))


def wiener(rng):
    inner = _filter(rng, rng.integers(2, 4))
    shapes = [np.tanh, lambda v: np.clip(v, -1, 1.5), lambda v: v + 0.2 * v**2]
    shape = shapes[rng.integers(len(shapes))]
    return lambda u: shape(0.7 * inner(u))


def hammerstein(rng):
    outer = _filter(rng, rng.integers(2, 4))
    shapes = [lambda v: v - np.clip(v, -0.4, 0.4), lambda v: np.clip(v, -0.8, 0.8), np.abs]
    shape = shapes[rng.integers(len(shapes))]
    return lambda u: outer(shape(u))


def oscillating(rng):
    damping, cubic = rng.uniform(0.1, 0.4), rng.uniform(0.1, 0.5)
    return _stepped(
        lambda x, u: np.array([x[1], u / 2 - damping * x[1] - x[0] - cubic * x[0] ** 3]), 2
    )


def delayed(rng):
    inner, delay = _filter(rng, rng.integers(1, 3)), rng.integers(5, 25)
    return lambda u: inner(np.r_[np.zeros(delay), np.tanh(u[:-delay])])


def integrating(rng):
    drag = rng.uniform(0.2, 1.0)
    return _stepped(lambda x, u: np.array([x[1], u - x[1] - drag * x[1] * abs(x[1])]), 2)


def overflowing(rng):
    """Two tanks in a row, each of which can fill up."""
    outflow = rng.uniform(0.22, 0.28)

    def rate(x, u):
        upper, lower = outflow * np.sqrt(np.maximum(x, 0))
        change = np.array([0.25 * max(1 + 0.6 * u, 0) - upper, upper - lower])
        return np.where(x > 1.6, np.minimum(change, 0), change)

    return _stepped(rate, 2, lambda x: x[1], step=1.0)


KINDS = (linear, wiener, hammerstein, oscillating, delayed, integrating, overflowing)


def excitation(rng, samples, stepwise):
    """Random steps, or smooth noise; of about unit variance."""
    if stepwise:
        return np.repeat(rng.uniform(-1.7, 1.7, samples), rng.integers(2, 20, samples))[:samples]
    return signal.lfilter([0.6], [1, -0.8], rng.normal(size=samples))


def records(kind, seed, samples, noise, clean=False):
    """A training record and a new one, which may be ``clean``. Noise is a part of the spread."""
    rng = np.random.default_rng(seed)
    plant, stepwise = kind(rng), rng.random() < 0.5
    inputs = [excitation(rng, length + LEAD_IN, stepwise) for length in (samples, 1000)]
    outputs = [plant(u)[LEAD_IN:] for u in inputs]
    levels = noise * outputs[0].std() * np.array([1, not clean])
    return [
        tautnet.Record(u=u[LEAD_IN:], y=y + level * rng.normal(size=len(y)), dt=1.0)
        for u, y, level in zip(inputs, outputs, levels, strict=True)
    ]


@dataclass(frozen=True)
class Case:
    """A record to train on, and what a model of it is judged by.

    Attributes:
        train: The troubled record.
        new: Another record, disturbed and controlled alike, from a sound sensor, or None.
        truth: An open-loop record with no noise. None for an unstable plant.
        gain: A linear plant's static gain.
        shocks: The white noise behind the disturbance in ``new``.
        response: The plant's response to one shock.
        sound: The training record as a sound sensor would have given it.
    """

    train: tautnet.Record
    new: tautnet.Record | None
    truth: tautnet.Record | None
    gain: float | None = None
    shocks: np.ndarray | None = None
    response: np.ndarray | None = None
    sound: tautnet.Record | None = None

    def true_forecast_error(self, horizon, warmup):
        """The RMS error of the true model's forecasts of ``new``."""
        errors = signal.lfilter(self.response[:horizon], 1, self.shocks)
        return float(np.sqrt(np.mean(errors[warmup:] ** 2)))


def _record(u, y):
    return tautnet.Record(u=u[LEAD_IN:], y=y[LEAD_IN:], dt=1.0)


def _open_loop(rng, samples, level, colour=((1,), (1,)), kinds=(linear, wiener, hammerstein)):
    """White noise of ``level`` times the output's spread passes the filter ``colour``."""
    plant, stepwise = kinds[rng.integers(len(kinds))](rng), rng.random() < 0.5
    inputs = [excitation(rng, length + LEAD_IN, stepwise) for length in (samples, 1000)]
    outputs = [plant(u) for u in inputs]
    shocks = [level * outputs[0].std() * rng.normal(size=len(u)) for u in inputs]
    train, new = (
        _record(u, y + signal.lfilter(*colour, e))
        for u, y, e in zip(inputs, outputs, shocks, strict=True)
    )
    response = signal.lfilter(*colour, signal.unit_impulse(LEAD_IN))
    return Case(train, new, _record(inputs[1], outputs[1]), None, shocks[1][LEAD_IN:], response)


def _closed_loop(rng, plant, controller, colour, level):
    """y = b/a u + c/(a d) e and u = p/q (r - y), for (b, a), (p, q) and (c, d) as given."""
    (b, a), (p, q), (c, d), times = plant, controller, colour, np.convolve
    loop = _loop(plant, controller)

    def logged(samples):
        setpoint = excitation(rng, samples + LEAD_IN, stepwise=True)
        e = level * rng.normal(size=len(setpoint))
        y = signal.lfilter(times(b, p), loop, setpoint)
        y += signal.lfilter(times(c, q), times(d, loop), e)
        return _record(signal.lfilter(p, q, setpoint - y), y), e[LEAD_IN:]

    (train, _), (new, shocks) = logged(rng.choice([500, 1000])), logged(1000)
    response = signal.lfilter(c, times(a, d), signal.unit_impulse(LEAD_IN))
    return Case(train, new, None, b.sum() / a.sum(), shocks, response)


def _loop(plant, controller):
    """The closed loop's characteristic polynomial."""
    return np.polynomial.polynomial.polyadd(*map(np.convolve, plant, controller))


def _controller(rng, plant, shape, gains):
    """One of the gains that give the loop well-damped poles, or else the best of them."""
    p, q = map(np.array, shape)
    radii = np.array([np.abs(np.roots(_loop(plant, (k * p, q)))).max() for k in gains])
    return rng.choice(gains[radii <= max(radii.min(), 0.95)]) * p, q


def clean(seed):
    """Open loop and white noise, which should draw no warning."""
    rng = np.random.default_rng(seed)
    kinds = [kind for kind in KINDS if kind is not integrating]
    return _open_loop(
        rng, rng.choice([300, 500, 1000]), rng.choice([0.003, 0.03, 0.2]), kinds=kinds
    )


def short(seed):
    """100 to 300 samples."""
    rng = np.random.default_rng(seed)
    return _open_loop(rng, rng.integers(100, 301), rng.choice([0.03, 0.1]))


def coloured(seed):
    """A slow disturbance of 20% to 50% of the output's spread."""
    rng = np.random.default_rng(seed)
    pole = rng.uniform(0.85, 0.98)
    level = rng.uniform(0.2, 0.5) * np.sqrt(1 - pole**2)
    return _open_loop(rng, rng.choice([400, 1000]), level, ([1], [1, -pole]))


def drifting(seed):
    """A random walk under white noise. Over the record it moves by about the output's spread."""
    rng = np.random.default_rng(seed)
    samples, memory = rng.choice([400, 1000]), rng.uniform(0, 0.7)
    level = rng.uniform(0.5, 1.5) / np.sqrt(samples) / (1 - memory)
    return _open_loop(rng, samples, level, ([1, -memory], [1, -1]))


def feedback(seed):
    """One or two lags under P or PI control, with a coloured load disturbance."""
    rng = np.random.default_rng(seed)
    a = np.poly([rng.uniform(0.8, 0.93), *rng.uniform(0.3, 0.7, rng.integers(2))])
    gain = rng.uniform(0.5, 3)
    plant = np.array([0, gain * a.sum()]), a
    shape = ([1.0], [1.0]) if rng.random() < 0.5 else ([1, -0.85], [1, -1])
    controller = _controller(rng, plant, shape, np.linspace(1, 4, 13) / gain)
    case = _closed_loop(rng, plant, controller, ([1], [1, -0.9]), rng.uniform(0.1, 0.3) * a.sum())
    u = excitation(rng, 1000 + LEAD_IN, stepwise=True) / gain
    return replace(case, truth=_record(u, signal.lfilter(*plant, u)))


def regulated(seed):
    """A lag under P or PI control, whose setpoint moves 4 to 20 times.

    The controller may act a sample late, the plant may have a dead time or a soft valve, and the
    sensor may be precise or noisy.
    """
    rng = np.random.default_rng(seed)
    gain, lag = rng.choice([-1, 1]) * rng.uniform(0.5, 3), rng.uniform(5, 20)
    dead, late = rng.choice([0, rng.integers(1, 8)]), rng.integers(2)
    bend, noise, samples = rng.choice([0, 0.5]), rng.choice([0.002, 0.05]), rng.choice([1000, 3000])
    strength = rng.uniform(0.5, 1) * min(0.5 * lag / (dead + late + 1), 3) / gain
    reset, pole, moves = rng.choice([0, 1 / lag]), np.exp(-1 / lag), rng.integers(4, 21)

    def valve(u):
        return (1 - bend) * gain * u + bend * 2 * np.tanh(gain * u / 2)

    levels = rng.uniform(0.3, 1, moves + 1) * (-1) ** np.arange(moves + 1)
    setpoint = levels[np.arange(-LEAD_IN, samples).clip(0) * (moves + 1) // samples]
    load, shocks = rng.normal(size=(2, len(setpoint)))
    y = signal.lfilter([0.02], [1, -rng.uniform(0.9, 0.98)], load) + noise * shocks
    u, x, integral = np.zeros(len(y)), 0.0, 0.0
    for k in range(dead + late, len(y)):
        y[k] += x
        integral += reset * (error := setpoint[k] - y[k - late])
        u[k] = strength * (error + integral)
        x = pole * x + (1 - pole) * valve(u[k - dead])
    train = _record(u, y)
    slope = np.diff(valve(train.u.mean() + np.array([0, 1e-6])))[0] / 1e-6
    u = train.u.mean() + train.u.std() * excitation(rng, 1000 + LEAD_IN, stepwise=True)
    truth = _record(u, signal.lfilter([0] * (dead + 1) + [1 - pole], [1, -pole], valve(u)))
    return Case(train, None, truth, slope)


def process_path(gain, lag, dead):
    """The filter (b, a) that gives a lag's exact response to a held input."""
    pole, late = np.exp(-1 / lag), np.exp(-(1 - dead % 1) / lag)
    return gain * np.r_[np.zeros(int(dead) + 1), 1 - late, late - pole], np.array([1, -pole])


def process_record(seed, controlled):
    """A record of a lag with a dead time, perhaps under PI control, and its (gain, lag, dead time).

    The disturbance is anything from white noise to a random walk.
    """
    rng = np.random.default_rng(seed)
    gain, lag, samples = rng.uniform(0.5, 3), rng.uniform(3, 30), rng.choice([500, 1000, 2000])
    dead = rng.choice([0, rng.integers(1, 10), rng.uniform(0, 10)])
    load, shocks, levels = rng.normal(size=(3, samples + LEAD_IN))
    v = signal.lfilter([rng.choice([0.003, 0.03])], [1, -rng.choice([0, 0.9, 0.98, 1])], load)
    v += rng.choice([0.003, 0.05]) * shocks
    u = np.repeat(0.6 * levels, rng.integers(20, 150, len(v)))[: len(v)]
    plant = process_path(gain, lag, dead)
    if controlled:
        p, q = min(0.4 * lag / (dead + 1), 3) / gain * np.array([1 + 1 / lag, -1]), [1, -1]
        u = signal.lfilter(np.convolve(p, plant[1]), _loop(plant, (p, q)), u - v)
    return _record(u, signal.lfilter(*plant, u) + v), (gain, lag, dead)


def unstable(seed):
    """A pole of 1.02 to 1.12, and perhaps a lag, under P control."""
    rng = np.random.default_rng(seed)
    a = np.poly([rng.uniform(1.02, 1.12), *rng.uniform(0.2, 0.6, rng.integers(2))])
    plant = np.array([0, 0.1]), a
    controller = _controller(rng, plant, ([1.0], [1.0]), np.linspace(1, 5, 17))
    colour = [1, -rng.uniform(0, 0.6)], [1]
    return _closed_loop(rng, plant, controller, colour, rng.choice([0.005, 0.03]))


def spiked(seed):
    """1% of the outputs are off by 1 to 20 times their spread."""
    rng = np.random.default_rng(seed)
    case = _open_loop(rng, rng.choice([400, 1000]), rng.choice([0.01, 0.05]))
    y = case.train.y[:, 0].copy()
    rows = rng.choice(len(y), len(y) // 100, replace=False)
    y[rows] += y.std() * rng.choice([-1, 1], len(rows)) * 20 ** rng.random(len(rows))
    return replace(case, train=tautnet.Record(u=case.train.u, y=y, dt=1.0), sound=case.train)


def slow_sensor(seed):
    """The logger repeats each measurement for 3 to 10 rows."""
    rng = np.random.default_rng(seed)
    case, rows = _open_loop(rng, 1000, 0.02), rng.integers(3, 11)
    y = case.train.y[np.arange(len(case.train)) // rows * rows]
    return replace(case, train=tautnet.Record(u=case.train.u, y=y, dt=1.0), sound=case.train)


FAMILIES = (clean, short, coloured, drifting, feedback, regulated, unstable, spiked, slow_sensor)
