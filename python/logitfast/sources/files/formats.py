"""Which format a file is in."""

from __future__ import annotations

import os
from typing import Literal

Format = Literal["parquet", "ipc", "csv"]

SUFFIXES: dict[str, Format] = {
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
    ".arrow": "ipc",
    ".arrows": "ipc",
    ".feather": "ipc",
    ".ipc": "ipc",
    ".csv": "csv",
    ".tsv": "csv",
    ".csv.gz": "csv",
    ".tsv.gz": "csv",
}
IPC_FILE_MAGIC = b"ARROW1"


def format_of(name: str) -> Format | None:
    """The format that a file's name announces."""
    return next((form for suffix, form in SUFFIXES.items() if name.lower().endswith(suffix)), None)


def format_in(head: bytes) -> Format | None:
    """The binary format that begins with these bytes."""
    if head.startswith(b"PAR1"):
        return "parquet"
    return "ipc" if head.startswith((IPC_FILE_MAGIC, b"\xff\xff\xff\xff")) else None


def is_gzipped(name: str) -> bool:
    return os.path.splitext(name)[1].lower() == ".gz"
