"""Where a model rests, and the linear model there. States are as the exports hold them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tautnet.arrays import Array
from tautnet.equations.numeric import evaluate, jacobians
from tautnet.errors import InputError, TrainingError
from tautnet.models.steady import Plant
from tautnet.models.step import Step
from tautnet.models.trained import TrainedNetwork

# The kept states are only a sample of the training run, which may have reached this much further.
_AMONG = 1.5


@dataclass(frozen=True, eq=False)
class Linearization:
    """The discrete-time linear model of small deviations from a point, in the user's units.

    ``dx[k + 1] = A dx[k] + B du[k]`` and ``dy[k] = C dx[k] + D du[k]``.

    With ``observer=True``, the disturbances' states follow the model's, and this is the innovation
    form: ``K e[k]`` adds to the first equation, and the one-step error ``e[k]`` to the second.

    Attributes:
        A: (states, states)
        B: (states, inputs)
        C: (outputs, states)
        D: (outputs, inputs)
        step: The time between samples.
        x: The point's state, as the exports hold it.
        u: Its inputs.
        y: Its outputs.
        K: (states, outputs) the observer's steady gain, or None.
        inputs: The inputs' names.
        outputs: The outputs' names.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    step: float
    x: Array
    u: Array
    y: Array
    K: Array | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    @property
    def poles(self) -> NDArray[np.complex128]:
        """The eigenvalues of A. An equilibrium is stable if all lie inside the unit circle."""
        return np.linalg.eigvals(self.A).astype(np.complex128)


def rest_state(step: Step, u: ArrayLike | None = None, guess: ArrayLike | None = None) -> Array:
    """What ``tautnet.equilibrium`` returns."""
    inputs = _inputs(step, u)
    scaled = step.signals.inputs.to_network(inputs)
    guesses = [member.visited for member in step.members]
    if guess is not None:
        state = _vector(guess, len(step.initial), "guess")
        guesses = [state[None, positions] for positions in step.network_states]
    rests = [rest_of(member, scaled, x) for member, x in zip(step.members, guesses, strict=True)]
    # One sample settles what an interpolated input remembers.
    return evaluate(step.function, step.started(rests, inputs).initial, inputs)[0]


def linearized(step: Step, u: ArrayLike | None = None, x: ArrayLike | None = None) -> Linearization:
    """What ``tautnet.linearize`` returns."""
    inputs = _inputs(step, u)
    state = rest_state(step, inputs) if x is None else _vector(x, len(step.initial), "x")
    (a, b), (c, d) = jacobians(step.function, state, inputs)
    outputs = evaluate(step.function, state, inputs)[1]
    names = step.signals.inputs.names, step.signals.outputs.names
    return Linearization(a, b, c, d, step.interval, state, inputs, outputs, None, *names)


def rest_of(member: TrainedNetwork, u: Array, guesses: Array) -> Array:
    """A zero of a member's rate: a stable one among the guesses, or else the nearest to them."""
    plant, held = Plant(member.network, member.weights, 0), np.tile(u, (len(guesses), 1))
    with np.errstate(all="ignore"):
        each = [plant.steady(held, guesses, cautious).x for cautious in (False, True)]
    found: list[Array] = [x for x in np.vstack(each) if np.isfinite(x).all()]
    if not found:
        raise TrainingError(
            "the model has no equilibrium near its training states for these inputs. Try other "
            "inputs or a guess, or give linearize a state"
        )
    center = guesses.mean(axis=0)
    radius = _AMONG * np.linalg.norm(guesses - center, axis=1).max()

    def rank(x: Array) -> tuple[bool, float]:
        distance = float(np.linalg.norm(x - center))
        stable = np.linalg.eigvals(plant.at(x[None], u[None])[0].by_state[0]).real.max() < 0
        return not (stable and distance <= radius), distance

    return min(found, key=rank)


def _inputs(step: Step, u: ArrayLike | None) -> Array:
    means = step.signals.inputs.offset
    return _vector(means if u is None else u, len(means), "u")


def _vector(values: Any, size: int, name: str) -> Array:
    try:
        vector = np.array(values, dtype=np.float64).reshape(size)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be {size} number(s), not {values!r}") from error
    if not np.isfinite(vector).all():
        raise InputError(f"{name} must be finite, not {values!r}")
    return vector
