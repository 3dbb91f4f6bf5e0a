"""Plots of a fit. Each draws on `ax`, or on a new figure, and returns the axes. None draws a point for each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .analysis import points
from .analysis.access import Observed
from .analysis.discrimination import judged, one_outcome
from .analysis.selection import RowCount, Selection, Unseen, Where
from .errors import DataError
from .records.penalised import PathRecord
from .records.record import BaseRecord, Record
from .render import drawing, path_drawing
from .results.fit import Fit
from .results.levels import LevelsFit
from .results.path import FitPath
from .results.penalised import PenalisedFit, no_inference

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["calibration", "cross_validation", "curve", "odds_ratios", "path", "roc"]


def curve(
    fit: Fit | LevelsFit | PenalisedFit,
    data: Any,
    x: str,
    ax: Axes | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    groups: int | None = None,
    alpha: float = 0.05,
    where: Where = None,
    unseen: Unseen = "error",
) -> Axes:
    """The fitted probability along the column `x`, its confidence band, and the observed proportions.

    The observed proportions are not adjusted for other columns. For a factor, each level has a point in place of the
    line. A multinomial or ordinal fit has a line for each outcome.

    Args:
        fit: The result of `lf.fit`.
        data: The rows, with their outcomes.
        x: The column along the horizontal axis.
        ax: The axes to draw on. By default those of a new figure.
        at: Values for other columns. By default numbers are at their means and factors at their baselines.
        groups: The number of bins, of about equal size. By default 10, or fewer for few rows.
        alpha: One less the confidence of the limits.
        where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
        unseen: "drop" leaves out rows with a level that the fit never saw.

    Returns:
        The axes, with the number of rows in their corner.

    Raises:
        DataError: If a column or level is unknown, or it is unclear which rows are meant.

    Example:
        >>> lf.plot.curve(fit, customers, "age")  # doctest: +SKIP
    """
    record = _record(fit)
    record.critical(alpha)
    points.check_columns(record, x, at or {})

    def job(seen: Observed) -> drawing.Drawing:
        return drawing.curves_along(record, seen, x, {**points.typical(record, seen), **(at or {})}, groups, alpha)

    draw, count = judged(record, data, fit._settings, Selection(where, unseen), job)
    return _counted(draw(_axes(ax)), count)


def odds_ratios(
    fit: Fit | LevelsFit, ax: Axes | None = None, *, per: Mapping[str, float] | None = None, alpha: float = 0.05
) -> Axes:
    """Odds ratios and their limits on a log scale, as `fit.odds_ratios` has them. Of over 40, the clearest 40."""
    record = _record(fit)
    if not isinstance(record, Record):
        raise no_inference("odds ratios with limits")
    rows = drawing.odds_rows(record, alpha, per)
    return drawing.odds_ratios(_axes(ax, drawing.odds_height(rows)), rows, alpha)


def roc(
    fit: Fit | PenalisedFit, data: Any, ax: Axes | None = None, *, where: Where = None, unseen: Unseen = "error"
) -> Axes:
    """The ROC curve, with its exact area.

    Args:
        fit: The result of `lf.fit`.
        data: The rows, with their outcomes.
        ax: The axes to draw on. By default those of a new figure.
        where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
        unseen: "drop" leaves out rows with a level that the fit never saw.

    Returns:
        The axes, with the number of rows in their corner.

    Raises:
        DataError: If the rows have only one outcome, or it is unclear which rows are meant.

    Example:
        >>> lf.plot.roc(fit, customers, where="month > 9")  # doctest: +SKIP
    """
    record = _binary_record(fit)
    found, count = judged(record, data, fit._settings, Selection(where, unseen), lambda seen: points.roc(record, seen))
    if found is None:
        raise one_outcome()
    return _counted(drawing.roc(_axes(ax), found), count)


def calibration(
    fit: Fit | PenalisedFit,
    data: Any,
    ax: Axes | None = None,
    *,
    groups: int | None = None,
    alpha: float = 0.05,
    where: Where = None,
    unseen: Unseen = "error",
) -> Axes:
    """Observed against predicted proportions.

    Args:
        fit: The result of `lf.fit`.
        data: The rows, with their outcomes.
        ax: The axes to draw on. By default those of a new figure.
        groups: The number of bins, of about equal size. By default 10, or fewer for few rows.
        alpha: One less the confidence of the limits.
        where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
        unseen: "drop" leaves out rows with a level that the fit never saw.

    Returns:
        The axes, with the number of rows in their corner.

    Raises:
        DataError: If `groups` is out of range, or it is unclear which rows are meant.

    Example:
        >>> lf.plot.calibration(fit, customers)  # doctest: +SKIP
    """
    record = _binary_record(fit)
    z = record.prediction_critical(alpha)
    found, count = judged(
        record, data, fit._settings, Selection(where, unseen), lambda seen: points.calibration(record, seen, groups, z)
    )
    return _counted(drawing.calibration(_axes(ax), found, alpha), count)


def path(fits: FitPath, ax: Axes | None = None) -> Axes:
    """Each coefficient along the penalties, on the scale of the data. The first ten to leave zero are named.

    Args:
        fits: The result of `lf.fit_path`.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes, with `best` and `one_se` marked if the path was cross-validated.

    Raises:
        DataError: If `fits` is not a path, or has no penalty above zero.

    Example:
        >>> lf.plot.path(lf.fit_path("churned ~ .", customers))  # doctest: +SKIP
    """
    record = _path_record(fits)
    return path_drawing.coefficients(_axes(ax), record)


def cross_validation(fits: FitPath, ax: Axes | None = None) -> Axes:
    """The deviance of held-out rows along the penalties, with a band of one standard error.

    Args:
        fits: The result of `lf.fit_path`.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes, with `best` and `one_se` marked.

    Raises:
        DataError: If `fits` is not a cross-validated path.

    Example:
        >>> lf.plot.cross_validation(lf.fit_path("churned ~ .", customers))  # doctest: +SKIP
    """
    record = _path_record(fits)
    record.validated()
    return path_drawing.cross_validation(_axes(ax), record)


def _path_record(fits: FitPath) -> PathRecord:
    if not isinstance(fits, FitPath):
        raise DataError(f"this plot takes the result of lf.fit_path, not {type(fits).__name__}")
    return fits._path


def _counted(ax: Axes, count: RowCount) -> Axes:
    """Writes how many rows were used under the right end of the axis, on the line of its label."""
    ax.annotate(str(count), (1, 0), xycoords=("axes fraction", ax.xaxis.label), ha="right", fontsize="x-small")
    return ax


def _binary_record(fit: Fit | PenalisedFit) -> BaseRecord:
    record = _record(fit)
    if record.encoding.response is not None:
        raise DataError(f"this plot is for two outcomes; for family={record.spec.family!r} use plot.curve")
    return record


def _record(fit: Fit | LevelsFit | PenalisedFit) -> BaseRecord:
    if not isinstance(fit, Fit | LevelsFit | PenalisedFit):
        raise DataError(f"a plot takes the result of lf.fit first, not {type(fit).__name__}")
    return fit._record


def _axes(ax: Axes | None, height: float = 4.4) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(6.4, height), layout="constrained").add_subplot()
