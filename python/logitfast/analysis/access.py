"""Opens the data that a method of a model is given, and checks it against the model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .. import _core
from ..errors import DataError, listing
from ..formula.lowering import State
from ..formula.spec import WEIGHTS, Spec, columns_of
from ..prepare import response
from ..prepare.arrays import array_source
from ..prepare.layout import Layout, layout_of, needs_of
from ..prepare.learning import require_rows, response_variables
from ..sources.dispatch import open_distributed, open_source
from ..sources.kinds import ColumnType
from ..sources.labels import Label, untagged
from ..sources.memory.arrays import Arrays, Matrix, is_matrix
from ..sources.memory.frames import Held, hold
from ..sources.source import Part, Rows, Settings, Source, shifted

if TYPE_CHECKING:
    from ..records.record import Record

T = TypeVar("T")

_OPTIONAL = ("cluster", "where")
"""These decide which rows a fit used, but other data need not have their columns."""


class Opened(NamedTuple):
    source: Source
    layout: Layout
    state: State
    names: Sequence[str]

    def run(self, job: Callable[[_core.Screen], T]) -> T:
        return self.layout.run(self.source, job, self.state, self.names)

    def map_parts(self, compute: Callable[[_core.Frame], T], keep: Sequence[str] = ()) -> Iterator[tuple[T, Part]]:
        """`compute` of each part of the rows in turn."""
        source, columns = self.source, self.layout.columns

        def each(screen: _core.Screen) -> Iterator[tuple[T, Part]]:
            for part in source.frames(columns, screen, keep):
                try:
                    yield compute(part.frame), part
                except _core.Fault as fault:
                    raise shifted(fault, part.first_row) from None

        if isinstance(source, Held):
            yield from self.run(lambda screen: list(each(screen)))
            return
        try:
            yield from each(self.layout.screens[0])
        except _core.Fault as fault:
            raise self.layout.explain(fault, source, self.state, self.names) from None

    def per_row(self, outputs: int, compute: Callable[[_core.Frame], np.ndarray]) -> np.ndarray:
        """An array with a row for each of the `outputs` and a column for each row of the data."""
        parts = [values.reshape(outputs, -1) for values, _ in self.map_parts(compute)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((outputs, 0)), *parts], axis=1)


def open_predictors(
    spec: Spec,
    fitted: Mapping[str, ColumnType],
    levels: Mapping[str, Sequence[Label]],
    data: Any,
    settings: Settings,
    offset: Any = None,
    keep: Sequence[str] = (),
) -> tuple[Source, Layout]:
    """The columns that a prediction reads. `fitted` and `levels` are their types and levels in the fit."""
    roles = ("offset",) * ("offset" in spec.roles)
    if spec.arrays and (matrix := _matrix(spec, data, settings, offset is not None)) is not None:
        if keep:
            raise DataError("keep= passes columns of a table through, but these rows are read as a matrix")
        source: Source = _arrays(spec, matrix, None, {} if offset is None else {"offset": offset}, roles, settings)
    elif offset is not None:
        raise DataError("offset= goes with a fit from fit_arrays; a formula's offset is read from the data's column")
    else:
        kinds = {name: fitted[name].kind for name in spec.predictors if name in fitted}
        labels = _labels_by_column(spec, levels)
        needs = needs_of(spec, spec.predictors, filtered=False, kinds=kinds, levels=labels, verbatim=frozenset(keep))
        source = open_source(data, lambda: needs, settings)
    return source, _layout(spec, fitted, source, spec.predictors, roles)


def _labels_by_column(spec: Spec, levels: Mapping[str, Sequence[Label]]) -> dict[str, frozenset[str]]:
    """The text among the levels of each factor that is a plain column. `levels` goes by the names of the factors."""
    return {
        str(atom.source.value): frozenset(level for level in levels[atom.name] if isinstance(level, str))
        for atom in spec.atoms
        if atom.name in levels and atom.source.op == "column"
    }


def _matrix(spec: Spec, X: Any, settings: Settings, required: bool = True) -> Matrix | None:
    """`X` as the matrix of a fit from arrays, unless it is a table whose columns are to be found by name."""
    table = None if is_matrix(X) else hold(X, settings)
    if table is not None and set(spec.others) <= set(table.names()):
        if not (required or spec.sparse):
            return None
        return Matrix(X, settings, spec.others)
    if table is None and not (
        is_matrix(X) or required or spec.sparse or (isinstance(X, list) and not isinstance(X[0], str | os.PathLike))
    ):
        return None
    # Columns go by position only if the fit's had no names, and the table has none of those that they were given.
    if table is not None and not (spec.unnamed and set(spec.others).isdisjoint(table.names())):
        table.types(spec.others)
    matrix = Matrix(X, settings)
    if matrix.width != len(spec.others):
        raise DataError(f"X has {matrix.width} columns, but the fit had {len(spec.others)}, not counting an intercept")
    return matrix


def _arrays(
    spec: Spec, matrix: Matrix, y: Any, given: Mapping[str, Any], roles: Sequence[str], settings: Settings
) -> Arrays:
    if absent := [role for role in roles if role not in given]:
        mend = "predict(X, offset=...)" if y is None else f"(X, y, {{{absent[0]!r}: ...}})"
        raise DataError(f"the fit was given {listing(absent)}, which is needed for these rows too; pass {mend}")
    if unknown := given.keys() - spec.roles.keys():
        raise DataError(f"the fit was not given {listing(sorted(unknown))}")
    return array_source(matrix, spec, y, given, settings)


def _layout(
    spec: Spec, fitted: Mapping[str, ColumnType], source: Source, columns: tuple[str, ...], roles: tuple[str, ...]
) -> Layout:
    types = source.types(columns)
    if not isinstance(source, Arrays):
        for name, own in zip(spec.predictors, types, strict=False):
            was = fitted.get(name, own)
            differs = (own.kind == "label") != (was.kind == "label") or (own.kind == "date" and was.kind != "date")
            if differs and not own.empty and not (own.floats and was.kind == "label"):
                words = {"label": "text", "date": "dates", "number": "numbers", "boolean": "booleans"}
                raise DataError(
                    f"column {name!r} holds {words[own.kind]}, but held {words[was.kind]} in the fit; convert it"
                )
    return layout_of(spec, columns, types, roles)


def _open_outcomes(record: Record, data: Any, settings: Settings, pruned: bool) -> tuple[Source, Layout]:
    spec, fitted = record.spec, record.encoding.types
    assert spec.response is not None
    required = tuple(role for role in ("offset", *WEIGHTS) if role in spec.roles)

    def columns(roles: Sequence[str]) -> tuple[str, ...]:
        assert spec.response is not None
        return (*dict.fromkeys(spec.predictors + columns_of([spec.response, *(spec.roles[role] for role in roles)])),)

    def opened(roles: Sequence[str], filtered: bool) -> Source:
        kinds = {name: fitted[name].kind for name in spec.predictors}
        labels = _labels_by_column(spec, record.encoding.levels)
        needs = needs_of(spec, columns(roles), filtered and pruned, kinds=kinds, levels=labels)
        return open_source(data, lambda: needs, settings)

    if spec.arrays:
        if not (isinstance(data, tuple | list) and len(data) in (2, 3)):
            raise DataError("after fit_arrays, pass the data as a pair (X, y)")
        options: Mapping[str, Any] = data[2] if len(data) == 3 else {}
        given = {role: values for role, values in options.items() if values is not None}
        matrix = _matrix(spec, data[0], settings)
        assert matrix is not None
        source: Source = _arrays(spec, matrix, data[1], given, required, settings)
        roles = required + tuple(role for role in _OPTIONAL if role in given)
    else:
        source = opened(required, filtered=True)
        spelt = str if source.opens_once else str.casefold
        names = set(map(spelt, source.names())) if spec.roles.keys() & _OPTIONAL else set()
        optional = [role for role in _OPTIONAL if role in spec.roles]
        roles = required + tuple(role for role in optional if names >= set(map(spelt, spec.roles[role].node.columns())))
        if optional and not source.opens_once:
            source = opened(roles, "where" in roles)
    return source, _layout(spec, fitted, source, columns(roles), roles)


class Observed(NamedTuple):
    """Rows with their outcomes, ready for passes."""

    opened: Opened
    rows: Rows
    outcome: dict[str, Any]
    budget: int


def with_outcomes(
    record: Record, data: Any, settings: Settings, job: Callable[[Observed], T], *, per_row: bool = False
) -> T:
    """Run `job` on the rows of `data` that the fit would use. For a result `per_row`, no partition is skipped."""
    if per_row and (cluster := open_distributed(data, settings)) is not None:
        cluster.refuse_rows()
    source, layout = _open_outcomes(record, data, settings, pruned=not per_row)
    opened = Opened(source, layout, record.encoding.state, record.encoding.names)
    request = _core.Request.scan(response_variables(layout))

    def run(screen: _core.Screen) -> T:
        assert record.spec.response is not None
        rows, scanned = source.scan(layout.columns, screen, request)
        require_rows(layout, scanned)
        labels = [untagged(label) for tally in scanned["tallies"] for label in tally["labels"]]
        events = response.recognise(record.spec.response.name, record.outcomes, labels)
        return job(
            Observed(opened, rows, layout.outcome(response.successes(layout, labels, events)), settings.budget())
        )

    with source:
        return opened.run(run)
