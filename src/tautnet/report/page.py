"""The report: one HTML page with its charts inside, no script and nothing to fetch."""

import io
import math
import re
import warnings
from collections.abc import Iterable
from html import escape
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from tautnet import __version__
from tautnet.data.writing import FilePath, atomic_output, check_output
from tautnet.errors import TautnetWarning
from tautnet.report.drawing import lay_out
from tautnet.report.plots import study_of
from tautnet.report.recurrent import RecurrentStudy
from tautnet.report.study import Chart, Figures, printable

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }}
main {{ display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 0 1.5rem; }}
section {{ break-inside: avoid; display: flex; flex-direction: column; }}
.wide {{ grid-column: 1 / -1; }}
h1 {{ font-size: 1.6rem; }}
h2 {{ font-size: 1.1rem; margin: 1.8rem 0 0.1rem; }}
section p, footer, dt {{ color: #5a5a5a; }}
section p {{ margin: 0 0 0.5rem; font-size: 0.9rem; }}
dl {{ display: grid; grid-template-columns: max-content 1fr; gap: 0.2rem 1.2rem; }}
dd {{ margin: 0; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; align-self: start; }}
th, td {{ padding: 0.25rem 0 0.25rem 1.5rem; text-align: right; border-bottom: 1px solid #ddd;
         overflow-wrap: normal; }}
th:first-child, td:first-child {{ padding-left: 0; text-align: left; }}
svg {{ width: 100%; height: auto; margin-top: auto; }}
.warning {{ background: #fff4dc; border-left: 4px solid #e69f00; padding: 0.4rem 0.8rem; }}
.verdict {{ font-size: 1.05rem; border-left: 4px solid #0072b2; padding: 0.4rem 0.8rem; }}
footer {{ margin-top: 2rem; font-size: 0.85rem; }}
@media (max-width: 44rem) {{ main {{ display: block; }} section {{ overflow-x: auto; }} }}
</style>
</head>
<body>
<h1>{title}</h1>
{verdict}
{warnings}
<dl>{facts}</dl>
<main>
{sections}
</main>
<footer>Made by tautnet {version}.</footer>
</body>
</html>
"""

# Text stays text, and a fixed salt gives the same page for the same model.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "tautnet", "font.size": 9.5}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def write_report(
    model: Any, data: Any, path: FilePath, *, warmup: int | None = None, title: str = "Model report"
) -> None:
    """Write a self-contained HTML page of a model's scores and charts.

    Args:
        model: Any model, a ``Fit`` or a fitted estimator.
        data: As in ``plot``. With None, the page shows only what needs no data.
        path: The file to write.
        warmup: As in ``plot``.
        title: The page's heading.
    """
    check_output(path)
    with warnings.catch_warnings(record=True) as caught, style.context(["default", _SVG]):
        warnings.simplefilter("always", TautnetWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        study = study_of(model, data, warmup)
        tables = [_table(figures) for figures in study.figures()]
        charts = [_chart(make()) for make in study.charts().values()]
        facts = study.facts()
    once = {str(warning.message): warning.category for warning in caught}
    for message, category in once.items():
        warnings.warn(message, category, stacklevel=2)
    own = study.model if isinstance(study, RecurrentStudy) else None
    verdict, told = (own.verdict, [f"In training: {m}" for m in own.warnings]) if own else ("", [])
    told += [f"Warning: {message}" for message, kind in once.items() if kind is TautnetWarning]
    page = _PAGE.format(
        title=_text(title),
        facts="".join(f"<dt>{name}</dt><dd>{_text(fact)}</dd>" for name, fact in facts.items()),
        verdict=f'<p class="verdict">{_text(verdict)}</p>' if verdict else "",
        warnings="\n".join(f'<p class="warning">{_text(message)}.</p>' for message in told),
        sections="\n".join([*tables, *charts]),
        version=__version__,
    )
    with atomic_output(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _text(text: str) -> str:
    return escape(printable(text))


def _section(title: str, caption: str, content: str, wide: bool) -> str:
    opening = '<section class="wide">' if wide else "<section>"
    return f"{opening}<h2>{_text(title)}</h2><p>{_text(caption)}</p>\n{content}</section>"


def _table(figures: Figures) -> str:
    rows = [_row("th", figures.header), *(_row("td", row) for row in figures.rows)]
    return _section(figures.title, figures.caption, f"<table>{''.join(rows)}</table>", wide=True)


def _row(tag: str, cells: Iterable[str | float]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_cell(cell)}</{tag}>' for cell in cells)}</tr>\n"


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return _text(value)
    return "n/a" if math.isnan(value) else f"{value:.4g}"


def _chart(chart: Chart) -> str:
    figure, stream = Figure(), io.StringIO()
    for panel, axes in zip(chart.panels, lay_out(figure, chart), strict=True):
        panel(axes)
    figure.savefig(stream, format="svg", metadata=_NO_METADATA)
    # Inside HTML the image needs no XML prologue, namespaces or fixed size.
    opening = f'<svg role="img" aria-label="{_text(chart.title)}" \\1>'
    image = re.sub(
        r'\A.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', opening, stream.getvalue(), flags=re.S
    )
    return _section(chart.title, chart.caption, image, chart.wide or len(chart.panels) > 1)
