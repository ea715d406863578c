"""From a request and the records to a search and its last stage."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tautnet.identify.dataset import Dataset, Run
from tautnet.identify.request import Request, check_size
from tautnet.identify.search.checkpoint import Checkpoint
from tautnet.identify.search.constraint import Constraint
from tautnet.identify.search.layout import Layout, search_layout
from tautnet.identify.search.policy import Policy
from tautnet.identify.search.race import Plan
from tautnet.identify.search.space import Space
from tautnet.identify.search.training import Effort
from tautnet.networks.family import Family

# The search's part of a time limit. The rest trains the chosen networks on all the data.
_SEARCH_SHARE = 0.6
# The last stage's budget beside the search's, when that saw only some of the samples.
_LONG_FINISH = 1.0
_MOST_BUDGET = 20.0
# Unless the user names one, forecasts are judged this many samples ahead.
_HORIZON = 10


class Planned(NamedTuple):
    """A search, and the effort and budget of the last stage."""

    layout: Layout
    space: Space
    plan: Plan
    effort: Effort
    budget: float


def planned(
    request: Request,
    family: Family,
    data: Dataset,
    validation: Sequence[Run],
    lagging: tuple[int, ...],
    constraint: Constraint,
    policy: Policy,
    began: float,
    checkpoint: Checkpoint | None,
) -> Planned:
    """Share the work, and any time limit, between the search and the last stage."""
    check_size(family, data)
    delays, forecasting = request.fixed_delays(data), request.focus == "forecast"
    layout = search_layout(data, validation, policy, not (forecasting or any(delays or ())))
    corrected = True if lagging else None
    if request.by_interior_point:
        corrected, lagging = False, ()
    space = Space(
        layout.data,
        family,
        policy,
        request.decay,
        delays,
        corrected,
        constraint.integrators,
        lagging,
    )
    budget = min(policy.budget * max(data.samples / 2000, 1.0), _MOST_BUDGET)
    finish = budget * (_LONG_FINISH if layout.shared else policy.finish)
    if request.time_limit:
        budget, finish = max(budget, request.time_limit), math.inf if layout.shared else finish
    limit, most = request.time_limit or math.inf, request.max_iter or sys.maxsize
    solver = "simultaneous" if request.formulation == "simultaneous" else request.solver
    effort = Effort(most, solver, began + limit, constraint, request.l1, policy.colour)
    plan = Plan(
        policy,
        replace(effort, deadline=began + _SEARCH_SHARE * limit, l1=0.0),
        request.seed,
        # Every lane of a short record has its own random start.
        request.restarts or (2 if family.sized and layout.shared else 1),
        budget,
        (request.horizon or 1) if forecasting else _HORIZON,
        forecasting,
        checkpoint,
    )
    return Planned(layout, space, plan, effort, finish)
