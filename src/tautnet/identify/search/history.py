"""The iterations that led to a network."""

from tautnet.models.fit import Row


def continued(earlier: list[Row], later: list[Row]) -> list[Row]:
    """A history that goes on from another, counting iterations and seconds on."""
    last = earlier[-1] if earlier else {"iteration": 0, "seconds": 0.0}
    counted = ("iteration", "seconds")
    return earlier + [row | {name: row[name] + last[name] for name in counted} for row in later]
