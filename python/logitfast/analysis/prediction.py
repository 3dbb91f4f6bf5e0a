"""The options of a prediction, and the columns that it gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from .. import _core
from ..errors import DataError, listing
from ..formula.coefficients import ResponseLevels

Kind = Literal["probability", "logit", "odds"]
UnseenLevels = Literal["error", "nan", "baseline"]
InvalidValues = Literal["error", "nan"]


def output_names(kind: str, response: ResponseLevels | None) -> list[str]:
    """The columns of a prediction. Among several outcomes, odds are against the baseline or above a threshold."""
    if response is None:
        return [kind]
    if kind == "probability":
        labels = response.names
    else:
        labels = response.thresholds if response.family == "ordinal" else response.names[1:]
    return [f"{kind}_{label}" for label in labels]


def kept_columns(keep: str | Sequence[str], outputs: Sequence[str]) -> list[str]:
    kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    if taken := [name for name in kept if name in outputs]:
        raise DataError(
            f"the kept column {taken[0]!r} has the name that the predictions take; rename it or leave it out"
        )
    return kept


class Tolerance(NamedTuple):
    """What a prediction does with the rows that the model has no value for."""

    unseen: UnseenLevels = "error"
    invalid: InvalidValues = "error"

    @property
    def is_lenient(self) -> bool:
        """Whether the core gives NaN for an unseen level, or for a combination that it could not estimate."""
        return self.unseen == "nan"


def checked(kind: str, unseen: UnseenLevels, invalid: InvalidValues) -> Tolerance:
    options = {"kind": (kind, Kind), "unseen": (unseen, UnseenLevels), "invalid": (invalid, InvalidValues)}
    for name, (value, choices) in options.items():
        if value not in get_args(choices):
            raise DataError(f"{name} must be one of {listing(get_args(choices))}, not {value!r}")
    return Tolerance(unseen, invalid)


def scorer(
    levels: _core.Levels, response: ResponseLevels, link: str, kind: str, lenient: bool
) -> Callable[[_core.Frame], np.ndarray]:
    """What scores a frame by a model of several outcomes: all its rows for each of `output_names` in turn."""

    def score(frame: _core.Frame) -> np.ndarray:
        if kind == "probability":
            return levels.probabilities(frame, lenient)
        logits = levels.predictors(frame, lenient)
        with np.errstate(all="ignore"):
            if response.family == "ordinal":
                logits = _logits_above(logits, link)
            return logits if kind == "logit" else np.exp(logits)

    return score


def _logits_above(predictors: np.ndarray, link: str) -> np.ndarray:
    """The log odds of y > j, where P(y <= j) = F(predictor) and F is symmetric."""
    if link == "logit":
        return -predictors
    return np.asarray(np.log(_core.probabilities(link, -predictors)) - np.log(_core.probabilities(link, predictors)))
