"""Pickles of version 0.1.0 name this module. They hold a model's fields, and not its file."""

from dataclasses import replace
from types import SimpleNamespace

from tautnet.models.trained import TrainedNetwork
from tautnet.networks.ctrnn import CTRNNetwork
from tautnet.networks.network import Network
from tautnet.networks.state_space import StateSpaceNetwork

Member = SimpleNamespace


def upgraded(member: Member) -> TrainedNetwork:
    """The trained network that such a pickle describes."""
    old = member.network
    sizes = old.states, old.inputs, old.outputs
    network: Network = CTRNNetwork(*sizes)
    if hasattr(old.rate, "hidden"):
        network = StateSpaceNetwork(*sizes, old.rate.hidden, old.output.hidden)
    return replace(TrainedNetwork(**vars(member)), network=network)
