"""Training several networks, and choosing those to average.

The evidence rule has more than one resting point. From a light decay a network can settle on the
noise of a small table; from a heavy one it can miss a fine pattern altogether. The evidence itself
tells the outcomes apart, so the first restarts try one decay each and the rest follow the best.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from tautnet.arrays import Indices
from tautnet.errors import TrainingError, warn
from tautnet.estimators.member import Member, Task, train_member

FIRST_ALPHAS = (0.1, 3.0, 0.001)
EVIDENCE_MARGIN = 0.05  # nats per row, about 5% in error: less may be the luck of the start
STUCK = 2.0  # a member with more than this times the median loss would spoil the mean

# Gets the network's number from 1, how many there will be, the iteration and the mean loss.
Report = Callable[[int, int, int, float], None]


def train_ensemble(
    task: Task, seed: int, average: bool, report: Report, kinds: Indices | None
) -> list[Member]:
    """Return the members to keep, the best first."""
    plan = task.plan
    starts = [FIRST_ALPHAS[0] if plan.alpha is None else plan.alpha]
    if plan.follows_evidence:
        starts = list(FIRST_ALPHAS)
    members: list[Member] = []
    seeds = np.random.default_rng(seed)
    for number in range(1, plan.restarts + 1):
        (rng,) = seeds.spawn(1)
        alpha = starts.pop(0) if starts else _best(members).first_alpha
        weights = plan.network.initial_weights(rng)
        member = train_member(task, weights, alpha, partial(report, number, plan.restarts), kinds)
        late = time.monotonic() > task.deadline
        # A half-trained network is better than none, but not beside finished ones.
        if not (late and members):
            members.append(member)
        if late:
            warn(f"The time limit ended training during network {number} of {plan.restarts}")
            break
    if not _best(members).status.usable:
        raise TrainingError(str(members[0].status))
    return _worth_averaging(members, task) if average else [_best(members)]


def _best(members: list[Member]) -> Member:
    return min(members, key=lambda member: member.demerit)


def _worth_averaging(members: list[Member], task: Task) -> list[Member]:
    best = _best(members)
    margin = best.demerit + EVIDENCE_MARGIN * task.count
    alike = [m for m in members if m.first_alpha == best.first_alpha or m.demerit <= margin]
    alike.sort(key=lambda member: member.demerit)
    losses = [best.loss.value(member.weights) for member in alike]
    bound = max(STUCK * float(np.median(losses)), losses[0])
    return [member for member, loss in zip(alike, losses, strict=True) if loss <= bound]
