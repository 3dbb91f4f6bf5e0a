"""Averages of a model's predictions over rows, under scenarios and by subgroup, with delta-method errors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from .. import _core
from ..errors import DataError, TooLargeError
from ..formula.spec import WEIGHTS
from ..records.record import BaseRecord
from ..sources.labels import Label, tagged
from .access import Observed
from .scenarios import Setting, Variables, shown
from .selection import RowCount, Selection, Unseen, Where

Measure: TypeAlias = Literal["probability", "linear_predictor"] | Mapping[str, Any]
"""What is averaged. The third form is `{"slope": ...}`, with the design's derivatives in one variable."""

Sum: TypeAlias = Sequence[tuple[int, float]]
"""Questions, each with its weight."""


def rows_to_average(where: Where, unseen: Unseen, by: str | Sequence[str] | None) -> Selection:
    names = () if by is None else tuple(by) if isinstance(by, list | tuple) else (by,)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise DataError(f"by must name a column, or list different columns, not {by!r:.200}")
    return Selection(where, unseen, tuple(map(str, names)), outcomes=False)


class Questions:
    """The averages that are wanted of one pass."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.scenarios: list[dict[str, Any]] = []
        self.asked: list[tuple[int, Measure]] = []
        self._known: dict[object, int] = {}

    def ask(self, setting: Setting, measure: Measure, levels: Mapping[int, Label] | None = None) -> int:
        """Returns the question's number."""
        key = (tuple(setting.items()), tuple((levels or {}).items()))
        if key not in self._known:
            self._known[key] = len(self.scenarios)
            self.scenarios.append(self.variables.scenario(setting, levels))
        self.asked.append((self._known[key], measure))
        return len(self.asked) - 1


class Averages:
    """The answers to some questions, in each subgroup that holds any rows.

    A model of several outcomes has an answer for each. Here the outcome is then the outermost of the `by` columns.
    """

    def __init__(self, record: BaseRecord, seen: Observed, questions: Questions) -> None:
        layout = seen.opened.layout
        factors = [
            {"source": {"column": layout.lowering.index[name]}, "levels": list(map(tagged, labels))}
            for name, labels in seen.by.items()
        ]
        query = {"scenarios": questions.scenarios, "questions": questions.asked, "by": factors}
        try:
            self._core = record.averages(seen.rows, seen.outcome, query, seen.budget)
        except _core.Fault as fault:
            if fault.args[0]["kind"] != "memory":
                raise
            raise TooLargeError(
                f"these averages need {fault.args[0]['bytes'] / 1e6:,.0f} MB, more than the quarter of memory_limit "
                "that they may use; ask for fewer variables, values or subgroups, or raise the limit"
            ) from None
        if not self._core.rows:
            raise DataError("there are no rows to use: every row has a level that the fit never saw")
        self.count = RowCount(self._core.rows, seen.used - self._core.rows)
        self.by = tuple(seen.by)
        self.groups = [self._key(seen, index) for index in self._core.groups]
        """The values of the `by` columns in each subgroup."""
        self._subgroups = len(self.groups)
        self._levels = 1
        if (response := record.encoding.response) is not None:
            self._levels = len(response.values)
            self.by = ("outcome", *self.by)
            self.groups = [(outcome, *key) for outcome in response.values for key in self.groups]
        self.notes = [
            f"The data lacks the fit's {role} ({record.spec.roles[role].name}), so the rows are not weighted by them."
            for role in WEIGHTS
            if role in record.spec.roles and role not in layout.roles
        ]
        self.lacks_errors = self._core.lacks_effect_errors
        if self.lacks_errors:
            self.notes.append(
                "No standard errors: with absorbed effects they need the rows of the fit, with their response and any "
                "clusters. Pass data that holds those, and choose the rows to average over with where=."
            )

    @staticmethod
    def _key(seen: Observed, index: int) -> tuple[Any, ...]:
        key = []
        for name, labels in reversed(list(seen.by.items())):
            index, place = divmod(index, len(labels))
            key.append(shown(seen.opened.layout.lowering, name, labels[place]))
        return tuple(reversed(key))

    def values(self) -> Iterator[np.ndarray]:
        """For each subgroup, the answer to every question."""
        for group in range(len(self.groups)):
            level, subgroup = divmod(group, self._subgroups)
            yield self._core.values(subgroup)[level :: self._levels]

    def combine(self, sums: Sequence[Sum]) -> tuple[np.ndarray, np.ndarray]:
        """The values of weighted sums of the averages and their standard errors, one subgroup after another."""
        return self.combine_each([sums] * len(self.groups))

    def combine_each(self, sums: Sequence[Sequence[Sum]]) -> tuple[np.ndarray, np.ndarray]:
        """The same, with sums of its own for each subgroup."""
        values, errors = zip(*(self._combine(group, group_sums) for group, group_sums in enumerate(sums)), strict=True)
        return np.concatenate(values), np.concatenate(errors)

    def _combine(self, group: int, sums: Sequence[Sum]) -> tuple[np.ndarray, np.ndarray]:
        level, subgroup = divmod(group, self._subgroups)
        answers = [[(question * self._levels + level, weight) for question, weight in summands] for summands in sums]
        return self._core.combine(subgroup, answers)
