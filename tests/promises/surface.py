"""What users can depend on, found by looking at whichever tautnet is imported.

With the release 19e3807 on the path, ``python -m tests.promises.surface`` wrote fixtures/released.
Never write it again with later code: it stands for users' programs and pickles.
"""

import contextlib
import dataclasses
import hashlib
import inspect
import io
import json
import pickle
import tempfile
import typing
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tautnet
from tautnet.cli import main

FORMAT1 = Path(__file__).parents[1] / "fixtures" / "format1"
RELEASED = FORMAT1.with_name("released")
RECORD, TABLE = FORMAT1 / "record.csv", FORMAT1 / "table.csv"
FRAME = pd.read_csv(TABLE)
X = FRAME[["a", "b [mm]"]].to_numpy()
ESTIMATORS = {"MLPRegressor": FRAME.z.to_numpy(), "MLPClassifier": FRAME.grade.to_numpy(str)}

_QUICK = ("--hidden", 2, "--max-iter", 3, "--restarts", 1, "-o", "model.npz")
_COLUMNS = ("--inputs", "force", "--outputs", "position")
JSON_COMMANDS = {
    "inspect": ("inspect", RECORD),
    "inspect a table": ("inspect", TABLE),
    "fit": ("fit", RECORD, *_COLUMNS, "--states", 2, "--jobs", 1, *_QUICK),
    "score": ("score", FORMAT1 / "state_space.npz", RECORD, "--horizon", 140),
    "score a regressor": ("score", FORMAT1 / "regressor.npz", TABLE),
    "score a classifier": ("score", FORMAT1 / "classifier.npz", TABLE),
    "train a regressor": ("train", TABLE, "--target", "z", *_QUICK),
    "train a classifier": ("train", TABLE, "--target", "grade", *_QUICK),
    "oscillator": ("oscillator", "cycle.csv", "--outputs", "a,b", "--period", 2, "-o", "model.npz"),
}


def parameters(function):
    """Each parameter's name, kind and default. One without a default has None."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """The parameters of each public function, class and method, and None for each attribute."""
    found = {}
    for module in (tautnet, tautnet.optimize):
        for name in set(module.__all__) - {"optimize"}:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            listed = None if is_error else parameters(value)
            is_private = listed and any(p[0].startswith("_") and not p[2] for p in listed)
            found[path] = None if is_private else listed
            if inspect.isclass(value):
                found |= {f"{path}.{member}": about for member, about in _members(value)}
    return found


def _members(cls):
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("tautnet"):
            if base.__module__ == "builtins":  # such as the ValueError that a program catches
                yield f"(is {base.__name__})", None
            continue
        fields = dataclasses.fields(base) if dataclasses.is_dataclass(base) else ()
        for name in (*vars(base), *(field.name for field in fields)):
            value = getattr(cls, name, None)
            if not name.startswith("_") and not name.endswith("_request"):  # scikit-learn's own
                yield name, parameters(value) if inspect.isroutine(value) else None


def command_lines():
    """For each command, its shortest line, and one more for each flag and each of its choices."""
    application, lines = main._application(), []
    for command in main.COMMANDS:
        arguments = application[command].assemble_argument_collection(
            default_parameter=application.default_parameter
        )
        spellings = {a.name: _spellings(a) for a in arguments if not a.children}
        shortest = {a.name: spellings[a.name][0] for a in arguments if a.required}
        lines.append([command, *shortest.values()])
        for name, each in spellings.items():
            lines += [[command, *(shortest | {name: one}).values()] for one in each]
    return sorted(set(map(" ".join, lines)))


def _spellings(argument):
    if argument.field_info.is_positional_only:
        return ["file"]
    if argument.is_flag():
        return list(argument.names)
    sample = "0.5" if float in (argument.hint, *typing.get_args(argument.hint)) else "1"
    values = argument.get_choices() or [sample]
    return [f"{name} {value}" for name in argument.names for value in values]


def json_fields(name):
    """The path and type of each field that a command prints. It writes to the working folder."""
    angle = np.arange(40) * np.pi / 20
    pd.DataFrame({"a [mm]": np.sin(angle), "b": np.cos(angle)}).to_csv("cycle.csv", index=False)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main.main([*map(str, JSON_COMMANDS[name]), "--json"]) == 0
    return sorted(set(_leaves(json.loads(out.getvalue()), "")))


def _leaves(value, path):
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, f"{path}[]")
    elif value is not None:
        yield f"{path}: {type(value).__name__}"


def contents(model):
    """What a model holds beside its outputs, which tests/models/test_loading.py compares."""
    found = {"history": []}
    with contextlib.suppress(tautnet.InputError):
        (axes,) = tautnet.plot(model, kind="history", axes=Figure().subplots())
        found["history"] = axes.lines[0].get_ydata().tolist()
    if isinstance(model, tautnet.TableModel):
        columns = [[v.name, v.unit, list(v.categories)] for v in (*model.inputs, *model.targets)]
        return found | {"words": [columns, list(model.classes)]}
    names = [list(model.inputs), list(model.outputs), model.units]
    found |= {"words": [*names, model.scheme, model.continuous], "step": model.step}
    found["weights"] = model.weights.tolist()
    if model.period is not None:
        found |= {"period": model.period, "floquet": np.abs(model.floquet_multipliers).tolist()}
    if model.baseline is not None:
        found["baseline"] = model.baseline.weights.tolist()
    return found


def fitted_pipeline(name):
    estimator = getattr(tautnet, name)(3, restarts=2)
    return make_pipeline(StandardScaler(), estimator).fit(X, ESTIMATORS[name])


def predictions(pipeline):
    if hasattr(pipeline, "predict_proba"):
        return pipeline.predict_proba(X)
    return np.column_stack(pipeline.predict(X, return_std=True))


def attributes(estimator):
    """The public attributes that a fitted estimator, its status and a record carry."""
    holders = (estimator, estimator.status_, tautnet.Record(y=[1.0, 2.0]))
    return sorted(
        f"{type(holder).__name__}.{name}"
        for holder in holders
        for name in vars(holder)
        if not name.startswith("_")
    )


def _write():
    surface = {"signatures": signatures(), "command_lines": command_lines(), "pickles": {}}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        surface["json"] = {name: json_fields(name) for name in JSON_COMMANDS}
    surface["files"] = {
        path.name: [hashlib.sha256(path.read_bytes()).hexdigest(), contents(tautnet.load(path))]
        for path in FORMAT1.glob("*.npz")
    }
    for name in ESTIMATORS:
        pipeline = fitted_pipeline(name)
        (RELEASED / f"{name}.pickle").write_bytes(pickle.dumps(pipeline))
        surface["pickles"][name] = {
            "predictions": predictions(pipeline).tolist(),
            "attributes": attributes(pipeline[-1]),
            "status": str(pipeline[-1].status_),
        }
    for part, entries in surface.items():
        if isinstance(entries, list):
            (RELEASED / f"{part}.txt").write_text("\n".join(entries) + "\n")
        else:
            lines = (f"{json.dumps(key)}: {json.dumps(entries[key])}" for key in sorted(entries))
            (RELEASED / f"{part}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _write()
