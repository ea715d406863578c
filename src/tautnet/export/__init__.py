"""Trained models written for other tools.

A model describes itself once, as a ``graph``. Each export translates that.
"""
