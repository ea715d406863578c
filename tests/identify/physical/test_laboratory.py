"""Units, experiments, doses, dead times, switches, stiffness and the laws of noise."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats
from scipy.integrate import solve_ivp

import tautnet
from benchmarks import laboratory
from tautnet import Equations, InputError, Record, TautnetWarning, fit
from tautnet.equations.numeric import evaluate
from tautnet.identify.physical import fitting
from tautnet.identify.physical.observations import of_counts

RNG = np.random.default_rng(0)
NOISE = 0.01 * RNG.normal(size=600)


@pytest.fixture(autouse=True)
def _no_needless_warning():
    with warnings.catch_warnings(action="error", category=TautnetWarning):
        yield


def decay(rate="-k * c", state=None, output=None, unit="", **sections):
    parameters = {"k": {"start": 0.1, "min": 0, "unit": unit}} | sections.pop("parameters", {})
    content = {
        "parameters": parameters,
        "states": {"c": {"rate": rate} | (state or {})},
        "outputs": {"y": {"value": "c"} | (output or {})},
    }
    return Equations(content | sections)


def values(result):
    return [one.value for one in result.parameters.values()]


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.npz")
    return tautnet.load(tmp_path / "m.npz")


@pytest.mark.parametrize("name", sorted({*laboratory.PROBLEMS} - {"crauste"}))
def test_a_published_problem_reaches_its_optimum(data, name):
    warnings.simplefilter("ignore", TautnetWarning)
    problem = laboratory.Problem(name)
    assert problem.objective(problem.by_tautnet()) == pytest.approx(problem.optimum, rel=1e-3)


@pytest.mark.parametrize(
    ("logged", "unit", "time", "per"),
    [
        ("min", "1/min", {}, 1),
        ("min", "", {"unit": "h"}, 60),
        ("s", "", {"unit": "min"}, 60),
        ("", "", {"unit": "h"}, 1),
        ("s", "", {}, 1),
    ],
)
def test_rates_are_in_the_stated_unit_and_a_later_record_may_have_another(
    logged, unit, time, per, tmp_path
):
    t = np.arange(40.0)
    result = fit(Record(t, y=2 * np.exp(-0.05 * t), time_unit=logged), decay(unit=unit, time=time))
    assert values(result) == pytest.approx([0.05 * per], rel=1e-6)
    seconds = {"min": 60, "s": 1, "": 3600}[logged]
    later = Record(t * seconds * 1000, time_unit="ms")
    assert reloaded(result.model, tmp_path).simulate(later)[:, 0] == pytest.approx(
        2 * np.exp(-0.05 * t), rel=1e-5
    )


@pytest.mark.parametrize("unit", ["", "1/h", "1/min, or 1/h"])
def test_a_unit_in_doubt_is_refused_with_the_line_to_add(unit):
    with pytest.raises(InputError, match=r'in min.*unit = "\w+" under \[time\]'):
        fit(Record(np.arange(40), y=NOISE[:40], time_unit="min"), decay(unit=unit))


def test_dates_need_a_unit_and_mean_the_same_instant_in_every_record(tmp_path):
    days = np.arange(60)
    frame = pd.DataFrame({"y": 3 + 0.5 * days}, pd.date_range("2024-03-01", periods=60))
    line = {"parameters": {"a": {}, "b": {}}, "outputs": {"y": {"value": "a + b * t"}}}
    with pytest.raises(InputError, match=r'in dates.*unit = "day"'):
        fit(frame, Equations(line))
    result = fit([frame[30:50], frame[:20]], Equations(line | {"time": {"unit": "day"}}))
    assert values(result) == pytest.approx([3, 0.5])
    simulated = reloaded(result.model, tmp_path).simulate(frame[35:45], 0)
    assert simulated.y.to_numpy() == pytest.approx(frame.y[35:45])


def test_initial_holds_at_the_stated_start():
    t, given = np.arange(2.0, 20), {"initial": "c0"}
    record, c0 = Record(t, y=5 * np.exp(-0.15 * t)), {"c0": {"start": 1}}
    with pytest.raises(InputError, match=r'start = 0 .* start = "first"'):
        fit(record, decay(state=given, parameters=c0))
    for start, first in (("first", record.y[0, 0]), (0, 5)):
        result = fit(record, decay(state=given, parameters=c0, time={"start": start}))
        assert values(result) == pytest.approx([0.15, first], rel=1e-6)
    assert result.model.simulate(record[5:], 0) == pytest.approx(record.y[5:], rel=1e-6)
    assert result.model.forecast(record[5:]).y == pytest.approx(record.y[5:], rel=1e-4)
    with pytest.raises(InputError, match=r"begins at t = 2, before time\.start = 3"):
        fit(record, decay(state=given, parameters=c0, time={"start": 3}))


def test_every_replicate_counts_and_a_pause_resets_nothing():
    t = np.r_[np.arange(6.0), 200, 201].repeat(3)
    y = 2 * np.exp(-0.01 * t) + NOISE[:24]
    result = fit(pd.DataFrame({"t": t, "y": y}), decay())
    best, spread = optimize.curve_fit(lambda t, k, c: c * np.exp(-k * t), t, y, [0.01, 2])
    assert result.parameters["k"].value == pytest.approx(best[0], rel=1e-5)
    assert result.parameters["k"].standard_error == pytest.approx(spread[0, 0] ** 0.5, rel=1e-3)
    with pytest.warns(TautnetWarning, match="equations uses them all"):
        record = Record(t, y=y)
    assert values(fit(record, decay())) == pytest.approx(values(result))


def dosed(subject, k, volume=2.0):
    """A sample in the row of a dose comes before it, and one in the next row after it."""
    t, dose = (
        np.array([0, 1, 4, 4, 6, 9, 15.0]),
        np.array([10, np.nan, 5, np.nan, 3] + [np.nan] * 2),
    )
    earlier = np.tri(7, k=-1) * np.exp(-k * np.subtract.outer(t, t)) @ np.nan_to_num(dose)
    y = np.where(t == 0, np.nan, earlier / volume)
    return pd.DataFrame({"who": subject, "t": t, "dose": dose, "y": y})


def test_subjects_get_their_doses_and_their_own_parameters(run, tmp_path):
    table = pd.concat([dosed("ann", 0.2), dosed("bo", 0.5)]).sort_values("t", kind="stable")
    table.to_csv(path := tmp_path / "a.csv", index=False)
    (toml := tmp_path / "a.toml").write_text(
        """experiments.by = "who"
        parameters = { k = { start = 1, min = 0, each = true }, V = { start = 1, min = 0 } }
        states.amount = { initial = 0, add = "dose", rate = "-k * amount" }
        outputs.y.value = "amount / V"
        report = { half_life = "log(2) / k", twice = "2 * V" }
        """
    )
    done = run("fit", path, "--equations", toml, "-o", model := tmp_path / "a.npz", "--json")
    found = {name: one["value"] for name, one in json.loads(done.out)["parameters"].items()}
    halves = {"half_life[ann]": np.log(2) / 0.2, "half_life[bo]": np.log(2) / 0.5}
    expected = {"k[ann]": 0.2, "k[bo]": 0.5, "V": 2, "twice": 4, "noise[y]": 0} | halves
    assert found == pytest.approx(expected, abs=1e-6)
    assert "warning" not in done.err
    scored = run("score", model, path, "--run", 2, "--warmup", 0, "--json")
    assert json.loads(scored.out)["outputs"][0]["rmse"] < 1e-6
    assert run("report", model, path, "--run", 1, "-o", tmp_path / "a.html").status == 0
    for command in (("export", model, "--to", "c"), ("forecast", model, path, "--run", 1)):
        refused = run(*command, "-o", tmp_path / ("out.c" if "c" in command else "out.csv"))
        assert (refused.status, "have doses" in refused.err) == (2, True)
    with pytest.warns(TautnetWarning, match="takes the median"):
        stranger = tautnet.load(model).simulate(dosed("cy", 0.35), 0)
    assert stranger.y[3:].to_numpy() == pytest.approx(dosed("cy", 0.35).y[3:], rel=1e-5)


def test_a_column_gives_the_first_value_or_the_noise_and_may_be_empty_elsewhere():
    t, sd = np.arange(12.0), np.resize([0.01, np.nan, 0.1], 12)
    y = 3 * np.exp(-0.2 * t) + 100 * sd * NOISE[:12]
    frame = pd.DataFrame({"t": t, "c0": np.where(t, np.nan, 3), "sd": sd, "y": y})
    equations = decay(state={"initial": "c0"}, output={"noise": "sd"}, inputs=["c0", "sd"])
    best = optimize.minimize_scalar(
        lambda k: -np.nansum(stats.norm.logpdf(y, 3 * np.exp(-k * t), sd)), (0.1, 0.3)
    )
    result = fit(frame, equations)
    assert [*values(result), result.negative_log_likelihood] == pytest.approx(
        [best.x, best.fun], 1e-5
    )
    with pytest.raises(InputError, match="the noise of 'y' needs 'sd', which is empty at t = 1"):
        fit(frame.fillna({"y": 1.0}), equations)


@pytest.mark.parametrize(
    "pulse", ["(t > on) * (t < on + 0.001)", "(0 < t - on < 0.001)", "(abs(t - on - 5e-4) < 5e-4)"]
)
def test_a_brief_pulse_is_never_missed(pulse):
    t = np.arange(0, 30.0, 2)
    jump = 4000 * np.expm1(0.3e-3) / 0.3 * np.exp(-0.3 * (t - 12.6)) * (t > 12.6)
    record = Record(t, y=5 * np.exp(-0.3 * t) + jump)
    result = fit(record, decay(f"4000 * {pulse} - k * c", parameters={"on": 12.6}))
    assert values(result) == pytest.approx([0.3], rel=1e-6)
    assert result.model.simulate(record) == pytest.approx(record.y, rel=1e-5)


@pytest.mark.parametrize("name", ["dead_time", "switch", "poisson", "poisson_unstated"])
def test_intervals_hold_the_truth(name):
    warnings.simplefilter("ignore", TautnetWarning)
    assert laboratory.coverage(name, 30).mean() > 0.85


def test_the_likelihood_chooses_how_inputs_move_and_wrong_equations_are_named():
    fine = np.arange(30000) / 100
    smooth = sum(np.sin(f * fine + f**-1) for f in np.linspace(0.05, 0.5, 6))
    u, lag = smooth[::100], decay("k * (u - c)", inputs=["u"])

    def response(u, step):
        return signal.lfilter([0, -np.expm1(-step / 3)], [1, -np.exp(-step / 3)], u)

    for y, how in ((response(smooth, 0.01)[::100], "linear"), (response(u, 1), "hold")):
        result = fit(Record(u=u, y=y + 5 * NOISE[:300], dt=1), lag)
        assert result.model._timing.interpolation == how
        assert values(result) == pytest.approx([1 / 3], rel=0.02)
    steps = RNG.normal(size=30).repeat(10)
    late = Record(u=steps, y=np.r_[0, 0, response(steps, 1)[:-2]] + NOISE[:300], dt=1)
    with pytest.warns(TautnetWarning, match="still depend on the inputs"):
        assert fit(late, lag).model.verdict.startswith("The equations miss something")


def test_a_dead_time_behind_a_smooth_input_is_not_half_a_sample_off():
    t, fine = np.arange(200.0), np.arange(2000) / 10
    y = signal.lsim(([1], [3, 1]), np.interp(fine - 2.3, t, np.sin(0.3 * t)), fine)[1][::10]
    late = decay("k * (delay(u, L) - c)", inputs=["u"], parameters={"L": {"min": 0}})
    result = fit(Record(t, np.sin(0.3 * t), y + NOISE[:200]), late)
    assert values(result) == pytest.approx([1 / 3, 2.3], rel=0.02)


def test_with_process_noise_a_pulse_is_seen_and_its_time_is_not_fitted():
    t, rate = np.arange(0, 30.0, 2), "200 * (on < t < on + 0.02) - k * c"
    y = 5 * np.exp(-0.3 * t) + 4 * np.exp(-0.3 * (t - 12.61)) * (t > 12.6) + 5 * NOISE[:15]
    state = {"noise": 0.01, "initial": 5}
    result = fit(Record(t, y=y), decay(rate, state, parameters={"on": 12.6}), restarts=1)
    assert values(result) == pytest.approx([0.3], rel=0.02)
    with pytest.raises(InputError, match="time cannot be fitted with process noise"):
        fit(Record(t, y=y), decay(rate, state, parameters={"on": {"start": 12}}))


def test_friction_that_sticks_does_not_stall_the_error_control():
    u, x = np.random.default_rng(0).normal(size=12).repeat(10), np.zeros(12000)
    for k in range(len(x) - 1):
        x[k + 1] = x[k] + 0.01 * (u[k // 100] * (k >= 2000) - 0.5 * np.sign(x[k]) - 0.3 * x[k])
    rate, friction = "u * (t > 20) - f * sign(c) - k * c", {"f": {"start": 0.3, "min": 0}}
    equations = decay(rate, {"initial": 0}, inputs=["u"], parameters=friction)
    result = fit(Record(u=u, y=x[::100] + 3 * NOISE[:120], dt=1), equations)
    assert values(result) == pytest.approx([0.3, 0.5], rel=0.04)


def test_a_stiff_model_runs_as_radau_does_and_its_export_is_right_or_refused(tmp_path):
    def solved(fast, t):
        def rate(_, x):
            return [-0.3 * x[0], 0.3 * x[0] - fast * x[1] ** 2]

        return solve_ivp(rate, (0, t[-1]), [1, 0], "Radau", t, rtol=1e-10, atol=1e-16).y.T

    t = np.linspace(0, 10, 21)
    for fast in (1e4, 1e14):
        content = {
            "parameters": {"k": {"start": 1, "min": 0}, "q": {"start": fast / 5, "min": 0}},
            "states": {
                "a": {"initial": 1, "rate": "-k * a"},
                "b": {"initial": 0, "rate": "k * a - q * b**2"},
            },
            "outputs": {"y1": {"value": "a"}, "y2": {"value": "b"}},
        }
        y = solved(fast, t)
        result = fit(Record(t, y=y * (1 + NOISE[:42].reshape(21, 2) / 10)), Equations(content))
        assert values(result) == pytest.approx([0.3, fast], rel=3e-3)
        model = reloaded(result.model, tmp_path)
        assert model.simulate(Record(t), 0) == pytest.approx(y, rel=3e-3, abs=1e-12)
        if fast > 1e4:
            with pytest.raises(InputError, match="too stiff"):
                tautnet.to_c(model, tmp_path / "m.c")
        else:
            step = model._graph()
            x, exported = step.initial, []
            for _ in t:
                x, out = evaluate(step.function, x, np.empty(0))
                exported.append(out)
            assert exported == pytest.approx(model.simulate(Record(t), 0), rel=1e-4, abs=1e-12)


@pytest.mark.parametrize("dispersion", [0.0, 1e-3, 0.1, 5.0])
def test_counts_have_scipys_likelihood(dispersion):
    counts, means = np.meshgrid([0.0, 1, 2, 29, 31, 5000], [0.01, 3.0, 30.0, 4000.0])
    e, v = of_counts(means, counts, np.array(dispersion))
    law = stats.poisson(means)
    if dispersion:
        law = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * means))
    assert e**2 / v + np.log(2 * np.pi * v) == pytest.approx(-2 * law.logpmf(counts), rel=1e-7)


@pytest.mark.parametrize(
    ("output", "value", "message"),
    [({"scale": "log"}, 0, "values above 0"), ({"distribution": "Poisson"}, 1.5, "whole numbers")],
)
def test_values_that_a_law_cannot_give_are_refused(output, value, message):
    with pytest.raises(InputError, match=message):
        fit(Record(y=[9, 7, 6, 4, value, 2], dt=1), decay(output=output))


def test_a_profile_is_where_the_likelihood_falls_and_a_derived_quantity_follows_it():
    t = np.arange(8.0)
    y = 2 * np.exp(-0.5 * t) + 20 * NOISE[:8]
    equations = decay(output={"noise": 0.3}, report={"lag": "1 / k"})
    k, lag = fit(Record(t, y=y), equations, profile=True).parameters.values()

    def cost(rate):
        return np.linalg.lstsq(np.exp(-rate * t)[:, None], y)[1][0] / 0.3**2

    rises = [cost(k.low) - cost(k.value), cost(k.high) - cost(k.value)]
    assert rises == pytest.approx([3.84, 3.84], rel=0.03)
    assert (lag.low, lag.high) == pytest.approx((1 / k.high, 1 / k.low))
    assert lag.standard_error == pytest.approx(k.standard_error / k.value**2, rel=1e-4)


def test_two_optima_that_fit_equally_well_are_both_shown():
    t = np.arange(30.0)
    content = {
        "parameters": {"a": {"start": 0.5, "min": 0}, "b": {"start": 0.2, "min": 0}},
        "outputs": {"y": {"value": "exp(-a * t) + exp(-b * t)"}},
    }
    record = Record(t, y=np.exp(-t) + np.exp(-0.1 * t) + NOISE[:30])
    with pytest.warns(TautnetWarning, match="other values fit as well"):
        result = fit(record, Equations(content), restarts=12)
    a, b = values(result)
    assert a > b
    assert result.alternatives == [pytest.approx({"a": b, "b": a}, rel=1e-3)]


def test_a_time_limit_that_allows_no_iteration_takes_the_first_rows(monkeypatch):
    monkeypatch.setattr(fitting, "_SLOPES_A_SECOND", 100)
    record = Record(y=2 * np.exp(-0.05 * np.arange(400)) + np.arange(400) // 100, dt=1)
    with pytest.warns(TautnetWarning, match="only the first 25% of each record"):
        assert values(fit(record, decay(), time_limit=2)) == pytest.approx([0.05], rel=1e-5)
