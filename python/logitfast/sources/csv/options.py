"""`lf.csv`: CSV files, with the options that settle what they leave ambiguous."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ...errors import DataError


@dataclass(frozen=True)
class Csv:
    """CSV files and how to read them. None means that the files decide."""

    paths: tuple[str, ...]
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    na_values: tuple[str, ...] | None = None


def csv(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    na_values: str | float | Iterable[str | float] | None = None,
) -> Csv:
    """CSV files to pass as `data`, for when a plain path is ambiguous.

    Args:
        path: A file, folder or glob, or a list of them. Files may be compressed with gzip, bzip2, zstd, LZ4 or Brotli.
        sep: The character between cells. By default, the one of `,` `;` `|`, tab and space that the header uses.
        decimal: `"."` or `","`. The other may then group thousands.
        encoding: A Python codec such as `"cp1252"` or `"utf-16"`. UTF-8 by default.
        date_format: A `strptime` format such as `"%d/%m/%Y"`.
        na_values: Cells that mean a missing value. In numbers and dates they add to the usual spellings, and in
            labels they replace them. An empty cell is always missing, and a level of a fitted model never is.

    Returns:
        The paths with their options. No file is opened yet.

    Raises:
        DataError: An option has a value that it cannot take.

    Example:
        >>> import logitfast as lf
        >>> data = lf.csv("export.csv", decimal=",", encoding="cp1252")
    """
    try:
        paths = tuple(map(os.fsdecode, [path] if isinstance(path, str | os.PathLike) else path))
    except TypeError:
        raise DataError(f"lf.csv takes a path or a list of paths, not {type(path).__name__}") from None
    if sep == r"\t":
        sep = "\t"
    if sep is not None and not (isinstance(sep, str) and len(sep) == 1 and sep.isascii() and sep not in '"\r\n\0'):
        raise DataError(f"sep must be one ASCII character, such as ';', not {sep!r}")
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}")
    if encoding is not None:
        try:
            "a".encode(encoding)
        except (LookupError, TypeError, ValueError):
            raise DataError(f"unknown encoding={encoding!r}; give a Python codec such as 'cp1252'") from None
    if date_format is not None and not (isinstance(date_format, str) and "%" in date_format):
        raise DataError(f"date_format must be a strptime format such as '%d/%m/%Y', not {date_format!r}")
    if na_values is not None and (isinstance(na_values, str) or not isinstance(na_values, Iterable)):
        na_values = [na_values]
    missing = None if na_values is None else tuple(str(value).strip() for value in na_values)
    return Csv(paths, sep, decimal, encoding, date_format, missing)
