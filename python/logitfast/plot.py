"""Plots of a fit. Each draws on `ax`, or on a new figure, and returns the axes. None draws a point for each row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .analysis import curves, points
from .analysis.access import Observed
from .analysis.averaging import rows_to_average
from .analysis.discrimination import judged, one_outcome
from .analysis.scenarios import Variables
from .analysis.selection import RowCount, Selection, Unseen, Where
from .errors import DataError
from .records.penalised import PathRecord
from .records.record import BaseRecord, Record
from .render import curve_drawing, drawing, path_drawing
from .results.absorbed import AbsorbedFit
from .results.base import Fitted
from .results.fit import Fit
from .results.levels import LevelsFit
from .results.path import FitPath
from .results.penalised import Penalised, PenalisedFit, no_inference
from .results.wald import WaldInference

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["calibration", "cross_validation", "curve", "odds_ratio_curve", "odds_ratios", "path", "roc"]


def curve(
    fit: Fit | AbsorbedFit | LevelsFit | PenalisedFit,
    data: Any,
    x: str,
    ax: Axes | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    groups: int | None = None,
    alpha: float = 0.05,
    where: Where = None,
    unseen: Unseen = "error",
) -> Axes:
    """The adjusted risk along the column `x`, its confidence band, and the observed proportions.

    The line is `fit.adjusted` at each value: the mean prediction if every row had that value and kept its others. The
    observed proportions are not adjusted. A factor or a 0/1 variable has a point for each level in place of the line.
    A multinomial or ordinal fit has a line for each outcome.

    Args:
        fit: The result of `lf.fit`.
        data: The rows, with their outcomes.
        x: The column along the horizontal axis.
        ax: The axes to draw on. By default those of a new figure.
        at: A value for each of some other columns, which every row is given.
        by: Columns whose values make up to ten subgroups, each with a curve over its own rows and range.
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
    selection = rows_to_average(where, unseen, by)._replace(outcomes=True)
    setting = curves.checked_setting(record, x, at, selection.by)

    def job(seen: Observed) -> curves.Curves:
        return curves.risk_curves(fit._for_averages(data), seen, x, setting, groups, alpha)

    found, count = judged(record, data, fit._settings, selection, job)
    return _counted(curve_drawing.risks(_axes(ax), record, found, alpha), count)


def odds_ratio_curve(
    fit: Fit | AbsorbedFit | PenalisedFit,
    data: Any,
    x: str,
    ax: Axes | None = None,
    *,
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    where: Where = None,
    unseen: Unseen = "error",
) -> Axes:
    """The odds ratio of each value of the column `x` against one reference value, with its band, on a log scale.

    It is `fit.compare(..., scale="odds_ratio")` at each value, and the usual way to show a spline.

    Args:
        fit: The result of `lf.fit`, with the logit link and two outcomes.
        data: The rows, with their outcomes.
        x: The column along the horizontal axis.
        ax: The axes to draw on. By default those of a new figure.
        reference: The value whose odds ratio is one. By default the median, or a factor's baseline.
        at: A value for each of some other columns, which matters only if they interact with `x`.
        by: Columns whose values make up to ten subgroups, each with a curve over its own rows and range.
        alpha: One less the confidence of the limits.
        where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
        unseen: "drop" leaves out rows with a level that the fit never saw.

    Returns:
        The axes, with the number of rows in their corner.

    Raises:
        DataError: If the fit has no odds ratios, a column or level is unknown, or it is unclear which rows are meant.

    Example:
        >>> lf.plot.odds_ratio_curve(fit, births, "age", reference=25)  # doctest: +SKIP
    """
    record = _binary_record(fit)
    record.critical(alpha)
    if record.method.link != "logit":
        raise DataError(f"a {record.method.link} model has no constant odds ratios; use plot.curve")
    selection = rows_to_average(where, unseen, by)._replace(outcomes=True)
    setting = curves.checked_setting(record, x, at, selection.by)
    label = None if reference is None else Variables(record.encoding).label(x, reference, "reference")

    def job(seen: Observed) -> curves.Curves:
        return curves.odds_ratio_curves(fit._for_averages(data), seen, x, setting, label, alpha)

    found, count = judged(record, data, fit._settings, selection, job)
    return _counted(curve_drawing.odds_ratios(_axes(ax), record, found, alpha), count)


def odds_ratios(
    fit: WaldInference, ax: Axes | None = None, *, per: Mapping[str, float] | None = None, alpha: float = 0.05
) -> Axes:
    """Odds ratios and their limits on a log scale. Of more than 40, those with the smallest p-values.

    Args:
        fit: The result of `lf.fit`, with the logit link.
        ax: The axes to draw on. By default those of a new figure.
        per: The change in a number that its ratio is for, such as `{"age": 10}`.
        alpha: One less the confidence of the limits.

    Returns:
        The axes.

    Raises:
        DataError: If the fit has no odds ratio with limits.

    Example:
        >>> lf.plot.odds_ratios(fit, per={"age": 10})  # doctest: +SKIP
    """
    record = fit._record if isinstance(fit, WaldInference) else _record(fit)
    if not isinstance(record, Record):
        raise no_inference("odds ratios with limits")
    rows = drawing.odds_rows(record, alpha, per)
    return drawing.odds_ratios(_axes(ax, drawing.odds_height(rows)), rows, alpha)


def roc(
    fit: Fit | AbsorbedFit | PenalisedFit,
    data: Any,
    ax: Axes | None = None,
    *,
    where: Where = None,
    unseen: Unseen = "error",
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
    fit: Fit | AbsorbedFit | PenalisedFit,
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
    record.critical(alpha)
    found, count = judged(
        record,
        data,
        fit._settings,
        Selection(where, unseen),
        lambda seen: points.calibration(record, seen, groups, alpha),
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


def _binary_record(fit: Fit | AbsorbedFit | PenalisedFit) -> BaseRecord:
    record = _record(fit)
    if record.encoding.response is not None:
        raise DataError(f"this plot is for two outcomes; for family={record.spec.family!r} use plot.curve")
    return record


def _record(fit: object) -> BaseRecord:
    if not isinstance(fit, Fit | AbsorbedFit | LevelsFit | Penalised):
        if isinstance(fit, Fitted):
            raise DataError(f"a {type(fit).__name__} has no probabilities that this plot could show")
        raise DataError(f"a plot takes the result of lf.fit first, not {type(fit).__name__}")
    return fit._record


def _axes(ax: Axes | None, height: float = 4.4) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(6.4, height), layout="constrained").add_subplot()
