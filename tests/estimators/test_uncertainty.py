"""The interval follows the noise, and the model file keeps how it varies."""

import numpy as np
import pandas as pd
import pytest

import tautnet
from tests.models.test_loading import FIXTURES, envelope_of, rewrite

# Written by the first version with format 3. Never write them again: they stand for users' models.
SAVED = FIXTURES.with_name("format3")


@pytest.mark.parametrize(
    ("noise", "version"), [(lambda x: 0.01 + 0.3 * x**2, 3), (lambda x: 0.1 + 0 * x, 1)]
)
def test_the_interval_holds_in_each_part_of_the_table(tmp_path, noise, version):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (4500, 1))
    y = np.sin(3 * x[:, 0]) + noise(x[:, 0]) * rng.normal(size=4500)
    tautnet.MLPRegressor(5, restarts=2).fit(x[:500], y[:500]).model_.save(tmp_path / "m.npz")
    mean, std = tautnet.load(tmp_path / "m.npz").predict(x[500:], return_std=True)
    fifths = pd.Series(np.abs(mean - y[500:]) < 1.96 * std).groupby(x[500:, 0] // 0.2).mean()
    assert fifths.min() > 0.9
    assert np.median(std / noise(x[500:, 0])) < 1.2
    assert envelope_of(tmp_path / "m.npz")["version"] == version


def test_format_3_gives_its_recorded_outputs(run, tmp_path):
    model, out = SAVED / "table_noise.npz", tmp_path / "out.csv"
    done = run("predict", model, SAVED / "table_noise.csv", "--std", "-o", out)
    assert (done.status, envelope_of(model)["version"]) == (0, 3), done.err
    found, expected = map(pd.read_csv, (out, SAVED / "table_noise.predict.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("sizes", "cause"), [([9, 4, 1], "does not fit"), ([3, 2, 1], "of shape")])
def test_a_noise_network_of_the_wrong_size_is_named(tmp_path, sizes, cause):
    envelope = envelope_of(SAVED / "table_noise.npz")
    envelope["model"]["noise_sizes"] = sizes
    with pytest.raises(tautnet.InputError, match=f"damaged.*{cause}"):
        tautnet.load(rewrite(SAVED / "table_noise.npz", tmp_path / "bad.npz", envelope))
