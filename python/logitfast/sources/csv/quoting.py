"""Where the quoted cells of CSV text open and close.

Arrow and Python's `csv` both read on after a closing quote, so two stray quotes would make one cell of all the rows
between them. The quotes are therefore checked here first.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = re.compile(rb" *[+-]?[\d.,]*\d *")
# Both are judgements. A table may have a few short rows, and prose seldom keeps as many commas on line after line.
_MIN_SHARE_OF_ROWS = 0.75
_MANY_SEPARATORS = 20
_QUOTED_TEXT = r'(?:[^"]++|"")*+'


class StrayQuote(Exception):
    """A row with a quote that does not belong, at a `position` in bytes."""

    def __init__(self, position: int, problem: str) -> None:
        mend = 'delete a stray quote, or quote the whole cell and write "" for each quote inside it'
        super().__init__(f"{problem}; {mend}")
        self.position = position


class Rows(NamedTuple):
    """Whole rows of CSV text."""

    data: bytes
    is_plain: bool
    """Whether each row is one line, and no space stands before an opening quote."""


def contains(data: bytes, pattern: str) -> bool:
    """A search by RE2, which takes linear time and leaves the interpreter to other threads."""
    return bool(pc.match_substring_regex(pa.scalar(data, pa.large_binary()), pattern).as_py())


class Quoting:
    """The grammar of rows with one separator. A quote opens a cell only at its start, and not in 5" disk."""

    def __init__(self, sep: str) -> None:
        self._sep = sep.encode()
        mark = rf"\x{ord(sep):02x}"
        padding = "" if sep == " " else " *+"

        def cell(quoted_text: str) -> str:
            return rf'(?:{padding}"{quoted_text}"{padding}|(?!{padding}")[^{mark}\r\n]*+)'

        def row(quoted_text: str) -> str:
            return rf"{cell(quoted_text)}(?:{mark}{cell(quoted_text)})*+(?:[\r\n]++|\Z)"

        # These three are for RE2, and judge a whole block at once.
        cell_end = rf"[{mark}\r\n]"
        bare_cell = rf' *(?:[^ "{mark}\r\n][^{mark}\r\n]*)?'
        plain_cell = rf'(?:"(?:[^"\r\n]|"")*"|{bare_cell})'
        long_cell = rf'(?:"(?:[^"]|"")*"|{bare_cell})'
        self._plain = rf"^(?:{plain_cell}{cell_end})*{plain_cell}$"
        self._well_formed = rf"^(?:{long_cell}{cell_end})*{long_cell}$"
        # Lines that look like rows have a number, or half of their many separators, between the quotes.
        a_number = rf'(?:[^"]|"")*{cell_end}{_NUMBER.pattern.decode()}{cell_end}'
        many_separators = rf'(?:(?:[^"{mark}]|"")*{mark}){{{_MANY_SEPARATORS // 2}}}'
        self._may_hold_rows = rf'^(?:{long_cell}{cell_end})*"(?:{a_number}|{many_separators})'
        line = row(r'(?:[^"\r\n]++|"")*+')
        self._lines = re.compile(rf'(?:[^"\r\n]*+[\r\n]|{line})*+'.encode())
        self._long_row = re.compile(row(_QUOTED_TEXT).encode())
        self._escaped_row = re.compile(row(r'(?:[^"\\\r\n]++|\\"?+)*+').encode())
        self._open_row = re.compile(rf'(?:{cell(_QUOTED_TEXT)}{mark})*+{padding}"{_QUOTED_TEXT}\Z'.encode())

    def whole_rows(self, data: bytes, may_go_on: bool) -> Rows:
        """`data` without a last row that stops inside quotes, if that row `may_go_on` in the text that follows.

        A row that makes sense only if a backslash escapes its quotes, as R and Spark write it, has them doubled.
        """
        if b'"' not in data or contains(data, self._plain):
            return Rows(data, is_plain=True)
        if contains(data, self._well_formed) and not contains(data, self._may_hold_rows):
            return Rows(data, is_plain=False)
        pieces = []
        end = 0
        while end < len(data):
            if (found := self._lines.match(data, end)) and found.end() > end:
                piece = found[0]
            elif found := self._long_row.match(data, end):
                piece = found[0]
                if self._are_rows(piece.splitlines()):
                    raise StrayQuote(end, "a quote opens, and makes one cell of the rows below it")
            elif may_go_on and self._open_row.match(data, end):
                break
            elif found := self._escaped_row.match(data, end):
                piece = found[0].replace(b'\\"', b'""')
            elif self._open_row.match(data, end):
                raise StrayQuote(end, "a quote opens and is never closed, so the file may be truncated")
            else:
                raise StrayQuote(end, "a quote opens, and text follows the quote that closes it")
            pieces.append(piece)
            end += len(piece)
        return Rows(b"".join(pieces), is_plain=False)

    def _are_rows(self, lines: list[bytes]) -> bool:
        """Whether the lines of one row look like rows of their own: as wide as the first or last, and unlike prose."""
        split = [line.split(self._sep) for line in lines if line]
        for width in {len(split[0]), len(split[-1])}:
            rows = [cells for cells in split if len(cells) == width]
            if len(rows) < max(2, _MIN_SHARE_OF_ROWS * len(split)):
                continue
            if (width - 1) * len(rows) >= _MANY_SEPARATORS:
                return True
            for column in zip(*rows, strict=True):
                numbers = sum(1 for cell in column if _NUMBER.fullmatch(cell))
                if numbers >= 2 and 2 * numbers > len(rows):
                    return True
        return False
