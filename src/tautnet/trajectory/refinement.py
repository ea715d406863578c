"""The one loop that refines a grid."""

from collections.abc import Callable
from typing import TypeVar

Solved = TypeVar("Solved")


def refine(
    first: Solved, accurate: Callable[[Solved], bool], halve: Callable[[Solved], Solved], most: int
) -> tuple[Solved, bool]:
    """Halve the step until the result is accurate, at most so many times.

    Args:
        first: What was solved or run on the first grid.
        halve: The same at half the step.

    Returns:
        The last result, and whether it is accurate.
    """
    for _ in range(most):
        if accurate(first):
            return first, True
        first = halve(first)
    return first, accurate(first)
