"""Sweeps over time, which give both formulations their Gauss-Newton matrices."""
