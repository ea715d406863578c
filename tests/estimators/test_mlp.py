import pickle
import pickletools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris, make_moons
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tautnet
from tautnet import InputError, MLPClassifier, MLPRegressor, TautnetWarning
from tautnet.estimators import ensemble, member, spikes, training
from tautnet.estimators.settings import SOLVERS
from tautnet.networks.mlp_loss import Loss
from tautnet.optimize.status import Reason

SMALL = {"hidden_layer_sizes": (6,), "restarts": 2}


def wave(rows, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 2))
    return x, np.sin(3 * x[:, 0]) * x[:, 1] + noise * rng.normal(size=rows)


X, Y = wave(200)
NEW, TRUTH = wave(1000, noise=0, seed=1)


def error(model):
    return np.sqrt(np.mean((model.predict(NEW) - TRUTH) ** 2))


@pytest.mark.filterwarnings("ignore:The rows show no pattern")
@parametrize_with_checks([MLPRegressor(**SMALL), MLPClassifier(**SMALL)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "data"), [(MLPRegressor, (X, Y)), (MLPClassifier, load_iris(return_X_y=True))]
)
def test_pipeline_grid_search_and_pickle(estimator, data):
    pipeline = make_pipeline(PCA(2), estimator(**SMALL))
    name = f"{estimator.__name__.lower()}__alpha"
    search = GridSearchCV(pipeline, {name: [1e4, "auto"]}, cv=3).fit(*data)
    assert search.best_params_ == {name: "auto"}
    assert search.best_score_ > 0.9
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict(data[0]), search.predict(data[0]))


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_gets_below_the_noise(solver):
    assert error(MLPRegressor(solver=solver, **SMALL).fit(X, Y)) < 0.06
    moons = MLPClassifier(solver=solver, **SMALL).fit(*make_moons(200, noise=0.15, random_state=0))
    assert moons.score(*make_moons(500, noise=0.15, random_state=1)) > 0.97


def test_exact_data_is_fitted_to_many_digits():
    model = MLPRegressor(alpha=0).fit(*wave(500, noise=0))
    assert error(model) < 1e-4
    assert len(model.loss_curve_) == model.n_iter_ + 1
    assert np.all(np.diff(model.loss_curve_) < 0)


def test_the_evidence_and_early_stopping_both_prevent_overfitting():
    free = error(MLPRegressor(30, alpha=0).fit(X, Y))
    stopped = MLPRegressor(30, alpha=0, early_stopping=True).fit(X, Y)
    assert stopped.status_.reason is Reason.STOPPED
    assert max(error(stopped), error(MLPRegressor(30).fit(X, Y))) < 0.07 < free


def test_a_small_noisy_table_is_no_worse_than_with_a_linear_model():
    x, y = load_diabetes(return_X_y=True)
    ours, linear = (
        m.fit(x[:300], y[:300]).score(x[300:], y[300:]) for m in (MLPRegressor(), RidgeCV())
    )
    assert ours > linear - 0.05


def test_a_fine_pattern_without_a_trend_is_found():
    x = np.linspace(-1, 1, 150)[:, None]
    y = np.sin(20 * x[:, 0]) + 0.05 * np.random.default_rng(0).normal(size=150)
    assert MLPRegressor().fit(x, y).score(x, y) > 0.98


def test_pure_noise_gives_a_constant_and_says_so():
    rng = np.random.default_rng(0)
    with pytest.warns(TautnetWarning, match="no pattern"):
        model = MLPRegressor().fit(rng.normal(size=(100, 2)), rng.normal(size=100))
    assert model.predict(NEW).std() < 0.05


@pytest.mark.parametrize("options", [{}, {"hidden_layer_sizes": (50, 50)}], ids=["small", "large"])
def test_intervals_cover_new_rows(options):
    model = MLPRegressor(**options).fit(*wave(600))
    x, y = wave(2000, seed=2)
    mean, std = model.predict(x, return_std=True)
    assert 0.9 < np.mean(np.abs(mean - y) < 1.96 * std) < 0.98


def test_one_networks_interval_widens_away_from_the_data():
    model = MLPRegressor(restarts=1).fit(X, Y)
    with pytest.warns(TautnetWarning, match="extrapolates"):
        _, (near, far) = model.predict([[0, 0], [4, 4]], return_std=True)
    assert far > 3 * near


def test_outputs_and_inputs_of_any_size_are_fitted_on_their_own_scales():
    scale, sizes = np.array([1e-9, 1e200]), np.array([1e8, 1e-8])
    model = MLPRegressor(restarts=2).fit(X * scale, np.column_stack([Y, Y + X[:, 0]]) * sizes)
    mean, std = model.predict(NEW * scale, return_std=True)
    np.testing.assert_allclose((mean[:, 1] / 1e-8 - mean[:, 0] / 1e8), NEW[:, 0], atol=0.1)
    np.testing.assert_allclose(np.median(std / sizes, axis=0), 0.1, rtol=0.3)


def test_constant_columns_are_ignored_and_a_constant_target_is_kept():
    x = np.column_stack([X, np.full(200, 0.1)])
    model = MLPRegressor(alpha=0, **SMALL).fit(x, Y)
    np.testing.assert_array_equal(model.predict(x), model.predict(x + np.array([0, 0, 5])))
    np.testing.assert_allclose(MLPRegressor(**SMALL).fit(X, np.full(200, 0.3)).predict(NEW), 0.3)


def test_relative_weights_have_no_scale_and_mute_bad_rows():
    spoilt, weight = Y + 5 * (np.arange(200) < 40), np.where(np.arange(200) < 40, 1e-6, 0.7)
    large, small = (MLPRegressor(**SMALL).fit(X, spoilt, w) for w in (weight, weight / 1024))
    np.testing.assert_array_equal(large.predict(NEW), small.predict(NEW))
    assert error(small) < 0.07


def test_probabilities_are_close_to_the_true_ones():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    true = 1 / (1 + np.exp(-2 * x[:, 0] * x[:, 1]))
    y = np.where(rng.uniform(size=3000) < true, "yes", "no")
    model = MLPClassifier(**SMALL).fit(x[:1000], y[:1000])
    assert list(model.classes_) == ["no", "yes"]
    best = log_loss(y[1000:], true[1000:])
    assert log_loss(y[1000:], model.predict_proba(x[1000:])) < best + 0.02


def test_restarts_are_averaged_or_the_best_is_kept():
    averaged, best = (MLPRegressor(6, restarts=5, average=a).fit(X, Y) for a in (True, False))
    assert len(averaged.model_._weights) > 1
    np.testing.assert_array_equal(best.model_._weights, averaged.model_._weights[:1])


def test_the_seed_decides_the_model_and_the_threads_do_not():
    x, y = wave(9000)
    one, two, other = (
        MLPRegressor(max_iter=6, n_jobs=jobs, random_state=seed, **SMALL).fit(x, y).predict(NEW)
        for jobs, seed in ((1, 3), (2, 3), (1, 4))
    )
    np.testing.assert_array_equal(one, two)
    assert not np.array_equal(one, other)


def test_limits_on_iterations_and_time_leave_a_model():
    limited = MLPRegressor(max_iter=7, **SMALL).fit(X, Y)
    assert (limited.n_iter_, limited.status_.reason) == (7, Reason.ITERATION_LIMIT)
    assert "7 iterations" in str(limited.status_)
    with pytest.warns(TautnetWarning, match="time limit"):
        hurried = MLPRegressor(time_limit=1e-9).fit(X, Y)
    assert (hurried.n_iter_, hurried.status_.reason) == (1, Reason.TIME_LIMIT)


def test_a_time_limit_covers_every_pass_over_a_long_table(monkeypatch):
    """The clock here runs only while a Gauss-Newton matrix is formed, a little slower than life."""
    clock, matrix = SimpleNamespace(now=0.0), Loss.gauss_newton

    def timed(loss, weights):
        clock.now += 1e-10 * loss.rows * len(weights) ** 2
        return matrix(loss, weights)

    monkeypatch.setattr(Loss, "gauss_newton", timed)
    for module in (ensemble, member, spikes, training):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with pytest.warns(TautnetWarning) as told:
        model = MLPRegressor(time_limit=0.5, n_jobs=1).fit(*wave(100_000))
    assert "of the 100,000 rows" in str(told[0].message)
    assert 0.4 < clock.now < 0.6
    assert error(model) < 0.03
    assert np.median(model.predict(NEW, return_std=True)[1]) == pytest.approx(0.1, rel=0.1)


def test_a_time_limit_that_is_not_reached_changes_nothing():
    free, limited = (MLPRegressor(time_limit=t, **SMALL).fit(X, Y) for t in (None, 1e4))
    assert pickle.dumps(free.model_) == pickle.dumps(limited.model_)


def test_a_network_whose_one_iteration_outlasts_the_time_limit_is_refused():
    with pytest.raises(InputError, match="One iteration of a 2-80-80-1 network by lm"):
        MLPRegressor((80, 80), solver="lm", time_limit=3).fit(X, Y)


def test_a_pickle_holds_the_models_file_and_names_none_of_its_parts(tmp_path):
    model = MLPRegressor(**SMALL).fit(X, Y).model_
    model.save(tmp_path / "model.npz")
    stored = [value for _, value, _ in pickletools.genops(pickle.dumps(model))]
    assert [value for value in stored if isinstance(value, str | bytes)] == [
        "tautnet.models.loading",
        "from_bytes",
        (tmp_path / "model.npz").read_bytes(),
    ]


@pytest.mark.parametrize(
    "levels", [(0.7, np.float32(0.7)), (-1e-5, np.float32(-1e-5)), (0.3, 0.1 + 0.2)], ids=str
)
def test_an_input_that_varies_only_by_rounding_is_constant(levels):
    setting = np.random.default_rng(0).choice(np.array(levels, float), 200)
    model = MLPRegressor(**SMALL).fit(np.column_stack([X, setting]), Y)
    same, moved = (model.predict(np.insert(NEW, 2, levels[0] + d, axis=1)) for d in (0, 0.5))
    np.testing.assert_array_equal(same, moved)


@pytest.mark.parametrize("column", [1.7e9 + 30 * X[:, 0], 20240101 + (X[:, 0] > 0)])
def test_small_real_changes_of_a_large_input_still_count(column):
    x, y = column[:, None], (column - column.mean()) / column.std() + 0.1 * Y
    assert MLPRegressor(**SMALL).fit(x, y).score(x, y) > 0.95


@pytest.mark.filterwarnings("error")
def test_an_input_far_outside_its_training_range_is_named():
    model = MLPRegressor(**SMALL).fit(X * [1, 1e-6] + [0, 0.3], Y)
    model.predict(1.5 * NEW * [1, 1e-6] + [0, 0.3])
    with pytest.warns(TautnetWarning, match="'x2' is far outside .* 1 of 2 rows, such as 0.301"):
        pickle.loads(pickle.dumps(model)).predict([[0, 0.3], [0, 0.301]])


def test_a_network_too_large_for_lm_is_refused_and_auto_trains_it():
    with pytest.raises(InputError, match=r"91,501 weights.*GB.*hartley"):
        MLPRegressor((300, 300), solver="lm").fit(X, Y)
    assert MLPRegressor((300, 300), max_iter=2).fit(X, Y).solver_ == "hartley"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solver": "adam"}, "solver must be one of"),
        ({"activation": "sigmoid"}, "activation must be one of"),
        ({"alpha": -1}, "alpha"),
        ({"alpha": "evidence"}, "alpha"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden layer"),
        ({"hidden_layer_sizes": "20"}, "hidden layer"),
        ({"hidden_layer_sizes": (10**4, 10**4)}, "the limit is"),
        ({"restarts": 0}, "restarts"),
        ({"max_iter": 2.5}, "max_iter"),
        ({"validation_fraction": 1}, "validation_fraction"),
        ({"early_stopping": True, "validation_fraction": 1e-4}, "too few"),
    ],
)
def test_bad_parameters_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        MLPRegressor(**options).fit(X, Y)


def test_a_saved_model_keeps_names_classes_and_deviations(tmp_path):
    frame = pd.DataFrame(X, columns=["speed [m/s]", "load"])
    regressor = MLPRegressor(**SMALL).fit(frame, pd.Series(Y, name="wear"))
    classifier = MLPClassifier(**SMALL).fit(frame, np.where(Y > 0, 7, 3))
    regressor.model_.save(tmp_path / "regressor.npz")
    classifier.model_.save(tmp_path / "classifier.npz")
    swapped = frame[["load", "speed [m/s]"]]
    loaded = tautnet.load(tmp_path / "regressor.npz")
    assert loaded.targets[0].name == "wear"
    expected = regressor.predict(frame, return_std=True)
    np.testing.assert_allclose(loaded.predict(swapped, return_std=True), expected, rtol=1e-12)
    labels = tautnet.load(tmp_path / "classifier.npz").predict(swapped)
    np.testing.assert_array_equal(labels, classifier.predict(frame), strict=True)
