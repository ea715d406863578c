"""One sample of a recurrent model, as a graph: ``(x, u) -> (x_next, y)`` in the user's units.

The state x holds, for one member after another, the network's states and then whatever else it
must remember: the inputs that a delay holds back, and what an interpolated input needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.equations import graph
from tautnet.equations.graph import Function, Node, argument, constant, join, where
from tautnet.models.combination import Fading
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.schemes import SCHEMES

STATES = "network states"
# From a state, the scaled inputs v, and how much v changes over the sample, to a later state.
Move = Callable[[Node, Node, Node], Node]


def to_network(channels: Channels, values: Node) -> Node:
    """Scale inputs given in the user's units."""
    offset, scale = constant("u_offset", channels.offset), constant("u_scale", channels.scale)
    return ((values - offset) / scale).named("v")


def to_user(channels: Channels, values: Node) -> Node:
    """Undo the outputs' scaling."""
    return values * constant("y_scale", channels.scale) + constant("y_offset", channels.offset)


def bounded(signals: Signals, outputs: Node) -> Node:
    """Scaled outputs in the user's units, and within the user's bounds."""
    return graph.clipped(to_user(signals.outputs, outputs), *signals.limits)


def member_maps(member: TrainedNetwork, prefix: str = "") -> tuple[Function, Function]:
    """A member's rate and output, as functions of its states and the scaled inputs."""
    rate, output = (graph.bind(one, member.weights, prefix) for one in member.network.functions)
    return rate, output


def _plus(start: Node, factors: Sequence[float], terms: Sequence[Node]) -> Node:
    pairs = zip(factors, terms, strict=True)
    return sum((float(factor) * term for factor, term in pairs if factor and term.size), start)


def substep_length(member: TrainedNetwork, timing: Timing) -> float:
    """In the network's unit of time."""
    return timing.step / timing.substeps / member.time_scale


def substep(member: TrainedNetwork, timing: Timing, rate: Callable[[Node, Node], Node]) -> Move:
    """One step of the model's scheme along ``rate(x, v)``."""
    scheme, h = SCHEMES[timing.scheme], substep_length(member, timing)

    def move(x: Node, v: Node, change: Node) -> Node:
        slopes: list[Node] = []
        for row, position in zip(scheme.coupling, scheme.nodes, strict=True):
            point = _plus(x, [h * factor for factor in row], slopes)
            slopes.append(rate(point, _plus(v, [position / timing.substeps], [change])))
        return _plus(x, [h * factor for factor in scheme.quadrature], slopes)

    return move


def over_a_sample(move: Move, timing: Timing, name: str) -> Move:
    """Every substep of a sample, as a loop."""

    def repeated(start: Node, inputs: Node, changes: Node) -> Node:
        z, change = argument("z", start.size + inputs.size), argument("change", changes.size)
        x, v = z[: start.size], z[start.size :]
        reached = join(move(x, v, change), _plus(v, [1 / timing.substeps], [change]))
        summary = f"One {timing.scheme} step on the states and scaled inputs, z = [x; v]"
        once = graph.function(name, (z, change), reached, summary)
        return once(join(start, inputs), changes, times=timing.substeps)[: start.size]

    return repeated


@dataclass(frozen=True)
class Dynamics:
    """What a member carries from one sample to the next: its states, or a filter's.

    Attributes:
        initial: The state at the first sample.
        meaning: What the state is, in a few words.
        advance: To the next sample.
        read: From the state and v at a sample, to the state after it and the scaled outputs.
    """

    initial: Array
    meaning: str
    advance: Move
    read: Callable[[Node, Node], tuple[Node, Node]]


def free_dynamics(member: TrainedNetwork, timing: Timing, prefix: str) -> Dynamics:
    """A member's free run."""
    rate, output = member_maps(member, prefix)
    advance = over_a_sample(substep(member, timing, rate), timing, f"{prefix}advance")
    return Dynamics(member.initial_state, STATES, advance, lambda x, v: (x, output(x, v)))


@dataclass
class _Memory:
    """Hands out parts of the state, and collects what each holds after the sample."""

    # Its size is known only at the end, so its parts are made without slicing.
    state: Node = field(default_factory=lambda: argument("x", 0))
    initial: list[float] = field(default_factory=list)
    layout: list[tuple[Indices, str]] = field(default_factory=list)
    following: dict[Node, Node] = field(default_factory=dict)

    def part(self, initial: Array, meaning: str) -> Node:
        positions = len(self.initial) + np.arange(len(initial))
        self.initial += initial.tolist()
        self.layout.append((positions, meaning))
        part = Node("take", len(initial), (self.state,), positions)
        self.following[part] = part
        return part

    def fading(self, values: Node, counted: Node, memory: float, first: float, what: str) -> Node:
        """The fading mean of the earlier values that counted."""
        mean = self.part(np.full(values.size, first), f"the fading mean for the {what}")
        self.following[mean] = where(counted, memory * mean + (1 - memory) * values, mean)
        return mean

    def delayed(self, signal: Node, delays: Indices, earlier: Array, meaning: str) -> Node:
        """The signal with each entry some samples late, and ``earlier`` until it arrives."""
        if not delays.any():
            return signal
        held = self.part(np.repeat(earlier, delays), meaning)
        lines = [
            [entry, *range(signal.size + end - delay, signal.size + end)]
            for entry, (delay, end) in enumerate(zip(delays, np.cumsum(delays), strict=True))
        ]
        both = join(signal, held)
        self.following[held] = both[[position for line in lines for position in line[:-1]]]
        return both[[line[-1] for line in lines]].named("delayed")


def _member_output(
    member: TrainedNetwork, timing: Timing, own: Dynamics, v: Node, memory: _Memory, whose: str
) -> Node:
    """A member's scaled output at this sample."""
    x, none = memory.part(own.initial, f"{whose} {own.meaning}"), np.zeros(v.size)
    acting = memory.delayed(v, member.delays, member.earlier_input, f"{whose} delayed inputs")
    if timing.interpolation == "hold" or not v.size:
        now, output = own.read(x, acting)
        memory.following[x] = own.advance(now, acting, constant("", []))
        return output
    # The way to a sample depends on that sample's input, so the states wait one sample behind.
    last = memory.part(np.tile(none, 2), f"{whose} last inputs, as given and as delayed")
    started = memory.part(np.zeros(1), "0 before the first sample, then 1")
    change = started * (v - last[: v.size])
    change = memory.delayed(change, member.delays, none, f"{whose} delayed changes of input")
    reached = own.advance(x, last[v.size :], change)
    now, output = own.read(where(started, reached, x).named("now"), acting)
    memory.following |= {x: now, last: join(v, acting), started: constant("", 1.0)}
    return output


@dataclass(frozen=True)
class Step:
    """One sample of a model.

    Attributes:
        function: From ``(x, u)`` to ``(x_next, y)``. An observer's also takes the measurements.
        initial: The state to start from.
        layout: The positions of each part of the state, and what it holds.
        members: The networks behind it, with their ``mean``, ``timing`` and ``signals``.
    """

    function: Function
    initial: Array
    layout: tuple[tuple[Indices, str], ...]
    members: tuple[TrainedNetwork, ...]
    mean: TrimmedMean
    timing: Timing
    signals: Signals

    @property
    def interval(self) -> float:
        """The time between samples."""
        return float(self.timing.step)

    def started(self, states: Sequence[Array], u: Array) -> "Step":
        """The step that starts from each member's own states, after constant inputs ``u``."""
        earlier = self.signals.inputs.to_network(u)
        members = tuple(
            replace(member, initial_state=state, earlier_input=earlier)
            for member, state in zip(self.members, states, strict=True)
        )
        return model_step(members, self.mean, self.timing, self.signals)

    @property
    def network_states(self) -> list[Indices]:
        """The positions of each member's own states."""
        return [positions for positions, meaning in self.layout if meaning.endswith(STATES)]


def assembled(
    members: tuple[TrainedNetwork, ...],
    mean: TrimmedMean,
    timing: Timing,
    signals: Signals,
    dynamics: Callable[[int, str], Dynamics],
    further: Sequence[Node] = (),
    combined: Callable[[list[Node], Fading], Sequence[Node]] | None = None,
) -> Step:
    """One sample of all the members, with their scaling and dead times.

    Args:
        dynamics: A member's, from its position and a prefix for its names.
        further: The function's arguments after x and u.
        combined: Gives the scaled results from what the members read, in place of their mean.
    """
    memory, u = _Memory(), argument("u", len(signals.inputs.names))
    v, outputs, several = to_network(signals.inputs, u), [], len(members) > 1
    for k, member in enumerate(members):
        prefix, whose = (f"member{k + 1}_", f"member {k + 1}'s") if several else ("", "the")
        outputs.append(_member_output(member, timing, dynamics(k, prefix), v, memory, whose))
    scaled = combined(outputs, memory.fading) if combined else [mean.graph(outputs)]
    results = join(*memory.following.values()), *(bounded(signals, one) for one in scaled)
    function = Function("step", (memory.state, u, *further), results)
    return Step(
        function, np.array(memory.initial), tuple(memory.layout), members, mean, timing, signals
    )


def model_step(
    members: tuple[TrainedNetwork, ...], mean: TrimmedMean, timing: Timing, signals: Signals
) -> Step:
    """The step that repeats ``simulate(warmup=0)`` on a record at the model's own step."""
    return assembled(
        members, mean, timing, signals, lambda k, prefix: free_dynamics(members[k], timing, prefix)
    )
