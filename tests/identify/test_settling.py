"""Held inputs, drift and feedthrough: what keeps a model true to its plant."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import tautnet
from benchmarks import plants
from tautnet import Knowledge, Record, StateSpace
from tautnet.identify import dataset
from tautnet.identify.diagnosis import findings
from tautnet.identify.linear.drift import drifts
from tautnet.identify.linear.feedthrough import without_feedthrough
from tautnet.identify.regression import standardized
from tautnet.identify.settling import Fate, HeldInputs
from tautnet.identify.starts import member_at
from tautnet.identify.structure import Structure
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.problem import Point

pytestmark = pytest.mark.filterwarnings("ignore::tautnet.TautnetWarning")

RNG = np.random.default_rng(0)
U, V = RNG.uniform(-1, 1, (2, 80)).repeat(10, axis=1)
NOISE = 0.01 * RNG.normal(size=800)


def lag(u):
    return lfilter([0, 0.2], [1, -0.8], u)


def held_inputs():
    records = [Record(u=U, y=lag(U), dt=1)]
    runs = dataset.scaled_runs(records, dataset.signals_of(records))
    return HeldInputs(dataset.Dataset(runs, dataset.timing_of(records, None, "hold")), 8, 6000)


def sampled(u, y):
    return [(standardized(np.c_[u]), standardized(np.c_[y]), np.ones(len(y), bool))]


@pytest.mark.parametrize(
    ("rate", "tanh", "start", "slow", "fate"),
    [
        ([-0.1, 0.1, 0], 0.01, 0, False, Fate.SETTLES),
        ([-0.01, 0.1, 0], 0.0, 0, True, Fate.SETTLES_FAR),
        ([-0.001, 0.1, 0], 0.0, 0, True, Fate.INTEGRATES),
        ([-0.001, 0.1, 0], 0.0, 0, False, Fate.RUNS_AWAY),
        ([0.001, 0.001, 0], -0.001, 0, True, Fate.RUNS_AWAY),
        ([-1.0, 0.1, 0], -2.0, 1, False, Fate.OSCILLATES),
        ([-0.001, 1e-6, 0], 0.0, 3, False, Fate.CREEPS),
        ([-0.001, 0.002, 0], 0.0, 3, False, Fate.SETTLES),
    ],
)
def test_held_inputs_show_a_members_fate(rate, tanh, start, slow, fate):
    structure = Structure(StateSpaceNetwork(1, 1, 1, 1), (0,), 1.0, slow=slow)
    weights = np.r_[rate, 1, 0, 0, tanh, 1, 0, 0, 0]
    member = member_at(structure, Point(weights, np.full((1, 1), start)), 1.0, np.zeros((1, 1)))
    assert held_inputs().fates(structure, [member], np.full(1, 0.05)) == [fate]


@pytest.mark.parametrize(("reach", "nearly"), [(7.0, False), (8.5, True)])
def test_networks_may_rest_far_where_their_linear_model_nearly_does(reach, nearly):
    structure = Structure(StateSpaceNetwork(1, 1, 1), (0,), 1.0)
    weights = np.r_[-0.1, 0.1 * reach / np.abs(standardized(np.c_[U])).max(), 0, 1, 0, 0, 0]
    member = member_at(structure, Point(weights, np.zeros((1, 1))), 1.0, np.zeros((1, 1)))
    assert held_inputs().fates(structure, [member], np.full(1, 0.05)) == [Fate.SETTLES]
    assert held_inputs().go_nearly_far(structure, [member]) == nearly


def test_a_plant_whose_rare_large_inputs_would_take_it_far_is_still_learnt():
    def squared(seed):
        rng = np.random.default_rng(seed)
        u = lfilter([0.6], [1, -0.8], rng.normal(size=600))
        y = lfilter([0, 0.1], [1, -0.9], u**2)
        return Record(u=u, y=y + 0.005 * rng.normal(size=len(u)), dt=1)

    train = squared(0)
    assert np.max(train.u**2) > train.y.mean() + 15 * train.y.std()
    assert tautnet.fit(train, jobs=1).model.score(squared(1), 20).nrmse < 0.02


def test_a_wandering_disturbance_is_not_taken_for_a_slow_part_of_the_plant():
    record, (gain, lag, _) = plants.process_record(26, controlled=False)
    response = tautnet.fit(record, jobs=1).model.responses()["y"]["u"]
    assert response.gain.value == pytest.approx(gain, rel=0.1)
    assert response.lag.value == pytest.approx(lag, rel=0.2)


def test_a_predictor_that_trains_no_weights_still_gets_its_start():
    record, _ = plants.process_record(74, controlled=False)
    model = tautnet.fit(record, tautnet.Process(), jobs=1).model
    ahead = model.score(record, horizon=1).k_step_rmse / record.y.std()
    assert model._members[0].noise == pytest.approx(ahead, rel=0.02)


def test_a_trend_is_a_drift_unless_a_slow_lag_explains_it():
    assert drifts(sampled(U, lag(U) + NOISE + np.linspace(0, 0.5, 800)))
    assert not drifts(sampled(U, lag(U) + NOISE))
    assert not drifts(sampled(U, lag(U) + NOISE + lfilter([0, 0.003], [1, -0.997], U + 1)))


@pytest.mark.parametrize("drift", [np.linspace(0, 0.5, 800), np.cos(np.arange(800) / 250) / 4])
def test_a_drift_is_not_carried_on_into_the_next_record(drift):
    fit = tautnet.fit(Record(u=U, y=lag(U) + NOISE + drift, dt=1), StateSpace(hidden=0), jobs=1)
    assert fit.model.score(Record(u=V, y=lag(V) + 0.7, dt=1)).rmse < 0.02
    assert fit.model.responses()["y"]["u"].gain.value == pytest.approx(1, abs=0.02)
    assert np.abs(tautnet.linearize(fit.model).poles).max() < 1
    assert "drifts" in fit.model.verdict


@pytest.mark.parametrize(
    ("direct", "late"), [(0 * U, (0, 1)), (0.05 * U, (1,)), (V**2, (0,)), (U * V, ())]
)
def test_a_regression_finds_which_inputs_have_feedthrough(direct, late):
    assert without_feedthrough(sampled(np.c_[U, V], lag(U + V) + direct + NOISE)) == late


@pytest.mark.parametrize("network", [StateSpace(1, 2), tautnet.CTRNN(2)])
@pytest.mark.parametrize(
    ("direct", "stated", "found"),
    [(0, None, False), (0.3, None, True), (0, True, True), (0.3, False, False)],
)
def test_feedthrough_is_exactly_zero_unless_shown_or_stated(network, direct, stated, found):
    record = Record(u=U[:300], y=(lag(np.tanh(U)) + direct * U + NOISE)[:300], dt=1)
    knowledge = Knowledge(feedthrough=stated)
    model = tautnet.fit(record, network, knowledge=knowledge, max_iter=3, jobs=1).model
    assert tautnet.linearize(model).D.any() == found
    assert model.knowledge.get("feedthrough") == stated


def test_a_controller_is_found_though_its_log_is_precise():
    for seed in range(20):
        (found,) = findings([plants.regulated((9, seed)).train])
        assert (found.kind, found.controlled) == ("feedback", (0,))


@pytest.mark.parametrize("bend", [lambda u: u, np.tanh, lambda u: np.clip(u, -1.2, 1.2)])
def test_a_precise_feedthrough_against_the_gain_is_no_controller(bend):
    u, kicks = np.random.default_rng(0).normal(size=800), np.arange(800) // 300
    assert not findings([Record(u=u, y=lag(u) - 0.5 * bend(u) + kicks + NOISE / 10, dt=1)])


@pytest.mark.parametrize("seed", [1, 2])
def test_a_pi_loop_gives_its_plant_with_no_settings(seed):
    case = plants.regulated((0, seed))
    step = tautnet.fit(case.train[:1000], jobs=1).model.step_response("u", 500).y[:, 0] / case.gain
    assert (step[0], step[-1]) == (0, pytest.approx(1, rel=0.15))
    assert step.min() > -0.02


def test_the_inputs_before_a_record_are_estimated():
    """The plant stands still under an input of 1, which steps in the first row."""
    u = np.r_[np.ones(200), U]
    y = lfilter([0] * 21 + [0.2], [1, -0.8], u)[200:] + NOISE
    model = tautnet.fit(Record(u=U, y=y, dt=1), StateSpace(1, 0), jobs=1).model
    assert np.abs(model.simulate(Record(u=U, dt=1))[:21] - 1).max() < 0.03


def test_inputs_far_faster_than_the_trained_ones_are_named():
    t = np.arange(400)
    u = np.sin(0.02 * t) + np.sin(0.05 * t)
    model = tautnet.fit(Record(u=u, y=lag(u) + NOISE[:400], dt=1), StateSpace(1, 0), jobs=1).model
    with pytest.warns(tautnet.TautnetWarning, match="'u' moves .* faster"):
        model.simulate(Record(u=np.sin(0.6 * t), dt=1))
    with warnings.catch_warnings(action="error"):
        model.simulate(Record(u=np.sin(0.06 * t), dt=1))
