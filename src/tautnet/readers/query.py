"""``--where``: a pandas query that picks rows.

pandas would let a query call any method, and so run any code. It is therefore given only a query
that has been rebuilt from comparisons, arithmetic and a few harmless methods.
"""

import ast
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from tautnet.data.record import Mask
from tautnet.data.table import AmbiguityError, Column, Table
from tautnet.errors import InputError
from tautnet.readers.cells import CLOCK
from tautnet.readers.options import ReadOptions
from tautnet.readers.stamps import stamp_seconds

_TOKEN = re.compile(r"""(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`((?:[^`]|``)*)`|[&|\n@#]""")
_RESPELT = {"&": " and ", "|": " or ", "\n": " ", "@": "?", "#": "?"}  # the last two never parse
_SYNTAX = (
    *(ast.Expression, ast.BoolOp, ast.Compare, ast.BinOp, ast.UnaryOp, ast.Call, ast.keyword),
    *(ast.Attribute, ast.Constant, ast.List, ast.Tuple, ast.Load),
    *(ast.boolop, ast.cmpop, ast.unaryop, ast.operator),
)
_FUNCTIONS = {"abs", "sqrt", "exp", "log", "log10", "sin", "cos", "floor", "ceil"}
_METHODS = {
    *("isna", "notna", "isnull", "notnull", "isin", "between", "abs", "round", "diff", "shift"),
    *("ffill", "rolling", "min", "max", "mean", "median", "std", "quantile"),
    *("str", "contains", "startswith", "endswith", "lower", "upper", "strip"),
    *("dt", "year", "month", "day", "hour", "minute", "dayofweek", "day_of_week", "weekday"),
}
_EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


def quoted(name: str) -> str:
    """A column's name as a query spells it."""
    return "`" + name.replace("`", "``") + "`"


class Query(ast.NodeTransformer):
    """A checked query. ``names`` are the columns that it reads."""

    def __init__(self, text: str) -> None:
        self._text, self._as_text = text, False
        self._quoted: dict[str, str] = {}
        self._variables: dict[tuple[str, bool], str] = {}  # by column, and whether it is as text
        try:
            tree = ast.parse(_TOKEN.sub(self._respelt, text).strip(), mode="eval")
            self._safe = ast.unparse(self.visit(tree))
        except InputError:
            raise
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise self._error(
                "it is no query. Write it as in `pump 1` == 1 and mode != 'manual', with "
                "backticks around a name that has spaces or signs"
            ) from None
        self.names = list(dict.fromkeys(name for name, _ in self._variables))
        if not self.names:
            raise self._error("it names no column. A name goes in backticks, and text in quotes")

    def keeps(self, table: Table, options: ReadOptions) -> Mask:
        """Which of the table's rows pass."""
        try:
            columns = {
                variable: _series(table.column(name), as_text, options)
                for (name, as_text), variable in self._variables.items()
            }
            if len(set(map(len, columns.values()))) > 1:
                raise InputError("its columns differ in length")
            with warnings.catch_warnings(action="ignore"):
                found = pd.eval(self._safe, engine="python", local_dict=columns, global_dict={})
        except Exception as error:  # pandas has many errors for operands that do not fit
            raise self._error(str(error)) from None
        if not (isinstance(found, pd.Series) and pd.api.types.infer_dtype(found) == "boolean"):
            raise self._error("it must be true or false in each row, as flow > 0 is")
        return np.asarray(found.to_numpy(bool, na_value=False))

    def _error(self, cause: str) -> InputError:
        return InputError(f"--where {self._text[:200]!r}: {cause}")

    def _respelt(self, token: re.Match[str]) -> str:
        if token[1] is None:
            return _RESPELT.get(token[0], token[0])
        self._quoted[variable := f"_quoted_{len(self._quoted)}"] = token[1].replace("``", "`")
        return f" {variable} "

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _SYNTAX):
            raise self._error("a query only compares columns, numbers and text")
        return super().generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        key = self._quoted.get(node.id, node.id), self._as_text
        return ast.Name(self._variables.setdefault(key, f"column{len(self._variables)}"))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr not in _METHODS:
            raise self._error(
                f"a query cannot use .{node.attr}. A column's name that has a dot goes in backticks"
            )
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Attribute):
            return self.generic_visit(node)
        if getattr(node.func, "id", "") not in _FUNCTIONS or node.keywords:
            raise self._error(f"the only functions are {', '.join(sorted(_FUNCTIONS))}")
        return ast.Call(node.func, [self.visit(one) for one in node.args], [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Arithmetic is in floats, since whole numbers, text and lists can grow without bound."""
        for side in (node.left, node.right):
            while isinstance(side, ast.UnaryOp):
                side = side.operand
            if isinstance(side, ast.Constant):
                side.value = float(side.value) if isinstance(side.value, int | float) else None
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """A column of numbers is compared as text with a word, such as its own ``Bad Input``."""
        sides = [node.left, *node.comparators]
        items = [item for side in sides for item in getattr(side, "elts", [side])]
        worded = any(isinstance(one, ast.Constant) and isinstance(one.value, str) for one in items)
        self._as_text = worded and all(isinstance(op, _EQUALITIES) for op in node.ops)
        # pandas takes "x == text" for "x in [text]", which never holds of a date.
        if self._as_text and len(sides) == 2 and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            column, word = sides[:: -1 if isinstance(node.left, ast.Constant) else 1]
            if isinstance(word, ast.Constant):
                method = "eq" if isinstance(node.ops[0], ast.Eq) else "ne"
                call = ast.Call(ast.Attribute(self.visit(column), method), [word], [])
                self._as_text = False
                return call
        checked, self._as_text = self.generic_visit(node), False
        return checked


def _series(column: Column, as_text: bool, options: ReadOptions) -> Any:
    if column.kind == "time":
        return _moments(column, options)
    if column.kind == "number" and not as_text:
        return pd.Series(column.readable() if column.ambiguous is None else column.numbers())
    if not as_text and np.array_equal(np.isnan(column.values), column.empty()):
        return pd.Series(column.values).astype("boolean")  # it holds only true and false
    return pd.Series(column.labels(), dtype=object)


def _moments(column: Column, options: ReadOptions) -> Any:
    """Timestamps, or for a clock without dates the time since midnight."""
    cells = column.cells.reset_index(drop=True)
    if cells.dtype.kind == "M":
        return cells
    if (filled := cells.dropna().str.strip()).str.fullmatch(CLOCK.pattern).all():
        return pd.to_timedelta(cells.str.strip().str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True))
    seconds, origin = stamp_seconds(filled, column.unit, options)
    if origin is None:
        raise AmbiguityError(
            f"a date such as {filled.iloc[0]!r} needs its year, and --date-order dmy or mdy"
        )
    elapsed = pd.Series(pd.to_timedelta(np.rint(1e6 * seconds), unit="us"), filled.index)
    return (origin + elapsed).reindex(cells.index)
