"""The result of a fit with absorbed effects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from ..records.absorbed import AbsorbedRecord
from ..records.record import Record
from ..sources.source import Settings
from .absent import ExplainsAbsence
from .estimated import MaximumLikelihood
from .margins import Margins
from .scoring import Probabilities

if TYPE_CHECKING:
    import pandas as pd

    from ..export.model_file import Document, Fields
    from ..render.page import Summary


class AbsorbedFit(MaximumLikelihood, Margins[Record], Probabilities[Record], ExplainsAbsence):
    """A fit of a formula with effects after `|`. Its coefficients and tests are those of the terms before the bar.

    Example:
        >>> rows = {"y": [0, 1, 0, 1, 1, 0] * 2, "x": [1, 2, 3, 4, 5, 6, 1, 5, 2, 4, 6, 3], "firm": [*"aaaaaabbbbbb"]}
        >>> list(lf.fit("y ~ x | firm", rows).params.index)
        ['x']
    """

    __slots__ = ()

    _KIND = "absorbed"
    _record: AbsorbedRecord

    def _fields(self) -> Fields:
        from ..export.absorbed_file import absorbed_fields

        return absorbed_fields(self._record)

    @classmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        from ..export.absorbed_file import read_absorbed

        return cls(read_absorbed(document.fields, settings.thread_count()), settings)

    def _why_absent(self, name: str) -> str:
        return (
            f"a fit with absorbed effects has no {name}: that needs the covariance of the effects, which is never "
            "formed. Use summary(), evaluate() or adjusted(), or write an effect with few levels before the | as C(...)"
        )

    def _for_averages(self, data: Any) -> Record:
        from ..analysis.absorbed import with_errors

        return with_errors(self._record, data, self._settings)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The slopes, each effect's levels, and what was dropped, as text that a notebook shows as HTML.

        Args:
            alpha: One less the confidence of the limits.

        Returns:
            The text.

        Raises:
            DataError: If `alpha` is not above 0 and at most 0.5.

        Example:
            >>> print(fit.summary())  # doctest: +SKIP
        """
        from ..render.absorbed import summarise

        return summarise(self._record, alpha)

    def effects(self) -> dict[str, pd.Series]:
        """The value of each level of each effect, on the scale of the link.

        The first effect holds the constant. Each later one is zero at its first level, in every part of the data that
        shares no level with the rest. Only differences within such a part have a meaning. An effect that another
        contains, as `region:year` does `year`, is zero throughout.

        Returns:
            A Series for each effect, by its name. A level with one outcome is infinite, and one whose rows were all
            dropped for another reason is NaN.

        Example:
            >>> fit.effects()["firm"].nlargest(5)  # doctest: +SKIP
        """
        from ..analysis.absorbed import effect_values

        return effect_values(self._record)

    @property
    def n_rows_dropped(self) -> int:
        """The rows that are predicted perfectly. They say nothing about the slopes, and `nobs` leaves them out."""
        return int(self._record.statistics["separated_rows"])

    @property
    def bias_correction(self) -> bool:
        """Whether the slopes were corrected for the bias that short groups cause."""
        return self._record.bias_correction
