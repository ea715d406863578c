"""A trained model of a table: an average of MLPs between the user's own columns.

features = each input in turn: its number, or a 0/1 entry per category
z[m]     = network.outputs(weights[m], (features - input mean) / input scale)

regression:      output mean + output scale * (mean over m of z[m])
classification:  mean over m of softmax(z[m]), the probability of each class
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.data.table import Table
from tautnet.data.writing import FilePath
from tautnet.equations.graph import Function, Node, argument, constant, entrywise, mean_of
from tautnet.errors import InputError
from tautnet.models import archive, loading
from tautnet.models.table_columns import (
    Category,
    Scaling,
    Variable,
    encode,
    scaled_features,
    warn_of_extrapolation,
    warn_of_gaps,
)
from tautnet.models.table_noise import NoiseShape
from tautnet.networks.mlp import MLP
from tautnet.networks.mlp_graph import layer_values, output_variance
from tautnet.optimize.status import Reason, Status
from tautnet.readers.options import AS_FOUND

KIND = "table"
ROWS_AT_ONCE = 8192  # bounds the memory of the hidden layers
_NO_DEVIATION = "A classifier has no standard deviation. Use its probabilities."


@dataclass(frozen=True)
class Training:
    """How the first member, the best, was trained."""

    solver: str
    status: Status
    alpha: float  # the final weight decay
    history: Array = field(repr=False)  # the mean scaled loss per row, from iteration 0


@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """What ``tautnet train`` saves and a fitted estimator holds as ``model_``.

    Attributes:
        inputs: The columns that it reads, each with ``name``, ``unit`` and ``categories``.
        targets: The columns that it predicts, likewise.
    """

    inputs: tuple[Variable, ...]
    targets: tuple[Variable, ...]  # a classifier has one, whose categories are the classes
    _network: MLP
    _weights: Array  # (members, network.size)
    _input_scaling: Scaling
    _output_scaling: Scaling  # a classifier's changes nothing
    _noise: Array  # (outputs,): the mean variance of the scaled noise; zero in a classifier
    # For the first few members, the packed lower triangle of R, where R'R is the inverse of the
    # penalised Gauss-Newton matrix. No rows in a classifier, or if the network is too large.
    _covariance_roots: NDArray[np.float32]
    _training: Training
    # Older files and pickles lack these.
    _input_ranges: Array | None = None  # (2, features): the lowest and highest in training
    _reading: Mapping[str, Any] | None = None
    _noise_shape: NoiseShape | None = None  # None if the noise is even

    def __post_init__(self) -> None:
        size, (features, *_, outputs) = self._network.size, self._network.sizes
        roots = min(len(self._covariance_roots), len(self._weights))
        expected = {
            "weights": (max(len(self._weights), 1), size),
            "input_mean": (features,),
            "input_scale": (sum(variable.width for variable in self.inputs),),
            "output_mean": (outputs,),
            "output_scale": (sum(variable.width for variable in self.targets),),
            "noise": (outputs,),
            "covariance_roots": (roots, size * (size + 1) // 2),
            "input_ranges": (2, features),
        }
        if self._noise_shape:
            noise_network = self._noise_shape.network
            if noise_network.sizes[0] != features + outputs or noise_network.sizes[-1] != outputs:
                raise ValueError("the noise's network does not fit the model's")
            expected["noise_weights"] = (noise_network.size,)
        for name, array in self._arrays().items():
            shape = expected.get(name)
            if shape and (array.shape != shape or not np.isfinite(array).all()):
                raise ValueError(f"{name} must be finite and of shape {shape}")
        for scaling in (self._input_scaling, self._output_scaling):
            if scaling.scale.shape != scaling.mean.shape or scaling.scale.min() <= 0:
                raise ValueError("each feature needs one positive scale")

    def __repr__(self) -> str:
        targets = ", ".join(variable.name for variable in self.targets)
        return f"<TableModel of {targets}: {len(self._weights)} x {self._network} MLP>"

    @property
    def classes(self) -> tuple[Category, ...]:
        """A classifier's classes, in the order of its probabilities. Empty for a regressor."""
        return self.targets[0].categories

    @property
    def training(self) -> Training:
        """The best network's ``solver``, ``status``, final ``alpha`` and loss ``history``."""
        return self._training

    @property
    def reading(self) -> dict[str, Any]:
        """The flags that read the training file. Later files are read with them too."""
        return dict(self._reading or {})

    @property
    def noise(self) -> Array:
        """Each output's RMS noise over the training rows, (outputs,). Zero in a classifier."""
        return np.asarray(np.sqrt(self._noise) * self._output_scaling.scale)

    def summary(self) -> dict[str, Any]:
        """Return what the model is and how its training ended, as ``train --json`` prints it."""
        training = self._training
        return {
            "task": "classification" if self.classes else "regression",
            "inputs": [variable.name for variable in self.inputs],
            "targets": [variable.name for variable in self.targets],
            "layers": self._network.sizes,
            "activation": self._network.activation,
            "networks": len(self._weights),
            "solver": training.solver,
            "decay": training.alpha,
            "iterations": len(training.history) - 1,
            "status": training.status.reason.value,
            "message": training.status.message,
        }

    def predict(self, table: Any, *, return_std: bool = False) -> Any:
        """Return a class or a value for each row: (rows,), or (rows, targets) if there are several.

        ``table`` is a file or data frame, whose columns are found by name, or an array (rows,
        inputs). With ``return_std``, a regressor also returns the standard deviation of a new
        observation.
        """
        if self.classes:
            if return_std:
                raise InputError(_NO_DEVIATION)
            return np.array(self.classes)[self.predict_proba(table).argmax(axis=1)]
        features = self._features(table)
        columns = 0 if len(self.targets) == 1 else slice(None)
        mean = self._outputs(features)[:, columns]
        return (mean, self._deviations(features)[:, columns]) if return_std else mean

    def predict_proba(self, table: Any) -> Array:
        """Return a classifier's probabilities, (rows, classes)."""
        if not self.classes:
            raise InputError("A regressor has no probabilities. Use predict.")
        return self._outputs(self._features(table))

    def _graph(self, *, std: bool = False) -> Function:
        """Return one row's arithmetic, ``u -> y``, which every export translates.

        A text input is its category's position, and a classifier's ``y`` are probabilities. With
        ``std``, a regressor's standard deviation is a second result.
        """
        u = argument("u", len(self.inputs))
        v = scaled_features(self.inputs, self._input_scaling, u)
        count = len(self._weights)
        members = {
            prefix: layer_values(self._network, weights, v, prefix)
            for number, weights in enumerate(self._weights, start=1)
            for prefix in [f"member{number}_" * (count > 1)]
        }
        if self.classes:
            if std:
                raise InputError(_NO_DEVIATION)
            shares = [entrywise("softmax", m[-1]).named(f"{name}p") for name, m in members.items()]
            return Function("predict", (u,), (mean_of(shares),))
        mean = mean_of([values[-1] for values in members.values()])
        scale = constant("y_scale", self._output_scaling.scale)
        results = [mean * scale + constant("y_offset", self._output_scaling.mean)]
        if std:
            results.append(entrywise("sqrt", self._variance_graph(v, members, mean)) * scale)
        return Function("predict", (u,), tuple(results))

    def _random_rows(self, count: int) -> Array:
        """Return seeded arguments for ``graph``, (count, inputs), spread as in training."""
        rng, scaling = np.random.default_rng(0), self._input_scaling
        firsts = np.cumsum([0, *(variable.width for variable in self.inputs[:-1])])
        rows = rng.normal(scaling.mean[firsts], scaling.scale[firsts], (count, len(firsts)))
        codes = rng.integers([variable.width for variable in self.inputs], size=rows.shape)
        return np.where([bool(variable.categories) for variable in self.inputs], codes, rows)

    def save(self, path: FilePath) -> None:
        """Write the model to a file that ``tautnet.load`` opens."""
        archive.write(path, *self._contents())

    def __reduce__(self) -> tuple[Any, ...]:
        return loading.from_bytes, (archive.to_bytes(*self._contents()),)

    def _contents(self) -> tuple[str, dict[str, Any], dict[str, NDArray[Any]], int]:
        """The file's kind, header, arrays and format."""
        header: dict[str, Any] = {
            "inputs": [asdict(variable) for variable in self.inputs],
            "targets": [asdict(variable) for variable in self.targets],
            "sizes": self._network.sizes,
            "activation": self._network.activation,
            "solver": self._training.solver,
            "status": asdict(self._training.status),
            "alpha": self._training.alpha,
        }
        version = 1
        if self._reading:
            header["reading"], version = self.reading, 2
        if self._noise_shape:
            header["noise_sizes"], version = self._noise_shape.network.sizes, 3
        return KIND, header, self._arrays(), version

    def _table(self, source: Any, needed: tuple[Variable, ...]) -> Table:
        from tautnet.readers.reading import read_table_for  # arrays need not wait for pandas

        if isinstance(source, Table):
            return source
        return read_table_for(source, AS_FOUND, self.reading, needed)

    def _features(self, table: Any) -> Array:
        """Return (rows, features) in the user's units, with NaN where missing."""
        if isinstance(table, str | os.PathLike) or hasattr(table, "columns"):
            features = encode(self.inputs, self._table(table, self.inputs))
        elif any(variable.categories for variable in self.inputs):
            raise InputError("This model has text inputs, so it needs a file or a data frame.")
        else:
            features = np.asarray(table, dtype=np.float64)
        if features.ndim != 2 or features.shape[1] != self._network.sizes[0]:
            raise InputError(f"Expected (rows, {len(self.inputs)}) inputs, not {features.shape}.")
        if np.isinf(features).any():
            raise InputError(f"Row {np.isinf(features).any(axis=1).argmax() + 1} is infinite.")
        warn_of_gaps(self.inputs, features)
        if self._input_ranges is not None:
            warn_of_extrapolation(self.inputs, self._input_ranges, features)
        return features

    def _members(self, features: Array) -> Iterator[tuple[Array, Array]]:
        """Yield slabs of scaled inputs with every member's outputs, (members, rows, outputs)."""
        for start in range(0, max(len(features), 1), ROWS_AT_ONCE):
            x = self._input_scaling.apply(features[start : start + ROWS_AT_ONCE])
            z = np.stack([self._network.outputs(weights, x) for weights in self._weights])
            if self.classes:
                z = np.exp(z - z.max(axis=2, keepdims=True))
                z /= z.sum(axis=2, keepdims=True)
            yield x, z

    def _outputs(self, features: Array) -> Array:
        """Return the values or probabilities, (rows, outputs)."""
        means = [z.mean(axis=0) for _, z in self._members(features)]
        return self._output_scaling.undo(np.concatenate(means))

    def _deviations(self, features: Array) -> Array:
        """Return the predictive standard deviations, (rows, outputs).

        Three variances add: the noise, each member's own uncertainty by the Laplace approximation,
        and the spread between the members.
        """
        variances = []
        for x, z in self._members(features):
            local = self._noise_shape.factors(x, z.mean(axis=0)) if self._noise_shape else 1.0
            variances.append(self._noise * (local + self._leverage(x)) + z.var(axis=0))
        variance: Array = np.concatenate(variances)
        return self._output_scaling.scale * np.sqrt(variance)

    def _leverage(self, x: Array) -> Array:
        """Return the Laplace variance of each output, in units of its noise variance."""
        total = np.zeros((len(x), self._network.sizes[-1]))
        if not len(self._covariance_roots) or not len(x):
            return total
        from tautnet.networks.mlp_loss import Loss  # plain predictions need not wait for Numba

        loss = Loss(self._network, x, total)
        for weights, root in self._posteriors():
            total += loss.output_variance(np.array(weights), root)
        return total / len(self._covariance_roots)

    def _variance_graph(self, v: Node, members: Mapping[str, list[Node]], mean: Node) -> Node:
        """The scaled variance that ``_deviations`` finds, from each member's layers."""
        gaps = [values[-1] - mean for values in members.values()]
        noise = constant("noise", self._noise)
        leverages = [
            output_variance(self._network, weights, root, members[prefix], prefix)
            for prefix, (weights, root) in zip(members, self._posteriors(), strict=False)
        ]
        local = self._noise_shape.graph(v, mean) if self._noise_shape else 1.0
        own = noise * (mean_of(leverages) + local if leverages else local)
        return mean_of([gap * gap for gap in gaps]) + own

    def _posteriors(self) -> Iterator[tuple[Array, Array]]:
        """Yield the weights and the unpacked covariance root of each member that has one."""
        for weights, packed in zip(self._weights, self._covariance_roots, strict=False):
            root = np.zeros((len(weights), len(weights)))
            root[np.tri(len(weights), dtype=bool)] = packed
            yield weights, root

    def _arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {
            "weights": self._weights,
            "input_mean": self._input_scaling.mean,
            "input_scale": self._input_scaling.scale,
            "output_mean": self._output_scaling.mean,
            "output_scale": self._output_scaling.scale,
            "noise": self._noise,
            "covariance_roots": self._covariance_roots,
            "history": self._training.history,
        }
        if self._input_ranges is not None:
            arrays["input_ranges"] = self._input_ranges
        if self._noise_shape:
            arrays["noise_weights"] = self._noise_shape.weights
        return arrays

    @classmethod
    def _from_archive(
        cls, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
    ) -> "TableModel":
        status = Status(Reason(header["status"]["reason"]), str(header["status"]["message"]))
        shape = None
        if "noise_sizes" in header:
            shape = NoiseShape(MLP(tuple(map(int, header["noise_sizes"]))), arrays["noise_weights"])
        return cls(
            inputs=tuple(map(Variable.from_json, header["inputs"])),
            targets=tuple(map(Variable.from_json, header["targets"])),
            _network=MLP(tuple(map(int, header["sizes"])), header["activation"]),
            _weights=arrays["weights"].astype(np.float64),
            _input_scaling=Scaling(arrays["input_mean"], arrays["input_scale"]),
            _output_scaling=Scaling(arrays["output_mean"], arrays["output_scale"]),
            _noise=arrays["noise"],
            _covariance_roots=arrays["covariance_roots"],
            _training=Training(header["solver"], status, float(header["alpha"]), arrays["history"]),
            _input_ranges=arrays.get("input_ranges"),
            _reading=AS_FOUND.over(header.get("reading", {})).flags(),
            _noise_shape=shape,
        )
