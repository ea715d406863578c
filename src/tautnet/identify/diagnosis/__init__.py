"""What is wrong with a record, found before any model is trained."""

from tautnet.identify.diagnosis.checks import Finding, findings
from tautnet.identify.diagnosis.spikes import without_spikes

__all__ = ["Finding", "findings", "without_spikes"]
