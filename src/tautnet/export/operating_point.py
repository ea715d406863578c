"""States of an exported model: where a run starts, where it rests, and the linear model there."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.equations.numeric import evaluate, jacobians
from tautnet.errors import InputError, TrainingError, require_count
from tautnet.export.description import as_model
from tautnet.export.recurrent import model_step
from tautnet.models.recurrent import RecurrentModel
from tautnet.models.trained import TrainedNetwork
from tautnet.networks import maps

# The largest rate that counts as rest. States and time are both scaled to about 1.
_AT_REST = 1e-10
# The kept states are only a sample of the training run, which may have reached this much further.
_AMONG = 1.5


@dataclass(frozen=True, eq=False)
class Linearization:
    """The discrete-time linear model of small deviations from a point, in the user's units.

    ``dx[k + 1] = A dx[k] + B du[k]`` and ``dy[k] = C dx[k] + D du[k]``.

    Attributes:
        A: (states, states)
        B: (states, inputs)
        C: (outputs, states)
        D: (outputs, inputs)
        step: The time between samples.
        x: The point's state, as the exports hold it.
        u: Its inputs.
        y: Its outputs.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    step: float
    x: Array
    u: Array
    y: Array

    @property
    def poles(self) -> NDArray[np.complex128]:
        """The eigenvalues of A. An equilibrium is stable if all lie inside the unit circle."""
        return np.linalg.eigvals(self.A).astype(np.complex128)


def initial_state(model: RecurrentModel, record: Record | None = None, warmup: int = 0) -> Array:
    """The state from which an export repeats ``model.simulate(record, warmup)``.

    Without a warm-up, this is the state that the C and ONNX files hold.
    """
    model = _recurrent(model)
    require_count("warmup", warmup, 0)
    if not warmup:
        return model_step(model).initial
    if record is None:
        raise InputError("a warm-up needs a record")
    record = model._record(record, None)
    model._runs(record[: warmup + 1], warmup)  # refuses a warm-up that the record cannot give
    record = record[:warmup]
    u, y = model._scaled(record)
    starts = [member.run(model._timing, record.t, u, y)[0][0] for member in model._members]
    return state_from(model, starts, u[0])


def equilibrium(
    model: RecurrentModel, u: ArrayLike | None = None, *, guess: ArrayLike | None = None
) -> Array:
    """A state at which the model rests under constant inputs. It may be unstable.

    Args:
        model: A recurrent model.
        u: A value for each input. By default their training means.
        guess: A state to search from, which picks among several equilibria. By default the
            search takes a stable one among the states seen in training, or else the nearest.

    Raises:
        TrainingError: If none is found, as for an integrator whose input is not zero.
    """
    model = _recurrent(model)
    inputs = _inputs(model, u)
    scaled = model._signals.inputs.to_network(inputs)
    step = model_step(model)
    guesses = [member.visited for member in model._members]
    if guess is not None:
        state = _vector(guess, len(step.initial), "guess")
        guesses = [state[None, positions] for positions in step.network_states]
    rests = [_rest(member, scaled, x) for member, x in zip(model._members, guesses, strict=True)]
    # One sample settles what an interpolated input remembers.
    return evaluate(step.function, state_from(model, rests, scaled), inputs)[0]


def linearize(
    model: RecurrentModel, u: ArrayLike | None = None, *, x: ArrayLike | None = None
) -> Linearization:
    """The exact derivatives of one sample of the model.

    Args:
        model: A recurrent model.
        u: A value for each input. By default their training means.
        x: The state. By default ``equilibrium(model, u)``.
    """
    model = _recurrent(model)
    inputs = _inputs(model, u)
    step = model_step(model)
    state = equilibrium(model, inputs) if x is None else _vector(x, len(step.initial), "x")
    (a, b), (c, d) = jacobians(step.function, state, inputs)
    outputs = evaluate(step.function, state, inputs)[1]
    return Linearization(a, b, c, d, model.step, state, inputs, outputs)


def state_from(model: RecurrentModel, starts: list[Array], earlier: Array) -> Array:
    """The exported state, from each member's own states and the scaled inputs until now."""
    members = tuple(
        replace(member, initial_state=start, earlier_input=earlier)
        for member, start in zip(model._members, starts, strict=True)
    )
    return model_step(replace(model, _members=members)).initial


def _rest(member: TrainedNetwork, u: Array, guesses: Array) -> Array:
    """A zero of a member's rate: a stable one among the guesses, or else the nearest to them."""
    weights, _ = member.network.split(member.weights)

    def rate(x: Array) -> tuple[Array, Array]:
        value, by_state, _ = maps.differentiate(member.network.rate, weights, x[None], u[None])
        return value[0], by_state[0]

    searches = [optimize.root(rate, guess, jac=True, method="lm", tol=1e-14) for guess in guesses]
    found: list[Array] = [one.x for one in searches if np.abs(one.fun).max() < _AT_REST]
    if not found:
        raise TrainingError(
            "the model has no equilibrium near its training states for these inputs. Try other "
            "inputs or a guess, or give linearize a state"
        )
    center = guesses.mean(axis=0)
    radius = _AMONG * np.linalg.norm(guesses - center, axis=1).max()

    def rank(x: Array) -> tuple[bool, float]:
        distance = float(np.linalg.norm(x - center))
        stable = np.linalg.eigvals(rate(x)[1]).real.max() < 0
        return not (stable and distance <= radius), distance

    return min(found, key=rank)


def _recurrent(given: object) -> RecurrentModel:
    model = as_model(given)
    if not isinstance(model, RecurrentModel):
        raise InputError("a table model has no state")
    return model


def _inputs(model: RecurrentModel, u: ArrayLike | None) -> Array:
    return _vector(model._signals.inputs.offset if u is None else u, len(model.inputs), "u")


def _vector(values: Any, size: int, name: str) -> Array:
    try:
        vector = np.array(values, dtype=np.float64).reshape(size)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be {size} number(s), not {values!r}") from error
    if not np.isfinite(vector).all():
        raise InputError(f"{name} must be finite, not {values!r}")
    return vector
