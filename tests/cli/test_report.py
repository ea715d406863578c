import pytest

from tautnet.data.writing import write_csv
from tests.exported import measured, random_table_model, table_rows
from tests.random_models import random_model


def test_the_report_scores_as_the_model_does(run, tmp_path):
    model = random_model("euler")
    model.save(tmp_path / "model.npz")
    record = measured(model)
    signals = zip(("u1", "u2", "y1", "y2"), [*record.u.T, *record.y.T], strict=True)
    write_csv(tmp_path / "test.csv", [("t", record.t), *signals])
    files = tmp_path / "model.npz", tmp_path / "test.csv"
    assert run("report", *files, "--warmup", 7, "-o", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"<td>{model.score(record, 7).rmse[0]:.4g}</td>" in page


@pytest.mark.parametrize(
    ("flags", "cause"), [((), "'target'"), (("--warmup", 5), "takes no warm-up")]
)
def test_bad_input_leaves_the_old_page(run, tmp_path, flags, cause):
    model = random_table_model()
    model.save(tmp_path / "model.npz")
    table_rows(model)[1].to_csv(tmp_path / "rows.csv", index=False)
    page = tmp_path / "page.html"
    page.write_text("old")
    finished = run(
        "report", tmp_path / "model.npz", tmp_path / "rows.csv", *flags, "-o", page, "--force"
    )
    assert (finished.status, page.read_text()) == (2, "old")
    assert cause in finished.err
