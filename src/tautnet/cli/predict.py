"""``tautnet predict``: apply a table model to each row of a file."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tautnet.cli.options import AS_FOUND, Reading
from tautnet.errors import InputError


def predict(
    model: Path,
    file: Path,
    /,
    *,
    out: Annotated[Path, Parameter(alias="-o")],
    std: bool = False,
    probabilities: bool = False,
    reading: Reading = AS_FOUND,
) -> None:
    """Write a prediction for each row of a table, under the target's name.

    Parameters
    ----------
    model
        A model from tautnet train.
    file
        A table with the model's input columns, in any order.
    out
        The CSV file to write.
    std
        Add a column TARGET_std, a regressor's standard deviation for a new observation.
    probabilities
        Add a column p_CLASS for each of a classifier's classes.
    """
    from tautnet.cli.console import tell
    from tautnet.data.writing import check_output, write_csv
    from tautnet.models.loading import load
    from tautnet.models.table import TableModel
    from tautnet.readers.reading import read_table

    check_output(out, [model, file])
    trained = load(model)
    if not isinstance(trained, TableModel):
        raise InputError(f"{model} is a recurrent model. Run it with tautnet simulate")
    if std and trained.classes:
        raise InputError(f"{model} is a classifier: give --probabilities in place of --std")
    if probabilities and not trained.classes:
        raise InputError(f"{model} is a regressor: give --std in place of --probabilities")
    features = trained._features(read_table(file, reading))
    values = trained._outputs(features)
    names = [target.name for target in trained.targets]
    columns: list[tuple[str, Any]]
    if trained.classes:
        labels = trained.targets[0].labels
        columns = [(names[0], [labels[k] for k in values.argmax(axis=1)])]
        if probabilities:
            columns += zip((f"p_{label}" for label in labels), values.T, strict=True)
    else:
        columns = list(zip(names, values.T, strict=True))
        if std:
            columns += zip(
                (f"{n}_std" for n in names), trained._deviations(features).T, strict=True
            )
    write_csv(out, columns)
    tell(f"Wrote {len(features)} rows to {out}")
