"""Where equations jump: at times that are known beforehand, or wherever the states take them."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from tautnet.equations.expressions import COMPARISON, NAME, NUMBER, Expression
from tautnet.equations.specification import TIME, Specification

_ZERO = Expression(NUMBER, value=0.0)


def switches(equations: Specification) -> dict[Expression, list[Expression]]:
    """The comparisons of time with parameters, each with the lines in t whose zeros flip it."""

    @cache
    def is_line(one: Expression) -> bool:
        timed = [part for part in one.operands if TIME in equations.uses(part)]
        if one.operation == NAME and one.value in equations.definitions:
            return is_line(equations.definitions[str(one.value)])
        linear = one.operation in ("Add", "Sub", "USub", "UAdd") or (
            len(timed) == 1
            and (
                one.operation == "Mult" or (one.operation == "Div" and timed[0] is one.operands[0])
            )
        )
        return not timed or (linear and all(map(is_line, timed)))

    found = {}
    for one in _jumps(equations):
        lines = [Expression("Sub", pair) for pair in _compared(one)]
        used = equations.uses(one)
        if TIME in used and used <= {TIME, *equations.parameters} and all(map(is_line, lines)):
            found[one] = lines
    return found


def is_abrupt(equations: Specification) -> bool:
    """Whether anything jumps with a state, as friction does. Error control can stall there."""
    return any(equations.uses(*_sides(one)) & {*equations.states} for one in _jumps(equations))


def _jumps(equations: Specification) -> Iterator[Expression]:
    return (one for one in equations.parts if one.operation in (COMPARISON, "sign"))


def _sides(jump: Expression) -> tuple[Expression, ...]:
    return (*jump.operands, _ZERO) if jump.operation == "sign" else jump.operands


def _compared(jump: Expression) -> Iterator[tuple[Expression, Expression]]:
    """Each pair of sides. A magnitude is either of two."""

    def branches(side: Expression) -> tuple[Expression, ...]:
        if side.operation != "abs":
            return (side,)
        return side.operands[0], Expression("USub", side.operands)

    for left, right in pairwise(_sides(jump)):
        yield from ((a, b) for a in branches(left) for b in branches(right))
