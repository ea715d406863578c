"""Compiled passes of an MLP over blocks of rows.

Rows lie along the last axis, so that every loop vectorises and every layer is one matrix product.
A block's inputs are (inputs + 1, width) and end in a row of ones, which meets the biases.
``units`` stacks the later layers in the same form, and ``deltas``, of the same shape, holds the
derivative with respect to each unit's weighted sum.
"""

import math

import numpy as np

from tautnet.arrays import Array, Indices
from tautnet.compiled import kernel
from tautnet.compiled.elementary import exp, tanh

TANH, LOGISTIC, RELU = 0, 1, 2  # positions in mlp.ACTIVATIONS
SQUARED, LOGISTIC_SQUARED, CROSS_ENTROPY = 0, 1, 2  # positions in mlp_loss.LOSSES


@kernel
def _activate(activation: int, z: Array) -> None:
    if activation == TANH:
        for i in range(z.size):
            z[i] = tanh(z[i])
    elif activation == LOGISTIC:
        for i in range(z.size):
            z[i] = 1.0 / (1.0 + exp(-z[i]))
    elif activation == RELU:
        for i in range(z.size):
            z[i] = 0.0 if z[i] < 0.0 else z[i]


@kernel
def _multiply_by_slope(activation: int, a: Array, delta: Array) -> None:
    if activation == TANH:
        for i in range(a.size):
            delta[i] *= 1.0 - a[i] * a[i]
    elif activation == LOGISTIC:
        for i in range(a.size):
            delta[i] *= a[i] * (1.0 - a[i])
    elif activation == RELU:
        for i in range(a.size):
            delta[i] = delta[i] if a[i] > 0.0 else 0.0


@kernel
def _forward(weights: Array, sizes: Indices, activation: int, x: Array, units: Array) -> Array:
    """Fill ``units`` and return its last layer."""
    below, start, row = x, 0, 0
    for layer in range(1, sizes.size):
        count, fan_in = sizes[layer], below.shape[0]
        sums = units[row : row + count]
        np.dot(weights[start : start + count * fan_in].reshape(count, fan_in), below, sums)
        if layer < sizes.size - 1:
            _activate(activation, sums.reshape(sums.size))
        below = units[row : row + count + 1]
        start += count * fan_in
        row += count + 1
    return below[:-1]


@kernel
def _backward(weights: Array, sizes: Indices, activation: int, units: Array, deltas: Array) -> None:
    """Fill the hidden layers of ``deltas`` from its last layer."""
    stop, row = weights.size, units.shape[0] - sizes[-1] - 1
    for layer in range(sizes.size - 1, 1, -1):
        count, fan_in = sizes[layer], sizes[layer - 1] + 1
        matrix = weights[stop - count * fan_in : stop].reshape(count, fan_in)
        below = deltas[row - fan_in : row]
        np.dot(matrix.T, deltas[row : row + count], below)
        values = units[row - fan_in : row - 1]
        _multiply_by_slope(activation, values.reshape(values.size), below.reshape(below.size))
        stop -= count * fan_in
        row -= fan_in


@kernel
def _softmax(z: Array, i: int) -> float:
    """Turn column i into probabilities, and return the log of what they were divided by."""
    top, total = z[0, i], 0.0
    for k in range(1, z.shape[0]):
        top = max(top, z[k, i])
    for k in range(z.shape[0]):
        z[k, i] = exp(z[k, i] - top)
        total += z[k, i]
    for k in range(z.shape[0]):
        z[k, i] /= total
    return float(top + math.log(total))


@kernel
def _loss(loss: int, z: Array, y: Array, weight: Array, delta: Array) -> float:
    """Return a block's loss and set its derivative. The sums z become predictions."""
    total = 0.0
    if loss == CROSS_ENTROPY:
        for i in range(z.shape[1]):
            chosen = 0.0
            for k in range(z.shape[0]):
                chosen += y[k, i] * z[k, i]
            total += weight[i] * (_softmax(z, i) - chosen)
    elif loss == LOGISTIC_SQUARED:
        _activate(LOGISTIC, z.reshape(z.size))
    squares = 0.0
    for k in range(z.shape[0]):
        for i in range(z.shape[1]):
            error = z[k, i] - y[k, i]
            delta[k, i] = weight[i] * error
            squares += weight[i] * error * error
    if loss == LOGISTIC_SQUARED:
        _multiply_by_slope(LOGISTIC, z.reshape(z.size), delta.reshape(delta.size))
    return total if loss == CROSS_ENTROPY else 0.5 * squares


@kernel
def _add_gradient(
    sizes: Indices, x_rows: Array, units: Array, deltas: Array, scratch: Array, gradient: Array
) -> None:
    start, row = 0, 0
    for layer in range(1, sizes.size):
        count, fan_in = sizes[layer], sizes[layer - 1] + 1
        part = scratch[start : start + count * fan_in].reshape(count, fan_in)
        if layer == 1:
            np.dot(deltas[:count], x_rows, part)
        else:
            np.dot(deltas[row : row + count], units[row - fan_in : row].T, part)
        start += count * fan_in
        row += count + 1
    for j in range(gradient.size):
        gradient[j] += scratch[j]


@kernel
def loss_and_gradient(
    weights: Array,
    errors_at: Array,
    codes: Indices,
    x: Array,
    x_rows: Array,
    y: Array,
    weight: Array,
    work: Array,
    gradient: Array,
) -> float:
    """Sum the loss over blocks and add its gradient, unless ``gradient`` is empty.

    Unless ``errors_at`` is empty, the loss and the errors to propagate are those of these weights.
    ``codes`` is (activation, loss, sizes...); ``work`` stacks units and deltas. ``x_rows``
    holds each block of x transposed, in which order BLAS forms the first layer's gradient faster.
    """
    activation, loss, sizes = codes[0], codes[1], codes[2:]
    units, deltas = work[0], work[1]
    scratch = np.empty(gradient.size)
    total = 0.0
    for block in range(x.shape[0]):
        z = _forward(errors_at if errors_at.size else weights, sizes, activation, x[block], units)
        total += _loss(loss, z, y[block], weight[block], deltas[-1 - sizes[-1] : -1])
        if errors_at.size:
            _forward(weights, sizes, activation, x[block], units)
        if gradient.size:
            _backward(weights, sizes, activation, units, deltas)
            _add_gradient(sizes, x_rows[block], units, deltas, scratch, gradient)
    return total


@kernel
def _curvature_root(loss: int, z: Array, weight: Array, column: int, delta: Array) -> None:
    """Set one column of R, where R R' is the loss's Gauss-Newton curvature in the sums z.

    For probabilities p that curvature is diag(p) - p p'. Its Cholesky factor has a closed form in
    the tail sums of p, and its last column is zero.
    """
    for i in range(z.shape[1]):
        for k in range(z.shape[0]):
            delta[k, i] = 0.0
        root = math.sqrt(weight[i])
        if loss == LOGISTIC_SQUARED:
            a = 1.0 / (1.0 + exp(-z[column, i]))
            root *= a * (1.0 - a)
        elif loss == CROSS_ENTROPY:
            _softmax(z, i)
            tail = 0.0
            for k in range(column + 1, z.shape[0]):
                tail += z[k, i]
            root *= math.sqrt(z[column, i] * tail / (z[column, i] + tail))
            for k in range(column + 1, z.shape[0]):
                delta[k, i] = -root * (z[k, i] / tail)
        delta[column, i] = root


@kernel
def jacobian(
    weights: Array, codes: Indices, x: Array, weight: Array, column: int, work: Array, out: Array
) -> None:
    """Fill out (weights, width) for one block, so that out out' is one Gauss-Newton term."""
    activation, loss, sizes = codes[0], codes[1], codes[2:]
    units, deltas = work[0], work[1]
    z = _forward(weights, sizes, activation, x, units)
    _curvature_root(loss, z, weight, column, deltas[-1 - sizes[-1] : -1])
    _backward(weights, sizes, activation, units, deltas)
    below, j, row = x, 0, 0
    for count in sizes[1:]:
        for unit in range(row, row + count):
            for source in range(below.shape[0]):
                for i in range(below.shape[1]):
                    out[j, i] = deltas[unit, i] * below[source, i]
                j += 1
        below = units[row : row + count + 1]
        row += count + 1
