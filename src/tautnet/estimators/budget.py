"""What training costs, and how many rows a time limit can pay for.

The clock is read only between iterations, so each must be a small part of the limit. A network
trained well on some of the rows also beats one that took a step or two on them all.
"""

from dataclasses import dataclass

from tautnet.errors import InputError
from tautnet.estimators.settings import TablePlan
from tautnet.networks.mlp_loss import BLOCK_ROWS, SHARE_ROWS

# Seconds on one core of an AMD EPYC with AVX2. They are fixed, so one seed picks one set of rows.
GRADIENT_WEIGHT, GRADIENT_UNIT = 2.5e-10, 4e-9  # for each row
MATRIX = 5e-11  # for each row, output and squared weight
FACTOR = 1.5e-11  # for each cubed weight
VECTORS = 3e-8  # a quasi-Newton update, for each weight

USEFUL_LM, USEFUL_QUASI_NEWTON = 25, 250  # iterations that bring most of the gain
GRACE = 1.0  # seconds beyond the limit that are no reason to refuse


@dataclass(frozen=True)
class Cost:
    """Seconds, as a fixed part and a part for each row."""

    fixed: float
    per_row: float

    def on(self, rows: float) -> float:
        return self.fixed + self.per_row * rows


def cost(plan: TablePlan, iterations: int) -> Cost:
    """The cost of so many iterations of one network, and of its last evidence and uncertainty."""
    size, (_, *units) = plan.network.size, plan.network.sizes
    gradient = GRADIENT_WEIGHT * size + GRADIENT_UNIT * sum(units)
    matrix = units[-1] * (MATRIX * size**2 + gradient)
    posteriors, steps = 2 * plan.curvature, iterations * (plan.solver == "lm")
    return Cost(
        fixed=(2 * posteriors + steps) * FACTOR * size**3 + iterations * VECTORS * size,
        per_row=(posteriors + steps) * matrix + (4 + iterations + 2 * steps) * gradient,
    )


def affordable_rows(plan: TablePlan, rows: int, seconds: float) -> int:
    """How many of the rows one network can be usefully trained on in that time."""
    fewest = min(rows, BLOCK_ROWS)
    if (least := cost(plan, 1).on(fewest)) > seconds + GRACE:
        raise InputError(
            f"One iteration of a {plan.network} network by {plan.solver}, with its uncertainty, "
            f"takes about {least:.2g} s, and the time limit leaves it {seconds:.2g} s. Raise the "
            "limit, or use a smaller network."
        )
    useful = USEFUL_LM if plan.solver == "lm" else USEFUL_QUASI_NEWTON
    needed = cost(plan, min(useful, plan.max_iter))
    paid = (seconds - needed.fixed) / needed.per_row
    return int(min(max(paid * (plan.threads if paid > SHARE_ROWS else 1), fewest), rows))
