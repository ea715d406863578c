"""An MLP's loss on a table, with its gradient and Gauss-Newton matrix.

Rows are cut into blocks that fit the cache, and blocks are grouped into shares, one thread's task
each. The cuts depend on the table alone and shares are summed in order, so the number of threads
never changes a result. No array of rows by weights exists beyond one block's.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from tautnet.arrays import Array
from tautnet.networks.mlp import ACTIVATIONS, MLP
from tautnet.networks.mlp_kernels import jacobian, loss_and_gradient

# Half the squared error of linear or logistic outputs, and the cross-entropy of softmax outputs.
LOSSES = ("squared", "logistic_squared", "cross_entropy")

BLOCK_ROWS = 512  # the activations of a block stay in the second-level cache
SHARE_BLOCKS = 8  # enough work to pay for handing it to a thread
SHARE_ROWS = SHARE_BLOCKS * BLOCK_ROWS
LANES = 8  # rows of whole 64-byte vectors

Result = TypeVar("Result")
NO_WEIGHTS = np.empty(0)


class _Share(NamedTuple):
    x: Array  # (blocks, inputs + 1, width)
    x_rows: Array  # (blocks, width, inputs + 1)
    y: Array  # (blocks, outputs, width)
    weight: Array  # (blocks, width)


class Loss:
    """The weighted sum over rows of a loss, for x (rows, inputs) and y (rows, outputs)."""

    def __init__(
        self,
        network: MLP,
        x: Array,
        y: Array,
        weight: Array | None = None,
        *,
        kind: str = "squared",
        threads: int = 1,
    ) -> None:
        self.network, self.kind, self.rows = network, kind, len(x)
        blocks = -(-self.rows // BLOCK_ROWS)
        width = LANES * -(-self.rows // (blocks * LANES))
        ones = np.ones((self.rows, 1))
        # The padding has weight zero, so it adds nothing.
        x_rows, y_rows, weight_rows = (
            _blocked(table, blocks, width)
            for table in (np.hstack([x, ones]), y, ones if weight is None else weight[:, None])
        )
        table = _Share(_aligned(x_rows.mT), x_rows, _aligned(y_rows.mT), weight_rows[:, :, 0])
        count = -(-blocks // SHARE_BLOCKS)
        parts = (np.array_split(array, count) for array in table)
        self._shares = [_Share(*share) for share in zip(*parts, strict=True)]
        activation = list(ACTIVATIONS).index(network.activation)
        self._codes = np.array([activation, LOSSES.index(kind), *network.sizes], dtype=np.int64)
        units = sum(network.sizes[1:]) + len(network.sizes) - 1
        self._work = [_aligned(np.ones((2, units, width))) for _ in range(min(threads, count))]

    def value(self, weights: Array) -> float:
        """Return the loss."""

        def of_share(share: _Share, work: Array) -> float:
            return loss_and_gradient(weights, NO_WEIGHTS, self._codes, *share, work, NO_WEIGHTS)

        return sum(self._map(of_share))

    def value_and_gradient(
        self, weights: Array, errors_at: Array = NO_WEIGHTS
    ) -> tuple[float, Array]:
        """Return the loss and its gradient J'e, from one pass over the table.

        With ``errors_at``, the loss and the errors e are taken there, and only J at ``weights``.
        """

        def of_share(share: _Share, work: Array) -> tuple[float, Array]:
            gradient = np.zeros(weights.size)
            value = loss_and_gradient(weights, errors_at, self._codes, *share, work, gradient)
            return value, gradient

        if len(self._shares) == 1:  # on a small table, the machinery below would add a quarter
            return of_share(self._shares[0], self._work[0])
        total, total_gradient = 0.0, np.zeros(weights.size)
        for value, gradient in self._map(of_share):
            total += value
            total_gradient += gradient
        return total, total_gradient

    def gauss_newton(self, weights: Array) -> Array:
        """Return the Gauss-Newton approximation of the Hessian, (weights, weights)."""

        def of_share(share: _Share, work: Array) -> Array:
            return _total(part @ part.T for part in self._jacobians(weights, share, work))

        return _total(self._map(of_share))

    def output_variance(self, weights: Array, root: Array) -> Array:
        """Return the outputs' variance (rows, outputs) if the weights' covariance is root' root."""

        def of_share(share: _Share, work: Array) -> Array:
            parts = self._jacobians(weights, share, work)
            return np.reshape([np.square(root @ part).sum(axis=0) for part in parts], share.y.shape)

        variance = np.concatenate(list(self._map(of_share)))
        return variance.mT.reshape(-1, self.network.sizes[-1])[: self.rows]

    def set_targets(self, y: Array) -> None:
        """Replace y (rows, outputs)."""
        blocks, width = sum(len(share.y) for share in self._shares), self._work[0].shape[-1]
        parts = np.array_split(_blocked(y, blocks, width).mT, len(self._shares))
        for share, part in zip(self._shares, parts, strict=True):
            share.y[:] = part

    def jacobians(self, weights: Array) -> Iterator[tuple[int, int, Array]]:
        """Yield each block's first row, an output, and its Jacobian (width, weights).

        It is scaled by the roots of the rows' weights, and the next one overwrites it.
        """
        work = self._work[0]
        parts = (part for share in self._shares for part in self._jacobians(weights, share, work))
        for number, part in enumerate(parts):
            block, output = divmod(number, self.network.sizes[-1])
            yield block * work.shape[-1], output, part.T

    def _jacobians(self, weights: Array, share: _Share, work: Array) -> Iterator[Array]:
        """Yield the (weights, width) Jacobian of each block and output, in one reused array."""
        part = _aligned_empty((weights.size, work.shape[-1]))
        columns = self.network.sizes[-1] - (self.kind == "cross_entropy")
        for x, weight in zip(share.x, share.weight, strict=True):
            for column in range(columns):
                jacobian(weights, self._codes, x, weight, column, work, part)
                yield part

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(len(self._work))

    def _map(self, task: Callable[[_Share, Array], Result]) -> Iterator[Result]:
        """Yield the task's result for each share, a wave of threads at a time to bound memory."""
        threads = len(self._work)
        run = map if threads == 1 else self._pool.map
        for start in range(0, len(self._shares), threads):
            yield from run(task, self._shares[start : start + threads], self._work)


def _blocked(table: Array, blocks: int, width: int) -> Array:
    padded = np.zeros((blocks * width, table.shape[1]))
    padded[: len(table)] = table
    return padded.reshape(blocks, width, -1)


def _aligned_empty(shape: tuple[int, ...]) -> Array:
    """An array that starts on a vector boundary, so that no load straddles two cache lines."""
    size = math.prod(shape)
    memory = np.empty(size + LANES)
    start = -memory.ctypes.data // memory.itemsize % LANES
    return memory[start : start + size].reshape(shape)


def _aligned(values: Array) -> Array:
    copy = _aligned_empty(values.shape)
    copy[:] = values
    return copy


def _total(terms: Iterator[Array]) -> Array:
    total = next(terms)
    for term in terms:
        total += term
    return total
