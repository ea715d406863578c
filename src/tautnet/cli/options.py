"""The flags that commands share.

A command takes ``reading: Reading = AS_FOUND`` and passes it on to a function of
``readers.reading``.
"""

import re
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from tautnet.readers.options import AS_FOUND, ReadOptions

__all__ = ["AS_FOUND", "Force", "Reading", "join_names", "split_names"]

Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading the file")]
Force = Annotated[
    bool, Parameter(help="Replace a file that does not look like an earlier output of this kind.")
]

_NAME = re.compile(r'\s*"((?:[^"]|"")*)"(?=\s*(?:,|$))|((?:\([^()]*\)|\[[^\[\]]*\]|[^,])+)')


def split_names(text: str | None) -> tuple[str, ...]:
    """Split ``u1,u2`` at its commas, except those inside brackets or double quotes."""
    names = (
        (quoted.replace('""', '"') or bare).strip() for quoted, bare in _NAME.findall(text or "")
    )
    return tuple(name for name in names if name)


def join_names(names: Sequence[str]) -> str:
    """The text that ``split_names`` takes apart into these names."""
    return ",".join(
        '"' + name.replace('"', '""') + '"' if re.search(r'[,"()\[\]]', name) else name
        for name in names
    )
