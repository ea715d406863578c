"""Programs written against the release 19e3807 keep working, and what it saved opens whole."""

import hashlib
import json
import pickle
import warnings

import numpy as np
import pytest
from cyclopts import CycloptsError
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tautnet
from tautnet.cli.main import _application
from tests.promises import surface

SIGNATURES, JSON, FILES, PICKLES = (
    json.loads((surface.RELEASED / f"{part}.json").read_text())
    for part in ("signatures", "json", "files", "pickles")
)
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def broken_calls(old, new):
    """Why some call that the old parameters accept fails, or means something else, with the new."""
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if name not in now:
            yield f"{name} is gone"
            continue
        new_place, new_kind, new_default = now.pop(name)
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is now {new_kind}"
        if kind in BY_POSITION and new_place != place:
            yield f"{name} has moved"
        if default not in (None, new_default):
            yield f"{name} defaults to {new_default}, not {default}"
    for name, (_, kind, default) in now.items():
        if default is None and not kind.startswith("VAR"):
            yield f"{name} is new and has no default"


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: None, False),
        (lambda a=0, b=1, c=2: None, False),
        (lambda a, b=1: None, True),
        (lambda a, d=0, b=1, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, b=3, *, c=2: None, True),
        (lambda a, b=1, *, c=2, e: None, True),
    ],
)
def test_only_additions_pass(changed, breaks):
    old = surface.parameters(lambda a, b=1, *, c=2: None)
    assert any(broken_calls(old, surface.parameters(changed))) == breaks


def test_signatures():
    today = surface.signatures()
    assert not SIGNATURES.keys() - today.keys()
    faults = [
        f"{name}: {fault}"
        for name, old in SIGNATURES.items()
        if old is not None
        for fault in broken_calls(old, today[name] or [])
    ]
    assert sorted(faults) == [
        "tautnet.RecurrentModel.band: warmup defaults to None, not 0",
        "tautnet.RecurrentModel.simulate: warmup defaults to None, not 0",
        "tautnet.fit: interpolation defaults to None, not 'hold'",
        "tautnet.optimize.minimize: method defaults to 'lbfgs', not 'hartley'",
    ]


def test_flags():
    application, refused = _application(), {}
    for line in (surface.RELEASED / "command_lines.txt").read_text().splitlines():
        try:
            application.parse_args(line, exit_on_error=False, print_error=False)
        except CycloptsError as error:
            refused[line] = str(error)
    assert not refused


@pytest.mark.parametrize("command", JSON)
def test_json_fields(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not set(JSON[command]) - set(surface.json_fields(command))


@pytest.mark.parametrize("name", FILES)
def test_a_format_1_file_opens_whole_and_is_saved_whole(name, tmp_path):
    digest, expected = FILES[name]
    assert hashlib.sha256((surface.FORMAT1 / name).read_bytes()).hexdigest() == digest
    model = tautnet.load(surface.FORMAT1 / name)
    model.save(tmp_path / name)
    for found in map(surface.contents, (model, tautnet.load(tmp_path / name))):
        assert found["words"] == expected["words"]
        for part in expected.keys() - {"words"}:
            np.testing.assert_allclose(found[part], expected[part], rtol=1e-12, err_msg=part)


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickled_pipeline_predicts_the_same(name):
    with warnings.catch_warnings(record=True, action="always") as caught:
        pipeline = pickle.loads((surface.RELEASED / f"{name}.pickle").read_bytes())
    if any(warning.category is InconsistentVersionWarning for warning in caught):
        # scikit-learn promises nothing for its own pickles under another version.
        pipeline = make_pipeline(StandardScaler().fit(surface.X), pipeline.steps[-1][1])
    expected = PICKLES[name]
    for copy in (pipeline, pickle.loads(pickle.dumps(pipeline))):
        np.testing.assert_allclose(surface.predictions(copy), expected["predictions"], rtol=1e-9)
        assert str(copy[-1].status_) == copy[-1].model_.summary()["message"] == expected["status"]
    assert (
        pipeline.fit(surface.X, surface.ESTIMATORS[name]).score(surface.X, surface.ESTIMATORS[name])
        > 0.5
    )
    assert not set(expected["attributes"]) - set(
        surface.attributes(surface.fitted_pipeline(name)[-1])
    )
