"""The exported C in float32 against float64, beside the model's own error on a test record.

python -m benchmarks.single_precision [--time-limit 120]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import tautnet
from benchmarks.common import data_folder, print_table
from tests.exported import call_c, compile_c, macro

RECORDS = {"cascaded_tanks": "test", "silverbox": "test_arrow_full"}


def runs(model, test, dtype):
    """The compiled free run, and the compiled observer's predictions."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, f"{dtype}.c")
        tautnet.to_c(model, source, dtype=dtype)
        library, header = compile_c(source), source.with_suffix(".h")
        u, y = test.u.astype(dtype), test.y.astype(dtype)
        x, z = (macro(header, f"{dtype.upper()}_{n}") for n in ("STATES", "OBSERVER_STATES"))
        return (
            call_c(library, f"{dtype}_step", f"{dtype}_init", x, 1, u),
            call_c(library, f"{dtype}_observe", f"{dtype}_observer_init", z, 1, u, y),
        )


def rows(time_limit):
    for name, part in RECORDS.items():
        train, test = (
            tautnet.read_record(data_folder() / "sysid" / f"{name}_{one}.csv", ["u"], ["y"])
            for one in ("train", part)
        )
        model = tautnet.fit(train, time_limit=time_limit).model
        score = model.score(test, 50, horizon=1)
        both = runs(model, test, "float64"), runs(model, test, "float32")
        errors = {"free run": score.rmse[0], "observer": score.k_step_rmse[0]}
        for (kind, own), exact, rounded in zip(errors.items(), *both, strict=True):
            difference = float(np.sqrt(np.mean((rounded - exact) ** 2)))
            yield [name, kind, float(own), difference, difference / float(own)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time-limit", type=float, default=120.0)
    header = ["Record", "Run", "Test error, V", "float32 less float64, V", "Ratio"]
    print_table(header, rows(parser.parse_args().time_limit))


if __name__ == "__main__":
    main()
