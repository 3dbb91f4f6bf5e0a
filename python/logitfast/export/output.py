"""Output files, which appear whole or not at all and never replace an input."""

from __future__ import annotations

import math
import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, BinaryIO

import pyarrow as pa

from ..errors import DataError
from ..sources.files.formats import SUFFIXES, format_of, is_gzipped
from ..sources.tables import is_text, value_type


def check_output(path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> str:
    """The real path of a file that may be written."""
    name = os.path.expanduser(path)
    exists = os.path.exists(name)
    if exists and any(os.path.exists(source) and os.path.samefile(name, source) for source in inputs):
        raise DataError(f"{name} is an input and would be replaced; choose another name for the output")
    target = os.path.realpath(name)
    if os.path.isdir(target) or (exists and not os.path.isfile(name)):
        raise DataError(f"cannot write {name}: it is a folder or a device; give the name of a file")
    if not os.path.isdir(os.path.dirname(target)):
        raise DataError(f"cannot write {name}: No such file or directory; make its folder first")
    return target


@contextmanager
def atomic_write(path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends well."""
    name = os.path.expanduser(path)
    target = check_output(path, inputs)
    # Hidden, so that a reader of the same folder passes over it.
    draft = os.path.join(os.path.dirname(target), f".logitfast-{os.urandom(8).hex()}.tmp")
    try:
        with _removed_on_termination(draft):
            with open(draft, "xb") as file:
                if os.path.exists(target):
                    shutil.copymode(target, draft)
                yield file
            os.replace(draft, target)
    except OSError as error:
        raise DataError(f"cannot write {name}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            os.unlink(draft)


@contextmanager
def _removed_on_termination(path: str) -> Iterator[None]:
    """Remove `path` if SIGTERM or SIGHUP ends the process, since they run no `finally` clause.

    A program's own handlers are left alone, and only the main thread can set one.
    """

    def terminate(number: int, _: object) -> None:
        with suppress(OSError):
            os.unlink(path)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # the first process of a container outlives a signal that it does not handle

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                    restore.callback(signal.signal, number, signal.signal(number, terminate))
        yield


def write_batches(reader: pa.RecordBatchReader, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> None:
    """Write a stream as Parquet, Arrow IPC or CSV, as the suffix of `path` says, one batch at a time."""
    name = os.fspath(path)
    form = format_of(name)
    if form is None:
        raise DataError(f"cannot tell the format of {name}; end its name in one of {', '.join(SUFFIXES)}")
    with atomic_write(name, inputs) as file, _refusals(name):
        {"parquet": _write_parquet, "ipc": _write_ipc, "csv": _write_csv}[form](reader, file, name.lower())


def write_csv(reader: pa.RecordBatchReader, file: BinaryIO) -> None:
    """Write a stream as CSV to an open file, such as stdout."""
    with _refusals("CSV"):
        _write_csv(reader, file, "")


@contextmanager
def _refusals(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise DataError(f"cannot write {name}: {error}") from error


def inert_text(array: Any) -> Any:
    """An Arrow array with `'` before each text that a spreadsheet would run as a formula. Numbers are left alone."""
    import pyarrow.compute as pc

    if not is_text(value_type(array.type)):
        return array
    text = _decoded(array).cast(pa.string())
    guarded = pc.replace_substring_regex(text, r"^([\t\r]|\s*[=+\-@])", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"), text, guarded)


def _decoded(array: Any) -> Any:
    if not pa.types.is_dictionary(array.type):
        return array
    values = array.type.value_type
    if pa.types.is_string_view(values):  # Arrow cannot gather views
        return array.cast(pa.dictionary(array.type.index_type, pa.large_string())).cast(pa.large_string()).cast(values)
    return array.cast(values)


def _write_parquet(reader: pa.RecordBatchReader, file: BinaryIO, name: str) -> None:
    import pyarrow.parquet as pq

    repetitive = [field.name for field in reader.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, reader.schema, use_dictionary=repetitive) as writer:
        for batch in reader:
            writer.write_batch(batch)


def _write_ipc(reader: pa.RecordBatchReader, file: BinaryIO, name: str) -> None:
    if name.endswith(".arrows"):
        with pa.ipc.new_stream(file, reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
        return
    # The file format allows a column one dictionary, and each batch may bring its own.
    schema = pa.schema([field.with_type(value_type(field.type)) for field in reader.schema])
    with pa.ipc.new_file(file, schema) as writer:
        for batch in reader:
            writer.write_batch(pa.record_batch([_decoded(column) for column in batch.columns], schema=schema))


def _write_csv(reader: pa.RecordBatchReader, file: BinaryIO, name: str) -> None:
    import gzip

    import pyarrow.csv as pacsv

    names = inert_text(pa.array(reader.schema.names, pa.string())).to_pylist()

    def inert(table: Any) -> pa.Table:
        columns = [inert_text(column) for column in table.columns]
        # A null in a lone column would make a blank line, which readers skip. So a row's one score is never null.
        if pa.types.is_floating(columns[-1].type) and (
            len(names) == 1 or names[-1] in ("probability", "logit", "odds")
        ):
            columns[-1] = columns[-1].fill_null(math.nan)
        return pa.table(columns, names=names)

    options = pacsv.WriteOptions(delimiter="\t" if name.removesuffix(".gz").endswith(".tsv") else ",")
    with (
        gzip.GzipFile("", "wb", 6, file) if is_gzipped(name) else nullcontext(file) as sink,
        pacsv.CSVWriter(sink, inert(reader.schema.empty_table()).schema, write_options=options) as writer,
    ):
        for batch in reader:
            writer.write_table(inert(batch))
