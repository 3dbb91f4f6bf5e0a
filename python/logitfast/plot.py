"""Plots of a fit. Each draws on `ax`, or on a new figure, and returns the axes. None draws a point for each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .analysis import points
from .analysis.access import with_outcomes
from .analysis.discrimination import one_outcome
from .errors import DataError
from .records.record import Record, critical
from .render import drawing
from .results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["calibration", "curve", "odds_ratios", "roc"]


def curve(
    fit: Fit,
    data: Any,
    x: str,
    ax: Axes | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    groups: int | None = None,
    alpha: float = 0.05,
) -> Axes:
    """The fitted probability along the column `x`, its confidence band, and the observed proportions in `groups` bins.

    Other numbers are held at their means and other factors at their baselines, unless `at` gives their values. The
    observed proportions are not adjusted for them. For a factor, each level has a point in place of the line.
    """
    record, z = _record(fit), critical(alpha)
    points.check_columns(record, x, at or {})
    found = with_outcomes(
        record,
        data,
        fit._settings,
        lambda seen: points.curve(record, seen, x, {**points.typical(record, seen), **(at or {})}, groups, z),
    )
    return drawing.curve(_axes(ax), record, found, alpha)


def odds_ratios(
    fit: Fit, ax: Axes | None = None, *, per: Mapping[str, float] | None = None, alpha: float = 0.05
) -> Axes:
    """Odds ratios and their limits on a log scale, as `fit.odds_ratios` has them. Of over 40, the clearest 40."""
    rows = drawing.odds_rows(_record(fit), alpha, per)
    return drawing.odds_ratios(_axes(ax, drawing.odds_height(rows)), rows, alpha)


def roc(fit: Fit, data: Any, ax: Axes | None = None) -> Axes:
    """The ROC curve, with its exact area."""
    record = _record(fit)
    found = with_outcomes(record, data, fit._settings, lambda seen: points.roc(record, seen))
    if found is None:
        raise one_outcome()
    return drawing.roc(_axes(ax), found)


def calibration(fit: Fit, data: Any, ax: Axes | None = None, *, groups: int | None = None, alpha: float = 0.05) -> Axes:
    """Observed against predicted proportions, in `groups` of about equal size: by default 10, or fewer for few rows."""
    record, z = _record(fit), critical(alpha)
    found = with_outcomes(record, data, fit._settings, lambda seen: points.calibration(record, seen, groups, z))
    return drawing.calibration(_axes(ax), found, alpha)


def _record(fit: Fit) -> Record:
    if not isinstance(fit, Fit):
        raise DataError(f"a plot takes the result of lf.fit first, not {type(fit).__name__}")
    return fit._record


def _axes(ax: Axes | None, height: float = 4.4) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(6.4, height), layout="constrained").add_subplot()
