"""The structures that a search may try: where it begins, and where it goes from a good one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tautnet.data import limits
from tautnet.errors import InputError, require_count
from tautnet.identify.dataset import Dataset
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.identify.linear.dead_times import dead_times
from tautnet.identify.linear.feedthrough import foretold, without_feedthrough
from tautnet.identify.options import FitOptions
from tautnet.identify.policy import Policy
from tautnet.identify.process.members import structure_of
from tautnet.identify.process.search import process_model
from tautnet.identify.structure import Structure
from tautnet.networks.catalog import build_network
from tautnet.networks.family import Family
from tautnet.networks.network import Network, Sparsity
from tautnet.networks.state_space import StateSpace, StateSpaceFamily, StateSpaceNetwork

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 22, 28, 36, 48)
_LAGS = (1, 2, 3, 4, 6, 8, 10)
_MOST_ARX_STATES = 32
# From this order on, a dense state matrix would hold most of the weights.
_MODAL = 12
# The solvers factor a square matrix over the weights: at this size it takes 200 MB for each member.
MOST_WEIGHTS = 5000
# Beyond these inputs, paths and states, a process model would cost more than the other candidates.
_PROCESS_INPUTS, _PROCESS_PATHS, _PROCESS_STATES = 4, 9, 32


@dataclass(frozen=True)
class Space:
    """What the user and the record have fixed. What is None is free.

    Attributes:
        innovation: Whether networks are trained on one-step errors.
        strictly_proper: The inputs that have no feedthrough.
        processes: Whether process models compete, or are all that is asked for.
        walks: Whether a disturbance may be a random walk.
        doubted: Those without feedthrough for which networks may try one.
    """

    data: Dataset
    family: Family
    policy: Policy
    decay: float | None = None
    delays: tuple[int, ...] | None = None
    innovation: bool | None = None
    integrators: int | None = None
    strictly_proper: tuple[int, ...] = ()
    processes: Literal["none", "too", "only"] = "none"
    walks: bool = True
    doubted: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        options: FitOptions,
        family: Family,
        data: Dataset,
        policy: Policy,
        knowledge: Knowledge,
        integrators: int | None,
        controlled: tuple[int, ...],
    ) -> "Space":
        """Feedback through the ``controlled`` inputs biases free runs, so those are left out.

        Any feedthrough of theirs would be the controller's inverse.
        """
        _check_size(family, data)
        innovation = False if options.by_interior_point else True if controlled else None
        late = () if knowledge.feedthrough else tuple(range(data.inputs))
        doubted = set[int]()
        if knowledge.feedthrough is None:
            runs = data.sampled(())
            late = tuple(sorted({*controlled, *without_feedthrough(runs)}))
            doubted = {*foretold(runs)} & {*late} - {*controlled}
        delays = _fixed_delays(options.delays, data)
        stated = knowledge._dynamic or options.by_interior_point or options.decay is not None
        small = data.inputs <= _PROCESS_INPUTS and data.inputs * data.outputs <= _PROCESS_PATHS
        processes = family.disturbed and late and small and delays is None and not stated
        return cls(
            data, family, policy, options.decay, delays, innovation, integrators, late,
            "too" if processes else "none", not knowledge._dynamic, tuple(doubted),
        )  # fmt: skip

    def process(self) -> list[Structure]:
        """The process model, if one is to compete. Finding its form is most of its cost."""
        if self.processes == "none":
            return []
        integrates = None if self.integrators is None else self.integrators > 0
        model = process_model(self.data, integrates)
        if self.processes == "only":
            limits.check(limits.STATES, model.states, "with its dead times, the process model")
        elif model.states > _PROCESS_STATES:
            return []
        return [structure_of(model, self.policy.decay, self.strictly_proper)]

    def sweeps(self) -> Iterator[list[Structure]]:
        """Each kind of linear model at rising orders, without dead times and with likely ones."""
        choices = [self.delays or (0,) * self.data.inputs]
        if self.delays is None:
            choices.append(tuple(dead_times(self.data.sampled(())).tolist()))
        for delays in dict.fromkeys(choices):
            yield from self._sweeps(delays)

    def _sweeps(self, delays: tuple[int, ...]) -> Iterator[list[Structure]]:
        data, fixed, integrators = self.data, self.family.order, self.integrators or 0
        decay = self.policy.decay if self.decay is None else self.decay

        def structure(states: int, innovation: bool, lags: int = 0) -> Structure:
            modal = states >= _MODAL and not (lags or fixed or integrators)
            network = StateSpaceNetwork(states, data.inputs, data.outputs)
            sparsity = Sparsity(integrators, modal, strictly_proper=self.strictly_proper)
            return Structure(network, delays, decay, innovation, sparsity, lags)

        # Each state should have some samples to its name.
        most = max(data.samples // 8, 2, integrators + 2)
        orders = [n for n in sorted({*_ORDERS, data.outputs}) if integrators <= n <= most]
        for innovation in (False, True) if self.innovation is None else (self.innovation,):
            yield [structure(states, innovation) for states in ([fixed] if fixed else orders)]
        measured = np.mean([np.mean(~np.isnan(run.y)) for run in data.runs]) > 0.8
        if (
            data.timing.scheme == "euler"
            and measured
            and self.innovation is not False
            and not integrators
        ):
            signals = data.inputs + data.outputs
            most = min(data.samples // (3 * signals), _MOST_ARX_STATES // data.outputs)
            lags = [k for k in _LAGS if k <= most and fixed in (None, k * data.outputs)]
            yield [structure(k * data.outputs, True, k) for k in lags]

    def forecasters(self) -> list[Structure]:
        """A short and a long ARX model. They forecast well where they simulate badly."""
        anyhow = replace(self, family=StateSpaceFamily(StateSpace()))
        sweeps = anyhow._sweeps(self.delays or (0,) * self.data.inputs)
        orders = [replace(one, unstable=True) for own in sweeps for one in own if one.lags]
        return list(dict.fromkeys(orders[1:2] + orders[-1:]))

    def linear_variations(self, linear: Structure) -> Iterator[Structure]:
        """Trained on other errors, disturbed, integrating, unstable, and with other dead times."""
        plain, sparsity = linear.plain, linear.sparsity
        if linear.can_grow and not linear.unstable:
            if linear.innovation and self.innovation is None and not sparsity.disturbances:
                yield replace(plain, innovation=False)
            if self.family.disturbed and self.innovation is not False and not sparsity.modal:
                yield from self._disturbed(plain)
        if self.integrators is None and linear.settles:
            if linear.can_grow and not sparsity.modal and self.data.inputs:
                yield replace(plain, sparsity=sparsity._replace(integrators=1))
            if linear.may_be_unstable:
                yield replace(linear, unstable=True)
        if not linear.process:
            yield from self._shifted(linear)

    def _disturbed(self, linear: Structure) -> Iterator[Structure]:
        """With another state for each output's disturbance, a random walk, or a larger plant."""
        network, sparsity, p = linear.network, linear.sparsity, self.data.outputs
        if sparsity.disturbances < 2 * p:
            more = sparsity._replace(disturbances=sparsity.disturbances + p)
            larger = replace(network, states=network.states + p)
            yield replace(linear, network=larger, sparsity=more, innovation=True)
        if sparsity.disturbances:
            yield replace(linear, network=replace(network, states=network.states + 1))
            yield replace(linear, sparsity=sparsity._replace(walks=self.walks))

    def first(self, linear: Structure, slow: bool) -> list[Structure]:
        """The smallest networks that grow from a linear model, which may be ``slow``."""
        return _grown(linear, self.family.first(linear.network, linear.sparsity), slow)

    def wide(self, linear: Structure, slow: bool) -> list[Structure]:
        """Likewise, those that begin with many units."""
        return _grown(linear, self.family.wide(linear.network, linear.sparsity), slow)

    def neighbours(self, structure: Structure) -> Iterator[Structure]:
        """Those that the data can support, the likeliest gains first."""
        most = max(self.data.samples * self.data.outputs // 2, len(structure.trained))
        return (other for other in self._moves(structure) if len(other.trained) <= most)

    def _moves(self, structure: Structure) -> Iterator[Structure]:
        shapes = self.family.neighbours(structure.network, structure.sparsity)
        sizes = [replace(structure, network=one, sparsity=own) for one, own in shapes]
        if self.doubted and not structure.doubted:
            late = tuple(sorted({*self.strictly_proper} - {*self.doubted}))
            direct = structure.sparsity._replace(strictly_proper=late)
            yield replace(structure, sparsity=direct, doubted=True)
        yield from sizes[:2]
        if self.innovation is None and not (structure.unstable or structure.sparsity.disturbances):
            yield replace(structure, innovation=not structure.innovation)
        yield from (*sizes[2:], *self._shifted(structure))

    def _shifted(self, structure: Structure) -> Iterator[Structure]:
        """With one input's dead time a sample shorter or longer, if it has any."""
        delays = structure.delays
        for k, delay in enumerate(delays):
            for other in (delay - 1, delay + 1) if delay and self.delays is None else ():
                yield replace(structure, delays=(*delays[:k], other, *delays[k + 1 :]))


def _grown(
    linear: Structure, shapes: Iterable[tuple[Network, Sparsity]], slow: bool
) -> list[Structure]:
    return [
        replace(linear.plain, network=one, sparsity=own, slow=slow)
        for one, own in dict.fromkeys(shapes)
    ]


def _fixed_delays(given: Sequence[int] | None, data: Dataset) -> tuple[int, ...] | None:
    """Each input's dead time, unless the search is to find them."""
    if given is None:
        # A dead time in samples would tie a continuous model to one step.
        return None if data.timing.even and data.timing.scheme == "euler" else (0,) * data.inputs
    delays = tuple(given)
    if len(delays) != data.inputs:
        raise InputError(f"delays needs one number for each of the {data.inputs} inputs")
    for delay in delays:
        require_count("a delay", delay, 0)
        if 2 * delay >= max(map(len, data.runs)):
            raise InputError(f"a delay of {delay} samples leaves too little of the record")
    if any(delays) and not data.timing.even:
        raise InputError("delays count samples, so they need evenly sampled records")
    return delays


def _check_size(family: Family, data: Dataset) -> None:
    """Refuse a request whose smallest network is too large."""
    linear = build_network("state-space", family.order or 1, data.inputs, data.outputs)
    networks = (
        [linear] if family.allows_linear else [n for n, _ in family.first(linear, Sparsity())]
    )
    limits.check(limits.STATES, min(network.states for network in networks), "the network")
    weights = min(network.size for network in networks)
    limits.check(limits.WEIGHTS, weights, "the network")
    if weights > MOST_WEIGHTS:
        raise InputError(
            f"the network has {weights:,} weights; the limit for a recurrent one is "
            f"{MOST_WEIGHTS:,}. Use fewer states or units"
        )
