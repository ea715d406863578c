"""Related rows are held out together, and do not count as independent evidence."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from tautnet import InputError, MLPClassifier, MLPRegressor
from tautnet.estimators.evidence import Posterior
from tautnet.estimators.random_effects import GroupedLoss
from tautnet.estimators.repeats import find_repeats
from tautnet.estimators.rows import Rows
from tautnet.models.table_columns import Variable
from tautnet.networks.mlp import MLP

COVARIANCE = np.array([[2.0, 0.3], [0.3, 0.5]])


def batches(count, seed, jitter=0.0):
    """Ten rows from each batch, which has an effect of its own."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (count, 4))
    y = (x[:, 0] + 0.5 * rng.normal(size=count)).repeat(10) + 0.02 * rng.normal(size=10 * count)
    return x.repeat(10, axis=0) + jitter * rng.normal(size=(10 * count, 4)), y


def dense_covariance(rows, fitted, covariance):
    z = np.column_stack([np.ones(len(fitted)), fitted])
    shared = (rows.group[:, None] == rows.group) * (z @ covariance @ z.T)
    return (np.diag(1 / rows.weight) + shared) / (1 + np.trace(covariance))


@pytest.mark.parametrize("count", [40, 600])
def test_the_grouped_loss_is_generalised_least_squares(count):
    rng, network = np.random.default_rng(0), MLP((3, 2, 2))
    x, y, fitted = (rng.normal(size=(count, width)) for width in (3, 2, 2))
    rows = Rows(x, y, rng.uniform(0.5, 2, count), rng.integers(7, size=count))
    loss, weights = GroupedLoss(network, rows, 1, fitted, COVARIANCE), rng.normal(size=network.size)
    ahead, behind = (
        np.array([network.outputs(weights + move, x) for move in size * np.eye(network.size)])
        for size in (1e-6, -1e-6)
    )
    jacobians, errors = (ahead - behind).T / 2e-6, (network.outputs(weights, x) - y).T
    inverses = np.linalg.inv([dense_covariance(rows, own, COVARIANCE) for own in fitted.T])
    value, gradient = loss.value_and_gradient(weights)
    expected = np.einsum("oi,oij,oj", errors, inverses, errors) / 2
    np.testing.assert_allclose([value, loss.value(weights)], expected)
    weighted = jacobians.mT @ inverses
    np.testing.assert_allclose(gradient, np.einsum("owi,oi", weighted, errors), rtol=1e-6)
    np.testing.assert_allclose(loss.gauss_newton(weights), sum(weighted @ jacobians), atol=1e-5)
    own = 2 * np.log(rows.weight).sum() - np.linalg.slogdet(inverses)[1].sum()
    assert loss.log_determinant == pytest.approx(own)


def test_the_effects_covariance_settles_where_the_marginal_likelihood_is_highest():
    rng, network, group = np.random.default_rng(1), MLP((1, 1)), np.arange(20).repeat(6)
    design = np.column_stack([rng.normal(size=120), np.ones(120)])
    effects = rng.normal(size=(20, 2))[group]
    y = design[:, 0] + np.sum(effects * design, axis=1) / 2 + 0.3 * rng.normal(size=120)
    rows = Rows(design[:, :1], y[:, None], np.ones(120), group)
    loss = GroupedLoss.first(network, rows, 1)
    for _ in range(60):
        posterior = Posterior.around(loss.gauss_newton(np.zeros(2)), 1e-6)
        weights = -posterior.root.T @ posterior.root @ loss.value_and_gradient(np.zeros(2))[1]
        loss = loss.refitted(weights, posterior.root, posterior.noise(loss.value(weights), 120))
    contrasts = np.linalg.svd(design)[0][:, 2:]

    def unlikeliness(entries):
        root = np.array([[entries[0], 0], entries[1:3]])
        matrix = entries[3] ** 2 * dense_covariance(rows, design @ weights, root @ root.T)
        return -multivariate_normal(cov=contrasts.T @ matrix @ contrasts).logpdf(y @ contrasts)

    size = np.sum(minimize(unlikeliness, [1, 0, 1, 1]).x[:3] ** 2)
    assert loss.correlation == pytest.approx(size / (1 + size), abs=0.005)


@pytest.mark.parametrize(("jitter", "named"), [(0.0, False), (0.01, False), (0.1, True)])
def test_new_batches_are_predicted_about_as_well_as_by_the_true_line(jitter, named):
    x, y = batches(30, 0, jitter)
    model = MLPRegressor(restarts=3).fit(x, y, groups=np.arange(300) // 10 if named else None)
    new, truth = batches(200, 1)
    mean, std = model.predict(new, return_std=True)
    assert np.std(mean - truth) < 1.2 * np.std(new[:, 0] - truth)
    assert np.mean(np.abs(mean - truth) < 1.96 * std) > 0.85


def test_small_differences_within_groups_are_used_if_they_are_real():
    x, _ = batches(30, 0, 0.01)
    new, _ = batches(200, 1)
    model = MLPRegressor(restarts=3).fit(x, np.sin(2 * x[:, 0]) * x[:, 1])
    assert np.std(model.predict(new) - np.sin(2 * new[:, 0]) * new[:, 1]) < 0.005


def test_a_classifier_is_not_sure_of_what_only_repeats_suggest():
    (x, y), (new, truth) = batches(30, 2), batches(200, 3)
    chances = MLPClassifier(restarts=3).fit(x, y > 0).predict_proba(new)
    assert -np.log(chances[np.arange(2000), 1 * (truth > 0)]).mean() < np.log(2)


@pytest.mark.parametrize("inputs", [1, 2, 5])
def test_near_repeats_are_found_and_chance_neighbours_are_not(inputs):
    rng, names = np.random.default_rng(4), [Variable(str(k)) for k in range(inputs)]
    alone = rng.uniform(size=(200, inputs))
    close = (alone[:20] + np.arange(20)[:, None] * 3).repeat(10, axis=0) + 1e-5 * rng.normal(
        size=(200, inputs)
    )
    found = [find_repeats(Rows(x, x, np.ones(200)), names) for x in (alone, close)]
    assert [len(set(one)) for one in found] == [200, 20]
    assert (np.ptp(found[1].reshape(20, 10), axis=1) == 0).all()


def test_folds_hold_out_each_group_once_and_whole():
    group = np.random.default_rng(5).integers(13, size=100)
    rows = Rows(np.zeros((100, 1)), np.zeros((100, 1)), np.ones(100), group)
    held = [rows.split(0.2, 0, classify=False, fold=fold)[1].group for fold in range(5)]
    assert sorted(np.concatenate([np.unique(one) for one in held])) == list(range(13))
    assert sum(map(len, held)) == 100


@pytest.mark.parametrize(
    ("groups", "cause"),
    [([1, 2], "there are 4 rows"), (["a"] * 4, "one group"), ([1, 2, None, 2], "empty in 1 row")],
)
def test_bad_groups_are_named(groups, cause):
    with pytest.raises(InputError, match=cause):
        MLPRegressor().fit(np.eye(4), np.arange(4), groups=groups)
