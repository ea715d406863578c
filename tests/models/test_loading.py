"""Model files: every release opens format 1, and a bad file is named for what it is."""

import io
import json
import pickle
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tautnet
from tautnet import InputError
from tautnet.models import archive

# Written by version 0.1.0. Never write them again: they stand for users' saved models.
FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"
USES = {
    "state_space": ("simulate", FIXTURES / "record.csv", "--warmup", 0),
    "ctrnn": ("simulate", FIXTURES / "record.csv", "--warmup", 0),
    "ensemble": ("simulate", FIXTURES / "record.csv", "--warmup", 0, "--band"),
    "oscillator": ("simulate", "--duration", 4),
    "regressor": ("predict", FIXTURES / "table.csv", "--std"),
    "classifier": ("predict", FIXTURES / "table.csv", "--probabilities"),
}
MODELS = st.sampled_from([FIXTURES / f"{name}.npz" for name in USES])


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.npz"


def rewrite(source, path, envelope=None, **members):
    """Copy a model with some changes, under valid checksums."""
    with np.load(source) as arrays:
        header = {"header": json.dumps(envelope).encode()} if envelope else {}
        np.savez(path, **(dict(arrays) | header | members))
    return path


def envelope_of(path):
    with np.load(path) as arrays:
        return json.loads(arrays["header"].item())


@pytest.mark.parametrize("name", USES)
def test_format_1_gives_its_recorded_outputs(run, tmp_path, name):
    command, *arguments = USES[name]
    done = run(command, FIXTURES / f"{name}.npz", *arguments, "-o", tmp_path / "out.csv")
    assert done.status == 0, done.err
    found, expected = map(pd.read_csv, (tmp_path / "out.csv", FIXTURES / f"{name}.csv"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", USES)
def test_the_same_model_gives_the_same_bytes_at_the_exact_path(tmp_path, name):
    tautnet.load(FIXTURES / f"{name}.npz").save(tmp_path / "first")
    tautnet.load(tmp_path / "first").save(tmp_path / "second.model")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second.model").read_bytes()
    assert {m.date_time[0] for m in zipfile.ZipFile(tmp_path / "first").infolist()} == {1980}


@pytest.mark.parametrize("change", [{"version": 4}, {"kind": "spline"}])
def test_a_newer_file_is_named(scratch, change):
    source = FIXTURES / "ctrnn.npz"
    with pytest.raises(InputError, match="newer version"):
        tautnet.load(rewrite(source, scratch, envelope_of(source) | change))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text("t,u\n0,1\n"),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(pickle.dumps({})),
        lambda path: np.savez(path, weights=np.ones(3)),
        lambda path: np.savez(path, header=b'{"format": "other"}'),
    ],
)
def test_a_foreign_file_is_named(scratch, write):
    write(scratch)
    with pytest.raises(InputError, match="not a tautnet model"):
        tautnet.load(scratch)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        tautnet.load(tmp_path / "absent")


def test_a_model_is_not_read_as_samples():
    with pytest.raises(InputError, match="it is a tautnet model"):
        tautnet.read_record(FIXTURES / "ctrnn.npz")


@pytest.mark.parametrize("member", ["header", "weights"])
def test_a_pickle_inside_never_runs(scratch, tmp_path, member):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    rewrite(FIXTURES / "regressor.npz", scratch, **{member: np.array([Marker()])})
    with pytest.raises(InputError, match="damaged"):
        tautnet.load(scratch)
    assert not (tmp_path / "ran").exists()


def test_an_array_may_not_claim_more_than_it_holds(scratch):
    claim = io.BytesIO()
    about = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(claim, about)
    with zipfile.ZipFile(scratch, "w") as file:
        file.writestr("header.npy", claim.getvalue())
    with pytest.raises(InputError, match="damaged"):
        tautnet.load(scratch)


@given(MODELS, st.floats(0.02, 0.999))
def test_a_file_cut_short_is_damaged(scratch, source, share):
    content = source.read_bytes()
    scratch.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="is a damaged model file"):
        tautnet.load(scratch)


@settings(max_examples=300)
@given(MODELS, st.randoms(use_true_random=False), st.integers(1, 255))
def test_a_changed_byte_is_caught_or_changes_nothing(scratch, source, random, bits):
    content = bytearray(source.read_bytes())
    content[random.randrange(len(content))] ^= bits
    scratch.write_bytes(content)
    try:
        found = archive.read(scratch)
    except InputError:
        return
    np.testing.assert_equal(found, archive.read(source))


def places(node):
    """Every (container, key) in a JSON value."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


NONSENSE = st.sampled_from([None, -1, 0, 7, 10**12, 0.5, np.nan, "", "x", True, [], [1], {}])


@settings(max_examples=300)
@given(MODELS, st.data())
def test_nonsense_is_refused_or_gives_a_model_that_runs(scratch, source, data):
    envelope, arrays = envelope_of(source), {}
    if data.draw(st.booleans()):
        holders = list(places(envelope))
        holder, key = holders[data.draw(st.integers(0, len(holders) - 1))]
        holder[key] = data.draw(NONSENSE)
    else:
        shape = data.draw(st.lists(st.integers(0, 3), max_size=3))
        name = data.draw(st.sampled_from(envelope["arrays"]))
        arrays[name] = np.full(shape, data.draw(st.sampled_from([0, -1.0, np.nan, "x"])))
    record = tautnet.read_record(FIXTURES / "record.csv", "force")[:10]
    try:
        with warnings.catch_warnings(action="ignore", category=tautnet.TautnetWarning):
            model = tautnet.load(rewrite(source, scratch, envelope, **arrays))
            if hasattr(model, "predict"):
                assert len(model.predict(FIXTURES / "table.csv")) == 60
            else:
                assert np.isfinite(model.simulate(record)).all()
    except (InputError, tautnet.TrainingError):
        return
