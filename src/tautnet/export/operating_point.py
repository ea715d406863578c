"""States of an exported model: where a run starts, where it rests, and the linear model there."""

from numpy.typing import ArrayLike

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.errors import InputError
from tautnet.export.description import as_model
from tautnet.models.innovation_form import innovation_form
from tautnet.models.observer_step import observer_step
from tautnet.models.operating_point import Linearization, linearized, rest_state
from tautnet.models.recurrent import RecurrentModel

__all__ = ["Linearization", "equilibrium", "initial_state", "linearize"]


def initial_state(
    model: RecurrentModel, record: Record | None = None, warmup: int = 0, *, observer: bool = False
) -> Array:
    """The state from which an export repeats ``model.simulate(record, warmup)``.

    Without a warm-up, this is the state that the C and ONNX files hold. With ``observer``, it
    is the state ``z`` from which an exported observer repeats ``model.observer()``.
    """
    if observer and warmup:
        raise InputError("an observer takes no warm-up: give it those samples one by one")
    model = _recurrent(model)
    return (observer_step(model._forecaster) if observer else model._graph(record, warmup)).initial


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
    return rest_state(_recurrent(model)._graph(), u, guess)


def linearize(
    model: RecurrentModel,
    u: ArrayLike | None = None,
    *,
    x: ArrayLike | None = None,
    observer: bool = False,
) -> Linearization:
    """The exact derivatives of one sample of the model.

    Args:
        model: A recurrent model.
        u: A value for each input. By default their training means.
        x: The state. By default ``equilibrium(model, u)``.
        observer: Add the disturbances' states, and the observer's steady gain ``K``.
    """
    step = _recurrent(model)._graph()
    linear = linearized(step, u, x)
    return innovation_form(step, linear) if observer else linear


def _recurrent(given: object) -> RecurrentModel:
    model = as_model(given)
    if not isinstance(model, RecurrentModel):
        raise InputError("a table model has no state")
    return model
