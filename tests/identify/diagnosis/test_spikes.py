import numpy as np
import pytest
from scipy import signal

from benchmarks import plants
from tautnet import Record, TautnetWarning, read_record
from tautnet.identify.diagnosis import without_spikes
from tautnet.identify.diagnosis.spikes import glitches


def lag(seed, samples=600, pole=0.9, noise=0.01):
    rng = np.random.default_rng(seed)
    u = plants.excitation(rng, samples, stepwise=True)
    return u, signal.lfilter([0, 1 - pole], [1, -pole], u) + noise * rng.normal(size=samples)


def found(u, y):
    return glitches(np.arange(len(y)), np.c_[u], y).tolist()


def test_glitches_become_missing_and_one_warning_names_their_rows():
    u, y = lag(0)
    dirty = np.c_[y, -y]
    dirty[[70, 300], 0] += [0.5, -40]
    dirty[410, 1] = 1e30
    records = [Record(u=u, y=values, outputs=["a", "b"]) for values in (np.c_[y, y], dirty)]
    with pytest.warns(TautnetWarning) as caught:
        first, second = without_spikes(records)
    assert len(caught) == 1
    assert "'a' of record 2 in row(s) 71, 301; 'b' of record 2 in row(s) 411" in str(
        caught[0].message
    )
    assert first is records[0]
    assert np.argwhere(np.isnan(second.y)).tolist() == [[70, 0], [300, 0], [410, 1]]
    assert not np.isnan(records[1].y).any()


@pytest.mark.parametrize(
    "rows", [[0], [1], [599], [200, 201], [200, 201, 202], [200, 202], [200, 204, 207]]
)
@pytest.mark.parametrize("seed", range(3))
def test_bursts_neighbours_and_ends(rows, seed):
    u, y = lag(seed, noise=0.03)
    y[rows] += 9 + np.arange(len(rows)) * seed
    assert found(u, y) == rows


def test_rows_keep_their_numbers_across_blocks_gaps_and_sparse_outputs():
    u, y = lag(1, 12000)
    y[1::2] = y[100:140] = np.nan
    rows = [50, 3990, 4026, 4060, 11000]
    y[rows] = 7
    assert found(u, y) == rows
    assert found(np.zeros((len(y), 0)), y) == rows


def test_nearly_all_spikes_of_varied_plants_are_found_and_little_else():
    counts = np.zeros(3)
    for seed in range(30):
        case = plants.spiked(seed)
        true = set(np.flatnonzero(case.train.y != case.sound.y))
        named = set(found(case.train.u, case.train.y[:, 0]))
        counts += len(true), len(true - named), len(named - true)
    assert counts[1] <= 0.03 * counts[0]
    assert counts[2] <= 0.01 * counts[0]


def real_events(rng, samples=800):
    noise, u = 0.01 * rng.normal(size=samples), plants.excitation(rng, samples, stepwise=False)
    rain = rng.exponential(1, samples) ** 2 * (rng.random(samples) < 0.02)
    slow = signal.lfilter([0, 0.05], [1, -0.95], u)
    yield "flood", u, slow + signal.lfilter([5], [1, -0.7], rain) + noise
    yield "steps", u, slow + 3 * np.cumsum(rain > 0) + noise
    yield "pulses", rain, np.roll(rain, 1) + noise
    yield "late pulses", np.c_[u, rain], slow + np.roll(np.sqrt(rain), 17) + noise
    yield "threshold", (white := rng.normal(size=samples)), slow + 5 * (white > 2.2) + noise
    yield "quantised", u, np.round(2 * slow + 3 * noise)
    yield "heavy tails", u, slow + signal.lfilter([0.1], [1, -0.9], rng.standard_t(2, samples))
    yield "constant", u, np.ones(samples)


def test_real_events_are_no_glitches():
    events = (event for seed in range(10) for event in real_events(np.random.default_rng(seed)))
    mistaken = [name for name, u, y in events if found(u, y)]
    assert len(mistaken) <= 2, mistaken


def test_a_river_s_floods_are_no_glitches(data):
    record = read_record(data / "plants/fulda_train.csv", inputs=["rain", "tmean"], outputs=["Q"])
    assert not found(record.u, record.y[:, 0])
