"""Which candidates are refitted, and which of their members make up the model.

A single strange member would pass its ways on to the model. So each is left out that is stranger
than most of the weight, where a fate that is further from settling counts as stranger.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.identify.assembly import Entrant
from tautnet.identify.refit import Refit
from tautnet.identify.settling import Fate
from tautnet.identify.trial import Candidate
from tautnet.identify.weighing import (
    NEGLIGIBLE,
    Ranking,
    apportioned,
    mean_of,
    quantile,
    weights_of,
)
from tautnet.models.ensemble import TrimmedMean
from tautnet.models.scores import rms
from tautnet.models.verdict import POOR
from tautnet.training.objective import EXACT

# Members with this part of the weight show how well the record can be followed. One alone may
# have learnt it by heart.
_STANDARD = 0.1


@dataclass(frozen=True)
class Selection:
    """Of up to ``most`` members."""

    ranking: Ranking
    temperature: float
    most: int

    def shortlist(self, ranked: list[Candidate], refit: Refit) -> dict[Candidate, int]:
        """The candidates that the refit can afford, with the members that each is to give."""
        typical = np.exp([self.ranking.typical(one).min() for one in ranked])
        if self.ranking.by_free_run and typical[0] < POOR / 2:
            # Many models that explain next to nothing must not outvote one that does.
            ranked = [*compress(ranked, typical <= POOR)]
        if self.ranking.by_free_run and ranked[0].runs_poorly:
            # A free run that fails even on short parts shows no integrator.
            ranked = [one for one in ranked if Fate.INTEGRATES not in one.fates] or ranked
        ranked = self._usual(ranked, [one.fates.min() for one in ranked])
        ranked = self._usual(ranked, [one.structure.doubted for one in ranked])
        counts = apportioned(self._weights(ranked), [*map(refit.available, ranked)], self.most)
        chosen = {one: int(count) for one, count in zip(ranked, counts, strict=True) if count}
        work = np.cumsum([*map(refit.cost, chosen)]) * refit.least_iterations
        return dict([*chosen.items()][: max(int(np.sum(work < refit.work)), 1)])

    def ensemble(self, pool: list[Entrant]) -> tuple[list[Entrant], TrimmedMean | None]:
        """The heaviest members, and their mean. Those of one candidate share its weight."""
        if len(pool) < 2:
            return pool, None
        pool, scores = self._bounded(pool)
        sources = [one.source.validated for one in pool]
        shares = 1 / np.array([*map(sources.count, sources)])
        # The held-out parts say what is usual. The whole record would favour a learnt drift.
        votes, fates = self._weights(sources) * shares, np.array([one.fate for one in pool])
        fit = self._fit(pool, votes)
        kept = np.flatnonzero(fit & (fates <= quantile(fates, votes * fit, 0.5)))
        weights = weights_of(scores[kept], self.temperature) * shares[kept]
        heaviest = np.argsort(-weights, kind="stable")[: self.most]
        heaviest = heaviest[weights[heaviest] > NEGLIGIBLE * weights.max()]
        mean = mean_of(weights[heaviest], self.ranking.policy.trim) if heaviest[1:].size else None
        return [pool[k] for k in kept[heaviest]], mean

    def _weights(self, candidates: list[Candidate]) -> Array:
        return weights_of([*map(self.ranking.score, candidates)], self.temperature)

    def _usual(self, ranked: list[Candidate], levels: list[float]) -> list[Candidate]:
        usual = quantile(levels, self._weights(ranked), 0.5)
        return [*compress(ranked, np.less_equal(levels, usual))]

    def _bounded(self, pool: list[Entrant]) -> tuple[list[Entrant], Array]:
        """The admissible ones with their scores, unless others gain more than a runaway's price."""
        scores = np.array(
            [
                self.ranking.after_refit(m.source.validated, np.fmax(rms(m.errors), m.warm_error()))
                for m in pool
            ]
        )
        kept = np.array([one.admissible for one in pool])
        worth = scores < scores[kept].min(initial=np.inf) - self.ranking.policy.runaway_price
        kept = worth if worth.any() or not kept.any() else kept
        return [*compress(pool, kept)], scores[kept]

    def _fit(self, pool: list[Entrant], votes: Array) -> NDArray[np.bool_]:
        """Which follow the training record about as well as it can be followed.

        A few held-out parts that lie beyond the others can hide that gap. A slow mode may follow
        a drift, so a member with one sets no standard. A linear member cannot learn the record by
        heart as a network may, so it need only be of some use.
        """
        errors = np.array([np.log(rms(one.errors) + EXACT).mean() for one in pool])
        brisk = [one.fate in (Fate.SETTLES, Fate.OSCILLATES) for one in pool]
        standard = quantile(np.where(brisk, errors, np.inf), votes, _STANDARD)
        far_worse = errors > standard + np.log(self.ranking.policy.underfit)
        judged = [self.ranking.heeds_whole_runs(one.source.validated) for one in pool]
        linear = [one.source.validated.structure.network.linear for one in pool]
        return np.asarray(~(far_worse & judged) | (linear & (errors < np.log(POOR))))
