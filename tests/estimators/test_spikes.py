"""Spikes in a target are left out and named. What only looks like one stays."""

import pickle

import numpy as np
import pytest

from tautnet import MLPRegressor, TautnetWarning

SMALL = {"hidden_layer_sizes": 8, "restarts": 2}


def wave(x):
    return np.sin(3 * x[:, 0]) * x[:, 1]


def table(seed, rows=300, inputs=2):
    rng = np.random.default_rng(seed)
    return rng.uniform(-1, 1, (rows, inputs)), rng


@pytest.mark.parametrize(("seed", "size"), [(10, 1.5), (11, 5), (12, 1e4), (13, 1e300)])
def test_spikes_of_any_size_are_named_and_cost_no_accuracy(seed, size):
    x, rng = table(seed)
    y = wave(x) + 0.05 * rng.normal(size=len(x))
    rows = np.sort(rng.choice(len(x), 4, replace=False))
    dirty = y.copy()
    dirty[rows] += size * np.array([1, -1, 1, 1])
    with pytest.warns(TautnetWarning, match=f"at index {', '.join(map(str, rows))}\\."):
        model = MLPRegressor(**SMALL).fit(x, dirty)
    np.testing.assert_array_equal(model.spikes_, rows)
    new, _ = table(0, 1000)
    clean, found = (
        np.std(m.predict(new) - wave(new)) for m in (MLPRegressor(**SMALL).fit(x, y), model)
    )
    assert found < 1.3 * clean


def test_each_target_and_each_copy_of_a_row_is_searched_but_no_row_without_weight():
    x, rng = table(14)
    y = np.column_stack([wave(x), 1e3 * x[:, 0], np.ones(300)])
    y[:, :2] += [0.05, 20] * rng.normal(size=(300, 2))
    y[[3, 50], 0], y[70, 1] = 9, -5e3
    x[200], y[200] = x[70], y[70]
    with pytest.warns(TautnetWarning, match="3 row"):
        model = MLPRegressor(**SMALL).fit(x, y, np.arange(300) != 3)
    assert model.spikes_.tolist() == [50, 70, 200]


@pytest.mark.parametrize("options", [{"keep_spikes": True}, {"alpha": 0}], ids=str)
def test_spikes_stay_on_request(options):
    x, _ = table(15)
    y = wave(x) + 5 * (np.arange(300) == 7)
    assert not len(MLPRegressor(max_iter=5, **SMALL, **options).fit(x, y).spikes_)


def rare_category(x, _):
    x[:, -1] = np.arange(len(x)) < 3
    return wave(x) + 20 * x[:, -1]


CLEAN = {
    "normal noise": (2, lambda x, noise: wave(x) + 0.05 * noise),
    "exact": (2, lambda x, _: wave(x)),
    "a cliff": (2, lambda x, noise: (np.hypot(*x.T) > 0.6) + 0.01 * noise),
    "a narrow peak": (1, lambda x, noise: 1 / (1 + (25 * x[:, 0]) ** 2) + 0.005 * noise),
    "a pole at the edge": (2, lambda x, _: (2 + x[:, 1]) / (1.03 + x[:, 0])),
    "noise that grows": (2, lambda x, noise: wave(x) + 0.05 * np.exp(2 * x[:, 0]) * noise),
    "grades": (
        2,
        lambda x, noise: 1.0 * (x[:, 0] > 0) + (x[:, 0] > 0.5) + (noise > 2.2) * (x[:, 0] < 0),
    ),
    "a rare category": (8, rare_category),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [20, 21])
@pytest.mark.parametrize("case", CLEAN)
def test_a_clean_table_gives_the_model_of_all_its_rows(case, seed):
    inputs, function = CLEAN[case]
    x, rng = table(seed, inputs=inputs)
    y = function(x, rng.normal(size=len(x)))
    screened, whole = (
        MLPRegressor(3, max_iter=3, restarts=1, keep_spikes=keep).fit(x, y)
        for keep in (False, True)
    )
    assert pickle.dumps(screened.model_) == pickle.dumps(whole.model_)


@pytest.mark.parametrize(
    ("rows", "value"), [(range(100, 110), -999), (range(25), 1e6), (range(200, 205), 3)], ids=str
)
def test_a_run_of_bad_rows_with_like_inputs_is_found(rows, value):
    x, rng = table(16, inputs=1)
    x.sort(axis=0)
    y = np.sin(3 * x[:, 0]) + 0.02 * rng.normal(size=300)
    y[rows] = value
    with pytest.warns(TautnetWarning, match=f"{len(rows)} row"):
        assert MLPRegressor(**SMALL).fit(x, y).spikes_.tolist() == list(rows)


def test_a_peak_in_sorted_rows_is_no_run():
    x, rng = table(17, inputs=1)
    x.sort(axis=0)
    y = x[:, 0] + 3 / (1 + (40 * x[:, 0]) ** 2) + 0.02 * rng.normal(size=300)
    assert not len(MLPRegressor(**SMALL).fit(x, y).spikes_)
