"""From the text of a CSV column to its values, once its type is known."""

from __future__ import annotations

import unicodedata
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ..tables import LABELS
from .dates import ISO, parse_dates

# SPSS writes #NULL! into a spreadsheet for a missing value, and MySQL writes \N.
MISSING_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "#NULL!", "NaN", "nan", r"\N")
MISSING_VALUES = (
    *MISSING_LABELS,
    "na",
    "N/a",
    "n.a.",
    "N.A.",
    "Null",
    "None",
    "none",
    "NAN",
    "NaT",
    ".",
    "-",
    "--",
    "?",
)
# What Excel, Google Sheets and LibreOffice leave in a cell whose formula failed.
_FAILED_FORMULA = r"^(?:#(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|FIELD|ERROR)!|#NAME\?|Err:5\d\d|#{4,})$"
_INVISIBLE = "\0\u200b\ufeff"  # the padding of fixed-width exports, a zero-width space, and a stray BOM
_SPACES = " '\u00a0\u202f\u2009\u2019"
_FALSE = ("false", "0")
_TRUE = ("true", "1")

MAX_QUOTED = 80
"""The characters of a cell or a row that an error quotes."""


class BadCell(Exception):
    """Its arguments are a cell's text and what is wrong with it."""


def number_pattern(mark: str, grouped: bool = True) -> str:
    """A number with this decimal mark, whose thousands may be grouped by the other mark or by spaces."""
    other = "," if mark == "." else "."
    separators = other + _SPACES if grouped else _SPACES
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+)"
    return rf"(?i)^[+\-\x{{2212}}]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity|nan)$"


def trimmed(texts: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """The texts without padding, and null where they spell a missing value."""
    texts = pc.utf8_trim_whitespace(pc.utf8_trim(texts, _INVISIBLE))
    return pc.if_else(pc.is_in(texts, pa.array(missing, pa.string())), None, texts)


@dataclass(frozen=True)
class Column:
    """How to read one column."""

    name: str
    kind: pa.DataType
    missing: tuple[str, ...]
    mark: str = "."
    grouped: bool = False
    """Whether the decimal mark is certain enough to take the other mark for a thousands separator."""
    date_format: str = ISO
    levels: frozenset[str] = frozenset()
    """The labels that the fitted model knows."""
    na_may_be_label: bool = False
    """Whether NA could be one of the labels (Namibia among countries), so that only its quotes can tell."""

    def convert(self, cells: pa.Array) -> pa.Array:
        """The values of cells that Arrow has parsed as floats or left as `LABELS`. Each distinct text is read once."""
        if cells.type != LABELS:
            return self._without_codes(cells)
        texts = cells.dictionary
        if self.kind == pa.string():
            return pc.if_else(pc.equal(texts, ""), None, texts).take(cells.indices)
        texts = trimmed(texts, self.missing)
        if self.kind == LABELS:
            coded = self._labels(texts).dictionary_encode()
            return pa.DictionaryArray.from_arrays(coded.indices.take(cells.indices), coded.dictionary, safe=False)
        if self.kind == pa.bool_():
            values = self._booleans(texts)
            expected = "true or false"
        elif pa.types.is_temporal(self.kind):
            values = parse_dates(texts, self.date_format).cast(self.kind)
            expected = f"a date like {self.date_format}"
        else:
            values = self._numbers(texts)
            expected = "a number"
        if unread := texts.filter(values.is_null()).drop_null():
            raise BadCell(unread[0].as_py(), f"is not {expected}; {self._mend(unread[:1])}")
        if expected == "a number":
            values = self._without_codes(values)
        return values.take(cells.indices)

    def _labels(self, texts: pa.Array) -> pa.Array:
        for text in texts.filter(pc.match_substring_regex(texts, _FAILED_FORMULA)).to_pylist():
            if text not in self.levels:
                mend = f"correct it, or declare it missing with lf.csv(path, na_values=[{text!r}])"
                raise BadCell(text, f"is a spreadsheet's error code; {mend}")
        if not pc.string_is_ascii(texts).false_count:
            return texts
        return pa.array([text and unicodedata.normalize("NFC", text) for text in texts.to_pylist()], pa.string())

    def _booleans(self, texts: pa.Array) -> pa.Array:
        """Null for any other text, which has no position among the spellings."""
        positions = pc.index_in(pc.utf8_lower(texts), pa.array([*_FALSE, *_TRUE]))
        return pc.greater_equal(positions, len(_FALSE))

    def _numbers(self, texts: pa.Array) -> pa.Array:
        texts = pc.if_else(pc.match_substring_regex(texts, number_pattern(self.mark, self.grouped)), texts, None)
        thousands = "," if self.mark == "." else "."
        texts = pc.replace_substring_regex(texts, rf"^\+|[{thousands}{_SPACES}]", "")
        texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
        return pc.replace_substring(texts, ",", ".").cast(self.kind)

    def _without_codes(self, values: pa.Array) -> pa.Array:
        """Null for a code such as -999 in `na_values`, however it is padded or spelt."""
        for text in self.missing[len(MISSING_VALUES) :]:
            with suppress(ValueError):
                is_code = pc.equal(values.cast(pa.float64(), safe=False), float(text.replace(self.mark, ".")))
                values = pc.if_else(is_code, None, values)
        return values

    def _mend(self, text: pa.Array) -> str:
        if pa.types.is_temporal(self.kind):
            first = "correct it, give the format with lf.csv(path, date_format=...)"
        elif any(pc.match_substring_regex(text, number_pattern(mark)).true_count for mark in ".,"):
            return "write all numbers one way, and name the decimal mark with lf.csv(path, decimal=...)"
        else:
            first = "correct it"
        name = self.name if self.name.isidentifier() else f"`{self.name}`"
        return (
            f"{first}, declare it missing with lf.csv(path, na_values=[{text[0].as_py()[:MAX_QUOTED]!r}]), "
            f"or write C({name}) if the column holds categories"
        )
