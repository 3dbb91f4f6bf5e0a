"""A CSV file as text: its header, and blocks of whole rows cut into cells.

Arrow parses each block. Only a block that it refuses or would misread (ragged or empty rows, padding before a
quote) goes to Python's slower `csv`, which also knows line numbers.
"""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import reduce
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from ...errors import DataError
from ..files.listing import File
from ..tables import LABELS
from .options import Csv

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 200
_LONGEST_ROW = 1 << 24
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


class Block(NamedTuple):
    data: bytes
    offset: int
    """Its position in the file, once that is unzipped and in UTF-8."""


class CsvText:
    def __init__(self, file: File, options: Csv, wanted: Sequence[str]) -> None:
        self.file, self._encoding = file, options.encoding or "utf-8"
        with closing(self._chunks(_HEAD_BYTES, 0)) as chunks:
            head = b""
            for chunk in chunks:
                head += chunk.data
                if len(head) >= _HEAD_BYTES // 2:
                    break
        text = self._decode(Block(head, 0))
        lines = list(islice(io.StringIO(text.removeprefix("\ufeff"), newline=""), _HEAD_LINES))
        header = _find_header(lines, options.sep or ",;\t|", wanted)
        if header is None:
            raise DataError(f"{file.name} is empty")
        self.sep, cells, count = header
        self._start = len("".join(lines[:count]).encode()) + 3 * text.startswith("\ufeff")
        self.header = _respelled([cell.strip() for cell in cells], wanted)
        self._positions = {name: position for position, name in enumerate(self.header)}
        self._named = max(position for position, name in enumerate(self.header) if name) + 1

    def blocks(self, size: int) -> Generator[Block, None, None]:
        """The rows below the header, in blocks of about `size` bytes that end outside quotes."""
        held = Block(b"", 0)
        last = None
        for block in self._chunks(size, self._start):
            if held.data:
                block = Block(held.data + block.data, held.offset)
            end = self._whole_rows(block.data)
            held = Block(block.data[end:], block.offset + end)
            if len(held.data) > _LONGEST_ROW:
                break
            if end:
                last = Block(block.data[:end], block.offset)
                yield last
        if held.data:
            raise self._error(held, 1, "a quote opens and is never closed; the file may be truncated")
        if last:
            self._refuse_totals(last)

    def cells(
        self, block: Block, kinds: Mapping[str, pa.DataType], nulls: Sequence[str] = (), mark: str = "."
    ) -> pa.Table:
        """The columns of a block, as `kinds` asks if Arrow can parse them so, and otherwise all as `LABELS`."""
        quoted = b'"' in block.data
        if not (quoted and self.sep != " " and f'{self.sep} "'.encode() in block.data):
            text = dict.fromkeys(kinds, LABELS)
            for attempt in [kinds] if kinds == text else [kinds, text]:
                with suppress(pa.ArrowInvalid):
                    table = self._parse(block, attempt, quoted, nulls, mark)
                    if not self._has_empty_rows(block, table):
                        return table
                    break
        positions = [self._positions[name] for name in kinds]
        rows = [[row[position] for position in positions] for _, row in self._rows(block)]
        columns = zip(*rows, strict=True) if rows else [()] * len(kinds)
        return pa.table([pa.array(column, pa.string()).dictionary_encode() for column in columns], names=list(kinds))

    def cell_error(self, block: Block, name: str, value: str, problem: str) -> DataError:
        """The error for the first cell of a block's column that holds `value`."""
        position = self._positions[name]
        line = next((line for line, row in self._rows(block) if row[position].strip() == value), 1)
        return self._error(block, line, f"{value[:80]!r} in column {name!r} {problem}")

    def _parse(
        self, block: Block, kinds: Mapping[str, pa.DataType], quoted: bool, nulls: Sequence[str], mark: str
    ) -> pa.Table:
        types = {str(self._positions[name]): kind for name, kind in kinds.items()}
        table = pacsv.read_csv(
            pa.BufferReader(block.data),
            pacsv.ReadOptions(column_names=[str(position) for position in range(len(self.header))]),
            pacsv.ParseOptions(delimiter=self.sep, newlines_in_values=quoted),
            pacsv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=nulls, decimal_point=mark
            ),
        )
        return table.rename_columns(list(kinds)).combine_chunks()

    def _has_empty_rows(self, block: Block, table: pa.Table) -> bool:
        """Whether a row is all separators. The text is searched only if some row is empty in the columns read."""
        if not all(column.null_count for column in table.columns if column.type != LABELS):
            return False

        def empty(array: pa.Array) -> pa.Array:
            if array.type != LABELS:
                return array.is_null()
            return pc.equal(pc.utf8_trim_whitespace(array.dictionary), "").take(array.indices)

        if not table.num_rows or not reduce(pc.and_, (empty(column.chunk(0)) for column in table.columns)).true_count:
            return False
        pattern = rf'(^|[\r\n])[ \t"\x{ord(self.sep):02x}]+([\r\n]|$)'
        return bool(pc.match_substring_regex(pa.scalar(block.data, pa.large_binary()), pattern).as_py())

    def _rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold anything, each after its line within the block."""
        reader = csv.reader(io.StringIO(self._decode(block), newline=""), delimiter=self.sep, skipinitialspace=True)
        line = 1
        try:
            for row in reader:
                if "".join(row).strip() not in ("", "```", "\x1a"):
                    if len(row) < self._named or "".join(row[len(self.header) :]).strip():
                        raise self._error(
                            block,
                            line,
                            f"{self.sep.join(row)[:80]!r} has {len(row)} cells but the header has {self._named}; mend "
                            f"the row, quote cells that hold {self.sep!r}, or give lf.csv(path, sep=...)",
                        )
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise self._error(block, line, f"{error}; look for a stray quote") from error

    def _chunks(self, size: int, start: int) -> Generator[Block, None, None]:
        """The file from byte `start` of its UTF-8 text, cut at line ends."""
        with self.file.opened() as stream:
            if stream.read(2) == b"\x1f\x8b":
                stream.seek(0)
                stream = pa.CompressedInputStream(stream, "gzip")
            else:
                stream.seek(0)
            try:
                if codecs.lookup(self._encoding).name not in ("utf-8", "utf-8-sig"):
                    stream = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
                if start:
                    stream.read(start)
                tail = b""
                while (fresh := stream.read_buffer(size)).size:
                    view = memoryview(fresh)
                    window = bytes(view[-_HEAD_BYTES:])
                    cut = window.rfind(b"\n") + 1 or window.rfind(b"\r", 0, -1) + 1
                    end = len(view) - len(window) + cut if cut else len(view)
                    data, tail = b"".join([tail, view[:end]]), bytes(view[end:])
                    if cut:
                        yield Block(data, start)
                        start += len(data)
                    elif len(tail := data) > _LONGEST_ROW + size:
                        raise DataError(f"{self.file.name} has a line of over 16 MB, so it is not a CSV file")
            except UnicodeError as error:
                raise DataError(f"{self.file.name} {self._undecodable}") from error
            if tail:
                yield Block(tail, start)

    def _whole_rows(self, data: bytes) -> int:
        """The length of `data` without a last row that stops inside quotes."""
        if b'"' not in data or data.count(b'"') % 2 == 0:
            return len(data)
        # A quote opens a cell only at its start; elsewhere it is a character, as in 5" disk.
        inside = rb"[^\r\n" + re.escape(self.sep.encode()) + b"]"
        row = rb'(?:[^"\r\n]++|(?<=' + inside + rb')"|"(?:[^"]++|"")*+")*+(?:[\r\n]++|\Z)'
        match = re.match(b"(?:" + row + b")*+", data)
        return match.end() if match else 0

    def _refuse_totals(self, block: Block) -> None:
        """A last row that begins with "Total", where no other row near it does, is a sum and not a case."""
        rows = block.data[-_HEAD_BYTES:].rstrip(b' \t\r\n"' + self.sep.encode())
        begin = max(rows.rfind(b"\n"), rows.rfind(b"\r")) + 1
        label = rows[begin:].split(self.sep.encode())[0].strip(b' "')
        if _TOTAL.fullmatch(label.decode("latin-1")) and label not in rows[:begin]:
            start = Block(b"", block.offset + max(len(block.data) - _HEAD_BYTES, 0) + begin)
            raise self._error(start, 1, f"the row {label.decode()!r} looks like a sum of the others; delete it")

    def _decode(self, block: Block) -> str:
        try:
            return block.data.decode()
        except UnicodeDecodeError as error:
            raise self._error(Block(b"", block.offset + error.start), 1, f"the file {self._undecodable}") from error

    @property
    def _undecodable(self) -> str:
        return f"is not {self._encoding} text; name its encoding, such as lf.csv(path, encoding='cp1252') or 'utf-16'"

    def _error(self, block: Block, line: int, problem: str) -> DataError:
        """Lines are counted only now, by reading up to the block again."""
        with closing(self._chunks(1 << 20, 0)) as chunks:
            for data, offset in chunks:
                if offset >= block.offset:
                    break
                data = data[: block.offset - offset]
                line += data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
        return DataError(f"{self.file.name}, line {line}: {problem}")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _find_header(lines: list[str], separators: str, wanted: Sequence[str]) -> tuple[str, list[str], int] | None:
    """Separator, cells and last line of the first row that holds the most of the wanted names."""
    names = set(map(_folded, wanted))
    best, header = None, None
    for sep in separators:
        reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
        with suppress(csv.Error):
            for row in reader:
                if not (cells := set(map(_folded, row)) - {""}):
                    continue
                merit = len(cells & names), len(cells) > 1, -reader.line_num, len(cells)
                if best is None or merit > best:
                    best, header = merit, (sep, row, reader.line_num)
                if merit[:2] == (len(names), True):
                    break
    return header


def _respelled(header: list[str], wanted: Sequence[str]) -> list[str]:
    """The header, spelt as the formula spells it. An exact match goes before one in another letter case."""
    exact = set(header).intersection(wanted)
    spelling = {_folded(name): name for name in wanted if name not in exact}
    return [name if name in exact else spelling.get(_folded(name), name) for name in header]
