"""Draws on axes that it is given, and never touches pyplot."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..analysis import points, tables
from ..analysis.access import Observed
from ..analysis.points import Curve, Proportions, Roc
from ..errors import DataError, MissingExtraError
from ..records.record import BaseRecord, Record
from ..sources.labels import Label, printed
from .summary import event_of, printable, ratio_positions, shortened

try:
    from matplotlib import dates, ticker
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D
except ModuleNotFoundError as error:
    raise MissingExtraError(
        "plots and reports need matplotlib (the extra logitfast[plot]); run pip install matplotlib"
    ) from error

Drawing = Callable[[Axes], Axes]

FITTED = "#1f63a8"
_OBSERVED = "#c8551b"
GUIDE = "#8a8f98"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_RING: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 4.5, "markerfacecolor": "none"}
_MAX_RATIOS = 40
_MAX_HELD = 5
_WIDEST_RATIO = 1e6


def short_name(text: str, width: int = 44) -> str:
    return shortened(printable(text), width)


def finish(ax: Axes, x: str, y: str, note: str = "") -> Axes:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    if note:
        ax.set_title(textwrap.fill(note, 62), loc="left", fontsize="small", **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=GUIDE, alpha=0.18)
    ax.set_axisbelow(True)
    return ax


def _dots(ax: Axes, x: Any, y: np.ndarray, lower: np.ndarray, upper: np.ndarray, label: str, color: str) -> None:
    reach = np.maximum([y - lower, upper - y], 0)
    bars = reach if np.isfinite(reach).any() else None
    marker = "o" if color == _OBSERVED else "s"
    ax.errorbar(x, y, bars, fmt=marker, color=color, markersize=5, elinewidth=0.9, label=label, zorder=3)


def _limits(label: str, limits: np.ndarray, alpha: float, word: str = "limits") -> str:
    return f"{label}, {100 * (1 - alpha):g}% {word}" if np.isfinite(limits).any() else label


def _top(*values: np.ndarray) -> float:
    """The end of an axis of probabilities: one, unless the event is rare."""
    highest = float(np.nanmax(np.concatenate([[0.0], *(np.ravel(own) for own in values)])))
    return 1.15 * highest if 0 < highest < 0.4 else 1.0


def _value(record: BaseRecord, name: str, value: Label) -> str:
    kind = record.encoding.types[name].kind
    if isinstance(value, float) and kind == "number":
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3g}"
    return short_name(printed(value, kind)[: 10 if kind == "date" else None], 24)


def _note(record: BaseRecord, found: Curve) -> str:
    held = [f"{short_name(name, 24)} = {_value(record, name, value)}" for name, value in found.held.items()]
    rest = "zero" if record.spec.sparse else "their means or baselines"
    more = f", and {len(held) - _MAX_HELD:,} more at {rest}" * (len(held) > _MAX_HELD)
    fixed = f"Fitted at {', '.join(held[:_MAX_HELD])}{more}. " * bool(held)
    return fixed + f"The {found.omitted:,} rarest levels are not shown." * bool(found.omitted)


def _horizontal(ax: Axes, record: BaseRecord, found: Curve) -> tuple[np.ndarray, np.ndarray]:
    """Sets up the horizontal axis, and gives the places on it of the fitted and of the observed values."""
    if found.levels:
        names = [short_name(level, 20) for level in found.levels]
        slant: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor", "fontsize": "small"}
        ax.set_xticks(found.x, names, **LITERAL, **(slant if len(names) * max(map(len, names)) > 45 else {}))
        ax.set_xlim(-0.5, len(names) - 0.5)
    elif record.encoding.types[found.name].kind == "date":
        epoch = dates.date2num(np.datetime64("1970-01-01"))  # type: ignore[no-untyped-call]
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        return found.x + epoch, found.observed.x + epoch
    return found.x, found.observed.x


def curve(ax: Axes, record: BaseRecord, found: Curve, alpha: float) -> Axes:
    fitted, lower, upper = found.fitted
    observed = found.observed[1:]
    grid, x = _horizontal(ax, record, found)
    if found.levels:
        _dots(ax, grid - 0.08, fitted, lower, upper, _limits("Fitted", lower, alpha), FITTED)
        x = x + 0.08
    else:
        ax.plot(grid, fitted, color=FITTED, linewidth=2, label=_limits("Fitted", lower, alpha, "band"))
        ax.fill_between(grid, lower, upper, color=FITTED, alpha=0.15, linewidth=0)
    label = _limits("Observed (unadjusted)" if found.held else "Observed", observed[1], alpha)
    _dots(ax, x, observed[0], observed[1], observed[2], label, _OBSERVED)
    top = _top(found.fitted, *observed)
    ax.set_ylim(-0.03 * top, 1.03 * top)
    ax.legend(fontsize="small", edgecolor="none")
    event = short_name(event_of(record), 32)
    return finish(ax, short_name(found.name), f"Probability of {event}", _note(record, found))


def outcome_curves(ax: Axes, record: BaseRecord, curves: Mapping[str, Curve], alpha: float) -> Axes:
    """A colour for each outcome. Rings mark the observed proportions."""
    first = next(iter(curves.values()))
    grid, x = _horizontal(ax, record, first)
    handles = []
    for place, found in enumerate(curves.values()):
        color = f"C{place}"
        fitted, lower, upper = found.fitted
        shift = 0.0
        if found.levels:
            shift = 0.6 * ((place + 0.5) / len(curves) - 0.5)  # side by side, within the level's own width
            _dots(ax, grid + shift, fitted, lower, upper, "", color)
        else:
            ax.plot(grid, fitted, color=color, linewidth=2)
            ax.fill_between(grid, lower, upper, color=color, alpha=0.15, linewidth=0)
        ax.plot(x + shift, found.observed.share, color=color, **_RING)
        handles.append(Line2D([], [], color=color, linewidth=2))
    handles.append(Line2D([], [], color=GUIDE, **_RING))
    labels = [*(short_name(name, 18) for name in curves), "Observed\n(unadjusted)" if first.held else "Observed"]
    legend = ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", edgecolor="none")
    for text in legend.get_texts():
        text.update(LITERAL)
    top = _top(*(values for found in curves.values() for values in (found.fitted, found.observed.share)))
    ax.set_ylim(-0.03 * top, 1.03 * top)
    note = _note(record, first)
    if omitted := len(record.response.labels) - len(curves):
        note += f" The {omitted:,} rarest outcomes are not shown."
    return finish(ax, short_name(first.name), _limits("Probability", first.fitted[1], alpha), note.strip())


def curves_along(
    record: BaseRecord, seen: Observed, name: str, held: Mapping[str, Any], groups: int | None, alpha: float
) -> Drawing:
    """Reads the rows now, for a drawing of the probability, or of each outcome's, along a column."""
    z = record.prediction_critical(alpha)
    if record.encoding.response is None:
        found = points.curve(record, seen, name, held, groups, z)
        return lambda ax: curve(ax, record, found, alpha)
    curves = points.outcome_curves(record, seen, name, held, groups, z)
    return lambda ax: outcome_curves(ax, record, curves, alpha)


def roc(ax: Axes, found: Roc) -> Axes:
    ax.plot(found.fpr, found.tpr, color=FITTED, linewidth=2, label=f"Fitted model, AUC {found.area:.3f}", zorder=3)
    ax.plot([0, 1], [0, 1], color=GUIDE, linestyle="--", linewidth=1, label="Chance")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.legend(loc="lower right", fontsize="small", edgecolor="none")
    return finish(ax, "False positive rate (1 - specificity)", "True positive rate (sensitivity)")


def calibration(ax: Axes, found: Proportions, alpha: float) -> Axes:
    top = _top(*found)
    _dots(ax, *found, _limits("Observed", found.lower, alpha), _OBSERVED)
    ax.plot([0, top], [0, top], color=GUIDE, linestyle="--", linewidth=1, label="Perfect calibration")
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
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
    shown = np.sort(ratio_rows[np.argsort(table["p_value"].to_numpy()[ratio_rows], kind="stable")[:_MAX_RATIOS]])
    names = [record.coefficients.names[k] for k in shown]
    changes = per or {}
    ratios = table[["odds_ratio", "lower", "upper"]].to_numpy()[shown].T
    words = [
        "aliased" if k in record.aliased else _separated(ratio) if k in record.separated else ""
        for k, ratio in zip(shown, ratios[0], strict=True)
    ]
    labels = [short_name(name) + (f" (per {changes[name]:g})" if name in changes else "") for name in names]
    return OddsRows(labels, ratios, words, len(ratio_rows))


def _separated(ratio: float) -> str:
    return "separated" + ("" if math.isnan(ratio) else ": infinite" if ratio else ": zero")


def odds_height(rows: OddsRows) -> float:
    """In inches."""
    return max(1.2 + 0.28 * len(rows.names), 2.0)


def odds_ratios(ax: Axes, rows: OddsRows, alpha: float) -> Axes:
    """A ratio that is beyond the axis is an arrow at its end."""
    y = np.arange(len(rows.names))
    (ratio, lower, upper) = np.clip(rows.ratios, 1 / _WIDEST_RATIO, _WIDEST_RATIO)
    plain = np.array([not word for word in rows.words])
    logs = np.log([1.0, *lower[plain], *upper[plain]])
    margin = 0.08 * (np.nanmax(logs) - np.nanmin(logs)) or 1.0
    left, right = np.exp([np.nanmin(logs) - margin, np.nanmax(logs) + margin])
    ax.set(xscale="log", xlim=(left, right), ylim=(len(y) - 0.4, -0.6))
    inside = plain & (ratio == rows.ratios[0])
    ax.plot(ratio[inside], y[inside], "s", color=FITTED, markersize=5.5, zorder=3)
    ax.hlines(y[plain], lower[plain], upper[plain], color=FITTED, linewidth=1.5)
    ax.axvline(1, color=GUIDE, linestyle="--", linewidth=1)
    for k in y[~inside]:
        high = ratio[k] > 1
        word = rows.words[k] or "off the scale"
        if not math.isnan(ratio[k]):
            ax.plot(right if high else left, k, ">" if high else "<", color=_OBSERVED, clip_on=False)
        place, side = (0.975, "right") if high else (0.025, "left")
        ax.text(place, k, word, transform=ax.get_yaxis_transform(), ha=side, va="center", fontsize="small")
    span = right / left
    ticks = (
        ticker.MaxNLocator(6, steps=(1, 2, 5, 10))
        if span < 8
        else ticker.LogLocator(subs=(1, 2, 5) if span < 500 else (1,), numticks=7)
    )
    ax.xaxis.set_major_locator(ticks)
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.set_yticks(y, rows.names, **LITERAL)
    note = f"The {len(y)} of {rows.total:,} ratios with the smallest p-values" * (rows.total > len(y))
    return finish(ax, _limits("Odds ratio", lower, alpha) + " (log scale)", "", note)
