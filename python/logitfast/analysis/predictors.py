"""Opens the columns that a model predicts from, and checks them against the model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .. import _core
from ..errors import DataError, listing
from ..formula.lowering import State
from ..formula.spec import Spec
from ..prepare.arrays import array_source
from ..prepare.layout import Layout, needs_of
from ..prepare.scoring import scoring_layout, tolerant
from ..sources.dispatch import open_source
from ..sources.kinds import ColumnType
from ..sources.labels import Label
from ..sources.memory.arrays import Arrays, Matrix, is_matrix
from ..sources.memory.frames import Held, hold
from ..sources.memory.records import as_columns
from ..sources.source import Part, Settings, Source, shifted
from .prediction import Tolerance

if TYPE_CHECKING:
    from ..formula.encoding import Encoding

T = TypeVar("T")


class Opened(NamedTuple):
    """Data with the way to read it, and what is needed to word a fault in it."""

    source: Source
    layout: Layout
    state: State
    names: Sequence[str]

    def run(self, job: Callable[[_core.Screen], T]) -> T:
        return self.layout.run(self.source, job, self.state, self.names)

    def tolerating(self, tolerance: Tolerance) -> Opened:
        """The same rows of a prediction, screened as the user asked."""
        as_baseline = tolerance.unseen == "baseline"
        skip_invalid = tolerance.invalid == "nan"
        if not (as_baseline or skip_invalid):
            return self
        layout = tolerant(self.layout, self.state, unseen_as_baseline=as_baseline, skip_invalid=skip_invalid)
        return self._replace(layout=layout)

    def map_parts(self, compute: Callable[[_core.Frame], T], keep: Sequence[str] = ()) -> Iterator[tuple[T, Part]]:
        """`compute` of each part of the rows in turn."""
        source = self.source
        columns = self.layout.columns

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
    roles = ["offset"] if "offset" in spec.roles else []
    data = as_columns(data, spec.others if spec.arrays else spec.predictors)
    if spec.arrays and (matrix := as_matrix(spec, data, settings, offset is not None)) is not None:
        if keep:
            raise DataError("keep= passes columns of a table through, but these rows are read as a matrix")
        given = {} if offset is None else {"offset": offset}
        check_options(spec, given, roles, "predict(X, {}=...)")
        source: Source = array_source(matrix, spec, None, given, settings)
    elif offset is not None:
        raise DataError("offset= goes with a fit from fit_arrays; a formula's offset is read from the data's column")
    else:
        kinds = {name: fitted[name].kind for name in spec.predictors if name in fitted}
        labels = labels_by_column(spec, levels)
        needs = needs_of(spec, spec.predictors, filtered=False, kinds=kinds, levels=labels, verbatim=frozenset(keep))
        source = open_source(data, lambda: needs, settings)
    return source, scoring_layout(spec, checked_types(spec, fitted, source, spec.predictors))


def open_for(encoding: Encoding, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
    """The same, for a fitted model."""
    source, layout = open_predictors(encoding.spec, encoding.types, encoding.levels, data, settings, offset, keep)
    return Opened(source, layout, encoding.state, encoding.coefficients.names)


def labels_by_column(spec: Spec, levels: Mapping[str, Sequence[Label]]) -> dict[str, frozenset[str]]:
    """The text among the levels of each factor that is a plain column. `levels` goes by the names of the factors."""
    return {
        str(atom.source.value): frozenset(level for level in levels[atom.name] if isinstance(level, str))
        for atom in spec.atoms
        if atom.name in levels and atom.source.op == "column"
    }


def as_matrix(spec: Spec, X: Any, settings: Settings, required: bool = True) -> Matrix | None:
    """`X` as the matrix of a fit from arrays, unless it is a table whose columns are to be found by name."""
    required = required or spec.sparse or spec.is_wide
    table = None if is_matrix(X) else hold(X, settings)
    if table is not None and set(spec.others) <= set(table.names()):
        if not required:
            return None
        return Matrix(X, settings, tuple(spec.others))
    if table is None and not (
        is_matrix(X) or required or (isinstance(X, list) and not isinstance(X[0], str | os.PathLike))
    ):
        return None
    # Columns go by position only if the fit's had no names, and the table has none of those that they were given.
    if table is not None and not (spec.unnamed and set(spec.others).isdisjoint(table.names())):
        table.types(tuple(spec.others))
    matrix = Matrix(X, settings)
    if matrix.width != len(spec.others):
        raise DataError(f"X has {matrix.width} columns, but the fit had {len(spec.others)}, not counting an intercept")
    return matrix


def check_options(spec: Spec, given: Mapping[str, Any], required: Sequence[str], mend: str) -> None:
    """`mend` is the call that would pass an absent option, with a place for its name."""
    if absent := [role for role in required if role not in given]:
        call = mend.format(absent[0])
        raise DataError(f"the fit was given {listing(absent)}, which is needed for these rows too; pass {call}")
    if unknown := given.keys() - spec.roles.keys():
        raise DataError(f"the fit was not given {listing(sorted(unknown))}")


def checked_types(
    spec: Spec, fitted: Mapping[str, ColumnType], source: Source, columns: tuple[str, ...]
) -> tuple[ColumnType, ...]:
    """The types of the `columns`, which begin with the predictors. Each predictor must hold what it held in the fit."""
    types = source.types(columns)
    if not isinstance(source, Arrays):
        for name, column_type in zip(spec.predictors, types, strict=False):
            was = fitted.get(name, column_type)
            differs = (column_type.kind == "label") != (was.kind == "label")
            differs |= column_type.kind == "date" and was.kind != "date"
            # Nothing tells whether numbers in place of dates are days, seconds, years or 20200131.
            differs |= was.kind == "date" and column_type.kind != "date" and not was.format_1
            if differs and not column_type.empty and not (column_type.floats and was.kind == "label"):
                words = {"label": "text", "date": "dates", "number": "numbers", "boolean": "booleans"}
                raise DataError(
                    f"column {name!r} holds {words[column_type.kind]}, but held {words[was.kind]} in the fit; "
                    "convert it"
                )
    return types
