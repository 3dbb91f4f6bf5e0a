"""The oldest versions of the libraries whose tables are read. pip cannot enforce these, since each is optional."""

from __future__ import annotations

import re
import sys
from functools import cache

from ..errors import DataError

OLDEST = {
    "polars": (1, 44),  # earlier ones hand an Enum to Arrow without its order
    "duckdb": (1, 1),
    "dask": (2025, 1),
    "pyspark": (4, 0),  # the first with `toArrow` and `applyInArrow`
}


def require_supported(library: str) -> None:
    """Refuse the data of an imported library that is too old."""
    _check(library, sys.modules[library].__version__)


@cache
def _check(library: str, installed: str) -> None:
    release = tuple(map(int, re.findall(r"\d+", installed)[:2]))
    if release < OLDEST[library]:
        oldest = ".".join(map(str, OLDEST[library]))
        raise DataError(
            f"logitfast needs {library} {oldest} or later, but {installed} is installed; "
            f'upgrade it with pip install "{library}>={oldest}", or write the data to Parquet and pass the path'
        )
