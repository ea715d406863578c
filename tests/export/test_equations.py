"""The equations are evaluated as a reader would: line by line, knowing nothing else."""

import re

import numpy as np
import pytest

import tautnet
from tests.exported import AWKWARD, pulses, random_table_model, table_rows
from tests.random_models import STEP, random_model

ON_PAPER = {name: getattr(np, name) for name in ("tanh", "sqrt", "exp", "log", "sin", "cos")}
ON_PAPER |= {"pow": np.power, "where": lambda condition, a, b: a if condition else b}


def evaluated(text, **given):
    values = {f"{name}{k}": float(v) for name in given for k, v in enumerate(given[name], 1)}
    for line in re.sub(r"\n +", " ", text).splitlines():
        if line and not line.startswith("#"):
            name, expression = line.split(" = ")
            values[name] = float(eval(expression, ON_PAPER.copy(), values))
    return values


def matching(values, pattern):
    return np.array([value for name, value in values.items() if re.fullmatch(pattern, name)])


def euler_run(text, u):
    u = u.copy()
    for k, delay, earlier in re.findall(r"u(\d) acts (\d) sample.* is (\S+) until", text):
        column = u[:, int(k) - 1]
        column[:] = np.concatenate([np.full(int(delay), float(earlier)), column])[: len(u)]
    x, outputs = [float(start) for start in re.findall(r"x\d\(0\) = (.*)", text)], []
    for row in u:
        values = evaluated(text, x=x, u=row)
        outputs.append(matching(values, r"y\d"))
        x = x + STEP * matching(values, r"dx\d/dt")
    return np.array(outputs)


@pytest.mark.parametrize("kind", ["euler", "linear", "delayed", "ctrnn", "ensemble"])
def test_stepping_the_equations_gives_the_free_run(kind):
    model = random_model(kind, **AWKWARD)
    record, text = pulses(model, 30), tautnet.to_equations(model)
    members = re.split(r"# Member \d", text)[kind == "ensemble" :]
    found = model._mean.of(np.array([euler_run(member, record.u) for member in members]))
    np.testing.assert_allclose(found, model.simulate(record), rtol=0, atol=1e-8)


def test_a_ctrnn_reads_as_one():
    text = tautnet.to_equations(random_model("autonomous"))
    assert "h2 = tanh(x2)\n" in text
    assert "2 rk4 step(s)" in text


@pytest.mark.parametrize(
    ("activation", "members", "classes"), [("relu", 1, ()), ("logistic", 3, ("a", "b\nc", "d"))]
)
def test_a_table_models_equations_give_its_predictions(activation, members, classes):
    model = random_table_model(activation, members, classes)
    (u, frame), text = table_rows(model, rows=6), tautnet.to_equations(model)
    found = [matching(evaluated(text, u=row.tolist()), r"y\d") for row in u]
    expected = model.predict_proba(frame) if classes else model.predict(frame)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
