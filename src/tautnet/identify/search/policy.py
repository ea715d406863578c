"""Every constant that steers the search. ``benchmarks/ablation.py`` measures what each is worth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    """Scores are logarithms of errors, so a price of 0.02 is about 2% of the error.

    Attributes:
        budget: Estimated seconds of search on up to 2,000 samples. Beyond, it grows with them.
        finish: The last stage's budget beside the search's, on a short record.
        colour: The power of the errors' correlation time by which the decay grows.
        screened: The samples of a long record on which candidates compete.
        parts: Those of a short record, which take turns to be held out.
        heat: Iterations in each heat of the race.
        leaders: How many variations of each of the best candidates a round tries.
        patience: Rounds in a row without ``progress`` that end the search.
        forecast_share: The forecasts' share of a score, beside the free run's.
        size_price: The price of e times the weights.
        decay: The first weight decay, and ``decay_factor`` the step to others.
        team: The most designs in an ensemble, whose scores are all within ``near`` of the best.
        significance: The standard errors by which a bolder model must beat a plainer one.
    """

    budget: float = 1.15
    screened: int = 10000
    finish: float = 0.35
    colour: float = 0.4
    parts: int = 8
    heat: int = 8
    leaders: tuple[int, ...] = (4, 2, 1)
    patience: int = 3
    progress: float = 0.02
    forecast_share: float = 0.3
    size_price: float = 0.02
    decay: float = 1.0
    decay_factor: float = 8.0
    team: int = 4
    near: float = 0.25
    significance: float = 2.0


POLICY = Policy()
