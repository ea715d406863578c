"""FMUs in two importers that share no code: FMPy, and libcosim, which loads them by FMI Library."""

import subprocess
import sys
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

import tautnet
from tautnet.export.description import describe
from tautnet.export.feedthrough import feedthrough
from tautnet.networks.state_space import StateSpaceNetwork
from tautnet.trajectory.grid import Timing
from tests.export.test_observer import from_equations
from tests.exported import STRICT, pulses, random_table_model, table_rows
from tests.random_models import STEP, model_of, random_member, random_model

pytestmark = pytest.mark.filterwarnings("ignore:.*(extrapolates|unexplained)")
INPUTS, OUTPUTS = [0, 1], [2, 3]
NAMES = {"inputs": ("a \"b\" <c> & 'd'", "Δθ ω"), "outputs": ("x\ty\x01", "x y ")}


@contextmanager
def started(path, start=0.0):
    folder = fmpy.extract(path, path.with_suffix(""))
    fmu = fmpy.instantiate_fmu(str(folder), fmpy.read_model_description(path))
    initialize(fmu, start)
    yield fmu
    fmu.terminate()
    fmu.freeInstance()


def initialize(fmu, start=0.0):
    fmu.setupExperiment(startTime=start)
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()


def stepped(fmu, u, start=0.0, parts=(1.0,), outputs=OUTPUTS):
    """Set each row's inputs, read the outputs, and step by these parts of a sample."""
    found = []
    for k, row in enumerate(u):
        fmu.setReal(range(len(row)), list(row))
        found.append(fmu.getReal(outputs))
        for before, part in zip(np.cumsum([0, *parts]), parts, strict=False):
            fmu.doStep(start + (k + before) * STEP, part * STEP)
    return np.array(found)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """An FMU with dead time and awkward names, some inputs, and the model's outputs for them."""
    model = random_model("delayed", **NAMES)
    units = {NAMES["inputs"][1]: '°"<µ&', NAMES["outputs"][0]: "m"}
    model = replace(model, _signals=replace(model._signals, units=units))
    path = tmp_path_factory.mktemp("fmu") / "2 tanks.fmu"
    tautnet.to_fmu(model, path)
    return path, pulses(model, 40).u, lambda u: model.simulate(tautnet.Record(u=u, dt=STEP))


@pytest.mark.parametrize("kind", ["ensemble", "interpolated", "autonomous", "equations"])
def test_an_fmu_is_valid_and_repeats_the_free_run(run, kind, tmp_path):
    model = from_equations() if kind == "equations" else random_model(kind)
    path = tmp_path / "plant.fmu"
    model.save(tmp_path / "model.npz")
    assert run("export", tmp_path / "model.npz", "--to", "fmu", "-o", path).status == 0
    assert validate_fmu(str(path)) == []
    record, first = pulses(model), len(model.inputs)
    with started(path) as fmu:
        found = stepped(fmu, record.u, outputs=range(first, first + len(model.outputs)))
    np.testing.assert_allclose(found, model.simulate(record), rtol=0, atol=1e-8)


def test_a_table_model_is_a_block_without_states(tmp_path):
    model = random_table_model()
    tautnet.to_fmu(model, tmp_path / "map.fmu")
    assert validate_fmu(str(tmp_path / "map.fmu")) == []
    u, frame = table_rows(model)
    with started(tmp_path / "map.fmu") as fmu:
        np.testing.assert_allclose(stepped(fmu, u, outputs=[4, 5]), model.predict(frame))


def test_names_and_units_stay_text(plant):
    assert validate_fmu(str(plant[0])) == []
    variables = fmpy.read_model_description(plant[0]).modelVariables
    assert [one.name for one in variables] == [*NAMES["inputs"], "x y ", "x y _"]
    assert [one.unit for one in variables] == [None, '°"<µ&', "m", None]


@pytest.mark.parametrize("parts", [(0.3, 0.0, 0.7), (1 / 300,) * 300])
@pytest.mark.parametrize("start", [0.0, 1.7e9])
def test_short_steps_give_the_same_samples(plant, parts, start):
    path, u, simulate = plant
    with started(path, start) as fmu:
        np.testing.assert_allclose(stepped(fmu, u[:8], start, parts), simulate(u[:8]), atol=1e-8)


def test_steps_across_samples_hold_the_inputs_of_each_instant(plant):
    path, u, simulate = plant
    with started(path) as fmu:
        for k in range(10):
            fmu.setReal(INPUTS, list(u[k]))
            fmu.doStep(2.5 * k * STEP, 2.5 * STEP)
        found = fmu.getReal(OUTPUTS)
    sampled = u[np.minimum(np.arange(26) // 2.5, 9).astype(int)]
    np.testing.assert_allclose(found, simulate(sampled)[-1], atol=1e-8)


@pytest.mark.parametrize("parts", [(1.0,), (0.3, 0.7), (0.02,) * 50])
@pytest.mark.parametrize("clock", [1 - 5e-4, 1 + 5e-4])
def test_steps_at_a_clocks_nominal_rate_never_slip(plant, parts, clock):
    path, u, simulate = plant
    u = np.tile(u, (3, 1))
    with started(path) as fmu:
        found = stepped(fmu, u, parts=[clock * part for part in parts])
    np.testing.assert_allclose(found, simulate(u), atol=1e-8)


def test_a_missing_input_keeps_its_last_value(plant):
    path, u, simulate = plant
    gappy = u.copy()
    gappy[5:20, 0] = gappy[12, 1] = np.nan
    with started(path) as fmu, pytest.warns(tautnet.TautnetWarning, match="last value is held"):
        np.testing.assert_allclose(stepped(fmu, gappy), simulate(gappy), atol=1e-8)


@pytest.mark.parametrize(("delays", "direct"), [([0, 0], [0, 1]), ([3, 0], [1]), ([1, 2], [])])
def test_outputs_declare_the_inputs_that_reach_them_at_once(delays, direct, tmp_path):
    member = random_member(StateSpaceNetwork(2, 2, 2, output_hidden=2), delays=delays)
    tautnet.to_fmu(model_of([member], Timing("euler", STEP)), tmp_path / "plant.fmu")
    assert validate_fmu(str(tmp_path / "plant.fmu")) == []
    about = fmpy.read_model_description(tmp_path / "plant.fmu")
    for output in (*about.outputs, *about.initialUnknowns):
        assert [one.valueReference for one in output.dependencies] == direct


def test_a_zero_weight_is_no_feedthrough():
    member = random_member(network := StateSpaceNetwork(2, 2, 2))
    weights = member.weights.copy()
    network.output.layer(network.split(weights)[1]).linear[:, 2:4] = [[0, 1], [0, 0]]
    model = model_of([replace(member, weights=weights)], Timing("euler", STEP))
    assert feedthrough(describe(model)).tolist() == [[False, True], [False, False]]


def test_a_binary_is_filed_under_the_platform_that_it_is_for(run, tmp_path, monkeypatch):
    """The stand-in for a cross compiler writes the header of a 64-bit DLL."""
    (compiler := tmp_path / "cross cc.py").write_text(
        "import sys; header = b'MZ'.ljust(60) + bytes([64, 0, 0, 0]) + b'PE  d\\x86'\n"
        "open(sys.argv[sys.argv.index('-o') + 1], 'wb').write(header)"
    )
    monkeypatch.setenv("CC", f'"{sys.executable}" "{compiler}"')
    random_model("euler").save(tmp_path / "m.npz")

    def binaries(*flags):
        assert run("export", tmp_path / "m.npz", "--to", "fmu", "-o", path, *flags).status == 0
        with zipfile.ZipFile(path) as archive:
            return [name for name in archive.namelist() if name.startswith("binaries")]

    path, dll = tmp_path / "p.fmu", "binaries/win64/p.dll"
    assert binaries() == [dll]
    assert binaries("--platform", "win64,linux64") == [dll, "binaries/linux64/p.so"]


def test_a_platform_that_cannot_be_built_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(tautnet.InputError, match=r"no C compiler for win64.*\[fmu\]"):
        tautnet.to_fmu(random_model("euler"), tmp_path / "plant.fmu", platform="win64")
    assert not list(tmp_path.iterdir())


def test_instances_saved_states_and_resets_keep_apart(plant):
    path, u, simulate = plant
    with started(path) as fmu:
        other = fmpy.instantiate_fmu(fmu.unzipDirectory, fmpy.read_model_description(path))
        initialize(other)
        stepped(fmu, u[:15])
        saved = fmu.getFMUstate()
        stepped(fmu, -u, 15 * STEP)
        np.testing.assert_allclose(stepped(other, u), simulate(u), atol=1e-8)
        fmu.setFMUstate(saved)
        other.setFMUstate(other.deSerializeFMUstate(fmu.serializeFMUstate(saved)))
        fmu.freeFMUstate(saved)
        for one in (fmu, other):
            np.testing.assert_allclose(stepped(one, u[15:], 15 * STEP), simulate(u)[15:], atol=1e-8)
        other.freeInstance()
        fmu.reset()
        initialize(fmu)
        np.testing.assert_allclose(stepped(fmu, u), simulate(u), atol=1e-8)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda fmu: fmu.setReal([2], [1.0]), "Only inputs"),
        (lambda fmu: fmu.getReal([4]), "no such variable"),
        (lambda fmu: fmu.doStep(0.0, -1.0), "go forward"),
        (lambda fmu: fmu.deSerializeFMUstate(bytes(1000)), "no state of this model"),
        (lambda fmu: stepped(fmu, np.full((9, 2), 1e308)), "diverged"),
    ],
)
def test_misuse_is_an_error_with_a_reason(plant, misuse, message, capfd):
    with started(plant[0]) as fmu, pytest.raises(FMICallException):
        misuse(fmu)
    assert message in capfd.readouterr().out


def test_the_wrapper_agrees_with_the_standards_own_headers(plant, tmp_path):
    sources = Path(fmpy.extract(plant[0], tmp_path)) / "sources"
    for include in ([], ["-I", Path(fmpy.__file__).parent / "c-code"]):
        subprocess.run(["cc", *STRICT, *include, "-fsyntax-only", *sources.glob("*.c")], check=True)


@pytest.mark.parametrize(
    ("compiler", "cause"), [("no-such-cc", "no C compiler"), ("false", "failed")]
)
def test_without_a_compiler_it_holds_the_sources(compiler, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.warns(tautnet.TautnetWarning, match=f"{cause}.*fmpy compile"):
        tautnet.to_fmu(random_model("euler"), tmp_path / "plant.fmu")
    assert validate_fmu(str(tmp_path / "plant.fmu")) == []
    with zipfile.ZipFile(tmp_path / "plant.fmu") as archive:
        assert {name.split("/")[0] for name in archive.namelist()[1:]} == {"sources"}


def test_libcosim_runs_it_too(plant):
    from libcosimpy.CosimExecution import CosimExecution
    from libcosimpy.CosimManipulator import CosimManipulator
    from libcosimpy.CosimObserver import CosimObserver
    from libcosimpy.CosimSlave import CosimLocalSlave

    path, u, simulate = plant
    execution = CosimExecution.from_step_size(step_size=round(STEP * 1e9))
    slave = execution.add_local_slave(CosimLocalSlave(fmu_path=str(path), instance_name="plant"))
    watcher, setter = CosimObserver.create_last_value(), CosimManipulator.create_override()
    execution.add_observer(watcher)
    execution.add_manipulator(setter)
    for k, row in enumerate(u[:12]):
        setter.slave_real_values(slave, INPUTS, list(row))
        assert execution.step()
        # It reads after the step, while this row's inputs are still set.
        expected = simulate(np.vstack([u[: k + 1], row]))[-1]
        np.testing.assert_allclose(watcher.last_real_values(slave, OUTPUTS), expected, atol=1e-8)
