"""Dates as people write them."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

TIMESTAMP = pa.timestamp("us")
ISO = "%Y-%m-%d"
DAY_FIRST = "%d-%m-%Y"
MONTH_FIRST = "%m-%d-%Y"
# With a two-digit year even the century is a guess, so those need `date_format`.
FORMATS = (ISO, DAY_FIRST, MONTH_FIRST, "%d-%b-%Y", "%b-%d-%Y", "%d-%B-%Y", "%B-%d-%Y", "%Y-%b-%d")

_CACHED_DAYS = 1 << 15
"""About ninety years of them."""

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = (
    r"(?:(?:[T:]|,? +)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
LOOKS_LIKE = (
    r"(?i)^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d+\.?[- /]?{_MONTH}[- /,]*\d\d+|{_MONTH}[- ]\d\d?,?[- ]\d\d+)(?:[T ,:]+\d\d?:.*)?$"
)


def parse_dates(texts: pa.Array, form: str) -> pa.Array:
    """UTC timestamps, and null for texts that are not in this format. A time of day may follow a format without one."""
    if form == ISO:
        for kind in TIMESTAMP, pa.timestamp("us", "UTC"):
            with suppress(pa.ArrowInvalid):
                texts[:1].cast(kind)  # fails sooner
                return texts.cast(kind).cast(TIMESTAMP)
    if re.search("%[HIcXs]", form):
        return _each(texts, form)
    parts = pc.extract_regex(texts, r"(?i)^(?P<day>.*?)" + _TIME)

    def number(name: str) -> pa.Array:
        return pc.utf8_lpad(pc.struct_field(parts, name), 1, "0").cast(pa.float64())

    hour = number("hour")
    half = pc.utf8_lower(pc.struct_field(parts, "half"))
    hour = pc.if_else(pc.and_(pc.equal(half, "am"), pc.equal(hour, 12)), 0.0, hour)
    hour = pc.if_else(pc.and_(pc.equal(half, "pm"), pc.less(hour, 12)), pc.add(hour, 12), hour)
    zone = pc.add(pc.multiply(number("zone_hour"), 60), number("zone_minute"))
    zone = pc.if_else(pc.equal(pc.struct_field(parts, "sign"), "-"), pc.negate(zone), zone)
    minutes = pc.subtract(pc.add(pc.multiply(hour, 60), number("minute")), zone)
    seconds = pc.add(pc.multiply(minutes, 60), number("second"))
    microseconds = pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64())
    midnights = _each(pc.struct_field(parts, "day"), form)
    return pc.add(midnights, microseconds.cast(pa.duration("us")))


def _each(texts: pa.Array, form: str) -> pa.Array:
    coded = texts.dictionary_encode()
    return pa.array([_parse(text, form) for text in coded.dictionary.to_pylist()], TIMESTAMP).take(coded.indices)


@lru_cache(_CACHED_DAYS)
def _parse(text: str, form: str) -> datetime | None:
    try:
        if form in FORMATS:
            text = "-".join(re.findall(r"\d+|[a-z]+", text.lower())).replace("sept-", "sep-")
        moment = datetime.strptime(text, form)
        if text.isdigit() and moment.strftime(form) != text:  # 202011 is a number, although %Y%m%d matches it
            return None
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError, re.error):
        return None
