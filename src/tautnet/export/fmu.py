"""The FMI 2.0 co-simulation export: the exported C, the wrapper ``fmu.c``, and the XML."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import uuid
import zipfile
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from tautnet import __version__
from tautnet.data.writing import FilePath, atomic_output, check_output
from tautnet.errors import InputError, warn
from tautnet.export.c_files import c_texts, identifier
from tautnet.export.description import Description, codes, describe, distinct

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
_FLAGS = ("-std=c99", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-DFMU_ALONE")
_PLATFORMS = {"win32": ("win", "dll"), "darwin": ("darwin", "dylib")}
# What XML cannot hold, and the tab and line ends that the standard forbids in a name.
_FORBIDDEN = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def to_fmu(model: Any, path: FilePath) -> None:
    """Write an FMI 2.0 co-simulation FMU, whose variables have the columns' names and units.

    It holds its C sources, and a binary for this platform if there is a C compiler: the one that
    the environment's ``CC`` names, or else ``cc``, ``gcc`` or ``clang``. Without one, a warning
    says how to finish it.

    Args:
        model: Any model, or a fitted estimator.
        path: The file to write, which ends in ``.fmu``.
    """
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
        step=step.interval if step else 0.0,
    )
    wrapper += files(__package__).joinpath("fmu.c").read_text(encoding="utf-8")
    texts = {f"{name}.h": header, f"{name}.c": code, f"{name}_fmu.c": wrapper}
    sources = {file: text.encode() for file, text in texts.items()}
    entries = {
        "modelDescription.xml": _model_description(description, name, guid, starts),
        **{f"sources/{file}": text for file, text in sources.items()},
        **_binary(sources, name, path),
    }
    with atomic_output(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for entry, content in entries.items():
            info = zipfile.ZipInfo(entry)  # without a date, so that equal models give equal bytes
            info.external_attr = 0o100644 << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)


def _binary(sources: dict[str, bytes], name: str, path: FilePath) -> dict[str, bytes]:
    """The archive's entry for this platform's library, if it can be built."""
    system, extension = _PLATFORMS.get(sys.platform, (sys.platform, "so"))
    library, bits = f"{name}.{extension}", 64 if sys.maxsize > 2**32 else 32
    found = next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")
    compiler = shlex.split(os.environ.get("CC", ""), posix=os.name == "posix") or [found]
    command = [*compiler, *_FLAGS, f"{name}.c", f"{name}_fmu.c", "-o", library, "-lm"]
    with TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_bytes(text)
        try:
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            return {f"binaries/{system}{bits}/{library}": Path(folder, library).read_bytes()}
        except OSError:
            cause = "no C compiler was found"
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace").strip().partition("\n")[0]
            cause = f"{compiler[0]} failed ({said or f'status {error.returncode}'})"
    warn(
        f"{cause}, so the FMU holds only its sources. To finish it where there is a compiler, "
        f"export it again, or run: pip install fmpy && fmpy compile {shlex.quote(os.fspath(path))}"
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
        SubElement(root, "DefaultExperiment", stepSize=repr(description.step.interval))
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
    for part in ("Outputs", "InitialUnknowns"):
        outputs = range(len(starts) + 1, len(variables) + 1)
        SubElement(structure, part).extend([Element("Unknown", index=str(k)) for k in outputs])
    indent(root)
    return bytes(tostring(root, encoding="UTF-8", xml_declaration=True))
