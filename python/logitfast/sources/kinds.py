"""What a column is to a model, and Arrow columns in the types that the core reads."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from .. import _core
from ..errors import DataError
from . import periods
from .labels import Label
from .reader import Kind
from .tables import is_text, value_type

__all__ = ["BOOLEAN", "FLOATS", "INTEGERS", "ColumnType", "DeclaredOrder", "Kind", "column_type", "readable"]


class ColumnType(NamedTuple):
    kind: Kind
    """What its values are."""
    categorical: bool = False
    """Whether it is a factor even if those are numbers."""
    declared: bool = False
    """Whether its dictionary gives the order of the levels."""
    ordered: bool = False
    """Whether that order ranks them, as a response needs."""
    floats: bool = False
    empty: bool = False
    """Whether it holds nulls only, and so has no type."""
    bits: int = 64
    """The precision of its floats, to which a literal is rounded before it is compared."""
    zone: str | None = None
    """The time zone of its timestamps, in which a quoted date is read. None is UTC."""
    format_1: bool = False
    """Whether it comes from a model file of format 1, whose expressions take any number as a truth or as a date."""


FLOATS = ColumnType("number", floats=True)
INTEGERS = ColumnType("number")
BOOLEAN = ColumnType("boolean")

_NAMES_OF_UTC = ("UTC", "Etc/UTC", "+00:00", "Z", "GMT")


@lru_cache(maxsize=4096)
def column_type(name: str, stored: pa.DataType) -> ColumnType:
    types = pa.types
    core = _core_type(stored)
    values = value_type(core)
    if types.is_null(values):
        return ColumnType("number", empty=True)
    if is_text(values):
        plain_type = ColumnType("label")
    elif types.is_boolean(values):
        plain_type = BOOLEAN
    elif types.is_date(values) or types.is_timestamp(values):
        zone = getattr(values, "tz", None)
        plain_type = ColumnType("date", zone=None if zone in _NAMES_OF_UTC else zone)
    elif types.is_floating(values):
        plain_type = FLOATS._replace(bits=16 if types.is_float16(stored) else values.bit_width)
    elif types.is_integer(values) or types.is_decimal(values) or types.is_duration(values) or types.is_time(values):
        plain_type = INTEGERS
    else:
        raise DataError(f"column {name!r} has the type {stored}, which is neither a number nor a label; convert it")
    if core != values:
        return plain_type._replace(categorical=True, declared=core.ordered, ordered=core.ordered)
    return plain_type


def _core_type(stored: pa.DataType) -> pa.DataType:
    types = pa.types
    if isinstance(stored, pa.OpaqueType):  # only its maker knows what the bytes mean
        return stored
    if periods.is_period(stored):
        return periods.STARTS
    if isinstance(stored, pa.BaseExtensionType):
        return pa.bool_() if stored == pa.bool8() else _core_type(stored.storage_type)
    if types.is_run_end_encoded(stored):
        return _core_type(stored.value_type)
    if types.is_dictionary(stored):
        return pa.dictionary(stored.index_type, _core_type(stored.value_type), stored.ordered)
    if types.is_float16(stored):
        return pa.float64()
    if types.is_struct(stored) and stored.names == ["left", "right"]:  # the intervals of pandas.cut
        return pa.large_string()
    binary = types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary
    return pa.large_string() if any(test(stored) for test in binary) else stored


def readable(table: pa.Table) -> pa.Table:
    """The table with the rare types that the core does not read converted."""
    for position, stored in enumerate(table.schema.types):
        if _is_rare(stored):
            name = table.schema.names[position]
            table = table.set_column(position, name, readable_column(name, table.column(position)))
    return table


def readable_column(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not _is_rare(column.type):
        return column
    kind = _core_type(column.type)
    try:
        return pa.chunked_array([_converted(chunk, kind) for chunk in column.chunks], kind)
    except pa.ArrowException as error:
        raise DataError(f"column {name!r} of type {column.type} cannot be read ({error}); convert it") from error


@lru_cache(maxsize=256)
def _is_rare(stored: pa.DataType) -> bool:
    return bool(_core_type(stored) != stored)


def _converted(array: Any, kind: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        labels = _converted(array.dictionary, kind.value_type)
        return pa.DictionaryArray.from_arrays(array.indices, labels, ordered=kind.ordered, safe=False)
    if pa.types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        return _converted(pc.run_end_decode(array), kind)
    if periods.is_period(array.type):
        return periods.starts(array, array.type.freq)
    if array.type == pa.uuid():
        return pa.array([value and str(value) for value in array.to_pylist()], kind)
    if getattr(array.type, "extension_name", "") == "pandas.interval":
        return pa.array(array.to_pandas().astype(str), kind, from_pandas=True)
    if isinstance(array.type, pa.BaseExtensionType):
        return _converted(array.storage, kind)
    return array.cast(kind)


class DeclaredOrder:
    """The order of a column's levels, from the dictionaries of all its chunks."""

    def __init__(self, dictionaries: Iterable[pa.Array] = ()) -> None:
        self._lists: dict[tuple[Label, ...], None] = {}
        self._last: pa.Array | None = None
        self.add(dictionaries)

    def add(self, dictionaries: Iterable[pa.Array]) -> None:
        for dictionary in dictionaries:
            if self._last is None or not dictionary.equals(self._last):
                self._last = dictionary
                self._lists[_labels(dictionary)] = None

    def arrange(self, name: str, present: list[Label]) -> list[Label]:
        """`present` in the declared order."""
        wanted = set(present)
        lists = [list(dict.fromkeys(label for label in labels if label in wanted)) for labels in self._lists]
        order = max(lists, key=len, default=[])
        if len(lists) > 1:
            sorter = graphlib.TopologicalSorter[Label]({label: () for labels in lists for label in labels})
            for earlier, later in itertools.chain(*map(itertools.pairwise, lists)):
                sorter.add(later, earlier)
            try:
                order = list(sorter.static_order())
            except graphlib.CycleError:
                raise DataError(f"parts of column {name!r} declare different orders of levels; give them one") from None
        return order if len(order) == len(present) else present

    def rank(self, name: str, present: list[Label]) -> list[Label]:
        """The same for a response, whose model depends on the order. So the parts must leave none of it open."""
        order = self.arrange(name, present)
        if len(self._lists) < 2:
            return order
        parts = list(map(set, self._lists))
        for pair in itertools.pairwise(order):
            if not any(part.issuperset(pair) for part in parts):
                raise DataError(
                    f"the parts of column {name!r} do not say which of {pair[0]!r} and {pair[1]!r} is the higher; "
                    "declare all the levels in every part"
                )
        return order


def _labels(dictionary: pa.Array) -> tuple[Label, ...]:
    kind = dictionary.type
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        frame = _core.Frame(len(dictionary), [pa.chunked_array([dictionary])], _core.Screen({}), 1)
        return tuple(frame.evaluate({"column": 0}).tolist())
    return tuple(dictionary.to_pylist())
