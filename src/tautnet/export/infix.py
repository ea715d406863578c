"""Arithmetic as text, with no more brackets than it needs. C and the equations share it."""

from dataclasses import dataclass

SUM, PRODUCT, ATOM = range(3)
OPERATORS = {
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
}
# The entrywise functions that have the same name in the graph, in C and on paper.
FUNCTIONS = ("tanh", "sqrt", "exp", "log", "sin", "cos")


@dataclass(frozen=True)
class Term:
    """An expression, and how tightly it binds."""

    text: str
    rank: int = ATOM

    def bracketed_below(self, rank: int) -> str:
        return f"({self.text})" if self.rank < rank else self.text


def number(value: float) -> Term:
    """A number with every digit."""
    return Term(repr(float(value)))


def printable(text: str) -> str:
    """One line that can end no comment, whatever the text holds."""
    return repr(text)[1:-1]


def filled(form: str, *operands: Term) -> Term:
    """A call, or anything else in brackets of its own, with an operand for each ``{}``."""
    return Term(form.format(*(operand.text for operand in operands)))


def combined(operation: str, left: Term, right: Term) -> Term:
    """``left`` and ``right`` under one of ``OPERATORS``."""
    symbol, rank = OPERATORS[operation]
    second = right.bracketed_below(rank + 1)
    if rank == SUM and second.startswith("-"):
        symbol, second = "+-"[symbol == "+"], second[1:]
    return Term(f"{left.bracketed_below(rank)} {symbol} {second}", rank)
