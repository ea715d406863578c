"""Files and data frames as a model's records, and its results as data frames.

The readers load pandas, which a caller with arrays need not wait for.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tautnet.arrays import Array
from tautnet.data.record import Record
from tautnet.data.units import seconds_in
from tautnet.equations.file import Equations
from tautnet.errors import InputError
from tautnet.models.experiments import reading_for
from tautnet.readers.options import AS_FOUND, Experiments, ReadOptions

if TYPE_CHECKING:
    from tautnet.readers.reading import FileRun

DataFrame: TypeAlias = Any


def is_frame(given: object) -> bool:
    return hasattr(given, "iloc")


def experiments_of(named: Any) -> Experiments | None:
    """What a reader must know of equations, or of a model of them. Other things give None."""
    if isinstance(named, Equations):
        return reading_for(named._parts)
    network = getattr(named, "_physical", None)
    return reading_for(network.equations)._replace(required=False) if network else None


def read_for(model: Any, source: Any, reading: ReadOptions = AS_FOUND, **outputs: Any) -> "FileRun":
    """Read a model's columns. ``outputs`` says which rows of them, as in ``read_run``."""
    from tautnet.readers.reading import read_run

    signals = model._signals
    return read_run(
        source,
        reading,
        inputs=signals.inputs.names,
        outputs=signals.outputs.names,
        units=signals.units,
        time_name=signals.time_name,
        step=model.step * (seconds_in(signals.time_unit) or 1),
        remembered=signals.reading,
        experiments=experiments_of(model),
        **outputs,
    )


def to_train_on(
    records: Any,
    validation: Any,
    inputs: Sequence[str] | None,
    outputs: Sequence[str] | None,
    named: Any,
) -> tuple[Any, Any]:
    """The first two arguments, with records in place of data frames.

    Without ``inputs`` and ``outputs``, the columns are those that ``named`` has, as equations and
    an old model do, or else those of the first record.
    """
    each = [list(own) if isinstance(own, list | tuple) else [own] for own in (records, validation)]
    unnamed = inputs is None and outputs is None
    if not any(map(is_frame, each[0] + each[1])):
        if not unnamed:
            raise InputError("inputs and outputs are for a data frame: a record names its own")
        return records, validation
    from tautnet.readers.reading import read_frame

    sources = (named, *(one for one in each[0] if isinstance(one, Record)))
    if unnamed and (source := next((one for one in sources if hasattr(one, "outputs")), None)):
        inputs, outputs = source.inputs, source.outputs
    if outputs is None:
        raise InputError("name the data frame's columns, as in inputs=['u'], outputs=['y']")
    remembered = named._signals.reading if hasattr(named, "_signals") else {}

    def read(one: Any) -> list[Record]:
        return (
            read_frame(one, inputs, outputs, remembered, experiments_of(named))
            if is_frame(one)
            else [one]
        )

    train, apart = ([record for one in own for record in read(one)] for own in each)
    return train, None if validation is None else apart


def like(given: Any, record: Record, values: Array) -> Any:
    """Outputs (samples, outputs) as they are, or for a data frame as one with the same index.

    A long frame, which has a row for each time and series, gives one that is indexed by time.
    """
    if not is_frame(given):
        return values
    import pandas as pd

    if record._rows is None:
        index = pd.Index(
            record.t if record._dates is None else record._dates, name=record.time_name
        )
        return pd.DataFrame(values, index, record.outputs)
    # Rows with the same time share a sample, and the newest row may come first.
    way = 1 if record._rows[-1] == len(given) - 1 else -1
    samples = np.searchsorted(way * record._rows, way * np.arange(len(given)))
    return pd.DataFrame(values[samples], given.index, record.outputs)
