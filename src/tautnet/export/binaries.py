"""Compiling an FMU's sources into a shared library, for this system or for another."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from tautnet.errors import InputError

# FMI's platforms, and the target of each for Zig's cross compiler.
TARGETS = {
    "win64": "x86_64-windows-gnu",
    "linux64": "x86_64-linux-gnu",
    "darwin64": "aarch64-macos",
}
_HOST = {"win32": "win64", "darwin": "darwin64"}.get(sys.platform, "linux64")
_FLAGS = ("-std=c99", "-O2", "-shared", "-DFMU_ALONE")
_UNIX_FLAGS = ("-fPIC", "-fvisibility=hidden", "-lm")  # which Windows' clang rejects


def compiled(sources: Mapping[str, bytes], name: str, platform: str | None) -> dict[str, bytes]:
    """The FMU's entry for a library, from the first compiler that builds one for the platform.

    Without a platform, the library is for whichever the compiler builds for.
    """
    target, causes = platform or _HOST, []
    files = [file for file in sources if file.endswith(".c")]
    flags = [*_FLAGS, *(() if target == "win64" else _UNIX_FLAGS)]
    with TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_bytes(text)
        library = Path(folder, name + (".dll" if target == "win64" else ".so"))
        for compiler in _compilers(platform):
            command = [*compiler, *files, "-o", library.name, *flags]
            done = subprocess.run(
                command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL
            )
            if done.returncode or not library.exists():
                said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
                causes.append(f"{compiler[0]} failed ({said or f'status {done.returncode}'})")
                continue
            found, extension = _platform_of(content := library.read_bytes())
            if platform in (None, found):
                return {f"binaries/{found}/{name}.{extension}": content}
            causes.append(f"{compiler[0]} builds for {found}")
    raise InputError(
        f"{'; '.join(causes) or f'no C compiler for {target} was found'}. For one that builds for "
        'every platform, run in a tautnet checkout: pip install ".[fmu]"'
    )


def _compilers(platform: str | None) -> Iterator[list[str]]:
    """The commands at hand that may build for a platform. ``CC`` alone settles the default."""
    named = os.environ.get("CC", "").strip()
    words = [named] if shutil.which(named) else shlex.split(named, posix=os.name == "posix")
    commands = [[word.strip('"') for word in words]] if named else []
    if platform or not named:
        commands += [["cc"], ["gcc"], ["clang"]] if platform in (None, _HOST) else []
        commands += [["x86_64-w64-mingw32-gcc"]] if platform == "win64" else []
        if importlib.util.find_spec("ziglang"):
            zig = [sys.executable, "-m", "ziglang", "cc", "-s", "-target"]
            commands.append([*zig, TARGETS[platform or _HOST]])
    for program, *arguments in commands:
        if found := shutil.which(program):
            yield [os.path.abspath(found), *arguments]


def _platform_of(library: bytes) -> tuple[str, str]:
    """FMI's platform and extension for a library, from its PE, ELF or Mach-O header."""
    if library.startswith(b"MZ"):
        machine = int.from_bytes(library[60:64], "little") + 4
        return "win32" if library[machine : machine + 2] == b"\x4c\x01" else "win64", "dll"
    if library.startswith(b"\x7fELF"):
        return f"linux{32 * library[4]}", "so"
    return "darwin64", "dylib"
