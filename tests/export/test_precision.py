"""Single precision, with the compiled C as the judge of what the export says of it."""

import re
from dataclasses import replace

import numpy as np
import pytest

import tautnet
from tautnet.export.precision import operations
from tautnet.models.noise import NoiseModel
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing
from tests.export.test_observer import observed
from tests.export.test_operating_point import one_state_model
from tests.exported import (
    call_c,
    compile_c,
    macro,
    observe_c,
    pulses,
    random_table_model,
    table_rows,
)
from tests.random_models import STEP, model_of, random_member, random_model

pytestmark = pytest.mark.filterwarnings("error")


def with_error(model, part):
    members = tuple(replace(one, noise=np.full_like(one.noise, part)) for one in model._members)
    return replace(model, _members=members)


def run_single(source, u):
    states, outputs = (macro(source.with_suffix(".h"), f"M_{n}") for n in ("STATES", "OUTPUTS"))
    return call_c(compile_c(source), "m_step", "m_init", states, outputs, u.astype(np.float32))


def test_the_printed_error_is_that_of_the_compiled_code(run, tmp_path):
    model = with_error(random_model("rk4"), 0.01)
    model.save(tmp_path / "m.npz")
    finished = run("export", tmp_path / "m.npz", "--to", "c", "--float32", "-o", tmp_path / "m.c")
    assert "a state of 20 bytes" in finished.out
    assert "double" not in (tmp_path / "m.c").read_text() + (tmp_path / "m.h").read_text()
    printed = re.search(r"random inputs: (\S+) m in 'y1', (\S+) Pa in 'y2'", finished.out).groups()
    u = model._signals.inputs.to_user(np.random.default_rng(5).normal(size=(40, 2)).repeat(8, 0))
    errors = run_single(tmp_path / "m.c", u) - model.simulate(tautnet.Record(u=u, dt=STEP))
    ratios = np.sqrt(np.mean(errors**2, axis=0)) / np.array(printed, float)
    assert ((ratios > 1 / 3) & (ratios < 3)).all()


def test_a_pole_near_one_is_warned_of_and_does_stall(tmp_path):
    model = with_error(one_state_model(leak=2e-5, feedback=0.0), 0.01)
    with pytest.warns(tautnet.TautnetWarning, match="pole is so near 1"):
        tautnet.to_c(model, tmp_path / "m.c", dtype="float32")
    # The state starts at -1.5, and this input would bring it to rest at -1.48.
    u = model._signals.inputs.to_user(np.full((2000, 1), -1.48 * 2e-5))
    assert np.ptp(run_single(tmp_path / "m.c", u)) == 0
    assert np.ptp(model.simulate(tautnet.Record(u=u, dt=STEP))) > 1e-6


def test_a_small_signal_on_a_large_offset_is_warned_of(tmp_path):
    model = with_error(random_model("euler"), 0.01)
    outputs, shift = model._signals.outputs, np.array([0.0, 1e7])
    moved = {name: getattr(outputs, name) + shift for name in ("offset", "low", "high")}
    model = replace(model, _signals=replace(model._signals, outputs=replace(outputs, **moved)))
    with pytest.warns(tautnet.TautnetWarning, match="adds to 'y2'"):
        tautnet.to_c(model, tmp_path / "m.c", dtype="float32")


def test_the_observer_keeps_track_while_its_covariance_falls_by_many_digits(tmp_path):
    """A filter whose covariance turned indefinite would start again, with a large error."""
    member = random_member(StateSpaceNetwork(4, 1, 1))
    smooth = -np.poly([0.7] * 4)[1:, None, None]
    noise = NoiseModel(np.zeros((4, 1)), smooth, np.array([[1e-9]]), np.zeros((4, 4)), np.eye(4))
    member = replace(member, noise_model=noise)
    model = with_error(model_of([member], Timing("euler", STEP), ["u"], ["y"]), 0.01)
    record = pulses(model, 80)
    u, y = record.u[9:], model.simulate(record)[9:]
    errors = observe_c(model, u, y, tmp_path, "float32") - observed(model, u, y)
    assert np.abs(errors[15:] / model._signals.outputs.scale).max() < 1e-3


def test_a_classifier_works_in_single_precision(tmp_path):
    model = random_table_model("relu", 2, ("a", "b", "c"))
    tautnet.to_c(model, tmp_path / "m.c", dtype="float32")
    u, frame = table_rows(model)
    found = run_single(tmp_path / "m.c", u)
    np.testing.assert_allclose(found, model.predict_proba(frame), atol=1e-6)


def test_the_count_is_that_of_casadis_own_instructions():
    model = random_model("rk4")
    count = operations(model._graph().function)
    assert count["calls"] == 2 * 4 * 4 + 2  # substeps, stages and units, and the output's units
    function = tautnet.to_casadi(model)
    assert count.total() == pytest.approx(function.n_instructions(), rel=0.15)


def test_other_types_and_numbers_out_of_range_are_refused(tmp_path):
    with pytest.raises(tautnet.InputError, match="float64, float32"):
        tautnet.to_c(random_model("euler"), tmp_path / "m.c", dtype="float16")
    with pytest.raises(tautnet.InputError, match="too large"), pytest.warns(tautnet.TautnetWarning):
        tautnet.to_c(one_state_model(1.0, 1e40), tmp_path / "m.c", dtype="float32")
    assert not list(tmp_path.iterdir())
