"""What a search needs of a kind of network: where to begin, where to go on, and how to grow."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from numpy.random import Generator

from tautnet.arrays import Array
from tautnet.networks.network import Network, Sparsity


class Family(ABC):
    """The networks of one kind that a user's request leaves open.

    A search finds linear models first, which are ``StateSpaceNetwork`` without units. Every other
    network descends from one of those.

    Attributes:
        order: The number of states of those linear models, if it is fixed.
        sized: Whether only one network is open.
        allows_linear: Whether a linear model is an answer to the request.
        disturbed: Whether its networks may have further states for the disturbances.
    """

    order: int | None = None
    sized: bool = False
    allows_linear: bool = False
    disturbed: bool = False

    @abstractmethod
    def first(self, linear: Network, sparsity: Sparsity) -> Iterable[tuple[Network, Sparsity]]:
        """The smallest networks to grow from a linear model, the likeliest first."""

    def wide(self, linear: Network, sparsity: Sparsity) -> Iterable[tuple[Network, Sparsity]]:
        """Networks with many units, for a plant that is far from linear."""
        return ()

    def neighbours(
        self, network: Network, sparsity: Sparsity
    ) -> Iterable[tuple[Network, Sparsity]]:
        """Networks to try after one that did well, the likeliest gain first."""
        return ()

    @abstractmethod
    def inherit(
        self,
        parent: Network,
        weights: Array,
        visited: Array,
        child: Network,
        sparsity: Sparsity,
        rng: Generator,
    ) -> tuple[Array, Array]:
        """Weights with which the child at first behaves as its parent, as nearly as it can.

        ``visited`` (count, states) are states of the parent's run. Also returns the matrix that
        turns those into the child's.
        """
