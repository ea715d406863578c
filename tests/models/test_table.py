"""A table model's graph, against its own predictions by NumPy and the compiled kernels."""

import numpy as np
import pytest

from tautnet import InputError
from tautnet.equations.numeric import evaluate
from tautnet.networks.mlp import ACTIVATIONS
from tests.exported import random_table_model, table_rows, uncertain_table_model


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("members", "posteriors"), [(1, 0), (1, 1), (3, 2)])
def test_the_graph_gives_the_standard_deviation(activation, members, posteriors):
    model = uncertain_table_model(activation, members, posteriors)
    u, frame = table_rows(model)
    found = evaluate(model._graph(std=True), u)
    np.testing.assert_allclose(found, model.predict(frame, return_std=True), rtol=1e-10)


def test_a_classifier_has_no_standard_deviation():
    with pytest.raises(InputError, match="probabilities"):
        random_table_model(classes=("a", "b"))._graph(std=True)


def test_the_noise_and_random_rows_are_in_the_users_units():
    model = uncertain_table_model(posteriors=0)
    np.testing.assert_allclose(
        model.noise, model.predict(table_rows(model)[1], return_std=True)[1][0]
    )
    rows, numbers = model._random_rows(4000), [0, 4, 5]  # the text input takes three features
    assert set(rows[:, 1]) == {0, 1, 2}
    scaled = (rows[:, [0, 2, 3]] - model._input_scaling.mean[numbers]) / model._input_scaling.scale[
        numbers
    ]
    np.testing.assert_allclose([scaled.mean(axis=0) + 1, scaled.std(axis=0)], 1, atol=0.05)
