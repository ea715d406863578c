"""Every export against tautnet's own output, for every kind of model."""

from dataclasses import replace

import numpy as np
import pytest

import tautnet
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing
from tests.exported import AWKWARD, RUNNERS, pulses, random_table_model, table_rows
from tests.random_models import KINDS, STEP, model_of, random_member, random_model

pytestmark = pytest.mark.parametrize("export", RUNNERS)


def assert_same_run(export, model, folder):
    record = pulses(model)
    found = RUNNERS[export](model, record.u, folder)
    np.testing.assert_allclose(found, model.simulate(record), rtol=0, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_a_recurrent_model_repeats_its_free_run(export, kind, tmp_path):
    assert_same_run(export, random_model(kind), tmp_path)


@pytest.mark.parametrize("members", [2, 9])
def test_delays_interpolation_and_substeps_combine(export, members, tmp_path):
    network = StateSpaceNetwork(2, 2, 2, hidden=3)
    ensemble = [random_member(network, k, [k % 4, 1]) for k in range(members)]
    assert_same_run(export, model_of(ensemble, Timing("rk4", STEP, 3, "linear")), tmp_path)


def test_every_vector_may_be_a_single_number(export, tmp_path):
    member = random_member(StateSpaceNetwork(1, 1, 1, hidden=1, output_hidden=1), delays=[1])
    assert_same_run(export, model_of([member], Timing("euler", STEP), ["u"], ["y"]), tmp_path)


def test_outputs_keep_within_their_bounds(export, tmp_path):
    model = random_model("euler")
    low, high = np.quantile(model.simulate(pulses(model)), [0.3, 0.7], axis=0)
    bounds = {"y1": (low[0], None), "y2": (low[1], high[1])}
    assert_same_run(
        export, replace(model, _signals=replace(model._signals, bounds=bounds)), tmp_path
    )


def test_awkward_names_change_nothing(export, tmp_path):
    model = random_model("euler", **AWKWARD)
    signals = replace(model._signals, time_unit="*/\n#error", units={model.inputs[0]: "\\\n*/"})
    assert_same_run(export, replace(model, _signals=signals), tmp_path)


@pytest.mark.parametrize(
    ("activation", "members", "classes"),
    [("tanh", 1, ()), ("relu", 3, ()), ("logistic", 2, ("x", "*/", "é")), ("identity", 1, (0, 1))],
)
def test_a_table_model_repeats_its_predictions(export, activation, members, classes, tmp_path):
    model = random_table_model(activation, members, classes, (*AWKWARD["inputs"], "b", "c", "*/"))
    u, frame = table_rows(model)
    expected = model.predict_proba(frame) if classes else model.predict(frame)
    np.testing.assert_allclose(RUNNERS[export](model, u, tmp_path), expected, rtol=0, atol=1e-8)


def test_an_infinite_input_is_not_taken_for_a_missing_one(export, tmp_path):
    model = random_table_model()
    u = table_rows(model, rows=1)[0].repeat(2, axis=0)
    u[:, 0] = np.inf, 1e300  # both saturate every unit
    if export == "control":
        found = [tautnet.to_control(model).output(0, [], row) for row in u]
    else:
        found = RUNNERS[export](model, u, tmp_path)
    np.testing.assert_allclose(found[0], found[1], rtol=0, atol=1e-8, equal_nan=False)


def test_missing_cells_and_unknown_categories_take_the_mean(export, tmp_path):
    model = random_table_model()
    u, frame = table_rows(model, rows=3)
    u[0, 0], u[1, 1], u[2, 1] = np.nan, np.nan, 7
    frame.iloc[0, 0], frame.iloc[1, 1], frame.iloc[2, 1] = np.nan, None, "new"
    with pytest.warns(tautnet.TautnetWarning):
        expected = model.predict(frame)
    if export == "control":  # its simulator interpolates, which spreads a NaN to the next row
        found = [tautnet.to_control(model).output(0, [], row) for row in u]
    else:
        found = RUNNERS[export](model, u, tmp_path)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
