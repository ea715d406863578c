"""The nested formulation: the states come from a free run."""
