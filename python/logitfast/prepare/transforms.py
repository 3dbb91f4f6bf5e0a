"""The state of `center`, `scale`, `poly` and the splines, learnt from all the rows used, with their frequencies."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from ..errors import DataError, listing
from ..formula.lowering import Expr, binary, number, series
from ..formula.tree import STATEFUL, Node
from ..sources.source import Rows
from . import splines
from .layout import Layout

_RIDGE = 1e-12
"""Added to a correlation matrix that rounding has made singular, so that it has a Cholesky factor."""
_MAX_CANCELLATION = 1e9
"""A series whose terms are so much larger than their sum would keep under seven digits."""
_OUTER_QUANTILES = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}
_OUTERMOST_QUANTILE = 0.025
"""The place of a restricted spline's first knot, by the number of knots; and with more than those."""
_FEW_OBSERVATIONS = 100
_OUTER_RANK = 5
"""With few observations, rms puts the outer knots at the fifth smallest and the fifth largest value."""
_MAX_ORTHOGONALISATIONS = 5
_MAY_BE_SINGULAR = 1e-8
"""With too few distinct values, the least eigenvalue of the polynomials' correlations is rounding, far below this."""
_WELL_CONDITIONED = 1e-4
"""Above this least eigenvalue, Cholesky's method leaves the polynomials orthonormal to about 1e-11."""


def learn_state(layout: Layout, rows: Rows, budget: int, state: dict[str, Any]) -> None:
    """Fill `state` for each transform, inner ones first."""
    lowering = layout.lowering_with(state)
    for node in (node for atom in layout.spec.atoms for node in atom.node.walk()):
        if node.op in STATEFUL and node.value[0] not in state:
            state[node.value[0]] = _Learner(node, lowering.numbers(node.args[0]), layout, rows, budget).learn()


class _Learner:
    def __init__(self, node: Node, x: Expr, layout: Layout, rows: Rows, budget: int) -> None:
        self.node = node
        self.x = x
        self.rows = rows
        self.budget = budget
        self.name = node.value[0]
        self.frequency = layout.role("freq_weights")
        [(self.low, self.middle, self.high)] = self.problem([x]).ranges(rows)

    def problem(self, columns: Sequence[Expr]) -> _core.Problem:
        return _core.Problem({"dense": list(enumerate(columns))}, {"frequency": self.frequency}, "logit")

    def learn(self) -> dict[str, Any]:
        if self.low == self.high and self.node.op != "center":
            raise DataError(f"{self.name} is undefined, as its argument is {self.low:g} in every row used")
        learners: dict[str, Callable[..., dict[str, Any]]] = {
            "center": self.moments,
            "scale": self.moments,
            "poly": self.polynomials,
            "bs": self.b_spline,
            "ns": self.natural_spline,
            "rcs": self.restricted_spline,
        }
        return learners[self.node.op](*self.node.value[1:])

    def moments(self) -> dict[str, float]:
        shifted = binary("subtract", self.x, number(self.middle))
        (count, total), (_, squares) = self.problem([number(1), shifted]).cross_products(self.rows)
        mean = {"mean": self.middle + total / count}
        if self.node.op == "center":
            return mean
        if not (count > 1 and 0 < squares < math.inf):
            raise DataError(f"{self.name} is undefined: it needs more than one observation, and values under 1e150")
        return {**mean, "sd": math.sqrt((squares - total * total / count) / (count - 1))}

    def polynomials(self, degree: int) -> dict[str, Any]:
        """Orthonormal polynomials: Chebyshev's, made orthogonal on the rows by Cholesky until that changes nothing."""
        breaks = _rounded_outwards(self.low, self.high)
        basis = np.eye(degree + 1)
        for attempt in range(_MAX_ORTHOGONALISATIONS):
            gram = np.array(
                self.problem([series(self.x, breaks, [row]) for row in basis.tolist()]).cross_products(self.rows)
            )
            scales = np.sqrt(np.diag(gram))
            gram /= np.outer(scales, scales)
            least = np.linalg.eigvalsh(gram)[0]
            if attempt == 0 and least < _MAY_BE_SINGULAR:
                self.require_distinct(degree)
            root = np.linalg.cholesky(gram + np.eye(degree + 1) * (_RIDGE if least < _RIDGE else 0))
            basis = np.tril(np.linalg.solve(root, basis / scales[:, None]))
            if least > _WELL_CONDITIONED and np.abs(basis).max() * math.sqrt(gram.size) < _MAX_CANCELLATION:
                return {"breaks": breaks, "columns": [[row[: k + 1].tolist()] for k, row in enumerate(basis)][1:]}
        raise DataError(f"{self.name} is numerically singular; lower the degree, or take the log of a skewed column")

    def require_distinct(self, degree: int) -> None:
        distinct = self.rows.run(_core.Request.scan([(self.x, degree + 1)])).scanned()["tallies"][0]["count"]
        if distinct <= degree:
            raise DataError(
                f"{self.name} needs more than {degree} distinct values, but has {distinct}; lower the degree"
            )

    def quantiles(self, shares: Sequence[float]) -> list[float]:
        if not shares:
            return []
        return list(_core.Scored(self.problem([self.x]), [1.0]).quantiles(self.rows, list(shares), self.budget))

    def even_quantiles(self, count: int) -> list[float]:
        return self.quantiles([(k + 1) / (count + 1) for k in range(count)])

    def b_spline(self, degree: int, count: int, given: Sequence[float] | None) -> dict[str, Any]:
        knots = self.even_quantiles(count) if given is None else given
        if not all(self.low <= knot <= self.high for knot in knots):
            raise DataError(f"the knots of {self.name} must lie within its values, {self.low:g} to {self.high:g}")
        return splines.b_spline(self.low, self.high, knots, degree)

    def natural_spline(
        self, count: int, given: Sequence[float] | None, boundary: tuple[float, float] | None
    ) -> dict[str, Any]:
        low, high = boundary or (self.low, self.high)
        if given is None and count and (self.low < low or high < self.high):
            raise DataError(f"{self.name} has values beyond its boundary knots; give the inner knots too, as knots=")
        knots = _off_boundaries(self.even_quantiles(count), low, high) if given is None else given
        if not all(low < knot < high for knot in knots):
            raise DataError(
                f"the knots of {self.name}, {listing(knots)}, must lie strictly between {low:g} and {high:g}; "
                "give fewer, or choose them with knots="
            )
        return splines.natural_spline(low, high, knots)

    def restricted_spline(self, count: int, given: Sequence[float] | None) -> dict[str, Any]:
        """Knots go at the quantiles of Harrell's Regression Modeling Strategies, table 2.3."""
        if given is not None:
            return splines.restricted_cubic_spline(given)
        outer = _OUTER_QUANTILES.get(count, _OUTERMOST_QUANTILE)
        shares = np.linspace(outer, 1 - outer, count).tolist()
        [[observations]] = self.problem([number(1)]).cross_products(self.rows)
        if _OUTER_RANK < observations < _FEW_OBSERVATIONS:
            shares[0] = (_OUTER_RANK - 1) / (observations - 1)
            shares[-1] = 1 - shares[0]
        knots = self.quantiles(sorted(shares))
        if len(set(knots)) < count:
            raise DataError(
                f"{self.name} has too many tied values for {count} knots, which would be {listing(knots)}; "
                "ask for fewer, or list them, as in rcs(x, [20, 40, 60])"
            )
        return splines.restricted_cubic_spline(knots)


def _off_boundaries(knots: Sequence[float], low: float, high: float) -> Sequence[float]:
    """Ties can put a quantile on a boundary. As in R, it moves an eighth of the way to the nearest other knot."""
    for boundary in low, high:
        distances = [knot - boundary for knot in knots if knot != boundary]
        shift = min(distances, key=abs, default=0) / 8
        knots = [knot + shift if knot == boundary else knot for knot in knots]
    return knots


def _rounded_outwards(low: float, high: float) -> list[float]:
    """A slightly wider range with round ends, which are saved in place of two rows' values.

    The step is at most 1/64 of the range, which costs a Chebyshev series of degree 25 under three digits.
    """
    _, exponent = math.frexp(high / 2 - low / 2)
    step = math.ldexp(1, exponent - 6)
    if step == 0:
        return [low, high]
    return [math.floor(low / step) * step, math.ceil(high / step) * step]
