"""Text that is probably not what it seems: quoted labels that are misspelt, lookalike levels, and numbers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..callers import user_stacklevel
from ..errors import DataError, DataWarning, listing
from ..formula.spec import quoted
from ..formula.tree import Atom, is_text
from ..sources.labels import Label
from ..sources.source import Source
from .layout import Layout

_MAX_NUMERIC_LABELS = 10
"""Up to so many numbers may well be the levels of a dose or of a grade."""
_MISSING_MARKS = frozenset(
    ["", "na", "n/a", "#n/a", "<na>", "n.a.", "nan", "null", "\\n", "none", "missing", ".", "..", "?", "-", "--"]
)
_NUMBER = re.compile(r"[+-]?(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?P<fraction>[.,]\d*)?|(?P<bare>\.\d+))(?:e[+-]?\d+)?")


def folded(label: str) -> str:
    """What lookalikes have in common. The core's scan folds them in the same way."""
    return label.strip().lower()


class QuotedLabels:
    """The labels that the formula and the options compare columns of text with."""

    def __init__(self, layout: Layout) -> None:
        spec = layout.spec
        self._layout = layout
        self._by_atom: dict[tuple[Atom, str], list[str]] = {}
        self._by_column: dict[str, list[str]] = {}
        for atom in (*spec.atoms, *spec.effect_atoms, *filter(None, [spec.response]), *layout.roles.values()):
            for node in atom.node.walk() if atom.node.args else ():
                if node.op not in ("equal", "not_equal"):
                    continue
                subject, label = reversed(node.args) if is_text(node.args[0]) else node.args
                if is_text(label) and subject.op == "column" and layout.types[subject.value].kind == "label":
                    self._by_atom.setdefault((atom, subject.value), []).append(label.value)
                    self._by_column.setdefault(subject.value, []).append(label.value)

    def request(self) -> list[tuple[int, list[str]]]:
        """What the scan must look for."""
        return [(self._layout.lowering.index[column], labels) for column, labels in self._by_column.items()]

    def check(self, source: Source, spellings: Sequence[Mapping[str, Any]]) -> None:
        """Refuse a comparison that misses a lookalike of its label, and warn of a label that never occurs."""
        if not self._by_column:
            return
        found = dict(zip(self._by_column, spellings, strict=True))
        for (atom, column), labels in self._by_atom.items():
            occurring = {*found[column]["in_any_row"], *source.partition_labels(column)}
            compared = occurring if atom == self._layout.roles.get("where") else found[column]["in_used_rows"]
            absent = [label for label in dict.fromkeys(labels) if label not in occurring]
            if alike := _lookalikes(absent, occurring - set(labels)):
                raise DataError(
                    f"{atom.name}: column {column!r} never holds {alike[0]!r}, but it holds {alike[1]!r}, which "
                    "differs only in letter case or spaces; write the label as the data has it"
                )
            if alike := _lookalikes(labels, set(compared) - set(labels)):
                label, other = alike
                name = quoted(column)
                raise DataError(
                    f"{atom.name}: column {column!r} holds both {label!r} and {other!r}, which differ only in letter "
                    f"case or spaces; to take both write {name} in [{label!r}, {other!r}], and to tell them apart "
                    f"write {name} == {label!r} & {name} != {other!r}"
                )
            if absent:
                message = f"{atom.name}: column {column!r} never holds {listing(absent)}; check the spelling"
                warnings.warn(message, DataWarning, stacklevel=user_stacklevel())


def _lookalikes(labels: Iterable[str], others: Iterable[str]) -> tuple[str, str] | None:
    """One of `labels` with one of `others` that looks like it."""
    by_folded = {folded(label): label for label in labels}
    return next(((by_folded[folded(other)], other) for other in sorted(others) if folded(other) in by_folded), None)


def refuse_numbers_as_text(column: str, labels: Sequence[Label]) -> None:
    """Refuse text that is measurements, in which each value would become a level."""
    if len(labels) <= _MAX_NUMERIC_LABELS:
        return
    marks = []
    has_fractions = False
    for label in map(str, labels):
        if folded(label) in _MISSING_MARKS:
            marks.append(label)
        elif number := _NUMBER.fullmatch(folded(label)):
            has_fractions |= number.lastgroup is not None
        else:
            return
    if (marks or has_fractions) and len(labels) - len(marks) > _MAX_NUMERIC_LABELS:
        numbers = [label for label in labels if label not in marks]
        beside = f" beside {listing(marks)}" if marks else ""
        raise DataError(
            f"column {column!r} is text that holds numbers, such as {listing(numbers[:3])}{beside}; convert it to "
            f"numbers, as pd.to_numeric(..., errors='coerce') does, or write C({quoted(column)}) to make each a level"
        )
