"""Knowledge in training: a lenient penalty that then stiffens, and one test of admissibility."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.identify.folds import Folds
from tautnet.identify.knowledge.conditions import Conditions, Requirements
from tautnet.identify.knowledge.penalty import NetworkPenalty
from tautnet.identify.knowledge.statements import Knowledge
from tautnet.models.signals import Signals
from tautnet.models.trained import TrainedNetwork
from tautnet.training.batch import Batch
from tautnet.training.objective import Prior, Reached
from tautnet.training.trainer import train
from tautnet.trajectory.problem import Point

# Candidates are held to the statements at so many constant inputs, and the chosen ones at more.
_FEW_POINTS, _POINTS = 48, 1024
# A violation of one margin costs this part of a record's errors. A stiffer penalty stalls training.
_PRICE = 0.01
# A penalty far above the errors buys its first step with the whole fit. So enforcing starts level
# with them, and stiffens by this factor after each few iterations.
_STIFFENING, _ITERATIONS, _MOST_ROUNDS = 3.0, 3, 10
_START_PRECISION = 1e5  # of the state that is to be at rest
_NEAR_ENOUGH, _NO_KNEE = 0.8, 1e12  # in margins

Members = Sequence[TrainedNetwork]


@dataclass(frozen=True, eq=False)
class Constraints:
    """The user's statements, as a trial keeps its members to them.

    Attributes:
        strict: If not, a network has only the penalty, since enforcing costs several times more.
    """

    requirements: Requirements
    strict: bool = True

    @classmethod
    def of(
        cls,
        knowledge: Knowledge,
        records: Sequence[Record],
        signals: Signals,
        duration: float = 0.0,
    ) -> "Constraints | None":
        """For whole records. "Settles" refers to the longest, or to a longer ``duration``."""
        if not (knowledge._dynamic or knowledge.bounds):
            return None
        segments = [segment for record in records for segment in record._segments()]
        beginnings, signals = (
            {one.t[0] for one in records},
            replace(signals, bounds=knowledge.bounds),
        )
        found = Requirements.of(knowledge, signals, segments, beginnings, _POINTS)
        return cls(replace(found, duration=max(found.duration, duration)))

    @property
    def lenient(self) -> "Constraints":
        """For a search, and checked at only a few of the constant inputs."""
        few = replace(self.requirements, points=self.requirements.points[:_FEW_POINTS])
        return Constraints(few, strict=False)

    @property
    def cost(self) -> float:
        """The estimated seconds that tracking equilibria and their poles adds to an iteration."""
        return 0.02 if self.requirements.settles else 0.004

    def _on(self, folds: Folds, member: TrainedNetwork) -> Conditions:
        return self.requirements.on(member.network, folds.data.timing, member.time_scale)

    def _resting(self, folds: Folds, fold: int) -> NDArray[np.bool_]:
        """(runs,) which of a fold's runs is to start at rest."""
        rests = self.requirements.rests
        first = rests and (rests.origin, rests.time)
        return np.array([(run.origin, run.t[0]) == first for run in folds.runs[fold]])

    def _rest(self, folds: Folds, fold: int, point: Point) -> Array | None:
        return next(iter(point.starts[self._resting(folds, fold)]), None)

    def added(
        self, folds: Folds, members: Members, points: Sequence[Point], priors: Sequence[Prior]
    ) -> list[Prior]:
        """With the penalty. A record at rest keeps its first state, which that makes steady."""
        found = []
        for k, (member, point, prior) in enumerate(zip(members, points, priors, strict=True)):
            middle, resting = np.nan_to_num(member.visited.mean(axis=0)), self._resting(folds, k)
            conditions, rest = self._on(folds, member), self._rest(folds, k, point)
            penalty = NetworkPenalty(conditions, point.weights, middle, rest)
            penalty.stiffness = np.sqrt(_PRICE * folds.data.samples * folds.data.outputs)
            precision = np.where(resting[:, None], _START_PRECISION, prior.start_precision)
            centre = resting[:, None] * point.starts
            found.append(
                replace(prior, penalty=penalty, start_precision=precision, start_centre=centre)
            )
        return found

    def enforced(
        self, folds: Folds, batch: Batch, members: Members, priors: list[Prior], now: list[Reached]
    ) -> list[Reached]:
        """Train on near the weights reached, with a stiffening penalty, until all holds."""
        if not (self.requirements.settles or self.requirements.rests):
            return now
        used, shares = np.flatnonzero(np.any([one.point.weights for one in now], axis=0)), None
        near = [
            replace(own, centre=one.point.weights) for own, one in zip(priors, now, strict=True)
        ]
        for _ in range(_MOST_ROUNDS):
            points = [one.point for one in now]
            stiff = self.added(folds, members, points, near)
            penalties = [one.penalty for one in stiff if isinstance(one.penalty, NetworkPenalty)]
            values = [one.violations for one in penalties]
            broken = np.array([np.abs(one).max(initial=0.0) > _NEAR_ENOUGH for one in values])
            if not broken.any():
                break
            if shares is None:
                shares = np.array(
                    [1 / max(float(_PRICE * one @ one) ** 0.5, 0.5) for one in values]
                )
            else:
                shares = shares * np.where(broken, _STIFFENING, 1.0)
            for penalty, share in zip(penalties, shares, strict=True):
                penalty.stiffness, penalty.knee = penalty.stiffness * share, _NO_KNEE
            dampings = [one.damping for one in now]
            moved = train(batch, points, used, stiff, _ITERATIONS, tolerance=0.0, dampings=dampings)
            now = [
                new._replace(settled=old.settled) if wrong else old
                for wrong, new, old in zip(broken, moved, now, strict=True)
            ]
        return [self._at_rest(folds, k, members[k], one) for k, one in enumerate(now)]

    def _at_rest(self, folds: Folds, fold: int, member: TrainedNetwork, now: Reached) -> Reached:
        rest, conditions = self._rest(folds, fold, now.point), self._on(folds, member)
        if rest is None:
            return now
        weights = conditions.put_to_rest(conditions.plant(now.point.weights), rest).weights
        return now._replace(
            point=Point(np.append(weights, now.point.weights[len(weights) :]), now.point.starts)
        )

    def hold(self, folds: Folds, members: Members) -> NDArray[np.bool_]:
        """(members,) which keep to every statement."""
        return np.array(
            [
                self._on(folds, one).holds(
                    one.weights, one.visited, self._rest(folds, k, one.point)
                )
                for k, one in enumerate(members)
            ]
        )
