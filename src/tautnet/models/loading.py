"""Opening a saved model of any kind."""

import importlib
import io
from typing import Any

from tautnet.data.writing import FilePath
from tautnet.errors import InputError
from tautnet.models import archive

# Each kind's module and class. Only the kind that a file needs is imported.
_KINDS: dict[str, tuple[str, str]] = {
    "recurrent": ("tautnet.models.recurrent", "RecurrentModel"),
    "table": ("tautnet.models.table", "TableModel"),
}


def load(path: FilePath) -> Any:
    """Open a model written by its ``save`` method or by the command line.

    Loading runs no code from the file. A file that is damaged, is no tautnet model or comes from
    a newer version raises ``InputError``.
    """
    return _model(archive.read(path), path)


def from_bytes(content: bytes) -> Any:
    """The model whose file holds these bytes. Pickles name this function, so it must stay here."""
    return _model(archive.read_stream(io.BytesIO(content), "the pickle"), "the pickle")


def _model(contents: archive.Contents, path: FilePath) -> Any:
    kind, header, arrays = contents
    if kind not in _KINDS:
        raise InputError(f"{path} holds a {kind!r} model, which needs a newer version of tautnet")
    module, name = _KINDS[kind]
    model_class = getattr(importlib.import_module(module), name)
    try:
        return model_class._from_archive(header, arrays)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise archive.damaged(path, error) from error
