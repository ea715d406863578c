"""The simultaneous problem written out in plain NumPy, as a function of one vector."""

import numpy as np

from tests.numerics import dense_map


class Transcription:
    """The unknowns are the free weights, then every state that is not given."""

    def __init__(self, problem, weights, states):
        self.problem, self.weights, self.states = problem, weights, states
        edges = np.cumsum([0, *map(len, problem.segments)])
        self.firsts, self.lasts = edges[:-1], edges[1:] - 1
        self.leaving = np.delete(np.arange(len(states)), self.lasts)
        self.steps = np.concatenate([segment.steps for segment in problem.segments])
        self.free = np.ones(len(weights), bool) if problem.free is None else problem.free
        self.unknown = np.ones(len(states), bool)
        self.unknown[self.firsts] = problem.free_start
        self.z0 = np.r_[weights[self.free], states[self.unknown].ravel()]

    def unpack(self, z):
        weights, states = self.weights.copy(), self.states.copy()
        weights[self.free], rest = np.split(z, [self.free.sum()])
        states[self.unknown] = rest.reshape(-1, states.shape[1])
        return weights, states

    def _segments(self, z):
        weights, states = self.unpack(z)
        for segment, x in zip(
            self.problem.segments, np.split(states, self.firsts[1:]), strict=True
        ):
            yield segment, x, *self.problem.network.split(weights)

    def errors(self, z):
        """The residuals whose squares are the objective, but for the weights' penalties."""
        mean, precision = self.problem.start_prior
        parts = []
        for segment, x, _, weights in self._segments(z):
            y = dense_map(self.problem.network.output, weights, x, segment.inputs)
            parts += [segment.weighting * (y - segment.targets), np.sqrt(precision) * (x[0] - mean)]
        return np.concatenate([part.ravel() for part in parts])

    def defects(self, z):
        """(steps of all segments, states)."""
        scheme, rate, parts = self.problem.scheme, self.problem.network.rate, []
        for segment, x, weights, _ in self._segments(z):
            h, slopes = segment.steps[:, None], []
            for row, blend, u in zip(
                scheme.coupling, scheme.blend, segment.stage_inputs, strict=True
            ):
                point = (
                    (1 - blend) * x[:-1] + blend * x[1:] + h * sum(map(np.multiply, row, slopes))
                )
                slopes.append(dense_map(rate, weights, point, u))
            parts.append(x[1:] - x[:-1] - h * sum(map(np.multiply, scheme.quadrature, slopes)))
        return np.vstack(parts)
