"""The types of a published model's columns, as far as the names of its coefficients imply them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime

from ..sources.kinds import BOOLEAN, ColumnType
from .published import PublishedTerms


def implied_types(terms: PublishedTerms) -> dict[str, ColumnType]:
    """A column holds numbers, unless its levels or the text that it is compared with say otherwise."""
    types = dict.fromkeys(terms.spec.predictors, ColumnType("number"))
    texts: dict[str, list[str]] = {}
    for node in (node for atom in terms.spec.atoms for node in atom.node.walk()):
        quoted = [arg.value for arg in node.args if arg.op == "constant" and isinstance(arg.value, str)]
        if quoted and len(node.args) == 2:
            for column in (arg for arg in node.args if arg.op == "column"):
                texts.setdefault(column.value, []).extend(quoted)
    for atom, levels in terms.levels.items():
        if atom.node.op != "column":
            continue
        name = atom.node.value
        if name not in texts and set(levels) <= {"True", "False"}:
            types[name] = BOOLEAN
        elif name in texts or not _all_read_as(_number, levels):
            texts.setdefault(name, []).extend(levels)
    for name, level_names in texts.items():
        types[name] = ColumnType("date" if _all_read_as(_date, level_names) else "label")
    return types


def _number(text: str) -> float:
    """Only as a number is printed: `007` and `nan` are labels."""
    value = float(text)
    if text.isalpha() or text not in (str(value), f"{value:.0f}"):
        raise ValueError(text)
    return value


def _date(text: str) -> datetime:
    """Only with dashes: `20200131` is a label."""
    if "-" not in text:
        raise ValueError(text)
    return datetime.fromisoformat(text)


def _all_read_as(read: Callable[[str], object], texts: Sequence[str]) -> bool:
    try:
        for text in texts:
            read(text)
    except ValueError:
        return False
    return True
