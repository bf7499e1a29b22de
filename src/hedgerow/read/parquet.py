"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa

from hedgerow.errors import DataError
from hedgerow.read.source import CHUNK_ROWS, Options, Source


def read_parquet(source: Source, _options: Options) -> Iterator[pa.Table]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.path, pre_buffer=False) as file:
            yield file.schema_arrow.empty_table()
            for batch in file.iter_batches(CHUNK_ROWS):
                yield pa.Table.from_batches([batch])
    except OSError as error:  # what Arrow raises for a damaged page
        raise DataError(f"cannot be read as Parquet ({error}).") from error
