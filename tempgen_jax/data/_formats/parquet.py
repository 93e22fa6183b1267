"""Parquet files, of which only the needed columns are loaded."""

from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from tempgen_jax.data._formats.detect import guarded, library
from tempgen_jax.data._options import HEAD_ROWS, MAX_BYTES, MAX_VALUES, Options, check_width
from tempgen_jax.data._tables.frame import FrameTable
from tempgen_jax.errors import DataError


def open_table(path: Path, options: Options) -> FrameTable:
    arrow = library("pyarrow", "parquet", "Reading a Parquet file")
    with _opened(path) as file:
        meta, schema = file.metadata, file.schema_arrow
        check_width(len(schema.names))
        size = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
        if meta.num_rows > MAX_VALUES or size > MAX_BYTES:
            raise DataError(
                f"The file declares {meta.num_rows:,} rows in {size / 2**30:,.1f} GiB. The limits "
                f"are {MAX_VALUES:,} values and {MAX_BYTES / 2**30:g} GiB. Split the file."
            )
        if not meta.num_rows:
            raise DataError("The table is empty.")
        described = (schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in described if name in schema.names]
        stored = [name for name in schema.names if name not in index]
        head = arrow.Table.from_batches([next(file.iter_batches(HEAD_ROWS))]).to_pandas()
        if head.shape[1] != len(stored):
            raise ValueError("the columns differ from their description")
        table = FrameTable(head, options, load=partial(_load, path, stored, index))
    table.complete = len(head) == meta.num_rows
    return table


def _load(path: Path, stored: list[str], index: list[str], positions: list[int]) -> pd.DataFrame:
    names = [stored[i] for i in positions]
    with _opened(path) as file:
        rows = file.metadata.num_rows
        if rows * len(names) > MAX_VALUES:
            raise DataError(f"There are over {MAX_VALUES:,} values, the limit. Split the file.")
        table = file.read(names + index).select(names + index)
        if len(table) != rows:
            raise ValueError(f"{len(table):,} of {rows:,} rows were found")
        frame = table.to_pandas()
        if frame.shape[1] != len(names):
            raise ValueError("the columns differ from their description")
        return frame


@contextmanager
def _opened(path: Path) -> Generator[Any]:
    parquet = library("pyarrow.parquet", "parquet", "Reading a Parquet file")
    with guarded("The Parquet file"), path.open("rb") as source:
        yield parquet.ParquetFile(source, page_checksum_verification=True)
