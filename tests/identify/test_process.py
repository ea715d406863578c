"""Process models: their arithmetic against SciPy, and their fits to plants that are known."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, signal

import tautnet
from benchmarks.plants import process_path, process_record
from tautnet import InputError, Knowledge, Process, Record
from tautnet.identify.process import form
from tautnet.identify.process.errors import Errors

pytestmark = pytest.mark.filterwarnings("ignore::tautnet.TautnetWarning")


def paths(*each, noise=(0.0,) * 4, integrates=False):
    """From (gain, lag, second lag, dead time) for each input."""
    own = [(gain, np.log(lag), np.log(max(two, 1e-99)), dead) for gain, lag, two, dead in each]
    values = np.maximum(np.r_[0.0, 0.0, noise, np.ravel(own)], form.NO_LAG)
    fitted = np.r_[False, False, np.array(noise) != 0, [True] * 4 * len(each)]
    return form.Paths((*values,), (*map(bool, fitted),), (integrates,) * len(each))


def exact_step(gain, lag, second, dead, count, integrates=False):
    a, b, c, _ = signal.tf2ss([gain], np.polymul([1, 0] if integrates else [lag, 1], [second, 1]))
    both = np.block([[a, b], [np.zeros((1, len(a) + 1))]])
    return np.array([c[0] @ linalg.expm(both * max(k - dead, 0))[:-1, -1] for k in range(count)])


def run(system, u, e=None):
    x, y = np.zeros(len(system.A)), []
    for now, shock in zip(np.c_[u, np.ones(len(u))], np.zeros(len(u)) if e is None else e):  # noqa: B905
        y.append(system.C @ x + system.D @ now + shock)
        x = x + system.A @ x + system.B @ now + system.K[:, 0] * shock
    return np.array(y)


@pytest.mark.parametrize("integrates", [False, True])
@pytest.mark.parametrize("path", [(2, 5, 0, 0.0), (2, 5, 0, 3.4), (-1, 9, 2, 1.7), (1, 3, 3, 2.0)])
def test_the_state_space_form_has_the_continuous_plants_step_response(path, integrates):
    model = form.ProcessModel((paths(path, integrates=integrates),), 1.0)
    u = np.arange(30) >= model.delays[0]
    expected = exact_step(*path, 30, integrates)
    assert_allclose(run(model.system(), u)[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("noise", [(0.9, 0, 0.4, 0), (1.0, -0.5, 0.3, 0.2), (0.5, -0.8, 0.1, 0.3)])
def test_the_disturbance_is_its_ratio_of_polynomials(noise):
    own = paths((1, 5, 0, 0), noise=noise)
    d1, d2, c1, c2 = form.polynomials(np.array(own.values))
    e = np.random.default_rng(0).normal(size=50)
    found = run(form.ProcessModel((own,), 1.0).system(), np.zeros(50), e)[:, 0]
    assert_allclose(found, signal.lfilter([1, c1, c2], [1, d1, d2], e), atol=1e-10)


def test_the_optimum_and_its_covariance_are_those_of_scipy():
    rng = np.random.default_rng(0)
    u = np.r_[np.zeros(50), rng.normal(size=60).repeat(25)]
    y = signal.lfilter(*process_path(2, 8, 3.4), u)
    y += signal.lfilter([0.05, -0.02], [1, -0.9], rng.normal(size=len(u)))

    def errors(x):
        v = y - signal.lfilter(*process_path(x[2], np.exp(x[3]), x[4]), u)
        return signal.lfilter([1, -x[0]], [1, -x[1]], v)

    peer = optimize.least_squares(errors, [0.8, 0.3, 1.8, 2, 3.2])
    spread = np.sqrt(np.diag(linalg.inv(peer.jac.T @ peer.jac)) * 2 * peer.cost / len(y))
    guess = paths((1.5, 5, 0, 2.5), noise=(0.8, 0, 0.3, 0)).changed({}, {8: form.NO_LAG})
    found = Errors([(u[:, None], y)], 0, False).fitted(guess)
    free = np.array(guess.fitted)
    assert np.all(np.abs(np.array(found.paths.values)[free] - peer.x) < 0.3 * spread)
    # The paths' parameters. The disturbance's first state, which SciPy knows, is fitted too.
    assert_allclose(np.sqrt(found.covariance.diagonal()[free])[2:], spread[2:], rtol=0.02)


def test_the_intervals_hold_the_truth_in_open_and_closed_loop():
    gaps = []
    for seed in range(12):
        record, truth = process_record(seed, controlled=seed % 2)
        found = tautnet.fit(record, Process(), jobs=1).model.responses()["y"]["u"]
        for one, true in zip((found.gain, found.lag, found.dead_time), truth, strict=True):
            gaps.append(1.96 * (one.value - true) / (one.high - one.value))
    assert 0.5 < np.sqrt(np.mean(np.square(gaps))) < 1.4
    assert np.abs(gaps).max() < 4


def test_each_pair_gets_its_own_form_in_the_users_units(tmp_path):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (50, 2)).repeat(30, axis=0)
    truth = [[(2, 9, 3, 2.5), (-1, 20, 0, 11.0)], [(0.02, 1, 0, 6.2), (0.5, 4, 0, 0.0)]]

    def response(j, i):
        step = exact_step(*truth[j][i], 1500, integrates=(j, i) == (1, 0))
        return signal.fftconvolve(np.diff(u[:, i], prepend=0), step)[:1500]

    y = np.transpose([response(j, 0) + response(j, 1) for j in (0, 1)])
    y += 0.005 * rng.normal(size=y.shape)
    y[rng.random(y.shape) < 0.1] = np.nan
    record = Record(u=50 + 10 * u, y=y, dt=2.0, inputs=["a", "b"], outputs=["heat", "level"])
    fit = tautnet.fit(record, Process(), jobs=1)
    expected = {
        ("heat", "a"): {"gain": 0.2, "dead_time": 5, "lag": 18, "second_lag": 6},
        ("heat", "b"): {"gain": -0.1, "dead_time": 22, "lag": 40},
        ("level", "a"): {"slope": 0.001, "dead_time": 12.4},
        ("level", "b"): {"gain": 0.05, "dead_time": 0, "lag": 8},
    }
    for (output, source), values in expected.items():
        found = fit.parameters[output][source]
        assert list(found) == list(values)
        for name, true in values.items():
            assert abs(found[name].value - true) < 4 * found[name].standard_error < 0.1 * true + 0.3
    assert np.all(fit.rmse < 0.008)
    fit.model.save(tmp_path / "model.npz")
    responses = tautnet.load(tmp_path / "model.npz").responses()
    assert responses == fit.model.responses()
    dead = fit.parameters["heat"]["a"]["dead_time"].value
    assert responses["heat"]["a"].dead_time.value == pytest.approx(dead, rel=1e-9)
    assert responses["level"]["a"].gain is None


def test_many_short_runs_share_one_offset():
    rng = np.random.default_rng(0)
    each = rng.uniform(-1, 1, (30, 3)).repeat(2, axis=1)
    y = signal.lfilter(*process_path(1, 4, 0), each) + 0.01 * rng.normal(size=each.shape)
    records = [Record(u=u, y=own, dt=1) for u, own in zip(each, y, strict=True)]
    assert tautnet.fit(records, Process(), jobs=1).rmse < 0.02


def test_an_input_that_never_moved_has_no_response():
    record, _ = process_record(0, controlled=False)
    both = Record(u=np.c_[record.u, np.ones(len(record))], y=record.y, dt=1)
    found = tautnet.fit(both, Process(), jobs=1).model.responses()["y"]
    assert found["u1"].gain
    assert found["u2"] == tautnet.Response(None, None, None, "undetermined: the input never moved")


def test_a_drift_is_no_lag_and_no_integrator():
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (100, 2)).repeat(10, axis=0)
    y = signal.lfilter(*process_path(1, 5, 0), u[:, 0]) + 0.01 * rng.normal(size=1000)
    model = tautnet.fit(Record(u=u, y=y + np.linspace(0, 1, 1000), dt=1), Process()).model
    assert model.score(Record(u=u, y=y + 1, dt=1)).rmse < 0.02
    assert model.responses()["y"]["u2"].remark.startswith("undetermined")


@pytest.mark.parametrize(
    ("record", "more", "cause"),
    [
        ({"u": None}, {}, "at least one input"),
        ({"t": np.arange(100) ** 1.2}, {}, "evenly sampled"),
        ({}, {"knowledge": Knowledge(feedthrough=True)}, "no feedthrough"),
        ({}, {"decay": 2.0}, "decay cannot be given for a process model"),
    ],
)
def test_what_it_cannot_use_is_refused(record, more, cause):
    u, y = np.random.default_rng(0).normal(size=(2, 100))
    with pytest.raises(InputError, match=cause):
        tautnet.fit(Record(**{"t": np.arange(100), "u": u, "y": y} | record), Process(), **more)


def test_the_command_prints_the_responses_the_parameters_and_the_verdict(run, tmp_path):
    record, (gain, lag, dead) = process_record(1, controlled=True)
    path, table = tmp_path / "loop.csv", np.c_[record.t, record.u, record.y]
    np.savetxt(path, table, delimiter=",", header="t,valve,level", comments="")
    command = "fit", path, "--inputs", "valve", "--outputs", "level", "--model", "process"
    text = run(*command, "-o", tmp_path / "plant.npz").out
    assert "dead time" in text and "standard error" in text  # noqa: PT018
    assert "Fit for forecasts" in text.split("\n\n")[-1]
    (output,) = json.loads(run(*command, "-o", tmp_path / "plant.npz", "--json").out)["outputs"]
    found = output["responses"]["valve"]
    assert list(found["gain"]) == ["value", "low", "high"]
    values = [found[name]["value"] for name in ("gain", "lag", "dead_time")]
    assert_allclose(values, [gain, lag, dead], rtol=0.1, atol=0.1)
    assert output["static_gains"]["valve"] == values[0]
    assert output["time_constants"]["valve"] == pytest.approx(values[1] + values[2])
