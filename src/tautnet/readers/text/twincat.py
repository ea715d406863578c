"""The heading of a TwinCAT Scope export: two columns for each signal, of keys and values."""

from collections.abc import Sequence

_FILETIME_DIGITS = 18  # Windows' count of 100 ns since 1601


def scope_heading(
    above: Sequence[Sequence[str]], sample: Sequence[str]
) -> tuple[list[str], list[str]] | None:
    """The names and units, if the lines above the first sample are such a heading."""
    values = {cells[0].lower(): cells[1::2] for cells in above if cells}
    if not {"name", "sampletime[ms]"} <= values.keys():
        return None
    names = [name for name in values["name"] if name]
    units = [unit.replace("(None)", "") for unit in values.get("unit", [])]
    clock = "100ns" if sample[0].isdigit() and len(sample[0]) == _FILETIME_DIGITS else "ms"
    return (
        [cell for name in names for cell in ("time", name)],
        [cell for unit in (units + [""] * len(names))[: len(names)] for cell in (clock, unit)],
    )
