"""The public functions that fit. `options.py` declares their options, and `fitting/` does the work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from .declaration import checked, takes
from .errors import DataError
from .fitting.kinds import fit_model
from .fitting.opening import fold_column, open_arrays, open_formula
from .options import OPTIONS, PATH_DEFAULTS, PATH_OPTIONS, USEFUL_PATH_OPTIONS, CommonOptions, Options, PathOptions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .results.absorbed import AbsorbedFit
    from .results.conditional import ConditionalFit
    from .results.fit import Fit
    from .results.groups import GroupFits
    from .results.levels import MultinomialFit, OrdinalFit
    from .results.path import FitPath
    from .results.penalised import PenalisedFit


@overload
def fit(formula: str, data: object, **options: Unpack[CommonOptions[str]]) -> Fit: ...
@overload
def fit(
    formula: str, data: object, *, family: Literal["multinomial"], **options: Unpack[CommonOptions[str]]
) -> MultinomialFit: ...
@overload
def fit(
    formula: str, data: object, *, family: Literal["ordinal"], **options: Unpack[CommonOptions[str]]
) -> OrdinalFit: ...
@overload
def fit(formula: str, data: object, *, penalty: float, **options: Unpack[CommonOptions[str]]) -> PenalisedFit: ...
@overload
def fit(
    formula: str, data: object, *, strata: str | Sequence[str], **options: Unpack[CommonOptions[str]]
) -> ConditionalFit: ...
@overload
def fit(
    formula: str, data: object, *, bias_correction: Literal[True], **options: Unpack[CommonOptions[str]]
) -> AbsorbedFit: ...
@overload
def fit(formula: str, data: object, **options: Unpack[Options[str]]) -> Any: ...
@takes(OPTIONS)
def fit(formula: str, data: object, **options: Unpack[Options[str]]) -> Any:
    """Fit a logistic regression.

    An option that gives a value for each row, such as `offset` or `where`, is a column's name or an expression.

    Args:
        formula: The model, such as `"churned ~ age + log(income) + plan"`.
        data: A data frame, an Arrow table or stream, a dict of columns, a query, files, or a Dask or Spark frame.
        **options: The fields of `Options`.

    Returns:
        A `Fit`. With `family` it is a `MultinomialFit` or an `OrdinalFit`, with `strata` a `ConditionalFit`, and with
        `penalty` a `PenalisedFit` or its multinomial counterpart. Effects after `|` give an `AbsorbedFit`. Type
        checkers do not read the formula, and know that only from `bias_correction=True` or a `cast`.

    Raises:
        FormulaError: The formula or an expression cannot be read.
        DataError: The data or the options cannot give a fit.
        ConvergenceError: The estimate could not be found to full accuracy.
        TooLargeError: The model needs more than `memory_limit`.

    Example:
        >>> data = {"passed": [0, 0, 1, 0, 1, 1], "hours": [1, 2, 3, 4, 5, 6]}
        >>> round(float(lf.fit("passed ~ hours", data).params["hours"]), 3)
        1.214
    """
    chosen = checked("fit", OPTIONS, options)
    spec, source = open_formula(formula, data, chosen)
    return fit_model("fit", spec, source, chosen)


@overload
def fit_arrays(
    X: Any, y: Any, *, intercept: bool = ..., names: Sequence[str] | None = ..., **options: Unpack[CommonOptions[Any]]
) -> Fit: ...
@overload
def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = ...,
    names: Sequence[str] | None = ...,
    family: Literal["multinomial"],
    **options: Unpack[CommonOptions[Any]],
) -> MultinomialFit: ...
@overload
def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = ...,
    names: Sequence[str] | None = ...,
    family: Literal["ordinal"],
    **options: Unpack[CommonOptions[Any]],
) -> OrdinalFit: ...
@overload
def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = ...,
    names: Sequence[str] | None = ...,
    penalty: float,
    **options: Unpack[CommonOptions[Any]],
) -> PenalisedFit: ...
@overload
def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = ...,
    names: Sequence[str] | None = ...,
    strata: ArrayLike,
    **options: Unpack[CommonOptions[Any]],
) -> ConditionalFit: ...
@overload
def fit_arrays(
    X: Any, y: Any, *, intercept: bool = ..., names: Sequence[str] | None = ..., **options: Unpack[Options[Any]]
) -> Any: ...
@takes(OPTIONS, column="ArrayLike")
def fit_arrays(
    X: Any, y: Any, *, intercept: bool = True, names: Sequence[str] | None = None, **options: Unpack[Options[Any]]
) -> Any:
    """Fit a logistic regression of `y` on the columns of `X`.

    An option that gives a value for each row, such as `offset`, is an array, and `where` is a boolean mask.

    Args:
        X: An array of any real type and layout, a numeric frame, or a SciPy sparse matrix.
        y: The response, with a value for each row of `X`.
        intercept: Whether to add an intercept.
        names: The names of the columns. By default a frame's own, or `x1`, `x2` and so on.
        **options: The fields of `Options`.

    Returns:
        A `Fit`. With `family` it is a `MultinomialFit` or an `OrdinalFit`, with `strata` a `ConditionalFit`, and with
        `penalty` a `PenalisedFit` or its multinomial counterpart.

    Raises:
        DataError: The arrays or the options cannot give a fit.
        ConvergenceError: The estimate could not be found to full accuracy.
        TooLargeError: The model needs more than `memory_limit`.

    Example:
        >>> X = np.arange(1.0, 7.0).reshape(6, 1)
        >>> round(float(lf.fit_arrays(X, [0, 0, 1, 0, 1, 1]).params["x1"]), 3)
        1.214
    """
    chosen = checked("fit_arrays", OPTIONS, options)
    spec, source = open_arrays(X, y, intercept, names, chosen)
    return fit_model("fit_arrays", spec, source, chosen)


@takes(OPTIONS)
def fit_groups(formula: str, data: object, *, by: str | Sequence[str], **options: Unpack[Options[str]]) -> GroupFits:
    """Fit the formula in each group of rows, in parallel.

    Args:
        formula: The model, as for `fit`.
        data: Any data that `fit` takes.
        by: The column, or the columns, whose values make the groups.
        **options: The fields of `Options`.

    Returns:
        Each group's fit by its key. A group that cannot be fitted is listed by `status()`, with the reason.

    Raises:
        FormulaError: The formula or an expression cannot be read.
        DataError: The data or the options cannot give a fit in any group.
        TooLargeError: The models need more than `memory_limit`.

    Example:
        >>> data = {"passed": [0, 0, 1, 0, 1, 1] * 2, "hours": [1, 2, 3, 4, 5, 6] * 2, "school": [*"aaaaaabbbbbb"]}
        >>> list(lf.fit_groups("passed ~ hours", data, by="school"))
        ['a', 'b']
    """
    keys = (by,) if isinstance(by, str) else tuple(by)
    if not keys or len(set(keys)) < len(keys) or not all(isinstance(key, str) for key in keys):
        raise DataError(f"by must name one or more different columns, not {by!r}")
    chosen = checked("fit_groups", OPTIONS, options)
    spec, source = open_formula(formula, data, chosen, keys)
    result: GroupFits = fit_model("fit_groups", spec, source, chosen)
    return result


@takes(USEFUL_PATH_OPTIONS)
def fit_path(formula: str, data: object, **options: Unpack[PathOptions[str]]) -> FitPath:
    """Fit a lasso, ridge or elastic net at many penalties, and choose among them by cross-validation.

    Args:
        formula: The model, as for `fit`.
        data: Any data that `fit` takes.
        **options: The fields of `PathOptions`.

    Returns:
        The fits, of which `best` and `one_se` are those that cross-validation chose.

    Raises:
        FormulaError: The formula or an expression cannot be read.
        DataError: The data or the options cannot give a fit, or a training set has only one outcome.
        ConvergenceError: A fit could not be found to full accuracy.
        TooLargeError: The model needs more than `memory_limit`.

    Example:
        >>> data = {"passed": [0, 0, 1, 0, 1, 1] * 5, "hours": [1, 2, 3, 4, 5, 6] * 5}
        >>> len(lf.fit_path("passed ~ hours", data, folds=5))
        100
    """
    chosen = {**PATH_DEFAULTS, **checked("fit_path", PATH_OPTIONS, options)}
    spec, source = open_formula(formula, data, chosen, fold_column(chosen["folds"]))
    result: FitPath = fit_model("fit_path", spec, source, chosen)
    return result


@takes(USEFUL_PATH_OPTIONS, column="ArrayLike")
def fit_path_arrays(
    X: Any, y: Any, *, intercept: bool = True, names: Sequence[str] | None = None, **options: Unpack[PathOptions[Any]]
) -> FitPath:
    """Fit a lasso, ridge or elastic net of `y` on the columns of `X` at many penalties, with cross-validation.

    Args:
        X: An array of any real type and layout, a numeric frame, or a SciPy sparse matrix.
        y: The response, with a value for each row of `X`.
        intercept: Whether to add an intercept.
        names: The names of the columns. By default a frame's own, or `x1`, `x2` and so on.
        **options: The fields of `PathOptions`.

    Returns:
        The fits, of which `best` and `one_se` are those that cross-validation chose.

    Raises:
        DataError: The arrays or the options cannot give a fit, or a training set has only one outcome.
        ConvergenceError: A fit could not be found to full accuracy.
        TooLargeError: The model needs more than `memory_limit`.

    Example:
        >>> X = np.arange(1.0, 7.0).reshape(6, 1)
        >>> len(lf.fit_path_arrays(X, [0, 0, 1, 0, 1, 1], penalties=[0.1, 0.01], folds=None))
        2
    """
    chosen = {**PATH_DEFAULTS, **checked("fit_path_arrays", PATH_OPTIONS, options)}
    spec, source = open_arrays(X, y, intercept, names, chosen)
    result: FitPath = fit_model("fit_path_arrays", spec, source, chosen)
    return result
