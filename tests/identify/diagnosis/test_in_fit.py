import numpy as np
import pytest

import tautnet
from benchmarks import plants

LINEAR = tautnet.StateSpace(states=2, hidden=0)


def test_spikes_cost_a_fit_next_to_nothing():
    train, new = plants.records(plants.linear, 1, 400, noise=0.01)
    y = train.y.copy()
    y[[30, 170, 171, 300]] += 8
    with pytest.warns(tautnet.TautnetWarning, match="31, 171, 172, 301"):
        spiked = tautnet.fit(tautnet.Record(u=train.u, y=y), LINEAR, jobs=1).model
    clean = tautnet.fit(train, LINEAR, jobs=1).model
    assert spiked.score(new).rmse < 1.1 * clean.score(new).rmse


def test_an_input_in_a_loop_gets_no_feedthrough_and_its_true_gain():
    case = plants.feedback(0)
    with pytest.warns(tautnet.TautnetWarning, match="'u' reacts to 'y'"):
        linear = tautnet.linearize(tautnet.fit(case.train, LINEAR, jobs=1).model)
    gain = linear.C @ np.linalg.solve(np.eye(len(linear.A)) - linear.A, linear.B)
    assert not linear.D.any()
    assert gain.item() == pytest.approx(case.gain, rel=0.15)
