"""Which format a file is in."""

from __future__ import annotations

import os
import re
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
FEATHER_V1_MAGIC = b"FEA1"
PARQUET_MAGIC = b"PAR1"
_IPC_STREAM_MAGIC = b"\xff\xff\xff\xff"
"""The continuation marker, with which each message of an Arrow stream begins."""
HEAD_BYTES = 8
"""Enough for any of these."""

_COMPRESSED_SUFFIXES = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".lz4": "lz4",
    ".br": "brotli",
    ".xz": "xz",
    ".zip": "zip",
    ".snappy": "snappy",
    ".deflate": "deflate",
}
# The magic numbers of each format. The others have none, and are known only by their suffix.
_COMPRESSED_HEADS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK\x03\x04",
}


def format_of(name: str) -> Format | None:
    """The format that a file's name announces."""
    return next((form for suffix, form in SUFFIXES.items() if name.lower().endswith(suffix)), None)


def format_in(head: bytes) -> Format | None:
    """The binary format that begins with these bytes."""
    if head.startswith(PARQUET_MAGIC):
        return "parquet"
    return "ipc" if head.startswith((IPC_FILE_MAGIC, FEATHER_V1_MAGIC, _IPC_STREAM_MAGIC)) else None


def without_compression(name: str) -> str:
    """The name, in lower case, that a file would have once it is decompressed."""
    stem, suffix = os.path.splitext(name.lower())
    return stem if suffix in _COMPRESSED_SUFFIXES else name.lower()


def compression_of(name: str, head: bytes) -> str | None:
    """The codec of a file that begins with these bytes. A browser may unpack a download and leave its name."""
    for codec, magic in _COMPRESSED_HEADS.items():
        if re.match(magic, head):
            return codec
    named = _COMPRESSED_SUFFIXES.get(os.path.splitext(name)[1].lower())
    return None if named in _COMPRESSED_HEADS else named


def is_gzipped(name: str) -> bool:
    return os.path.splitext(name)[1].lower() == ".gz"
