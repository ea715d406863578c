"""The scikit-learn estimators: checks and conventions around ``fit_table``."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tautnet.arrays import Array
from tautnet.errors import InputError
from tautnet.estimators.rows import Rows, group_numbers
from tautnet.estimators.settings import Auto, TableSettings
from tautnet.estimators.training import fit_table, warn_of_spikes
from tautnet.models.table_columns import Category, Variable


class _MLP(BaseEstimator):  # type: ignore[misc]
    keep_spikes = False  # for pickles from before this parameter

    def __init__(
        self,
        hidden_layer_sizes: Iterable[int] | int | Auto = "auto",
        activation: str = "tanh",
        *,
        solver: str = "auto",
        alpha: float | Auto = "auto",
        max_iter: int | Auto = "auto",
        tol: float = 1e-7,
        restarts: int | Auto = "auto",
        average: bool = True,
        early_stopping: bool | Auto = "auto",
        validation_fraction: float = 0.15,
        n_iter_no_change: int | Auto = "auto",
        keep_spikes: bool = False,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.restarts = restarts
        self.average = average
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.keep_spikes = keep_spikes
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(
        self,
        x: Array,
        y: Array,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        targets: Sequence[Variable],
    ) -> Self:
        names = getattr(self, "feature_names_in_", _numbered("x", x.shape[1]))
        group = None if groups is None else group_numbers(groups, len(x), "groups")
        rows = Rows(x, y, _checked_weights(sample_weight, len(x)), group)
        fit = fit_table(rows, [Variable(n) for n in names], targets, self._settings())
        self.model_, self.spikes_ = fit.model, fit.spikes
        warn_of_spikes(fit.spikes, "at index", "set keep_spikes=True")
        training = self.model_.training
        self.solver_, self.status_, self.alpha_ = training.solver, training.status, training.alpha
        self.loss_curve_, self.n_iter_ = training.history, len(training.history) - 1
        return self

    def _settings(self) -> TableSettings:
        given = {name: getattr(self, name) for name in _MLP._get_param_names()}
        state, jobs = given.pop("random_state"), given.pop("n_jobs")
        seed = (
            state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1)
        )
        return TableSettings(**given, seed=int(seed), jobs=jobs and effective_n_jobs(jobs))

    def _checked(self, x: ArrayLike) -> Any:
        check_is_fitted(self, "model_")
        return validate_data(self, x, dtype=np.float64, reset=False)


class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """A multilayer perceptron for regression, with scaling and weight decay that set themselves.

    Args:
        hidden_layer_sizes: Units in each hidden layer. "auto" is (20,), or (20, 10) given three
            rows for each weight (ten in a classifier), and wider for more than ten outputs.
        activation: "tanh", "logistic", "relu" or "identity".
        solver: "lm" (Levenberg-Marquardt) or a quasi-Newton method: "hartley", "diagonal", "gb2",
            "gb1", "ln", "oss" or "lbfgs". "auto" is "lm" up to 2,000 weights times outputs, and
            "hartley" beyond.
        alpha: The weight decay: training minimises the loss summed over standardised rows, plus
            alpha / 2 times the sum of squared weights and biases. "auto" follows MacKay's evidence
            rule, or uses 0.1 and early stopping if the network is too large for that.
        max_iter: The most iterations for each network. "auto" is 200 for "lm" and 3,000 otherwise.
        tol: The least relative decrease of the objective for "lm"; otherwise the least gradient
            per row.
        restarts: Networks to train from different random weights. "auto" is up to 8, fewer on
            large problems, and 1 if ``alpha`` is 0.
        average: Whether to average the networks, leaving out any that got stuck, or keep only the
            best.
        early_stopping: Whether to hold out some rows and keep the weights that do best on them.
        validation_fraction: The share of rows that early stopping holds out.
        n_iter_no_change: Iterations without gain after which early stopping ends. "auto" is 10 for
            "lm", otherwise 100.
        keep_spikes: Train on every row. Otherwise, unless ``alpha`` is 0, a regressor leaves out
            rows whose target is far from what the others suggest, and names them in a warning.
        time_limit: Seconds for the whole fit, apart from compiling. If they are too few for the
            table, it trains on a random part of the rows, with a warning.
        n_jobs: Threads, used on tables of more than 4,096 rows. None is as many as the BLAS library
            may use. Without a time limit, the result does not depend on it.
        random_state: Seeds the starting weights and the validation split.

    Attributes:
        model_: The ``TableModel``, whose ``save`` writes a file for ``tautnet.load`` and the
            command line.
        spikes_: The indices of the rows that were left out as spikes.
        solver_: The solver that was used.
        status_: Why the best network stopped.
        alpha_: Its final decay.
        n_iter_: Its iterations.
        loss_curve_: Its mean loss on the standardised rows, from iteration 0.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on X (rows, features) and y (rows,) or (rows, outputs).

        Weights that are all whole numbers count repeated rows. Other weights are relative.
        ``groups`` (rows,) names each row's batch, subject or specimen, if new rows will come from
        new ones. Without it, rows with the same or nearly the same inputs are taken for a group.
        """
        labels = list(getattr(y, "columns", [getattr(y, "name", None)]))
        x, values = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        values = check_array(values, dtype=np.float64, ensure_2d=False, input_name="y")
        self._flat = values.ndim == 1
        values = values.reshape(len(x), -1)
        if not all(isinstance(label, str) for label in labels):
            labels = ["y"] if values.shape[1] == 1 else _numbered("y", values.shape[1])
        return self._fit(x, values, sample_weight, groups, [Variable(label) for label in labels])

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return predictions shaped like y, and if asked a new observation's standard deviation."""
        x = self._checked(X)
        shape = (len(x),) if self._flat else (len(x), -1)
        if return_std:
            return tuple(part.reshape(shape) for part in self.model_.predict(x, return_std=True))
        return self.model_.predict(x).reshape(shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A multilayer perceptron with softmax outputs, trained on the cross-entropy.

    It has the parameters and attributes of ``MLPRegressor``, and ``classes_``.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on X (rows, features) and labels y (rows,).

        Weights that are all whole numbers count repeated rows. Other weights are relative.
        ``groups`` (rows,) names each row's batch, subject or specimen, if new rows will come from
        new ones. Without it, rows with the same or nearly the same inputs are taken for a group.
        """
        name = getattr(y, "name", None)
        x, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds one class, and a classifier needs at least two.")
        classes = tuple(map(_storable, self.classes_))
        target = Variable(name if isinstance(name, str) else "y", categories=classes)
        return self._fit(x, np.eye(len(classes))[codes], sample_weight, groups, [target])

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probability of each class, (rows, classes)."""
        x = self._checked(X)
        return self.model_.predict_proba(x)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the logarithm of ``predict_proba``."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: ArrayLike) -> Any:
        """Return the most probable class of each row."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


def _storable(label: Any) -> Category:
    """Return a class label as a value that JSON can hold."""
    plain = label.item() if isinstance(label, np.generic) else label
    return plain if isinstance(plain, Category) else str(plain)


def _checked_weights(sample_weight: ArrayLike | None, rows: int) -> Array:
    weight = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    if weight.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {weight.shape}, but there are {rows} rows.")
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    if not weight.any():
        raise InputError("Every sample_weight is zero, so there is nothing to train on.")
    return np.full(rows, weight)
