"""``track``: a CTRNN whose neurons follow a path."""
