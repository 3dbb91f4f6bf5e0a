"""pandas objects that show footnotes. Anything derived from one is a plain DataFrame or Series."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

import pandas as pd


class NotedFrame(pd.DataFrame):
    _metadata = ["_footnotes"]  # noqa: RUF012
    _footnotes: Sequence[str] = ()

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), "", *self._footnotes])

    def _repr_html_(self) -> str:
        rows = pd.get_option("display.max_rows")
        return self.to_html(max_rows=rows) + "".join(f"<p>{html.escape(note)}</p>" for note in self._footnotes)


class NotedSeries(pd.Series):
    _metadata = ["_name", "_footnotes"]  # noqa: RUF012
    _footnotes: Sequence[str] = ()

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), "", *self._footnotes])


def with_footnotes(result: pd.DataFrame | pd.Series, footnotes: Sequence[str]) -> Any:
    noted = NotedFrame(result) if isinstance(result, pd.DataFrame) else NotedSeries(result)
    noted._footnotes = footnotes
    return noted
