"""One model for each group of rows. The fits are made in Rust, and become Python objects only on request."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from ..formula.encoding import Encoding
from ..prepare.faults import explain
from ..prepare.layout import Layout
from ..prepare.learning import Learnt, missing_by_column
from ..prepare.response import Outcomes
from ..records.groups import GroupsRecord, KeyColumn
from ..records.record import Method, Record
from ..results.groups import GroupFits
from ..sources.grouped import map_groups
from ..sources.shares import Key, LargeGroup
from ..sources.tables import value_type
from .group_store import FitStore, GroupTable, SomeGroups
from .job import Job

_GROUP_BYTES = 800
"""About what a small group takes while it is fitted, beside its covariance: its label, its rows' list and its fit."""


def fit(job: Job) -> GroupFits:
    return GroupFits(job.solve(_solve), job.source.settings, job.source.files)


def _solve(job: Job, learnt: Learnt) -> GroupsRecord:
    encoding = learnt.encoding
    size = len(encoding.coefficients)
    limit = job.source.settings.limit()
    grouping = job.grouping(learnt, [atom.name for atom in job.spec.by])
    task = _FitGroups(learnt.problem, grouping.key, job.solver_options(encoding), size)
    store = FitStore(learnt.problem, limit)
    table = GroupTable(len(job.spec.by), limit, partial(reason, job, encoding))
    with closing(map_groups(grouping, task, _GROUP_BYTES + 8 * size**2)) as results:
        for groups in results:
            table.add(groups)
            store.add(groups)
    labels, figures, places = table.in_order()
    record = _Records(store, places, job.layout, encoding, learnt.outcomes, job.method)
    by = [key_column(job, atom.name) for atom in job.spec.by]
    return GroupsRecord(encoding, by, labels, figures, list(table.reasons), record)


@dataclass(frozen=True)
class _FitGroups:
    """The task that runs where the rows are."""

    problem: _core.Problem
    key: Key
    options: Mapping[str, Any]
    coefficients: int

    def __call__(self, rows: _core.Frame | LargeGroup) -> SomeGroups:
        if isinstance(rows, LargeGroup):
            groups = _core.Groups.fit_large(self.problem, rows.rows, rows.key, self.options)
        else:
            groups = self.problem.fit_groups(rows, self.key.exprs, self.options)
        return SomeGroups.of(groups, len(self.key.columns), self.coefficients)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (_core.Groups.pack_problem(self.problem), self.key, self.options, self.coefficients)


def _unpickled(problem: bytes, *fields: Any) -> _FitGroups:
    return _FitGroups(_core.Groups.unpack_problem(problem), *fields)


@dataclass(frozen=True)
class _Records:
    """Makes the record of a group. It keeps nothing of the source."""

    store: FitStore
    places: np.ndarray
    layout: Layout
    encoding: Encoding
    outcomes: Outcomes
    method: Method

    def __call__(self, group: int) -> Record:
        estimate, dropped = self.store.get(int(self.places[group]))
        assert estimate is not None
        missing = missing_by_column(self.layout, dropped)
        return Record(self.encoding, estimate, self.outcomes, self.method, dropped["missing"], missing)


def reason(job: Job, encoding: Encoding, fault: dict[str, Any]) -> str:
    """Why a group has no fit. No row is named, since rows that were moved to their group have lost their numbers."""
    fields = {name: value for name, value in fault.items() if name != "row"}
    return str(explain(fields, job.layout, job.source, encoding.state, encoding.coefficients.names))


def key_column(job: Job, name: str) -> KeyColumn:
    kind = job.layout.types[name].kind
    if kind not in ("date", "number"):
        return KeyColumn(name, kind)
    return KeyColumn.of_type(name, kind, value_type(job.source.stored_type(name)))
