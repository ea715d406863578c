"""A trained recurrent model, in the user's own units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.data import limits
from tautnet.data.record import Record
from tautnet.data.writing import FilePath
from tautnet.errors import InputError, TrainingError, require_count, require_positive, warn
from tautnet.logs.treatments import as_in_training
from tautnet.models import archive, experiments, frames, loading, recurrent_file, stretches, trust
from tautnet.models.combination import Adaptation
from tautnet.models.controlled import ControlledRun
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.frames import DataFrame
from tautnet.models.observer import Forecast, Forecaster, Observer
from tautnet.models.response import Responder, Response, StepResponse
from tautnet.models.scores import Score, score_outputs, with_forecast
from tautnet.models.signals import Signals
from tautnet.models.step import Step, model_step
from tautnet.models.trained import TrainedNetwork
from tautnet.models.verdict import Training, verdict
from tautnet.models.warmup import warmed_up
from tautnet.networks.physical import EquationNetwork
from tautnet.trajectory.grid import Timing


@dataclass(frozen=True, eq=False)
class Simulation:
    """All that one free run gives.

    Attributes:
        record: The record, with the model's signals in the model's order.
        warmup: The samples that set the initial state.
        y: (samples, outputs), NaN from where the run diverges.
        low: (samples, outputs) the lowest output among an ensemble's members.
        high: The highest.
        states: Each member's states, (samples, states).
        named_states: The states that have names, as in a user's equations, in their own units.
        failure: Where the run diverged, as a message. Empty if it did not.
    """

    record: Record
    warmup: int
    y: Array
    low: Array
    high: Array
    states: tuple[Array, ...]
    named_states: dict[str, Array]
    failure: str

    def checked(self) -> "Simulation":
        """The run itself, unless it diverged: that raises ``TrainingError``."""
        if self.failure:
            raise TrainingError(self.failure)
        return self


@dataclass(frozen=True, eq=False, repr=False)
class RecurrentModel:
    """One recurrent network, or an ensemble of them, that simulates and forecasts a system.

    ``fit``, ``track``, ``oscillator`` and ``load`` make these; the constructor is private.
    """

    _members: tuple[TrainedNetwork, ...]
    _timing: Timing
    _signals: Signals
    _baseline: TrainedNetwork | None = None  # the linear model of the same record
    _history: Mapping[str, Array] = field(default_factory=dict)  # columns, a row per iteration
    _period: float | None = None
    _floquet_multipliers: NDArray[np.complex128] | None = None
    _knowledge: Mapping[str, Any] = field(default_factory=dict)  # the user's statements, as JSON
    _weighted: TrimmedMean | None = None  # how the members are combined, unless they count alike
    _adaptation: Adaptation | None = None
    _training: Training | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The inputs' names."""
        return self._signals.inputs.names

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs' names."""
        return self._signals.outputs.names

    @property
    def units(self) -> dict[str, str]:
        """The unit of each signal that has one."""
        return dict(self._signals.units)

    @property
    def scheme(self) -> str:
        """The scheme that simulates the model."""
        return self._timing.scheme

    @property
    def step(self) -> float:
        """The usual interval between the training samples."""
        return self._timing.step

    @property
    def continuous(self) -> bool:
        """Whether the model holds at any step. If not, it refuses records with another."""
        return self._timing.continuous

    @property
    def period(self) -> float | None:
        """An oscillator's period; None for other models."""
        return self._period

    @property
    def floquet_multipliers(self) -> NDArray[np.complex128] | None:
        """An oscillator's Floquet multipliers, largest first; None for other models."""
        return self._floquet_multipliers

    @property
    def weights(self) -> Array:
        """A single CTRNN's matrix W, per unit of time. Otherwise all weights in a vector."""
        first, *others = self._members
        if others:
            return np.concatenate([member.weights for member in self._members])
        return first.network.shown(first.weights, first.time_scale)

    @property
    def baseline(self) -> "RecurrentModel | None":
        """The linear model that ``fit`` found for the same records."""
        if self._baseline is None:
            return None
        return replace(self._alone(self._baseline), _baseline=None, _history={})

    @property
    def members(self) -> tuple["RecurrentModel", ...]:
        """Each of an ensemble's networks as a model of its own."""
        return tuple(map(self._alone, self._members))

    def _alone(self, member: TrainedNetwork) -> "RecurrentModel":
        adaptation = self._adaptation and replace(self._adaptation, forecasters=())
        return replace(
            self, _members=(member,), _weighted=None, _adaptation=adaptation, _training=None
        )

    @property
    def member_weights(self) -> Array:
        """How much each of ``members`` counts in the ensemble. The sum is 1."""
        return self._mean.weights.copy()

    @property
    def _mean(self) -> TrimmedMean:
        return self._weighted or TrimmedMean.equal(len(self._members))

    @property
    def history(self) -> dict[str, Array]:
        """The training's history: a column for each figure, with a row for each iteration."""
        return dict(self._history)

    @property
    def knowledge(self) -> dict[str, Any]:
        """What the user stated of the plant, as the model file holds it."""
        return dict(self._knowledge)

    @property
    def verdict(self) -> str:
        """What it is fit for, and what limits it. Only a model from ``fit`` has one."""
        if not self._training:
            return ""
        return verdict(self._training, None if self._unstepped else self._responder, self._signals)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those that ``fit`` gave for it."""
        return self._training.warnings if self._training else ()

    def describe(self) -> str:
        """The networks and their scheme, in one line."""
        first, count = str(self._members[0].network), len(self._members)
        networks = first if count == 1 else f"ensemble of {count}, led by {first}"
        time = "continuous time" if self.continuous else "discrete time"
        step = f"{self.step:.6g} {self._signals.time_unit}".strip()
        if self._unstepped:
            return f"{networks}; {time}, with error control"
        return f"{networks}; {time}, {self.scheme} at a step of {step}"

    def _graph(self, record: Record | None = None, warmup: int = 0) -> Step:
        """One sample as arithmetic, which exports translate. It starts where ``simulate`` does."""
        require_count("warmup", warmup, 0)
        self._require_steps()
        if not warmup:
            return model_step(self._members, self._mean, self._timing, self._signals)
        if record is None:
            raise InputError("a warm-up needs a record")
        record = self._record(record, None)
        u, y = self._warmup_signals(record, warmup)
        warmed = record.t, u, y[:warmup]
        members = tuple(warmed_up(member, self._timing, *warmed) for member in self._members)
        return model_step(members, self._mean, self._timing, self._signals)

    def run(
        self,
        record: Record | DataFrame | None = None,
        warmup: int | None = None,
        *,
        duration: float | None = None,
    ) -> Simulation:
        """``simulate`` and ``band`` in one run, with the states. Divergence raises no error."""
        record = self._record(record, duration)
        if warmup is None:
            usual = stretches.usual_warmup(record)
            warmup = usual if not self.period and stretches.can_warm_up(record, usual) else 0
        run = self._run(record, warmup)
        if not run.failure:
            trust.warn_outside_range(self._signals.outputs, run.y[warmup:], "simulated output")
        return run

    def simulate(
        self,
        record: Record | DataFrame | None = None,
        warmup: int | None = None,
        *,
        duration: float | None = None,
    ) -> Array | DataFrame:
        """Run freely, and return the outputs (samples, outputs).

        Given a data frame, it returns one with the same index, as ``band`` and ``forecast`` do.

        Args:
            record: The times and inputs. Its outputs are read during the warm-up only.
            warmup: Estimate the initial state from this many first samples of the outputs. By
                default as in ``score``. With 0, without outputs, or for an oscillator by default,
                start from the stored initial state.
            duration: In place of a record, for a model without inputs: sample at ``step`` from
                time 0 to this time.

        Raises:
            TrainingError: If the run diverges.
        """
        run = self.run(record, warmup, duration=duration).checked()
        return frames.like(record, run.record, run.y)

    def band(
        self,
        record: Record | DataFrame | None = None,
        warmup: int | None = None,
        *,
        duration: float | None = None,
    ) -> tuple[Array | DataFrame, Array | DataFrame]:
        """The lowest and highest output among an ensemble's members, as ``simulate`` runs them.

        It shows where the training data leave the model unsure; it is no confidence interval.
        For a single network both equal its output.
        """
        run = self.run(record, warmup, duration=duration)
        return frames.like(record, run.record, run.low), frames.like(record, run.record, run.high)

    def score(
        self, record: Record | DataFrame, warmup: int | None = None, *, horizon: int | None = None
    ) -> Score:
        """Compare a free run with a record's outputs, from the end of the warm-up on.

        Args:
            record: Times, inputs and measured outputs.
            warmup: As in ``simulate``. By default 50 samples, or a fifth of a shorter record.
            horizon: Also score ``forecast`` at this horizon, on the same samples. A diverging free
                run then scores infinity and is no error.
        """
        record = self._record(record, None)
        warmup = stretches.usual_warmup(record) if warmup is None else warmup
        run = self.run(record, warmup)
        if horizon is None:
            return score_outputs(run.record, run.checked().y, warmup)
        forecast = self._forecast(record, horizon)
        if horizon >= len(record):
            raise InputError(f"a horizon of {horizon} is too long for {len(record)} samples")
        free = score_outputs(run.record, run.y, warmup)
        return with_forecast(free, run.record.y, forecast, horizon)

    def forecast(self, record: Record | DataFrame, horizon: int = 1) -> Forecast:
        """Predict each sample from the inputs up to it and the outputs ``horizon`` or more before.

        Missing outputs are skipped, so the record may end with planned inputs alone. The members'
        weights and the interval follow the latest errors, and a single wild reading is left out.
        """
        own = self._record(record, None)
        trust.warn_of_new_inputs(self._signals, own.t, own.u, self.step)
        return Forecast(*(frames.like(record, own, part) for part in self._forecast(own, horizon)))

    def responses(self) -> dict[str, dict[str, Response]]:
        """By output and then input: the gain, dead time and lag of a small step from the mean."""
        if self._unstepped:
            unknown = Response(None, None, None, f"not known: the equations {self._unstepped}")
            return {output: dict.fromkeys(self.inputs, unknown) for output in self.outputs}
        return self._responder.responses()

    def step_response(self, input: str, duration: float) -> StepResponse:
        """What a small step in one input, from the mean inputs, does until this time."""
        return self._responder.step_response(input, duration)

    @cached_property
    def _responder(self) -> Responder:
        self._require_steps()
        return Responder(self._members, self._mean, self._timing, self._signals)

    def observer(self) -> Observer:
        """``forecast`` for one sample at a time, from the stored initial state."""
        self._warn_without_noise_model()
        return Observer(self._forecaster)

    def save(self, path: FilePath) -> None:
        """Write the model file, atomically. ``tautnet.load`` opens it."""
        archive.write(path, "recurrent", *self._packed())

    def _packed(self) -> tuple[dict[str, Any], dict[str, Any], int]:
        return recurrent_file.pack(**{one.name: getattr(self, one.name) for one in fields(self)})

    @classmethod
    def _from_archive(cls, header: dict[str, Any], arrays: dict[str, Any]) -> "RecurrentModel":
        return cls(**recurrent_file.unpack(header, arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's file, so it opens in every version that reads the file."""
        content = archive.to_bytes("recurrent", *self._packed())
        return loading.from_bytes, (content,)

    def __repr__(self) -> str:
        return f"<RecurrentModel: {self.describe()}; {self.inputs} -> {self.outputs}>"

    def _record(self, record: Record | DataFrame | None, duration: float | None) -> Record:
        """The record to run on, with the model's signals in its order, treated as in training."""
        if (record is None) == (duration is None):
            raise InputError("give either a record or a duration")
        if duration is not None:
            if self.inputs:
                raise InputError(f"the model needs a record of its inputs {', '.join(self.inputs)}")
            require_positive(duration=duration)
            limits.check(limits.SAMPLES, duration / self.step, "the run")
            record = Record(t=np.arange(int(duration / self.step + 1e-6) + 1) * self.step)
        if frames.is_frame(record):
            record = frames.read_for(self, record, optional=True).record
        if not isinstance(record, Record):
            kind = type(record).__name__
            raise InputError(f"expected a tautnet.Record or a data frame, not {kind}")
        if not record._timed:
            record = record._with(t=record.t * self.step, _timed=True)
        matched = record._matched(self.inputs, self.outputs, self.units)
        treated = as_in_training(matched, self._signals.treatments)
        if self._physical:
            return experiments.in_time(treated, self._signals.time_unit, self._signals.epoch)
        return treated

    @property
    def _physical(self) -> EquationNetwork | None:
        network = self._members[0].network
        return network if isinstance(network, EquationNetwork) else None

    @property
    def _unstepped(self) -> str:
        """Why no fixed step can follow the model, if none can."""
        return self._physical.unstepped if self._physical else ""

    def _require_steps(self) -> None:
        if self._unstepped:
            raise InputError(
                f"these equations {self._unstepped}, so they only simulate. Forecasts, exports and "
                "responses take fixed steps, which cannot follow them"
            )

    def _scaled(self, record: Record) -> tuple[Array, Array]:
        return self._signals.inputs.to_network(record.u), self._signals.outputs.to_network(record.y)

    def _warn_without_noise_model(self) -> None:
        if any(member.noise_model is None for member in self._members):
            warn(
                "this model has no noise model, so it forecasts by its warm-up, and its intervals "
                "are rough. A new fit would do better"
            )

    def _forecast(self, record: Record, horizon: int) -> Forecast:
        require_count("horizon", horizon, 1)
        self._warn_without_noise_model()
        parts = (record[rows] for rows in record._stretches())
        each = [
            [*self._forecaster_for(p).over(p.t, *self._scaled(p), min(horizon, len(p)))]
            for p in parts
        ]
        return Forecast(*np.concatenate(each, axis=1))

    def _forecaster_for(self, record: Record) -> Forecaster:
        """Equations may have first values and parameters that depend on the record."""
        forecaster, network = self._forecaster, self._physical
        if not (network and network.controlled):
            return forecaster
        run = ControlledRun(self._members[0], network, self._timing, record)
        return replace(forecaster, members=(run.started(),))

    @cached_property
    def _forecaster(self) -> Forecaster:
        self._require_steps()
        how = self._adaptation
        members = self._members[: how.leaders] + how.forecasters if how else self._members
        return Forecaster(members, self._mean, self._adaptation, self._timing, self._signals)

    def _warmup_signals(self, record: Record, warmup: int) -> tuple[Array, Array]:
        """The scaled inputs and outputs, if they allow this warm-up."""
        require_count("warmup", warmup, 0)
        if warmup > len(record):
            raise InputError(f"the warm-up is {warmup} samples, but the record has {len(record)}")
        if warmup and not stretches.can_warm_up(record, warmup):
            raise InputError(f"a warm-up needs measured outputs in the first {warmup} samples")
        return self._scaled(record)

    def _run(self, record: Record, warmup: int) -> Simulation:
        given = self._timing, record, *self._warmup_signals(record, warmup), warmup
        trust.warn_of_new_inputs(self._signals, record.t, record.u, self.step)
        runs = (stretches.free_run(member, *given) for member in self._members)
        states, scaled = zip(*runs, strict=True)
        with np.errstate(over="ignore", invalid="ignore"):
            each = self._signals.outputs.to_user(np.array(scaled))
            outputs = self._mean.of(each)
        failure, row = "", trust.first_diverged(self._signals, record.u, outputs)
        if row is not None:
            outputs[row:] = np.nan
            failure = (
                f"the free run diverged at {self._signals.time_name} = {record.t[row]:g}: the "
                "model is unstable on this record. Its forecasts (horizon) can still be scored"
            )
        y, low, high = map(
            self._signals.clipped, (outputs, np.fmin.reduce(each), np.fmax.reduce(each))
        )
        first = self._members[0]
        naming = getattr(first.network, "named_states", None)
        named = naming(first.weights, states[0]) if naming else {}
        scored = stretches.to_score(record, warmup)
        return Simulation(scored, warmup, y, low, high, states, named, failure)
