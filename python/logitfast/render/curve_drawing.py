"""Draws adjusted risks or odds ratios along one variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..analysis.curves import Curve, Curves
from ..analysis.scenarios import shown
from ..records.record import BaseRecord
from ..sources.labels import Label
from .drawing import (
    FITTED,
    GUIDE,
    LITERAL,
    OBSERVED,
    WIDEST_RATIO,
    dots,
    finish,
    ratio_ticks,
    short_name,
    side_legend,
    top_of,
    with_limits,
)
from .summary import event_of

# isort: split
# `drawing` has by now said what to install, if matplotlib is missing.
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

_RING: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 4.5, "markerfacecolor": "none"}
_SLANTED: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor", "fontsize": "small"}
_MAX_UPRIGHT_CHARACTERS = 45
_MAX_HELD = 5
_LEVEL_WIDTH = 0.6
"""The share of the space between two levels in which the points of several curves stand side by side."""
_BESIDE = 0.08
"""How far a level's fitted and observed points stand from it."""
_MARGIN = 0.03
"""The share of the axis of probabilities that is added at each end, so that a point there is drawn whole."""


def risks(ax: Axes, record: BaseRecord, found: Curves, alpha: float) -> Axes:
    origin = _horizontal(ax, record, found)
    observed_label = "Observed (unadjusted)" if found.is_averaged or found.at else "Observed"
    response = record.encoding.response
    y_label = f"Probability of {short_name(event_of(record), 32)}" if response is None else "Probability"
    first = found.curves[0]
    assert first.observed is not None
    if first.label:
        for curve, color, shift in _fitted_curves(ax, found, origin):
            assert curve.observed is not None
            ax.plot(curve.observed.x + shift, curve.observed.share, color=color, **_RING)
        _legend(ax, found, [(Line2D([], [], color=GUIDE, **_RING), observed_label.replace(" ", "\n"))])
        y_label = with_limits(y_label, first.fitted[1], alpha)
        heights = [curve.observed.share for curve in found.curves if curve.observed is not None]
    else:
        gap = _BESIDE if found.levels else 0.0
        label = with_limits("Fitted", first.fitted[1], alpha, "limits" if found.levels else "band")
        _fitted(ax, found, first, origin - gap, FITTED, label)
        x, *heights = first.observed
        share, lower, upper = heights
        dots(ax, x + origin + gap, share, lower, upper, with_limits(observed_label, lower, alpha), OBSERVED)
        ax.legend(fontsize="small", edgecolor="none")
    top = top_of(*(curve.fitted for curve in found.curves), *heights)
    ax.set_ylim(-_MARGIN * top, (1 + _MARGIN) * top)
    return finish(ax, short_name(found.name), y_label, _note(record, found))


def odds_ratios(ax: Axes, record: BaseRecord, found: Curves, alpha: float) -> Axes:
    reference = found.reference
    assert reference is not None
    curves = [curve._replace(fitted=_on_scale(curve.fitted)) for curve in found.curves]
    found = found._replace(curves=curves)
    origin = _horizontal(ax, record, found)
    ax.set_yscale("log")
    if found.curves[0].label:
        _fitted_curves(ax, found, origin)
        _legend(ax, found, [])
    else:
        _fitted(ax, found, found.curves[0], origin, FITTED)
    ax.axhline(1, color=GUIDE, linestyle="--", linewidth=1)
    if not found.levels:
        ax.plot(float(reference) + origin, 1, "o", color=GUIDE, markersize=5, zorder=4)
    bottom, top = ax.get_ylim()
    ratio_ticks(ax.yaxis, top / bottom)
    y_label = with_limits("Odds ratio", found.curves[0].fitted[1], alpha) + " (log scale)"
    against = f"Against {_equation(record, found.name, reference)}."
    return finish(ax, short_name(found.name), y_label, f"{against} {_note(record, found)}".strip())


def _on_scale(fitted: np.ndarray) -> np.ndarray:
    """A ratio of zero or infinity leaves a gap, and wider limits than an axis can show are cut."""
    return np.where((fitted > 0) & np.isfinite(fitted), fitted, np.nan).clip(1 / WIDEST_RATIO, WIDEST_RATIO)


def _horizontal(ax: Axes, record: BaseRecord, found: Curves) -> float:
    """Sets up the horizontal axis, and gives the place on it of a value of zero."""
    if found.levels:
        names = [short_name(str(shown(record.encoding.lowering, found.name, level)), 20) for level in found.levels]
        is_crowded = len(names) * max(map(len, names)) > _MAX_UPRIGHT_CHARACTERS
        ax.set_xticks(range(len(names)), names, **LITERAL, **(_SLANTED if is_crowded else {}))
        ax.set_xlim(-0.5, len(names) - 0.5)
    elif record.encoding.types[found.name].kind == "date":
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        return float(dates.date2num(np.datetime64("1970-01-01")))  # type: ignore[no-untyped-call]
    return 0.0


def _fitted(ax: Axes, found: Curves, curve: Curve, shift: float, color: str, label: str = "") -> None:
    """A line with its band, or for levels a point with its limits."""
    x = curve.x + shift
    estimate, lower, upper = curve.fitted
    if found.levels:
        dots(ax, x, estimate, lower, upper, label, color)
    else:
        ax.plot(x, estimate, color=color, linewidth=2, label=label)
        ax.fill_between(x, lower, upper, color=color, alpha=0.15, linewidth=0)


def _fitted_curves(ax: Axes, found: Curves, origin: float) -> list[tuple[Curve, str, float]]:
    """Draws each in a colour of its own, and gives each with its colour and its shift along the axis."""
    drawn = []
    for place, curve in enumerate(found.curves):
        color = f"C{place}"
        shift = _LEVEL_WIDTH * ((place + 0.5) / len(found.curves) - 0.5) if found.levels else origin
        _fitted(ax, found, curve, shift, color)
        drawn.append((curve, color, shift))
    return drawn


def _legend(ax: Axes, found: Curves, others: Sequence[tuple[Line2D, str]]) -> None:
    entries = [
        (Line2D([], [], color=f"C{place}", linewidth=2), short_name(curve.label, 28))
        for place, curve in enumerate(found.curves)
    ]
    handles, labels = zip(*entries, *others, strict=True)
    side_legend(ax, handles, labels)


def _equation(record: BaseRecord, name: str, value: Label) -> str:
    if isinstance(value, float) and record.encoding.types[name].kind == "number":
        text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    else:
        text = str(shown(record.encoding.lowering, name, value))
    return f"{short_name(name, 24)} = {short_name(text, 26)}"


def _note(record: BaseRecord, found: Curves) -> str:
    sentences = []
    if found.at:
        held = [_equation(record, name, value) for name, value in found.at.items()]
        more = f", and {len(held) - _MAX_HELD:,} more" if len(held) > _MAX_HELD else ""
        sentences.append(f"Fitted at {', '.join(held[:_MAX_HELD])}{more}.")
    if found.is_averaged:
        sentences.append("Averaged over the other predictors.")
    return " ".join([*sentences, *found.notes])
