import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import tautnet
from tautnet import Equations, InputError, Record, TautnetWarning, TrainingError, fit
from tautnet.models.filtering import FilterBatch, Samples

EXAMPLES = Path(__file__).parents[3] / "examples" / "equations"
pytestmark = pytest.mark.filterwarnings("ignore:the (time|simulated)")


def lag(rate="(gain * u - x) / tau", state=None, output=None, **parameters):
    parameters = parameters or {"gain": {"start": 1}, "tau": {"start": 20, "min": 0}}
    return {
        "inputs": ["u"],
        "parameters": parameters,
        "states": {"x": {"rate": rate} | ({"initial": 0} if state is None else state)},
        "outputs": {"y": {"value": "x"} | (output or {})},
    }


def lag_response(u, gain, tau, start=0.0):
    pole = np.exp(-1 / tau)
    return lfilter([0, gain * (1 - pole)], [1, -pole], u) + start * pole ** np.arange(len(u))


def lag_record(seed=0, gain=2.0, tau=5.0, start=0.0, noise=0.02, count=150):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=count // 10).repeat(10)
    return Record(u=u, y=lag_response(u, gain, tau, start) + noise * rng.normal(size=count), dt=1)


def values(result):
    return [one.value for one in result.parameters.values()]


def errors(result):
    return [one.standard_error for one in result.parameters.values()]


def published(data, name, table):
    equations = Equations.read(EXAMPLES / f"{name}.toml")
    return tautnet.read_record(
        data / "physics" / table, equations.inputs, equations.outputs
    ), equations


def test_armadillo_has_its_published_answer(data):
    result = fit(*published(data, "building", "armadillo.csv"), interpolation="linear")
    assert result.negative_log_likelihood == pytest.approx(-331.058, abs=0.1)
    expected = [0.017593, 0.001984, 1.4653e7, 1.637e6, 1.774e-3, 0.03433, 26.595]
    assert values(result) == pytest.approx(expected, rel=0.01)
    expected = [0.00093, 0.000075, 6.6e5, 6.7e4, 1.6e-4, 0.0023, 0.13]
    assert errors(result) == pytest.approx(expected, rel=0.2)
    # The gains are 1 by the structure, and the sum of the two resistances.
    outside, heating = (one.gain for one in result.model.responses()["T_int"].values())
    assert (outside.low, outside.high) == pytest.approx((1, 1), abs=1e-5)
    covariance = result.correlations[:2, :2] * np.outer(errors(result)[:2], errors(result)[:2])
    assert heating.high - heating.value == pytest.approx(1.96 * covariance.sum() ** 0.5, rel=1e-3)


@pytest.mark.parametrize("formulation", ["auto", "simultaneous"])
def test_pinene_has_its_published_answer_from_zero(data, formulation):
    record, equations = published(data, "reaction", "pinene.csv")
    result = fit(record, equations, formulation=formulation, restarts=1)
    assert np.sum((result.model.simulate(record) - record.y) ** 2) == pytest.approx(
        19.872, abs=5e-4
    )
    assert errors(result)[:5] == pytest.approx([5.1e-7, 4.9e-7, 3.1e-6, 2.3e-5, 8.4e-6], rel=0.02)


def test_estimates_and_their_covariance_are_scipys():
    record = lag_record()
    result = fit(record, Equations(lag()))
    best, covariance = curve_fit(lag_response, record.u[:, 0], record.y[:, 0], [1, 20])
    spread = np.sqrt(np.diag(covariance))
    assert values(result) == pytest.approx(best, rel=1e-4)
    assert errors(result) == pytest.approx(spread, rel=1e-3)
    assert result.correlations[0, 1] == pytest.approx(covariance[0, 1] / spread.prod(), abs=1e-3)
    assert result.status.converged
    assert result.rmse == pytest.approx(result.model.score(record, warmup=0).rmse)


def test_coloured_noise_widens_the_error_bars_to_their_true_size():
    clean, pole = lag_record(noise=0, count=1000), 0.9
    u, noise = (
        clean.u[:, 0],
        lfilter([0.02], [1, -pole], np.random.default_rng(1).normal(size=1000)),
    )
    result = fit(Record(u=u, y=clean.y[:, 0] + noise, dt=1), Equations(lag()))
    moved = [lag_response(u, 2 + 1e-6, 5), lag_response(u, 2, 5 + 1e-6)]
    influence = np.linalg.pinv((np.transpose(moved) - clean.y) / 1e-6)
    lags = np.abs(np.subtract.outer(*[np.arange(1000)] * 2))
    true = np.diag(influence @ (pole**lags * 0.02**2 / (1 - pole**2)) @ influence.T) ** 0.5
    assert errors(result) == pytest.approx(true, rel=0.15)


def test_a_product_and_an_unused_parameter_are_undetermined():
    guesses = {name: {"start": 1.5} for name in ("a", "b", "tau", "idle")}
    with pytest.warns(TautnetWarning, match="does not determine a, b, idle"):
        result = fit(lag_record(), Equations(lag("(a * b * u - x) / tau", **guesses)))
    assert result.undetermined == ["a", "b", "idle"]
    a, b, tau, _ = result.parameters.values()
    assert (a.value * b.value, a.standard_error) == (pytest.approx(2, rel=0.01), np.inf)
    plain = fit(lag_record(), Equations(lag())).parameters["tau"]
    assert tau.standard_error == pytest.approx(plain.standard_error, rel=1e-3)


def test_a_parameter_ends_on_its_bound():
    content = lag(gain={"start": 1, "max": 1.9}, tau={"start": 20, "min": 0})
    with pytest.warns(TautnetWarning, match="gain ended on its bound, 1.9"):
        assert fit(lag_record(), Equations(content)).parameters["gain"].value == 1.9


def test_records_with_gaps_and_uneven_times_each_get_a_first_state():
    records = []
    for seed, start in enumerate([3.0, -2.0]):
        whole = lag_record(seed, start=start, noise=0)
        rows = np.flatnonzero(np.isin(np.arange(150) % 10, [0, 1, 4]))
        y = np.where(np.arange(len(rows)) % 7, whole.y[rows, 0], np.nan)
        records.append(Record(whole.t[rows], whole.u[rows], y))
    result = fit(records, Equations(lag(state={})))
    assert values(result) == pytest.approx([2, 5], rel=1e-5)
    assert result.model.simulate(records[0])[0] == pytest.approx(3, rel=1e-5)


def test_a_given_first_state_does_not_hold_after_a_long_gap_in_an_input():
    one, other, gap = (
        lag_record(noise=0),
        lag_record(1, start=3.0, noise=0),
        np.full((99, 1), np.nan),
    )
    with pytest.warns(TautnetWarning, match="is missing"):
        record = Record(u=np.r_[one.u, gap, other.u], y=np.r_[one.y, gap, other.y], dt=1)
    with pytest.warns(TautnetWarning, match="2 segment"):
        assert values(fit(record, Equations(lag()))) == pytest.approx([2, 5], rel=1e-5)


def test_a_next_is_the_state_at_the_next_sample():
    record = lag_record(noise=0)
    content = lag(a={"start": 0.3}, b={"start": 0})
    content["states"] = {"x": {"next": "a * x + b * u", "initial": 0}}
    result = fit(Record(u=record.u, y=record.y, dt=0.25), Equations(content))
    assert values(result) == pytest.approx([np.exp(-0.2), 2 * (1 - np.exp(-0.2))], rel=1e-7)
    assert not result.model.continuous
    with pytest.raises(InputError, match="evenly sampled"):
        fit(Record(record.t**1.1, record.u, record.y), Equations(content))


def test_time_is_the_records_own_and_needs_no_state():
    t = np.linspace(2, 9, 30)
    content = {
        "parameters": {"size": {"start": 1}, "tau": {"start": 1, "min": 0}},
        "outputs": {"y": {"value": "size * exp(-t / tau)"}},
    }
    record = Record(t, y=5 * np.exp(-t / 3))
    result = fit(record, Equations(content))
    assert values(result) == pytest.approx([5, 3], rel=1e-6)
    assert result.model.simulate(record) == pytest.approx(record.y, rel=1e-6)


def test_a_stiff_plant_gets_the_steps_that_it_needs():
    t, rates = np.linspace(0, 5, 20), np.array([[-0.3, 0], [0.3, -400]])
    y = np.array([expm(rates * time)[:, 0] for time in t])
    y *= 1 + 1e-3 * np.random.default_rng(0).normal(size=y.shape)
    content = {
        "parameters": {"slow": {"start": 1, "min": 0}, "fast": {"start": 40, "min": 0}},
        "states": {
            "a": {"rate": "-slow * a", "initial": 1},
            "b": {"rate": "slow * a - fast * b", "initial": 0},
        },
        "outputs": {"a": {"value": "a"}, "b": {"value": "b"}},
    }
    result = fit(Record(t, y=y, outputs=["a", "b"]), Equations(content))
    assert values(result) == pytest.approx([0.3, 400], rel=2e-3)


def test_a_state_stays_within_its_bounds_and_leaves_them_at_once():
    u = np.resize([1.0, -1.0], 8).repeat(12)
    level = np.zeros(len(u))
    for k in range(len(u) - 1):
        level[k + 1] = np.clip(level[k] + 0.3 * u[k], 0, 2)
    y = level + 0.01 * np.random.default_rng(0).normal(size=len(u))
    content = lag("k * u", {"initial": 0, "min": 0, "max": 2}, k={"start": 0.1})
    result = fit(record := Record(u=u, y=y, dt=1), Equations(content))
    assert values(result) == pytest.approx([0.3], rel=0.01)
    states = result.model.run(record).states[0]
    assert (states.min(), states.max()) == pytest.approx((0, 2), abs=1e-6)


@pytest.mark.parametrize("formulation", ["auto", "simultaneous"])
def test_an_oscillation_is_found_from_a_guess_that_blows_up(formulation):
    t = np.linspace(0, 40, 200)

    def rate(_, x):
        return [1.1 * x[0] - 0.4 * x[0] * x[1], 0.1 * x[0] * x[1] - 0.4 * x[1]]

    y = solve_ivp(rate, (0, 40), [10, 5], t_eval=t, rtol=1e-9, atol=1e-9).y.T
    y += 0.05 * np.random.default_rng(0).normal(size=y.shape)
    content = {
        "parameters": {
            name: {"start": start} for name, start in zip("abcd", [3, -1, 1, -2], strict=True)
        },
        "states": {"x": {"rate": "a * x - b * x * y"}, "y": {"rate": "c * x * y - d * y"}},
        "outputs": {"x": {"value": "x"}, "y": {"value": "y"}},
    }
    record = Record(t, y=y, outputs=["x", "y"])
    result = fit(record, Equations(content), formulation=formulation, restarts=1)
    assert values(result) == pytest.approx([1.1, 0.4, 0.1, 0.4], rel=0.02)


@pytest.mark.parametrize("law", ["rate", "next"])
def test_the_likelihood_is_that_of_the_models_own_filter(law):
    rng = np.random.default_rng(0)
    u, x = rng.normal(size=120), np.zeros((120, 2))
    for k in range(119):
        x[k + 1] = [0.8 * x[k, 0] + u[k] + 0.3 * rng.normal(), 0.5 * x[k, 1] + np.tanh(x[k, 0])]
    y = x * [1, 1e4] + [0.1, 1e3] * rng.normal(size=x.shape)
    y[5::7, 0] = y[::11, 1] = np.nan
    keep = "" if law == "next" else "-1"
    content = {
        "inputs": ["u"],
        "parameters": {"a": {"start": 0.5}, "q": {"start": 0.1, "min": 0}},
        "states": {
            "p": {law: f"(a{keep}) * p + u", "initial": 0, "initial_sd": 0.5, "noise": "q"},
            "r": {law: f"(0.5{keep}) * r + 1e4 * tanh(p)", "initial": 0, "noise": 500},
        },
        "outputs": {"y1": {"value": "p + 1e-10 * r**2"}, "y2": {"value": "r"}},
    }
    result = fit(record := Record(u=u, y=y, dt=1), Equations(content))
    model, outputs = result.model, result.model._signals.outputs
    samples = Samples.at(model._timing, record.t, record.u)
    run = FilterBatch(model._members, model._timing).run(samples, outputs.to_network(y))
    expected = run.negative_log_likelihood[0] + np.sum(~np.isnan(y) * np.log(outputs.scale))
    assert result.negative_log_likelihood == pytest.approx(expected, abs=1e-6)


def test_a_network_learns_the_missing_term_and_the_report_draws_it():
    rng = np.random.default_rng(0)
    u, x = rng.uniform(-1, 1, 30).repeat(10), np.zeros(300)
    for k in range(299):
        x[k + 1] = x[k] + 0.3 * u[k] - 0.2 * x[k] * abs(x[k])
    content = lag(b={"start": 1})
    content["networks"] = {"drag": {"hidden": 4, "scale": 0.3}}
    content["states"] = {"x": {"next": "x + b * u - drag(x)", "initial": 0}}
    result = fit(Record(u=u, y=x + 0.005 * rng.normal(size=300), dt=1), Equations(content))
    assert abs(values(result)[0] - 0.3) < 3 * errors(result)[0] < 0.01
    member = result.model._members[0]
    ((_, label, _, along, learnt),) = member.network.report(member.weights)[1]
    assert (label, along[0], along[-1]) == pytest.approx(("x", x.min(), x.max()), abs=0.02)
    assert learnt == pytest.approx(0.2 * along * np.abs(along), abs=0.01)


def test_an_update_follows_the_new_record_and_keeps_what_it_does_not_show():
    old = fit(lag_record(), Equations(lag(state={})))
    new = fit(lag_record(1, gain=2.6), start=old.model)
    assert values(new) == pytest.approx([2.6, 5], rel=0.02)
    decay = lag_response(np.zeros(40), 0, 7, start=3) + 0.01 * np.random.default_rng(0).normal(
        size=40
    )
    with pytest.warns(TautnetWarning, match="does not determine gain. They stay"):
        new = fit(Record(u=np.zeros(40), y=decay, dt=1), start=old.model)
    assert values(new) == [pytest.approx(values(old)[0]), pytest.approx(7, rel=0.02)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            lag(gain=1, tau={"start": 0}),
            r"states.x.rate = '\(gain \* u - x\) / tau': it is not finite",
        ),
        (lag(output={"value": "log(x)"}), r"outputs.y.value = 'log\(x\)': it is not finite"),
        (
            lag(state={"initial": "gain", "max": 0.5}),
            "initial = 'gain': it starts outside its bounds",
        ),
    ],
)
def test_equations_without_a_value_at_the_start_are_refused(content, message):
    with pytest.raises(InputError, match=message):
        fit(lag_record(), Equations(content))


def test_a_record_must_have_more_values_than_unknowns():
    with pytest.raises(InputError, match=r"too few rows: 3 measured value\(s\) for 3 param"):
        fit(lag_record()[:3], Equations(lag(state={})))


def test_equations_that_always_diverge_give_no_model():
    with pytest.raises(TrainingError, match="every run of the equations diverged"):
        fit(lag_record(), Equations(lag("1 + x**2", k=1)))


@pytest.mark.filterwarnings("ignore:the equations leave")
def test_the_limits_and_ctrl_c_leave_the_best_so_far():
    record, equations = lag_record(), Equations(lag())
    assert fit(record, equations, max_iter=1, restarts=1).status.reason == "iteration_limit"
    assert fit(record, equations, time_limit=1e-9).status.reason == "time_limit"

    def interrupt(text):
        if text.startswith("Refining"):
            raise KeyboardInterrupt

    result = fit(record, equations, progress=interrupt)
    assert result.status.reason == "interrupted"
    assert values(result) == pytest.approx([2, 5], rel=0.02)


def test_an_update_drops_a_first_state_that_the_new_record_rejects():
    old = fit(lag_record(), Equations(lag())).model
    new = fit(lag_record(1, gain=2.6, start=4.0), start=old)
    assert values(new) == pytest.approx([2.6, 5], rel=0.02)
    assert fit(lag_record(1, gain=2.6), start=old).model.simulate(lag_record())[
        0, 0
    ] == pytest.approx(0, abs=1e-12)


def test_a_state_of_any_size_is_saved_forecast_and_linearised():
    content = lag("(1e7 * gain * u - x) / tau", {"start": 1e7}, {"value": "1e-7 * x"})
    model = pickle.loads(pickle.dumps(fit(lag_record(start=1.0), Equations(content)).model))
    test = lag_record(1, start=-3.0)
    score = model.score(test, horizon=1)
    assert np.r_[score.rmse, score.k_step_rmse] == pytest.approx(0.02, rel=0.25)
    assert tautnet.linearize(model, [1.0]).poles == pytest.approx([np.exp(-0.2)], rel=0.01)


def test_the_command_needs_no_columns_and_its_model_no_file(run, tmp_path):
    record, (table, toml, model) = (
        lag_record(),
        (tmp_path / n for n in ("a.csv", "a.toml", "a.npz")),
    )
    np.savetxt(
        table, np.c_[record.t, record.u, record.y], delimiter=",", header="t,u,y", comments=""
    )
    toml.write_text(
        """inputs = ["u"]
        parameters = { a = { start = 1 }, b = { start = 1 }, tau = { start = 9, unit = "<s>" } }
        states.level = { rate = "(a * b * u - level) / tau", initial = 0 }
        outputs.y.value = "level"
        """
    )
    printed = run("fit", table, "--equations", toml, "-o", model).out
    assert [line.split()[0] for line in printed.splitlines() if "undetermined" in line] == [
        "a",
        "b",
    ]
    found = json.loads(run("fit", table, "--equations", toml, "-o", model, "--json").out)
    assert found["undetermined"] == ["a", "b"]
    assert found["parameters"]["a"]["standard_error"] is None
    assert found["parameters"]["tau"]["value"] == pytest.approx(5, rel=0.02)
    variance = found["outputs"][0]["rmse"] ** 2
    assert found["negative_log_likelihood"] == pytest.approx(
        75 * np.log(2 * np.pi * np.e * variance)
    )
    toml.write_text("[outputs.y]\nvalu = 1")
    refused = run("fit", table, "--equations", toml, "-o", model)
    assert (refused.status, refused.err.count("Did you mean 'value'?")) == (2, 1)
    assert run("simulate", model, table, "--states", "-o", tmp_path / "out.csv").status == 0
    assert "level" in (tmp_path / "out.csv").read_text().splitlines()[0]


def test_a_slow_drift_under_white_noise_counts_in_the_error_bars():
    rng = np.random.default_rng(0)
    drift = lfilter([0.5 * np.sqrt(1 - 0.98**2)], [1, -0.98], rng.normal(size=6000))
    content = {"parameters": {"level": {"start": 1}}, "outputs": {"y": {"value": "level"}}}
    with pytest.warns(TautnetWarning, match="unexplained"):
        result = fit(Record(y=drift + rng.normal(size=6000), dt=1), Equations(content), restarts=1)
    assert errors(result) == pytest.approx([np.sqrt((1 + 0.25 * 1.98 / 0.02) / 6000)], rel=0.25)
