"""Finding a process model: a grid for the dead times and lags, and then the form by BIC."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from tautnet.identify.dataset import KEPT, Dataset
from tautnet.identify.linear.arx import thinned_windows
from tautnet.identify.process import form
from tautnet.identify.process.errors import Errors, Fitted
from tautnet.identify.process.form import C1, C2, D1, D2, DEAD, GAIN, LAG, SECOND, Paths, place
from tautnet.identify.regression import least_squares

_LAGS, _MOST_ROWS = 8, 20000
_MOST_DEAD = 1000
# A path must gain this much in twice the likelihood, which the best of a grid seldom does by luck.
_EVIDENCE = 20.0
# A lag or a disturbance may never come back if it is slower than this part of the longest run.
_SLOW = 1 / 8


def errors_of(data: Dataset, output: int, paths: Paths) -> Errors:
    """On the samples that are not held out."""
    runs = []
    for run in data.runs:
        y = np.where(run.parts == KEPT, run.y[:, output], np.nan)
        segment, _ = data.timing.segment(run.t, run.u, y[:, None])
        runs.append((segment.inputs, np.where(segment.weighting, segment.targets, np.nan)[:, 0]))
    return Errors(runs, int(paths.wholes.max()) + 2, data.drifts)


def process_model(data: Dataset, integrates: bool | None) -> form.ProcessModel:
    """The record decides whether a path ``integrates``, unless that is given."""
    found = []
    for output in range(data.outputs):
        guess = _guess(data, output)
        errors = errors_of(data, output, guess)
        for path in range(data.inputs if integrates else 0):
            guess = _integrating(guess, path)
        found.append(_chosen(errors, errors.fitted(guess), integrates is None and not data.drifts))
    return form.ProcessModel(tuple(found), data.timing.step)


def refined(model: form.ProcessModel, data: Dataset) -> form.ProcessModel:
    """The same form on these data, which may be sampled faster."""
    stride, found = model.step / data.timing.step, []
    for output, paths in enumerate(model.outputs):
        values = np.array(paths.values)
        each = values[form.FIRST_PATH :].reshape(-1, form.EACH)
        each[:, LAG] += math.log(stride)
        each[paths.second, SECOND] += math.log(stride)
        each[list(paths.integrates), GAIN] /= stride
        each[:, DEAD], values[form.RAMP] = each[:, DEAD] * stride, values[form.RAMP] / stride
        paths = paths.at(values)
        found.append(errors_of(data, output, paths).fitted(paths).paths)
    return form.ProcessModel(tuple(found), data.timing.step)


def _guess(data: Dataset, output: int) -> Paths:
    """For one input after another, the best lag and whole dead time of a grid.

    The signals are first whitened by a long ARX model's poles, or feedback would bias the choice.
    """
    m, runs = data.inputs, [(u, y[:, [output]], usable) for u, y, usable in data.sampled(())]
    duration = max(len(y) for _, y, _ in runs)
    lags = min(_LAGS, duration // (4 * m + 4))
    rows = thinned_windows(runs, lags, _MOST_ROWS)
    past = np.c_[rows[:, 1:].reshape(len(rows), -1), np.ones(len(rows))]
    poles = np.r_[1.0, -least_squares(past, rows[:, 0, m])[m :: m + 1]]
    white = np.vstack(
        [
            np.column_stack([np.convolve(one, poles, "valid") for one in np.c_[u, y].T])
            for u, y, _ in runs
            if len(y) > lags
        ]
    )[:_MOST_ROWS]
    white, count, most = white - white.mean(axis=0), len(white), min(duration // 5, _MOST_DEAD)
    size = fft.next_fast_len(2 * count, True)
    grid = 0.5 * 2.5 ** np.arange(1 + int(math.log(duration, 2.5)))
    a, late = np.exp(-1 / grid)[:, None], np.exp(-2j * np.pi * fft.rfftfreq(size))
    lagged = (1 - a) * late / (1 - a * late)
    left, parts, each = white[:, m], np.zeros((m, count)), np.zeros((m, form.EACH))
    shown = np.zeros(m, dtype=bool)
    for i in [*range(m)] * min(m, 2):
        left, spectra = left + parts[i], lagged * fft.rfft(white[:, i], size)
        responses = fft.irfft(spectra, size)[:, :count]
        energies = np.cumsum(responses**2, axis=1)[:, ::-1][:, : most + 1] + 1e-9
        products = fft.irfft(spectra.conj() * fft.rfft(left, size), size)[:, : most + 1]
        variance, explained = left @ left / count, products**2 / energies
        # An input that repeats fits as well a period later, so the shortest dead time is preferred.
        shown[i] = explained.max() > _EVIDENCE * variance * (1 - explained.max() / (left @ left))
        preferred = explained * (1 - 0.05 * np.arange(most + 1) / max(most, 1))
        k, dead = divmod(int(preferred.argmax()), most + 1)
        k, dead = (k, dead) if shown[i] else (int(explained[:, 0].argmax()), 0)
        each[i] = products[k, dead] / energies[k, dead], math.log(grid[k]), form.NO_LAG, dead
        parts[i] = each[i, GAIN] * np.r_[np.zeros(dead), responses[k, : count - dead]]
        left = left - parts[i]
    fitted = [True, False, True, False, True, False]
    fitted += [one for own in shown.tolist() for one in (True, True, False, own)]
    return Paths((0.0, 0.0, 0.9, 0.0, 0.3, 0.0, *each.ravel().tolist()), (*fitted,), (False,) * m)


def _integrating(paths: Paths, path: int) -> Paths:
    slope = paths.of(GAIN)[path] / math.exp(paths.of(LAG)[path])
    changed = paths.changed(
        {place(path, GAIN): slope, form.RAMP: paths.values[form.RAMP]}, {place(path, LAG): 0.0}
    )
    integrates = (own or k == path for k, own in enumerate(paths.integrates))
    return replace(changed, integrates=tuple(integrates))


def _chosen(errors: Errors, best: Fitted, may_integrate: bool) -> Paths:
    """Try each change of the form once, and keep it if the Bayesian information criterion falls."""

    def criterion(one: Fitted) -> float:
        """A disturbance that is missed makes the error bars too small, so its terms cost less."""
        noise, paths = np.split(np.array(one.paths.fitted)[D1:], [form.FIRST_PATH - D1])
        ramp = one.paths.fitted[form.RAMP]
        return float(one.cost + 2 * noise.sum() + math.log(errors.count) * (paths.sum() + ramp))

    def better(changes: Sequence[Paths]) -> Fitted:
        return min([best, *map(errors.fitted, changes)], key=criterion)

    # A faint slow disturbance under white noise is an optimum of its own.
    best = better([best.paths.changed({D1: 0.99, C1: 0.95}, {})])
    for path in range(len(best.paths.integrates)):
        k = place(path, GAIN)
        if best.paths.values[k] ** 2 < _EVIDENCE * best.covariance[k, k] and _shown(
            best.paths, path
        ):
            # A dead time that chance gave would only cost states, and rows of every warm-up.
            tried = errors.fitted(
                best.paths.changed({k: 0, place(path, LAG): 1}, {place(path, DEAD): 0})
            )
            best = tried if tried.cost < best.cost + _EVIDENCE else best
        best = better([*_second_lags(best.paths, path)])
        lags = np.exp([best.paths.of(LAG)[path], best.paths.of(SECOND)[path]])
        if may_integrate and lags.max() > _SLOW**2 * errors.duration and _shown(best.paths, path):
            ordered = {place(path, LAG): math.log(lags.max())}
            if best.paths.second[path]:
                ordered[place(path, SECOND)] = math.log(lags.min())
            tried = errors.fitted(_integrating(best.paths.changed(ordered, {}), path))
            if tried.paths.values[k] ** 2 > _EVIDENCE * tried.covariance[k, k]:
                best = min(best, tried, key=criterion)
    white = best.paths.changed({}, {D1: 0.0, C1: 0.0})
    best = better([white, best.paths.changed({D2: -0.3, C2: 0.0}, {})])
    roots = np.roots([1.0, *form.polynomials(np.array(best.paths.values))[:2]])
    if np.abs(1 - roots).min(initial=1.0) * _SLOW * errors.duration < 1:
        best = errors.fitted(best.paths.changed({}, {D1: 1.0}))
    return best.paths


def _shown(paths: Paths, path: int) -> bool:
    """Whether the record shows that this input acts at all."""
    return paths.fitted[place(path, DEAD)]


def _second_lags(paths: Paths, path: int) -> Iterator[Paths]:
    """A second lag looks much like dead time, so it starts by taking over some of that."""
    dead, lag = paths.of(DEAD)[path], math.exp(paths.of(LAG)[path])
    second = max(min(dead, np.inf if paths.integrates[path] else lag) / 2, 0.3)
    if _shown(paths, path):
        moved = {place(path, SECOND): math.log(second), place(path, DEAD): max(dead - second, 0)}
        yield paths.changed(moved, {})
