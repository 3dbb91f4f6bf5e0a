"""One model for each group of rows. The fits are made in Rust, and become Python objects only on request."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pyarrow as pa

from .. import _core
from ..errors import DataError
from ..formula.expression import Atom
from ..groups import GroupFits, _Figures
from ..prepare.faults import explain
from ..prepare.layout import Layout
from ..prepare.learning import Learnt, missing_by_column
from ..records.record import Method, Record
from ..results.fit import Fit
from ..sources.batched import Streamed, stored
from ..sources.labels import Label, native
from ..sources.memory.frames import table_frame
from ..sources.source import Source
from ..sources.tables import value_type
from .job import Job

_MICROSECONDS = 86_400_000_000
"""In a day."""


class _LazyFits(Sequence[Fit | None]):
    def __init__(self, groups: _core.Groups, layout: Layout, source: Source, learnt: Learnt, method: Method) -> None:
        self._groups, self._layout, self._method = groups, layout, method
        self._encoding, self._outcomes = learnt.encoding, learnt.outcomes
        self._settings, self._files = source.settings, source.files

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, index: Any) -> Any:
        estimate, dropped = self._groups.get(index)
        if estimate is None:
            return None
        missing = missing_by_column(self._layout, dropped)
        record = Record(self._encoding, estimate, self._outcomes, self._method, dropped["missing"], missing)
        return Fit(record, self._settings, self._files)


def fit(job: Job) -> GroupFits:
    return job.solve(_solve)


def _solve(job: Job, learnt: Learnt) -> GroupFits:
    layout = job.layout
    source = job.source
    method = job.method
    options = job.solver_options(learnt.encoding)
    by, names = [layout.lowering.values(atom.node) for atom in layout.spec.by], learnt.encoding.names
    groups = learnt.problem.fit_groups(_frames(learnt, by), by, options)
    labels = [_keys(layout, source, atom, groups.keys(k)) for k, atom in enumerate(layout.spec.by)]
    worded: dict[str, str] = {}
    reasons = {}
    for index, fault in groups.failures():
        if (key := repr(fault)) not in worded:
            worded[key] = str(explain(fault, layout, source, learnt.encoding.state, names))
        reasons[index] = worded[key]
    figures = _Figures(labels, groups.figures().reshape(-1, 4), *groups.coefficients(), reasons)
    return GroupFits(
        [atom.name for atom in layout.spec.by], names, figures, _LazyFits(groups, layout, source, learnt, method)
    )


def _keys(layout: Layout, source: Source, atom: Atom, labels: list[Label]) -> list[Any]:
    """The core's labels as the values that the column holds, so that those find their groups."""
    kind = layout.lowering.kind(atom.node)
    if kind in ("date", "number") and atom.node.op == "column":
        stored = value_type(source.kept_schema([atom.node.value]).field(0).type)
        if pa.types.is_decimal(stored):
            return [Decimal(repr(label)) for label in labels]
        if pa.types.is_floating(stored):
            return list(map(float, labels))
        if pa.types.is_timestamp(stored) or pa.types.is_duration(stored):
            unit = pa.duration("us") if kind == "number" else pa.timestamp("us", stored.tz)
            return list(pa.array([round(Fraction(days) * _MICROSECONDS) for days in labels], unit).to_pylist())
    return [native(label, kind) for label in labels] if kind in ("date", "boolean") else labels


def _frames(learnt: Learnt, by: list[Any]) -> Iterator[_core.Frame]:
    """Frames that each hold whole groups: one, or for data that does not fit, one for each share of the keys."""
    rows = learnt.rows
    if isinstance(rows, _core.Frame):
        yield rows
        return
    if not isinstance(rows, Streamed):
        raise DataError(
            "fit_groups cannot run without collecting each group's rows; call lf.fit in the engine's group-by"
        )
    learnt.problem.ranges(rows)  # any fault in the values is found here, where its row still has its own number
    shares = math.ceil(rows.store.nbytes / rows.source.settings.budget())
    for share in range(shares):
        parts = ((table, table_frame(table, _core.Screen({}), rows.threads)) for table, _ in stored(rows.store))
        pieces = [table.filter(frame.group_parts(by, shares) == share) for table, frame in parts]
        yield table_frame(pa.concat_tables(pieces), rows.screen, rows.threads)
