"""The part of a result that needs one probability for each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core, analysis
from ..sources.source import Settings
from .base import B, Fitted
from .model import Model

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.discrimination import Auc, Classification
    from ..analysis.predictors import Opened
    from ..analysis.selection import Unseen, Where


class Probabilities(Fitted[B], Model):
    """Predictions, and how well they tell the two outcomes apart."""

    __slots__ = ()

    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        return analysis.predictors.open_for(self._record.encoding, data, settings, offset, keep)

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        scored = self._record.scored({})
        return lambda frame: scored.predict(frame, kind, lenient)

    @property
    def event(self) -> Any:
        """The label of the response that is modelled."""
        return self._record.outcomes.event

    def evaluate(self, data: Any, *, where: Where = None, unseen: Unseen = "error") -> pd.Series:
        """The usual scores of the predicted probabilities.

        Args:
            data: The rows, with their outcomes.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `n`, `log_loss`, `brier`, `auc`, `ks`, `calibration_intercept` (with the slope held at one) and
            `calibration_slope`. A score that the rows do not define, as with only one outcome, is NaN.

        Raises:
            DataError: If a level is unseen, or it is unclear which rows are meant.

        Example:
            >>> fit.evaluate(customers, where="month > 9")  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.discrimination.evaluate(self._record, data, self._settings, selection)

    def classification(
        self, data: Any, cutoff: float = 0.5, *, where: Where = None, unseen: Unseen = "error"
    ) -> Classification:
        """How often the outcome is guessed right.

        Args:
            data: The rows, with their outcomes.
            cutoff: A probability of this or more is taken as the event.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            The table of observed by predicted outcomes, with the accuracy, sensitivity and specificity.

        Raises:
            DataError: If `cutoff` is no probability, or it is unclear which rows are meant.

        Example:
            >>> fit.classification(customers, 0.3).sensitivity  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.discrimination.classification(self._record, data, self._settings, selection, cutoff)

    def auc(self, data: Any, *, where: Where = None, unseen: Unseen = "error") -> Auc:
        """The exact area under the ROC curve.

        Args:
            data: The rows, with their outcomes.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            A float, whose `n_rows` says how many rows it rests on.

        Raises:
            DataError: If the rows have only one outcome, or it is unclear which rows are meant.

        Example:
            >>> fit.auc(customers)  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.discrimination.auc(self._record, data, self._settings, selection)

    def roc(self, data: Any, *, where: Where = None, unseen: Unseen = "error") -> pd.DataFrame:
        """Up to 1,000 exact points of the ROC curve.

        Args:
            data: The rows, with their outcomes.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `threshold`, `fpr` and `tpr`, by falling threshold.

        Raises:
            DataError: If the rows have only one outcome, or it is unclear which rows are meant.

        Example:
            >>> fit.roc(customers)  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.discrimination.roc(self._record, data, self._settings, selection)

    def calibration(
        self, data: Any, groups: int = 10, *, where: Where = None, unseen: Unseen = "error"
    ) -> pd.DataFrame:
        """Predicted against observed proportions.

        Args:
            data: The rows, with their outcomes.
            groups: How many groups of about equal size to cut the predictions into.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `n`, `events`, `expected`, `predicted` and `observed` of each group, by rising probability.

        Raises:
            DataError: If `groups` is out of range, or it is unclear which rows are meant.

        Example:
            >>> fit.calibration(customers)  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.discrimination.calibration(self._record, data, self._settings, selection, groups)

    def hosmer_lemeshow(
        self, data: Any, groups: int = 10, *, where: Where = None, unseen: Unseen = "error"
    ) -> pd.Series:
        """The Hosmer-Lemeshow test on the groups of `calibration`.

        Args:
            data: The rows, with their outcomes.
            groups: How many groups of about equal size to cut the predictions into.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `chi2`, `df` and `p_value`. `df` is the number of groups, less two on the fit's own rows.

        Raises:
            DataError: If the fit has clusters or sampling weights, or it is unclear which rows are meant.

        Example:
            >>> fit.hosmer_lemeshow(customers)  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.discrimination.hosmer_lemeshow(self._record, data, self._settings, selection, groups)
