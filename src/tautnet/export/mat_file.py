"""A linear model in a MATLAB file."""

import numpy as np
from scipy.io import savemat

from tautnet.data.writing import FilePath, atomic_output
from tautnet.errors import InputError
from tautnet.models.operating_point import Linearization


def to_mat(linear: Linearization, path: FilePath) -> None:
    """Write ``A``, ``B``, ``C``, ``D``, ``K`` and ``Ts``, and the point ``x``, ``u`` and ``y``.

    The cell arrays ``InputName`` and ``OutputName`` hold the signals' names.

    Args:
        linear: From ``linearize``. Without ``observer=True`` there, ``K`` is zero.
        path: The file to write.
    """
    if not isinstance(linear, Linearization):
        raise InputError(f"expected what tautnet.linearize returns, not a {type(linear).__name__}")
    fields = {name: getattr(linear, name) for name in "ABCDxuy"} | {
        "K": np.zeros(linear.C.T.shape) if linear.K is None else linear.K,
        "Ts": linear.step,
        "InputName": np.array(linear.inputs, dtype=object),
        "OutputName": np.array(linear.outputs, dtype=object),
    }
    with atomic_output(path) as scratch, scratch.open("wb") as file:
        savemat(file, fields, oned_as="column")
