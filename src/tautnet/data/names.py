"""Matching a column to the name that a user typed, and to the unit that a model expects."""

import difflib
import os
import re
import shlex
import unicodedata
from collections.abc import Callable, Sequence

from tautnet.data.units import PREFIXES, is_description, plain, split_brackets, split_suffix
from tautnet.errors import InputError, warn

_MOST_LISTED = 12


def fold(text: str) -> str:
    """Drop case, spaces, underscores, Unicode forms and a spreadsheet's mark of text."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", text).casefold()).removeprefix("'")


def matches(wanted: str, names: Sequence[str], units: Sequence[str]) -> list[int]:
    """The positions of the names that fit ``wanted`` by the strictest rule that any fits."""
    bare, unit = split_brackets(wanted.strip())
    key = fold(wanted)
    rules: tuple[Callable[[str, str], bool], ...] = (
        lambda name, own: name == wanted,
        lambda name, own: name == bare and own == unit,
        lambda name, own: fold(name) == key,
        lambda name, own: fold(name) == fold(bare) and own in ("", unit),
        lambda name, own: fold(split_brackets(name)[0]) == key,
        lambda name, own: fold(split_suffix(name)[0]) == key,
        lambda name, own: (fold(name), own) == (fold(split_suffix(wanted)[0]), suffix),
    )
    suffix = split_suffix(wanted)[1]
    for rule in rules:
        if found := [k for k, pair in enumerate(zip(names, units, strict=True)) if rule(*pair)]:
            return found
    return []


def find(
    wanted: str, names: Sequence[str], units: Sequence[str], owner: str, what: str = "column"
) -> int:
    """The position of the one name that fits ``wanted``."""
    found = matches(wanted, names, units)
    if len(found) == 1:
        return found[0]
    if found:
        fitting = listed([names[k] for k in found])
        raise InputError(f"{owner} has several {what}s that fit {wanted!r}: {fitting}")
    raise absent(wanted, names, owner, what)


def absent(wanted: str, names: Sequence[str], owner: str, what: str) -> InputError:
    """The error for a name that fits none, with the nearest that there are."""
    folded = {fold(name): name for name in names}
    near = [folded[key] for key in difflib.get_close_matches(fold(wanted), folded)]
    hint = f"Nearest: {listed(near)}. " if near else ""
    plural = what.capitalize().removesuffix("s") + "s"
    return InputError(f"{owner} has no {what} {wanted!r}. {hint}{plural}: {listed(names)}")


def listed(names: Sequence[str]) -> str:
    """Quote names for a message, cutting a long list short."""
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return (", ".join(map(repr, names[:_MOST_LISTED])) or "none") + more


def for_shell(word: str | os.PathLike[str]) -> str:
    """A name or a path as the user must type it. Windows' cmd knows no single quotes."""
    text = os.fspath(word)
    if os.name != "nt":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:/\\-]+", text) else '"' + text.replace('"', '""') + '"'


def is_time_name(name: str) -> bool:
    """Whether people or instruments use this name for time, with or without a unit."""
    usual = r"t|tout|time|timestamps?|datetime|datenum|elapsed(time)?|xvalue|zeit|temps|tiempo"
    return bool(re.fullmatch(usual, fold(split_suffix(split_brackets(name)[0])[0])))


def check_unit(name: str, given: str, trained: str) -> None:
    """Refuse a unit that differs from the model's by a prefix, and warn of any other change."""
    pair = [plain(unit).replace(" ", "").replace("μ", "u") for unit in (given, trained)]
    if not all(pair) or pair[0] == pair[1] or is_description(trained):
        return
    message = f"{name!r} is in {given}, but the model was trained on {trained}"
    bases = [{unit.removeprefix(prefix) for prefix in PREFIXES} - {""} for unit in pair]
    if bases[0] & bases[1]:
        raise InputError(f"{message}. Convert the column first")
    warn(f"{message}. Its values are used as they are")
