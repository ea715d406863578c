"""Every tuned number of the search. ``benchmarks/ablation.py`` measures what each is worth."""

from dataclasses import dataclass, replace

# The search's part of the work, and of a time limit. The rest is for the refit.
SEARCH_SHARE = 0.6


@dataclass(frozen=True)
class Policy:
    """Scores are logarithms of errors, so a price of 0.02 is about 2% of the error.

    Attributes:
        budget: The most estimated seconds of search. A time limit replaces it.
        progress: The gain in score for which the whole budget would be spent.
        screened: The most samples that are cross-validated. A longer record gives twice as many
            to a single fold.
        smoothness: The part of a signal's variance that a coarser grid may lose.
        iterations: Those of the first round of successive halving. Later rounds double them.
        parents: The linear models that networks grow from, and the networks that are varied.
        outlook: The rounds of training whose cost counts against a large parent.
        variations: The variations of the best networks that compete at a time.
        restart_gain: The part of the best network's gain on the training samples that a further
            round of restarts is expected to bring.
        decay: The weight decay.
        start_precision: The prior on initial states, which keeps a few early samples from being
            explained by a state that the plant never visits.
        forecast_share: The forecasts' share of a score, beside the free run's.
        forecast_floor: The part of the free run's error below which a forecast's hardly counts.
            Such errors mainly show how smooth a disturbance is.
        free_share: The free run's share under feedback, beside the one-step error's.
        loop_scale: The factor by which the prices then shrink.
        size_price: The price of e times the weights.
        drift_price: The price of a model that does not settle, or that is otherwise far-fetched.
        runaway_price: The price of a model that runs away under held inputs.
        temperature: The gap in scores that makes a weight e times smaller, in units of their
            scatter between the held-out parts.
        underfit: The factor by which a network's training error may exceed the better members'.
        trim: The least weight that an ensemble leaves out at each end of its sorted outputs.
        members: The most members of an ensemble.
    """

    budget: float = 16.0
    progress: float = 0.4
    screened: int = 8000
    smoothness: float = 0.01
    iterations: int = 8
    parents: int = 3
    outlook: float = 32.0
    variations: int = 8
    restart_gain: float = 0.1
    decay: float = 4.0
    start_precision: float = 0.3
    forecast_share: float = 0.3
    forecast_floor: float = 0.2
    free_share: float = 0.1
    loop_scale: float = 0.2
    size_price: float = 0.02
    drift_price: float = 0.1
    runaway_price: float = 3.0
    temperature: float = 1.3
    underfit: float = 4.0
    trim: float = 0.25
    members: int = 12

    def with_budget(self, seconds: float) -> "Policy":
        """For a user who offers so much time, and so asks less of each second."""
        return replace(self, budget=SEARCH_SHARE * seconds, progress=self.progress / 4)

    def for_samples(self, samples: int) -> "Policy":
        """A long record supports a finer model, and makes each iteration dearer."""
        return replace(self, budget=self.budget * min(max(samples / self.screened, 1), 16) ** 0.5)
