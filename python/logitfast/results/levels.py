"""The results of the multinomial and ordinal models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core, analysis
from ..analysis.prediction import InvalidValues, UnseenLevels, checked, scorer
from ..formula.coefficients import ResponseLevels
from ..records.record import Record
from ..sources.source import Settings
from .absent import ExplainsAbsence
from .base import B, Fitted
from .estimated import Estimated
from .model import Model

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.levels import Confusion
    from ..analysis.predictors import Opened
    from ..analysis.selection import Unseen, Where


def only_for_two_outcomes(name: str) -> str:
    """Why a fit of several outcomes lacks a member of `Fit`."""
    return (
        f"a multinomial or ordinal fit has no {name}, which is for one event against the rest. "
        "Use levels, evaluate() or classification(), or fit one outcome alone, as in I(y == 'bus') ~ x"
    )


class LevelProbabilities(Fitted[B], Model):
    """The part of a result that predicts several outcomes. Predictions have a column for each of `levels`."""

    __slots__ = ()

    @property
    def _response(self) -> ResponseLevels:
        return self._record.response

    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        return analysis.predictors.open_for(self._record.encoding, data, settings, offset, keep)

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        return scorer(self._record.scored_levels(), self._response, self.link, kind, lenient)

    @property
    def family(self) -> str:
        """Either "multinomial" or "ordinal"."""
        return self._response.family

    @property
    def levels(self) -> list[Any]:
        """The outcomes in the order of the columns of `predict`: the baseline or the lowest first."""
        return list(self._response.values)

    def evaluate(self, data: Any, *, where: Where = None, unseen: Unseen = "error") -> pd.Series:
        """The usual scores of the predicted probabilities.

        Args:
            data: The rows, with their outcomes.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `n`, `log_loss`, `brier` (summed over the outcomes) and the `accuracy` of the most probable outcome.

        Raises:
            DataError: If a level or an outcome is unseen, or it is unclear which rows are meant.

        Example:
            >>> fit.evaluate(trips, where="month > 9")  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.levels.evaluate(self._record, data, self._settings, selection)

    def classification(self, data: Any, *, where: Where = None, unseen: Unseen = "error") -> Confusion:
        """The confusion table, when each row is given its most probable outcome.

        Args:
            data: The rows, with their outcomes.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            The `table` of observed by predicted outcomes, with the `accuracy` and the `baseline_accuracy`.

        Raises:
            DataError: If a level or an outcome is unseen, or it is unclear which rows are meant.

        Example:
            >>> fit.classification(trips).table  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.levels.classification(self._record, data, self._settings, selection)


class LevelsFit(Estimated, LevelProbabilities[Record], ExplainsAbsence):
    """A multinomial or ordinal fit, with standard errors."""

    __slots__ = ()

    def _why_absent(self, name: str) -> str:
        return only_for_two_outcomes(name)

    def predict_interval(
        self,
        data: Any,
        alpha: float = 0.05,
        unseen: UnseenLevels = "error",
        *,
        invalid: InvalidValues = "error",
        offset: Any = None,
    ) -> pd.DataFrame:
        """Each outcome's probability in each row, with limits from the delta method on its logit.

        Args:
            data: The rows.
            alpha: One less the confidence of the limits.
            unseen: As for `predict`.
            invalid: As for `predict`.
            offset: The rows' offsets, after `fit_arrays`.

        Returns:
            Under each of `probability`, `lower` and `upper`, a column for each outcome.

        Raises:
            DataError: If a level is unseen, or `data` is a Dask or Spark frame.

        Example:
            >>> fit.predict_interval(trips)["lower", "bus"]  # doctest: +SKIP
        """
        tolerance = checked("probability", unseen, invalid)
        return analysis.levels.intervals(self._record, self._open(data, self._settings, offset), data, alpha, tolerance)


class MultinomialFit(LevelsFit):
    """A multinomial logit. Each outcome but the baseline has coefficients, which are indexed by (outcome, term).

    Example:
        >>> fit = lf.fit("mode ~ distance", trips, family="multinomial")  # doctest: +SKIP
        >>> fit.params["bus", "distance"]  # doctest: +SKIP
    """

    __slots__ = ()

    _KIND = "multinomial"


class OrdinalFit(LevelsFit):
    """A cumulative model, P(y <= j) = F(threshold j - x'b - offset). `params` has the slopes, then the thresholds.

    Example:
        >>> fit = lf.fit("rating ~ wait", visits, family="ordinal")  # doctest: +SKIP
        >>> fit.params["poor|fair"]  # doctest: +SKIP
    """

    __slots__ = ()

    _KIND = "ordinal"

    def proportional_odds_test(self, data: Any) -> pd.DataFrame:
        """Brant's test that each term has the same odds ratio at every threshold.

        Args:
            data: The rows of this fit, in any order.

        Returns:
            `chi2`, `df` and `p_value` for each term, and for all together as "Overall". A small p-value speaks against
            proportional odds.

        Raises:
            DataError: If these are other rows, or the fit has another link than the logit, clusters, sampling weights
                or only two outcomes.

        Example:
            >>> fit.proportional_odds_test(visits)  # doctest: +SKIP
        """
        return analysis.levels.proportional_odds_test(self._record, data, self._settings)


CLASSES: dict[str, type[LevelsFit]] = {"multinomial": MultinomialFit, "ordinal": OrdinalFit}
"""By family."""
