"""Yardsticks: what the machine needs to read the files."""

import pyarrow.csv
import pyarrow.parquet

from benches.data import Data


def read_file(data: Data, kind: str):
    read = {"parquet": pyarrow.parquet.read_table, "csv": pyarrow.csv.read_csv}[kind]
    return lambda: read(data.file(kind))


def stream(data: Data, copies: int = 1):
    """Decode every batch and keep none."""
    files = data.files(copies)

    def run():
        for path in files:
            with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                for _ in file.iter_batches():
                    pass

    return run
