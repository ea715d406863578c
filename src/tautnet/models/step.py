"""One sample of a recurrent model, as a graph: ``(x, u) -> (x_next, y)`` in the user's units.

The state x holds, for one member after another, the network's states and then whatever else it
must remember: the inputs that a delay holds back, and what an interpolated input needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.equations import graph
from tautnet.equations.graph import Function, Node, argument, constant, join
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork, trimmed
from tautnet.trajectory.grid import Timing
from tautnet.trajectory.schemes import SCHEMES

_STATES = "network states"


def to_network(channels: Channels, values: Node) -> Node:
    """Scale inputs given in the user's units."""
    offset, scale = constant("u_offset", channels.offset), constant("u_scale", channels.scale)
    return ((values - offset) / scale).named("v")


def to_user(channels: Channels, values: Node) -> Node:
    """Undo the outputs' scaling."""
    return values * constant("y_scale", channels.scale) + constant("y_offset", channels.offset)


def member_maps(member: TrainedNetwork, prefix: str = "") -> tuple[Function, Function]:
    """A member's rate and output, as functions of its states and the scaled inputs."""
    rate, output = (graph.bind(one, member.weights, prefix) for one in member.network.functions)
    return rate, output


def _plus(start: Node, factors: Sequence[float], terms: Sequence[Node]) -> Node:
    pairs = zip(factors, terms, strict=True)
    return sum((float(factor) * term for factor, term in pairs if factor and term.size), start)


def _substep(member: TrainedNetwork, timing: Timing, rate: Function, prefix: str) -> Function:
    """One step of the scheme on z = [x; v]. Over a whole sample, v moves by ``change``."""
    scheme, n = SCHEMES[timing.scheme], member.network.states
    z = argument("z", n + member.network.inputs)
    change = argument("change", member.network.inputs * (timing.interpolation == "linear"))
    x, v = z[:n], z[n:]
    share = 1 / timing.substeps
    h = share * timing.step / member.time_scale
    slopes: list[Node] = []
    for row, position in zip(scheme.coupling, scheme.nodes, strict=True):
        point = _plus(x, [h * factor for factor in row], slopes)
        slope = rate(point, _plus(v, [share * position], [change]))
        slopes.append(slope.named(f"k{len(slopes) + 1}"))
    end = _plus(x, [h * factor for factor in scheme.quadrature], slopes)
    reached = join(end, _plus(v, [share], [change]))
    summary = f"One {scheme.name} step on the states and scaled inputs, z = [x; v]"
    return graph.function(f"{prefix}advance", (z, change), reached, summary)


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
    member: TrainedNetwork, timing: Timing, v: Node, memory: _Memory, number: int
) -> Node:
    """A member's scaled output at this sample. ``number`` is 0 outside an ensemble."""
    prefix, whose = (f"member{number}_", f"member {number}'s") if number else ("", "the")
    rate, output = member_maps(member, prefix)
    advance = _substep(member, timing, rate, prefix)
    n, none = member.network.states, np.zeros(v.size)
    x = memory.part(member.initial_state, f"{whose} {_STATES}")
    acting = memory.delayed(v, member.delays, member.earlier_input, f"{whose} delayed inputs")
    if timing.interpolation == "hold" or not v.size:
        memory.following[x] = advance(join(x, acting), times=timing.substeps)[:n]
        return output(x, acting)
    # The way to a sample depends on that sample's input, so the states wait one sample behind.
    last = memory.part(np.tile(none, 2), f"{whose} last inputs, as given and as delayed")
    started = memory.part(np.zeros(1), "0 before the first sample, then 1")
    change = started * (v - last[: v.size])
    change = memory.delayed(change, member.delays, none, f"{whose} delayed changes of input")
    reached = advance(join(x, last[v.size :]), change, times=timing.substeps)[:n]
    now = (x + started * (reached - x)).named("now")
    memory.following |= {x: now, last: join(v, acting), started: 0.0 * started + 1.0}
    return output(now, acting)


@dataclass(frozen=True)
class Step:
    """One sample of a model.

    Attributes:
        function: From ``(x, u)`` to ``(x_next, y)``.
        initial: The state to start from.
        layout: The positions of each part of the state, and what it holds.
        members: The networks that it was built from, with their ``timing`` and ``signals``.
    """

    function: Function
    initial: Array
    layout: tuple[tuple[Indices, str], ...]
    members: tuple[TrainedNetwork, ...]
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
        return model_step(members, self.timing, self.signals)

    @property
    def network_states(self) -> list[Indices]:
        """The positions of each member's own states."""
        return [positions for positions, meaning in self.layout if meaning.endswith(_STATES)]


def model_step(members: tuple[TrainedNetwork, ...], timing: Timing, signals: Signals) -> Step:
    """The step that repeats ``simulate(warmup=0)`` on a record at the model's own step."""
    memory, u = _Memory(), argument("u", len(signals.inputs.names))
    v = to_network(signals.inputs, u)
    outputs = [
        _member_output(member, timing, v, memory, number).named("scaled")
        for number, member in enumerate(members, start=int(len(members) > 1))
    ]
    y = to_user(signals.outputs, graph.middle(outputs, trimmed(len(members))))
    function = Function("step", (memory.state, u), (join(*memory.following.values()), y))
    return Step(function, np.array(memory.initial), tuple(memory.layout), members, timing, signals)
