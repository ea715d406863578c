"""What a user may ask of the trainer, and what each "auto" turns into."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from tautnet.data import limits
from tautnet.errors import InputError, require_choice, require_count, require_positive, require_size
from tautnet.networks.mlp import ACTIVATIONS, MLP
from tautnet.optimize.updates import RULES

Auto = Literal["auto"]
SOLVERS = ("auto", "lm", *RULES)
LARGE_SOLVER = "hartley"

WIDTH, WIDEST = 20, 100  # of the first automatic layer, which grows only with the outputs
# Rows for each weight. With fewer, a second layer overfits a classifier, or a regression.
AMPLE_ROWS, DEEP_ROWS = 10, 3

# A Gauss-Newton matrix costs about as much as (weights x outputs) / 10 gradients.
LM_SIZE = 2000  # above this product, the quasi-Newton methods arrive sooner
EVIDENCE_SIZE = 20_000  # above it, even an occasional matrix would outweigh the training
EVIDENCE_WEIGHTS = 2000  # above this many, so would its inverse
LM_BYTES = 2e9
SHARED_MATRICES, MATRICES_PER_THREAD = 3, 2

MOST_RESTARTS = 8  # averaging gains little beyond
RESTART_WORK = 4e9  # multiplications per iteration, over all restarts: about a tenth of a second


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """The estimators' parameters. ``MLPRegressor`` documents them."""

    hidden_layer_sizes: Iterable[int] | int | Auto = "auto"
    activation: str = "tanh"
    solver: str = "auto"
    alpha: float | Auto = "auto"
    max_iter: int | Auto = "auto"
    tol: float = 1e-7
    restarts: int | Auto = "auto"
    average: bool = True
    early_stopping: bool | Auto = "auto"
    validation_fraction: float = 0.15
    n_iter_no_change: int | Auto = "auto"
    keep_spikes: bool = False
    time_limit: float | None = None
    jobs: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("max_iter", "restarts", "n_iter_no_change"):
            require_count(name, _unless_auto(getattr(self, name), 1), 1)
        require_count("seed", self.seed, 0)
        require_choice("solver", self.solver, SOLVERS)
        require_choice("activation", self.activation, ACTIVATIONS)
        require_size("alpha", _unless_auto(self.alpha, 0))
        require_size("tol", self.tol)
        require_positive(time_limit=self.time_limit, optional=True)
        require_positive(validation_fraction=self.validation_fraction)
        if self.validation_fraction >= 1:
            raise InputError(f"validation_fraction must be below 1, not {self.validation_fraction}")
        for name in ("average", "keep_spikes"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.early_stopping not in (True, False, "auto"):
            raise InputError(f"early_stopping must be True or False, not {self.early_stopping!r}")


@dataclass(frozen=True)
class TablePlan:
    """The settings for one table, with nothing left to choose."""

    network: MLP
    solver: str
    alpha: float | None  # None: the trainer's choice
    curvature: bool  # whether the Gauss-Newton matrix is affordable
    max_iter: int
    tol: float
    restarts: int
    patience: int | None  # None: no early stopping
    threads: int

    @property
    def follows_evidence(self) -> bool:
        return self.alpha is None and self.curvature


def make_plan(
    settings: TableSettings, rows: int, features: int, outputs: int, *, classify: bool, threads: int
) -> TablePlan:
    """Settle every "auto", and refuse a network that is too large before memory is spent."""
    most = rows / (AMPLE_ROWS if classify else DEEP_ROWS)
    hidden = _hidden(settings.hidden_layer_sizes, most, features, outputs)
    network = MLP((features, *hidden, outputs), settings.activation)
    limits.check(limits.WEIGHTS, network.size, f"a {network} network")
    size = network.size * (outputs - classify)
    solver = _unless_auto(settings.solver, "lm" if size <= LM_SIZE else LARGE_SOLVER)
    lm = solver == "lm"
    curvature = lm or (size <= EVIDENCE_SIZE and network.size <= EVIDENCE_WEIGHTS)
    alpha = _unless_auto(settings.alpha, None)
    early_stopping = _unless_auto(settings.early_stopping, alpha is None and not curvature)
    affordable = int(RESTART_WORK // ((rows + network.size) * size * network.size))
    # Few rows for the weights call for a second opinion on the decay, whatever it costs.
    fewest = 2 if alpha is None and curvature and rows < AMPLE_ROWS * network.size else 1
    # No decay asks for the plain least-squares fit of one network.
    restarts = 1 if alpha == 0 else min(max(affordable, fewest), MOST_RESTARTS)
    patience = _unless_auto(settings.n_iter_no_change, 10 if lm else 100)
    return TablePlan(
        network=network,
        solver=solver,
        alpha=alpha,
        curvature=curvature,
        max_iter=_unless_auto(settings.max_iter, 200 if lm else 3000),
        tol=settings.tol,
        restarts=_unless_auto(settings.restarts, restarts),
        patience=patience if early_stopping else None,
        threads=_threads_that_fit(network, threads) if curvature else threads,
    )


def _unless_auto(value: Any, automatic: Any) -> Any:
    return automatic if value == "auto" else value


def _hidden(given: Any, most_weights: float, features: int, outputs: int) -> tuple[int, ...]:
    if isinstance(given, str) and given == "auto":
        width = min(max(WIDTH, 2 * outputs), WIDEST)
        deep = (width, width // 2)
        return deep if MLP((features, *deep, outputs)).size <= most_weights else (width,)
    sizes = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for size in sizes:
        require_count("each hidden layer's size", size, 1)
    return tuple(map(int, sizes))


def _threads_that_fit(network: MLP, threads: int) -> int:
    matrix = 8 * network.size**2
    fitting = int((LM_BYTES / matrix - SHARED_MATRICES) // MATRICES_PER_THREAD)
    if fitting < 1:
        needed = (SHARED_MATRICES + MATRICES_PER_THREAD) * matrix
        raise InputError(
            f"A {network} network has {network.size:,} weights, for which the solver lm would need "
            f"{needed / 1e9:,.1f} GB; its limit is {LM_BYTES / 1e9:g} GB. Use the solver "
            f"{LARGE_SOLVER}, whose memory grows only in proportion to the weights."
        )
    return min(threads, fitting)
