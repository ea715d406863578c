import warnings

import numpy as np
import pytest
from scipy import signal

import tautnet
from benchmarks import plants
from tautnet import Record
from tautnet.identify.diagnosis import findings, without_spikes

TIME = np.arange(600.0)


def lag(u, seed=0, noise=0.01):
    y = signal.lfilter([0, 0.1], [1, -0.9], np.c_[u].sum(axis=1))
    return y + noise * np.random.default_rng(seed).normal(size=len(y))


def steps(seed, samples=600):
    return plants.excitation(np.random.default_rng(seed), samples, stepwise=True)


def kinds(u, y, **more):
    return [finding.kind for finding in findings([Record(u=u, y=y, **more)])]


def test_open_loop_plants_draw_hardly_a_word():
    families = (plants.clean, plants.short, plants.coloured, plants.drifting)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for record in (family(seed).train for family in families for seed in range(15)):
            said += findings(without_spikes([record]))
    assert len(said) <= 1, list(map(str, said))


@pytest.mark.parametrize("family", [plants.feedback, plants.unstable])
def test_feedback_is_found(family):
    for seed in range(10):
        assert [finding.kind for finding in findings([family(seed).train])] == ["feedback"]


@pytest.mark.parametrize(
    "law",
    [
        lambda y, u, k, r: r[k] - 1.5 * y[k],
        lambda y, u, k, r: r[k] - 1.5 * y[k - 1],
        lambda y, u, k, r: np.clip(r[k] - 3 * y[k], -1, 1),
        lambda y, u, k, r: -np.sign(y[k]) if abs(y[k]) > 0.5 else u[k - 1] or 1,
    ],
    ids=["at once", "late", "saturating", "thermostat"],
)
def test_the_loop_is_named_among_other_signals(law):
    rng = np.random.default_rng(0)
    load, r = signal.lfilter([0.05], [1, -0.9], rng.normal(size=601)), 0.3 * rng.normal(size=600)
    u, y, other = np.zeros(600), np.zeros(601), steps(1)
    for k in range(600):
        u[k] = law(y, u, k, r)
        y[k + 1] = 0.9 * y[k] + 0.2 * u[k] + 0.03 * other[k] + load[k]
    y[[50, 300]] = np.nan
    (found,) = findings([Record(u=np.c_[other, u], y=np.c_[lag(other), y[:-1]])])
    assert "the input 'u2' reacts to 'y2', as" in found.message


def test_what_resembles_feedback_is_not_called_so():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        u, noise = plants.excitation(rng, 3000, stepwise=seed % 2), rng.normal(size=3000)
        assert not kinds(u + 0.3 * noise, lag(u, seed + 9))  # an input measured with noise
        assert not kinds(u[::3], lag(u)[::3])  # an input that moves between samples
        assert not kinds(u, u - lag(u))  # feedthrough
        assert not kinds(u, lag(u, noise=0))
        periodic = np.tile(u[:100], 30)
        assert not kinds(periodic, np.tanh(lag(np.roll(periodic, 25))))


@pytest.mark.parametrize("rows", [2, 3.5, 10])
@pytest.mark.parametrize("quantum", [1e-9, 0.02])
def test_a_slow_sensor_is_named_with_a_flag_that_mends_it(tmp_path, rows, quantum):
    u = steps(0)
    y = (np.round(lag(u) / quantum) * quantum)[(TIME // rows * rows).astype(int)]
    path = tmp_path / "log.csv"
    np.savetxt(path, np.c_[TIME, u, y], delimiter=",", header="t,u,oil level", comments="")
    columns = {"inputs": ["u"], "outputs": ["oil level"]}
    (found,) = findings([tautnet.read_record(path, **columns)])
    assert found.message.endswith("--drop-repeats 'oil level'")
    assert not findings([tautnet.read_record(path, **columns, drop_repeats=["oil level"])])


def test_live_sensors_are_not_called_slow():
    u = steps(0)
    for quantum in (0.03, 0.1, 0.3, 1):
        assert not kinds(u, np.round(lag(u) / quantum))
    assert not kinds(u, np.clip(lag(u), 0, 0.3))
    assert not kinds(u, np.roll(u, 3) ** 3)


@pytest.mark.parametrize(
    ("period", "low", "written"), [(360, 0, "360"), (2 * np.pi, -np.pi, "2pi"), (4096, 0, "4096")]
)
def test_a_wrapped_angle_is_named_with_its_period(period, low, written):
    u = steps(0)
    for turns in (lag(u) / 20, np.cumsum(lag(u)) / 20):
        angle = period * turns % period + low
        (found,) = findings([Record(u=u, y=np.floor(angle) if period == 4096 else angle)])
        assert f"--unwrap y,{written}" in found.message


def test_signals_that_only_span_a_turn_are_not_called_wrapped():
    u = np.sign(steps(0))
    assert not kinds(180 + 180 * u, 180 + 175 * lag(u))
    assert not kinds(3 * u, 3 * u + lag(0 * u))
    assert not kinds(np.random.default_rng(0).uniform(0, 360, 600), lag(u))


@pytest.mark.parametrize(
    ("u", "shape"),
    [
        (5 + np.sin(0.21 * TIME + 1), "one sine"),
        (np.sin(0.016 * TIME), "one sine"),
        (np.sin(2.5 * TIME) + lag(0 * TIME), "one sine"),
        (np.sin(0.01 * np.arange(50000)), "one sine"),
        (3 - 0.01 * TIME, "a ramp"),
    ],
)
def test_poor_inputs_are_named(u, shape):
    both = np.c_[steps(0, len(u)), u]
    (found,) = findings([Record(u=both, y=lag(both))])
    assert f"the input 'u2' is {shape}," in found.message


def test_richer_inputs_pass():
    sine = np.sin(0.2 * TIME)
    for u in (sine + np.sin(0.05 * TIME), np.sin(TIME**2 / 2000), np.sign(sine), 1.0 * (TIME > 50)):
        assert not kinds(u, lag(u))
    assert not findings([Record(u=u, y=lag(u)) for u in (sine, np.sin(0.05 * TIME))])


def test_tied_inputs_are_named_with_their_partners():
    a, b, c = map(steps, range(3))
    u = np.c_[a, b, 0 * a + 0.3, c, 20 - 3 * a + c]
    (found,) = findings([Record(u=u, y=lag(u))])
    assert "'u5' is tied to 'u1', 'u4', so" in found.message
    apart = [Record(u=np.c_[a, sign * a], y=lag(a)) for sign in (1, -1)]
    assert not findings(apart)


@pytest.mark.parametrize("samples", [1, 2, 5, 45, 130])
@pytest.mark.parametrize("inputs", [0, 1, 200])
@pytest.mark.parametrize("size", [0, 1e-200, 1e200])
def test_any_shape_and_size_of_noise_passes_in_silence(samples, inputs, size):
    values = size * np.random.default_rng(samples).normal(size=(samples, inputs + 2))
    values[:, -1] = np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not findings(without_spikes([Record(u=values[:, :inputs], y=values[:, inputs:])]))
