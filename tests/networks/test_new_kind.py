import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tautnet
from tautnet.identify.demo_plant import spring_record
from tests.exported import run_c
from tests.networks.gru import GRUs


def test_a_kind_from_one_file_is_searched_saved_loaded_reported_and_exported(tmp_path):
    new = spring_record(300, seed=1)
    fitted = tautnet.fit(spring_record(500, seed=0), GRUs(), ensemble=1, jobs=1).model
    assert fitted.score(new).rmse < 0.5 * fitted.baseline.score(new).rmse
    fitted.save(tmp_path / "gru.npz")
    model = tautnet.load(tmp_path / "gru.npz")
    assert_array_equal(model.simulate(new), fitted.simulate(new))
    assert np.isfinite(model.forecast(new, horizon=2).y[30:]).all()
    tautnet.write_report(model, new, tmp_path / "report.html")
    assert "gru of" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert_allclose(run_c(model, new.u, tmp_path), model.simulate(new, 0), atol=1e-10)
