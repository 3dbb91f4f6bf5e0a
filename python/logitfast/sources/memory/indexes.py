"""pandas matches rows by their index, and the core by their position. Objects are paired only if the two agree."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from ...errors import DataError


def index_of(values: object) -> Any:
    """The index of a pandas Series or frame, and None for anything else."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(values, (pandas.Series, pandas.DataFrame)):
        return values.index
    return None


def shared_index(indexes: Iterable[tuple[str, Any]]) -> Any:
    """The one index of these named objects, or None if none has an index. Raises if two differ."""
    present = [(name, index) for name, index in indexes if index is not None]
    if not present:
        return None
    first_name, first = present[0]
    for name, index in present[1:]:
        if not index.equals(first):
            raise DataError(
                f"{first_name} and {name} have different pandas indexes, so their rows may not belong together; "
                f"match them by label with {name}.reindex({first_name}.index), "
                f"or pair them by position with {name}.to_numpy()"
            )
    return first
