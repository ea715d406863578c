"""Every option is used by a job, or refused. None is ignored."""

import inspect
from dataclasses import fields

import numpy as np
import pytest
from scipy.signal import lfilter

import tautnet
from tautnet import Equations, FitOptions, InputError, Record, StateSpace

pytestmark = pytest.mark.filterwarnings("ignore::tautnet.TautnetWarning")

OTHER = {
    "focus": "forecast",
    "horizon": 40,
    "formulation": "simultaneous",
    "solver": "hartley",
    "scheme": "rk4",
    "interpolation": "linear",
    "delays": [2],
    "decay": 30.0,
    "l1": 1e-3,
    "restarts": 7,
    "ensemble": 3,
    "max_iter": 1,
    "profile": True,
    "time_limit": 1e-9,
    "cluster": "not an address://",
}
# A seed acts only where something is random, and the cores never change a result.
WITHOUT_EFFECT = {"seed", "jobs"}
LAG = {
    "inputs": {"u": "u"},
    "parameters": {"gain": {"start": 1.0}, "tau": {"start": 3.0}},
    "states": {"x": {"rate": "(gain * u - x) / tau"}},
    "outputs": {"y": {"value": "x"}},
}


def record(seed, gain):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, 20).repeat(10)
    y = lfilter([0, 0.2 * gain], [1, -0.8], np.tanh(u)) + 0.02 * rng.normal(size=200)
    return Record(u=u, y=y, dt=1.0, inputs=["u"], outputs=["y"])


@pytest.fixture(scope="module", params=["update", "equations", "update of equations"])
def job(request):
    if request.param == "equations":
        return {"network": Equations(LAG)}
    network = StateSpace(1, 2) if request.param == "update" else Equations(LAG)
    return {"start": tautnet.fit(record(0, 1.0), network, jobs=1).model}


def outcome(job, monkeypatch, **options):
    """All that training did, and how its candidates scored."""
    from tautnet.identify.weighing import Ranking

    scores, score = [], Ranking.score
    with monkeypatch.context() as patch:
        patch.setattr(Ranking, "score", lambda *given: scores.append(score(*given)) or scores[-1])
        fit = tautnet.fit(record(1, 1.3), **job, jobs=1, **options)
    ends = [one.low for one in getattr(fit, "parameters", {}).values()]
    return [row["objective"] for row in fit.history], list(fit.model.weights), scores, ends


def test_fit_takes_the_options_with_their_defaults():
    parameters = inspect.signature(tautnet.fit).parameters
    defaults = {one.name: one.default for one in fields(FitOptions)}
    assert {name: parameters[name].default for name in defaults} == defaults
    assert set(defaults) == set(OTHER) | WITHOUT_EFFECT


@pytest.mark.parametrize("name", OTHER)
def test_an_option_changes_the_fit_or_is_refused(job, name, monkeypatch):
    needed = {"focus": "forecast"} if name == "horizon" else {}
    try:
        changed = outcome(job, monkeypatch, **needed, **{name: OTHER[name]})
    except InputError as error:
        changed = str(error)
    if isinstance(changed, str):
        assert name in changed or "Dask scheduler" in changed
    else:
        assert changed != outcome(job, monkeypatch, **needed)
