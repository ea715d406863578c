"""The kinds of recurrent network, by the names that model files know them by."""

from collections.abc import Callable
from typing import Any, TypeVar

from tautnet.data import limits
from tautnet.errors import InputError, require_count
from tautnet.networks.ctrnn import CTRNN, CTRNNetwork, CTRNNFamily
from tautnet.networks.family import Family
from tautnet.networks.network import Network
from tautnet.networks.physical import EquationNetwork
from tautnet.networks.state_space import StateSpace, StateSpaceFamily, StateSpaceNetwork

Kind = TypeVar("Kind", bound=type[Network])

_KINDS: dict[str, type[Network]] = {}
# The public descriptions of networks whose sizes may be open.
_FAMILIES: dict[type, Callable[[Any], Family]] = {StateSpace: StateSpaceFamily, CTRNN: CTRNNFamily}


def register(kind: Kind) -> Kind:
    """Let model files hold this kind."""
    _KINDS[kind.kind] = kind
    return kind


register(StateSpaceNetwork)
register(CTRNNetwork)
register(EquationNetwork)


def family_of(request: object) -> Family:
    """The family that a caller of ``fit`` means."""
    if isinstance(request, Family):
        return request
    for described, family in _FAMILIES.items():
        if isinstance(request, described):
            return family(request)
    raise InputError(f"the network must be a StateSpace or a CTRNN, not {request!r}")


def build_network(kind: str, states: int, inputs: int, outputs: int, **sizes: Any) -> Network:
    """A network of this kind, if its sizes are within the limits."""
    if kind not in _KINDS:
        raise InputError(f"this version of tautnet knows no network of the kind {kind!r}")
    require_count("states", states, 1)
    limits.check(limits.STATES, states, "the network")
    network = _KINDS[kind](states, inputs, outputs, **sizes)
    limits.check(limits.WEIGHTS, network.size, "the network")
    return network
