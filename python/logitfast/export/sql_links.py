"""The probability of a finite linear predictor, in SQL."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from sqlglot import exp

from ..errors import DataError
from .sql_expressions import MAX_EXPONENT, Sql, Translator, call, case, horner, literal, minus, over, plus, times

_MAX_NORMAL = math.sqrt(2 * MAX_EXPONENT)
_TAIL_SHIFT = 5.0
_TAIL_DEGREE = 18
"""With this shift and degree, `_normal` has a relative error below 1e-12."""


def probability(translator: Translator, link: str, eta: Sql) -> Sql:
    def clamped(limit: float) -> Sql:
        return translator.fill(translator.engine.clamp, eta, literal(limit))

    one = literal(1)
    match link:
        case "logit":
            return over(one, plus(one, call("EXP", -clamped(MAX_EXPONENT))))
        case "cloglog":
            # 1 - exp(-u) = 2 / (1 + 1 / tanh(u / 2)), which keeps its digits for a small u.
            tanh = call("TANH", over(call("EXP", clamped(MAX_EXPONENT)), literal(2)))
            return over(literal(2), plus(one, over(one, tanh)))
        case "probit":
            return translator.fill(translator.engine.let, clamped(_MAX_NORMAL), _normal(exp.column("eta")))
    raise DataError(f"to_sql cannot express the link {link!r}; use predict")


def _normal(x: Sql) -> Sql:
    """The normal distribution function, which most engines lack.

    For a >= 0, Phi(-a) = exp(-a^2 / 2) P(t) / (a + c), where t = (a - c) / (a + c) and P is close to a polynomial.
    """

    def scaled_tail(t: np.ndarray) -> np.ndarray:
        sizes = _TAIL_SHIFT * (1 + t) / (1 - t)
        return np.array([math.erfc(a / math.sqrt(2)) / 2 * math.exp(a * a / 2) * (a + _TAIL_SHIFT) for a in sizes])

    end = (_MAX_NORMAL - _TAIL_SHIFT) / (_MAX_NORMAL + _TAIL_SHIFT)
    series = Chebyshev.interpolate(scaled_tail, _TAIL_DEGREE, domain=[-1, end])
    powers = chebyshev.cheb2poly(series.convert(domain=[-1, 1]).coef).tolist()
    size = call("ABS", x)
    shifted = plus(size, literal(_TAIL_SHIFT))
    polynomial = horner(powers, over(minus(size, literal(_TAIL_SHIFT)), shifted))
    tail = times(call("EXP", times(literal(-0.5), times(x, x))), over(polynomial, shifted))
    return case([(x < literal(0), tail)], minus(literal(1), tail))
