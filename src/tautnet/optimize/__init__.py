"""Minimisers: quasi-Newton methods in linear memory, and Levenberg-Marquardt.

``lbfgs``, ``oss``, ``ln``, ``gb1``, ``gb2``, ``hartley`` and ``diagonal`` are for SciPy's
``minimize(method=...)``. They take the options of ``minimize``.
"""

from tautnet.optimize.methods import Method as _Method
from tautnet.optimize.methods import minimize
from tautnet.optimize.residuals import least_squares

__all__ = ["diagonal", "gb1", "gb2", "hartley", "lbfgs", "least_squares", "ln", "minimize", "oss"]

lbfgs = _Method("lbfgs")
oss = _Method("oss")
ln = _Method("ln")
gb1 = _Method("gb1")
gb2 = _Method("gb2")
hartley = _Method("hartley")
diagonal = _Method("diagonal")
