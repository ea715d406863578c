"""Reading a file with the flags that a model remembers from its training file."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tautnet.errors import InputError
from tautnet.readers.options import ReadOptions

T = TypeVar("T")

# These describe how one file was saved, and the next may be saved otherwise.
_OF_THE_FORM = ("time", "date_order", "decimal", "separator", "encoding", "sheet", "header_line")


def read_as_trained(
    read: Callable[[ReadOptions], T], given: ReadOptions, remembered: Mapping[str, Any]
) -> T:
    """Call ``read`` with the remembered flags under the given ones.

    A file that ``read`` refuses is tried again without the flags for the training file's form.
    """
    options = given.over(remembered)
    plain = given.over({k: v for k, v in remembered.items() if k not in _OF_THE_FORM})
    if options == plain:
        return read(options)
    try:
        with warnings.catch_warnings(record=True, action="always") as told:
            result = read(options)
    except InputError as first:
        try:
            return read(plain)
        except InputError as second:
            if str(first) == str(second):
                raise
            flags = " ".join(
                f"--{name.replace('_', '-')} {value}"
                for name, value in options.flags().items()
                if name not in plain.flags()
            )
            raise InputError(f"with the model's {flags}, {first}. Without, {second}") from None
    for warning in told:
        warnings.warn(warning.message, stacklevel=2)
    return result
