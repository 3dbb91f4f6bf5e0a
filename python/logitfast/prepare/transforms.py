"""The state of `center`, `scale`, `poly` and `bs`, learnt from all the rows used, with their frequencies."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from .. import _core
from ..errors import DataError
from ..formula.expression import STATEFUL, Node
from ..formula.lowering import Expr, binary, number, series
from ..sources.source import Rows
from .layout import Layout


def learn_state(layout: Layout, rows: Rows, budget: int, state: dict[str, Any]) -> None:
    """Fill `state` for each transform, inner ones first."""
    lowering = layout.lowering_with(state)
    for node in (node for atom in layout.spec.atoms for node in atom.node.walk()):
        if node.op in STATEFUL and node.value[0] not in state:
            state[node.value[0]] = _Learner(node, lowering.numbers(node.args[0]), layout, rows, budget).learn()


class _Learner:
    def __init__(self, node: Node, x: Expr, layout: Layout, rows: Rows, budget: int) -> None:
        self.node, self.x, self.rows, self.budget = node, x, rows, budget
        self.name, self.frequency = node.value[0], layout.role("freq_weights")
        [(self.low, self.middle, self.high)] = self.problem([x]).ranges(rows)

    def problem(self, columns: Sequence[Expr]) -> _core.Problem:
        return _core.Problem({"dense": list(enumerate(columns))}, {"frequency": self.frequency}, "logit")

    def learn(self) -> dict[str, Any]:
        if self.low == self.high and self.node.op != "center":
            raise DataError(f"{self.name} is undefined, as its argument is {self.low:g} in every row used")
        if self.node.op == "poly":
            return self.polynomials(self.node.value[1])
        return self.splines(*self.node.value[1:]) if self.node.op == "bs" else self.moments()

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
        distinct = self.rows.run(_core.Request.scan([(self.x, degree + 1)])).scanned()["tallies"][0]["count"]
        if distinct <= degree:
            raise DataError(
                f"{self.name} needs more than {degree} distinct values, but has {distinct}; lower the degree"
            )
        breaks, basis = [self.low, self.high], np.eye(degree + 1)
        for _ in range(5):
            gram = np.array(
                self.problem([series(self.x, breaks, [row]) for row in basis.tolist()]).cross_products(self.rows)
            )
            scales = np.sqrt(np.diag(gram))
            gram /= np.outer(scales, scales)
            least = np.linalg.eigvalsh(gram)[0]
            root = np.linalg.cholesky(gram + np.eye(degree + 1) * (1e-12 if least < 1e-12 else 0))
            basis = np.tril(np.linalg.solve(root, basis / scales[:, None]))
            if least > 0.01 and np.abs(basis).max() * math.sqrt(gram.size) < 1e9:
                return {"breaks": breaks, "columns": [[row[: k + 1].tolist()] for k, row in enumerate(basis)][1:]}
        raise DataError(f"{self.name} is numerically singular; lower the degree, or take the log of a skewed column")

    def splines(self, degree: int, count: int, knots: Sequence[float] | None) -> dict[str, Any]:
        """B-splines without the first, each as one polynomial between every two knots."""
        if knots is None:
            shares = [(k + 1) / (count + 1) for k in range(count)]
            knots = (
                _core.Scored(self.problem([self.x]), [1.0]).quantiles(self.rows, shares, self.budget) if count else []
            )
        if not all(self.low <= knot <= self.high for knot in knots):
            raise DataError(f"the knots of {self.name} must lie within its values, {self.low:g} to {self.high:g}")
        every = np.array([self.low] * (degree + 1) + list(knots) + [self.high] * (degree + 1))
        breaks, nodes = np.unique(every), chebyshev.chebpts1(degree + 1)
        pieces = [
            chebyshev.chebfit(nodes, _b_splines(every - a, degree, (nodes + 1) * (b - a) / 2), degree)
            for a, b in itertools.pairwise(breaks)
        ]
        return {"breaks": breaks.tolist(), "columns": np.transpose(pieces, (2, 0, 1))[1:].tolist()}


def _b_splines(knots: np.ndarray, degree: int, x: np.ndarray) -> np.ndarray:
    """A column for each B-spline, by the recurrence of Cox and de Boor."""
    x = x[:, None]
    values = ((knots[:-1] <= x) & (x < knots[1:])).astype(float)
    for order in range(1, degree + 1):
        widths = knots[order:] - knots[:-order]
        rise = (x - knots[:-order]) / np.where(widths > 0, widths, 1)
        values = rise[:, :-1] * values[:, :-1] + (1 - rise[:, 1:]) * values[:, 1:]
    return values
