"""From the arguments of a public function to a spec and an opened source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..errors import DataError, FormulaError, TooLargeError
from ..formula.parser import MAX_COEFFICIENTS
from ..formula.penalised import penalised
from ..formula.spec import MAX_PENALISED, ROLES, RoleText, Spec, array_spec, provisional, quoted, specify, with_family
from ..formula.tree import Atom
from ..prepare.arrays import array_source, cluster_vectors
from ..prepare.layout import needs_of
from ..prepare.response import split_counts
from ..sources.dispatch import open_source
from ..sources.memory.arrays import Matrix
from ..sources.reader import Needs
from ..sources.source import Settings, Source

_FOLDS = "(folds)"
"""The column that an array of folds becomes."""


def open_formula(
    formula: str, data: object, chosen: Mapping[str, Any], by: tuple[str, ...] = ()
) -> tuple[Spec, Source]:
    if not isinstance(formula, str):
        raise FormulaError(
            f"the formula comes first and is text, not {type(formula).__name__}; lf.fit_arrays takes arrays"
        )
    roles = _role_texts(chosen)
    settings = _settings(chosen)
    family = chosen.get("family", "binary")
    peeked: list[Source] = []

    def first_needs() -> Needs:
        outline, columns = provisional(formula, roles, by)
        return needs_of(with_family(outline, family), columns, filtered=True)

    def names() -> Sequence[str]:
        peeked.append(open_source(data, first_needs, settings))
        source = peeked[0]
        # A stored index stays out of the dot, but an option may name it.
        texts = [text for role in roles for text in (role if isinstance(role, tuple) else [role])]
        hidden = set(source.index_names()).difference(texts)
        return [name for name in source.names() if name not in hidden]

    spec = with_family(specify(formula, roles, by, names), family)
    spec = _with_penalty(spec, chosen)
    if peeked and peeked[0].opens_once:
        return spec, peeked[0]
    return spec, open_source(data, lambda: needs_of(spec, spec.columns, filtered=True), settings)


def open_arrays(
    X: Any, y: Any, intercept: bool, names: Sequence[str] | None, chosen: Mapping[str, Any]
) -> tuple[Spec, Source]:
    settings = _settings(chosen)
    matrix = Matrix(X, settings)
    intercept = intercept and "strata" not in chosen
    y, given = split_counts(y, {role: chosen[role] for role in ROLES if role in chosen})
    _check_width(matrix.width, bool(intercept), _is_penalised(chosen))
    labels = matrix.names if names is None else tuple(map(str, names))
    if names is not None and (isinstance(names, str) or len(labels or ()) != matrix.width):
        raise DataError(f"X has {matrix.width} columns, so names must list {matrix.width} names")
    ways = len(cluster_vectors(given["cluster"])) if "cluster" in given else 1
    spec = array_spec(labels or matrix.width, bool(intercept), tuple(given), matrix.sparse is not None, ways)
    spec = with_family(spec, chosen.get("family", "binary"))
    spec = _with_penalty(spec, chosen)
    folds = chosen.get("folds")
    if folds is None or isinstance(folds, int):
        return spec, array_source(matrix, spec, y, given, settings)
    if isinstance(folds, str):
        raise DataError(f"beside arrays, folds must be a number or an array with each row's fold, not {folds!r}")
    spec = replace(spec, by=(Atom.column(_FOLDS),))
    return spec, array_source(matrix, spec, y, given, settings, {_FOLDS: folds})


def fold_column(folds: object) -> tuple[str, ...]:
    """The column that gives each row's fold, if there is one. It is read as the key of groups is."""
    if folds is None or isinstance(folds, int):
        return ()
    if not isinstance(folds, str):
        raise DataError("folds must be a number, a column's name or None; lf.fit_path_arrays takes arrays")
    return (folds,)


def _is_penalised(chosen: Mapping[str, Any]) -> bool:
    return "penalty" in chosen or "penalties" in chosen


def _with_penalty(spec: Spec, chosen: Mapping[str, Any]) -> Spec:
    return penalised(spec, chosen.get("unpenalized", ())) if _is_penalised(chosen) else spec


def _check_width(width: int, intercept: bool, is_penalised: bool) -> None:
    if width + intercept > MAX_PENALISED:
        raise TooLargeError(f"X has {width:,} columns, but a model can have at most {MAX_PENALISED:,} coefficients")
    if width + intercept > MAX_COEFFICIENTS and not is_penalised:
        raise TooLargeError(
            f"X has {width:,} columns, but a model with standard errors can have at most {MAX_COEFFICIENTS:,} "
            f"coefficients; with penalty=, up to {MAX_PENALISED:,} can be fitted"
        )


def _role_texts(chosen: Mapping[str, Any]) -> tuple[RoleText, ...]:
    """What was given for each of `ROLES`."""
    texts: list[RoleText] = [None] * len(ROLES)
    for name, given in chosen.items():
        if name in ROLES:
            texts[ROLES.index(name)] = _role_text(name, given)
    return tuple(texts)


def _role_text(role: str, given: object) -> RoleText:
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, list | tuple) and given and all(isinstance(text, str) for text in given):
        if role == "cluster":
            return tuple(given)
        if role == "strata":
            return ":".join(map(quoted, given))
    raise DataError(f"{role} must be a column's name or an expression, as text; lf.fit_arrays takes arrays")


def _settings(chosen: Mapping[str, Any]) -> Settings:
    return Settings(chosen.get("threads"), chosen.get("memory_limit"), chosen.get("progress"))
