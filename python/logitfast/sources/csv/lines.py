"""A text file as blocks of whole lines, decompressed and in UTF-8."""

from __future__ import annotations

import codecs
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import pyarrow as pa

from ...errors import DataError
from ..files.formats import compression_of
from ..files.listing import File

WINDOW_BYTES = 1 << 16
"""How much is searched at either end of a text. It holds hundreds of ordinary rows."""
MAX_ROW_BYTES = 1 << 24
_COUNTING_BYTES = 1 << 20
"""How much is held at a time while lines are counted."""
_MAGIC_BYTES = 16
"""Enough for the signature of any compressed format."""
_ARROW_CODECS = ("gzip", "bz2", "zstd", "lz4", "brotli")


class Block(NamedTuple):
    data: bytes
    offset: int
    """Its position in the file, once that is decompressed and in UTF-8."""
    is_plain: bool = False
    """Whether it is known that each row is one line, and that no space stands before an opening quote."""

    def with_quotes(self) -> Block:
        """The same rows, written so that a quoted cell is read with its quotes."""
        return self._replace(data=self.data.replace(b'"', b'"""'))


class Lines:
    def __init__(self, file: File, encoding: str) -> None:
        self._file = file
        self._encoding = encoding
        self._undecodable = (
            f"is not {encoding} text; name its encoding, such as lf.csv(path, encoding='cp1252') or 'utf-16'"
        )

    def blocks(self, size: int, start: int = 0) -> Generator[Block, None, None]:
        """The text from byte `start`, cut at line ends into blocks of about `size` bytes."""
        with self._file.opened() as handle:
            try:
                stream = self._text_stream(handle)
                if start:
                    stream.read(start)
                tail = b""
                while (fresh := stream.read_buffer(size)).size:
                    view = memoryview(fresh)
                    window = bytes(view[-WINDOW_BYTES:])
                    cut = window.rfind(b"\n") + 1
                    if not cut:
                        cut = window.rfind(b"\r", 0, -1) + 1  # a last \r may be the first half of \r\n
                    if cut:
                        end = len(view) - len(window) + cut
                        data = b"".join([tail, view[:end]])
                        tail = bytes(view[end:])
                        yield Block(data, start)
                        start += len(data)
                    else:
                        tail += view
                    if len(tail) > MAX_ROW_BYTES + size:
                        raise DataError(f"{self._file.name} has a line of over 16 MB, so it is not a CSV file")
            except UnicodeError as error:
                raise DataError(f"{self._file.name} {self._undecodable}") from error
            if tail:
                yield Block(tail, start)

    def decode(self, block: Block) -> str:
        try:
            return block.data.decode()
        except UnicodeDecodeError as error:
            raise self.error(block.offset + error.start, f"the file {self._undecodable}") from error

    def error(self, offset: int, problem: str, line: int = 1) -> DataError:
        """The error for a `line` that counts from byte `offset`. The lines before that are counted only now."""
        with closing(self.blocks(_COUNTING_BYTES)) as blocks:
            for block in blocks:
                if block.offset >= offset:
                    break
                data = block.data[: offset - block.offset]
                line += data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
        return DataError(f"{self._file.name}, line {line}: {problem}")

    def _text_stream(self, stream: pa.NativeFile) -> pa.NativeFile:
        codec = compression_of(self._file.name, stream.read(_MAGIC_BYTES))
        stream.seek(0)
        if codec in _ARROW_CODECS:
            stream = pa.CompressedInputStream(stream, codec)
        elif codec:
            raise DataError(f"{self._file.name} is compressed with {codec}; unpack it, or use gzip, bzip2 or zstd")
        if codecs.lookup(self._encoding).name in ("utf-8", "utf-8-sig"):
            return stream
        return pa.transcoding_input_stream(stream, self._encoding, "utf-8")
