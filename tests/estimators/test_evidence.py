import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.linear_model import BayesianRidge, Ridge

from tautnet import MLPRegressor
from tautnet.estimators.evidence import Posterior

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 6))
X = (X - X.mean(axis=0)) / X.std(axis=0)
Y = X @ RNG.normal(size=6) + 2 * RNG.normal(size=40)
Y = (Y - Y.mean()) / Y.std()
DESIGN = np.column_stack([X, np.ones(40)])


@pytest.mark.filterwarnings("ignore:.*extrapolates")
def test_without_a_hidden_layer_it_is_bayesian_ridge_regression():
    ours = MLPRegressor((), restarts=1, tol=0).fit(X, Y)
    peer = BayesianRidge(fit_intercept=False, tol=1e-12).fit(DESIGN, Y)
    assert ours.alpha_ == pytest.approx(peer.lambda_ / peer.alpha_, rel=1e-3)
    far = 5 * X[:5]
    expected = peer.predict(np.column_stack([far, np.ones(5)]), return_std=True)
    np.testing.assert_allclose(ours.predict(far, return_std=True), expected, rtol=1e-3)


@pytest.mark.parametrize("solver", ["lm", "gb2"])
def test_a_fixed_alpha_means_what_it_does_in_ridge_regression(solver):
    ours = MLPRegressor((), alpha=7.0, solver=solver, tol=1e-12).fit(X, Y)
    np.testing.assert_allclose(ours.predict(X), Ridge(7.0).fit(X, Y).predict(X), atol=1e-7)


def test_the_evidence_is_the_marginal_likelihood_up_to_a_constant():
    gaps = []
    for alpha in (0.1, 3.0, 50.0, np.logspace(-2, 2, 7)):
        weights = np.linalg.solve(DESIGN.T @ DESIGN + alpha * np.eye(7), DESIGN.T @ Y)
        loss = 0.5 * np.sum((DESIGN @ weights - Y) ** 2)
        evidence = Posterior.around(DESIGN.T @ DESIGN, alpha).evidence(weights, loss, 40)
        shape = np.eye(40) + DESIGN / alpha @ DESIGN.T
        noise = Y @ np.linalg.solve(shape, Y) / 40
        gaps.append(evidence - multivariate_normal(cov=noise * shape).logpdf(Y))
    np.testing.assert_allclose(gaps, gaps[0])


def test_a_singular_curvature_without_decay_has_its_rank_determined():
    root = RNG.normal(size=(9, 4))
    assert Posterior.around(root @ root.T, 0.0).determined == pytest.approx(4, abs=0.1)
