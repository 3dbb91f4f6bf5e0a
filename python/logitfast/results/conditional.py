"""The result of conditional logit."""

from __future__ import annotations

from typing import NoReturn

from ..errors import NoInferenceError
from ..records.record import SetCounts, whole
from .absent import ExplainsAbsence
from .estimated import MaximumLikelihood


class ConditionalFit(MaximumLikelihood, ExplainsAbsence):
    """A fit of matched sets, from `strata=`. It has odds ratios and tests, but no intercept and no probabilities.

    Example:
        >>> pairs = {"case": [1, 0] * 4, "exposed": [1, 0, 1, 0, 1, 0, 0, 1], "pair": [1, 1, 2, 2, 3, 3, 4, 4]}
        >>> fit = lf.fit("case ~ exposed", pairs, strata="pair")
        >>> round(float(fit.odds_ratios().loc["exposed", "odds_ratio"]), 3)
        3.0
    """

    __slots__ = ()

    _KIND = "conditional"

    def _why_absent(self, name: str) -> str:
        return (
            f"a conditional fit has no {name}: conditioning on each set's number of events removes the set's "
            "intercept, so the fit gives odds ratios within sets and no absolute probabilities. "
            "Use odds_ratios() or contrast()"
        )

    def _stream(self, *_: object) -> NoReturn:
        """What the command line would predict with."""
        raise NoInferenceError(self._why_absent("predictions"))

    @property
    def _sets(self) -> SetCounts:
        assert self._record.sets is not None
        return self._record.sets

    @property
    def n_sets(self) -> int:
        """The sets that have both outcomes. `nobs` counts their rows."""
        return self._sets.used

    @property
    def n_sets_dropped(self) -> int:
        """The sets that have one outcome, and so say nothing about the slopes."""
        return self._sets.dropped

    @property
    def n_rows_dropped(self) -> float:
        """The rows of those sets, each counted by its frequency weight."""
        return whole(self._sets.dropped_rows)
