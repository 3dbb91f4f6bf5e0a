"""Hive partition keys: the `year=2024` in a file's path."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ..reader import Needs
from ..tables import is_text
from .listing import File

_NULL = "__HIVE_DEFAULT_PARTITION__"
_NULL_UNLESS_TEXT = ("", "NULL")
"""Labels among labels. Among numbers, dates or booleans they are nulls, as DuckDB 1.2 and others write them."""
_DECIMAL = r"(0|[1-9]\d{0,14})(\.\d+)?"
_EXPONENT = r"[1-9](\.\d+)?[eE][+-]\d+|[1-9]\.\d+E\d+"
_TIME = r"\d{4}-\d\d-\d\d[ T][\d:.]+"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
# Only spellings that the type gives back, so that 007 and 3E2 stay labels.
_SPELLINGS = [
    (r"0|-?[1-9]\d*", pa.int64()),
    (rf"-?({_DECIMAL}|{_EXPONENT}|inf|Infinity)|nan|NaN", pa.float64()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
    (_TIME, pa.timestamp("us")),
    (_TIME, pa.timestamp("ns")),
    (_TIME + _ZONE, pa.timestamp("us", "UTC")),
    (_TIME + _ZONE, pa.timestamp("ns", "UTC")),
    (r"(?i)true|false", pa.bool_()),
]


def keys_in_paths(files: Sequence[File], needs: Needs) -> list[dict[str, Any]]:
    """Each file's keys, as text. Those in the folders that all roots share count only if they are asked for."""
    levels = zip(*{tuple(file.root.split("/")) for file in files}, strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    asked = {*needs.columns, *needs.verbatim}

    def keys(file: File) -> dict[str, Any]:
        folders = (folder.partition("=") for folder in posixpath.dirname(file.name).split("/"))
        return {
            unquote(name): None if value == _NULL else unquote(value)
            for depth, (name, equals, value) in enumerate(folders)
            if name and equals and (depth >= shared or unquote(name) in asked)
        }

    return [keys(file) for file in files]


def typed_key(texts: Sequence[str | None], stored: pa.DataType | None, needs: Needs, name: str) -> pa.Array:
    """One key's values over the files: in the type that the files store it in, if they do, or else as it is spelt."""
    labels = pa.array(texts, pa.string())
    if stored is not None and is_text(stored):
        return labels.cast(stored)
    values = [None if text in _NULL_UNLESS_TEXT else text for text in texts]
    distinct = set(values) - {None}
    kinds = [kind for pattern, kind in _SPELLINGS if all(re.fullmatch(pattern, str(text)) for text in distinct)]
    if needs.kinds.get(name) == "label":
        kinds = []
    elif needs.kinds.get(name) == "number":
        kinds = [pa.int64(), pa.float64()]
    if stored is not None:
        kinds = [stored]
    for kind in kinds:
        with suppress(pa.ArrowException):
            return pa.array(values, pa.string()).cast(kind)
    return labels
