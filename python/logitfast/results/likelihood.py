"""The part of a result that needs a maximised likelihood."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .. import analysis
from ..analysis import tables
from ..records.record import Record
from .base import Fitted

if TYPE_CHECKING:
    import pandas as pd


class Likelihood(Fitted[Record]):
    """The log-likelihood, and the figures and tests that follow from it."""

    __slots__ = ()

    @property
    def llf(self) -> float:
        """The log-likelihood, with the binomial coefficients and without any penalty."""
        return self._record.scaled("log_likelihood", "binomial")

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model with no terms."""
        return self._record.scaled("null_log_likelihood", "binomial")

    @property
    def llr(self) -> float:
        """The omnibus chi-square: a likelihood ratio, or a Wald test under `cluster` or `sampling_weights`."""
        return self._record.omnibus

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`."""
        return self._record.joint_p_value(self.llr, self.df_model)

    @property
    def deviance(self) -> float:
        """Twice the distance of the log-likelihood from that of a perfect fit."""
        return self._record.estimate.deviance()

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with no terms."""
        return self._record.null_deviance

    @property
    def aic(self) -> float:
        """Akaike's criterion: -2 `llf`, plus 2 for each parameter."""
        return self._record.criterion(2)

    @property
    def bic(self) -> float:
        """The Bayesian criterion: -2 `llf`, plus log(`nobs`) for each parameter."""
        return self._record.criterion(math.log(self.nobs))

    @property
    def df_model(self) -> int:
        """The coefficients estimated, beyond those of the model with no terms."""
        return self._record.df_model

    @property
    def df_resid(self) -> float:
        """The degrees of freedom of `deviance`."""
        return self._record.df_resid

    @property
    def pseudo_r2(self) -> pd.Series:
        """`mcfadden`, `cox_snell` and `nagelkerke`."""
        return tables.series(self._record.pseudo_r2())

    def deviance_table(self) -> pd.DataFrame:
        """The analysis of deviance.

        Returns:
            The `Model`, `Residual` and `Total` deviance, with `df` and `p_value`.

        Example:
            >>> fit.deviance_table()  # doctest: +SKIP
        """
        return tables.deviance_table(self._record)

    def lr_test(self, smaller: Likelihood) -> pd.Series:
        """The likelihood-ratio test against a nested fit.

        Args:
            smaller: A fit of the same rows with fewer terms.

        Returns:
            `chi2`, `df` and `p_value`.

        Raises:
            DataError: If the fits are not nested or not of the same rows, or have clusters or sampling weights.

        Example:
            >>> fit.lr_test(lf.fit("low ~ age", births))  # doctest: +SKIP
        """
        return analysis.nesting.lr_test(self._record, getattr(smaller, "_record", None))
