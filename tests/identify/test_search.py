import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from scipy.signal import lfilter

import tautnet
from benchmarks import plants
from tautnet import Record, StateSpace
from tautnet.identify import budget, checkpoint, dataset, pipeline
from tautnet.identify.demo_plant import spring_record
from tautnet.identify.fitting import fit_with
from tautnet.identify.folds import Folds
from tautnet.identify.policy import Policy
from tautnet.identify.refit import Refit
from tautnet.identify.settling import Fate
from tautnet.identify.starts import grown
from tautnet.identify.structure import Structure
from tautnet.identify.trial import Method, Trial
from tautnet.identify.workers import Workers
from tautnet.networks.catalog import family_of
from tautnet.networks.network import Sparsity
from tautnet.networks.state_space import StateSpaceFamily, StateSpaceNetwork
from tautnet.trajectory.grid import Timing
from tests.random_models import random_member

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")

SPRING = spring_record(400, seed=0)


def quick_fit(**options):
    network = StateSpace(2, 3, output_hidden=0)
    return tautnet.fit(SPRING, network, max_iter=5, **({"jobs": 1, "ensemble": 4} | options))


def test_a_linear_plant_gets_a_model_as_good_as_the_linear_one():
    train, new = plants.records(plants.linear, 3, 400, noise=0.1)
    model = tautnet.fit(train, jobs=1).model
    assert model.score(new).rmse < 1.01 * model.baseline.score(new).rmse
    assert model.score(new).nrmse < 0.13


def test_no_network_is_tried_where_a_linear_model_is_exact():
    u = np.random.default_rng(0).normal(size=300)
    lines, record = [], Record(u=u, y=lfilter([0, 1], [1, -0.5], u), dt=1.0)
    assert tautnet.fit(record, jobs=1, progress=lines.append).rmse < 1e-6
    assert lines
    assert not any("unit" in line for line in lines)


@pytest.mark.parametrize(("bend", "again"), [(np.tanh, True), (np.positive, False)])
def test_the_best_structures_are_trained_afresh_only_where_networks_learn_much(
    monkeypatch, bend, again
):
    rng, fresh, run = np.random.default_rng(0), [], Trial.run

    def noted(trial, budget):
        if not trial.structure.network.linear:
            fresh.append((trial.structure, trial.restart))
        return run(trial, budget)

    monkeypatch.setattr(Trial, "run", noted)
    u = rng.uniform(-3, 3, 40).repeat(5)
    y = lfilter([0, 0.2], [1, -0.8], bend(u)) + 0.01 * rng.normal(size=200)
    options, policy = tautnet.FitOptions(jobs=1), Policy(parents=1, variations=2)
    fit_with(options, Record(u=u, y=y, dt=1.0), policy=policy)
    assert (len(set(fresh)) > len(dict(fresh))) == again


def test_a_lone_survivor_trains_on_only_while_that_pays():
    def longest(progress):
        options, policy = tautnet.FitOptions(jobs=1), Policy(iterations=2, progress=progress)
        return len(fit_with(options, SPRING, StateSpace(2, 3), policy=policy).history)

    assert longest(0.4) > 2 * longest(1e6)


def test_independent_loops_are_learnt_nearly_as_well_as_one():
    def record(seed, noise):
        rng = np.random.default_rng(seed)
        u = rng.uniform(-2, 2, (60, 3)).repeat(10, axis=0)
        y = [lfilter([0, 0.2], [1, -0.6 - 0.1 * k], np.tanh(u[:, k])) for k in range(3)]
        return Record(u=u, y=np.transpose(y) + noise * rng.normal(size=u.shape), dt=1.0)

    model = tautnet.fit(record(0, 0.01), StateSpace(3), max_iter=16).model
    assert model.score(record(1, 0.0)).rmse.max() < 0.005


def test_a_saturating_plant_with_dead_time_gets_a_network_and_its_delay():
    train, new = plants.records(plants.delayed, 1, 600, noise=0.01)
    model = tautnet.fit(train, StateSpace(states=2), jobs=1).model
    assert model._members[0].delays[0] >= 4
    assert model.score(new).rmse < 0.3 * model.baseline.score(new).rmse


def test_an_ensemble_has_a_band_and_says_what_one_network_would_cost():
    ensemble, single = quick_fit(), quick_fit(ensemble=1)
    (low, high), y = ensemble.model.band(SPRING), ensemble.model.simulate(SPRING)
    assert np.all((low < high) & (low <= y) & (y <= high))
    assert_allclose(ensemble.model.member_weights.sum(), 1.0)
    assert_array_equal(*single.model.band(SPRING))
    assert_allclose(ensemble.single_held_out_rmse, single.held_out_rmse)


TRIED = """
import json, tautnet
from tautnet.compiled.width import LANES
from tautnet.identify.demo_plant import spring_record
from tautnet.identify.trial import Method, Trial

tried, run = [], Trial.run
Trial.run = lambda trial, budget: tried.append(repr(trial.structure)) or run(trial, budget)
fit = tautnet.fit(spring_record(200, seed=0), tautnet.StateSpace(states=2), max_iter=5, jobs=1)
print(json.dumps([LANES, tried, fit.rmse[0]]))
"""


def test_one_seed_tries_the_same_candidates_on_four_lanes_and_on_eight():
    def search(lanes):
        variables = os.environ | {"TAUTNET_LANES": lanes}
        return json.loads(subprocess.check_output([sys.executable, "-c", TRIED], env=variables))

    (four, few, rmse), (eight, many, other) = search("4"), search("8")
    assert (four, eight) == (4, 8)
    assert few == many
    assert rmse == pytest.approx(other, rel=1e-3)


def test_one_seed_gives_one_model_on_any_number_of_cores():
    assert_array_equal(quick_fit(jobs=1).model.weights, quick_fit(jobs=2).model.weights)
    assert not np.array_equal(quick_fit().model.weights[:9], quick_fit(seed=1).model.weights[:9])


def test_a_time_limit_that_has_passed_still_gives_a_model():
    fit = tautnet.fit(SPRING, time_limit=1e-6, jobs=1)
    assert fit.status.reason == "time_limit"
    assert np.isfinite(fit.model.simulate(SPRING)).all()


def test_an_interrupted_search_keeps_its_best_and_resumes_to_the_same_model(tmp_path, monkeypatch):
    runs, run, stop_at = [], Trial.run, [None]

    def counted(trial, budget):
        runs.append(trial)
        if len(runs) == stop_at[0]:
            raise KeyboardInterrupt
        return run(trial, budget)

    monkeypatch.setattr(Trial, "run", counted)
    whole, total, folder = quick_fit(), len(runs), tmp_path / "search"
    runs.clear()
    stop_at[0] = 12
    cut = quick_fit(checkpoint=folder)
    assert cut.status.reason == "interrupted"
    assert cut.rmse < cut.linear_rmse
    kept = sorted(folder.iterdir(), key=os.path.getmtime)
    kept[0].write_bytes(b"damaged")
    runs.clear()
    stop_at[0] = None
    assert_array_equal(quick_fit(checkpoint=folder).model.weights, whole.model.weights)
    assert len(runs) == total - len(kept) + 1 < total - 5
    assert not folder.exists()


def test_a_heavily_oversampled_record_is_searched_on_a_coarser_grid():
    t = np.arange(24000) * 0.01
    u, y = np.sin(0.7 * t) + np.sin(0.23 * t + 1), np.zeros(len(t))
    for k in range(len(t) - 1):
        y[k + 1] = y[k] + 0.01 * (u[k] - y[k] - y[k] ** 3)
    fit = tautnet.fit(Record(t, u, y), StateSpace(1, 3), jobs=1)
    assert fit.history[0]["samples"] < 4000
    assert fit.history[-1]["samples"] == len(t)
    assert fit.rmse < 0.01 * y.std()


@pytest.mark.filterwarnings("ignore:held inputs")
def test_a_huge_record_gets_forecasters_that_reach_its_noise():
    rng = np.random.default_rng(0)
    u, noise = rng.normal(size=(2, 132_000))
    y = lfilter([0, 0, 0.5], [1, -0.8], u) + 0.1 * lfilter([1], [1, -0.8], noise)
    record = Record(u=u, y=y, dt=1.0)
    fit = tautnet.fit(record[:130_000], StateSpace(hidden=0), jobs=1, as_logged=True)
    short, long = fit.model._adaptation.forecasters
    assert [*short.noise, *long.noise] * fit.model._signals.outputs.scale == pytest.approx(
        [0.1, 0.1], rel=0.02
    )
    assert fit.model.score(record[130_000:], horizon=1).k_step_rmse == pytest.approx(0.1, rel=0.05)


def test_a_grown_network_begins_as_its_parent_ended():
    parent = random_member(StateSpaceNetwork(2, 1, 2, hidden=3))
    network, rng = StateSpaceNetwork(4, 1, 2, hidden=7, output_hidden=2), np.random.default_rng(0)
    family = StateSpaceFamily(StateSpace())
    weights, states = family.inherit(
        parent.network, parent.weights, parent.visited, network, Sparsity(), rng
    )
    child = replace(
        random_member(network), weights=weights, initial_state=states @ parent.initial_state
    )
    run = (
        Timing("euler", 0.1),
        np.arange(50) * 0.1,
        np.sin(np.arange(50.0))[:, None],
    )
    assert child.network.size == len(child.weights) > len(parent.weights)
    assert_allclose(child.run(*run)[1], parent.run(*run)[1], atol=1e-12)


@pytest.mark.parametrize("samples", [400, 8400], ids=["a network a lane", "shared lanes"])
def test_a_quasi_newton_method_trains_the_networks(samples):
    record, network = spring_record(samples, seed=0), StateSpace(2, 4)
    fit = tautnet.fit(record, network, solver="hartley", max_iter=2, decay=1.0, jobs=1)
    assert fit.rmse < 0.5 * fit.linear_rmse


def test_a_search_that_the_clock_cut_short_says_so_though_its_linear_model_converged(monkeypatch):
    train, _ = plants.records(plants.wiener, 0, 400, noise=0.03)
    monkeypatch.setattr(pipeline, "SEARCH_SHARE", 0.0)
    fit = tautnet.fit(train, time_limit=1000, jobs=1)
    assert fit.status.reason == "time_limit"
    assert "search" in fit.status.message


def test_a_checkpoint_that_another_search_deletes_costs_nothing(tmp_path, monkeypatch):
    other, replace_file = checkpoint.Checkpoint(tmp_path / "search"), Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: other.forget() or replace_file(*paths))
    assert_array_equal(quick_fit(checkpoint=other.folder).model.weights, quick_fit().model.weights)


def test_networks_get_their_turn_within_a_short_time_limit(monkeypatch):
    """Each trial takes a second of a made-up clock."""
    trained, run = [], Trial.run

    def noted(trial, budget):
        trained.append(trial.structure.network)
        return run(trial, budget)

    monkeypatch.setattr(Trial, "run", noted)
    monkeypatch.setattr(budget, "time", SimpleNamespace(time=lambda: len(trained)))
    tautnet.fit(SPRING, jobs=1, time_limit=12.0, as_logged=True)
    assert not all(network.linear for network in trained[:6])


def rhythm(seed, samples=1200):
    """Two signals with harmonics, whose pace and size follow the input."""
    rng = np.random.default_rng(seed)
    speed = rng.uniform(0.7, 1.3, samples // 40).repeat(40)
    phase = 0.2 * np.r_[0, np.cumsum(speed)[:-1]]
    y = np.c_[np.exp(1.5 * np.cos(phase)), np.sin(phase) + 0.7 * np.sin(2 * phase + 1)]
    return Record(u=speed, y=y * (1 + speed[:, None]) + rng.normal(0, 0.03, y.shape), dt=1.0)


@pytest.mark.filterwarnings("ignore:.*oscillate")
def test_a_plant_that_oscillates_by_itself_is_followed_in_a_free_run():
    model = fit_with(tautnet.FitOptions(jobs=1), rhythm(0), policy=Policy(budget=5.0)).model
    assert model.score(rhythm(1, 600), 50).nrmse.max() < 0.2


def test_the_refit_of_a_long_record_reaches_scipy_s_minimum_over_the_unbroken_run():
    """No linear model fits this plant, and in stretches the initial states make up for that."""
    u = np.sin(np.arange(4000) * 2 * np.pi / 4000) + np.sin(np.arange(4000) * 2 * np.pi / 170) / 2
    record = Record(u=u, y=lfilter([0, 1], [1, -0.999], u + u**2), dt=1.0)
    runs = dataset.scaled_runs([record], dataset.signals_of([record]))
    data, u, y = dataset.Dataset(runs, Timing("euler", 1.0)), runs[0].u[:, 0], runs[0].y[:, 0]

    def errors(x):
        return lfilter([0, 1], [1, -x[0]], x[1] * u + x[2], zi=x[3:4])[0] + x[4] * u - y

    least = np.sqrt(2 * least_squares(errors, [0.998, 0.002, 0, 0, 0]).cost / len(y))
    method, workers = Method(Policy(screened=1000)), Workers(budget.Budget(), 1)
    folds = Folds.held_out(data, (), method.policy, coarsen=False)
    structure = Structure(StateSpaceNetwork(1, 1, 1), (0,), 1.0)
    found = Trial(folds, structure, None, 16, method, 0).run(workers.budget)
    setting = pipeline.Setting(tautnet.FitOptions(), method.policy, workers, None)
    (refitted,) = Refit(setting, data, folds, method, 10.0).run([found])
    assert refitted.final.members[0].noise[0] == pytest.approx(least, rel=0.02)


@pytest.mark.parametrize(("failing", "going_on"), [({1}, [False, True]), ({1, 2}, [True, True])])
def test_a_candidate_that_runs_away_is_refitted_further_only_if_all_do(
    monkeypatch, failing, going_on
):
    def fates(structure, members, _errors):
        return np.full(len(members), Fate.RUNS_AWAY * (structure.network.hidden in failing))

    monkeypatch.setattr(Refit, "held_inputs", SimpleNamespace(fates=fates))
    u = np.random.default_rng(0).normal(size=300)
    record = Record(u=u, y=np.tanh(lfilter([0, 0.8], [1, -0.5], u)), dt=1.0)
    runs = dataset.scaled_runs([record], dataset.signals_of([record]))
    data, method = dataset.Dataset(runs, Timing("euler", 1.0)), Method(Policy(iterations=2))
    folds, workers = Folds.held_out(data, (), method.policy, False), Workers(budget.Budget(), 1)
    structure = Structure(StateSpaceNetwork(1, 1, 1), (0,), 1.0)
    linear, found = Trial(folds, structure, None, 4, method, 0).run(workers.budget), []
    for units in (1, 2):
        wider = replace(structure, network=replace(structure.network, hidden=units))
        rng = np.random.default_rng(units)
        members = tuple(grown(family_of(StateSpace()), one, wider, rng) for one in linear.members)
        found.append(Trial(folds, wider, members, 6, method, units).run(workers.budget))
    setting = pipeline.Setting(tautnet.FitOptions(), method.policy, workers, None)
    done = Refit(setting, data, folds, method, 10.0).run(found)
    assert [len(one.final.history) > len(one.validated.history) + 2 for one in done] == going_on
