"""Raw plant logs: the faults of their sensors, and which rows and tags are of use."""
