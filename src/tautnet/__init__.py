"""Train small neural networks to high accuracy in seconds, with second-order methods.

The names in ``__all__`` and in ``tautnet.optimize.__all__`` are public; all else is private.
They load on first use, so that importing the package imports no numerical library.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tautnet.errors import InputError, TautnetWarning, TrainingError

if TYPE_CHECKING:
    from tautnet import optimize
    from tautnet.data.record import Record
    from tautnet.equations.file import Equations
    from tautnet.estimators.mlp import MLPClassifier, MLPRegressor
    from tautnet.export.c_files import to_c
    from tautnet.export.casadi_function import to_casadi
    from tautnet.export.control_system import to_control
    from tautnet.export.equation_text import to_equations
    from tautnet.export.fmu import to_fmu
    from tautnet.export.mat_file import to_mat
    from tautnet.export.onnx_file import to_onnx
    from tautnet.export.operating_point import Linearization, equilibrium, initial_state, linearize
    from tautnet.identify.fitting import fit
    from tautnet.identify.knowledge.statements import Knowledge
    from tautnet.identify.options import FitOptions
    from tautnet.identify.physical.result import EquationFit
    from tautnet.identify.process.form import Process
    from tautnet.identify.process.job import ProcessFit
    from tautnet.identify.result import RecordFit
    from tautnet.models.fit import Fit
    from tautnet.models.loading import load
    from tautnet.models.observer import Forecast, Observer
    from tautnet.models.recurrent import RecurrentModel, Simulation
    from tautnet.models.response import Interval, Response, StepResponse
    from tautnet.models.scores import Score
    from tautnet.models.table import TableModel
    from tautnet.networks.ctrnn import CTRNN
    from tautnet.networks.state_space import StateSpace
    from tautnet.readers.reading import read_record
    from tautnet.report.page import write_report
    from tautnet.report.plots import plot
    from tautnet.tracking.oscillators.oscillator import oscillator
    from tautnet.tracking.paths.result import TrackFit
    from tautnet.tracking.paths.track import track

__version__ = "0.3.0"

_HOMES = {
    "Knowledge": "identify.knowledge.statements",
    "Process": "identify.process.form",
    "ProcessFit": "identify.process.job",
    "Interval": "models.response",
    "Response": "models.response",
    "StepResponse": "models.response",
    "to_mat": "export.mat_file",
    "to_fmu": "export.fmu",
    "EquationFit": "identify.physical.result",
    "Equations": "equations.file",
    "Simulation": "models.recurrent",
    "Observer": "models.observer",
    "Forecast": "models.observer",
    "CTRNN": "networks.ctrnn",
    "StateSpace": "networks.state_space",
    "RecurrentModel": "models.recurrent",
    "Fit": "models.fit",
    "fit": "identify.fitting",
    "FitOptions": "identify.options",
    "RecordFit": "identify.result",
    "Score": "models.scores",
    "track": "tracking.paths.track",
    "TrackFit": "tracking.paths.result",
    "oscillator": "tracking.oscillators.oscillator",
    "Record": "data.record",
    "read_record": "readers.reading",
    "load": "models.loading",
    "MLPRegressor": "estimators.mlp",
    "MLPClassifier": "estimators.mlp",
    "TableModel": "models.table",
    "to_c": "export.c_files",
    "to_onnx": "export.onnx_file",
    "to_equations": "export.equation_text",
    "to_casadi": "export.casadi_function",
    "to_control": "export.control_system",
    "initial_state": "export.operating_point",
    "equilibrium": "export.operating_point",
    "linearize": "export.operating_point",
    "Linearization": "export.operating_point",
    "plot": "report.plots",
    "write_report": "report.page",
}

__all__ = [
    "CTRNN",
    "EquationFit",
    "Equations",
    "Fit",
    "FitOptions",
    "Forecast",
    "InputError",
    "Interval",
    "Knowledge",
    "Linearization",
    "MLPClassifier",
    "MLPRegressor",
    "Observer",
    "Process",
    "ProcessFit",
    "Record",
    "RecordFit",
    "RecurrentModel",
    "Response",
    "Score",
    "Simulation",
    "StateSpace",
    "StepResponse",
    "TableModel",
    "TautnetWarning",
    "TrackFit",
    "TrainingError",
    "equilibrium",
    "fit",
    "initial_state",
    "linearize",
    "load",
    "optimize",
    "oscillator",
    "plot",
    "read_record",
    "to_c",
    "to_casadi",
    "to_control",
    "to_equations",
    "to_fmu",
    "to_mat",
    "to_onnx",
    "track",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name == "optimize":
        return importlib.import_module("tautnet.optimize")
    if name not in _HOMES:
        raise AttributeError(f"module 'tautnet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tautnet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
