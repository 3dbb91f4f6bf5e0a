"""What the binary, multinomial, ordinal and conditional models share: all that follows from an estimate of the core."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from .. import analysis
from ..analysis import tables
from ..records.record import Record
from ..sources.source import Settings
from .likelihood import Likelihood
from .margins import Margins
from .storable import Storable
from .wald import WaldInference

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.selection import Unseen, Where
    from ..export.model_file import Document, Fields
    from ..render.page import Summary
    from ..render.report import Report


class MaximumLikelihood(WaldInference, Likelihood, Storable):
    """A fit by maximum likelihood, with a covariance of all its coefficients."""

    __slots__ = ()

    def _fields(self) -> Fields:
        from ..export.format2 import encoding_fields, record_fields

        return {**encoding_fields(self._record.encoding), **record_fields(self._record)}

    @classmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        from ..export import format1, format2

        if document.version == 1:
            return cls(format1.read_record(document.fields), settings)
        encoding = format2.read_encoding(document.fields)
        return cls(format2.read_record(document.fields, encoding, settings.thread_count()), settings)

    @property
    def n_iter(self) -> int:
        """The steps taken on all the rows."""
        return int(self._record.statistics["iterations"])

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each pass over rows: `kind`, `rows`, `seconds` and the Newton `decrement`. It is not saved."""
        return tables.frame(self._record.estimate.trace(), names=["kind", "rows", "seconds", "decrement"])

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit in words and tables.

        Args:
            alpha: One less the confidence of the limits.

        Returns:
            Text, which a notebook shows as HTML.

        Raises:
            DataError: If `alpha` is not above 0 and at most 0.5.

        Example:
            >>> print(fit.summary())  # doctest: +SKIP
        """
        from ..render.summary import summarise

        return summarise(self._record, alpha)

    def lr_tests(self, data: Any) -> pd.DataFrame:
        """A type II likelihood-ratio test of each term. It fits again for each.

        Args:
            data: The rows of this fit, in any order.

        Returns:
            `chi2`, `df` and `p_value` of each term.

        Raises:
            DataError: If `data` holds other rows, or the fit has clusters or sampling weights.

        Example:
            >>> fit.lr_tests(births)  # doctest: +SKIP
        """
        return analysis.hypotheses.lr_tests(self._record, data, self._settings)

    def profile_conf_int(
        self, data: Any, alpha: float = 0.05, terms: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Profile-likelihood limits, which are more reliable than Wald's with few events.

        Args:
            data: The rows of this fit, in any order.
            alpha: One less the confidence of the limits.
            terms: Those whose limits are wanted. By default all.

        Returns:
            `lower` and `upper` of each coefficient.

        Raises:
            DataError: If `data` holds other rows, or the fit has clusters or sampling weights.

        Example:
            >>> fit.profile_conf_int(births, terms="smoke")  # doctest: +SKIP
        """
        return analysis.hypotheses.profile_limits(self._record, data, self._settings, alpha, terms)


class Estimated(MaximumLikelihood, Margins[Record]):
    """Such a fit that gives each row's probabilities."""

    __slots__ = ()

    def report(
        self,
        data: Any,
        path: str | os.PathLike[str] | None = None,
        alpha: float = 0.05,
        *,
        where: Where = None,
        unseen: Unseen = "error",
    ) -> Report | None:
        """One self-contained HTML page of tables and plots. It needs matplotlib.

        Args:
            data: The rows, with their outcomes.
            path: The file to write.
            alpha: One less the confidence of the limits.
            where: An expression that selects rows, or True for all. By default the fit's rows, if `data` holds them.
            unseen: "drop" leaves out rows with a level that the fit never saw.

        Returns:
            Nothing, if there is a `path`. Otherwise the report, which a notebook shows inline and which has `save`.

        Raises:
            DataError: If `path` is an input file, or it is unclear which rows are meant.

        Example:
            >>> fit.report(customers, "churn.html")  # doctest: +SKIP
        """
        from ..export.output import check_output
        from ..render.report import make_report

        selection = analysis.selection.Selection(where, unseen)
        if path is not None:
            check_output(path, self._files)
        report = make_report(self._record, data, self._settings, selection, self._files, alpha)
        if path is None:
            return report
        report.save(path)
        return None
