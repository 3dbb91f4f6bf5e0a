"""Draws the coefficients and the cross-validation curve of a path."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..errors import DataError
from ..records.penalised import PathRecord
from .drawing import FITTED, GUIDE, finish, short_name, side_legend
from .penalised import described

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LINES = 200
_MAX_NAMED = 10
"""As many as matplotlib has colours."""
_MAX_COUNTS = 9
"""How many numbers of nonzero coefficients stand along the top."""


def _shown(path: PathRecord) -> np.ndarray:
    """The fits that a logarithmic axis has room for, by falling penalty."""
    penalties = path.solutions.penalties
    order = np.argsort(-penalties, kind="stable")
    if not penalties.any():
        raise DataError("the path has no penalty above zero, so there is nothing to draw along a logarithmic axis")
    return np.asarray(order[penalties[order] > 0])


def _penalty_axis(ax: Axes, path: PathRecord, shown: np.ndarray) -> None:
    """The penalty falls to the right, with the number of selected coefficients above it and the chosen fits marked."""
    penalties = path.solutions.penalties
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    spaced = np.linspace(0, len(shown) - 1, _MAX_COUNTS).round().astype(int)
    ticks = shown[np.unique(spaced)]
    top = ax.secondary_xaxis("top")
    top.set_xticks(penalties[ticks], [f"{count:,}" for count in path.counts[ticks]], fontsize="small")
    top.minorticks_off()
    top.set_xlabel("Coefficients that are not zero", fontsize="small")
    if path.validation is not None:
        for name, index, style in ("best", path.best, "--"), ("one_se", path.one_se, ":"):
            label = f"{name}: {penalties[index]:.3g}"
            ax.axvline(penalties[index], color="black", linestyle=style, linewidth=1, label=label)


def _leading(path: PathRecord, shown: np.ndarray) -> np.ndarray:
    """The positions of the coefficients that ever leave zero: by when they first do, and then by their size there."""
    entry = np.full(path.size, len(shown))
    sizes = np.zeros(path.size)
    for turn in reversed(range(len(shown))):
        positions, values = path.solutions.nonzero(shown[turn])
        entry[positions] = turn
        sizes[positions] = np.abs(values)
    entry[path.intercepts] = len(shown)
    order: np.ndarray = np.lexsort((-sizes, entry))
    return order[: np.count_nonzero(entry < len(shown))]


def coefficients(ax: Axes, path: PathRecord) -> Axes:
    shown = _shown(path)
    leading = _leading(path, shown)
    drawn = leading[:_MAX_LINES]
    penalties = path.solutions.penalties[shown]
    values = np.array([path.solutions.dense(index, path.size)[drawn] for index in shown])
    marker = "o" if len(shown) == 1 else None
    ax.plot(penalties, values[:, _MAX_NAMED:], color=GUIDE, alpha=0.4, linewidth=0.7, marker=marker)
    handles = ax.plot(penalties, values[:, :_MAX_NAMED], linewidth=1.6, marker=marker)
    labels = [short_name(path.encoding.coefficients.names[k], 24) for k in drawn[:_MAX_NAMED]]
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    _penalty_axis(ax, path, shown)
    marks, mark_labels = ax.get_legend_handles_labels()
    if handles or marks:
        side_legend(ax, [*handles, *marks], [*labels, *mark_labels])
    note = f"The first {len(drawn)} of {len(leading):,} coefficients to leave zero" if len(leading) > len(drawn) else ""
    return finish(ax, f"Penalty ({described(path)})", "Coefficient", note)


def cross_validation(ax: Axes, path: PathRecord) -> Axes:
    validation = path.validated()
    shown = _shown(path)
    penalties = path.solutions.penalties[shown]
    deviance = validation.deviance[shown]
    errors = validation.std_err[shown]
    ax.plot(penalties, deviance, ".-", color=FITTED, markersize=4, label="Mean, with one standard error")
    ax.fill_between(penalties, deviance - errors, deviance + errors, color=FITTED, alpha=0.15, linewidth=0)
    _penalty_axis(ax, path, shown)
    ax.legend(fontsize="small", edgecolor="none")
    return finish(ax, f"Penalty ({described(path)})", f"Held-out deviance, {validation.folds:,} folds")
