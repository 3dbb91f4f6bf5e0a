"""Batches parked in a temporary file."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from ..errors import DataError
from .reader import Batch


class Spill:
    """A file without a name, which the system removes even if the process is killed. Each batch is an IPC stream."""

    def __init__(self) -> None:
        self._index: list[tuple[int, int, str, int]] = []
        self._lock = threading.Lock()
        with _disk_faults():
            self._file = tempfile.TemporaryFile(prefix="logitfast-")  # noqa: SIM115

    def append(self, batch: Batch) -> None:
        with _disk_faults():
            start = self._file.tell()
            with pa.ipc.new_stream(self._file, batch.table.schema) as writer:
                writer.write_table(batch.table)
            self._file.flush()
            self._index.append((start, self._file.tell() - start, batch.origin, batch.first_row))

    def __iter__(self) -> Iterator[Batch]:
        for start, length, origin, first_row in self._index:
            buffer = pa.allocate_buffer(length)
            with self._lock, _disk_faults():
                self._file.seek(start)
                self._file.readinto(buffer)
            yield Batch(pa.ipc.open_stream(buffer).read_all(), origin, first_row)

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, closing fails to flush but still closes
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
