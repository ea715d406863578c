"""``tautnet.Equations``, and its file as people save and type it."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tautnet.data.encodings import detected
from tautnet.data.writing import FilePath
from tautnet.equations.entries import QUOTED, at
from tautnet.equations.specification import MOST_BYTES, Specification
from tautnet.errors import InputError

# What a line that is not TOML may hold outside its strings, and the remedy.
_SLIPS = {
    "[\u201c\u201d\u201e\u2018\u2019]": 'Write straight quotes, ", in place of curly ones',
    "\u00a0": "Write plain spaces in place of no-break ones",
    "[\u2212\u2013]": "Write the minus as a plain -",
    r"(?<![\w.])\.\d|\d\.(?!\d)": "Write a digit on both sides of a point, as in 0.5",
    r"\d,\d": "Write decimals with a point, as in 0.5",
    r"=\s*(?!true|false|inf|[-+]?[\d.eE_+-]+\s*([,}]|$))[\w(-]": "Put an expression in quotes",
}


class Equations:
    """A plant's own equations, for ``fit`` to find their parameters and networks.

    Args:
        content: What an equations file holds, as nested dicts.

    Attributes:
        inputs: The columns that the equations read, doses included.
        outputs: The columns that they explain.

    Raises:
        InputError: With the key, the expression and the cause of the first mistake.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._parts = Specification(content)
        self.inputs = tuple(self._parts.inputs.values())
        self.outputs = tuple(self._parts.outputs)

    @classmethod
    def read(cls, path: FilePath) -> "Equations":
        """The equations of a TOML file."""
        with at(str(path)):
            text = _text_of(Path(path))
            content = _parsed(text)
            try:
                return cls(content)
            except InputError as error:
                raise InputError(f"{_line_of(str(error), text)}{error}") from None

    def __repr__(self) -> str:
        return f"<Equations: {self.inputs} -> {self.outputs}>"


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"an equations file may have {MOST_BYTES:,} bytes")
    if (match := detected(data)) is None:
        raise InputError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return "\n".join(str(match).splitlines())


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text + "\n")
    except (ValueError, RecursionError) as error:
        if not (place := re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error))):
            raise InputError(f"it is not TOML: {error}") from None
        line = text.split("\n")[int(place[2]) - 1].strip()
        bare = re.sub(r"\"[^\"]*\"|'[^']*'", '""', line).partition("#")[0]
        cause = next((cure for slip, cure in _SLIPS.items() if re.search(slip, bare)), place[1])
        raise InputError(f"line {place[2]}, {line[:QUOTED]!r}, is not TOML. {cause}") from None


def _line_of(message: str, text: str) -> str:
    """Where the key stands that a message begins with, or the name that it calls unknown."""
    path = re.match(r"(?:the equations|([^\s:]+))(?:: unknown key '([^']*)')?", message)
    place, found = 0, False
    bare = re.sub(r"#.*", "", text)
    for key in [*(path[1] or "").split("."), path[2]] if path else ():
        pattern = rf"(?m)(?:^|[\[.{{,])[ \t]*\"?({re.escape(key or '')})\"?[ \t]*[=.\]]"
        if key and (match := re.compile(pattern).search(bare, place)):
            place, found = match.end(1), True
    return f"line {bare.count(chr(10), 0, place) + 1}: " if found else ""
