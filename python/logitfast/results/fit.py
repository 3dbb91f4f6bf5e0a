"""The result of the plain model, with the analyses that need a covariance and a probability for each row at once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import analysis
from ..analysis.prediction import InvalidValues, UnseenLevels, checked
from ..records.record import Record
from .estimated import Estimated
from .scoring import Probabilities

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.selection import Unseen, Where
    from ..export.sql import Predictor


class Fit(Estimated, Probabilities[Record]):
    """A fitted model. It holds no rows: a method that needs them takes `data`, or `(X, y)` after `fit_arrays`.

    Example:
        >>> fit = lf.fit("distress ~ temp", lf.datasets.shuttle())
        >>> fit.nobs
        23
    """

    __slots__ = ()

    _KIND = "binary"

    def _plain_predictor(self) -> Predictor:
        from ..export.format2 import estimate_fields
        from ..export.sql import Predictor

        encoding = self._record.encoding
        estimate = estimate_fields(self._record.estimate)
        return Predictor(encoding.blueprint(), estimate, encoding.spec, encoding.types)

    def vif(self) -> pd.Series:
        """How much each term's variance is inflated by its correlation with the other terms.

        Returns:
            Each term's generalised variance inflation factor (Fox and Monette, 1992), from the model-based covariance.

        Example:
            >>> fit.vif().nlargest(3)  # doctest: +SKIP
        """
        return analysis.hypotheses.vif(self._record, self._settings)

    def predict_interval(
        self,
        data: Any,
        alpha: float = 0.05,
        unseen: UnseenLevels = "error",
        *,
        invalid: InvalidValues = "error",
        offset: Any = None,
    ) -> pd.DataFrame:
        """Each row's probability, with limits mapped back from the scale of the link.

        Args:
            data: The rows.
            alpha: One less the confidence of the limits.
            unseen: As for `predict`.
            invalid: As for `predict`.
            offset: The rows' offsets, after `fit_arrays`.

        Returns:
            `probability`, `lower` and `upper`, which are NaN where a predictor is missing.

        Raises:
            DataError: If a row cannot be scored, or `data` is a Dask or Spark frame.

        Example:
            >>> fit.predict_interval({"age": [30, 60]})  # doctest: +SKIP
        """
        tolerance = checked("probability", unseen, invalid)
        return analysis.rowwise.intervals(
            self._record, self._open(data, self._settings, offset), data, alpha, tolerance
        )

    def influence(self, data: Any, *, where: Where = None, unseen: Unseen = "error") -> pd.DataFrame:
        """How badly each row is fitted, and how much it sways the fit.

        Args:
            data: The rows, with their outcomes.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            `pearson` and `deviance` residuals, `leverage` and `cooks_distance`, which are NaN in unused rows.

        Raises:
            DataError: If `data` is a Dask or Spark frame, or it is unclear which rows are meant.

        Example:
            >>> fit.influence(customers).nlargest(5, "cooks_distance")  # doctest: +SKIP
        """
        selection = analysis.selection.Selection(where, unseen)
        return analysis.rowwise.influence(self._record, data, self._settings, selection)
