"""MATLAB files of every version, and the results that simulators and test rigs save in them."""

import re
import struct
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tautnet.data import limits
from tautnet.data.table import Column, Table, Time
from tautnet.data.units import split_unit
from tautnet.errors import InputError, import_extra, warn
from tautnet.readers.clocks import clock_of
from tautnet.readers.options import ReadOptions
from tautnet.readers.variables import check_size, flatten, from_variables, vector_column

_HEADER_BYTES, _COMPRESSED = 128, 15
# A structure's samples, in Simulink's signals(k).values or dSPACE's Y(k).Data.
_SAMPLES = re.compile(
    r"(?P<signal>(?P<root>(?:.*\.)?)(?:signals|Y)(?:\.\d+)?\.)(?:values|Data)(?P<index>\d*)"
)
_MODELICA = (("name", "dataInfo", "data_2"), ("names", "data"))


@dataclass(frozen=True)
class _Instance:
    """An object of a MATLAB class, whose samples only MATLAB can get at."""

    kind: str


def read_matlab(path: Path, options: ReadOptions) -> Table:
    from scipy.io import matlab

    version, _ = matlab.matfile_version(str(path), appendmat=False)
    if version == 1:
        limits.check(limits.UNPACKED_BYTES, sum(_packed_variable_sizes(path)), "it")
    variables = _load_hdf5(path) if version == 2 else _load(path)
    if any({"Aclass", *layout} <= variables.keys() for layout in _MODELICA):
        return _modelica(
            matlab.loadmat(str(path), appendmat=False, chars_as_strings=False), options
        )
    if len(variables) == 1 and isinstance(only := next(iter(variables.values())), Mapping):
        variables = dict(only)
    arrays = _without_instances(dict(flatten("", variables)))
    structured = [n for n in arrays if _SAMPLES.fullmatch(n)]
    table = from_variables(arrays, options, structured)
    return replace(table, columns=_titled(table, arrays), how={**table.how, "format": "MATLAB"})


def _packed_variable_sizes(path: Path) -> Iterator[int]:
    """The bytes that each compressed variable declares. SciPy can only tell by unpacking it."""
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(_HEADER_BYTES).endswith(b"IM") else ">II")
        while len(field := file.read(tag.size)) == tag.size:
            kind, size = tag.unpack(field)
            end = file.tell() + size
            if kind == _COMPRESSED:
                yield tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
            file.seek(end)


def _load(path: Path) -> dict[str, Any]:
    from scipy.io import matlab

    def marked(name: str, value: Any) -> tuple[str, Any]:
        if isinstance(value, matlab.MatlabOpaque):
            *own, _, kind = (str(np.asarray(word, "U")) for word in value.item()[:-1])
            return "".join(own) or name, _Instance(kind)
        if isinstance(value, dict):
            return name, dict(marked(*pair) for pair in value.items())
        return name, [marked("", v)[1] for v in value] if isinstance(value, list) else value

    # Before 1.18, SciPy calls every object None, with its name inside, and warns of the second.
    with warnings.catch_warnings(action="ignore", category=matlab.MatReadWarning):
        loaded = matlab.loadmat(str(path), appendmat=False, simplify_cells=True)
    return dict(marked(name, value) for name, value in loaded.items() if name[:2] != "__")


def _load_hdf5(path: Path) -> dict[str, Any]:
    """The variables of version 7.3, in the shapes that SciPy gives the earlier ones."""
    h5py = import_extra("h5py", "matlab")
    size = 0

    def load(node: Any) -> Any:
        nonlocal size
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        if "MATLAB_object_decode" in node.attrs:
            return _Instance(kind)
        if {"MATLAB_empty", "MATLAB_sparse"} & node.attrs.keys():
            return np.empty(0)
        if isinstance(node, h5py.Group):
            own = [n for n in node if isinstance(node.get(n, getlink=True), h5py.HardLink)]
            fields = {name: load(node[name]) for name in own if name[0] != "#"}
            # An array of structures keeps, for each field, a list that has no class.
            if kind == "struct" and own and "MATLAB_class" not in node[own[0]].attrs:
                rows = zip(*fields.values(), strict=True)
                items = [dict(zip(fields, row, strict=True)) for row in rows]
                return items[0] if len(items) == 1 else items
            return fields
        size += node.size * max(node.dtype.itemsize, 8)
        limits.check(limits.UNPACKED_BYTES, size, "it")
        if node.external or node.is_virtual:
            raise InputError(f"its variable {node.name} is stored in another file")
        values = np.asarray(node[()]).T
        if h5py.check_ref_dtype(node.dtype):
            cells = [load(node.file[reference]) for reference in values.flat]
            if kind != "cell" or all(isinstance(cell, str) for cell in cells):
                return cells
            return {str(k + 1): cell for k, cell in enumerate(cells)}
        return values.astype("<u2").tobytes().decode("utf-16-le") if kind == "char" else values

    with h5py.File(path, "r") as file:
        return dict(load(file))


def _without_instances(arrays: dict[str, Any]) -> dict[str, Any]:
    instances = {
        name: array.item().kind
        for name, array in arrays.items()
        if array.ndim == 0 and isinstance(array.item(), _Instance)
    }
    for name, kind in list(instances.items())[:1]:
        message = (
            f"{name!r} is a MATLAB object of the class {kind}, which only MATLAB can read. Save "
            "its samples there as plain arrays, "
        ) + {
            "table": f"with writetable({name}, 'plain.csv')",
            "timetable": f"with writetimetable({name}, 'plain.csv')",
            "timeseries": f"with t = {name}.Time; y = {name}.Data; save plain.mat t y",
        }.get(kind, "as in: save plain.mat t u y")
        if all(array.size < 2 for array in arrays.values()):
            raise InputError(message)
        warn(message)
    return {name: array for name, array in arrays.items() if name not in instances}


def _titled(table: Table, arrays: Mapping[str, Any]) -> tuple[Column, ...]:
    """Give a structure's samples the name, the unit and the time that stand beside them."""

    def text(*paths: str) -> str:
        cells = (arrays[p] for p in paths if p in arrays and arrays[p].dtype.kind == "U")
        return next(filter(None, (str(cell).strip() for cell in cells if cell.ndim == 0)), "")

    def clock(signal: str, root: str, rows: int) -> Time | None:
        axis = f"X.{float(arrays.get(signal + 'XIndex', 1)):.0f}.Data"
        paths = [root + path for path in ("time", axis, "X.Data")]
        paths += [path for path in arrays if re.fullmatch(re.escape(root) + r"X\.\d+\.Data", path)]
        fitting = (arrays[p] for p in paths if p in arrays and arrays[p].shape == (rows,))
        return next(map(clock_of, fitting), None)

    columns = []
    for column in table.columns:
        if found := _SAMPLES.fullmatch(column.name):
            signal, root, index = found.group("signal", "root", "index")
            title = text(signal + "label", signal + "Name", signal + "title").strip("<>")
            alone = root[:-1] if signal == root + "signals." else ""
            name, unit = split_unit(title or alone)
            block = text(signal + "Path", signal + "blockName")
            blocks = (f"{block}/{name}{index}", block, block.rpartition("/")[2]) if block else ()
            column = replace(
                column,
                name=name + index if name else column.name,
                unit=unit or text(signal + "Unit"),
                aliases=(*blocks, column.name),
                clock=clock(signal, root, len(column.values)),
            )
        columns.append(column)
    counts = Counter(column.name for column in columns)
    return tuple(
        replace(c, name=c.aliases[0], aliases=(*c.aliases, c.name))
        if c.aliases and counts[c.name] > 1
        else c
        for c in columns
    )


def _modelica(variables: Mapping[str, Any], options: ReadOptions) -> Table:
    """A result of Dymola or OpenModelica, where each name points at a column of ``data_2``."""

    def lines(characters: Any) -> list[str]:
        return ["".join(row).strip(" \0") for row in characters]

    flipped = "binTrans" in lines(variables["Aclass"])
    parts = {key: part.T if flipped else part for key, part in variables.items() if key[0] != "_"}
    if "dataInfo" in parts:
        names, places, samples = (parts[key] for key in _MODELICA[0])
    else:  # exported as plotted, with a column for each name
        names, samples = (parts[key] for key in _MODELICA[1])
        places = [(2, k + 1) for k in range(len(names))]
    notes = parts.get("description", [""] * len(names))
    check_size(*samples.shape)
    columns: dict[str, Column] = {}
    seen = set()
    for name, note, (block, place, *_) in zip(lines(names), lines(notes), places, strict=True):
        if block != 1:  # the first block holds parameters
            column = vector_column(samples[:, abs(int(place)) - 1], options)
            unit = re.search(r"\[([^\[\]|:]*)[^\[\]]*\]$", note)
            columns[name] = replace(
                column,
                name=name,
                unit=unit[1] if unit else "s" * (not columns),
                values=column.values if place > 0 else -column.values,
                aliases=() if place in seen else (f"data_2_{int(place)}",),
            )
            seen.add(place)
            check_size(len(samples), len(columns))
    return Table("", tuple(columns.values()), {"format": "Modelica result"})
