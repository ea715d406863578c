import ctypes

import numpy as np
import pytest

import tautnet
from tests.export.test_equations import evaluated, matching
from tests.exported import compile_c, onnx_session, table_rows, uncertain_table_model
from tests.random_models import random_model


def in_c(model, u, folder):
    tautnet.to_c(model, folder / "fit.c", std=True)
    predict, found = compile_c(folder / "fit.c").fit_predict_std, np.zeros((2, len(u), 2))
    for row in zip(u, *found, strict=True):
        predict(*(ctypes.c_void_p(one.ctypes.data) for one in row))
    return found


def in_onnx(model, u, folder):
    return onnx_session(model, folder, std=True).run(["y", "std"], {"u": u})


def in_casadi(model, u, _folder):
    return [one.full().T for one in tautnet.to_casadi(model, std=True).map(len(u))(u.T)]


def on_paper(model, u, _folder):
    text = tautnet.to_equations(model, std=True)
    rows = [evaluated(text, u=row) for row in u]
    return [[matching(row, name + r"\d") for row in rows] for name in ("y", "std")]


@pytest.mark.parametrize("export", [in_c, in_onnx, in_casadi, on_paper])
@pytest.mark.parametrize(("members", "posteriors"), [(1, 0), (2, 1)])
def test_an_export_repeats_the_standard_deviation(export, members, posteriors, tmp_path):
    model = uncertain_table_model("tanh", members, posteriors)
    u, frame = table_rows(model, rows=2)
    expected = model.predict(frame, return_std=True)
    np.testing.assert_allclose(export(model, u, tmp_path), expected, rtol=1e-10)


def test_a_recurrent_model_has_none(tmp_path):
    with pytest.raises(tautnet.InputError, match="only a table model"):
        tautnet.to_c(random_model("euler"), tmp_path / "plant.c", std=True)
