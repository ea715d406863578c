"""``tautnet predict``: apply a table model to each row of a file."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tautnet.cli.options import AS_FOUND, Force, Reading
from tautnet.errors import InputError


def predict(
    model: Path,
    file: Path,
    /,
    *,
    out: Annotated[Path, Parameter(alias="-o")],
    std: bool = False,
    probabilities: bool = False,
    force: Force = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Write a prediction for each row of a table, under the target's name.

    Args:
        model: A model from tautnet train.
        file: A table with the model's input columns, in any order.
        out: The CSV file to write.
        std: Add a column TARGET_std, a regressor's standard deviation for a new observation.
        probabilities: Add a column p_CLASS for each of a classifier's classes.
    """
    from tautnet.cli.console import tell
    from tautnet.data.outputs import results
    from tautnet.data.writing import check_output, write_csv
    from tautnet.models.loading import load
    from tautnet.models.table import TableModel
    from tautnet.readers.reading import read_table_for

    trained = load(model)
    if not isinstance(trained, TableModel):
        raise InputError(f"{model} is a recurrent model. Run it with tautnet simulate")
    if std and trained.classes:
        raise InputError(f"{model} is a classifier: give --probabilities in place of --std")
    if probabilities and not trained.classes:
        raise InputError(f"{model} is a regressor: give --std in place of --probabilities")
    names = [target.name for target in trained.targets]
    kind = results(names, [one.name for one in trained.inputs], labels=bool(trained.classes))
    check_output(out, [model, file], kind, force)
    table = read_table_for(file, reading, trained.reading, trained.inputs)
    columns: list[tuple[str, Any]]
    if trained.classes:
        labels, shares = trained.targets[0].labels, trained.predict_proba(table)
        columns = [(names[0], [labels[k] for k in shares.argmax(axis=1)])]
        if probabilities:
            columns += zip((f"p_{label}" for label in labels), shares.T, strict=True)
    else:
        parts = trained.predict(table, return_std=True) if std else [trained.predict(table)]
        columns = [
            (name + suffix, values)
            for suffix, part in zip(("", "_std"), parts, strict=False)
            for name, values in zip(names, part.reshape(len(table), -1).T, strict=True)
        ]
    write_csv(out, columns)
    tell(f"Wrote {len(table)} rows to {out}")
