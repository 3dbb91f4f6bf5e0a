"""The values that name levels: text, or numbers, which also stand for booleans and for dates."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import DataError
from .reader import Kind

Label = str | int | float

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_DAY = datetime.timedelta(days=1)
_MILLISECONDS_PER_DAY = 86_400_000
_MAX_INTEGER = 1e38
"""The core's integer labels have 128 bits."""
_FIRST_DAY = -719_162
_LAST_DAY = 2_932_896
"""Python's dates run from the year 1 to 9999."""


def tagged(label: Label) -> dict[str, Label]:
    """A label as the core takes it."""
    if isinstance(label, str):
        return {"text": label}
    is_integer = abs(label) < _MAX_INTEGER and label == int(label)
    return {"integer": int(label)} if is_integer else {"real": float(label)}


def untagged(label: Mapping[str, Label]) -> Label:
    (value,) = label.values()
    return value


def rounded(x: float, bits: int) -> float:
    """The nearest number that a float of so many bits holds. One beyond its range stays as it is."""
    if bits == 64 or abs(x) > float(np.finfo(f"float{bits}").max):
        return x
    return float(np.dtype(f"float{bits}").type(x))


def shortest(label: Label, bits: int) -> Label:
    """The number of fewest digits that a float of so many bits rounds to `label`: 0.2, and not 0.20000000298."""
    if bits == 64 or not isinstance(label, float):
        return label
    return float(str(np.dtype(f"float{bits}").type(label)))


def days(text: str, zone: str | None = None) -> float:
    """An ISO date or time as days since 1970-01-01 UTC. One that gives no offset is in the time `zone`."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise DataError(f"{text!r} is compared with a date, but is not one; write it like '2020-01-31'") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=_time_zone(zone))
    return (moment - _EPOCH) / _DAY


def _time_zone(zone: str | None) -> datetime.tzinfo:
    """Arrow gives a zone by its name, or as an offset such as +05:30. Spark's may be GMT+8."""
    if zone is None:
        return datetime.UTC
    import zoneinfo

    try:
        if offset := re.fullmatch(r"(?:GMT|UTC?)?([+-])(\d\d?):?(\d\d)?", zone):
            distance = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return datetime.timezone(distance if offset[1] == "+" else -distance)
        return zoneinfo.ZoneInfo(zone)
    except (ValueError, zoneinfo.ZoneInfoNotFoundError):
        raise DataError(f"the time zone {zone!r} is not known here; install tzdata, or convert the column") from None


def native(label: Label, kind: Kind, zone: str | None = None) -> Any:
    """A label as the value that the column held."""
    if isinstance(label, str):
        return label
    if kind == "date" and _FIRST_DAY <= label < _LAST_DAY:
        moment = _EPOCH + datetime.timedelta(milliseconds=round(label * _MILLISECONDS_PER_DAY, 2))
        if zone is not None and _FIRST_DAY + 1 <= label < _LAST_DAY - 1:
            return moment.astimezone(_time_zone(zone))
        return moment.date() if isinstance(label, int) else moment.replace(tzinfo=None)
    return bool(label) if kind == "boolean" else label


def printed(label: Label, kind: Kind, zone: str | None = None) -> str:
    return str(native(label, kind, zone))
