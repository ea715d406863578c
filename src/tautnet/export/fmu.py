"""The FMI 2.0 co-simulation export: the exported C, the wrapper ``fmu.c``, and the XML."""

import re
import uuid
import zipfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from tautnet import __version__
from tautnet.data.names import for_shell
from tautnet.data.units import seconds_in
from tautnet.data.writing import FilePath, atomic_output, check_output
from tautnet.errors import InputError, require_choice, warn
from tautnet.export.binaries import TARGETS, compiled
from tautnet.export.c_files import c_texts, identifier
from tautnet.export.description import Description, codes, describe, distinct
from tautnet.export.feedthrough import feedthrough
from tautnet.models.step import Step

_WRAPPER = """\
#include "{name}.h"

#ifndef FMI2_FUNCTION_PREFIX
#define FMI2_FUNCTION_PREFIX {name}_
#endif
#define GUID "{guid}"
#define START_INPUTS {starts}
#define STEP {step!r}
#define INIT {name}_init
#define ADVANCE {name}_step
enum {{ STATES = {NAME}_STATES, INPUTS = {NAME}_INPUTS, OUTPUTS = {NAME}_OUTPUTS }};

"""
# What XML cannot hold, and the tab and line ends that the standard forbids in a name.
_FORBIDDEN = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def to_fmu(model: Any, path: FilePath, *, platform: str | Sequence[str] = ()) -> None:
    """Write an FMI 2.0 co-simulation FMU, whose variables have the columns' names and units.

    It holds its C sources, and a binary for this system if there is a C compiler: the one that
    the environment's ``CC`` names, or else ``cc``, ``gcc``, ``clang`` or that of the extra ``fmu``.
    Without one, a warning says how to finish it.

    Args:
        model: Any model, or a fitted estimator.
        path: The file to write, which ends in ``.fmu``.
        platform: One or more of ``"win64"``, ``"linux64"`` and ``"darwin64"`` to build for
            instead. If one cannot be built, nothing is written.
    """
    platforms = [platform] if isinstance(platform, str) else list(platform)
    for one in platforms:
        require_choice("platform", one, TARGETS)
    if Path(path).suffix != ".fmu":
        raise InputError(f"an FMU needs a path that ends in .fmu, such as plant.fmu, not {path}")
    check_output(path)
    description, name = describe(model), identifier(Path(path).stem)
    step = description.step
    code, header = c_texts([description], name)
    guid = f"{{{uuid.uuid5(uuid.NAMESPACE_OID, code + header)}}}"
    starts = (step.signals.inputs.offset if step else np.zeros(len(description.inputs))).tolist()
    wrapper = _WRAPPER.format(
        name=name,
        NAME=name.upper(),
        guid=guid,
        starts=", ".join(map(repr, starts or [0.0])),
        step=_seconds(step) if step else 0.0,
    )
    wrapper += files(__package__).joinpath("fmu.c").read_text(encoding="utf-8")
    texts = {f"{name}.h": header, f"{name}.c": code, f"{name}_fmu.c": wrapper}
    sources = {file: text.encode() for file, text in texts.items()}
    entries = {
        "modelDescription.xml": _model_description(description, name, guid, starts),
        **{f"sources/{file}": text for file, text in sources.items()},
        **_binaries(sources, name, platforms, path),
    }
    with atomic_output(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for entry, content in entries.items():
            info = zipfile.ZipInfo(entry)  # without a date, so that equal models give equal bytes
            info.external_attr = 0o100644 << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)


def _binaries(
    sources: dict[str, bytes], name: str, platforms: list[str], path: FilePath
) -> dict[str, bytes]:
    if platforms:
        return dict(pair for one in platforms for pair in compiled(sources, name, one).items())
    try:
        return compiled(sources, name, None)
    except InputError as error:
        warn(
            f"the FMU holds only its sources: {error} and export it again. Or, where there is a "
            f"compiler, run: fmpy compile {for_shell(path)}"
        )
        return {}


def _text(text: str) -> str:
    return _FORBIDDEN.sub(" ", text)


def _model_description(
    description: Description, name: str, guid: str, starts: list[float]
) -> bytes:
    root = Element(
        "fmiModelDescription",
        fmiVersion="2.0",
        modelName=name,
        guid=guid,
        description=_text(" ".join(description.notes)),
        generationTool=f"tautnet {__version__}",
        variableNamingConvention="flat",
    )
    can = (
        "canHandleVariableCommunicationStepSize",
        "canNotUseMemoryManagementFunctions",
        "canGetAndSetFMUstate",
        "canSerializeFMUstate",
    )
    slave = SubElement(root, "CoSimulation", dict.fromkeys(can, "true"), modelIdentifier=name)
    listed = SubElement(slave, "SourceFiles")
    listed.extend([Element("File", name=file) for file in (f"{name}.c", f"{name}_fmu.c")])
    variables = description.inputs + description.outputs
    if units := dict.fromkeys(_text(one.unit) for one in variables if one.unit):
        SubElement(root, "UnitDefinitions").extend([Element("Unit", name=unit) for unit in units])
    SubElement(SubElement(root, "LogCategories"), "Category", name="logStatusError")
    if description.step:
        SubElement(root, "DefaultExperiment", stepSize=repr(_seconds(description.step)))
    listed, labels = SubElement(root, "ModelVariables"), distinct(_text(v.name) for v in variables)
    for k, (label, variable) in enumerate(zip(labels, variables, strict=True)):
        causality = "input" if k < len(starts) else "output"
        scalar = SubElement(
            listed, "ScalarVariable", name=label, valueReference=str(k), causality=causality
        )
        if variable.categories:
            scalar.set("description", _text(codes(variable)))
        real = SubElement(scalar, "Real", {"unit": _text(variable.unit)} if variable.unit else {})
        if causality == "input":
            real.set("start", repr(starts[k]))
    structure = SubElement(root, "ModelStructure")
    direct = [" ".join(map(str, np.flatnonzero(row) + 1)) for row in feedthrough(description)]
    for part in ("Outputs", "InitialUnknowns"):
        SubElement(structure, part).extend(
            Element("Unknown", index=str(k), dependencies=inputs)
            for k, inputs in enumerate(direct, start=len(starts) + 1)
        )
    indent(root)
    return bytes(tostring(root, encoding="UTF-8", xml_declaration=True))


def _seconds(step: Step) -> float:
    """An importer's time is in seconds, whatever the unit of a user's equations."""
    return step.interval * (seconds_in(step.signals.time_unit) or 1)
