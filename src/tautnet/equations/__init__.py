"""The arithmetic graph in which networks describe themselves, and what evaluates it."""
