"""Recurrent models with random weights, of every kind that a file can hold."""

from dataclasses import replace

import numpy as np

from tautnet.models.combination import Adaptation
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.noise import NoiseModel
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.signals import Channels, Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.ctrnn import CTRNNetwork
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing

STEP = 0.05


def random_member(network, seed=0, delays=None):
    rng = np.random.default_rng(seed)
    weights = 0.3 * rng.normal(size=network.size)
    n = network.states
    if hasattr(network.rate, "hidden"):
        network.rate.layer(network.split(weights)[0]).linear[:, :n] -= np.eye(n)
    states = rng.normal(size=(40, n))
    member = TrainedNetwork.trained(network, weights, 0.3, states, np.full(network.outputs, 1e-4))
    if delays is None:
        return member
    return replace(member, delays=np.array(delays), earlier_input=rng.normal(size=len(delays)))


def model_of(members, timing, inputs=("u1", "u2"), outputs=("y1", "y2")):
    def channels(names, sizes):
        sizes = np.array(sizes[: len(names)])
        return Channels(tuple(names), 0.5 * sizes, sizes, -50 * sizes, 50 * sizes)

    units = dict(zip(outputs, ("m", "Pa"), strict=False))
    signals = Signals(channels(inputs, [2.0, 0.5]), channels(outputs, [0.1, 30.0]), units, "t", "s")
    baseline = random_member(StateSpaceNetwork(2, len(inputs), len(outputs)), 99)
    history = {"iteration": np.arange(1.0, 6), "objective": 0.5 ** np.arange(5)}
    return RecurrentModel(tuple(members), timing, signals, baseline, history)


def random_model(kind, **names):
    """One of KINDS. All but "autonomous" have two inputs and two outputs."""
    euler, rk4 = Timing("euler", STEP), Timing("rk4", STEP, 2, continuous=True)
    network = StateSpaceNetwork(3, 2, 2, hidden=4, output_hidden=2)
    if kind == "autonomous":
        return model_of([random_member(CTRNNetwork(3, 0, 2))], rk4, **{**names, "inputs": ()})
    members, timing = {
        "euler": ([random_member(network)], euler),
        "linear": ([random_member(StateSpaceNetwork(2, 2, 2))], euler),
        "delayed": ([random_member(network, delays=[3, 0])], euler),
        "rk4": ([random_member(network)], rk4),
        "interpolated": ([random_member(network)], replace(rk4, interpolation="linear")),
        "ctrnn": ([random_member(CTRNNetwork(4, 2, 2))], euler),
        "ensemble": (
            [random_member(StateSpaceNetwork(1 + k % 3, 2, 2, 3), k, [k, 1]) for k in range(5)],
            euler,
        ),
    }[kind]
    model = model_of(members, timing, **names)
    weighted = TrimmedMean(np.array([0.35, 0.3, 0.2, 0.1, 0.05]), 0.25)
    return replace(model, _weighted=weighted) if kind == "ensemble" else model


def with_noise(model, lags=2, gain=0.1, diffusion=0.0):
    """The model with a random noise model in each member."""

    def noisy(member, seed):
        rng = np.random.default_rng(seed)
        n, p = member.network.states, member.network.outputs

        def covariance(size):
            root = rng.normal(size=(size, size + 2))
            return root @ root.T / (size + 2)

        noise = NoiseModel(
            gain * rng.normal(size=(n, p)),
            (0.7 * np.eye(p) + 0.1 * rng.normal(size=(lags, p, p))) / max(lags, 1),
            1e-3 * covariance(p),
            diffusion * covariance(n),
            covariance(n),
        )
        return replace(member, noise_model=noise)

    return replace(model, _members=tuple(map(noisy, model._members, range(len(model._members)))))


def adapting(model):
    """The model with forecasts that adapt. An ensemble also gets a plain forecaster."""
    linear = random_member(StateSpaceNetwork(2, len(model.inputs), len(model.outputs)), 7)
    further = with_noise(replace(model, _members=(linear,)))._members * (len(model._members) > 1)
    return replace(model, _adaptation=Adaptation(np.full(len(model.outputs), 6.0), further))


KINDS = ("euler", "linear", "delayed", "rk4", "interpolated", "ctrnn", "ensemble", "autonomous")
