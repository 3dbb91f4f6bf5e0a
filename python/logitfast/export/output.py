"""Output files, which appear whole or not at all and never replace an input."""

from __future__ import annotations

import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from ..errors import DataError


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
