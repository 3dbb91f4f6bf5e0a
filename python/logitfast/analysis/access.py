"""Opens the data that a method of a model is given, and checks it against the model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from .. import _core
from ..errors import DataError, listing
from ..formula.lowering import State
from ..formula.parser import MAX_COEFFICIENTS
from ..formula.spec import WEIGHTS, Spec
from ..formula.tree import Atom
from ..prepare import response
from ..prepare.arrays import array_source
from ..prepare.layout import Layout, needs_of
from ..prepare.learning import require_rows, response_variables
from ..prepare.levels import check_known, level_outcome
from ..prepare.scoring import scoring_layout, tolerant
from ..prepare.sets import matched_sets
from ..sources.dispatch import open_distributed, open_source
from ..sources.kinds import ColumnType
from ..sources.labels import Label, untagged
from ..sources.memory.arrays import Arrays, Matrix, is_matrix
from ..sources.memory.frames import Held, hold
from ..sources.memory.records import as_columns
from ..sources.reader import Needs
from ..sources.source import Part, Rows, Scanned, Settings, Source, shifted
from .prediction import Tolerance
from .selection import RowCount, Selection

if TYPE_CHECKING:
    from ..formula.encoding import Encoding
    from ..records.record import BaseRecord

T = TypeVar("T")

_SCREENING = ("cluster", "where")
"""These decide which rows a fit used, but other data need not have their columns."""

_RESPONSE = "response"
"""Stands for the response among the roles."""

_MAX_SUBGROUPS = 100_000
"""More values than this in a `by` column are taken for a mistake."""


class Opened(NamedTuple):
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
    if spec.arrays and (matrix := _matrix(spec, data, settings, offset is not None)) is not None:
        if keep:
            raise DataError("keep= passes columns of a table through, but these rows are read as a matrix")
        given = {} if offset is None else {"offset": offset}
        _check_options(spec, given, roles, "predict(X, {}=...)")
        source: Source = array_source(matrix, spec, None, given, settings)
    elif offset is not None:
        raise DataError("offset= goes with a fit from fit_arrays; a formula's offset is read from the data's column")
    else:
        kinds = {name: fitted[name].kind for name in spec.predictors if name in fitted}
        labels = _labels_by_column(spec, levels)
        needs = needs_of(spec, spec.predictors, filtered=False, kinds=kinds, levels=labels, verbatim=frozenset(keep))
        source = open_source(data, lambda: needs, settings)
    return source, scoring_layout(spec, _checked_types(spec, fitted, source, spec.predictors))


def open_for(encoding: Encoding, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
    """The same, for a fitted model."""
    source, layout = open_predictors(encoding.spec, encoding.types, encoding.levels, data, settings, offset, keep)
    return Opened(source, layout, encoding.state, encoding.coefficients.names)


def _labels_by_column(spec: Spec, levels: Mapping[str, Sequence[Label]]) -> dict[str, frozenset[str]]:
    """The text among the levels of each factor that is a plain column. `levels` goes by the names of the factors."""
    return {
        str(atom.source.value): frozenset(level for level in levels[atom.name] if isinstance(level, str))
        for atom in spec.atoms
        if atom.name in levels and atom.source.op == "column"
    }


def _matrix(spec: Spec, X: Any, settings: Settings, required: bool = True) -> Matrix | None:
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


def _check_options(spec: Spec, given: Mapping[str, Any], required: Sequence[str], mend: str) -> None:
    """`mend` is the call that would pass an absent option, with a place for its name."""
    if absent := [role for role in required if role not in given]:
        call = mend.format(absent[0])
        raise DataError(f"the fit was given {listing(absent)}, which is needed for these rows too; pass {call}")
    if unknown := given.keys() - spec.roles.keys():
        raise DataError(f"the fit was not given {listing(sorted(unknown))}")


def _checked_types(
    spec: Spec, fitted: Mapping[str, ColumnType], source: Source, columns: tuple[str, ...]
) -> tuple[ColumnType, ...]:
    types = source.types(columns)
    if not isinstance(source, Arrays):
        for name, own in zip(spec.predictors, types, strict=False):
            was = fitted.get(name, own)
            differs = (own.kind == "label") != (was.kind == "label") or (own.kind == "date" and was.kind != "date")
            # Nothing tells whether numbers in place of dates are days, seconds, years or 20200131.
            differs |= was.kind == "date" and own.kind != "date" and not was.format_1
            if differs and not own.empty and not (own.floats and was.kind == "label"):
                words = {"label": "text", "date": "dates", "number": "numbers", "boolean": "booleans"}
                raise DataError(
                    f"column {name!r} holds {words[own.kind]}, but held {words[was.kind]} in the fit; convert it"
                )
    return types


class Observed(NamedTuple):
    """Rows that are ready for passes, with their outcomes if those were read."""

    opened: Opened
    rows: Rows
    outcome: dict[str, Any]
    budget: int
    used: int
    """How many there are, counting any with a level that the fit never saw."""
    by: Mapping[str, Sequence[Label]]
    """The values of each column that makes subgroups, in order."""

    def labels(self, name: str, most: int = MAX_COEFFICIENTS) -> list[Label]:
        """Up to `most` of the values in a column, in order."""
        request = _core.Request.scan([({"column": self.opened.layout.lowering.index[name]}, most)])
        return _ordered_labels(self.opened, name, self.rows.run(request).scanned()["tallies"][0])

    def row_count(self, record: BaseRecord) -> RowCount:
        if not self.outcome["drop_unseen"]:
            return RowCount(self.used)
        if record.encoding.response is None:
            scored = record.scored(self.outcome).count(self.rows)
        else:
            scored = int(record.scored_levels().evaluate(self.rows, self.outcome)["rows"])
        if not scored:
            raise DataError("there are no rows to use: every row has a level that the fit never saw")
        return RowCount(scored, self.used - scored)

    def are_fitted(self, record: BaseRecord) -> bool:
        """Whether these are the rows of the fit."""
        return record.was_fitted_on(self.rows, self.outcome)


class _Candidates(NamedTuple):
    """Opened data, with two ways to screen its rows."""

    asked: Opened
    """By the user's `where`, if there is one, and by nothing that only the fit needed."""
    as_fitted: Opened | None
    """As the fit did, so far as the data has the columns. None if that is not in question."""
    pruned: bool
    """Whether `where` ruled out some partitions, which are then not read."""


def _open_candidates(
    record: BaseRecord, data: Any, settings: Settings, selection: Selection | None, prune: bool
) -> _Candidates:
    spec = record.spec
    encoding = record.encoding
    wanted = selection or Selection()
    in_question = selection is None or (wanted.where is None and ("where" in spec.roles or record.n_missing > 0))
    needed = ("offset", *WEIGHTS, "strata", _RESPONSE) if wanted.outcomes else ("offset",)
    useful = (*needed, *WEIGHTS, *((_RESPONSE, *_SCREENING) if in_question else ()))
    assert spec.response is not None
    atoms = {role: atom for role, atom in {_RESPONSE: spec.response, **spec.roles}.items() if role in useful}
    condition = wanted.condition(spec.arrays)
    by = tuple(map(Atom.column, wanted.by))
    matches: list[bool] = []

    def narrowed(parts: Iterable[str]) -> Spec:
        roles = {role: atoms[role] for role in parts if role in atoms}
        response = roles.pop(_RESPONSE, None)
        return replace(spec, response=response, roles={**roles, **({"where": condition} if condition else {})}, by=by)

    def opened(own: Spec, pruned_as: Spec) -> Source:
        kinds = {name: encoding.types[name].kind for name in spec.predictors}
        needs = needs_of(own, own.columns, prune, kinds=kinds, levels=_labels_by_column(spec, encoding.levels))
        needs = needs._replace(may_match=needs_of(pruned_as, own.columns, prune).may_match)
        return open_source(data, lambda: _noting_matches(needs, matches), settings)

    if spec.arrays:
        source, present = _open_arrays(spec, data, settings, wanted, needed, narrowed)
    else:
        # Even to learn the columns' names, a partition that the fit skipped is not opened.
        source = opened(narrowed(needed), pruned_as=narrowed(atoms))
        present = list(needed)
        if optional := [role for role in atoms if role not in needed]:
            spelt = str if source.opens_once else str.casefold
            names = set(map(spelt, source.names()))
            present += [role for role in optional if names >= set(map(spelt, atoms[role].node.columns()))]
            if not source.opens_once:
                source = opened(narrowed(present), pruned_as=narrowed(present))
    widest = narrowed(present)
    types = _checked_types(spec, encoding.types, source, widest.columns)

    def screened(own: Spec) -> Opened:
        layout = Layout(own, widest.columns, types, own.roles)
        return Opened(source, layout, encoding.state, encoding.coefficients.names)

    plain = narrowed(role for role in present if role in (*needed, *WEIGHTS))
    differs = widest.response != plain.response or widest.roles != plain.roles
    return _Candidates(screened(plain), screened(widest) if differs else None, pruned=not all(matches))


def _noting_matches(needs: Needs, matches: list[bool]) -> Needs:
    """The same needs, which add to `matches` whether each partition is read."""
    if (may_match := needs.may_match) is None:
        return needs

    def noting(keys: pa.Table) -> Sequence[bool]:
        found = may_match(keys)
        matches.extend(found)
        return found

    return needs._replace(may_match=noting)


def _open_arrays(
    spec: Spec,
    data: Any,
    settings: Settings,
    selection: Selection,
    needed: Sequence[str],
    narrowed: Callable[[Iterable[str]], Spec],
) -> tuple[Source, list[str]]:
    """The source for `(X, y)` or `(X, y, options)`, or `X` alone if `y` is not `needed`; and the parts that it has."""
    packed = isinstance(data, tuple | list) and len(data) in (2, 3)
    if packed and not selection.outcomes:
        packed = isinstance(data[0], Mapping) or len(getattr(data[0], "shape", None) or np.shape(data[0])) == 2
    if selection.outcomes and not packed:
        raise DataError("after fit_arrays, pass the data as a pair (X, y)")
    parts: Sequence[Any] = data if packed else (data, None)
    X, y = parts[:2]
    options: Mapping[str, Any] = parts[2] if len(parts) == 3 else {}
    y, given = response.split_counts(y, {role: values for role, values in options.items() if values is not None})
    _check_options(spec, given, [role for role in needed if role in spec.roles], "(X, y, {{{!r}: ...}})")
    present = [*given, _RESPONSE] if selection.outcomes or y is not None else list(given)
    own = narrowed(present)
    vectors = {role: values for role, values in given.items() if role in own.roles}
    if selection.where is not None:
        vectors.pop("where", None)
    if selection.mask is not None:
        vectors["where"] = selection.mask
    if spec.sparse or spec.is_wide:
        kind = "a sparse matrix" if spec.sparse else "so wide a matrix"
        if isinstance(selection.where, str):
            raise DataError(f"where= cannot read the columns of {kind}; pass a mask with a value for each row")
        if selection.by:
            raise DataError(f"by= cannot read the columns of {kind}; pass each subgroup's mask as where=")
    matrix = _matrix(spec, X, settings)
    assert matrix is not None
    return array_source(matrix, own, y, vectors, settings), present


def _ordered_labels(opened: Opened, name: str, tally: Mapping[str, Any]) -> list[Label]:
    labels = [untagged(label) for label in tally["labels"]]
    return list(opened.source.order(name).arrange(name, labels)) if opened.layout.types[name].declared else labels


def _observe(record: BaseRecord, opened: Opened, screen: _core.Screen, drop_unseen: bool) -> tuple[Observed, Scanned]:
    source = opened.source
    layout = opened.layout
    spec = layout.spec
    groupings = [(layout.lowering.values(atom.node), _MAX_SUBGROUPS) for atom in spec.by]
    request = _core.Request.scan(groupings + (response_variables(layout) if spec.response else []))
    rows, scanned = source.scan(layout.columns, screen, request)
    by = {}
    for atom, tally in zip(spec.by, scanned["tallies"], strict=False):
        if tally["count"] > _MAX_SUBGROUPS:
            raise DataError(f"by={atom.name!r} makes more than {_MAX_SUBGROUPS:,} subgroups; group its values first")
        by[atom.name] = _ordered_labels(opened, atom.name, tally)
    labels = [untagged(label) for tally in scanned["tallies"][len(by) :] for label in tally["labels"]]
    outcome = {**_outcome(record, layout, labels), "drop_unseen": drop_unseen}
    return Observed(opened, rows, outcome, source.settings.budget(), scanned["rows"], by), scanned


def _outcome(record: BaseRecord, layout: Layout, labels: list[Label]) -> dict[str, Any]:
    """The weights and, if it is read, the response of rows in which it has these `labels`."""
    if layout.spec.response is None:
        return layout.outcome(None)
    if (levels := record.encoding.response) is not None:
        check_known(layout, levels, labels)
        return level_outcome(layout, levels)
    events = response.recognise(layout.spec.response.name, record.outcomes, labels)
    return layout.outcome(response.successes(layout, labels, events))


def _compare_with_fit(record: BaseRecord, as_fitted: Opened) -> Literal["fitted", "split", "other"]:
    """Whether the fit's screen picks out the fit's rows, or else whether its `where` keeps only some of these."""
    own = as_fitted.layout
    layout = Layout(replace(own.spec, by=()), own.columns, list(own.types.values()), own.roles)
    ungrouped = as_fitted._replace(layout=layout)
    try:
        seen, scanned = _observe(record, ungrouped, layout.screens[0], drop_unseen=False)
        if seen.used and layout.spec.response is not None and seen.are_fitted(record):
            return "fitted"
    except _core.Fault as fault:
        raise layout.explain(fault, ungrouped.source, ungrouped.state, ungrouped.names) from None
    return "split" if seen.used and scanned["dropped"]["unselected"] else "other"


def _choose_rows(
    record: BaseRecord,
    open_with: Callable[[bool], _Candidates],
    selection: Selection | None,
    prune: bool,
    stack: ExitStack,
) -> Opened:
    """`open_with` opens the data, skipping the partitions that `where` rules out if it is told to."""
    asked, as_fitted, pruned = open_with(prune)
    stack.enter_context(asked.source)
    if selection is None or as_fitted is None:
        return as_fitted or asked
    verdict = _compare_with_fit(record, as_fitted)
    if verdict == "fitted":
        return as_fitted
    if verdict == "split":
        condition = record.spec.roles["where"].name
        raise DataError(
            f"the fit's where={condition!r} keeps only some of these rows, and they are not known to be the fit's own; "
            f"say which to use: where=True for all of them, or an expression such as where={condition!r}"
        )
    if pruned:
        asked.source.close()
        return _choose_rows(record, open_with, selection, False, stack)
    return asked


def with_outcomes(
    record: BaseRecord,
    data: Any,
    settings: Settings,
    job: Callable[[Observed], T],
    selection: Selection | None = None,
    *,
    per_row: bool = False,
) -> T:
    """Run `job` on the rows of `data` that the user selected or, with no `selection`, on those that the fit would use.

    For a result `per_row`, no partition is skipped.
    """
    drop_unseen = selection is not None and selection.drops_unseen
    if per_row and (cluster := open_distributed(data, settings)) is not None:
        cluster.refuse_rows()
    with ExitStack() as stack:
        open_with = partial(_open_candidates, record, data, settings, selection)
        opened = _choose_rows(record, open_with, selection, not per_row, stack)

        def run(screen: _core.Screen) -> T:
            seen, scanned = _observe(record, opened, screen, drop_unseen)
            require_rows(opened.layout, scanned)
            if not record.spec.is_conditional:
                return job(seen)
            problem = record.encoding.problem(seen.outcome, record.method.link)
            with matched_sets(opened.layout, opened.source, seen.rows, problem) as sets:
                return job(seen._replace(rows=cast("Rows", sets)))

        return opened.run(run)
