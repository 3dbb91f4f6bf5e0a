"""Facts, tables and remarks, set as text and as HTML."""

from __future__ import annotations

import html
import itertools
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..text import printable, text_width

_MAX_UNFOLDED = 30
"""The rows of a table that fit on a screen."""
_UNFOLDED_IN_TERM = 6
_REMARK_WIDTH = 100
_FACT_NAME_WIDTH = 18
"""The longest name of a fact, such as "Pseudo R-squared", with its colon and a space."""
_COLUMN_GAP = "  "

Facts = Sequence[tuple[str, str]]


class Table(NamedTuple):
    """Cells as text. The first column holds the names of the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        cells = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(text_width, column)) for column in zip(*cells, strict=True)]
        lines = []
        for name, *rest in cells:
            padded_name = name + " " * (widths[0] - text_width(name))
            padded_rest = map(str.rjust, rest, widths[1:])
            lines.append(_COLUMN_GAP.join([padded_name, *padded_rest]).rstrip())
        rule = "-" * (sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1))
        return "\n".join([lines[0], rule, *lines[1:]])

    def html(self) -> str:
        """A long table shows the first rows of each term, such as `site[T.b]`, and the rest at a click."""
        if len(self.rows) <= _MAX_UNFOLDED:
            return self._element(self.rows)
        shown: list[Sequence[str]] = []
        folded = []
        for _, rows in itertools.groupby(self.rows, lambda row: row[0].partition("[")[0]):
            for place, row in enumerate(rows):
                if place < _UNFOLDED_IN_TERM and len(shown) < _MAX_UNFOLDED:
                    shown.append(row)
                else:
                    folded.append(row)
        rest = f"<details><summary>More rows ({len(folded):,})</summary>{self._element(folded)}</details>"
        return self._element(shown) + rest

    def _element(self, rows: Sequence[Sequence[str]]) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            rest = "".join(f'<{tag} style="text-align:right">{escaped(cell)}</{tag}>' for cell in cells[1:])
            return f'<tr><th style="text-align:left">{escaped(cells[0])}</th>{rest}</tr>'

        body = "".join(row(cells, "td") for cells in rows)
        return f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"


class Summary(str):
    """The text of a summary, which a notebook shows as HTML."""

    __slots__ = ("_html",)
    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def escaped(text: str) -> str:
    """Text for HTML. A dollar sign gets an element of its own, or a notebook would start typesetting there."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _facts_text(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{name + ':':<{_FACT_NAME_WIDTH}}{printable(value)}" for name, value in pairs)


def facts_html(pairs: Iterable[tuple[str, str]]) -> str:
    cells = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
    return f"<table>{''.join(cells.format(escaped(name), escaped(value)) for name, value in pairs)}</table>"


def composed(heading: str, above: Facts, shown: Sequence[Table], below: Facts, closing: Sequence[str]) -> Summary:
    """A summary of tables, with facts above and below them and remarks at the end."""
    wrapped = [
        textwrap.fill(printable(remark), _REMARK_WIDTH, break_long_words=False, break_on_hyphens=False)
        for remark in closing
    ]
    blocks = [printable(heading), _facts_text(above), *(table.text() for table in shown), _facts_text(below), *wrapped]
    summary = Summary("\n\n".join(filter(None, blocks)))
    parts = [
        f"<p><b>{escaped(heading)}</b></p>",
        facts_html(above),
        *(table.html() for table in shown),
        facts_html(below),
        *(f"<p>{escaped(remark)}</p>" for remark in closing),
    ]
    summary._html = f'<div class="logitfast">{"".join(parts)}</div>'
    return summary
