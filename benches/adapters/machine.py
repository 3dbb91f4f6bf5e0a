"""Yardsticks: what the machine needs to read the data, to multiply matrices, or to build a result."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.csv
import pyarrow.parquet

from benches.data import Data

DGEMM_SIZE = 2400


def read(data: Data):
    """Every byte of the columns, once, on all cores."""
    threads = os.cpu_count()
    pool = ThreadPoolExecutor(threads)
    parts = np.array_split(np.ones(data.arrow().nbytes // 8, np.int64), threads)
    return lambda: list(pool.map(np.max, parts))


def series(data: Data):
    """The two labelled vectors that any fit must hand back, from an index that is ready."""
    import pandas as pd

    index, values = pd.Index(["Intercept", *data.numeric_names], dtype=object), np.ones(data.problem.columns + 1)
    return lambda: [pd.Series(values, index, copy=True) for _ in range(2)]


def dgemm(data: Data):
    a, b, product = np.random.default_rng(0).random((3, DGEMM_SIZE, DGEMM_SIZE))
    return lambda: np.matmul(a, b, out=product)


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
