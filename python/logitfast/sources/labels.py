"""The values that name levels: text, or numbers, which also stand for booleans and for dates."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Any

from ..errors import DataError
from .reader import Kind

Label = str | int | float

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_DAY = datetime.timedelta(days=1)


def tagged(label: Label) -> dict[str, Label]:
    """A label as the core takes it."""
    if isinstance(label, str):
        return {"text": label}
    return {"integer": int(label)} if abs(label) < 1e38 and label == int(label) else {"real": float(label)}


def untagged(label: Mapping[str, Label]) -> Label:
    (value,) = label.values()
    return value


def days(text: str) -> float:
    """An ISO date or time as days since 1970-01-01 UTC."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise DataError(f"{text!r} is compared with a date, but is not one; write it like '2020-01-31'") from None
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / _DAY


def native(label: Label, kind: Kind) -> Any:
    """A label as the value that the column held."""
    if isinstance(label, str):
        return label
    if kind == "date" and -719_162 <= label < 2_932_896:
        moment = _EPOCH + datetime.timedelta(milliseconds=round(label * 86_400_000, 2))
        return moment.date() if isinstance(label, int) else moment.replace(tzinfo=None)
    return bool(label) if kind == "boolean" else label


def printed(label: Label, kind: Kind) -> str:
    return str(native(label, kind))
