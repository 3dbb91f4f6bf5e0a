"""Numbers as text."""

import math

_MIN_PLAIN = 1e-4
_MAX_PLAIN = 1e7
"""Outside this range, an exponent is easier to read than a run of digits."""
_MIN_P_VALUE = 1e-300
"""A float64 loses digits soon below this, and then becomes zero."""


def figure(x: float, digits: int = 4) -> str:
    """A number to so many significant digits, or blank if there is none."""
    if not math.isfinite(x):
        return "" if math.isnan(x) else f"{x:+}"
    if abs(x) < 10**digits:
        x = float(f"{x:.{digits - 1}e}")  # 0.99996 has the digits of 1.000
    if x == 0:
        return "0"
    if not _MIN_PLAIN <= abs(x) < _MAX_PLAIN:
        return f"{x:.{digits - 1}e}"
    exponent = math.floor(math.log10(abs(x)))
    decimals = max(digits - 1 - exponent, 0)
    return f"{x:,.{decimals}f}"


def fixed(x: float, decimals: int = 2) -> str:
    return f"{x:z,.{decimals}f}" if math.isfinite(x) else figure(x)


def count(x: float) -> str:
    return f"{x:,.0f}" if float(x).is_integer() else fixed(x)


def p_value(p: float) -> str:
    if p < _MIN_P_VALUE:
        return f"<{_MIN_P_VALUE}"
    return f"{p:.1e}" if p < _MIN_PLAIN else fixed(p, 4)
