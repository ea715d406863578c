"""Which columns of a user's table a network can learn from, and as what."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from tautnet.arrays import Indices
from tautnet.data.names import fold, listed
from tautnet.data.table import Column, Table
from tautnet.errors import InputError, warn
from tautnet.estimators.rows import FEW_VALUES, Rows, group_numbers, is_constant
from tautnet.models.table_columns import Variable, encode, warn_of_gaps
from tautnet.models.table_scores import with_targets

Kind = Literal["auto", "regression", "classification"]

MOST_CATEGORIES = 200  # each is a feature or an output


def training_rows(
    table: Table,
    targets: Sequence[str],
    inputs: Sequence[str],
    ignore: Sequence[str],
    task: Kind,
    groups: str | None = None,
) -> tuple[Rows, tuple[Variable, ...], tuple[Variable, ...], Indices]:
    """Return the rows that have their targets, the inputs, the targets and the rows' positions."""
    outputs = tuple(_target(column, task, len(targets)) for column in _columns(table, targets))
    known = with_targets(outputs, table)
    if known.sum() < 2:
        raise InputError(f"{table.source} has one row with a target, too few to learn from")
    taken = {variable.name for variable in outputs}
    if both := [column.name for column in _columns(table, inputs) if column.name in taken]:
        raise InputError(f"{listed(both)} cannot be both an input and a target")
    group = None
    if groups is not None:
        column = table.column(groups)
        if column.name in taken | {one.name for one in _columns(table, inputs)}:
            raise InputError(f"{column.name!r} names the groups, so it is no input or target")
        cells = np.array(column.labels(), dtype=object)[known]
        group = group_numbers(cells, len(cells), repr(column.name))
        taken.add(column.name)
    taken |= {column.name for column in _columns(table, ignore)}
    offered = [c for c in _columns(table, inputs) or table.columns if c.name not in taken]
    variables = _inputs(offered, known, chosen=bool(inputs))
    x = encode(variables, table, rows=known)
    warn_of_gaps(variables, x)
    rows = Rows(x, encode(outputs, table, rows=known), np.ones(len(x)), group)
    return rows, variables, outputs, np.flatnonzero(known)


def _columns(table: Table, names: Sequence[str]) -> list[Column]:
    return list({column.name: column for column in map(table.column, names)}.values())


def _target(column: Column, task: Kind, count: int) -> Variable:
    """Text, or two whole numbers such as 0 and 1, are classes unless the user says otherwise."""
    classify = task == "classification" or (task == "auto" and column.kind == "text")
    if task == "auto" and count == 1 and column.kind == "number":
        values = np.unique(column.numbers()[~np.isnan(column.numbers())])
        coded = 2 <= len(values) <= FEW_VALUES and bool((values == np.round(values)).all())
        classify = coded and len(values) == 2
        if coded and not classify:
            warn(
                f"{column.name!r} is taken as a quantity. If its {len(values)} values are classes, "
                "give --task classification"
            )
    if not classify:
        return Variable(column.name, column.unit)
    if count > 1:
        raise InputError(f"{column.name!r} holds classes, so it must be the only target")
    classes = _categories(column.labels())
    if not 2 <= len(classes) <= MOST_CATEGORIES:
        raise InputError(
            f"a classifier needs 2 to {MOST_CATEGORIES} classes; {column.name!r} has {len(classes)}"
        )
    if task == "auto" and _mostly_new(len(classes), len(column.values)):
        text = column.labels()[np.argmax(np.isnan(column.values) & ~column.empty())]
        raise InputError(
            f"{column.name!r} holds text that is new in most rows, such as {text!r}. For a "
            "quantity, write plain numbers; for classes, give --task classification"
        )
    return Variable(column.name, column.unit, classes)


def _mostly_new(distinct: int, rows: int) -> bool:
    """Whether texts repeat too seldom to be categories."""
    return distinct > max(FEW_VALUES, rows / 2)


def _categories(labels: Sequence[str | None]) -> tuple[str, ...]:
    """The distinct texts. Case may matter, as in the genotypes Aa and aa, so it only warns."""
    found = sorted({unicodedata.normalize("NFC", label) for label in set(labels) if label})
    spellings = Counter(fold(label).rstrip(".") for label in found)
    if alike := [label for label in found if spellings[fold(label).rstrip(".")] > 1]:
        warn(f"{listed(alike)} are spelt alike, but are taken as different categories")
    return tuple(found)


def _inputs(columns: Sequence[Column], known: np.ndarray, *, chosen: bool) -> tuple[Variable, ...]:
    variables: list[Variable] = []
    left_out: dict[str, list[str]] = {}
    for column in columns:
        found = _input(column, known)
        if isinstance(found, str):
            left_out.setdefault(found, []).append(column.name)
            continue
        variables.append(found)
        counting = len(known) > FEW_VALUES and (np.diff(column.values) == 1).all()
        if counting and not chosen and len(columns) > 1:
            warn(f"{column.name!r} counts the rows. If it is no real input, give it to --ignore")
    for why, names in left_out.items():
        warn(f"left out {listed(names)}: {why}")
    if not variables:
        raise InputError("no column is left to use as an input")
    return tuple(variables)


def _input(column: Column, known: np.ndarray) -> Variable | str:
    """Return the column as an input, or why it cannot be one."""
    if column.kind == "time":
        return "dates or times"
    categories: tuple[str, ...] = ()
    if column.kind == "text":
        categories = _categories(np.array(column.labels(), dtype=object)[known].tolist())
        distinct = len(categories)
        if distinct > MOST_CATEGORIES or _mostly_new(distinct, int(known.sum())):
            return "too many different texts to be categories"
    else:
        values = column.numbers()[known]
        distinct = 0 if np.isnan(values).all() else 1 if is_constant(values) else 2
    if distinct < 2:
        return "constant" if distinct else "empty"
    return Variable(column.name, column.unit, categories)
