"""How to know each kind of file that tautnet writes, so that an output replaces no other."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tautnet.data.names import is_time_name, matches

_LOOKED_AT = 2**16  # bytes at each end of a file
# A computed number is written in full, where a logger rounds.
_COMPUTED = re.compile(r"-?[\d.]{14,}(e[+-]\d+)?")
_MATRICES = {*"ABCDKxuy", "Ts", "InputName", "OutputName"}


class Kind(NamedTuple):
    """A kind of output: what messages call it, and a test that may raise on a foreign file."""

    name: str
    test: Callable[[Path], object]

    def includes(self, path: Path) -> bool:
        """Whether the file looks like one that tautnet wrote."""
        try:
            return bool(self.test(path))
        except Exception:  # each library has its own errors for a file that is not its own
            return False


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_LOOKED_AT)


def _starts(pattern: bytes) -> Callable[[Path], object]:
    return lambda path: re.match(pattern, _start(path), re.DOTALL)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LOOKED_AT, 0))
        return b"<footer>Made by tautnet " in file.read()


def _is_fmu(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open("modelDescription.xml") as file:
        return b'generationTool="tautnet ' in file.read(_LOOKED_AT)


def _is_linear_model(path: Path) -> bool:
    from scipy.io import whosmat

    return {name for name, *_ in whosmat(path, appendmat=False)} == _MATRICES


MODEL = Kind("a model", _starts(rb'PK.{28}header\.npy.*"format": "tautnet-model"'))
REPORT = Kind("a report", _is_report)
EXPORTS = {
    "c": Kind("a C export", _starts(rb"// Exported by tautnet ")),
    "fmu": Kind("an FMU", _is_fmu),
    "onnx": Kind("an ONNX export", _starts(rb"\x08.\x12\x07tautnet")),
    "equations": Kind("an export of equations", _starts(rb"# Exported by tautnet ")),
    "mat": Kind("a linear model", _is_linear_model),
}


def results(outputs: Sequence[str], inputs: Sequence[str] = (), labels: bool = False) -> Kind:
    """A CSV file of a model's results, which can carry no mark.

    It differs from a log in three ways: the outputs come first after the time, it has none of the
    inputs, and its numbers are not rounded. Any model's intervals are known by their names.

    Args:
        outputs: The names of the model's outputs.
        inputs: The names of its inputs.
        labels: The outputs are classes, and so have no digits to go by.
    """

    def test(path: Path) -> bool:
        text = _start(path).decode(errors="replace")
        header, *rows = csv.reader(io.StringIO(text[: text.rindex("\n")]))
        header = [name.removeprefix("'") for name in header]
        first = next(
            k
            for k, name in enumerate(header)
            if name in outputs or header[k + 1 : k + 3] == [f"{name}_low", f"{name}_high"]
        )
        others = [name for name in header if name not in outputs]
        return (
            all(_is_time(header[k], [row[k] for row in rows]) for k in range(first))
            and not any(matches(name, others, [""] * len(others)) for name in inputs)
            and (labels or any(_COMPUTED.fullmatch(cell) for row in rows for cell in row[first:]))
        )

    return Kind("a table of this model's results", test)


def _is_time(name: str, cells: list[str]) -> bool:
    try:
        numbers = [float(cell) for cell in cells if cell]
    except ValueError:
        return all(re.search(r"\d[:/.-]\w", cell) for cell in cells if cell)  # a date or a clock
    return is_time_name(name) or sorted(numbers) in (numbers, numbers[::-1])
