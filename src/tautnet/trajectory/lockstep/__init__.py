"""The nested formulation for several networks at once, one in each vector lane."""
