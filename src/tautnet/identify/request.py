"""What the caller of ``fit`` asked for, checked before any work is done."""

from collections.abc import Sequence
from dataclasses import dataclass

from tautnet.data import limits
from tautnet.errors import InputError, require_choice, require_count, require_positive, require_size
from tautnet.identify.dataset import Dataset
from tautnet.networks.catalog import build_network
from tautnet.networks.family import Family
from tautnet.optimize.updates import RULES
from tautnet.trajectory.schemes import SCHEMES

# The solvers factor a square matrix over the weights: at this size it takes 200 MB in each lane.
MOST_WEIGHTS = 5000


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of ``fit`` that steer training, as its docstring describes them."""

    focus: str
    horizon: int | None
    formulation: str
    solver: str
    scheme: str | None
    delays: Sequence[int] | None
    decay: float | None
    l1: float
    restarts: int | None
    ensemble: int | None
    max_iter: int | None
    time_limit: float | None
    seed: int

    def __post_init__(self) -> None:
        require_choice("focus", self.focus, ("simulation", "forecast"))
        require_choice("formulation", self.formulation, ("auto", "simultaneous", "nested"))
        require_choice("solver", self.solver, ("auto", "lm", *RULES))
        if self.scheme is not None:
            require_choice("scheme", self.scheme, [n for n, s in SCHEMES.items() if s.explicit])
        for name in ("horizon", "restarts", "ensemble", "max_iter"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), 1)
        require_count("seed", self.seed, 0)
        require_size("l1", self.l1)
        if self.decay is not None:
            require_size("decay", self.decay)
        require_positive(time_limit=self.time_limit, optional=True)
        if self.solver in RULES and self.by_interior_point:
            raise InputError(f"{self.solver} needs the nested formulation, without l1")
        if self.horizon is not None and self.focus != "forecast":
            raise InputError('a horizon is for the focus "forecast"')

    @property
    def by_interior_point(self) -> bool:
        """Whether it needs the solver of one network, which trains free runs only."""
        return self.formulation == "simultaneous" or self.l1 > 0

    def fixed_delays(self, data: Dataset) -> tuple[int, ...] | None:
        """Each input's dead time, unless the search is to find them."""
        if self.delays is None:
            # A dead time in samples would tie a continuous model to one step.
            return (
                None if data.timing.even and data.timing.scheme == "euler" else (0,) * data.inputs
            )
        delays = tuple(self.delays)
        if len(delays) != data.inputs:
            raise InputError(f"delays needs one number for each of the {data.inputs} inputs")
        for delay in delays:
            require_count("a delay", delay, 0)
            if 2 * delay >= max(map(len, data.runs)):
                raise InputError(f"a delay of {delay} samples leaves too little of the record")
        if any(delays) and not data.timing.even:
            raise InputError("delays count samples, so they need evenly sampled records")
        return delays


def refuse(job: str, **options: object) -> None:
    """Refuse the options that are given, as they mean nothing for this job."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{', '.join(given)} cannot be given for {job}")


def check_size(family: Family, data: Dataset) -> None:
    """Refuse a request whose smallest network is too large."""
    linear = build_network("state-space", family.order or 1, data.inputs, data.outputs)
    networks = [linear] if family.allows_linear else list(family.first(linear))
    limits.check(limits.STATES, min(network.states for network in networks), "the network")
    weights = min(network.size for network in networks)
    limits.check(limits.WEIGHTS, weights, "the network")
    if weights > MOST_WEIGHTS:
        raise InputError(
            f"the network has {weights:,} weights; the limit for a recurrent one is "
            f"{MOST_WEIGHTS:,}. Use fewer states or units"
        )
