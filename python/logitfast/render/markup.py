"""A table for a paper, set as text, Markdown, HTML or LaTeX. In each, whatever its cells hold stays text."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..text import printable, text_width
from .page import escaped

_NOTE_WIDTH = 100

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_{}\[\]#!|~^$@]|:(?=\S)|(?<=www)\.")
"""What would begin emphasis, code, a link, a cell, mathematics, a citation or an emoji."""
_MARKDOWN_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})

_LATEX_SPECIALS = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # After the \\ that ends a row, [ and * would be its options. Some languages of babel make " a command.
        **{character: f"{{{character}}}" for character in "[]*"},
        '"': r"\texttt{\char34}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MULTIPLICATION SIGN}": r"\texttimes{}",
    }
)


class Row(NamedTuple):
    label: str
    cells: Sequence[str]
    heading: str | None = None
    """The variable of which this is a level."""


class Layout(NamedTuple):
    header: Sequence[str]
    """The name of each column of cells."""
    body: Sequence[Row]
    footer: Sequence[Row]
    notes: Sequence[str]


def _body(layout: Layout, escape: Callable[[str], str], indent: str) -> list[list[str]]:
    """The cells of the body, with the levels of each variable indented under a row that names it."""
    lines = []
    heading = None
    for row in layout.body:
        if row.heading is not None and row.heading != heading:
            lines.append([escape(row.heading), *[""] * len(layout.header)])
        heading = row.heading
        label = escape(row.label) if heading is None else indent + escape(row.label)
        lines.append([label, *map(escape, row.cells)])
    return lines


def _sections(layout: Layout, escape: Callable[[str], str], indent: str) -> list[list[list[str]]]:
    """The lines of the header, of the body and of the footer."""
    footer = [[escape(row.label), *map(escape, row.cells)] for row in layout.footer]
    return [[["", *map(escape, layout.header)]], _body(layout, escape, indent), footer]


def _aligned(sections: Sequence[Sequence[Sequence[str]]]) -> list[list[list[str]]]:
    """Each cell padded to the width of its column: labels on the right, and figures on the left."""
    columns = zip(*(line for section in sections for line in section), strict=True)
    widths = [max(map(text_width, column)) for column in columns]

    def padded(line: Sequence[str]) -> list[str]:
        gaps = [" " * (width - text_width(cell)) for cell, width in zip(line, widths, strict=True)]
        return [line[0] + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True))]

    return [list(map(padded, section)) for section in sections]


def as_text(layout: Layout) -> str:
    sections = _aligned(_sections(layout, printable, "  "))
    rule = "-" * text_width("  ".join(sections[0][0]))
    lines = []
    for section in filter(None, sections):
        lines += ["  ".join(line).rstrip() for line in section]
        lines.append(rule)
    notes = [textwrap.fill(printable(note), _NOTE_WIDTH, break_on_hyphens=False) for note in layout.notes]
    return "\n".join([*lines, *notes])


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", printable(text)).translate(_MARKDOWN_ENTITIES)


def as_markdown(layout: Layout) -> str:
    [header], body, footer = _aligned(_sections(layout, _markdown_text, "&emsp;"))
    dashes = ["-" * max(text_width(cell) - 1, 1) for cell in header]
    rule = [f":{dashes[0]}", *(f"{column_dashes}:" for column_dashes in dashes[1:])]
    lines = [f"| {' | '.join(line)} |" for line in (header, rule, *body, *footer)]
    return "\n".join([*lines, "", " ".join(map(_markdown_text, layout.notes)), ""])


def as_html(layout: Layout) -> str:
    def rows(lines: Sequence[Sequence[str]], tag: str) -> str:
        found = []
        for label, *cells in lines:
            rest = "".join(f'<{tag} style="text-align:right;white-space:nowrap">{cell}</{tag}>' for cell in cells)
            found.append(f'<tr><th style="text-align:left;font-weight:normal">{label}</th>{rest}</tr>\n')
        return "".join(found)

    header, body, footer = _sections(layout, escaped, "&emsp;")
    notes = " ".join(map(escaped, layout.notes))
    return (
        '<div class="logitfast">\n<table style="border-collapse:collapse" cellpadding="4">\n'
        f'<thead style="border-bottom:1px solid">\n{rows(header, "th")}</thead>\n'
        f"<tbody>\n{rows(body, 'td')}</tbody>\n"
        f'<tbody style="border-top:1px solid">\n{rows(footer, "td")}</tbody>\n'
        f'</table>\n<p style="font-size:smaller">{notes}</p>\n</div>\n'
    )


def _latex_text(text: str) -> str:
    # Two hyphens would merge into a dash.
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX_SPECIALS))


def as_latex(layout: Layout) -> str:
    lines = [rf"\begin{{tabular}}{{l{'r' * len(layout.header)}}}", r"\hline"]
    for section in filter(None, _aligned(_sections(layout, _latex_text, r"\quad "))):
        lines += [rf"{' & '.join(line)} \\" for line in section]
        lines.append(r"\hline")
    notes = " ".join(map(_latex_text, layout.notes))
    return "\n".join([*lines, r"\end{tabular}", "", rf"{{\footnotesize {notes}\par}}", ""])
