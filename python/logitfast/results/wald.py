"""The part of a result that needs standard errors."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

from .. import analysis
from ..analysis import tables
from ..errors import DataError, listing
from ..records.record import Record
from .base import Fitted

if TYPE_CHECKING:
    import pandas as pd

LimitMethod = Literal["wald", "profile"]


class WaldInference(Fitted[Record]):
    """Tests and limits from the covariance of the coefficients."""

    __slots__ = ()

    @property
    def cov_type(self) -> str:
        """The kind of standard errors: "nonrobust", "HC0" to "HC3", or "cluster"."""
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
        """Wald limits of the coefficients.

        Args:
            alpha: One less the confidence of the limits.

        Returns:
            `lower` and `upper`.

        Raises:
            DataError: If `alpha` is not above 0 and at most 0.5.

        Example:
            >>> fit.conf_int(0.01)  # doctest: +SKIP
        """
        return self.coef_table(alpha)[["lower", "upper"]]

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients, of the kind that `cov_type` names.

        Returns:
            A row and a column for each coefficient, which are NaN for one that is aliased or separated.

        Raises:
            TooLargeError: If there is no room for the matrix.

        Example:
            >>> fit.cov_params().loc["age", "smoke"]  # doctest: +SKIP
        """
        index = self._index()
        return tables.frame(tables.covariance(self._record, True, self._settings.thread_count()), index, index.view())

    def coef_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficients with their Wald tests and limits.

        Args:
            alpha: One less the confidence of the limits.

        Returns:
            `coef`, `std_err`, `z`, `wald`, `p_value`, `lower` and `upper`.

        Raises:
            DataError: If `alpha` is not above 0 and at most 0.5.

        Example:
            >>> fit.coef_table()  # doctest: +SKIP
        """
        record = self._record
        return tables.frame(tables.wald_columns(record.params, record.bse, alpha, record.df_reference), self._index())

    def odds_ratios(
        self,
        alpha: float = 0.05,
        per: Mapping[str, float] | None = None,
        *,
        method: LimitMethod = "wald",
        data: Any = None,
    ) -> pd.DataFrame:
        """Odds ratios with their limits and p-values.

        Args:
            alpha: One less the confidence of the limits.
            per: The change in a number that its ratio is for, such as `{"age": 10}`.
            method: "profile" gives profile-likelihood limits and likelihood-ratio p-values, which are the more reliable
                with few events, with separation and under Firth's penalty. It fits again for each coefficient.
            data: The rows of this fit, in any order, for "profile".

        Returns:
            `odds_ratio`, `std_err`, `lower`, `upper`, `percent_change` and `p_value` of each coefficient.

        Raises:
            DataError: If the link is not the logit; or for "profile" if `data` is absent or holds other rows, or the
                fit has clusters or sampling weights.

        Example:
            >>> fit.odds_ratios(method="profile", data=births)  # doctest: +SKIP
        """
        if method not in get_args(LimitMethod):
            raise DataError(f"method must be one of {listing(get_args(LimitMethod))}, not {method!r}")
        if method == "wald":
            if data is not None:
                raise DataError('Wald limits need no data=; for profile limits, add method="profile"')
            return tables.odds_ratios(self._record, alpha, per)
        if data is None:
            raise DataError('method="profile" fits the model again, so it needs the rows of the fit as data=')
        return analysis.profile.odds_ratios(self._record, data, self._settings, alpha, per)

    def contrast(self, weights: Mapping[str, float], alpha: float = 0.05) -> pd.Series:
        """A weighted sum of coefficients.

        Args:
            weights: The weight of each coefficient, by its name.
            alpha: One less the confidence of the limits.

        Returns:
            The sum, with its test, limits and odds ratio.

        Raises:
            DataError: If a name is unknown.

        Example:
            >>> fit.contrast({"g[T.b]": 1, "g[T.c]": -1})  # doctest: +SKIP
        """
        return tables.contrast(self._record, weights, alpha)

    def wald_tests(self) -> pd.DataFrame:
        """A type II Wald test of each term.

        Returns:
            `chi2`, `df` and `p_value` of each term.

        Example:
            >>> fit.wald_tests()  # doctest: +SKIP
        """
        return analysis.hypotheses.wald_tests(self._record, self._settings)

    def wald_test(self, terms: str | Sequence[Hashable]) -> pd.Series:
        """One Wald test that all of some coefficients are zero.

        Args:
            terms: Names of terms, each of which stands for its own coefficients, or of coefficients. To test a variable
                in every role, list its interactions too.

        Returns:
            `chi2`, `df` and `p_value`. `df` counts only what the rows can estimate. An infinite coefficient makes
            `chi2` NaN. Under `cluster` the p-value is from F = chi2 / df.

        Raises:
            DataError: If a name is unknown, or there are too few clusters for so many coefficients.

        Example:
            >>> fit.wald_test(["smoke", "race", "smoke:race"])  # doctest: +SKIP
        """
        return analysis.hypotheses.wald_test(self._record, self._settings, terms)
