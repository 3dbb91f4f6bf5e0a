"""Small data that comes with the package, to try it on."""

from __future__ import annotations

from pathlib import Path


def shuttle() -> Path:
    """The 24 launches of the space shuttle before Challenger, as given in Hamilton's *Statistics with Stata*.

    Returns:
        The path of a CSV file. `distress` is 1 if heat damaged an O-ring, and is missing for one launch. `launch` is
        the date, and `temp` the temperature in degrees Fahrenheit.

    Example:
        >>> import logitfast as lf
        >>> lf.fit("distress ~ temp", lf.datasets.shuttle()).nobs
        23
    """
    return Path(__file__).with_name("shuttle.csv")
