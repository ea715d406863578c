import ast
import ctypes
import re
import subprocess

import numpy as np
import pytest

import tautnet
from tests.exported import AWKWARD, STRICT, compile_c, random_table_model, table_rows
from tests.random_models import random_model


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("my plant-v1.2", "my_plant_v1_2"),
        ("2dof", "model_2dof"),
        ("débit", "debit"),
        ("温度", "model"),
    ],
)
def test_any_file_name_gives_an_identifier(stem, name, tmp_path):
    tautnet.to_c(random_model("euler"), tmp_path / f"{stem}.c")
    x = np.zeros(5)
    getattr(compile_c(tmp_path / f"{stem}.c"), f"{name}_init")(ctypes.c_void_p(x.ctypes.data))
    np.testing.assert_array_equal(x[:3], tautnet.initial_state(random_model("euler")))
    assert f"#define {name.upper()}_STATES 5" in (tmp_path / f"{stem}.h").read_text()


@pytest.mark.parametrize("name", ["model.h", "model", 'a"b.c', "a\nb.c"])
def test_an_unusable_path_is_refused_and_nothing_is_written(name, tmp_path):
    with pytest.raises(tautnet.InputError):
        tautnet.to_c(random_model("euler"), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_header_that_cannot_be_written_leaves_the_old_source(tmp_path):
    (tmp_path / "plant.c").write_text("old")
    (tmp_path / "plant.h").mkdir()
    with pytest.raises(tautnet.InputError, match=r"plant\.h"):
        tautnet.to_c(random_model("euler"), tmp_path / "plant.c", force=True)
    assert (tmp_path / "plant.c").read_text() == "old"


def test_the_header_quotes_every_name_in_a_comment(tmp_path):
    tautnet.to_c(random_model("euler", **AWKWARD), tmp_path / "plant.c")
    header = (tmp_path / "plant.h").read_text(encoding="utf-8")
    quoted = re.findall(r"^// [uy]\[\d\]  (.*?)(?: in '\w+')?$", header, flags=re.M)
    assert tuple(map(ast.literal_eval, quoted)) == AWKWARD["inputs"] + AWKWARD["outputs"]
    assert "débit" in header


def test_the_object_needs_only_the_maths_library_and_has_no_mutable_data(tmp_path):
    tautnet.to_c(random_model("ensemble"), tmp_path / "plant.c")
    subprocess.run(
        ["cc", *STRICT, "-fno-stack-protector", "-c", "plant.c"], cwd=tmp_path, check=True
    )
    listing = subprocess.check_output(["nm", "-P", tmp_path / "plant.o"], text=True)
    kinds = {name.lstrip("_"): kind for name, kind, *_ in map(str.split, listing.splitlines())}
    assert {name for name, kind in kinds.items() if kind == "U"} == {"tanh"}
    assert {name for name, kind in kinds.items() if kind == "T"} == {"plant_init", "plant_step"}
    assert not set(kinds.values()) & set("bBdDC")


def test_two_models_link_into_one_program(tmp_path):
    table = random_table_model()
    tautnet.to_c(random_model("autonomous"), tmp_path / "rate.c")
    tautnet.to_c(table, tmp_path / "table.c")
    u, frame = table_rows(table, rows=1)
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "rate.h"
        #include "table.h"
        int main(void) {{
            double x[RATE_STATES], y[2], u[] = {{{", ".join(map(repr, u[0].tolist()))}}};
            rate_init(x);
            rate_step(x, NULL, y);
            printf("%.17g ", y[0]);
            table_predict(u, y);
            printf("%.17g", y[0]);
        }}
    """)
    subprocess.run(["cc", *STRICT, "main.c", "rate.c", "table.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    expected = random_model("autonomous").simulate(duration=0.1)[0, 0], table.predict(frame)[0, 0]
    np.testing.assert_allclose(np.array(printed, float), expected, atol=1e-12)
