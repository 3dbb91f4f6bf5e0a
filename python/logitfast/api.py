"""`fit`, `fit_arrays` and `fit_groups`: options are checked here, and the work is handed on."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from . import _core
from .errors import DataError, FormulaError, TooLargeError, listing
from .formula.encoding import Encoding, term_name
from .formula.spec import ROLES, Spec, array_spec, columns_of, provisional, specify
from .prepare.layout import Layout, layout_of, needs_of
from .prepare.learning import Learnt, learn, missing_by_column, warn_of_lookalikes
from .records.notes import warnings_of
from .records.record import Method, Record, check_link
from .results.fit import Fit
from .results.model import Model
from .sources.dispatch import open_source
from .sources.memory.arrays import Arrays, Matrix
from .sources.source import Settings, Source
from .sources.tables import check_names

if TYPE_CHECKING:
    from .groups import GroupFits

T = TypeVar("T")

_COVARIANCES = ("nonrobust", "HC0", "HC1", "HC2", "HC3")


def fit(
    formula: str,
    data: object,
    *,
    where: str | None = None,
    event: object = None,
    trials: str | None = None,
    freq_weights: str | None = None,
    sampling_weights: str | None = None,
    offset: str | None = None,
    link: str = "logit",
    firth: bool = False,
    cov_type: str | None = None,
    cluster: str | None = None,
    start: Model | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a logistic regression, such as `fit("churned ~ age + plan", "customers/*.parquet")`.

    `data` is a data frame, an Arrow table or stream, a dict of columns, a query, files, or a Dask or Spark frame.
    `trials`, the weights, `offset` and `cluster` each name a column or give an expression, and `where` selects rows.
    `event` is the label of the response to model. `cov_type` is "nonrobust" or "HC0" to "HC3", and `link` is "logit" or
    "probit". `start` is an earlier fit. `threads`, `memory_limit` and `progress` do not change the answer.
    """
    roles = (offset, trials, freq_weights, sampling_weights, cluster, where)
    spec, source = _open(formula, data, roles, (), Settings(threads, memory_limit, progress))
    return _fit(spec, source, _Choices(event, link, firth, cov_type, start))


def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    names: Sequence[str] | None = None,
    where: Any = None,
    event: object = None,
    trials: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    link: str = "logit",
    firth: bool = False,
    cov_type: str | None = None,
    cluster: Any = None,
    start: Model | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit `y` on the columns of `X`: an array of any real type and layout, a numeric frame, or a SciPy sparse matrix.

    The options are those of `fit`, with an array in place of each column name and a boolean mask for `where`.
    """
    settings = Settings(threads, memory_limit, progress)
    matrix = Matrix(X, settings)
    vectors = zip(ROLES, (offset, trials, freq_weights, sampling_weights, cluster, where), strict=True)
    given = {role: values for role, values in vectors if values is not None}
    labels = matrix.names if names is None else tuple(map(str, names))
    if names is not None and (isinstance(names, str) or len(labels or ()) != matrix.width):
        raise DataError(f"X has {matrix.width} columns, so names must list {matrix.width} names")
    spec = array_spec(labels or matrix.width, bool(intercept), tuple(given), matrix.sparse is not None)
    return _fit(spec, Arrays(matrix, spec, y, given, settings), _Choices(event, link, firth, cov_type, start))


def fit_groups(formula: str, data: object, *, by: str | Sequence[str], **options: Any) -> GroupFits:
    """Fit the formula in each group of the `by` columns, in parallel. The other options are those of `fit`."""
    from .groups import fit_each

    keys = (by,) if isinstance(by, str) else tuple(by)
    if not keys or len(set(keys)) < len(keys) or not all(isinstance(key, str) for key in keys):
        raise DataError(f"by must name one or more different columns, not {by!r}")
    roles = tuple(options.pop(role, None) for role in ROLES)
    settings = Settings(*(options.pop(name, None) for name in Settings._fields))
    if unknown := options.keys() - set(_Choices._fields):
        raise TypeError(f"fit_groups() got an unexpected keyword argument {listing(sorted(unknown))}")
    spec, source = _open(formula, data, roles, keys, settings)
    return _solve(spec, source, _Choices(**options), fit_each)


class _Choices(NamedTuple):
    event: Any = None
    link: str = "logit"
    firth: bool = False
    cov_type: str | None = None
    start: Model | None = None


def _open(
    formula: str, data: object, roles: tuple[str | None, ...], by: tuple[str, ...], settings: Settings
) -> tuple[Spec, Source]:
    if not isinstance(formula, str):
        raise FormulaError(
            f"the formula comes first and is text, not {type(formula).__name__}; lf.fit_arrays takes arrays"
        )
    for role, text in zip(ROLES, roles, strict=True):
        if not (text is None or isinstance(text, str)):
            raise DataError(f"{role} must be a column's name or an expression, as text; lf.fit_arrays takes arrays")
    peeked: list[Source] = []

    def names() -> Sequence[str]:
        peeked.append(open_source(data, lambda: needs_of(*provisional(formula, roles, by), filtered=True), settings))
        return peeked[0].names()

    spec = specify(formula, roles, by, names)
    if peeked and peeked[0].opens_once:
        return spec, peeked[0]
    return spec, open_source(data, lambda: needs_of(spec, spec.columns, filtered=True), settings)


def _fit(spec: Spec, source: Source, choices: _Choices) -> Fit:
    record = _solve(spec, source, choices, _fit_whole)
    for category, message in warnings_of(record):
        warnings.warn(message, category, stacklevel=3)
    return Fit(record, source.settings, source.files)


def _fit_whole(layout: Layout, _: Source, learnt: Learnt, method: Method, options: Mapping[str, Any]) -> Record:
    estimate, n_missing = learnt.problem.fit(learnt.rows, options), learnt.dropped["missing"]
    missing = missing_by_column(layout, learnt.dropped) if n_missing else {}
    return Record(learnt.encoding, estimate, learnt.outcomes, method, n_missing, missing)


def _solve(
    spec: Spec,
    source: Source,
    choices: _Choices,
    solve: Callable[[Layout, Source, Learnt, Method, Mapping[str, Any]], T],
) -> T:
    with source:
        method = _method(spec, choices.link, choices.firth, choices.cov_type)
        if choices.event is not None and "trials" in spec.roles:
            raise DataError("event= has no meaning with trials=, where the response counts the successes")
        if len(spec.mentioned) > len(spec.atoms):
            check_names(set(columns_of(spec.mentioned)) - set(spec.columns), source.names())
        layout = layout_of(spec, spec.columns, source.types(spec.columns), tuple(spec.roles))
        state: dict[str, Any] = {}
        names: list[str] = []

        def job(screen: _core.Screen) -> tuple[T, Encoding]:
            learnt = learn(layout, source, screen, choices.event, method.link, state)
            names[:] = learnt.encoding.names
            options = _options(layout, learnt.encoding, method, choices.start, source.settings)
            return solve(layout, source, learnt, method, options), learnt.encoding

        result, encoding = layout.run(source, job, state, names)
    warn_of_lookalikes(encoding, stacklevel=4)
    return result


def _method(spec: Spec, link: str, firth: bool, cov_type: str | None) -> Method:
    check_link(link)
    if not (cov_type is None or cov_type in _COVARIANCES or (cov_type == "cluster" and "cluster" in spec.roles)):
        raise DataError(
            f"cov_type must be one of {listing(_COVARIANCES)}, not {cov_type!r}; cluster= gives clustered errors"
        )
    return _checked_method("cluster" in spec.roles, "sampling_weights" in spec.roles, link, bool(firth), cov_type)


@lru_cache(maxsize=128)
def _checked_method(clustered: bool, sampled: bool, link: str, firth: bool, cov_type: str | None) -> Method:
    if firth and (link != "logit" or sampled):
        raise DataError("firth=True needs the logit link and no sampling_weights")
    if clustered and cov_type not in (None, "cluster", "HC1"):
        raise DataError(
            f"cluster= sets the covariance itself, so cov_type={cov_type!r} cannot go with it; leave that out"
        )
    if sampled and cov_type == "nonrobust":
        raise DataError(
            'sampling_weights need sandwich errors, not cov_type="nonrobust"; repeated rows are freq_weights'
        )
    return Method(link, firth, "cluster" if clustered else cov_type or ("HC1" if sampled else "nonrobust"))


def _options(
    layout: Layout, encoding: Encoding, method: Method, start: Model | None, settings: Settings
) -> dict[str, Any]:
    if len(encoding.names) > 150:
        _check_memory(encoding, method, settings.limit())
    options: dict[str, Any] = {"firth": method.firth, "budget": settings.budget()}
    if method.cov_type == "cluster":
        options["covariance"] = {"clustered": layout.lowering.values(layout.roles["cluster"].source)}
    elif method.cov_type != "nonrobust":
        options["covariance"] = {"robust": int(method.cov_type[-1])}
    if start is not None:
        if not isinstance(start, Model):
            raise DataError(f"start must be an earlier fit, not {type(start).__name__}")
        known = start.params.to_dict()
        options["start"] = [x if math.isfinite(x := known.get(name, 0.0)) else 0.0 for name in encoding.names]
    return options


def _check_memory(encoding: Encoding, method: Method, limit: int) -> None:
    """Refuse matrices that exceed the limit: covariances, and the solver's copies of X'WX."""
    size = len(encoding.names)
    needed = 8 * size * (size * (4 if method.cov_type != "nonrobust" else 1) + 4 * encoding.head)
    if needed > limit:
        term, span = max(zip(encoding.spec.terms, encoding.spans, strict=True), key=lambda pair: len(pair[1]))
        raise TooLargeError(
            f"{size:,} coefficients need {needed / 1e6:,.0f} MB for their matrices, more than the memory_limit of "
            f"{limit / 1e6:,.0f} MB; raise it, or simplify the model ({term_name(term)!r} brings {len(span):,})"
        )
