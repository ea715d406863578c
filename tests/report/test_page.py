from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import tautnet
from tautnet.optimize.status import iteration_limit
from tests.exported import AWKWARD, measured, random_table_model, table_rows
from tests.random_models import STEP, random_model, with_noise


class Page(HTMLParser):
    """What a browser would make of some HTML: tags, links, and text inside and outside charts."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text, self.drawn, self._in_chart = set(), [], [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._in_chart |= tag == "svg"
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_endtag(self, tag):
        self._in_chart &= tag != "svg"

    def handle_data(self, data):
        (self.drawn if self._in_chart else self.text).append(data)


@pytest.fixture
def report(tmp_path):
    def written(model, data, **options):
        tautnet.write_report(model, data, tmp_path / "report.html", **options)
        html = (tmp_path / "report.html").read_text(encoding="utf-8")
        page = Page(html)
        assert all(link.startswith(("#", "data:")) for link in page.links)
        assert "://" not in html
        assert not page.tags & {"script", "b", "link", "iframe"}
        assert len(html) < 1_500_000
        return page

    return written


def test_a_long_record_with_awkward_names(report):
    model = random_model("ensemble", **AWKWARD)
    record = measured(model, 12_000)
    page = report(model, record, title="<b>plant</b>")
    for name in ("<b>plant</b>", *AWKWARD["inputs"], AWKWARD["outputs"][0], "_two lines {0} %s"):
        assert name in "".join(page.text)
    assert f"with {AWKWARD['inputs'][1]}" in page.drawn
    assert "<script>alert(1)</script>" in "".join(page.drawn)
    assert f"{model.score(record).rmse[1]:.4g}" in page.text
    assert f"{model.baseline.score(record).rmse[1]:.4g}" in page.text
    assert {
        "Inputs",
        "Step responses",
        "Residuals",
        "Poles",
        "Static gains",
        "Frequency response: gain",
        "Training history",
    } < set(page.text)


def test_the_page_opens_with_the_verdict_and_the_warnings_of_training(report, tmp_path):
    u, name = np.sin(np.arange(300) / 5), "<b>valve</b>"
    record = tautnet.Record(u=u, y=np.roll(u, 1) + 0.01 * np.cos(u * 99), dt=1, inputs=[name])
    with pytest.warns(tautnet.TautnetWarning, match="one frequency"):
        tautnet.fit(record, tautnet.StateSpace(1, 0), jobs=1).model.save(tmp_path / "model.npz")
    model = tautnet.load(tmp_path / "model.npz")
    text = [line for line in report(model, None).text if line.strip()]
    first = text.index(model.verdict)
    assert text[first - 1] == "Model report"
    assert text[first + 1].startswith(f"In training: the input '{name}' is")


def test_forecasts_are_scored_by_horizon_even_where_the_free_run_diverges(report):
    model = with_noise(random_model("linear"), diffusion=1.0)
    record, member = measured(model, 400), model._members[0]
    unstable = replace(model, _members=(replace(member, weights=-2 * member.weights),))
    with pytest.warns(tautnet.TautnetWarning, match="diverged"):
        page = report(unstable, record)
    score = unstable.score(record, horizon=3)
    assert {f"{score.k_step_rmse[1]:.4g}", f"{score.last_value_rmse[1]:.4g}"} < set(page.text)
    assert {"Forecast", "Error by horizon"} < set(page.text)


def test_what_is_wrong_with_the_record_is_shown_as_text(report):
    model = random_model("euler", inputs=("<b>a</b>", "b"))
    u = np.random.default_rng(0).normal(size=(300, 2))
    assert "Findings" not in report(model, tautnet.Record(u=u, dt=STEP)).text
    tied = report(model, tautnet.Record(u=u[:, [0, 0]], dt=STEP))
    assert any("is tied to" in text and "<b>a</b>" in text for text in tied.text)


def test_a_diverging_run_is_reported_and_not_refused(report):
    model = random_model("linear")
    record, member = measured(model, 2000), model._members[0]
    unstable = replace(model, _members=(replace(member, weights=-10 * member.weights),))
    with pytest.warns(tautnet.TautnetWarning, match="diverged"):
        page = report(unstable, record)
    assert "Warning: the free run diverged" in "".join(page.text)
    assert "inf" in page.text
    assert "Residuals" not in page.text
    assert any("unstable" in text for text in page.text)


def test_gaps_in_the_outputs_and_a_record_of_three_samples(report):
    model = random_model("euler")
    y = np.array([[0.1, np.nan], [np.nan, np.nan], [0.2, 3.0]])
    record = tautnet.Record(u=np.ones((3, 2)), y=y, dt=STEP)
    assert f"{model.score(record).rmse[1]:.4g}" in report(model, record).text


def test_an_output_that_was_not_measured_is_pointed_out(report):
    model = random_model("autonomous")
    record = tautnet.Record(y=measured(model).y * [1, np.nan], dt=STEP)
    with pytest.warns(tautnet.TautnetWarning, match="nothing is scored"):
        assert "Simulation" in report(model, record).text


def test_an_oscillator(report):
    model = random_model("autonomous", outputs=("hip", "knee"))
    model = replace(model, _period=2.0, _floquet_multipliers=np.array([1, 0.25, 0.01j]))
    page = report(model, measured(model))
    assert {"Phase plot", "Floquet multipliers"} < set(page.text)
    assert "size 0.25:" in "".join(page.text)


def test_a_classifier_with_awkward_classes(report):
    classes = ("<b>é</b>", "$x_$", '"*/')
    model = random_table_model(classes=classes)
    _, frame = table_rows(model)
    page = report(model, frame.assign(target=model.predict(frame)))
    assert set(classes) < set(page.drawn) & set(page.text)
    assert "Accuracy 100.0%" in "".join(page.text)


def test_a_fitted_estimator_with_many_rows(report):
    x = np.random.default_rng(0).normal(size=(50_000, 2))
    y = x[:, 0] * x[:, 1]
    regressor = tautnet.MLPRegressor((3,), max_iter=5, random_state=0).fit(x[:60], y[:60])
    error = np.sqrt(np.mean((regressor.predict(x) - y) ** 2))
    assert f"{error:.4g}" in report(regressor, (x, y)).text


def test_a_notebook_shows_a_fits_errors_and_status():
    fit = tautnet.Fit(random_model("euler", **AWKWARD), iteration_limit(7), [], np.array([0.25, 3]))
    page = Page(fit._repr_html_())
    assert {AWKWARD["outputs"][0], "Pa", "0.25", str(fit.status)} < set(page.text)
    assert not page.tags & {"script", "b"}
