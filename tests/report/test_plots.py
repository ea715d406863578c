from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import tautnet
from tests.exported import measured, random_table_model, table_rows
from tests.random_models import STEP, random_model


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def curves(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


def test_the_simulation_shows_the_free_run_with_names_and_units():
    model = random_model("ensemble")
    record = measured(model)
    _, axes = tautnet.plot(model, record, warmup=10)
    drawn = curves(axes)
    np.testing.assert_array_equal(drawn["measured"], np.column_stack([record.t, record.y[:, 1]]))
    np.testing.assert_allclose(drawn["simulated"][:, 1], model.simulate(record, 10)[:, 1])
    heights = axes.collections[0].get_paths()[0].vertices[:, 1]
    low, high = model.band(record, 10)
    assert (heights.min(), heights.max()) == (low[:, 1].min(), high[:, 1].max())
    assert axes.get_ylabel() == "y2 [Pa]"


def test_a_long_record_is_thinned_but_keeps_its_spike():
    model = random_model("euler")
    record = measured(model, 50_000)
    y = record.y.copy()
    y[31_337, 0] = 4.0
    record = tautnet.Record(t=record.t, u=record.u, y=y)
    whole = curves(tautnet.plot(model, record)[0])["measured"]
    close = curves(tautnet.plot(model, record, "detail")[0])["measured"]
    assert len(whole) <= 1600
    for points in (whole, close):
        assert points[points[:, 1].argmax()].tolist() == [record.t[31_337], 4.0]


def test_a_model_that_is_far_off_stays_in_view():
    model = random_model("euler")
    record = measured(model)
    record = tautnet.Record(t=record.t, u=record.u, y=record.y + 1000)
    for kind, label in (("simulation", "simulated"), ("residuals", "model")):
        axes = tautnet.plot(model, record, kind, warmup=0)[0]
        (bottom, top), values = axes.get_ylim(), curves(axes)[label][:, 1]
        assert bottom <= values.min() <= values.max() <= top


def test_the_cross_correlation_peaks_at_a_missed_echo():
    model = random_model("euler")
    u = np.random.default_rng(0).normal(size=(800, 2))
    y = model.simulate(tautnet.Record(u=u, dt=STEP)) + 0.1 * np.roll(u[:, 1:], 7)
    axes = tautnet.plot(model, tautnet.Record(u=u, y=y, dt=STEP), "cross-correlation", warmup=0)[0]
    assert curves(axes)["with u2"][7, 1] > 0.98
    assert np.abs(curves(axes)["with u1"][:, 1]).max() < 0.2


def test_the_frequency_response_agrees_with_python_control():
    import control

    model = random_model("delayed")
    linear = tautnet.linearize(model)
    hertz, gain = curves(tautnet.plot(model, kind="gain")[1])["from u1"].T
    _, degrees = curves(tautnet.plot(model, kind="phase")[1])["from u1"].T
    system = control.ss(linear.A, linear.B, linear.C, linear.D, STEP)
    expected = system(np.exp(2j * np.pi * hertz * STEP))[1, 0]
    np.testing.assert_allclose(gain * np.exp(1j * np.radians(degrees)), expected, rtol=1e-8)


def test_an_oscillator_needs_no_record():
    multipliers = np.array([1, 0.2 + 0.1j, 0.2 - 0.1j])
    model = replace(random_model("autonomous"), _period=2.0, _floquet_multipliers=multipliers)
    (orbit,) = tautnet.plot(model, kind="orbit")
    np.testing.assert_array_equal(curves(orbit)["simulated"], model.simulate(duration=10.0))
    (floquet,) = tautnet.plot(model, kind="floquet")
    np.testing.assert_array_equal(floquet.lines[-1].get_xydata() @ [1, 1j], multipliers)


def test_parity_goes_on_the_given_axes():
    model = random_table_model()
    _, frame = table_rows(model)
    truth = model.predict(frame) + 1.0
    given = Figure().subplots(2)
    assert tautnet.plot(model, (frame, truth), axes=given) == list(given)
    np.testing.assert_allclose(given[0].lines[0].get_xydata(), truth[:, :1] - [0, 1])
    assert given[0].get_xlabel() == "measured target [kN]"
    assert not pyplot.get_fignums()


def test_the_confusion_matrix_has_true_classes_in_rows():
    model = random_table_model(classes=("no", "yes"))
    _, frame = table_rows(model)
    (axes,) = tautnet.plot(model, frame.assign(target="yes"))
    counts = {text.get_position(): int(text.get_text()) for text in axes.texts}
    said = model.predict(frame)
    assert counts == {(k, 1): np.sum(said == c) for k, c in enumerate(model.classes) if c in said}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "parity"}, "one of simulation, inputs"),
        ({"axes": Figure().subplots()}, "2 axes"),
    ],
)
def test_a_chart_that_cannot_be_drawn_says_why(options, cause):
    model = random_model("euler")
    with pytest.raises(tautnet.InputError, match=cause):
        tautnet.plot(model, measured(model), **options)


def test_no_line_crosses_a_pause():
    t = np.r_[np.arange(3000), 9000 + np.arange(3000)] * STEP
    record = tautnet.Record(t=t, u=np.sin(np.c_[t, 2 * t]))
    (line,) = tautnet.plot(random_model("euler"), record, "inputs")[0].lines
    assert np.nanmax(np.diff(line.get_xdata())) < 20 * STEP
