"""The C export: a source file and its header, in C99, with no allocation and no mutable global."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tautnet.arrays import Array
from tautnet.data.outputs import EXPORTS
from tautnet.data.writing import FilePath, atomic_output, check_output
from tautnet.errors import InputError, require_choice
from tautnet.export.c_code import TYPES, Source
from tautnet.export.description import Description, as_model, describe
from tautnet.export.precision import single_precision
from tautnet.models.observer_step import NO_OBSERVER, has_observer
from tautnet.models.step import Step

_HEADER = """\
{comment}

#ifndef TAUTNET_{NAME}_H
#define TAUTNET_{NAME}_H

{macros}

#ifdef __cplusplus
extern "C" {{
#endif

{prototypes}

#ifdef __cplusplus
}}
#endif

#endif
"""

_STEP_PROTOTYPES = """\
// Put the stored initial state into x[{NAME}_STATES].
void {name}_init({real} *x);

// Give this sample's outputs y for its inputs u, and then advance x.{about_u}
void {name}_step({real} *x, const {real} *u, {real} *y);"""

_OBSERVER_PROTOTYPES = """\
// Start the observer, whose state is z[{NAME}_OBSERVER_STATES].
void {name}_observer_init({real} *z);

// Predict this sample's outputs, and then correct z with the measured y. NAN marks a missing
// measurement. To forecast, go on with a copy of z, and NAN for every y.{about_u}
void {name}_observe({real} *z, const {real} *u, const {real} *y, {real} *predicted);

// The same, with the 95% interval in which y was expected.
void {name}_observe_interval(
    {real} *z, const {real} *u, const {real} *y, {real} *predicted, {real} *low, {real} *high);"""

_WITHOUT_INTERVAL = """
void {name}_observe({real} *z, const {real} *u, const {real} *y, {real} *predicted)
{{
    {real} low[{NAME}_OUTPUTS], high[{NAME}_OUTPUTS];
    {name}_observe_interval(z, u, y, predicted, low, high);
}}
"""

_RECURRENT = """\
void {name}_{init}({real} *{x})
{{
    for (int i = 0; i < {size}; ++i) {x}[i] = {initial}[i];
}}

void {name}_{step}({real} *{x}, {signals})
{{
    {real} next[{states}];
{hold}{body}
    for (int i = 0; i < {states}; ++i) {x}[i] = next[i];
}}
"""

_HOLD = """\
    for (int i = 0; i < {inputs}; ++i)
        if (isfinite(u[i])) {x}[{states} + i] = u[i];
    u = {x} + {states};
"""

_TABLE_PROTOTYPES = """\
// Give the outputs y for one row's inputs u.
void {name}_predict(const {real} *u, {real} *y);

// The same, for code written for recurrent models. The one number in x means nothing.
void {name}_init({real} *x);
void {name}_step({real} *x, const {real} *u, {real} *y);"""

_TABLE = """\
void {name}_predict(const {real} *u, {real} *y)
{{
{body}
}}

void {name}_init({real} *x)
{{
    x[0] = 0;
}}

void {name}_step({real} *x, const {real} *u, {real} *y)
{{
    (void)x;
    {name}_predict(u, y);
}}
"""

_STD_PROTOTYPES = """\
// Give the outputs y, and the standard deviation of a new observation of each.
void {name}_predict_std(const {real} *u, {real} *y, {real} *std);"""

_STD = """\
void {name}_predict_std(const {real} *u, {real} *y, {real} *std)
{{
{body}
}}
"""


def to_c(
    model: Any, path: FilePath, *, dtype: str = "float64", std: bool = False, force: bool = False
) -> None:
    """Write ``name.c`` and ``name.h``: C99 that allocates nothing and needs only ``math.h``.

    The header declares ``NAME_STATES``, ``name_init(x)`` and ``name_step(x, u, y)``. A model with
    a noise model adds ``NAME_OBSERVER_STATES``, ``name_observer_init(z)``,
    ``name_observe(z, u, y, predicted)`` and ``name_observe_interval``, which also gives ``low`` and
    ``high``. A table model adds ``name_predict(u, y)``.

    Args:
        model: Any model, or a fitted estimator.
        path: The source file. Its stem, made into an identifier, is ``name``.
        dtype: ``"float32"`` makes every number a ``float``. The header then gives the measured
            error, and a warning says if single precision is not enough.
        std: Add a table model's ``name_predict_std(u, y, std)``.
        force: Replace a source or a header that is not an earlier export.
    """
    write_c(model, path, dtype, std, force)


def write_c(given: Any, path: FilePath, dtype: str, std: bool, force: bool) -> list[str]:
    """``to_c``, which also returns the header's remarks on memory, the observer and precision."""
    require_choice("dtype", dtype, TYPES)
    source_path, header_path = c_paths(path)
    for one in (source_path, header_path):
        check_output(one, kind=EXPORTS["c"], force=force)
    model = as_model(given)
    descriptions, remarks = [describe(model)], []
    step = descriptions[0].step
    if std or (step and has_observer(step)):
        descriptions.append(
            describe(model, observer=not std, std=std, interval=not std, dtype=dtype)
        )
    elif step:
        remarks.append(f"{NO_OBSERVER[0].upper()}{NO_OBSERVER[1:]}.")
    if dtype == "float32":
        remarks += single_precision(model, descriptions)
    remarks += [_memory(one, dtype) for one in descriptions if one.step]
    texts = c_texts(descriptions, source_path.stem, dtype, remarks)
    with atomic_output(source_path) as first, atomic_output(header_path) as second:
        first.write_text(texts[0], encoding="utf-8")
        second.write_text(texts[1], encoding="utf-8")
    return remarks


def _memory(description: Description, dtype: str) -> str:
    """What a recurrent function needs. A compiler may share arrays, and adds its own frames."""
    assert description.step
    source, function, step = Source(dtype), description.function, description.step
    source.body(function, [*description.arguments], [*description.results])
    numbers = len(c_state(step)), source.stack[function] + sum(description.results.values())
    state, stack = np.dtype(dtype).itemsize * np.array(numbers)
    who = "The observer" if "z" in description.arguments else "The free run"
    return (
        f"{who} has a state of {state:,} bytes, and up to {stack:,} bytes of arrays on the stack."
    )


def c_paths(path: FilePath) -> tuple[Path, Path]:
    """The source file and its header."""
    source = Path(path)
    if source.suffix != ".c":
        raise InputError(f"the C export needs a path that ends in .c, such as model.c, not {path}")
    if re.search(r'["\\]|\?\?', source.name) or not source.name.isprintable():
        raise InputError(f"C cannot include a header named after {source.name!r}; choose another")
    return source, source.with_suffix(".h")


def identifier(stem: str) -> str:
    """A file's name as one that C allows."""
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"\W", "_", plain)
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def c_texts(
    descriptions: Sequence[Description],
    stem: str,
    dtype: str = "float64",
    remarks: Sequence[str] = (),
) -> tuple[str, str]:
    """The source and the header of a model, and perhaps of its observer or standard deviation."""
    first, source, name = descriptions[0], Source(dtype), identifier(stem)
    about_u = (
        "\n// An input that is NaN keeps its last value." if first.inputs else " u may be NULL."
    )
    names = {"name": name, "NAME": name.upper(), "real": source.real, "about_u": about_u}
    prototypes, code = zip(*(_public(one, source, names) for one in descriptions), strict=True)
    lines = [*first.notes, *remarks, "", *first.legend("{}[{}]", 0)]
    macros: dict[str, object] = {"STATES": 1}
    macros |= {"INPUTS": len(first.inputs), "OUTPUTS": len(first.outputs)}
    for one, size, letter in zip(descriptions, ("STATES", "OBSERVER_STATES"), "xz", strict=False):
        if one.step:
            lines += [f"{letter}[{at[0]}..{at[-1]}]  {meaning}" for at, meaning in one.step.layout]
            states, whole = len(one.step.initial), len(c_state(one.step))
            lines += [f"{letter}[{states}..{whole - 1}]  the last inputs"] * (whole > states)
            macros |= {"STEP": source.number(one.step.interval), size: whole}
    # Line comments, because no text can end one early.
    header = _HEADER.format(
        comment="\n".join(f"// {line}".rstrip() for line in lines),
        macros="\n".join(f"#define {names['NAME']}_{key} {size}" for key, size in macros.items()),
        prototypes="\n\n".join(prototypes),
        **names,
    )
    top = f'// {first.notes[0]}\n\n#include "{stem}.h"\n\n#include <math.h>\n\n{source}\n'
    return "\n".join([top, *code]), header


def c_state(step: Step) -> Array:
    """The initial state in C, which ends with the last inputs. Those start at their means."""
    return np.concatenate([step.initial, step.signals.inputs.offset])


def _public(description: Description, source: Source, names: dict[str, str]) -> tuple[str, str]:
    """The prototypes and the definitions of what the user calls."""
    function, arguments, results = (
        description.function,
        [*description.arguments],
        [*description.results],
    )
    if description.step is None:
        prototypes, code = (_STD_PROTOTYPES, _STD) if results[1:] else (_TABLE_PROTOTYPES, _TABLE)
        body = source.body(function, arguments, results)
        return prototypes.format(**names), code.format(body=body, **names)
    prototypes, init, step, size = (
        (_OBSERVER_PROTOTYPES, "observer_init", "observe_interval", "OBSERVER_STATES")
        if "z" in arguments
        else (_STEP_PROTOTYPES, "init", "step", "STATES")
    )
    sizes = {"x": arguments[0], "states": len(description.step.initial)}
    hold = _HOLD.format(inputs=f"{names['NAME']}_INPUTS", **sizes) if description.inputs else ""
    given = [f"const {source.real} *{name}" for name in arguments[1:]]
    code = (_RECURRENT + _WITHOUT_INTERVAL * ("z" in arguments)).format(
        init=init,
        step=step,
        size=f"{names['NAME']}_{size}",
        hold=hold,
        signals=", ".join(given + [f"{source.real} *{name}" for name in results[1:]]),
        body=source.body(function, arguments, ["next", *results[1:]]),
        initial=source.array("initial_state", c_state(description.step)),
        **sizes,
        **names,
    )
    return prototypes.format(**names), code
