"""The oldest versions of the libraries whose tables are read. pip cannot enforce these, since each is optional."""

from __future__ import annotations

import re
import sys
from functools import cache

from ..errors import DataError

OLDEST = {
    "polars": (1, 25),
    "duckdb": (1, 1),
    "dask": (2025, 1),
    "pyspark": (4, 0),  # the first with `toArrow` and `applyInArrow`
}


def release_of(library: str) -> tuple[int, ...]:
    """The major and minor version of an imported library."""
    return _release(sys.modules[library].__version__)


@cache
def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def require_supported(library: str) -> None:
    """Refuse the data of an imported library that is too old."""
    if release_of(library) < OLDEST[library]:
        installed = sys.modules[library].__version__
        oldest = ".".join(map(str, OLDEST[library]))
        raise DataError(
            f"logitfast needs {library} {oldest} or later, but {installed} is installed; "
            f'upgrade it with pip install "{library}>={oldest}", or write the data to Parquet and pass the path'
        )
