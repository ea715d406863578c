"""The cache of compiled kernels.

Numba stamps a kernel with its own file alone, and so goes on running old code from the files that
the kernel inlines. Here the stamp covers every source of the package that the kernel's file
imports, however indirectly. Each number of lanes has files of its own, so machines may share them.
"""

import ast
import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching

from tautnet.compiled.width import LANES

_PACKAGE = Path(__file__).parents[1]
# Parsing whole files would delay every start.
_IMPORT = re.compile(rb"^(?:from|import) tautnet[^(\n]*(?:\([^)]*\))?", re.MULTILINE)


@cache
def _imported(source: Path) -> list[Path]:
    """The package's files that this one names in its imports."""
    modules = []
    for line in ast.parse(b"\n".join(_IMPORT.findall(source.read_bytes()))).body:
        if isinstance(line, ast.Import):
            modules += [alias.name for alias in line.names]
        elif isinstance(line, ast.ImportFrom):
            modules += [f"{line.module}", *(f"{line.module}.{alias.name}" for alias in line.names)]
    stems = (_PACKAGE.joinpath(*m.split(".")[1:]) for m in modules if m.startswith("tautnet."))
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return [file for file in files if file.is_file()]


@cache
def _stamp(source: Path) -> str:
    sources = [source]
    for file in sources:
        sources += [other for other in dict.fromkeys(_imported(file)) if other not in sources]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache whose every fault costs a compile, and no more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = caching.IndexDataCacheFile(
            cache_path=self._cache_path,
            filename_base=f"{self._impl.filename_base}.lanes{LANES}",
            source_stamp=_stamp(Path(inspect.getfile(function))),
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            self._forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            self._forget()

    def _forget(self) -> None:
        """Numba writes the index first, so after a failure it may name an old release's code."""
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


def cache_of(function: Callable[..., Any]) -> Any:
    """The function's cache. A read-only install with no home has none."""
    try:
        return _KernelCache(function)
    except (RuntimeError, OSError):
        return caching.NullCache()
