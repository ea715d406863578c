"""The options of ``fit``, for Python and the command line alike. Importing this is quick."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Literal

from tautnet.errors import InputError, require_choice, require_count, require_positive, require_size


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """How to search and to train. An update, and a fit of equations, refuse those they cannot use.

    Attributes:
        focus: Whether the free run (simulation) or the forecast decides the choice. The model does
            both.
        horizon: The samples ahead that the focus forecast cares about; 1 by default.
        formulation: Whether the states come from a run (nested, which auto means) or are unknowns
            too (simultaneous).
        solver: lm for Levenberg-Marquardt, or a quasi-Newton method: oss, ln, gb1, gb2, hartley or
            diagonal. By default the cheaper.
        scheme: euler for a discrete-time model, rk4 for a continuous one. By default euler if the
            samples are even and the inputs held.
        interpolation: Whether inputs hold between samples, or are linear. By default they hold,
            but for equations the likelihood chooses.
        delays: Each input's dead time in samples.
        decay: The weight decay, in units of the error's variance; 1 is typical.
        l1: Adds this times the sum of the weights' magnitudes to the mean squared error of the
            standardised outputs. Weights that it removes are exactly zero.
        restarts: How many times each of the first networks is started at random.
        ensemble: The most members of the model. 1 asks for the best single network, which is the
            default when the size is given.
        max_iter: The most iterations in each round of a network's training.
        profile: For equations, take the intervals from the profile likelihood. It is slower, and
            truer where a parameter is poorly known.
        time_limit: Seconds after which the best model so far is returned. A long one allows a
            longer search.
        seed: Without a time limit, one seed gives one model on any number of cores, given the same
            kind of processor and the same libraries.
        jobs: Cores to use; all by default.
        cluster: The address of a Dask scheduler, such as tcp://HOST:8786, whose workers then train
            the candidates.
    """

    focus: Literal["simulation", "forecast"] = "simulation"
    horizon: int | None = None
    formulation: Literal["auto", "simultaneous", "nested"] = "auto"
    solver: str = "auto"
    scheme: Literal["euler", "rk4"] | None = None
    interpolation: Literal["hold", "linear"] | None = None
    delays: Sequence[int] | None = None
    decay: float | None = None
    l1: float = 0.0
    restarts: int | None = None
    ensemble: int | None = None
    max_iter: int | None = None
    profile: bool = False
    time_limit: float | None = None
    seed: int = 0
    jobs: int | None = None
    cluster: str | None = None

    def check(self) -> None:
        """Refuse values that no job can use."""
        from tautnet.optimize.updates import RULES
        from tautnet.trajectory.schemes import INTERPOLATIONS, SCHEMES

        require_choice("focus", self.focus, ("simulation", "forecast"))
        require_choice("formulation", self.formulation, ("auto", "simultaneous", "nested"))
        require_choice("solver", self.solver, ("auto", "lm", *RULES))
        require_choice("interpolation", self.interpolation or "hold", INTERPOLATIONS)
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
        """Whether they need the solver of one network, which trains free runs only."""
        return self.formulation == "simultaneous" or self.l1 > 0

    def refuse_others(self, job: str, used: Collection[str], **further: object) -> None:
        """Refuse every option that differs from its default, but for those that the job uses.

        Any job takes a limit, a seed and cores. ``further`` are other arguments that must be None.
        """
        used = {*used, "max_iter", "time_limit", "seed", "jobs"}
        for one in fields(FitOptions):
            value = getattr(self, one.name)
            if one.name not in used and (one.default is None or value != one.default):
                further[one.name] = value
        if given := [name for name, value in further.items() if value is not None]:
            raise InputError(f"{', '.join(given)} cannot be given for {job}")
