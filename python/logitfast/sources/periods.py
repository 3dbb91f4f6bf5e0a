"""pandas Periods in Arrow. Each is stored as a count of its own unit, and means the moment at which it starts."""

from __future__ import annotations

import json
from collections.abc import Mapping

import pyarrow as pa

STARTS = pa.timestamp("us")
"""The type in which periods are read."""

_EXTENSION = "pandas.period"


def is_period(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == _EXTENSION


def frequency_of(field: pa.Field) -> str | None:
    """The unit of a column of periods, such as "M", or None for any other column."""
    if is_period(field.type):
        return str(field.type.freq)
    # Until pandas has registered the type with Arrow, the column is plain integers, and its field names the type.
    metadata: Mapping[bytes, bytes] = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _EXTENSION.encode():
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def starts(periods: pa.Array, frequency: str) -> pa.Array:
    import pandas as pd

    counts = periods.storage if is_period(periods.type) else periods
    ordinals = counts.fill_null(pd.NaT.value).to_numpy()
    moments = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp()
    return pa.array(moments).cast(STARTS, safe=False)


def with_starts(table: pa.Table) -> pa.Table:
    """The table with each column of periods as the moments at which they start."""
    for position, field in enumerate(table.schema):
        if frequency := frequency_of(field):
            chunks = [starts(chunk, frequency) for chunk in table.column(position).chunks]
            table = table.set_column(position, field.name, pa.chunked_array(chunks, STARTS))
    return table
