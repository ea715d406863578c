"""Linear models by regression, in milliseconds. They are candidates, and all others' starts."""
