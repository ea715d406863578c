"""Records as they come: each test is a way in which logs differ from the tidy case."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from scipy.integrate import solve_ivp

import tautnet
from tautnet import CTRNN, InputError, Record, StateSpace, TautnetWarning
from tautnet.identify.demo_plant import spring_record

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")

LINEAR = StateSpace(1, 0)


def lag(u, start=0.0):
    return signal.lfilter([0, 0.2], [1, -0.8], u, zi=[start])[0]


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def two_by_two(seed, samples, gaps=0.0):
    rng = np.random.default_rng(seed)
    t = np.cumsum(rng.uniform(0.05, 0.3, samples))
    u = np.repeat(rng.uniform(-1, 1, (samples, 2)), 5, axis=0)[:samples]

    def rate(x, u):
        return np.array([x[1] + 0.3 * u[1], u[0] - np.sin(1.5 * x[0]) - x[1] - 0.3 * x[0] * u[1]])

    x = [rng.uniform(-0.5, 0.5, 2)]
    for k in range(samples - 1):
        step = solve_ivp(lambda _, x, k=k: rate(x, u[k]), t[k : k + 2], x[-1], rtol=1e-9, atol=1e-9)
        x.append(step.y[:, -1])
    y = np.array(x) * [1e-4, 1e5] + [0, 3e5]
    y[rng.random(y.shape) < gaps] = np.nan
    if gaps:
        y[300:380] = np.nan
    return Record(t, u, y)


def test_a_nonlinear_plant_with_uneven_steps_and_gaps_is_recovered_to_one_percent():
    record, options = two_by_two(0, 1200, gaps=0.1), {"decay": 1.0, "max_iter": 16, "jobs": 1}
    fit = tautnet.fit(record, StateSpace(2, 8), **options)
    assert fit.model.continuous
    assert np.all(fit.model.score(two_by_two(1, 400), warmup=20).nrmse < 0.01)


def test_several_logs_share_weights_and_each_has_its_own_start():
    inputs = [noise(k, length) for k, length in enumerate((40, 75, 120, 33, 90))]
    logs = [Record(u=u, y=lag(u, 3.0 - k), dt=0.1) for k, u in enumerate(inputs)]
    fit = tautnet.fit(logs, LINEAR)
    assert fit.rmse < 1e-6
    u = noise(9, 50)
    new = Record(u=u, y=lag(u, -2.0), dt=0.1)
    assert_allclose(fit.model.simulate(new, warmup=5), new.y, atol=1e-5)
    assert abs(fit.model.simulate(new, 0)[0, 0] - 3.0) < 1e-5  # the first log's start is stored


def test_a_pulse_into_an_integrator_acts_from_its_own_sample_on():
    u = noise(0, 200)
    model = tautnet.fit(Record(u=u, y=np.cumsum(u) - u, dt=1.0), LINEAR).model
    y = model.simulate(Record(u=np.arange(7) == 3, y=np.zeros(7), dt=1.0), warmup=2)
    assert_allclose(y[:, 0], [0, 0, 0, 0, 1, 1, 1], atol=1e-4)


def test_an_output_equal_to_the_first_input_has_feedthrough_one_and_zero():
    u = noise(0, 100, 2)
    model = tautnet.fit(Record(u=u, y=u[:, 0]), LINEAR).model
    assert_allclose(model.simulate(Record(u=np.eye(4, 2))).ravel(), [1, 0, 0, 0], atol=1e-5)


def test_a_missing_output_is_left_out_and_arguments_are_untouched():
    u = np.asfortranarray(np.random.default_rng(0).integers(-5, 5, (100, 1)))
    y = lag(u[:, 0]).astype(np.float32)
    y[40] = np.nan
    before = u.copy(), y.copy()
    fit = tautnet.fit(Record(u=u, y=y), LINEAR)
    assert fit.rmse < 1e-5
    assert_array_equal(u, before[0])
    assert_array_equal(y, before[1])


def test_a_very_short_first_gap_does_not_set_the_step():
    t = np.r_[0.0, 1e-6 + 0.5 * np.arange(99)]
    u, y = noise(0, 100), np.zeros(100)
    for k, decay in enumerate(np.exp(-np.diff(t))):
        y[k + 1] = decay * y[k] + (1 - decay) * u[k]
    model = tautnet.fit(Record(t, u, y), LINEAR).model
    fine = np.arange(30) * 0.1
    step_response = model.simulate(Record(fine, np.ones(30)))
    assert_allclose(step_response[:, 0], 1 - np.exp(-fine), atol=2e-3)


def test_a_long_oscillation_without_inputs_does_not_collapse_to_its_mean():
    t = np.arange(1500) * 0.1
    y = solve_ivp(
        lambda _, x: [x[1], 1.5 * (1 - x[0] ** 2) * x[1] - x[0]],
        t[[0, -1]],
        [2, 0],
        t_eval=t,
        rtol=1e-9,
    ).y[0]
    model = tautnet.fit(Record(t[:1000], y=y[:1000]), StateSpace(2, 8), jobs=1).model
    free = model.simulate(duration=t[-1])[:, 0]
    assert np.std(free[1000:] - y[1000:]) < 0.1 * y.std()


def test_an_unstable_plant_logged_in_closed_loop_is_called_so():
    reference, y, u = noise(0, 600), np.zeros(601), np.zeros(600)
    for k in range(600):
        u[k] = reference[k] - 0.6 * y[k]
        y[k + 1] = 1.1 * y[k] + u[k]
    with pytest.warns(TautnetWarning) as caught:
        tautnet.fit(Record(u=u, y=y[:-1]), LINEAR)
    assert any("unstable plant" in str(w.message) and "1.1" in str(w.message) for w in caught)


def test_the_model_is_the_same_in_any_units():
    record = spring_record(500, seed=0)
    scaled = Record(record.t * 1e-5 + 7.0, record.u * 1e9, record.y * 1e-9 + 1e-6)
    plain, other = (tautnet.fit(one, StateSpace(2, 3), jobs=1) for one in (record, scaled))
    assert other.rmse == pytest.approx(plain.rmse * 1e-9, rel=0.02)


@pytest.mark.parametrize(
    ("network", "options"),
    [
        (StateSpace(2, 6), {"formulation": "nested"}),
        (StateSpace(2, 6), {"formulation": "simultaneous", "max_iter": 8}),
        (StateSpace(2, 6), {"scheme": "rk4"}),
        (StateSpace(2, 6), {"validation": spring_record(300, seed=5)}),
        (CTRNN(5), {}),
    ],
    ids=["nested", "simultaneous", "rk4", "validation", "ctrnn"],
)
def test_each_way_of_training_beats_the_linear_model_on_a_new_record(network, options):
    fit = tautnet.fit(spring_record(800, seed=0), network, jobs=1, **options)
    model, new = pickle.loads(pickle.dumps(fit.model)), spring_record(400, seed=1)
    assert model.score(new).rmse < 0.2 * model.baseline.score(new).rmse
    assert model.continuous == ("scheme" in options)
    assert [row["iteration"] for row in fit.history] == list(range(1, len(fit.history) + 1))


def test_the_reported_error_is_that_of_a_free_run():
    record = spring_record(400, seed=0)
    fit = tautnet.fit(record, StateSpace(2, 3), formulation="simultaneous", max_iter=4, jobs=1)
    assert fit.rmse == pytest.approx(
        np.sqrt(np.mean((fit.model.simulate(record, 0) - record.y) ** 2))
    )


def test_l1_sets_weights_to_exactly_zero():
    fit = tautnet.fit(spring_record(600, seed=0), StateSpace(2, 8), l1=1e-4, jobs=1)
    assert np.mean(fit.model.weights == 0) > 0.25
    assert fit.rmse < 0.2 * fit.linear_rmse


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([Record(u=noise(0, 5), y=noise(1, 5))], {}, "too few rows"),
        ([Record(u=noise(0, 50), y=np.ones(50))], {}, "constant"),
        ([Record(u=noise(0, 50))], {}, "at least one output"),
        ([[]], {}, "Record"),
        ([None, StateSpace(500, 2)], {}, "limit"),
        ([None, StateSpace(50, 500)], {}, "weights"),
        ([None, CTRNN(3, bias=[1, 0, 0])], {}, "only track takes bias"),
        ([None], {"formulation": "fast"}, "formulation"),
        ([None], {"scheme": "trapezoid"}, "scheme"),
        ([None], {"time_limit": -1}, "time_limit"),
        ([None], {"delays": [1, 2]}, "delays"),
        ([None], {"delays": [60]}, "delay"),
        ([None], {"jobs": 0}, "jobs"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, cause):
    records, *rest = arguments
    records = Record(u=noise(0, 50), y=noise(1, 50)) if records is None else records
    with pytest.raises(InputError, match=cause):
        tautnet.fit(records, *rest, **options)
