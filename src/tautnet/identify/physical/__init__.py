"""Fitting a user's own equations."""
