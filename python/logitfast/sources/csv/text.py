"""A CSV file as text: blocks of whole rows, cut into cells.

Arrow parses each block. Only a block that it refuses or would misread (ragged rows, a repeated header,
padding before a quote) goes to Python's slower `csv`, which also knows line numbers.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from ...errors import DataError
from ..files.listing import File
from ..tables import LABELS
from .cells import MAX_QUOTED
from .header import BadHeader, read_header
from .lines import MAX_ROW_BYTES, WINDOW_BYTES, Block, Lines
from .options import Csv
from .quoting import Quoting, StrayQuote, contains

# The header and the shape of the rows are judged from this many lines.
_HEAD_LINES = 200
# Or from about this much text, if the lines are very long.
_HEAD_BYTES = MAX_ROW_BYTES // 16
_BOM = "\ufeff"
# The fence of a Markdown code block, and the end-of-file mark of DOS.
_NO_ROW = (["```"], ["\x1a"])
_LINE_END = re.compile(rb"\r\n?|\n")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class CsvText:
    def __init__(self, file: File, options: Csv, wanted: Sequence[str]) -> None:
        self._lines = Lines(file, options.encoding or "utf-8")
        text = self._head()
        lines = list(islice(io.StringIO(text.removeprefix(_BOM), newline=""), _HEAD_LINES))
        try:
            header = read_header(lines, options, wanted)
        except BadHeader as bad:
            line, problem = bad.args
            raise self._lines.error(0, problem, line) from None
        if header is None:
            raise DataError(f"{file.name} is empty")
        self._header = header
        self.sep = header.sep
        self.names = header.names
        bom = _BOM if text.startswith(_BOM) else ""
        self._start = len("".join([bom, *lines[: header.lines]]).encode())
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._width = max(position for position, name in enumerate(self.names) if name) + 1
        self._quoting = Quoting(self.sep)

    def blocks(self, size: int) -> Generator[Block, None, None]:
        """The rows below the header, in blocks of about `size` bytes that end outside quotes."""
        held = Block(b"", 0)
        last = None
        # The empty block stands for the end of the file, where the rows that are held must be whole.
        for fresh in chain(self._lines.blocks(size, self._start), [Block(b"", 0)]):
            block = Block(held.data + fresh.data, held.offset) if held.data else fresh
            may_go_on = bool(fresh.data) and len(held.data) < MAX_ROW_BYTES
            try:
                rows = self._quoting.whole_rows(block.data, may_go_on)
            except StrayQuote as stray:
                raise self._lines.error(block.offset + stray.position, str(stray)) from None
            end = self._before_empty_rows(rows.data)
            held = Block(block.data[end:], block.offset + end)
            if end:
                last = Block(rows.data[:end], block.offset, rows.is_plain)
                yield last
        if last:
            self._refuse_totals(last)

    def cells(
        self, block: Block, kinds: Mapping[str, pa.DataType], nulls: Sequence[str] = (), mark: str = "."
    ) -> pa.Table:
        """The columns of a block, as `kinds` asks if Arrow can parse them so, and otherwise all as `LABELS`."""
        if not self._is_padded(block):
            text = dict.fromkeys(kinds, LABELS)
            attempts = [kinds] if kinds == text else [kinds, text]
            for attempt in attempts:
                with suppress(pa.ArrowInvalid):
                    table = self._parse(block, attempt, nulls, mark)
                    if not self._may_repeat_header(table):
                        return table
                    break
        positions = [self._positions[name] for name in kinds]
        rows = [[row[position] for position in positions] for _, row in self.rows(block)]
        columns = zip(*rows, strict=True) if rows else [()] * len(kinds)
        return pa.table([pa.array(column, pa.string()).dictionary_encode() for column in columns], names=list(kinds))

    def rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each row, after its line within the block. Absent last cells are empty."""
        text = self._lines.decode(block)
        stream = io.StringIO(text, newline="")
        lines = (line.rstrip(" \r\n") + "\n" for line in stream) if self._header.is_aligned else stream
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=self._header.is_aligned or self.sep != " ")
        line = 1
        try:
            for row in reader:
                if not (self._is_blank(row) or row in _NO_ROW or self._is_header(row)):
                    if len(row) != len(self.names):
                        is_cut = stream.tell() == len(text) and not text.endswith(("\r", "\n"))
                        if problem := self._ragged(row, is_cut):
                            raise self._lines.error(block.offset, problem, line)
                        row += [""] * (len(self.names) - len(row))
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise self._lines.error(block.offset, f"{error}; look for a stray quote", line) from error

    def cell_error(self, block: Block, name: str, value: str, problem: str) -> DataError:
        """The error for the first cell of a block's column that holds `value`."""
        position = self._positions[name]
        line = next((line for line, row in self.rows(block) if row[position].strip() == value), 1)
        return self._lines.error(block.offset, f"{value[:MAX_QUOTED]!r} in column {name!r} {problem}", line)

    def _head(self) -> str:
        head = b""
        with closing(self._lines.blocks(WINDOW_BYTES)) as blocks:
            for block in blocks:
                head += block.data
                if max(head.count(b"\n"), head.count(b"\r")) >= _HEAD_LINES or len(head) > _HEAD_BYTES:
                    break
        return self._lines.decode(Block(head, 0))

    def _parse(self, block: Block, kinds: Mapping[str, pa.DataType], nulls: Sequence[str], mark: str) -> pa.Table:
        types = {str(self._positions[name]): kind for name, kind in kinds.items()}
        table = pacsv.read_csv(
            pa.BufferReader(block.data),
            pacsv.ReadOptions(column_names=[str(position) for position in range(len(self.names))]),
            pacsv.ParseOptions(
                delimiter=self.sep, newlines_in_values=not block.is_plain, ignore_empty_lines=len(self.names) > 1
            ),
            pacsv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=nulls, decimal_point=mark
            ),
        )
        return table.rename_columns(list(kinds)).combine_chunks()

    def _ragged(self, row: list[str], is_cut: bool) -> str | None:
        """What is wrong with a row that is not as wide as the header, if anything. `is_cut`: no line end follows."""
        if not "".join(row).strip():
            return None
        if len(row) >= self._width:
            if not "".join(row[len(self.names) :]).strip():
                return None
            mend = f"mend the row, quote cells that hold {self.sep!r}, or give lf.csv(path, sep=...)"
        elif is_cut:
            mend = "the file may be truncated; if it is whole, end its last line"
        elif self.sep == " " or (self.sep == "\t" and "" in self.names[1 : self._width]):
            mend = "between blanks nothing tells which cell is absent, so write NA for it"
        elif len(row) == 1 and self._width - 1 in map(row[0].count, ",;\t|"):
            mend = f"separate its cells with {self.sep!r} too"
        else:
            return None
        return f"{self.sep.join(row)[:MAX_QUOTED]!r} has {len(row)} cells but the header has {self._width}; {mend}"

    def _is_padded(self, block: Block) -> bool:
        """Whether spaces stand where Arrow would take them for empty cells, or a quote after them for text."""
        if self.sep == " ":
            return self._header.is_aligned
        return not block.is_plain and contains(block.data, rf'(^|[\r\n\x{ord(self.sep):02x}]) +"')

    def _is_blank(self, row: list[str]) -> bool:
        """Whether a line is no row at all. In a file of one column, it is how a missing value is written."""
        return len(self.names) > 1 and (len(row) < 2 or self.sep == " ") and not "".join(row).strip()

    def _is_header(self, row: list[str]) -> bool:
        """Whether a row repeats the header, as it does where files were joined."""
        cells = self._header.cells
        if len(cells) < 2 or row[-1].strip() != cells[-1]:
            return False
        return [cell.strip(' "' + _BOM) for cell in row] == cells

    def _may_repeat_header(self, table: pa.Table) -> bool:
        """Whether each column read holds its own name."""
        if any(column.type != LABELS for column in table.columns) or not table.num_rows:
            return False
        spellings = dict(zip(reversed(self.names), reversed(self._header.cells), strict=False))
        texts = {name: pc.utf8_trim(table[name].chunk(0).dictionary, ' "' + _BOM) for name in table.column_names}
        return all(pc.equal(texts[name], spellings.get(name, name)).true_count for name in texts)

    def _before_empty_rows(self, data: bytes) -> int:
        """The length of `data` without the empty rows at its end, which spreadsheets leave below a table."""
        blanks = b" \t\r\n" + self.sep.encode()
        start = max(len(data) - WINDOW_BYTES, 0)
        filled = data[start:].rstrip(blanks)
        end = start + len(filled) if filled else len(data.rstrip(blanks))
        if not end:
            return 0
        line_end = _LINE_END.search(data, end)
        return line_end.end() if line_end else len(data)

    def _refuse_totals(self, block: Block) -> None:
        """A last row that begins with "Total", where no other row near it does, is a sum and not a case."""
        rows = block.data[-WINDOW_BYTES:].rstrip(b' \t\r\n"' + self.sep.encode())
        begin = max(rows.rfind(b"\n"), rows.rfind(b"\r")) + 1
        label = rows[begin:].lstrip(b" ").split(self.sep.encode())[0].strip(b' "')
        if _TOTAL.fullmatch(label.decode("latin-1")) and label not in rows[:begin]:
            offset = block.offset + max(len(block.data) - WINDOW_BYTES, 0) + begin
            raise self._lines.error(offset, f"the row {label.decode()!r} looks like a sum of the others; delete it")
