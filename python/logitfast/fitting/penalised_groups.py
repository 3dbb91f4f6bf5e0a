"""A penalised fit for each group of rows. Each group is standardised on its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..prepare.learning import Learnt
from ..records.groups import Figures, GroupsRecord
from ..records.penalised import PathRecord, PenalisedRecord, Solutions
from ..results.penalised_groups import PenalisedGroupFits
from ..sources.grouped import map_groups
from ..sources.labels import Label, untagged
from ..sources.shares import Key, LargeGroup
from ..sources.source import Rows
from .group_store import GroupFigures, GroupTable
from .groups import key_column, reason
from .job import Job
from .penalised import record_of, solver_options

_GROUP_BYTES = 2000
"""About what the Python objects of a group's fit take, beside its coefficients."""
_COEFFICIENT_BYTES = 32
"""A position and a value in the fit, and two cells in the table of all groups."""

_NO_FIT = ("no_rows", "one_outcome", "one_level", "separation", "convergence", "magnitude")
"""The faults that cost one group its fit. Any other, such as an infinite value, stops them all."""


class _Group(NamedTuple):
    key: tuple[Label, ...]
    fit: Solutions | dict[str, Any]
    """Or the fault."""
    observations: float
    dropped: Mapping[str, Any] | None
    """None if no row misses a value."""
    separated: int = 0
    """How many free columns have no finite coefficient."""


def fit(job: Job) -> PenalisedGroupFits:
    return PenalisedGroupFits(job.solve(_solve), job.source.settings, job.source.files)


def _solve(job: Job, learnt: Learnt) -> GroupsRecord:
    encoding = learnt.encoding
    size = len(encoding.coefficients)
    grouping = job.grouping(learnt, [atom.name for atom in job.spec.by])
    options = solver_options(job, learnt, [job.options["penalty"]])
    task = _FitGroups(learnt.problem, grouping.key, options, job.layout.outcome(None)["frequency"])
    table = GroupTable(len(job.spec.by), job.source.settings.limit(), partial(reason, job, encoding))
    paths: list[PathRecord | None] = []
    with closing(map_groups(grouping, task, _GROUP_BYTES + _COEFFICIENT_BYTES * size)) as results:
        for groups in results:
            table.add(_figures(groups, len(job.spec.by), size))
            paths += [_path(job, learnt, group) for group in groups]
    labels, figures, places = table.in_order()
    by = [key_column(job, atom.name) for atom in job.spec.by]
    return GroupsRecord(encoding, by, labels, figures, list(table.reasons), partial(_record, paths, places))


def _path(job: Job, learnt: Learnt, group: _Group) -> PathRecord | None:
    if not isinstance(group.fit, Solutions):
        return None
    return record_of(job, learnt._replace(dropped=group.dropped or {"missing": 0}), group.fit)


def _record(paths: Sequence[PathRecord | None], places: np.ndarray, group: int) -> PenalisedRecord:
    path = paths[places[group]]
    assert path is not None
    return PenalisedRecord(path)


def _figures(groups: Sequence[_Group], key_columns: int, size: int) -> GroupFigures:
    figures = Figures.blank(len(groups), size)
    faults: list[dict[str, Any]] = []
    for place, group in enumerate(groups):
        figures.nobs[place] = group.observations
        if isinstance(group.fit, Solutions):
            figures.deviance[place] = group.fit.deviances[0]
            figures.n_separated[place] = group.separated
            figures.params[place] = group.fit.dense(0, size)
        else:
            figures.failures[place] = len(faults)
            faults.append(group.fit)
    labels = [[group.key[column] for group in groups] for column in range(key_columns)]
    return GroupFigures(labels, figures, faults)


@dataclass(frozen=True)
class _FitGroups:
    """The task that runs where the rows are. It gives the groups in the order of their keys."""

    problem: _core.Problem
    key: Key
    options: Mapping[str, Any]
    frequency: Mapping[str, Any] | None

    def __call__(self, rows: _core.Frame | LargeGroup) -> list[_Group]:
        if isinstance(rows, LargeGroup):
            dropped = rows.rows.run(_core.Request.scan([])).scanned()["dropped"]
            if not (rows.rows.rows or dropped["missing"]):
                return []
            return [self._fit(tuple(map(untagged, rows.key)), rows.rows, dropped)]
        missing = dict(_core.Groups.missing_in(rows, self.key.exprs))
        groups = []

        def visit(key: tuple[Label, ...], positions: np.ndarray, group_frame: _core.Frame) -> None:
            try:
                groups.append(self._fit(key, group_frame, missing.pop(key, None)))
            except _core.Fault as fault:
                if "row" in fault.args[0]:
                    fault.args[0]["row"] = int(positions[fault.args[0]["row"]])
                raise

        _core.Groups.for_each_in(rows, self.key.exprs, visit)
        groups += [_Group(key, {"kind": "no_rows"}, 0, dropped) for key, dropped in missing.items()]
        return sorted(groups, key=lambda group: group.key)

    def _fit(self, key: tuple[Label, ...], rows: Rows, dropped: Mapping[str, Any] | None) -> _Group:
        try:
            path = self.problem.fit_path(rows, self.options)
        except _core.Fault as fault:
            if fault.args[0]["kind"] not in _NO_FIT:
                raise
            return _Group(key, fault.args[0], self._observations(rows), dropped)
        solutions = Solutions.of(path)
        return _Group(key, solutions, solutions.totals["observations"], dropped, len(path.separation()["columns"]))

    def _observations(self, rows: Rows) -> float:
        """The sum of the frequency weights, which is X'WX of an intercept."""
        counting = _core.Problem({"dense": [(0, {"number": 1.0})]}, {"frequency": self.frequency}, "logit")
        return counting.cross_products(rows)[0][0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (_core.Groups.pack_problem(self.problem), self.key, self.options, self.frequency)


def _unpickled(problem: bytes, *fields: Any) -> _FitGroups:
    return _FitGroups(_core.Groups.unpack_problem(problem), *fields)
