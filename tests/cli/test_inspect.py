import gzip
import json

import pytest

from tautnet.cli.options import split_names


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.txt"
    path.write_text("Rig 7\nt [ms];force (N);state\n0;1,5;on\n10;-200;\n20;2,5;off\n")
    return path


def test_json(run, log):
    done = run("inspect", log, "--json", "--missing", "-200")
    summary = json.loads(done.out)
    assert (done.status, done.err, summary["rows"]) == (0, "", 3)
    assert [list(column.values()) for column in summary["columns"]] == [
        ["t", "ms", "number", 0, 0, 20, 10],
        ["force", "N", "number", 1, 1.5, 2.5, 2],
        ["state", "", "text", 1, None, None, None],
    ]
    assert list(summary["columns"][0]) == ["name", "unit", "kind", "missing", "min", "max", "mean"]
    assert summary["time"] == {"name": "t", "unit": "s", "step": 0.01, "span": 0.02}


def test_text_says_how_the_file_was_read(run, log):
    lines = run("inspect", log).out.splitlines()
    assert {"separator: semicolon", "decimal: comma", "header line: 2"} <= set(lines)
    assert lines[-2].split()[:6] == ["force", "N", "number", "0", "-200", "2.5"]


def test_faults_are_shown_but_ambiguity_is_refused(run, log):
    log.write_text("t;u\n0;1\n2;oops\n1;3\n")
    done = run("inspect", log)
    assert done.status == 0
    assert "time goes back" in done.err
    assert "in 'u', 'oops' (1)" in done.err
    log.write_text("t;u\n0;1,234\n1;5\n")
    done = run("inspect", log)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert run("inspect", log, "--decimal", "comma").status == 0


def test_names_are_split_at_commas_outside_brackets_and_quotes():
    assert split_names('u1, V(a,b),"x, left",') == ("u1", "V(a,b)", "x, left")
    assert split_names('"5"" pipe, left",u,3" pipe') == ('5" pipe, left', "u", '3" pipe')
    assert split_names(None) == ()


def test_a_compressed_long_file_shows_its_series(run, tmp_path):
    rows = "".join(f"{name},{t},{t * t}\n" for name in ("fan", "air") for t in range(4))
    (tmp_path / "log.gz").write_bytes(gzip.compress(f"tag,t,value\n{rows}".encode()))
    lines = run("inspect", tmp_path / "log.gz").out.splitlines()
    assert {"4 rows, 2 columns", "series in: tag"} <= set(lines)
    assert [line.split()[0] for line in lines[-2:]] == ["fan", "air"]
