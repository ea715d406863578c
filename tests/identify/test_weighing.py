"""Scores and weights, from made-up errors."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tautnet.identify.assembly import Entrant
from tautnet.identify.folds import PARTS
from tautnet.identify.policy import Policy
from tautnet.identify.refit import Refitted
from tautnet.identify.selection import Selection
from tautnet.identify.settling import Fate
from tautnet.identify.structure import Structure
from tautnet.identify.trial import Candidate
from tautnet.identify.weighing import Ranking, apportioned, expected_error, mean_of, weights_of
from tautnet.networks.state_space import StateSpaceNetwork

EACH_PART = np.arange(PARTS)
RANKING = Ranking.of(Policy(), EACH_PART, forecasting=False)


def candidate(free, forecast=0.01, admissible=True, restart=0, hidden=0):
    errors = np.array([free, forecast, forecast], dtype=object)
    errors = np.array([own * np.ones(PARTS) for own in errors])[..., None]
    structure = Structure(StateSpaceNetwork(2, 1, 1, hidden), (0,), 1.0)
    return Candidate(
        structure, (), errors, np.array([admissible]), np.zeros(1, int), True, [], restart
    )


def chosen(errors, fates, hidden, warm=None):
    sources = [Refitted(candidate(0.3, hidden=hidden), None, None) for _ in errors]
    pool = [
        Entrant(None, sources[k], np.full((9, 1), error), np.array([own]).copy, True, fate, k)
        for k, (error, own, fate) in enumerate(zip(errors, warm or errors, fates, strict=True))
    ]
    return [one.fold for one in Selection(RANKING, 0.1, 12).ensemble(pool)[0]]


def test_the_smaller_of_two_equal_candidates_wins_and_one_that_runs_away_loses():
    small, large = candidate(0.1), candidate(0.1, restart=1, hidden=9)
    wild = candidate(0.05, admissible=False, restart=2)
    assert RANKING.best([wild, large, small]) == [small, large, wild]


@pytest.mark.parametrize(
    ("errors", "fates", "kept"),
    [
        ((0.03, 0.04, 0.25), (0, 0, 0), [0, 1]),
        ((0.03, 0.25, 0.25), (Fate.SETTLES_LATE, 0, 0), [1, 2]),
        ((0.03, 0.25, 0.25), (Fate.SETTLES_LATE, Fate.SETTLES_LATE, 0), [0, 1, 2]),
        ((0.03, 0.25, 0.25), (Fate.OSCILLATES, 0, 0), [0]),
    ],
)
def test_networks_that_underfit_or_are_stranger_than_most_are_left_out(errors, fates, kept):
    assert chosen(errors, fates, hidden=1) == kept


def test_a_linear_member_need_only_be_of_some_use():
    assert chosen((0.03, 0.04, 0.25, 0.95), (0, 0, 0, 0), hidden=0) == [0, 1, 2]


def test_a_member_that_goes_astray_from_a_warm_up_is_left_out():
    assert chosen((0.03, 0.04, 0.05), (0, 0, 0), hidden=1, warm=(2.5, 0.2, 0.05)) == [1, 2]


def test_many_useless_models_do_not_outvote_an_oscillator_that_follows_the_record():
    oscillator = replace(candidate(0.2, hidden=5), fates=np.array([Fate.OSCILLATES]))
    flat = [candidate(0.99, restart=k + 1) for k in range(20)]
    refit = SimpleNamespace(available=lambda _: 1, cost=lambda _: 0, least_iterations=8, work=1)
    assert Selection(RANKING, 0.7, 12).shortlist([oscillator, *flat], refit) == {oscillator: 1}


def test_a_restart_gives_only_its_best():
    best, other = candidate(0.1), candidate(0.3, restart=1)
    assert RANKING.best([candidate(0.2), other, best]) == [best, other]


def test_a_search_follows_the_forecasts_while_no_free_run_is_of_use():
    flat, learning = candidate(1.0, 0.05), candidate(500.0, 0.02, admissible=False, restart=1)
    assert RANKING.hopeful.best([flat, learning])[0] is learning
    assert RANKING.best([flat, learning])[0] is flat


def test_a_sharp_forecast_of_a_smooth_disturbance_does_not_outweigh_a_better_free_run():
    plant, sharp = candidate(0.6, 0.01), candidate(0.64, 0.002, restart=1)
    assert RANKING.best([sharp, plant])[0] is plant


def test_forecasts_count_in_full_where_no_linear_free_run_is_of_use():
    linear = candidate(0.95, 0.06)
    learning = candidate(500.0, 0.03, admissible=False, restart=1, hidden=5)
    assert RANKING.hopeful.given([linear], True).best([linear, learning])[0] is learning


@pytest.mark.parametrize(("free", "chosen"), [((0.75, 0.95), 1), ((0.5, 0.95), 0)])
def test_parents_go_by_one_step_errors_only_where_no_free_run_is_of_use(free, chosen):
    linear = [candidate(free[0], 0.3), candidate(free[1], 0.25, restart=1)]
    assert RANKING.best(linear)[0] is linear[0]
    assert RANKING.for_growth(linear).best(linear)[0] is linear[chosen]


def test_under_feedback_a_free_run_can_count_against_a_model_but_never_for_it():
    plant, controller = candidate(0.4, 0.067), candidate(0.18, 0.068, restart=1)
    wild = candidate(2.0, 0.066, restart=2)
    ranking = Ranking.under_feedback(Policy(), EACH_PART).given([controller, plant], True)
    assert ranking.best([wild, controller, plant]) == [plant, controller, wild]


def test_a_gap_counts_for_less_between_candidates_that_change_places():
    swings = np.resize([0.5, 2.0], PARTS)
    steady = RANKING.temperature([candidate(0.1), candidate(0.11)])
    assert RANKING.temperature([candidate(0.1), candidate(0.11 * swings)]) > 10 * steady


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=9), st.integers(1, 12))
def test_a_better_score_never_gets_fewer_members(scores, members):
    weights = weights_of(sorted(scores), 0.3)
    counts = apportioned(weights, [4] * len(scores), members)
    assert weights.sum() == pytest.approx(1)
    assert 1 <= counts.sum() <= members
    assert counts.max() <= 4
    assert (np.diff(counts) <= 0).all()


@given(st.lists(st.floats(0.05, 1), min_size=3, max_size=6))
def test_no_member_with_under_half_the_weight_can_take_the_mean_along(weights):
    mean = mean_of(np.array(weights), 0.25)
    for stray in np.eye(len(weights))[mean.weights < 0.49]:
        assert mean.of(1 + 1e12 * stray) == pytest.approx(1)


def test_the_expected_error_is_that_of_the_worst_quarter():
    errors = np.array([1, 1, 3, 4, np.nan, np.nan, 1, np.nan])[:, None]
    assert_allclose(expected_error(errors, EACH_PART), np.sqrt(12.5))
