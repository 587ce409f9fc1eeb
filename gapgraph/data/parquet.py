"""Parquet tables."""

import re

from gapgraph.data.dataset import Dataset, Request
from gapgraph.data.source import check_unpacked, reading_as
from gapgraph.data.tables import from_table
from gapgraph.errors import import_extra


def read_parquet(content: bytes, request: Request) -> Dataset:
    """The columns with the types that the file gives them."""
    pyarrow, parquet = import_extra("pyarrow", "tables"), import_extra("pyarrow.parquet", "tables")
    with reading_as("Parquet", request.path):
        file = parquet.ParquetFile(pyarrow.BufferReader(content), page_checksum_verification=True)
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        n_cells = sum(abs(group.num_rows) * group.num_columns for group in groups)
        check_unpacked(request.path, len(content), max(2 * n_cells, sum(group.total_byte_size for group in groups)))
        names = [name for name in file.schema_arrow.names if not re.fullmatch(r"__index_level_\d+__", name)]
        frame = file.read(names).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    frame.index += 1
    return from_table(frame, request, request.targets, request.decimal, typed=True)
