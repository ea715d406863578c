import json
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import tautnet
from tautnet import InputError, Record, StateSpace

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")


def plant(seed, samples, gain=1.0, lag=5.0):
    rng, pole = np.random.default_rng(seed), np.exp(-1 / lag)
    u = np.repeat(rng.uniform(-1.5, 1.5, samples), rng.integers(2, 15, samples))[:samples]
    y = gain * lfilter([0, 0.5 * (1 - pole)], np.poly([pole, 0.5]), np.tanh(1.5 * u))
    return Record(u=u, y=y + 0.02 * rng.normal(size=samples), dt=1.0)


@pytest.fixture(scope="module")
def old():
    return tautnet.fit(plant(0, 800), StateSpace(2, 4), jobs=1).model


@pytest.mark.parametrize("drift", [{"gain": 1.3}, {"lag": 6.5}])
def test_an_update_follows_a_drift_and_keeps_the_states_meaning(old, drift):
    fit, new = tautnet.fit(plant(1, 150, **drift), start=old), plant(2, 1000, **drift)
    assert fit.model.score(new).rmse < 0.5 * old.score(new).rmse
    assert fit.held_out_rmse < fit.earlier_held_out_rmse
    [before], [after] = (model.run(new, 50).states for model in (old, fit.model))
    assert np.corrcoef(before.T, after.T)[[0, 1], [2, 3]].min() > 0.9


@pytest.mark.parametrize("drift", [{"gain": 1.3}, {"lag": 6.5}])
@pytest.mark.parametrize(("members", "rival"), [(1, StateSpace(2, 4)), (4, StateSpace())])
def test_on_a_short_record_an_update_beats_a_new_fit(drift, members, rival):
    old = tautnet.fit(plant(0, 800), StateSpace(2, 4), ensemble=members, jobs=1).model
    short, new = plant(1, 150, **drift), plant(2, 1000, **drift)
    updated, afresh = tautnet.fit(short, start=old, jobs=1), tautnet.fit(short, rival, jobs=1)
    assert updated.model.score(new).rmse < afresh.model.score(new).rmse


def test_records_that_say_little_change_little(old):
    still = Record(u=np.zeros(100), y=0.02 * np.random.default_rng(0).normal(size=100), dt=1.0)
    new = plant(2, 1000)
    assert tautnet.fit(still, start=old).model.score(new).rmse < 1.2 * old.score(new).rmse


def test_a_format_1_model_is_updated_from_the_command_line(run, tmp_path):
    folder, out = Path(__file__).parents[1] / "fixtures" / "format1", tmp_path / "new.npz"
    done = run("fit", folder / "record.csv", "--from", folder / "ensemble.npz", "-o", out, "--json")
    assert done.status == 0, done.err
    assert json.loads(done.out)["outputs"][0]["earlier_held_out_rmse"] > 0
    assert len(tautnet.load(out).members) == len(tautnet.load(folder / "ensemble.npz").members)


def test_options_of_a_search_are_refused(old):
    with pytest.raises(InputError, match="decay cannot be given for an update"):
        tautnet.fit(plant(1, 150), start=old, decay=1.0)


def test_a_narrow_record_leaves_the_rest_of_the_range_alone(old):
    rng = np.random.default_rng(0)
    u = 0.8 + rng.uniform(-0.1, 0.1, 40).repeat(10)
    y = lfilter([0, 0.5 * (1 - np.exp(-0.2))], np.poly([np.exp(-0.2), 0.5]), np.tanh(1.5 * u))
    narrow = Record(u=u, y=y + 0.1 + 0.02 * rng.normal(size=400), dt=1.0)[100:]
    model = tautnet.fit(narrow, start=old).model
    assert model.score(narrow).rmse < 0.5 * old.score(narrow).rmse
    far = Record(u=np.full(100, -1.0), dt=1.0)
    assert model.simulate(far)[-1] == pytest.approx(old.simulate(far)[-1], abs=0.02)


def test_a_slow_load_at_one_operating_point_is_not_learnt(old):
    rng = np.random.default_rng(1)
    u = 0.8 + rng.uniform(-0.1, 0.1, 30).repeat(10)
    y = old.simulate(Record(u=u, dt=1.0))[:, 0] + 0.02 * rng.normal(size=300)
    y += 0.1 + lfilter([0.015], [1, -0.99], rng.normal(size=300))
    with pytest.warns(tautnet.TautnetWarning, match="slow disturbance"):
        assert tautnet.fit(Record(u=u, y=y, dt=1.0), start=old).model is old


@pytest.mark.parametrize("first", [0, 200])
def test_a_dead_or_stuck_sensor_is_refused(old, first):
    record = plant(1, 300)
    y = np.where(np.arange(300)[:, None] < first, record.y, 1e-3 * record.y[::-1])
    with pytest.raises(InputError, match="'y' hardly moves in rows"):
        tautnet.fit(Record(u=record.u, y=y, dt=1.0), start=old)


def test_the_old_model_is_kept_if_it_does_better(old):
    with pytest.warns(tautnet.TautnetWarning, match="so the old model is kept"):
        fit = tautnet.fit(plant(1, 150, gain=1.3), start=old, validation=plant(2, 300))
    assert fit.model is old
    assert fit.held_out_rmse == fit.earlier_held_out_rmse


def test_new_knowledge_adds_to_the_old():
    stable, bounded = tautnet.Knowledge(stable=True), tautnet.Knowledge(bounds={"y": (-2, 2)})
    old = tautnet.fit(plant(0, 200), StateSpace(1, 0), knowledge=stable, jobs=1).model
    new = tautnet.fit(plant(1, 200), start=old, knowledge=bounded, jobs=1).model
    assert (new.knowledge["stable"], new.knowledge["bounds"]) == (True, {"y": [-2, 2]})
