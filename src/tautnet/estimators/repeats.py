"""Repeats: rows with the same or nearly the same inputs.

They often share more than their inputs, such as a batch of material, so they are held out together
and are not trusted to be independent. Near repeats are clusters of single linkage that are small,
and farther from all other rows than chance would leave them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import linkage
from scipy.spatial import KDTree
from scipy.special import binom

from tautnet.arrays import Array, Indices
from tautnet.estimators.rows import FEW_VALUES, Rows, keys_of, standard_scaling
from tautnet.models.table_columns import Variable

APART = 4.0  # a cluster's distance from the rest, over its longest link
CHANCE = 0.05  # how many such clusters independent rows may be expected to form
WIDEST = 0.3  # its extent along any input, in standard deviations
LARGEST = 0.2  # its share of the rows: more are the bulk of a skewed column
MOST_LINKED, MOST_WORK = 3000, 2e8  # rows, and squared rows times features: a fifth of a second


def find_repeats(rows: Rows, inputs: Sequence[Variable]) -> Indices | None:
    """Give each row a number that its repeats share.

    None if every input has few values. New rows will then have these same inputs, so what the
    repeats share is the very thing to learn.
    """
    _, first, same = np.unique(keys_of(rows.x), return_index=True, return_inverse=True)
    x = standard_scaling(rows.x[first], np.ones(len(first)), inputs).apply(rows.x[first])
    if not _dimensions(x):
        return None
    return _clusters(x)[same]


def _dimensions(x: Array) -> int:
    """How many features are continuous."""
    return sum(len(np.unique(column)) > FEW_VALUES for column in x.T)


def _clusters(x: Array) -> Indices:
    """Link a sample of the distinct points, and let each point join a cluster within reach."""
    count = min(MOST_LINKED, int((MOST_WORK / x.shape[1]) ** 0.5))
    sample = x[np.random.default_rng(0).permutation(len(x))[:count]]
    cluster, link = _isolated(sample)
    numbers = np.arange(len(x))
    if (joined := link > 0).any():
        reach = APART / 2 * link[joined]
        distance, nearest = KDTree(sample[joined]).query(x, distance_upper_bound=reach.max())
        near = distance <= np.append(reach, 0.0)[nearest]
        numbers[near] = len(x) + cluster[joined][nearest[near]]
    return numbers


def _isolated(points: Array) -> tuple[Indices, Array]:
    """Each point's largest cluster of repeats, and that cluster's longest link, or 0 if alone."""
    count, tree = len(points), linkage(points, "single")
    children = tree[:, :2].astype(np.int64)
    low, high = (np.vstack([points, points[1:]]) for _ in range(2))
    for node, pair in enumerate(children, start=count):
        low[node], high[node] = low[pair].min(axis=0), high[pair].max(axis=0)
    link, gap = np.r_[np.zeros(count), tree[:, 2]], np.zeros(len(low))
    gap[children] = tree[:, 2:3]
    fits = (gap >= APART * link) & ((high - low).max(axis=1) <= WIDEST)
    # By chance, k links are all this short beside a gap once in (room + k choose k) times.
    room = (gap[count:] / tree[:, 2].clip(1e-300)).clip(max=1e6) ** min(_dimensions(points), 9)
    is_rare = binom(room + tree[:, 3] - 1, tree[:, 3] - 1) >= count / CHANCE
    fits[count:] &= is_rare & (tree[:, 3] <= LARGEST * count)
    cluster = _largest(fits, children)
    if (typical := np.median(link[cluster])) > 0:
        # Where repeats are the rule, those that happen to lie near others are repeats too.
        cluster = _largest(fits | (link <= APART / 2 * typical), children)
    return cluster, link[cluster]


def _largest(fits: NDArray[np.bool_], children: Indices) -> Indices:
    """For each leaf of a tree, its highest node that fits, or itself."""
    cluster, leaves = np.arange(len(fits)), len(children) + 1
    for node in reversed(range(leaves, len(fits))):
        if fits[cluster[node]]:
            cluster[children[node - leaves]] = cluster[node]
    return cluster[:leaves]
