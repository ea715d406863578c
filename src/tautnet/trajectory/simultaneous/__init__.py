"""The simultaneous formulation: an interior point over weights and states."""
