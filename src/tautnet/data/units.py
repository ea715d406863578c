"""Recognising units in headers, and converting time to seconds."""

import re
import unicodedata

from tautnet.arrays import Array

_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-12: "ps picosecond",
        1e-9: "ns nsec nanosecond",
        1e-7: "100ns",
        1e-6: "us μs usec μsec microsecond micros",
        1e-3: "ms msec millisecond millis millisekunden",
        1.0: "s sec second sek sekunde sekunden seconde segundo",
        60.0: "min minute minuten",
        3600.0: "h hr hour std stunden heure",
        86400.0: "d day tage",
    }.items()
    for spelling in spellings.split()
}
PREFIXES = ("", "p", "n", "u", "μ", "m", "c", "h", "k", "M")
_UNIT = re.compile(
    f"({'|'.join(PREFIXES)})(m[23]?|g|A|V|W|Wh|N|Nm|J|K|C|F|H|T|S|Pa|Hz|[lL]|bar|rad|mol|VA|Ω)"
    r"|GHz|GPa|-|a\.u\.|[hm]+:[ms:.]+|.*[%°^].*|\w{1,4}([/*·]\w{1,4})+"
    r"|(?i:(milli|kilo)?(volt|amp|ampere|watt|ohm|newton|meter|metre|gram|degree|count|tick)s?"
    r"|deg ?[cfk]?|celsius|kelvin|percent|rpm|pp[mb]|psi|db[mva]?|lbf?|ft|in|mph|mmhg|torr|utc"
    r"|lux|hpa|gpm|lpm|cfm|psi[ag]|bar[ag]|ph|[*º][cf])"
)
_BRACKETED = re.compile(r"(.*?\S)\s*(?:\(([^()]*)\)|\[([^\[\]]*)\])")
_REMARKED = re.compile(r"(.+?)(?: ?\[([^\[\]]*)\] ?|, (\S+) )\(([^()]*)\)")
_SUFFIXED = re.compile(r"(.+?)(?: in | ?/ ?|_|,? )([^\s_]+)")


def plain(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).strip()


def seconds_in(unit: str) -> float | None:
    """The seconds in a unit of time, or None if it is no such unit."""
    key = plain(unit).lower().rstrip(".")
    return _SECONDS.get(key) or (_SECONDS.get(key.removesuffix("s")) if len(key) > 3 else None)


def in_seconds(times: Array, unit: str) -> Array:
    """Convert times in a known unit. Dividing by 1000 rounds once; a factor 0.001 rounds twice."""
    if (seconds := seconds_in(unit) or 1.0) == 1:
        return times
    return times * seconds if seconds > 1 else times / round(1 / seconds)


def bare_unit(cell: str) -> str:
    """A cell of a units row without its brackets. A dash stands for no unit."""
    if re.fullmatch(r"\(.*\)|\[.*\]", cell):
        cell = cell[1:-1].strip()
    return cell if cell.strip("-") else ""


def is_unit(text: str) -> bool:
    """Whether a word is a familiar unit, or is written as one."""
    return bool(seconds_in(text) or _UNIT.fullmatch(plain(text)) or bare_unit(text) != text)


def is_description(text: str) -> bool:
    """Whether a cell is of several words, and more than a unit: ``outlet temp °C``."""
    words = re.findall(r"[^\W\d]{4,}", text)
    spelt_out = bare_unit(text) != text or re.search(r"(?i)\b(per|degrees?)\b|^%", text)
    return " " in text and not spelt_out and not all(map(is_unit, words))


def split_brackets(label: str) -> tuple[str, str]:
    """Split a label before the brackets that end it, whatever they hold."""
    match = _BRACKETED.fullmatch(label)
    return (match[1], (match[2] or match[3] or "").strip()) if match else (label, "")


def split_unit(label: str) -> tuple[str, str]:
    """Split ``speed [m/s]`` or ``speed (m/s)``, but not ``V(out)`` or ``x[0]``."""
    name, unit = split_brackets(label)
    if is_unit(unit) or (label.endswith("]") and not unit.isdigit()):
        return name, bare_unit(unit)
    return label, ""


def split_label(label: str) -> tuple[str, str]:
    """As ``split_unit``, but a remark may follow: ``Heat [W](Hourly)``, ``Temp, °C (S/N: 7)``."""
    name, unit = split_unit(label)
    if name == label and (match := _REMARKED.fullmatch(label)):
        unit = match[3] or match[2]
        if is_unit(unit) or (":" in match[4] if match[3] else not unit.isdigit()):
            return match[1], unit
        return label, ""
    return name, unit


def split_suffix(name: str) -> tuple[str, str]:
    """Split ``time_ms``, ``t/ms`` or ``time in ms``, but not ``y_fit``."""
    match = _SUFFIXED.fullmatch(name)
    return (match[1], match[2]) if match and is_unit(match[2]) else (name, "")
