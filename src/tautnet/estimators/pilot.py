"""The small, quick networks that look for spikes and for uneven noise."""

from tautnet.estimators.settings import TablePlan, TableSettings, make_plan
from tautnet.networks.mlp import MLP

MOST_ROWS, MOST_WORK = 2000, 500**2  # rows, and squared weights times outputs: about a second
ROUNDS, ITERATIONS = 6, 8  # of reweighting, and of training in each
FIRST_ALPHA = 1.0


def pilot_plan(features: int, outputs: int, widest: int) -> TablePlan | None:
    """One round's plan for the widest network that is cheap enough, if any is."""
    for width in range(widest, 0, -1):
        if MLP((features, width, outputs)).size ** 2 * outputs <= MOST_WORK:
            settings = TableSettings(hidden_layer_sizes=width, solver="lm", max_iter=ITERATIONS)
            return make_plan(settings, MOST_ROWS, features, outputs, classify=False, threads=1)
    return None
