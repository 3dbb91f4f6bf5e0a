"""Spline bases as the core takes them: for each column, a Chebyshev series between every two breaks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

_CUBIC = 3


def b_spline(low: float, high: float, knots: Sequence[float], degree: int) -> dict[str, Any]:
    """B-splines without the first."""
    breaks, pieces = _b_spline_pieces(low, high, knots, degree)
    return _state(breaks, pieces[:, :, 1:])


def natural_spline(low: float, high: float, knots: Sequence[float]) -> dict[str, Any]:
    """The basis of R's `ns`: combinations of cubic B-splines with no curvature at `low` and `high`, linear beyond."""
    breaks, pieces = _b_spline_pieces(low, high, knots, _CUBIC)
    pieces = pieces[:, :, 1:]

    def derivative(order: int, end: int) -> np.ndarray:
        """Of every column, at the first break (`end` = 0) or at the last (-1)."""
        width = np.diff(breaks)[end]
        series = chebyshev.chebder(pieces[end], order, scl=2 / width)
        return np.asarray(chebyshev.chebval(-1.0 if end == 0 else 1.0, series))

    # The last columns of Q span the null space of the two constraints. Householder's Q is also the one that R takes.
    curvatures = np.column_stack([derivative(2, 0), derivative(2, -1)])
    # Only three B-splines are curved at each end, and the very first is left out. The others must be exactly zero,
    # or the sign of their rounding error would choose the direction of a reflection, and so another basis.
    curvatures[_CUBIC - 1 :, 0] = 0
    curvatures[:-_CUBIC, 1] = 0
    null_space = np.linalg.qr(curvatures, mode="complete").Q[:, 2:]
    span = high - low
    tails = np.zeros((2, *pieces.shape[1:]))
    for end, outward in (0, -1), (-1, 1):
        tails[end, 1] = derivative(1, end) * span / 2
        tails[end, 0] = derivative(0, end) + outward * tails[end, 1]
    extended = np.concatenate([tails[:1], pieces, tails[1:]])
    return _state(np.array([low - span, *breaks, high + span]), extended @ null_space)


def restricted_cubic_spline(knots: Sequence[float]) -> dict[str, Any]:
    """The basis of rms's `rcs`: x, and truncated cubes that are linear beyond the outer knots.

    With knots t_1 ... t_k, column j + 1 is [(x - t_j)+^3 - (x - t_{k-1})+^3 (t_k - t_j) / (t_k - t_{k-1})
    + (x - t_k)+^3 (t_{k-1} - t_j) / (t_k - t_{k-1})] / (t_k - t_1)^2 (Harrell, Regression Modeling Strategies, 2.4.5).
    """
    t = np.array(knots, dtype=float)
    span = t[-1] - t[0]

    def columns(start: float, steps: np.ndarray) -> np.ndarray:
        cubes = np.maximum(steps[:, None] - (t - start), 0) ** 3
        correction = cubes[:, -1:] * (t[-2] - t[:-2]) - cubes[:, -2:-1] * (t[-1] - t[:-2])
        return np.column_stack([start + steps, (cubes[:, :-2] + correction / (t[-1] - t[-2])) / span**2])

    breaks = np.array([t[0] - span, *t, t[-1] + span])
    pieces = _interpolated(breaks, _CUBIC, columns)
    pieces[[0, -1], 2:] = 0  # the tails are straight, and rounding must not bend them far out
    return _state(breaks, pieces)


def _state(breaks: np.ndarray, pieces: np.ndarray) -> dict[str, Any]:
    return {"breaks": breaks.tolist(), "columns": np.transpose(pieces, (2, 0, 1)).tolist()}


def _interpolated(breaks: np.ndarray, degree: int, columns: Callable[[float, np.ndarray], np.ndarray]) -> np.ndarray:
    """Coefficients by piece, degree and column. `columns` takes a piece's start and distances from it."""
    nodes = chebyshev.chebpts1(degree + 1)
    pieces = [
        chebyshev.chebfit(nodes, columns(start, (nodes + 1) * (end - start) / 2), degree)
        for start, end in itertools.pairwise(breaks)
    ]
    return np.array(pieces)


def _b_spline_pieces(low: float, high: float, knots: Sequence[float], degree: int) -> tuple[np.ndarray, np.ndarray]:
    every = np.array([low] * (degree + 1) + list(knots) + [high] * (degree + 1), dtype=float)
    breaks = np.unique(every)
    return breaks, _interpolated(breaks, degree, lambda start, steps: _b_splines(every - start, degree, steps))


def _b_splines(knots: np.ndarray, degree: int, x: np.ndarray) -> np.ndarray:
    """A column for each B-spline, by the recurrence of Cox and de Boor."""
    x = x[:, None]
    values = ((knots[:-1] <= x) & (x < knots[1:])).astype(float)
    for order in range(1, degree + 1):
        widths = knots[order:] - knots[:-order]
        rise = (x - knots[:-order]) / np.where(widths > 0, widths, 1)
        values = rise[:, :-1] * values[:, :-1] + (1 - rise[:, 1:]) * values[:, 1:]
    return values
