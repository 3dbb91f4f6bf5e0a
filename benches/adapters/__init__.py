"""One module per tool. An adapter takes the `Data` and returns the call to time.

What the adapter does itself is untimed: imports, and the tool's best input layout. The call takes a tolerance, if the
tool has one, and returns an `Outcome`, or a function that gives the `Outcome` once the clock has stopped. Any other
result is dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benches.data import Data


class Outcome(NamedTuple):
    params: Any = None  # the intercept first; a row per group for grouped fits
    bse: Any = None
    seconds: float | None = None  # for a call that times itself


@dataclass(frozen=True)
class Tool:
    adapter: str  # "module.function"
    options: dict[str, Any] = field(default_factory=dict)
    role: str = "peer"  # or "ours", or "baseline" for a yardstick that fits nothing
    tolerance: float | None = None  # where the search starts
    step: float = 10.0  # the factor between the tolerances tried

    def prepare(self, data: Data) -> Callable[..., Any]:
        module, function = self.adapter.split(".")
        return getattr(import_module(f"{__name__}.{module}"), function)(data, **self.options)


def with_intercept(x: np.ndarray) -> np.ndarray:
    return np.insert(x, 0, 1.0, axis=1)


def unscaled(intercept: np.ndarray, slopes: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> Outcome:
    """Map coefficients fitted on (x - centre) / scale back to x."""
    slopes = slopes / scale
    return Outcome(np.concatenate([intercept - (slopes @ centre)[..., None], slopes], axis=-1))
