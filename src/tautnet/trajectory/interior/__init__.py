"""The interior-point method, which serves both formulations."""
