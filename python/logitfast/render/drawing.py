"""Draws on axes that it is given, and never touches pyplot."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..analysis import tables
from ..analysis.points import Proportions, Roc
from ..errors import DataError, MissingExtraError
from ..records.record import Record
from ..text import printable, shortened
from .summary import ratio_positions

try:
    from matplotlib import ticker
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
except ModuleNotFoundError as error:
    raise MissingExtraError(
        "plots and reports need matplotlib (the extra logitfast[plot]); run pip install matplotlib"
    ) from error


FITTED = "#1f63a8"
OBSERVED = "#c8551b"
GUIDE = "#8a8f98"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_RATIOS = 40
"""More rows would not fit a page."""
WIDEST_RATIO = 1e6
"""An axis that went further would leave no room for the ordinary ratios."""
_NOTE_WIDTH = 62
"""The characters of a small title that fit above a default figure."""
_RARE = 0.4
_HEADROOM = 1.15
"""An axis of probabilities that are all below the first ends at this multiple of the highest."""
_INSET = 0.025
"""How far a word stands from the end of an axis, as a share of its length."""
_MARGIN = 0.02
"""The share of an axis of probabilities that is added at each end, so that a line along the edge is drawn whole."""
_RATIO_MARGIN = 0.08
"""The same for a logarithmic axis of odds ratios."""
_FRAME_INCHES = 1.2
_ROW_INCHES = 0.28
_MIN_INCHES = 2.0
"""The heights in a plot of odds ratios: of what surrounds the rows, of each row, and of the whole."""
_MAX_EVEN_SPAN = 8
_MAX_SUBDIVIDED_SPAN = 500
"""A log axis has evenly spaced numbers below the first span, 1, 2 and 5 below the second, and then powers of ten."""


def short_name(text: str, width: int = 44) -> str:
    return shortened(printable(text), width)


def finish(ax: Axes, x: str, y: str, note: str = "") -> Axes:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    if note:
        ax.set_title(textwrap.fill(note, _NOTE_WIDTH), loc="left", fontsize="small", **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=GUIDE, alpha=0.18)
    ax.set_axisbelow(True)
    return ax


def dots(ax: Axes, x: Any, y: np.ndarray, lower: np.ndarray, upper: np.ndarray, label: str, color: str) -> None:
    lengths = np.maximum([y - lower, upper - y], 0)
    bars = lengths if np.isfinite(lengths).any() else None
    marker = "o" if color == OBSERVED else "s"
    ax.errorbar(x, y, bars, fmt=marker, color=color, markersize=5, elinewidth=0.9, label=label, zorder=3)


def with_limits(label: str, limits: np.ndarray, alpha: float, word: str = "limits") -> str:
    return f"{label}, {100 * (1 - alpha):g}% {word}" if np.isfinite(limits).any() else label


def top_of(*values: np.ndarray) -> float:
    """The end of an axis of probabilities: one, unless the event is rare."""
    highest = float(np.nanmax(np.concatenate([[0.0], *(np.ravel(heights) for heights in values)])))
    return _HEADROOM * highest if 0 < highest < _RARE else 1.0


def roc(ax: Axes, found: Roc) -> Axes:
    ax.plot(found.fpr, found.tpr, color=FITTED, linewidth=2, label=f"Fitted model, AUC {found.area:.3f}", zorder=3)
    ax.plot([0, 1], [0, 1], color=GUIDE, linestyle="--", linewidth=1, label="Chance")
    ends = (-_MARGIN, 1 + _MARGIN)
    ax.set(xlim=ends, ylim=ends)
    ax.legend(loc="lower right", fontsize="small", edgecolor="none")
    return finish(ax, "False positive rate (1 - specificity)", "True positive rate (sensitivity)")


def calibration(ax: Axes, found: Proportions, alpha: float) -> Axes:
    top = top_of(*found)
    dots(ax, *found, with_limits("Observed", found.lower, alpha), OBSERVED)
    ax.plot([0, top], [0, top], color=GUIDE, linestyle="--", linewidth=1, label="Perfect calibration")
    ends = (-_MARGIN * top, (1 + _MARGIN) * top)
    ax.set(xlim=ends, ylim=ends)
    ax.legend(fontsize="small", edgecolor="none")
    return finish(ax, "Mean predicted probability", "Observed proportion")


class OddsRows(NamedTuple):
    names: list[str]
    ratios: np.ndarray
    """Rows of the ratio and of its lower and upper limit."""
    words: list[str]
    """Why a ratio has no point, or nothing."""
    total: int


def odds_rows(record: Record, alpha: float, per: Mapping[str, float] | None = None) -> OddsRows:
    """Those of the summary. Of too many, those with the smallest p-values, in the order of the terms."""
    table = tables.odds_ratios(record, alpha, per)
    plain, interactions = ratio_positions(record)
    ratio_rows = np.array(sorted(plain + interactions), dtype=int)
    if not len(ratio_rows):
        raise DataError("the model has only an intercept, splines or polynomials, so there is no odds ratio to plot")
    p_values = table["p_value"].to_numpy()[ratio_rows]
    smallest = np.argsort(p_values, kind="stable")[:_MAX_RATIOS]
    shown = np.sort(ratio_rows[smallest])
    names = [record.coefficients.names[k] for k in shown]
    changes = per or {}
    ratios = table[["odds_ratio", "lower", "upper"]].to_numpy()[shown].T
    reasons = {k: _separated(table["odds_ratio"].iloc[k]) for k in shown if k in record.separated}
    words = ["aliased" if k in record.aliased else reasons.get(k, "") for k in shown]
    labels = [short_name(name) + (f" (per {changes[name]:g})" if name in changes else "") for name in names]
    return OddsRows(labels, ratios, words, len(ratio_rows))


def _separated(ratio: float) -> str:
    if math.isnan(ratio):
        return "separated"
    return "separated: infinite" if ratio else "separated: zero"


def odds_height(rows: OddsRows) -> float:
    """In inches."""
    return max(_FRAME_INCHES + _ROW_INCHES * len(rows.names), _MIN_INCHES)


def ratio_ticks(axis: Axis, span: float) -> None:
    """Round numbers on a log axis whose ends are in the ratio `span`."""
    if span < _MAX_EVEN_SPAN:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=(1, 2, 5, 10)))
    else:
        multiples = (1, 2, 5) if span < _MAX_SUBDIVIDED_SPAN else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=multiples, numticks=7))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}"))
    axis.set_minor_locator(ticker.NullLocator())


def odds_ratios(ax: Axes, rows: OddsRows, alpha: float) -> Axes:
    """A ratio that is beyond the axis is an arrow at its end."""
    y = np.arange(len(rows.names))
    ratio, lower, upper = np.clip(rows.ratios, 1 / WIDEST_RATIO, WIDEST_RATIO)
    plain = np.array([not word for word in rows.words])
    logs = np.log([1.0, *lower[plain], *upper[plain]])
    lowest = np.nanmin(logs)
    highest = np.nanmax(logs)
    margin = _RATIO_MARGIN * (highest - lowest) if highest > lowest else 1.0
    left, right = np.exp([lowest - margin, highest + margin])
    ax.set(xscale="log", xlim=(left, right), ylim=(len(y) - 0.4, -0.6))
    inside = plain & (ratio == rows.ratios[0])
    ax.plot(ratio[inside], y[inside], "s", color=FITTED, markersize=5.5, zorder=3)
    ax.hlines(y[plain], lower[plain], upper[plain], color=FITTED, linewidth=1.5)
    ax.axvline(1, color=GUIDE, linestyle="--", linewidth=1)
    for k in y[~inside]:
        high = ratio[k] > 1
        word = rows.words[k] or "off the scale"
        if not math.isnan(ratio[k]):
            ax.plot(right if high else left, k, ">" if high else "<", color=OBSERVED, clip_on=False)
        place = 1 - _INSET if high else _INSET
        side = "right" if high else "left"
        ax.text(place, k, word, transform=ax.get_yaxis_transform(), ha=side, va="center", fontsize="small")
    ratio_ticks(ax.xaxis, right / left)
    ax.set_yticks(y, rows.names, **LITERAL)
    note = f"The {len(y)} of {rows.total:,} ratios with the smallest p-values" if rows.total > len(y) else ""
    return finish(ax, with_limits("Odds ratio", lower, alpha) + " (log scale)", "", note)


def side_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """A legend beside the plot, of users' own text."""
    # The labels are put in afterwards, since matplotlib may leave out one that begins with an underscore.
    blanks = [""] * len(labels)
    legend = ax.legend(handles, blanks, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", edgecolor="none")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)
