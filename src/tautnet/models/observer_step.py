"""``observer.step`` as a graph, ``(z, u, y) -> (z_next, predicted)``, for exports to translate.

It is the filter of ``training.kalman``, and the tests hold the two together. Each member carries
its mean [x, v[k], ..., v[k - L + 1]], that mean's covariance P, and the samples of its dead time
so far. If the model adapts, it also carries the alarm that tells a wild reading.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from tautnet.equations.graph import (
    Function,
    Node,
    affine,
    argument,
    constant,
    function,
    join,
    less,
    matmul,
    transposed,
    where,
)
from tautnet.equations.tangents import with_jacobians
from tautnet.errors import InputError
from tautnet.models.combination import Adaptation, Fading, combined, is_known, squared_ratio
from tautnet.models.filtering import FilterStart, prior
from tautnet.models.observer import Forecaster
from tautnet.models.step import (
    Dynamics,
    Step,
    assembled,
    member_maps,
    over_a_sample,
    substep,
    substep_length,
)
from tautnet.models.trained import TrainedNetwork
from tautnet.training.kalman import LEAST_VARIANCE, SOFTENING
from tautnet.trajectory.grid import Timing

# Each measurement leaves this part of P's diagonal in it, to outweigh what rounding takes away.
# On Silverbox, 1e-7 still let P turn indefinite, and 1e-5 began to blur the settled filter.
_INFLATION = {"float64": 0.0, "float32": 1e-6}
NO_OBSERVER = "this model has no noise model, so its exports have no observer. A new fit has one"


def has_observer(step: Step | Forecaster) -> bool:
    return all(member.noise_model for member in step.members)


def require_observer(step: Step | Forecaster) -> None:
    if not has_observer(step):
        raise InputError(NO_OBSERVER)


def observer_step(model: Forecaster, dtype: str = "float64", interval: bool = False) -> Step:
    """For arithmetic in ``dtype``. The ends of the ``interval`` are two more results."""
    require_observer(model)
    channels = model.signals.outputs
    y = argument("y", len(channels.names))
    offset, scale = constant("y_offset", channels.offset), constant("y_scale", channels.scale)
    measured = ((y - offset) / scale).named("measured")

    def dynamics(k: int, prefix: str) -> Dynamics:
        own = FilterGraph(model.members[k], model.timing, prefix, model.adaptation)
        return own.dynamics(measured, _INFLATION[dtype])

    def results(members: list[Node], fading: Fading) -> Sequence[Node]:
        found = combined(members, measured, model.mean, model.adaptation, fading)
        return found if interval else found[:1]

    return assembled(model.members, model.mean, model.timing, model.signals, dynamics, [y], results)


def _zeros(count: int) -> Node:
    return constant("zeros", np.zeros(count))


def _identity(size: int) -> Node:
    return constant("identity", np.eye(size).ravel())


def _total(vector: Node) -> Node:
    return affine("sum", np.ones((1, vector.size)), vector)


def _congruent(times: Callable[[Node], Node], symmetric: Node, size: int) -> Node:
    """``T symmetric T'``, given the product of T with a matrix."""
    return times(transposed(times(symmetric), size))


def _with_jacobian(of: Function, x: Node, v: Node) -> tuple[Node, Node]:
    return with_jacobians(of, [one for one in (x, v) if one.size], by=[0])[0]


def _called(name: str, summary: str, body: Callable[..., Node], *operands: Node) -> Node:
    """``body`` as a function of its own, so that C frees its arrays when it returns."""
    arguments = [argument("given", one.size) for one in operands]
    return function(name, arguments, body(*arguments), summary)(*operands)


@cache
def _update(size: int, inflation: float) -> Function:
    state, sensor = argument("state", size + size**2), argument("sensor", size)
    before, given = argument("before", size), argument("given", 3)
    z, covariance = state[:size], state[size:]
    measured, error, noise = given[:1], given[1:2], given[2:]
    moved = matmul(covariance, sensor, size)
    variance = (matmul(sensor, moved, size) + noise) * (1 + SOFTENING) + LEAST_VARIANCE
    mean = z + moved * ((error - matmul(sensor, z - before, size)) / variance)
    left = covariance - matmul(moved, moved, 1) / variance
    if inflation:
        left += inflation * _identity(size) * covariance
    after = where(measured, join(mean, left), state)
    summary = "Use one output, given whether it is measured, its error, and its added variance"
    return function("measure", (state, sensor, before, given), after, summary)


@dataclass(frozen=True)
class FilterGraph:
    """The parts of one member's filter. ``prefix`` begins their names."""

    member: TrainedNetwork
    timing: Timing
    prefix: str = ""
    adaptation: Adaptation | None = None

    @cached_property
    def known(self) -> FilterStart:
        return prior(self.member, self.timing)

    @cached_property
    def _maps(self) -> tuple[Function, Function]:
        return member_maps(self.member, self.prefix)

    def dynamics(self, y: Node, inflation: float) -> Dynamics:
        """The filter, as it takes in the scaled measurements y."""
        own = np.concatenate([self.known.state, self.known.covariance.ravel(), [0.0]])
        initial = np.append(own, np.repeat([1.0, 0.0], y.size if self.adaptation else 0))

        def advance(state: Node, *inputs: Node) -> Node:
            name, summary = f"{self.prefix}predict", "The filter at the next sample"
            moved = _called(name, summary, self._predict, state[: len(own)], *inputs)
            return join(moved, state[len(own) :])

        def read(state: Node, v: Node) -> tuple[Node, Node]:
            name, summary = f"{self.prefix}correct", "The filter once it has y, and its prediction"
            both = _called(name, summary, partial(self._correct, inflation=inflation), state, v, y)
            return both[: state.size], both[state.size :]

        return Dynamics(initial, "filter: its mean, its covariance, and its counts", advance, read)

    def transition(self, x: Node, v: Node, change: Node) -> tuple[Node, Node, Node]:
        """x at the next sample, its Jacobian, and the covariance that diffusion adds, if any."""
        n, diffuses = x.size, bool(self.known.noise.diffusion.any())
        start = join(x, _identity(n), _zeros(n * n * diffuses))
        end = over_a_sample(self._substep, self.timing, f"{self.prefix}linearized")(
            start, v, change
        )
        return end[:n], end[n : n + n * n], end[n + n * n :]

    def _substep(self, state: Node, v: Node, change: Node) -> Node:
        """The scheme gives its own exact Jacobian when it steps dPhi/dt = J Phi beside x."""
        n, jacobians = self.member.network.states, list[Node]()
        arguments = argument("x", n), argument("v", v.size)
        both = join(*_with_jacobian(self._maps[0], *arguments))
        rate = function(f"{self.prefix}jacobian", arguments, both, "dx/dt, and its Jacobian by x")

        def rates(point: Node, inputs: Node) -> Node:
            found = rate(point[:n], inputs)
            jacobians.append(found[n:])
            return join(found[:n], matmul(jacobians[-1], point[n:], n)) if jacobians[1:] else found

        end = substep(self.member, self.timing, rates)(join(state[:n], _identity(n)), v, change)
        phi, gained = end[n:], state[n + n * n :]
        if gained.size:
            gained = _congruent(lambda m: matmul(phi, m, n), gained, n)
            gained += self._diffused(phi, jacobians)
        whole = matmul(phi, state[n : n + n * n], n) if self.timing.substeps > 1 else phi
        return join(end[:n], whole, gained)

    def _diffused(self, phi: Node, jacobians: list[Node]) -> Node:
        """The covariance that a substep gains, by Simpson's rule unless the scheme is Euler's."""
        n, h = self.member.network.states, substep_length(self.member, self.timing)
        diffusion = constant(f"{self.prefix}diffusion", self.known.noise.diffusion.ravel())
        if len(jacobians) == 1:
            return h * diffusion
        half = 0.5 * (_identity(n) + phi) + h / 8 * (jacobians[-1] - matmul(phi, jacobians[0], n))
        from_half = _congruent(lambda m: matmul(half, m, n), diffusion, n)
        from_start = _congruent(lambda m: matmul(phi, m, n), diffusion, n)
        return h / 6 * (diffusion + 4.0 * from_half + from_start)

    def _early(self, state: Node) -> Node:
        """1 while inputs from before the first sample still act."""
        return less(state[-1:], float(self.member.delays.max(initial=0)))

    def _predict(self, state: Node, v: Node, change: Node) -> Node:
        known, n, p = self.known, self.member.network.states, self.member.network.outputs
        size, early = len(known.state), self._early(state)
        x, phi, gained = self.transition(state[:n], v, change)
        gain = constant(f"{self.prefix}gain", known.noise.gain.ravel())
        lags = constant(f"{self.prefix}autoregression", known.autoregression.ravel())

        def disturbed(moved: Node, noise: Node) -> Node:
            """The rows of x once the gain has acted, and then those of v, a sample later."""
            newest = noise.size // (size - n) * p
            pushed = moved + matmul(gain, noise[:newest], p)
            return join(pushed, matmul(lags, noise, size - n), noise[:-newest])

        def times(matrix: Node) -> Node:
            return disturbed(matmul(phi, matrix[: n * size], n), matrix[n * size :])

        def placed(block: Node, first: int, count: int) -> Node:
            """A symmetric block on the diagonal of a matrix of zeros."""
            for width in (count, size):
                rows = join(_zeros(first * width), block, _zeros((size - first - count) * width))
                block = transposed(rows, size)
            return block

        covariance = _congruent(times, state[size:-1], size)
        covariance += placed(constant("shocks", known.noise.covariance.ravel()), n, p)
        if self.member.delays.any():
            unlogged = early * constant("unlogged", known.unlogged_states.ravel())
            gained = gained + unlogged if gained.size else unlogged
        if gained.size:
            covariance += placed(gained, 0, n)
        symmetric = 0.5 * (covariance + transposed(covariance, size))
        return join(disturbed(x, state[n:size]), symmetric, state[-1:] + early)

    def _correct(self, state: Node, v: Node, y: Node, inflation: float) -> Node:
        """The state, the prediction, its variance, and which readings were wild."""
        known, n, p = self.known, self.member.network.states, y.size
        size = len(known.state)
        state, alarm = state[: size + size**2 + 1], state[size + size**2 + 1 :]
        arguments = argument("z", size), argument("v", v.size)
        value, by_x = _with_jacobian(self._maps[1], arguments[0][:n], arguments[1])
        by_z = join(transposed(by_x, p), _identity(p), _zeros((size - n - p) * p))
        both = join(value + arguments[0][n : n + p], transposed(by_z, size))
        sense = function(f"{self.prefix}sense", arguments, both, "y, and its Jacobian by z")

        noise = self._early(state) * constant("unlogged", known.unlogged_outputs)
        sensed = sense(state[:size], v)
        predicted, sensors = sensed[:p], sensed[p:]
        spread = matmul(sensors, state[size:-1], size) * sensors
        variance = matmul(spread, constant("ones", np.ones(size)), size) + noise
        sound = less(predicted * predicted + variance, known.ceiling) * (1.0 - less(variance, 0.0))
        lost = less(_total(sound), p) * _total(is_known(y))
        alarm, wild = self._alarmed(alarm, y, y - predicted, variance)
        measured = is_known(y) * (1.0 - wild)
        afresh = constant(f"{self.prefix}prior", np.append(known.state, known.covariance))
        filtered = where(lost, afresh, state[:-1])
        before = filtered[:size]
        sensed = sense(before, v)
        errors = y - sensed[:p]
        for j in range(p):
            sensor = sensed[p + j * size : p + (j + 1) * size]
            given = join(measured[[j]], errors[[j]], noise[[j]])
            filtered = _update(size, inflation)(filtered, sensor, before, given)
        return join(filtered, state[-1:], alarm, predicted, variance, wild)

    def _alarmed(self, alarm: Node, y: Node, error: Node, variance: Node) -> tuple[Node, Node]:
        """The alarm of ``kalman`` once it has y, and 1 for each reading to leave out."""
        if not self.adaptation:
            return alarm, _zeros(y.size)
        lately, before, memory = alarm[: y.size], alarm[y.size :], self.adaptation.memory
        gate = constant("gate", self.adaptation.gate**2) * where(less(lately, 1.0), 1.0, lately)
        beyond = less(gate, error * error / variance)
        wild = is_known(y) * beyond * (1.0 - before)
        faded = memory * lately + (1 - memory) * squared_ratio(error, variance)
        after = where(is_known(y) - wild, faded, lately), where(is_known(y), beyond, before)
        return join(*after), wild
