"""The kernel cache, in a copy of the package that holds only two tiny kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tautnet

INNER = """
from tautnet.compiled import inlined

@inlined
def factor():
    return {}
"""
OUTER = """
from tautnet.compiled import kernel
from tautnet.between import factor

@kernel
def scaled(x):
    return factor() * x
"""
PROGRAM = """
from tautnet.outer import scaled
print(scaled(1.0), "cached" if scaled.stats.cache_hits else "compiled")
"""
# Room for the index of a kernel, but not for its code.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"


@pytest.fixture
def package(tmp_path):
    source, copy = Path(tautnet.__file__).parent, tmp_path / "tautnet"
    shutil.copytree(source / "compiled", copy / "compiled", ignore=shutil.ignore_patterns("*.nb?"))
    shutil.copy(source / "errors.py", copy)
    (copy / "__init__.py").touch()
    (copy / "inner.py").write_text(INNER.format(2.0))
    (copy / "between.py").write_text("from tautnet.inner import factor\n")
    (copy / "outer.py").write_text(OUTER)
    return copy


def result(package, setup="", **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    environment |= {"PYTHONPATH": str(package.parent), "HOME": str(package / "outer.py")}
    environment |= variables
    command = [sys.executable, "-B", "-c", setup + PROGRAM]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_a_change_to_an_inlined_kernel_shows_with_the_old_cache_in_place(package):
    assert [result(package), result(package)] == ["2.0 compiled", "2.0 cached"]
    (package / "inner.py").write_text(INNER.format(3.0))
    assert result(package) == "3.0 compiled"


def test_machines_with_other_lanes_share_a_cache(package):
    (package / "inner.py").write_text(
        "from tautnet.compiled.width import LANES" + INNER.format("LANES")
    )
    found = [result(package, TAUTNET_LANES=lanes) for lanes in "484"]
    assert found == ["4.0 compiled", "8.0 compiled", "4.0 cached"]


def test_a_truncated_cache_costs_one_compile(package):
    result(package)
    for suffix in ("nbi", "nbc"):
        (file,) = package.glob(f"__pycache__/outer.*.{suffix}")
        os.truncate(file, file.stat().st_size // 2)
        assert result(package) == "2.0 compiled"
    assert result(package) == "2.0 cached"


def test_an_unwritable_cache_costs_a_compile(package):
    """Files stand where the cache and the home would go, which stops even the superuser."""
    (package / "__pycache__").touch()
    assert result(package) == "2.0 compiled"


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limit on file size")
def test_a_full_disk_during_an_upgrade_does_not_bring_the_old_code_back(package):
    result(package)
    (package / "inner.py").write_text(INNER.format(3.0))
    assert [result(package, FULL_DISK), result(package)] == ["3.0 compiled", "3.0 compiled"]
