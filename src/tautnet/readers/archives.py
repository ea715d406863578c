"""A file inside gzip or zip, unpacked to a scratch folder."""

import gzip
import shutil
import zipfile
from pathlib import Path, PurePosixPath

from tautnet.data import limits
from tautnet.data.names import find, listed
from tautnet.errors import InputError


def unpack_gzip(path: Path, folder: Path) -> Path:
    target = folder / f"unpacked{Path(path.stem).suffix}"
    with gzip.open(path) as packed:
        # gzip's own note of the size wraps round at 4 GB, so the bytes are counted.
        if packed.seek(limits.UNPACKED_BYTES.most + 1) > limits.UNPACKED_BYTES.most:
            raise InputError(f"it unpacks past the limit of {limits.UNPACKED_BYTES.most:,} bytes")
        packed.seek(0)
        with target.open("wb") as file:
            shutil.copyfileobj(packed, file)
    return target


def unpack_zip(path: Path, folder: Path, wanted: str | None) -> Path:
    """Unpack the only file, or the one that is named."""
    with zipfile.ZipFile(path) as archive:
        files = [m.filename for m in archive.infolist() if not m.is_dir()]
        names = [name for name in files if not PurePosixPath(name).name.startswith(".")]
        if "content.xml" in names or "xl/workbook.bin" in names:
            raise InputError("it is a kind of workbook that is not read. Save it as .xlsx")
        if len(names) != 1 and not wanted:
            raise InputError(f"it is a zip archive of {listed(names)}. Name one with --sheet")
        name = names[find(wanted, names, [""] * len(names), "it", "file") if wanted else 0]
        target = folder / f"unpacked{PurePosixPath(name).suffix}"
        with archive.open(name) as packed, target.open("wb") as file:
            shutil.copyfileobj(packed, file)
    return target
