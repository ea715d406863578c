import json
import pickle
import warnings

import numpy as np
import pytest
from scipy import signal

import tautnet
from benchmarks import plants
from tautnet import InputError, Knowledge, Record, StateSpace, TautnetWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")
LINEAR = StateSpace(2, 0)


def logged(pole=0.9, gains=(1.0, 0.5), shape=lambda y: y, seed=0, samples=200):
    """It starts at rest, with inputs of 0 and an output of 20."""
    rng = np.random.default_rng(seed)
    u = np.column_stack([plants.excitation(rng, samples, stepwise=True) for _ in gains])
    u[:5] = 0
    y = 20 + shape(signal.lfilter([0, 0.1], [1, -pole], u @ gains))
    return Record(u=u, y=y + 0.02 * rng.normal(size=samples), dt=1.0)


def fitted(record, network=LINEAR, **stated):
    return tautnet.fit(record, network, knowledge=Knowledge(**stated), jobs=1)


def held(model, u, samples=2000):
    return model.simulate(Record(u=np.tile(u, (samples, 1)), dt=1.0))[:, 0]


@pytest.fixture(scope="module")
def truthful():
    record = logged(shape=np.tanh)
    stated = Knowledge(stable=True, at_rest=True, gains={("u1", "y"): "+", ("U2", "y"): "+"})
    with warnings.catch_warnings(action="error", category=TautnetWarning):
        network = StateSpace(2, 2, output_hidden=2)
        return record, tautnet.fit(
            record, network, knowledge=stated, ensemble=4, max_iter=6, jobs=1
        )


def test_true_statements_cost_little_and_hold_for_the_ensemble(truthful):
    record, fit = truthful
    assert len(fit.model.members) > 1
    assert fit.rmse < 0.03
    np.testing.assert_allclose(held(fit.model, [0, 0]), record.y[:6].mean(), atol=0.01)
    levels = np.linspace(record.u.min(axis=0), record.u.max(axis=0), 5).T
    runs = np.array([[held(fit.model, [a, b]) for b in levels[1]] for a in levels[0]])
    assert np.ptp(runs[..., -200:], axis=-1).max() < 1e-3
    assert min(np.diff(runs[..., -1], axis=axis).min() for axis in (0, 1)) > 0


def test_no_bounded_input_drives_a_stable_model_past_its_proved_bound(truthful):
    """x+ = F x + d with d bounded, so |x[k]| <= |F^k x0| + sum |F^j| max|d|, entry by entry."""
    rng, model, most = np.random.default_rng(0), truthful[1].model, 30.0
    for one in model.members:
        (member,) = one._members
        (rate, _), n = member.network.layers(member.weights), member.network.states
        step = model.step / member.time_scale
        push = step * (np.abs(rate.linear[:, n:]) @ [most, most, 1] + np.abs(rate.outer).sum(1))
        transition = np.eye(n) + step * rate.linear[:, :n]
        assert np.abs(np.linalg.eigvals(transition)).max() < 1
        powers = np.array([np.linalg.matrix_power(transition, k) for k in range(3000)])
        bound = np.abs(powers @ member.initial_state).max(0) + np.abs(powers).sum(0) @ push
        for hold in (1, 30, 1000):
            u = rng.choice([-most, most], (3000 // hold, 2)).repeat(hold, axis=0)
            (states,) = one.run(Record(u=model._signals.inputs.to_user(u), dt=1.0)).states
            assert (np.abs(states) <= bound).all()


def test_knowledge_is_saved_and_an_update_keeps_to_it():
    stated = {"gains": {("u2", "y"): "+"}, "bounds": {"y": (None, 30)}}
    model = fitted(logged(), StateSpace(1, 0), **stated).model
    opened = pickle.loads(pickle.dumps(model))
    assert opened.knowledge["gains"] == [["u2", "y", "+"]]
    contrary = logged(gains=(1.0, -0.3), seed=1)

    def rise(model):
        return held(model, [0, 1])[-1] - held(model, [0, 0])[-1]

    with warnings.catch_warnings(action="ignore", category=TautnetWarning):
        updated = tautnet.fit(contrary, start=opened).model
        freed = tautnet.fit(contrary, start=opened, knowledge=Knowledge()).model
    assert rise(freed) < 0 < rise(updated)
    assert updated.knowledge == model.knowledge
    assert held(updated, [50, 0]).max() == 30 < held(freed, [50, 0]).max()


def test_a_false_gain_still_holds_and_its_cost_is_told():
    with pytest.warns(TautnetWarning, match=r"that 'u2' lowers 'y': .* from 0\.0\d+ to 0\.\d+"):
        model = fitted(logged(), gains={("u1", "y"): "+", ("u2", "y"): "-"}).model
    assert held(model, [0, 1])[-1] < held(model, [0, 0])[-1] < held(model, [1, 0])[-1]


def test_an_integrator_that_is_said_to_settle_does():
    with pytest.warns(TautnetWarning, match="contradicts the statement that it settles"):
        model = fitted(logged(pole=1.0), StateSpace(1, 0), stable=True).model
    y = held(model, [1, 1])
    assert np.ptp(y[-200:]) < 1e-3 * np.ptp(y)


@pytest.mark.filterwarnings("error::tautnet.TautnetWarning", "ignore:.*outside the training")
@pytest.mark.parametrize("network", [LINEAR, StateSpace(2, 2)], ids=["linear", "nonlinear"])
def test_an_integrator_is_exact(network):
    stated = {"integrates": True, "at_rest": True, "gains": {("u1", "y"): "+"}}
    model = fitted(logged(pole=1.0), network, **stated).model
    assert np.ptp(held(model, [0, 0])) < 1e-6
    slopes = np.diff(held(model, [1, 0], 20000))
    assert slopes[-1] == pytest.approx(slopes[5000], rel=1e-6)
    assert slopes[20] == pytest.approx(0.1, rel=0.05)


def test_a_record_that_starts_with_a_step_is_not_at_rest():
    with pytest.warns(TautnetWarning, match="starts at rest: .*add a row before it"):
        model = fitted(logged()[5:], StateSpace(1, 0), at_rest=True).model
    assert np.ptp(held(model, logged().u[5])) < 1e-6


def test_the_flags(run, tmp_path):
    record, log, out = logged(), tmp_path / "log.csv", tmp_path / "model.npz"
    np.savetxt(log, np.c_[record.t, record.u, record.y], "%g", ",", header="t,a,b,y", comments="")
    fit = "fit", log, "--inputs=a,b", "--outputs=y", "--states=1", "--hidden=0", "-o", out
    done = run(*fit, "--stable", "--at-rest", "--gain", "a,y,+", "--bounds", "y,19.8,", "--json")
    assert "contradicts the bounds of 'y'" in done.err
    gains = json.loads(done.out)["outputs"][0]["static_gains"]
    assert gains == pytest.approx({"a": 1.0, "b": 0.5}, abs=0.1)
    model = tautnet.load(out)
    assert set(model.knowledge) == {"stable", "at_rest", "gains", "bounds", "duration"}
    assert held(model, [-5, -5]).min() == 19.8
    for flags, cause in [
        (["--gain", "a,y"], "INPUT,OUTPUT,+"),
        (["--gain", "y,a,+"], "no column 'y'"),
        (["--gain", "a,y,+", "--gain", "a,y,-"], "two things"),
        (["--bounds", "y,0"], "OUTPUT,LOW,HIGH"),
        (["--bounds", "y,5,1"], "leave no range"),
        (["--bounds", "y,nan,"], "leave no range"),
        (["--bounds", "y,,"], "open at both ends"),
        (["--stable", "--integrates"], "does not settle"),
    ]:
        refused = run(*fit, *flags)
        assert (refused.status, cause in refused.err) == (2, True), flags


@pytest.mark.parametrize(
    "stated",
    [{"stable": "yes"}, {"gains": {"u": "+"}}, {"gains": {("u", "y"): 1}}, {"bounds": {"y": 0}}],
)
def test_nonsense_is_refused(stated):
    with pytest.raises(InputError):
        Knowledge(**stated)
