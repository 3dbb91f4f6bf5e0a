"""What the first lines of a CSV file say: its separator, its column names, and where its rows begin."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .cells import MAX_QUOTED, MISSING_VALUES
from .options import Csv
from .quoting import Quoting, StrayQuote

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+")
_TIME = re.compile(r"\d\d?:\d\d.*")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|no|nr|key|index|row|obs|case))|.*[a-z](Id|ID)")
_RULE = re.compile(r"(?=.*(---|===))[-=+: ]+")
_QUALTRICS_ID = re.compile(r"""\{["']ImportId["']""")


class BadHeader(Exception):
    """Its arguments are a line and what is wrong with it."""


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    line: int
    """The line on which it ends, from 1."""


class _Merit(NamedTuple):
    """How well a row would do as the header. The fields are compared in this order."""

    wanted_names: int
    sep_is_not_space: bool
    has_several_cells: bool
    earliness: int
    """Minus its line."""
    distinct_cells: int


class Header(NamedTuple):
    sep: str
    is_aligned: bool
    """Whether any number of spaces makes one separator."""
    cells: list[str]
    """As the file spells them."""
    names: list[str]
    """One for each cell of a row, as the formula spells them. That of row names is empty."""
    lines: int
    """The number of lines above the first row."""


def read_header(lines: list[str], options: Csv, wanted: Sequence[str]) -> Header | None:
    """The header among the first lines of a file, or None if they are empty."""
    found = _find(lines, options.sep, wanted)
    if found is None:
        return None
    sep, header = found
    if header.first_line < header.line:
        try:
            Quoting(sep).whole_rows("".join(lines[header.first_line - 1 : header.line]).encode(), may_go_on=False)
        except StrayQuote as stray:
            raise BadHeader(header.first_line, str(stray)) from None
    lines = lines[: header.line] + _well_quoted(lines[header.line :], sep)
    is_aligned = sep == " " and _is_aligned(lines[header.first_line - 1 :])
    if is_aligned:
        lines = [line.rstrip() + "\n" for line in lines]
        header = header._replace(cells=[cell for cell in header.cells if cell])
    rows = [row for row in _rows(lines, sep, skip_spaces=is_aligned or sep != " ") if row.line > header.line]
    if sep == " " and not is_aligned:
        header = next((row for row in _rows(lines, sep, skip_spaces=False) if row.line == header.line), header)
    skipped = _known_header_rows(rows)
    last_line = rows[skipped - 1].line if skipped else header.line
    rows = rows[skipped:]
    names = _respelled(header.cells, wanted)
    if _has_row_names(header, rows, sep) and (not is_aligned or _is_indented(lines, header, rows[0])):
        names = ["", *names]
    _refuse_second_header(names, rows, options.na_values or ())
    return Header(sep, is_aligned, header.cells, names, last_line)


def _rows(lines: list[str], sep: str, skip_spaces: bool = True) -> Iterator[Row]:
    """The rows that hold anything. One that cannot be read ends them, and is reported when the file is read."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=skip_spaces)
    first_line = 1
    with suppress(csv.Error):
        for cells in reader:
            if "".join(cells).strip():
                yield Row([cell.strip() for cell in cells], first_line, reader.line_num)
            first_line = reader.line_num + 1


def _well_quoted(lines: list[str], sep: str) -> list[str]:
    """The lines as `csv` can read them, up to a row that goes on below them or has a stray quote."""
    quoting = Quoting(sep)
    data = "".join(lines).encode()
    try:
        rows = quoting.whole_rows(data, may_go_on=False)
    except StrayQuote as stray:
        rows = quoting.whole_rows(data[: stray.position], may_go_on=False)
    return list(io.StringIO(rows.data.decode(), newline=""))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _find(lines: list[str], given_sep: str | None, wanted: Sequence[str]) -> tuple[str, Row] | None:
    """The first row that holds the most of the wanted names, after its separator.

    Titles and names hold spaces too, so a space separates only where it finds more names than any other separator.
    """
    names = set(map(_folded, wanted))
    best: _Merit | None = None
    found = None
    is_ideal = False
    for sep in given_sep or _SEPARATORS + " ":
        for row in _rows(lines, sep):
            if found and is_ideal and row.line > found[1].line:
                break  # No later line can do better.
            if sep == " " and not given_sep and set(_SEPARATORS).intersection("".join(row.cells)):
                continue
            cells = set(map(_folded, row.cells)) - {""}
            merit = _Merit(len(cells & names), sep != " ", len(cells) > 1, -row.line, len(cells))
            if best is None or merit > best:
                best = merit
                found = sep, row
                is_ideal = merit.wanted_names == len(names) and merit.sep_is_not_space and merit.has_several_cells
    return found


def _respelled(header: list[str], wanted: Sequence[str]) -> list[str]:
    """The header, spelt as the formula spells it. An exact match goes before one in another letter case."""
    exact = set(header).intersection(wanted)
    spelling = {_folded(name): name for name in wanted if name not in exact}
    return [name if name in exact else spelling.get(_folded(name), name) for name in header]


def _is_aligned(lines: list[str]) -> bool:
    """Whether spaces pad the cells of a header and its rows. If not, two spaces have an empty cell between them."""
    header, *rows = _rows(lines, " ", skip_spaces=False)
    widths = {len(row.cells) for row in rows}
    if "" in header.cells[1:] or len(widths) > 1 or max(widths, default=0) > len(header.cells) + 1:
        return any("" in row.cells for row in (header, *rows))
    # Two cells under " y" and "x" are aligned, but three begin with an index.
    return header.cells[0] == "" and any("" in row.cells[:2] for row in rows)


def _known_header_rows(rows: list[Row]) -> int:
    """How many rows still belong to the header: a rule of dashes, or the questions and ids of a Qualtrics export."""
    for count, row in enumerate(rows[:2], 1):
        if all(map(_QUALTRICS_ID.match, row.cells)):
            return count
    return 1 if rows and _RULE.fullmatch(" ".join(rows[0].cells)) else 0


def _has_row_names(header: Row, rows: list[Row], sep: str) -> bool:
    """Whether each row begins with a name of its own, for which the header has no cell, as R's write.table saves it."""
    if not rows or any(len(row.cells) != len(header.cells) + 1 for row in rows):
        return False
    first_cells = {row.cells[0] for row in rows} - {""}
    if len(first_cells) < len(rows):
        return False
    if sep == " " and any(map(_TIME.fullmatch, rows[0].cells)):  # The extra cell may be the time of a date.
        return False
    if any(row.cells[-1] for row in rows):
        return True
    if _ID_NAME.fullmatch(header.cells[0]) or any(map(_FRACTION.fullmatch, first_cells)):
        return False
    raise BadHeader(
        header.line,
        "the header is one cell short, so the rows either begin with row names or end with a spare separator; "
        f"put {sep!r} before the header for row names, or else after it",
    )


def _is_indented(lines: list[str], header: Row, row: Row) -> bool:
    """Whether an aligned header is blank above the first cell of a row."""
    cell_end = lines[row.line - 1].find(row.cells[0]) + len(row.cells[0])
    return lines[header.line - 1][:cell_end].isspace()


def _refuse_second_header(names: list[str], rows: list[Row], na_values: Sequence[str]) -> None:
    """Refuse a first row of units or questions: words that never come again, of which one stands above numbers."""
    if len(names) < 2 or len(rows) < 3:
        return
    missing = {*MISSING_VALUES, *na_values}
    above_numbers = []
    for position, (name, cell) in enumerate(zip(names, rows[0].cells, strict=False)):
        if cell in missing:
            continue
        below = {row.cells[position] for row in rows[1:] if position < len(row.cells)} - missing
        if cell in below or _NUMBER.fullmatch(cell):
            return
        if below and all(map(_NUMBER.fullmatch, below)):
            above_numbers.append(f"{cell[:MAX_QUOTED]!r} in column {name!r}")
    if above_numbers:
        raise BadHeader(
            rows[0].first_line, f"{above_numbers[0]} stands above numbers, like a second header; delete the row"
        )
