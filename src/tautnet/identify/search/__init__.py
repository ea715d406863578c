"""Candidates race on held-out parts of the records, and the best go on to grow."""
