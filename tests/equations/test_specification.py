import copy
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tautnet import Equations, InputError
from tautnet.networks.physical import EquationNetwork

EXAMPLES = Path(__file__).parents[2] / "examples" / "equations"
BUILDING = tomllib.loads((EXAMPLES / "building.toml").read_text())
CELL = tomllib.loads((EXAMPLES / "cell.toml").read_text())
CHAIN = {f"d{k}": f"d{k + 1} + d{k + 1}" for k in range(400)}


def changed(path, value, content=BUILDING):
    content = table = copy.deepcopy(content)
    *parents, key = path.split(".") if isinstance(path, str) else path
    for parent in parents:
        table = table.setdefault(parent, {})
    table[key] = value
    return content


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (
            "states.Ti.rate",
            "P_heat / Ci",
            "states.Ti.rate = 'P_heat / Ci': unknown name 'P_heat'. Did you mean 'P_hea'?",
        ),
        (
            "define.flow",
            "(Tw - Ti) / RI",
            "define.flow = '(Tw - Ti) / RI': unknown name 'RI'. Did you mean 'Ri'?",
        ),
        (
            "define",
            {"flow": "2 * b", "b": "flow"},
            "define.flow = '2 * b': the definition is circular: flow -> b -> flow",
        ),
        ("states.Ti.inital", 3, "states.Ti: unknown key 'inital'. Did you mean 'initial'?"),
        ("parameter", {}, "unknown key 'parameter'. Did you mean 'parameters'?"),
        ("parameters.Ro.start", -1, "parameters.Ro: start = -1 is outside its bounds, 0 to inf"),
        ("parameters.Ro.max", 0, "min = 0 is not below max = 0"),
        ("parameters.Ro.start", "1", "parameters.Ro.start must be a finite number, not '1'"),
        ("parameters.lambda", 1, "'lambda' is a reserved word"),
        ("parameters.Ti", 1, "states: 'Ti' is already in parameters"),
        ("parameters.t", 1, "'t' is already the time"),
        ("inputs", ["Heater 1"], 'Write inputs = { name = "Heater 1" }'),
        ("states.Ti.next", "Ti", "states.Ti needs either a rate or a next"),
        ("states.Ti", {"next": "Ti"}, "either all have a rate or all have a next"),
        ("states.Ti.initial", "flow", "on parameters and inputs only, not on 'Ti', 'Tw'"),
        ("states.Tw.noise", "sigw * P_hea", "may depend on parameters only, not on 'P_hea'"),
        ("outputs.T_int.noise", "sigv * P_hea", "process noise needs outputs with a normal noise"),
        ("outputs.T_int.distribution", "poisson", "counts have a noise of their own"),
        ("outputs.T_int.scale", "log10", "outputs.T_int.scale must be one of linear, log"),
        ("report.heat", "Ci * Ti", "may depend on parameters only, not on 'Ti'"),
        ("parameters.Ro.each", "yes", "parameters.Ro.each must be true or false"),
        ("time.unit", "fortnight", "time.unit must be s, min, h or day"),
        ("time.start", "zero", 'time.start must be a number or "first"'),
        ("states.Ti.rate", "delay(Tw, 3)", "delay takes an input, and then a time"),
        ("states.Ti.rate", "delay(P_hea, Tw)", "delay takes an input, and then a time"),
        ("states.Ti.rate", "atan(Ti, 1)", "atan takes 1 argument(s), not 2"),
        ("states.Ti.rate", "sqr(Ti)", "unknown function 'sqr'. Did you mean 'sqrt'?"),
        ("states.Ti.rate", "Ti ^ 2", "write a power as **"),
        ("states.Ti.rate", "where(Ti, 1)", "where takes 3 argument(s), not 2"),
        ("states.Ti.rate", "Ti # heat\n + 1", "a comment belongs outside the quotes"),
        ("states.Ti.rate", "(Ti", "states.Ti.rate = '(Ti': it is no expression"),
        ("states.Ti.rate", "1e999", "too large"),
        ("states.Ti.rate", "-" * 3000 + "Ti", "more than 100 operations deep"),
        ("states.Ti.rate", "Ti+" * 2000 + "1", "longer than 4000 characters"),
        ("define", CHAIN | {"flow": "d0", "d400": "1"}, "operations deep"),
        ("networks.loss", {"hidden": 3}, "networks.loss: no state or output calls it"),
        ("outputs", {}, "there are no outputs"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_key_expression_and_cause(path, value, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Equations(changed(path, value))


@pytest.mark.parametrize(
    "text",
    ["__import__('os').mkdir('ran')", "open('ran', 'w')", "Ti.real", "[Ti][0]", "(lambda: 1)()",
     "f'{Ti}'", "(a := 1)", "Ti if Tw else 1", "exp(x=Ti)", "max(*Ti, 1)", "1j", "True", "Ti % 2"],
)  # fmt: skip
def test_python_beyond_arithmetic_is_refused_and_not_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"states\.Ti\.rate.*not allowed"):
        Equations(changed("states.Ti.rate", text))
    assert not list(tmp_path.iterdir())


def test_a_file_is_named_in_its_mistakes(tmp_path):
    path = tmp_path / "plant.toml"
    with pytest.raises(InputError, match=r"plant\.toml: cannot read it"):
        Equations.read(path)
    cases = {b"[states": "not TOML", b"\xff": "not TOML", b"#" * 100_001: "100,000 bytes"}
    for content, cause in (cases | {b"a=" + b"[" * 9000: "not TOML", b"": "no outputs"}).items():
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"plant\.toml: .*{cause}"):
            Equations.read(path)


def test_columns_may_have_any_name_and_parameters_a_greek_one():
    equations = Equations(
        {
            "inputs": {"power": "Heater 1 [W]"},
            "parameters": {"\N{MICRO SIGN}": {"start": 1}},
            "states": {"T": {"rate": "power - \N{MICRO SIGN} * T"}},
            "outputs": {"T": {"value": "T"}, "T.2 [°C]": {"value": "2 * T"}},
        }
    )
    assert (equations.inputs, equations.outputs) == (("Heater 1 [W]",), ("T", "T.2 [°C]"))


def builds_or_is_refused(content):
    """Anything but an ``InputError`` escapes, and fails the test."""
    try:
        equations = Equations(content)
    except InputError as error:
        return bool(str(error))
    return all(map(len, EquationNetwork.of(equations._parts).tapes))


TOKENS = (
    "I i1 R0 ocv growth t min where exp ( ( ) ) , + - * / ** < <= == . 1 2.5 1e400 ' [ ] : if \\ \0"
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.just(10**400),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


def paths(table, above=()):
    for key, value in table.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from paths(value, (*above, key))


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(TOKENS.split(" ")), max_size=9).map(" ".join) | st.text(max_size=12)
)
def test_fuzzed_expressions(text):
    assert builds_or_is_refused(changed("states.i1.rate", text, CELL))


@settings(max_examples=200)
@given(st.sampled_from(list(paths(CELL))), VALUES)
def test_fuzzed_files(path, value):
    assert builds_or_is_refused(changed(path, value, CELL))
