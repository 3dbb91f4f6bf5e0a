"""The part of a result that needs standard errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from .. import analysis
from ..analysis import tables
from ..records.record import Record
from .base import Fitted

if TYPE_CHECKING:
    import pandas as pd


class WaldInference(Fitted[Record]):
    """Tests and limits from the covariance of the coefficients."""

    __slots__ = ()

    @property
    def cov_type(self) -> str:
        """ "nonrobust", "HC0" to "HC3", or "cluster"."""
        return self._record.method.cov_type

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._by_term(self._record.bse)

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        return self._by_term(self._record.z)

    @property
    def wald(self) -> pd.Series:
        """The squares of `tvalues`."""
        return self._by_term(self._record.z**2)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, from the normal distribution, or from t on G - 1 degrees of freedom with G clusters."""
        return self._by_term(tables.p_values(self._record.z, self._record.df_reference))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald limits, `lower` and `upper`."""
        return self.coef_table(alpha)[["lower", "upper"]]

    def cov_params(self) -> pd.DataFrame:
        index = self._index()
        return tables.frame(tables.covariance(self._record, True, self._settings.thread_count()), index, index.view())

    def coef_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """`coef`, `std_err`, `z`, `wald`, `p_value`, `lower` and `upper`."""
        record = self._record
        return tables.frame(tables.wald_columns(record.params, record.bse, alpha, record.df_reference), self._index())

    def odds_ratios(self, alpha: float = 0.05, per: Mapping[str, float] | None = None) -> pd.DataFrame:
        """Odds ratios with their limits; `per={"age": 10}` gives the ratio for a change of that size."""
        return tables.odds_ratios(self._record, alpha, per)

    def contrast(self, weights: Mapping[str, float], alpha: float = 0.05) -> pd.Series:
        """A weighted sum of coefficients, such as `{"g[T.b]": 1, "g[T.c]": -1}`, with its test and odds ratio."""
        return tables.contrast(self._record, weights, alpha)

    def wald_tests(self) -> pd.DataFrame:
        """A type II Wald test of each term: `chi2`, `df` and `p_value`."""
        return analysis.hypotheses.wald_tests(self._record, self._settings)
