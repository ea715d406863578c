"""Prediction-error training of a few networks in lock-step. Only this package knows vector lanes.

Callers hand ``Batch`` and ``trainer.train`` a list with an entry for each member, and get one back.
"""
