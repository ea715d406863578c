"""Parquet files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tautnet.data import limits
from tautnet.data.table import Table
from tautnet.errors import import_extra
from tautnet.readers.options import ReadOptions
from tautnet.readers.variables import check_size, from_frame


def read_parquet(path: Path, options: ReadOptions) -> Table:
    arrow = import_extra("pyarrow", "parquet")
    parquet = import_extra("pyarrow.parquet", "parquet")
    about, schema = parquet.read_metadata(path), parquet.read_schema(path)
    check_size(about.num_rows, about.num_columns)
    groups = [about.row_group(k) for k in range(about.num_row_groups)]
    limits.check(limits.UNPACKED_BYTES, sum(group.total_byte_size for group in groups), "it")
    skipped = [f.name for f in schema if f.type.num_fields or "binary" in str(f.type)]
    kept = [name for name in schema.names if name not in skipped]
    # Text stays coded until its size is known, where the library can do that.
    chunks = [group.column(k) for group in groups for k in range(group.num_columns)]
    plain = {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
    batches, size = [], 8 * about.num_rows * len(kept)
    with parquet.ParquetFile(path, read_dictionary=set(kept) - plain) as file:
        for batch in file.iter_batches(columns=kept):
            size += sum(map(_text_bytes, batch.columns))
            limits.check(limits.UNPACKED_BYTES, size, "it")
            batches.append(batch)
    frame = (arrow.Table.from_batches(batches) if batches else schema.empty_table()).to_pandas()
    how = {"format": "Parquet"} | ({"skipped": skipped} if skipped else {})
    return replace(from_frame(frame, options), how=how)


def _text_bytes(cells: Any) -> int:
    from pyarrow import compute, types

    if "string" not in str(cells.type):
        return 0
    if not types.is_dictionary(cells.type):
        return int(cells.nbytes)
    return compute.binary_length(cells.dictionary).take(cells.indices).sum().as_py() or 0
