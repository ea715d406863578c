"""The quasi-Newton update rules: which way to go next.

Each rule keeps a cheap positive definite matrix L, applies one BFGS correction for the step s and
the change of gradient y,

    B = L + y y'/(y's) - (L s)(L s)'/(s'L s),

and returns the direction d that solves B d = -g. The rules differ in L. Throughout, p = y'y/y's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas

from tautnet.arrays import Array
from tautnet.errors import InputError, require_choice

FirstAlpha = float | Literal["auto", "p"]

# p leans towards the largest curvature, and these rules forget their first alpha slowly. Starting
# well below p costs some backtracking; starting at p costs thousands of short steps.
SAFE_SHARE_OF_P = 0.01
FLOOR = 1e-12  # the most that one update may shrink an eigenvalue of L, so that it stays positive
# L-BFGS keeps as many steps as fit in so many numbers. Forty take a third of the evaluations that
# ten do on a logistic regression, and where the unknowns are few they cost next to nothing.
FEWEST_PAIRS, MOST_PAIRS, PAIR_NUMBERS = 8, 40, 2**18


class SecantPair(NamedTuple):
    """An accepted step s = length * d, with the gradient g at its end."""

    length: float
    s: Array
    y: Array
    g: Array
    ys: float
    p: float


class Rule(Protocol):
    """What the driver needs of a method."""

    def restart(self, gradient: Array) -> None:
        """Forget all curvature. The next step is along minus this gradient."""

    def direction(self, step: SecantPair) -> Array:
        """Learn from a step along the latest direction, and return the next as a new array."""


def first_alpha(choice: FirstAlpha, p: float) -> float:
    """The multiple of the identity that L starts as."""
    if isinstance(choice, str):
        return p if choice == "p" else SAFE_SHARE_OF_P * p
    return choice


def scalar_direction(alpha: float, step: SecantPair) -> Array:
    """Solve B d = -g for L = alpha I."""
    a, b = step.s.dot(step.g) / step.ys, step.y.dot(step.g) / step.ys
    d: Array = a * step.y
    d += (b - a * (alpha + step.p)) * step.s
    d -= step.g
    d /= alpha
    return d


@dataclass
class Memoryless:
    """L = alpha I, with alpha from the latest step alone: 1 in OSS, p in LN."""

    alpha: FirstAlpha

    def restart(self, gradient: Array) -> None:
        """There is nothing to forget."""

    def direction(self, step: SecantPair) -> Array:
        return scalar_direction(first_alpha(self.alpha, step.p), step)


@dataclass
class GeneralizedBattiti:
    """L = alpha I, with alpha carried from step to step.

    The next alpha needs the next step's direction but not its length. It is found at once, so that
    s and y need not outlive the update.
    """

    next_alpha: Callable[[float, SecantPair, Array], float]
    alpha0: FirstAlpha
    alpha: float | None = None

    def restart(self, gradient: Array) -> None:
        self.alpha = None

    def direction(self, step: SecantPair) -> Array:
        alpha = self.alpha or first_alpha(self.alpha0, step.p)
        d = scalar_direction(alpha, step)
        self.alpha = self.next_alpha(alpha, step, d)
        return d


def mean_eigenvalue(alpha: float, step: SecantPair, d: Array) -> float:
    """GB1: trace(B)/n, which makes alpha I the nearest scalar matrix to B."""
    return alpha + (step.p - alpha) / d.size


def nearest_after_update(alpha: float, step: SecantPair, d: Array) -> float:
    """GB2: the alpha whose next update, along d, is nearest to the same update of B.

    The paper's formula (7) subtracts two nearly equal terms. Here they are cancelled by hand, in
    terms of u, the part of d that is orthogonal to s.
    """
    n = d.size
    u = step.s * (-step.s.dot(d) / step.s.dot(step.s))
    u += d
    uu, yd = u.dot(u), step.y.dot(d)
    c = yd / step.ys
    curvature = alpha * uu + c * yd
    if n == 1 or not curvature > 0:
        return alpha
    ratio = 1 + (uu * (step.p - alpha) - 2 * c * u.dot(step.y)) / ((n - 1) * curvature)
    return alpha * max(float(ratio), (n - 2) / (n - 1), FLOOR)


def hartley_transform(x: Array) -> Array:
    """Multiply by the orthogonal Hartley matrix, which is its own inverse, at any length."""
    spectrum = np.fft.rfft(x, norm="ortho")
    half = spectrum.size
    out = np.empty_like(x)
    np.subtract(spectrum.real, spectrum.imag, out=out[:half])
    mirrored = spectrum[x.size - half : 0 : -1]
    np.add(mirrored.real, mirrored.imag, out=out[half:])
    return out


class LQN:
    """L = U diag(z) U, the matrix nearest to the previous B among those that U diagonalises.

    The gradient and direction are kept in U's basis, so a step costs two transforms. The secant
    form solves with B; the non-secant form with the new L.
    """

    def __init__(self, transform: Callable[[Array], Array], alpha0: FirstAlpha, secant: bool):
        self.transform, self.alpha0, self.secant = transform, alpha0, secant

    def restart(self, gradient: Array) -> None:
        self.z: Array | None = None
        self.g = self.transform(gradient)
        self.d = -self.g

    def direction(self, step: SecantPair) -> Array:
        g = self.transform(step.g)
        s, y = self.d, np.subtract(g, self.g, out=self.g)
        s *= step.length
        z = np.full(g.size, first_alpha(self.alpha0, step.p)) if self.z is None else self.z
        self.g, self.z = g, _nearest_eigenvalues(z, s, y, step.ys)
        if self.secant:
            a = s.dot(g) / step.ys
            r = (g - a * y) / z
            self.d = (y.dot(r) / step.ys - a) * s - r
        else:
            self.d = -g / self.z
        return self.transform(self.d)


def _nearest_eigenvalues(z: Array, s: Array, y: Array, ys: float) -> Array:
    """The diagonal of the BFGS update of diag(z)."""
    v = z * s
    v *= v / -s.dot(v)
    v += y * y / ys
    v += z
    return np.maximum(v, FLOOR * z, out=v)


class LimitedMemory:
    """L-BFGS on a diagonal L = diag(z) that learns the scale of each unknown.

    L is corrected for each of the latest steps, not for one. With those steps as the rows of S, the
    changes of gradient as the rows of Y, and R the upper triangle of S Y',

        a = R^-1 S g,    r = (g - Y'a) / z,    d = -r - S' R'^-1 (diag(R) a - Y r).

    After Gilbert and Lemaréchal, each step scales z so that y'L^-1 y = y's, and then replaces it by
    the diagonal of its BFGS update.
    """

    def restart(self, gradient: Array) -> None:
        self.pairs = min(max(PAIR_NUMBERS // gradient.size, FEWEST_PAIRS), MOST_PAIRS)
        self.z = np.ones(gradient.size)
        self.s = self.y = np.empty((0, gradient.size))
        self.r = np.empty((0, 0))

    def direction(self, step: SecantPair) -> Array:
        self._remember(step)
        self.z *= step.y.dot(step.y / self.z) / step.ys
        self.z = _nearest_eigenvalues(self.z, step.s, step.y, step.ys)
        a = blas.dtrsv(self.r, self.s @ step.g)
        r = (step.g - a @ self.y) / self.z
        b = blas.dtrsv(self.r, self.r.diagonal() * a - self.y @ r, trans=1)
        return np.asarray(-r - b @ self.s)

    def _remember(self, step: SecantPair) -> None:
        old = slice(len(self.s) == self.pairs, None)
        self.s = np.vstack([self.s[old], step.s])
        self.y = np.vstack([self.y[old], step.y])
        kept, self.r = self.r[old, old], np.zeros((len(self.s),) * 2, order="F")
        self.r[:-1, :-1], self.r[:, -1] = kept, self.s @ step.y


RULES: dict[str, Callable[[FirstAlpha, bool], Rule]] = {
    "oss": lambda alpha0, secant: Memoryless(1.0),
    "ln": lambda alpha0, secant: Memoryless("p"),
    "gb1": lambda alpha0, secant: GeneralizedBattiti(mean_eigenvalue, alpha0),
    "gb2": lambda alpha0, secant: GeneralizedBattiti(nearest_after_update, alpha0),
    "hartley": lambda alpha0, secant: LQN(hartley_transform, alpha0, secant),
    "diagonal": lambda alpha0, secant: LQN(np.copy, alpha0, secant),
    "lbfgs": lambda alpha0, secant: LimitedMemory(),
}


def make_rule(method: str, alpha0: FirstAlpha = "auto", secant: bool = True) -> Rule:
    """Return a fresh rule by its name."""
    require_choice("method", method, RULES)
    if not (alpha0 in ("auto", "p") if isinstance(alpha0, str) else 0 < alpha0 < np.inf):
        raise InputError(f'alpha0 must be "auto", "p" or a positive number, not {alpha0!r}.')
    rule = RULES[method](alpha0, secant)
    if not secant and not isinstance(rule, LQN):
        raise InputError(f"Only hartley and diagonal have a non-secant form; {method} has none.")
    return rule
