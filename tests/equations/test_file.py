"""Equations files as people save and type them."""

import numpy as np
import pytest

from tautnet import Equations, InputError, Record, fit

TEXT = """# in °C
inputs = ["u"]
[parameters]
k = { start = 0.5, min = 0 }
[states.x]
rate = "k * (u - x)"
[outputs.y]
value = "x"
"""


def read(tmp_path, content):
    (tmp_path / "p.toml").write_bytes(content)
    return Equations.read(tmp_path / "p.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, ending):
    saved = read(tmp_path, TEXT.replace("\n", ending).encode(encoding))
    assert saved._parts == read(tmp_path, TEXT.encode())._parts


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"x"', "\N{LEFT DOUBLE QUOTATION MARK}x\N{RIGHT DOUBLE QUOTATION MARK}", "8.*straight"),
        ('"x"', "x", "8.*in quotes"),
        ('"k * (u - x)"', "-k * x", "6.*in quotes"),
        ("k =", "k =\N{NO-BREAK SPACE}", "4.*plain spaces"),
        ("0.5", ".5", "4.*both sides"),
        ("0.5", "0,5", "4.*with a point"),
        ("min = 0", "min = \N{MINUS SIGN}1", "4.*plain -"),
        ("(u - x)", "(v - x)", "6: states.x.rate.*unknown name 'v'"),
        ("value", "valeu", "8: outputs.y: unknown key 'valeu'"),
        ("min = 0", "min = 1", "4: parameters.k: start"),
        ("[parameters]", "[parameter]", "3: the equations: unknown key"),
    ],
)
def test_a_slip_gets_its_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"p\.toml: line {message}"):
        read(tmp_path, TEXT.replace(old, new).encode())


def test_pi_log10_and_atan_are_numpys_and_a_minus_may_come_from_a_pdf():
    t = np.linspace(0, 1, 41)
    z = 1e4 * (t - 0.4) ** 5
    value = "a * atan(1e4 * (t \N{MINUS SIGN} 0.4)**5) + pi * log10(1 + t)"
    content = {"parameters": {"a": {"start": 1}}, "outputs": {"y": {"value": value}}}
    record = Record(t, y=2 * np.arctan(z) + np.pi * np.log10(1 + t))
    assert fit(record, Equations(content)).model.simulate(record, 0) == pytest.approx(
        record.y, 1e-9
    )


def test_a_file_may_use_the_newer_names_for_its_own_things():
    own = {"pi": 3, "delay": {"start": 1}, "log10": 2}
    equations = Equations({"parameters": own, "outputs": {"y": {"value": "delay * pi * log10"}}})
    with pytest.warns(UserWarning, match="unexplained"):
        found = fit(Record(y=np.resize([11.0, 13.0], 20), dt=1), equations)
    assert found.parameters["delay"].value == pytest.approx(2)
