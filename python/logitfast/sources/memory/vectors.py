"""One column from whatever holds it: NumPy, pandas, Polars, Arrow or a Python sequence."""

from __future__ import annotations

import datetime
import math
import sys
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import DataError
from ..kinds import BOOLEAN, FLOATS, INTEGERS
from ..versions import release_of, require_supported

Column = Any
"""A NumPy vector or an Arrow ChunkedArray."""

NUMPY_TYPES = {np.dtype(code): INTEGERS for code in "bBhHiIlLqQ"}
NUMPY_TYPES[np.dtype(np.float64)] = FLOATS
NUMPY_TYPES[np.dtype(np.float32)] = FLOATS._replace(bits=32)
NUMPY_TYPES[np.dtype(bool)] = BOOLEAN

_WIDE_INTEGERS = pa.decimal256(76, 0)
"""Integers beyond 64 bits are decimals, not floats, so that the core knows when ids have lost digits."""

_UNCONVERTIBLE = (pa.ArrowException, ValueError, TypeError, OverflowError)


def as_column(name: str, values: Any) -> Column:
    """A NumPy vector that the core reads in place, or else an Arrow column."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype in NUMPY_TYPES:
        return with_plain_booleans(values)
    try:
        return _converted(name, values)
    except DataError:
        raise
    except _UNCONVERTIBLE as error:
        raise DataError(f"column {name!r} is not a column of one type ({error}); convert it") from error


def with_plain_booleans(array: np.ndarray) -> np.ndarray:
    """NumPy takes any byte but 0 for True, as in a view of other data, but the core reads the byte as a number."""
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        plain: np.ndarray = array.view(np.uint8) != 0
        return plain
    return array


def unwrapped(series: Any) -> Any:
    """The array of a pandas Series or Index. `values` alone would drop a time zone."""
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def beyond_arrow(polars_type: object) -> bool:
    """Whether a Polars type is an integer wider than any of Arrow's."""
    return str(polars_type) in ("Int128", "UInt128")


def _converted(name: str, values: Any) -> Column:
    if pandas := sys.modules.get("pandas"):
        if isinstance(values, pandas.Series | pandas.Index):
            return as_column(name, unwrapped(values))
        if isinstance(values, pandas.arrays.SparseArray) or type(values) is pandas.arrays.NumpyExtensionArray:
            return as_column(name, np.asarray(values))
        if isinstance(values, pandas.Categorical):
            values = _from_categorical(values)
        elif isinstance(values, pandas.arrays.PeriodArray):
            values = values.to_timestamp()
    if (polars := sys.modules.get("polars")) and isinstance(values, polars.Series):
        return _from_polars(name, values)
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise DataError(f"column {name!r} has the shape {values.shape}; it must have one dimension")
        if values.dtype.kind in "fiub":
            native = values.dtype.newbyteorder("=")
            values = values.astype(native if native in NUMPY_TYPES else np.float64, copy=False)
            if not isinstance(values, np.ma.MaskedArray):
                return with_plain_booleans(np.asarray(values))
        elif values.dtype.kind == "T":  # NumPy's StringDType, which pyarrow 21 does not take
            values = values.astype(object)
        elif values.dtype.kind in "mM":
            values = values.astype(f"{values.dtype.kind}8[{_arrow_unit(values.dtype)}]", copy=False)
    elif isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
        raise DataError(f"column {name!r} must be a sequence of values, not {values!r:.40}; write [value] for one row")
    if hasattr(values, "__arrow_c_stream__"):
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array(values)
    array = values if isinstance(values, pa.Array) else _from_sequence(values)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _arrow_unit(dtype: np.dtype[Any]) -> str:
    """The nearest of Arrow's four units of time. NumPy has others, and multiples such as `10s`."""
    unit, _ = np.datetime_data(dtype)
    if unit in ("ps", "fs", "as"):
        return "ns"
    return unit if unit in ("ms", "us", "ns") else "s"


def _from_polars(name: str, series: Any) -> pa.ChunkedArray:
    require_supported("polars")
    polars = sys.modules["polars"]
    if isinstance(series.dtype, polars.Object):
        raise DataError(f"column {name!r} holds Python objects; convert it to numbers or text")
    if beyond_arrow(series.dtype):
        return pa.chunked_array([series.cast(str).to_arrow()]).cast(_WIDE_INTEGERS)
    if isinstance(series.dtype, polars.Enum):
        return pa.chunked_array([_from_enum(series)])
    if release_of("polars") < (1, 40):  # its streams fail on dates, decimals and categories
        return pa.chunked_array([series.to_arrow()])
    return pa.chunked_array(series)


def _from_enum(series: Any) -> pa.Array:
    """Polars before 1.44 does not tell Arrow that the labels of an Enum are ordered."""
    labels = series.dtype.categories.to_arrow()
    return pa.DictionaryArray.from_arrays(series.to_physical().to_arrow(), labels, ordered=True, safe=False)


def _from_categorical(values: Any) -> pa.Array:
    labels = values.categories
    as_text = labels.inferred_type in ("interval", "period") or labels.inferred_type.startswith("mixed")
    has_missing = values.codes.min(initial=0) < 0
    codes = pa.array(values.codes, mask=values.codes < 0 if has_missing else None)
    labels = pa.array(labels.astype(str) if as_text else labels)
    if isinstance(labels, pa.ChunkedArray):
        labels = labels.combine_chunks()
    return pa.DictionaryArray.from_arrays(codes, labels, ordered=values.ordered, safe=False)


def _from_sequence(values: Any) -> Any:
    """Arrow takes the type from the first values, so kinds of numbers or of dates that are mixed are widened here."""
    try:
        array = pa.array(values, from_pandas=True)
    except _UNCONVERTIBLE:
        if all(_is_missing(x) or isinstance(x, Integral) for x in values):
            return _from_integers([None if _is_missing(x) else int(x) for x in values])
        if all(x is None or isinstance(x, Real | Decimal | np.bool_) for x in values):
            return pa.array(np.array(list(values), np.float64))
        if not all(x is None or isinstance(x, np.datetime64) for x in values):
            raise
    else:
        holds_objects = getattr(values, "dtype", np.dtype(object)) == np.dtype(object)
        if not (pa.types.is_date(array.type) and holds_objects and datetime.datetime in _ancestors(values)):
            return array
        values = [x if known else None for x, known in zip(values, array.is_valid().to_pylist(), strict=True)]
    return pa.array(np.array(list(values), "datetime64[us]"))


def _is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or (pandas is not None and value is pandas.NA)


def _from_integers(values: list[int | None]) -> pa.Array:
    """In the first type that holds them all."""
    present = [x for x in values if x is not None]
    for dtype in (np.int64, np.uint64):
        limits = np.iinfo(dtype)
        if limits.min <= min(present, default=0) and max(present, default=0) <= limits.max:
            return pa.array(values, pa.from_numpy_dtype(dtype))
    return pa.array(values, _WIDE_INTEGERS)


def _ancestors(values: Any) -> set[type]:
    return {base for kind in set(map(type, values)) for base in kind.__mro__}
