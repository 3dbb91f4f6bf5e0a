"""Rows that are given as records, each a mapping from the names of columns to values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import DataError
from .frames import is_from, is_sparse


def as_columns(data: Any, needed: Sequence[str]) -> Any:
    """One record, or a list of them, as a dict of columns. Other data is returned as it is.

    A mapping is one record if each of the `needed` names that it has goes with a single value.
    """
    if isinstance(data, list | tuple) and not data:
        raise DataError("there are no rows to score: the list is empty, where records or the paths of files are needed")
    if isinstance(data, list | tuple) and all(isinstance(item, Mapping) for item in data):
        names = dict.fromkeys(name for record in data for name in record)
        return {name: [record.get(name) for record in data] for name in names}
    if is_from(data, "pandas", "Series") and any(name in data.index for name in needed):
        return {name: [value] for name, value in data.items()}
    if isinstance(data, Mapping) and not is_sparse(data) and data:
        values = [data[name] for name in needed if name in data] or data.values()
        if all(isinstance(value, str) or not hasattr(value, "__iter__") for value in values):
            return {name: [value] for name, value in data.items()}
    return data
