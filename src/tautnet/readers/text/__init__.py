"""Delimited text: where its header is, and what separates its cells."""
