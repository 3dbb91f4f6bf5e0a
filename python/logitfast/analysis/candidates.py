"""Opens data with as many of a fit's other columns as it has: the response, the weights, and what screened its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..formula.spec import WEIGHTS, Spec
from ..formula.tree import Atom
from ..prepare import response
from ..prepare.arrays import array_source
from ..prepare.layout import Layout, needs_of
from ..sources.dispatch import open_source
from ..sources.reader import Needs
from ..sources.source import Settings, Source
from .predictors import Opened, as_matrix, check_options, checked_types, labels_by_column
from .selection import Selection

if TYPE_CHECKING:
    from ..formula.encoding import Encoding
    from ..records.record import BaseRecord

_SCREENING = ("cluster", "where")
"""These decide which rows a fit used, but other data need not have their columns."""

_RESPONSE = "response"
"""Stands for the response among the roles."""


class Candidates(NamedTuple):
    """Opened data, with two ways to screen its rows."""

    asked: Opened
    """By the user's `where`, if there is one, and by nothing that only the fit needed."""
    as_fitted: Opened | None
    """As the fit did, so far as the data has the columns. None if that is not in question."""
    pruned: bool
    """Whether `where` ruled out some partitions, which are then not read."""


def open_candidates(
    record: BaseRecord, data: Any, settings: Settings, selection: Selection | None, prune: bool
) -> Candidates:
    """With `prune`, the partitions that `where` rules out are skipped."""
    spec = record.spec
    encoding = record.encoding
    wanted = selection or Selection()
    in_question = selection is None or (wanted.where is None and ("where" in spec.roles or record.n_missing > 0))
    needed = ["offset", *WEIGHTS, "strata", _RESPONSE] if wanted.outcomes else ["offset"]
    useful = [*needed, *WEIGHTS]
    if in_question:
        useful += [_RESPONSE, *_SCREENING]
    assert spec.response is not None
    atoms = {role: atom for role, atom in {_RESPONSE: spec.response, **spec.roles}.items() if role in useful}
    condition = wanted.condition(spec.arrays)

    def narrowed(parts: Iterable[str]) -> Spec:
        roles = {role: atoms[role] for role in parts if role in atoms}
        response = roles.pop(_RESPONSE, None)
        if condition:
            roles["where"] = condition
        return replace(spec, response=response, roles=roles, by=tuple(map(Atom.column, wanted.by)))

    pruned = False
    if spec.arrays:
        source, present = _open_arrays(spec, data, settings, wanted, needed, narrowed)
    else:
        source, pruned = _open_table(encoding, narrowed(atoms), data, settings, prune)
        present = list(needed)
        if optional := [role for role in atoms if role not in needed]:
            names = set(source.names())
            present += [role for role in optional if names.issuperset(atoms[role].node.columns())]
    widest = narrowed(present)
    if (
        pruned and "where" not in widest.roles
    ):  # the fit's `where` does not apply to data that lacks some of its columns
        source.close()
        return open_candidates(record, data, settings, selection, prune=False)
    types = checked_types(spec, encoding.types, source, widest.columns)

    def screened(narrowed_spec: Spec) -> Opened:
        layout = Layout(narrowed_spec, widest.columns, types, narrowed_spec.roles)
        return Opened(source, layout, encoding.state, encoding.coefficients.names)

    plain = narrowed(role for role in present if role in (*needed, *WEIGHTS))
    differs = widest.response != plain.response or widest.roles != plain.roles
    return Candidates(screened(plain), screened(widest) if differs else None, pruned)


def _open_table(encoding: Encoding, spec: Spec, data: Any, settings: Settings, prune: bool) -> tuple[Source, bool]:
    """The source for those columns of `spec` that the data has, and whether any partition was ruled out."""
    matches: list[bool] = []

    def needs() -> Needs:
        kinds = {name: encoding.types[name].kind for name in spec.predictors}
        spec_needs = needs_of(spec, spec.columns, prune, kinds=kinds, levels=labels_by_column(spec, encoding.levels))
        return _noting_matches(spec_needs, matches)

    source = open_source(data, needs, settings)
    return source, not all(matches)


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
    check_options(spec, given, [role for role in needed if role in spec.roles], "(X, y, {{{!r}: ...}})")
    present = [*given, _RESPONSE] if selection.outcomes or y is not None else list(given)
    narrowed_spec = narrowed(present)
    vectors = {role: values for role, values in given.items() if role in narrowed_spec.roles}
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
    matrix = as_matrix(spec, X, settings)
    assert matrix is not None
    return array_source(matrix, narrowed_spec, y, vectors, settings), present
