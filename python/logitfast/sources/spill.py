"""Batches parked in a temporary file."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import pyarrow as pa

from ..errors import DataError
from .reader import Batch


class SpillFile:
    """Bytes in a file without a name, which the system removes even if the process is killed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        with _disk_faults():
            self._file = tempfile.TemporaryFile(prefix="logitfast-")  # noqa: SIM115

    def append(self, write: Callable[[IO[bytes]], object]) -> tuple[int, int]:
        """Let `write` add to the end. The result is the start and the length of what it wrote."""
        with self._lock, _disk_faults():
            start = self._file.seek(0, os.SEEK_END)
            write(self._file)
            self._file.flush()
            return start, self._file.tell() - start

    def read(self, start: int, length: int) -> pa.Buffer:
        buffer = pa.allocate_buffer(length)
        with self._lock, _disk_faults():
            self._file.seek(start)
            self._file.readinto(buffer)
        return buffer

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing fails to flush but still closes
            self._file.close()


class Spill:
    """Batches in a `SpillFile`, each as an IPC stream."""

    def __init__(self) -> None:
        self._index: list[tuple[int, int, str, int]] = []
        self._file = SpillFile()

    def append(self, batch: Batch) -> int:
        """Park a batch, and return its place."""

        def write(file: IO[bytes]) -> None:
            with pa.ipc.new_stream(file, batch.table.schema) as writer:
                writer.write_table(batch.table)

        start, length = self._file.append(write)
        self._index.append((start, length, batch.origin, batch.first_row))
        return len(self._index) - 1

    def __getitem__(self, place: int) -> Batch:
        start, length, origin, first_row = self._index[place]
        table = pa.ipc.open_stream(self._file.read(start, length)).read_all()
        return Batch(table, origin, first_row)

    def nbytes(self, place: int) -> int:
        _, length, _, _ = self._index[place]
        return length

    def __iter__(self) -> Iterator[Batch]:
        return (self[place] for place in range(len(self._index)))

    def close(self) -> None:
        self._file.close()


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"the data exceeds memory_limit, and its temporary copy in {tempfile.tempdir or 'TMPDIR'} failed: "
            f"{error.strerror or error}; free some space, set TMPDIR to a larger disk, or raise memory_limit"
        ) from error
