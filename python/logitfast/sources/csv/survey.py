"""What type each CSV column has.

Types must be fixed before the first batch. The first rows settle most columns; the survey reads on only for those
that they leave open: no values yet, 03/04/2020, 1.234, or codes whose every digit matters.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import DataError
from ..reader import Kind, Needs
from ..tables import LABELS
from .cells import MISSING_LABELS, MISSING_VALUES, Column, number_pattern, trimmed
from .dates import DAY_FIRST, FORMATS, ISO, LOOKS_LIKE, MONTH_FIRST, TIMESTAMP, parse_dates
from .options import Csv

Blame = Callable[[str, str], DataError]
"""Makes the error, with file and line, for a cell's text and what is wrong with it."""

_DIGITS = r"[+-]?\d[\d.,]*"
# Not numbers, but no categories either: $12, 45%, (3.5), 12-, 1.5 kg.
_DRESSED = rf"^(?:-?\p{{Sc}} ?{_DIGITS}|{_DIGITS} ?(?:\p{{Sc}}|%|-)|\({_DIGITS}\)|-?\d+[.,]\d+ ?[\pL°]{{1,4}})$"
_WITH_UNIT = rf"^{_DIGITS} [\pL°]{{1,5}}$"
_MANY_LABELS = 20
"""More texts such as "3 kg" than this are measurements, and not categories."""
_MAX_KEPT_LABELS = 1000
"""Enough to tell whether a column holds codes."""
_INT64_LIMIT = str(2**63)
_MAX_CODE_LENGTH = 5  # LATAM


class Survey:
    """The evidence on one column so far."""

    def __init__(self, name: str, options: Csv, needs: Needs) -> None:
        self.name = name
        self._options = options
        self._levels = needs.levels.get(name, frozenset())
        self._known = needs.kinds.get(name)
        if self._known is None and self._levels.intersection(MISSING_VALUES):
            self._known = "label"
        self._is_verbatim = name in needs.verbatim and self._known is None
        self._is_factor = name in needs.factors
        self._missing = (*MISSING_VALUES, *(options.na_values or ()))
        self._formats = list(dict.fromkeys([options.date_format, ISO] if options.date_format else FORMATS))
        self._cells: Counter[str] = Counter()
        """How many cells show each trait."""
        self._texts: Counter[str] = Counter()
        """The same, counting a text once in each block."""
        self._example: dict[str, Callable[[str], DataError]] = {}
        self._labels: set[str] = set()

    def add(self, cells: pa.DictionaryArray, sep: str, blame: Blame) -> None:
        tally = cells.indices.value_counts()
        raw = cells.dictionary.take(tally.field("values"))
        counts = tally.field("counts")
        texts = trimmed(raw, ("",) if self._is_verbatim else self._missing)
        texts, counts, raw = (array.filter(texts.is_valid()) for array in (texts, counts, raw))

        def note(trait: str, shown: pa.Array) -> pa.Array:
            if shown.true_count:
                self._cells[trait] += pc.sum(counts.filter(shown)).as_py()
                self._texts[trait] += shown.true_count
                if trait in ("either mark", "date"):
                    self._example.setdefault(trait, partial(blame, texts.filter(shown)[0].as_py()))
            return shown

        def matching(pattern: str) -> pa.Array:
            return pc.match_substring_regex(texts, pattern)

        note("any", texts.is_valid())
        if sep not in ", ":
            self._cells["open separator"] += 1
        if self._is_verbatim:
            note("integer", pc.and_(_fits_int64(raw), pc.invert(matching(r"^(\+|-?0\d|-0)"))))
            return
        point = matching(number_pattern("."))
        comma = matching(number_pattern(","))
        number = note("number", pc.or_(point, comma))
        note(".", pc.and_not(point, comma))
        note(",", pc.and_not(comma, point))
        # Between commas or spaces, 1.234 is what it seems.
        note("either mark", pc.and_(pc.and_(point, comma), matching("," if sep in ", " else "[.,]")))
        if sep in ", ":
            note("likely point", pc.and_(point, pc.match_substring(texts, ".")))
        note("integer", _fits_int64(texts))
        note("long", matching(r"^[+-]?\d{16,}$"))
        note("padded", matching(r"^0\d+$"))
        if number.false_count or self._options.date_format:
            note("boolean", matching("(?i)^(true|false)$"))
            note("dressed", matching(_DRESSED))
            note("unit", pc.and_not(matching(_WITH_UNIT), matching(_DRESSED)))
            room = max(0, _MAX_KEPT_LABELS - len(self._labels))
            self._labels.update(texts[:room].to_pylist())
            dated = matching(LOOKS_LIKE)
            if self._options.date_format:
                dated = pc.or_(dated, parse_dates(texts, self._options.date_format).is_valid())
            if note("date", dated).true_count:
                note("time", pc.match_substring(texts, ":"))
                dates = {form: parse_dates(pc.if_else(dated, texts, None), form) for form in self._formats}
                for form, parsed in dates.items():
                    note(form, parsed.is_valid())
                if not self._options.date_format:
                    note("either order", pc.not_equal(dates[DAY_FIRST], dates[MONTH_FIRST]))

    @property
    def mark(self) -> str | None:
        """The decimal mark that this column proves."""
        point = self._cells["."] + self._cells["likely point"]
        comma = self._cells[","]
        if self._options.decimal or self._kind() != "number" or not (point or comma):
            return self._options.decimal
        return "," if comma > self._cells["."] else "."

    def is_settled(self, mark: str | None) -> bool:
        """Whether more rows could not change the type. `mark` is the decimal mark that other columns prove."""
        cells = self._cells
        kind = self._kind()
        if self._is_verbatim:
            return cells["integer"] < cells["any"]
        if kind == "label":
            return self._is_factor or len(self._labels) > 1 or self._known == "label"
        if self._is_factor or not cells["any"] or (cells["long"] and cells["integer"] == cells["any"]):
            return False
        if kind == "date":
            return len(self._best_formats()) == 1
        return kind == "boolean" or bool(self.mark or mark) or not (cells["either mark"] or cells["open separator"])

    def column(self, mark: str | None) -> Column:
        cells = self._cells
        kind = self._kind()
        integers = 0 < cells["integer"] == cells["any"]
        if self._is_verbatim:
            return Column(self.name, pa.int64(), ("",)) if integers else Column(self.name, pa.string(), ())
        if kind == "label":
            return self._label_column()
        if kind == "boolean":
            return Column(self.name, pa.bool_(), self._missing)
        if kind == "date":
            days = self._is_factor and not cells["time"]
            return Column(self.name, pa.date32() if days else TIMESTAMP, self._missing, date_format=self._date_format())
        mark = self.mark or mark
        if mark is None and cells["either mark"]:
            raise self._example["either mark"](
                "could have a decimal mark or a thousands separator; "
                "name the decimal mark with lf.csv(path, decimal='.') or decimal=','"
            )
        exact = integers and (self._is_factor or cells["long"] > 0)
        return Column(self.name, pa.int64() if exact else pa.float64(), self._missing, mark or ".", mark is not None)

    def _kind(self) -> Kind:
        if self._known:
            return self._known
        cells = self._cells
        total = cells["any"]
        if self._is_factor:
            # As numbers, 007 and 7 would be one category, and so would long ids that differ in their last digits.
            if (cells["padded"] and not cells["date"]) or (cells["long"] and cells["integer"] < total):
                return "label"
            kinds: tuple[Kind, ...] = ("date", "number", "boolean") if total else ("number",)
            return next((kind for kind in kinds if cells[kind] == total), "label")
        if total and self._mostly("date"):
            return "date"
        if total and cells["boolean"] == total:
            return "boolean"
        units = ["unit"] if len(self._labels) > _MANY_LABELS or cells["dressed"] else []
        return "number" if self._mostly("number", "dressed", *units) else "label"

    def _mostly(self, *traits: str) -> bool:
        """Whether half the cells, or half the distinct texts, show one of the traits. The rest are then strays."""
        return any(2 * sum(tally[trait] for trait in traits) >= tally["any"] for tally in (self._cells, self._texts))

    def _best_formats(self) -> list[str]:
        most = max(self._cells[form] for form in self._formats)
        best = [form for form in self._formats if self._cells[form] == most]
        return best[:1] if self._options.date_format else best

    def _date_format(self) -> str:
        best = self._best_formats()
        if self._cells["date"] and not self._cells[best[0]]:
            raise self._example["date"](
                "is a date of unclear format or century; give a format such as lf.csv(path, date_format='%d/%m/%y')"
            )
        if len(best) > 1 and self._cells["either order"] and best[0] in (DAY_FIRST, MONTH_FIRST):
            raise self._example["date"](
                "could have the day or the month first; give lf.csv(path, date_format='%d/%m/%Y') or '%m/%d/%Y'"
            )
        return best[0]

    def _label_column(self) -> Column:
        declared = self._options.na_values
        if declared is not None:
            na_may_be_label = False
        elif self._levels and self._known:
            na_may_be_label = "NA" in self._levels
        else:
            na_may_be_label = self._has_codes()
        spellings = MISSING_LABELS if declared is None else declared
        kept = self._levels | {"NA"} if na_may_be_label else self._levels
        missing = ("", *(text for text in spellings if text not in kept))
        return Column(self.name, LABELS, missing, levels=self._levels, na_may_be_label=na_may_be_label)

    def _has_codes(self) -> bool:
        """Whether the labels are short upper-case codes. Beside EU or APAC, NA may be North America."""
        if not self._labels:  # Nothing but missing marks in a column of labels, or else digits.
            return not self._cells["any"]
        if not all(label.isalpha() and label.isupper() and len(label) <= _MAX_CODE_LENGTH for label in self._labels):
            return False
        return any(len(label) > 1 for label in self._labels) and not self._labels <= {"YES", "NO"}


def _fits_int64(texts: pa.Array) -> pa.Array:
    width = len(_INT64_LIMIT)
    digits = pc.utf8_lpad(pc.utf8_ltrim(texts, "+-"), width, "0")
    return pc.and_(pc.match_substring_regex(texts, rf"^[+-]?\d{{1,{width}}}$"), pc.less(digits, _INT64_LIMIT))
