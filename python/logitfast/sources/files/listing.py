"""From paths, folders, globs and URIs to files."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.fs as pafs

from ...errors import DataError, LogitfastError
from .formats import HEAD_BYTES, PARQUET_MAGIC, Format, format_in, format_of, without_compression

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class File:
    """A file as it was when it was listed."""

    filesystem: pafs.FileSystem
    info: pafs.FileInfo
    root: str
    """The folder that the user pointed at. Partition keys above it are not columns unless they are asked for."""

    @property
    def name(self) -> str:
        return str(self.info.path)

    @property
    def local_path(self) -> str | None:
        filesystem = self.filesystem
        path = self.name
        while isinstance(filesystem, pafs.SubTreeFileSystem):
            path = filesystem.base_path + path
            filesystem = filesystem.base_fs
        return path if isinstance(filesystem, pafs.LocalFileSystem) else None

    @contextmanager
    def opened(self) -> Iterator[pa.NativeFile]:
        """The open file. Any fault in the block, and any change since the listing, is a DataError that names it."""
        try:
            self.check_unchanged()
            with self.filesystem.open_input_file(self.name) as handle:
                yield handle
            self.check_unchanged()
        except (LogitfastError, MemoryError):
            raise
        except (OSError, pa.ArrowException, UnicodeError) as error:
            self.check_unchanged()
            cause = "" if getattr(error, "errno", None) else ", which may be truncated or corrupt"
            raise DataError(f"cannot read {self.name}{cause}: {error}") from error

    def format(self) -> Format | None:
        """The format by the name or else the first bytes. Plain text says neither."""
        if form := format_of(self.name):
            return form
        if format_of(without_compression(self.name)) == "csv":
            return "csv"
        with self.opened() as handle:
            if form := format_in(handle.read(HEAD_BYTES)):
                return form
            # A Parquet file whose start is damaged still ends in its mark, and must not pass for a stray file.
            ending = handle.read_at(len(PARQUET_MAGIC), max(handle.size() - len(PARQUET_MAGIC), 0))
            return "parquet" if ending == PARQUET_MAGIC else None

    def check_unchanged(self) -> None:
        now = self.filesystem.get_file_info(self.name)
        if (now.size, now.mtime_ns) != (self.info.size, self.info.mtime_ns):
            raise self.changed()

    def changed(self) -> DataError:
        return DataError(f"{self.name} changed while it was being read; run again once nothing is writing to it")


def list_files(location: str, any_text: bool = False) -> list[File]:
    """The files at a location, sorted by path. With `any_text`, a folder's .txt and .dat files count as data."""
    try:
        filesystem, path = _resolve(location)
        info = filesystem.get_file_info(path)
        if info.type == pafs.FileType.File:
            return [File(filesystem, info, posixpath.dirname(path))]
        root = path
        found = [info]
        if info.type != pafs.FileType.Directory:
            if not (wildcard := _WILDCARD.search(path)):
                absent = info.type == pafs.FileType.NotFound
                raise DataError(f"no file or folder {location}" if absent else f"{location} is not a regular file")
            root = posixpath.dirname(path[: wildcard.start()])
            found = list(_matches(filesystem, root, path[len(root) :].strip("/").split("/")))
        files: dict[str, File] = {}
        for entry in found:
            if entry.type == pafs.FileType.Directory:
                for file in _data_files(filesystem, entry.path, root, any_text):
                    files[file.name] = file
            else:
                file = File(filesystem, entry, root)
                files[file.name] = file
        for folder in {root, *map(posixpath.dirname, files)}:
            _refuse_table_formats(filesystem, folder)
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise DataError(f"cannot read {location}: {error}") from error
    if not files:
        raise DataError(f"no Parquet, Arrow or CSV files at {location}")
    return [files[name] for name in sorted(files)]


def _resolve(location: str) -> tuple[pafs.FileSystem, str]:
    if not re.match(r"[A-Za-z][\w+.-]+://", location):
        return pafs.LocalFileSystem(), os.path.abspath(os.path.expanduser(location)).replace(os.sep, "/")
    filesystem, path = pafs.FileSystem.from_uri(location)
    return filesystem, path.rstrip("/")


def _children(filesystem: pafs.FileSystem, folder: str) -> list[Any]:
    return list(filesystem.get_file_info(pafs.FileSelector(folder, allow_not_found=True)))


def _is_hidden(name: str) -> bool:
    """Markers, checksums, editors' locks and unfinished work, but not a partition such as `_day=3`."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _matches(filesystem: pafs.FileSystem, folder: str, patterns: list[str]) -> Iterator[pafs.FileInfo]:
    """What a glob matches under a folder, on any file system. `**` stands for any number of folders."""
    pattern, *rest = patterns
    if pattern == "**" and rest:
        yield from _matches(filesystem, folder, rest)
    for child in _children(filesystem, folder):
        name = child.base_name
        shown = not _is_hidden(name) or name[0] == pattern[:1]
        if name == pattern or (shown and fnmatch.fnmatchcase(name, pattern)):
            if not rest:
                yield child
            elif child.type == pafs.FileType.Directory:
                yield from _matches(filesystem, child.path, patterns if pattern == "**" else rest)


def _data_files(filesystem: pafs.FileSystem, folder: str, root: str, any_text: bool) -> Iterator[File]:
    for child in _children(filesystem, folder):
        if _is_hidden(child.base_name):
            continue
        if child.type == pafs.FileType.Directory:
            yield from _data_files(filesystem, child.path, root, any_text)
        elif child.type == pafs.FileType.File:
            file = File(filesystem, child, root)
            if file.format() or (any_text and without_compression(file.name).endswith((".txt", ".dat"))):
                yield file


def _refuse_table_formats(filesystem: pafs.FileSystem, folder: str) -> None:
    table = re.sub(r"(/[^/]*=[^/]*)+$", "", folder)
    if filesystem.get_file_info(f"{table}/_delta_log").type == pafs.FileType.Directory:
        kind = "a Delta"
        mend = "deltalake.DeltaTable(path).to_pyarrow_dataset() or polars.scan_delta(path)"
    else:
        table = table.removesuffix("/data")
        metadata = filesystem.get_file_info(f"{table}/metadata")
        entries = _children(filesystem, metadata.path) if metadata.type == pafs.FileType.Directory else []
        if not any(".metadata.json" in entry.base_name for entry in entries):
            return
        kind = "an Iceberg"
        mend = "pyiceberg's table.scan().to_arrow_batch_reader() or polars.scan_iceberg(path)"
    raise DataError(f"{table} is {kind} table, whose Parquet files include deleted rows; pass {mend} instead")
