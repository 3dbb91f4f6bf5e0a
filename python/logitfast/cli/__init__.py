"""The command line. Results go to stdout; warnings and errors go to stderr, as plain lines."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

import pyarrow as pa

from ..errors import AliasWarning, DataWarning, LogitfastError, SeparationWarning
from ..text import printable_lines
from .arguments import parser
from .flags import with_flags

_INTERRUPTED = 130
_BROKEN_PIPE = 141
"""As a shell reports them: 128 plus the number of SIGINT, and of SIGPIPE."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if sys.stdout is None:
        _tell("error", "stdout is closed; redirect it to a file instead")
        return 1
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            for category in AliasWarning, DataWarning, SeparationWarning:
                warnings.simplefilter("always", category)
            warnings.showwarning = lambda message, *_, **__: _tell("warning", str(message))
            try:
                arguments = parser().parse_args(argv)
                _spare_pandas()
                arguments.run(arguments)
            finally:
                sys.stdout.flush()
    except KeyboardInterrupt:
        _tell("error", "interrupted")
        return _INTERRUPTED
    except LogitfastError as error:
        _tell("error", str(error))
        return 1
    except MemoryError:
        _tell("error", "out of memory; give a lower --memory-limit, so that the data is streamed")
        return 1
    except OSError as error:
        # Python flushes stdout once more on its way out, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        _tell("error", str(error))
        return 1
    return 0


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _spare_pandas() -> None:
    """pyarrow imports pandas on its first conversion, only to recognise its objects, and a command has none.

    That import outlasts a small fit. pyarrow tries once, so it is made to try now and find nothing.
    """
    sys.meta_path.insert(0, _NoPandas)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(_NoPandas)


def _tell(kind: str, message: str) -> None:
    print(f"logitfast: {kind}:", printable_lines(with_flags(message)), file=sys.stderr)
