"""The names that the exports take from ``models.step``."""

from tautnet.models.step import Step, member_maps, to_network, to_user

__all__ = ["Step", "member_maps", "to_network", "to_user"]
