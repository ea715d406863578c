from dataclasses import replace

import numpy as np
import pytest
from scipy.io import loadmat

import tautnet
from tautnet.models.trained import TrainedNetwork
from tautnet.networks.layers import Layer, layer_weights
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing
from tests.exported import pulses, random_table_model
from tests.random_models import STEP, model_of, random_model, with_noise

DRIVEN = ("euler", "delayed", "interpolated", "ctrnn", "ensemble")
U = np.array([1.3, 0.1])


def one_state_model(leak, feedback):
    """``dx/dt = -leak x + v + feedback tanh(x)`` and ``y = x``, trained on x from -1.5 to 2.5."""
    rate = Layer(np.array([[-leak, 1.0, 0.0]]), np.eye(1, 3), np.array([[feedback]]))
    output = Layer(np.eye(1, 3), np.empty((0, 3)), np.empty((1, 0)))
    states = np.linspace(-1.5, 2.5, 9)[:, None]
    network = StateSpaceNetwork(1, 1, 1, hidden=1)
    member = TrainedNetwork.trained(network, layer_weights(rate, output), 1.0, states, np.ones(1))
    return model_of([member], Timing("euler", STEP), ["u"], ["y"])


@pytest.mark.parametrize("kind", DRIVEN)
def test_the_initial_state_repeats_a_warmed_up_run(kind):
    model = random_model(kind)
    inputs = pulses(model)
    record = tautnet.Record(t=inputs.t[40:], u=inputs.u[40:], y=model.simulate(inputs)[40:])
    run = tautnet.to_casadi(model).mapaccum(len(record))
    found = run(x=tautnet.initial_state(model, record, 20), u=record.u.T)["y"].full().T
    np.testing.assert_allclose(found, model.simulate(record, 20), rtol=0, atol=1e-8)
    assert np.abs(found - model.simulate(record, 0)).max() > 0.1


@pytest.mark.parametrize("kind", DRIVEN)
def test_the_model_stays_at_an_equilibrium(kind):
    model = random_model(kind)
    x = tautnet.equilibrium(model, U)
    np.testing.assert_allclose(tautnet.to_casadi(model)(x, U)[0].full().ravel(), x, atol=1e-9)


@pytest.mark.parametrize("kind", DRIVEN)
def test_the_matrices_agree_with_python_controls_finite_differences(kind):
    model = random_model(kind)
    linear = tautnet.linearize(model, U)
    expected = tautnet.to_control(model).linearize(linear.x, U, eps=1e-7)
    for name in "ABCD":
        np.testing.assert_allclose(getattr(linear, name), getattr(expected, name), atol=1e-5)


def test_the_linear_model_predicts_the_response_to_a_small_pulse():
    model = random_model("delayed")
    linear, u = tautnet.linearize(model, U), np.tile(U, (1500, 1))
    u[1400, 0] += 1e-5
    y = model.simulate(tautnet.Record(u=u, dt=STEP))
    np.testing.assert_allclose(y[1399], linear.y, atol=1e-9)
    expected = linear.C @ np.linalg.matrix_power(linear.A, 9) @ linear.B[:, 0]
    np.testing.assert_allclose((y[1410] - linear.y) / 1e-5, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "lags", "gain", "diffusion"),
    [("delayed", 2, 0.1, 0.0), ("interpolated", 1, 0.1, 0.01), ("linear", 0, 3.0, 0.0)],
)
def test_the_gain_repeats_the_settled_observer(kind, lags, gain, diffusion):
    model = with_noise(random_model(kind), lags, gain, diffusion)
    linear, plain = tautnet.linearize(model, U, observer=True), tautnet.linearize(model, U)
    n, observer = len(plain.x), model.observer()
    assert len(linear.x) == n + 2 * lags
    np.testing.assert_allclose(linear.A[:n, :n], plain.A, atol=1e-12)
    for _ in range(500):
        observer.step(U, linear.y)
    dx, found, expected = np.zeros(len(linear.x)), [], []
    for du, dy in 1e-6 * np.random.default_rng(0).normal(size=(20, 2, 2)):
        found.append(linear.C @ dx + linear.D @ du)
        dx = linear.A @ dx + linear.B @ du + linear.K @ (dy - found[-1])
        expected.append(observer.step(U + du, linear.y + dy) - linear.y)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_an_ensemble_of_equal_integrators_has_its_members_gain():
    single = with_noise(one_state_model(leak=0.0, feedback=0.0), diffusion=0.1)
    one, three = (
        tautnet.linearize(replace(single, _members=single._members * n), x=[0] * n, observer=True)
        for n in (1, 3)
    )
    for samples in range(4):
        a, b = (f.C @ np.linalg.matrix_power(f.A, samples) @ f.K for f in (one, three))
        np.testing.assert_allclose(a, b, rtol=1e-5)


def test_an_unstable_member_that_the_ensemble_leaves_out_gets_no_gain():
    members = [one_state_model(leak, 0.0)._members[0] for leak in (-1.0, 1.0, 2.0, 3.0)]
    model = with_noise(replace(one_state_model(1.0, 0.0), _members=tuple(members)), lags=0)
    gain = tautnet.linearize(model, x=[9.0, 1.0, 0.0, -1.0], observer=True).K
    assert gain[:, 0].astype(bool).tolist() == [False, True, True, False]


def test_a_linearization_goes_to_python_control_and_to_matlab(run, tmp_path):
    model = with_noise(random_model("ensemble", outputs=("θ.1", "y2")))
    linear = tautnet.linearize(model, observer=True)
    system = tautnet.to_control(linear)
    assert (system.dt, system.output_labels) == (STEP, ["θ_1", "y2"])
    model.save(tmp_path / "m.npz")
    assert run("export", tmp_path / "m.npz", "--to", "mat", "-o", tmp_path / "m.mat").status == 0
    saved = loadmat(tmp_path / "m.mat")
    for name in "ABCD":
        np.testing.assert_array_equal(saved[name], getattr(system, name))
    assert np.abs(np.linalg.eigvals(saved["A"] - saved["K"] @ saved["C"])).max() < 1
    np.testing.assert_array_equal(saved["K"], linear.K)
    assert (saved["Ts"].item(), saved["OutputName"][0, 0].item()) == (STEP, "θ.1")


def test_a_stable_equilibrium_comes_first_and_a_guess_picks_another():
    model = one_state_model(leak=1.0, feedback=2.0)
    root = 1.9150080481545  # of x = 2 tanh x
    assert tautnet.equilibrium(model) == pytest.approx([root])
    assert tautnet.equilibrium(model, guess=[-3.0]) == pytest.approx([-root])
    saddle = tautnet.linearize(model, x=tautnet.equilibrium(model, guess=[0.1]))
    assert saddle.poles == pytest.approx([1 + STEP])


def test_a_driven_integrator_has_no_equilibrium():
    with pytest.raises(tautnet.TrainingError, match="no equilibrium"):
        tautnet.equilibrium(one_state_model(leak=0.0, feedback=0.0), 5.0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: tautnet.linearize(model, [1.0]), "u must be 2"),
        (lambda model: tautnet.linearize(model, [1.0, np.nan]), "finite"),
        (lambda model: tautnet.equilibrium(model, guess="here"), "guess must be 3"),
        (lambda model: tautnet.initial_state(model, warmup=5), "needs a record"),
        (lambda model: tautnet.initial_state(model, pulses(model), 5), "measured outputs"),
        (lambda model: tautnet.initial_state(model, pulses(model, 4), 5), "record has 4"),
        (lambda model: tautnet.linearize(model, observer=True), "no noise model"),
        (lambda model: tautnet.initial_state(model, warmup=5, observer=True), "no warm-up"),
        (lambda _: tautnet.linearize(random_table_model()), "no state"),
        (lambda _: tautnet.to_casadi(tautnet.MLPRegressor()), "fitted"),
    ],
)
def test_bad_arguments_name_their_cause(call, cause):
    with pytest.raises(tautnet.InputError, match=cause):
        call(random_model("euler"))
