import gc
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MPLBACKEND"] = "agg"
# With every library loaded, collecting as often as usual would take a twelfth of the suite's time.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    folder = Path(os.environ.get("TAUTNET_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}: set TAUTNET_DATA")
    return folder


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run a tautnet command in this process."""
    from tautnet.cli.main import main

    def command(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    return command
