"""``tautnet score`` for a table model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tautnet.cli.console import print_json, print_table
from tautnet.models.table import TableModel
from tautnet.models.table_scores import compare
from tautnet.readers.options import ReadOptions
from tautnet.readers.reading import read_table_for


def score_tables(
    models: Mapping[str, TableModel], file: Path, reading: ReadOptions, as_json: bool, several: bool
) -> None:
    """Print how well each model predicts the file's targets."""
    each = {}
    for path, model in models.items():
        table = read_table_for(file, reading, model.reading, model.inputs + model.targets)
        each[path] = compare(model, table).scores
    if as_json:
        listed = [{"model": path} | scores for path, scores in each.items()]
        print_json({"models": listed} if several else each[path])
        return
    for path, scores in each.items():
        print(f"{f'{path}, scored' if several else 'Scored'} on {scores['rows']} rows:")
        print_scores(scores)


def print_scores(scores: dict[str, Any]) -> None:
    """Print a regressor's errors, or a classifier's accuracy and confusion matrix."""
    first = scores["outputs"][0]
    if "accuracy" in first:
        print(f"accuracy {first['accuracy']:.1%}, log loss {first['log_loss']:.3g}")
        counts = zip(first["classes"], first["confusion"], strict=True)
        print_table(["true \\ predicted", *first["classes"]], [[c, *row] for c, row in counts])
        return
    rows = [
        [o["name"], o["unit"], o["rmse"], o["mae"], f"{o['r2']:.6f}", f"{o['coverage']:.1%}"]
        for o in scores["outputs"]
    ]
    print_table(["target", "unit", "RMSE", "MAE", "R2", "in 95% interval"], rows)
