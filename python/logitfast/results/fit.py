"""The results object. It holds the estimates, and hands each analysis to the module that does it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core, analysis
from ..analysis import tables
from ..records.record import Record
from ..sources.source import Settings
from .model import Model

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.access import Opened
    from ..analysis.discrimination import Classification
    from ..render.summary import Summary


class Fit(Model):
    """A fitted model. It holds no rows: a method that needs them takes `data`, or `(X, y)` after `fit_arrays`."""

    __slots__ = ("_files", "_record")
    _files: Sequence[str]
    _record: Record

    def __init__(self, record: Record, settings: Settings, files: Sequence[str] = ()) -> None:
        object.__setattr__(self, "_record", record)
        object.__setattr__(self, "_settings", settings)
        object.__setattr__(self, "_files", files)

    def __reduce__(self) -> tuple[Any, ...]:
        from ..export.model_file import dumps

        return unpickle, (dumps(self._record), self._settings)

    def __str__(self) -> str:
        return str(self.summary())

    def __repr__(self) -> str:
        return f"<logitfast.Fit {self.formula[:200]!r}: {len(self._record.params)} coefficients, nobs={self.nobs}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        encoding = self._record.encoding
        source, layout = analysis.access.open_predictors(encoding.spec, encoding.types, data, settings, offset, keep)
        return analysis.access.Opened(source, layout, encoding.state, encoding.names)

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        scored = self._record.estimate.scored({})
        return lambda frame: scored.predict(frame, kind, lenient)

    def _by_term(self, values: np.ndarray) -> pd.Series:
        return tables.series(values, tables.term_index(self._record.encoding))

    @property
    def formula(self) -> str:
        return self._record.spec.formula

    @property
    def link(self) -> str:
        return self._record.method.link

    @property
    def cov_type(self) -> str:
        """ "nonrobust", "HC0" to "HC3", or "cluster"."""
        return self._record.method.cov_type

    @property
    def event(self) -> Any:
        """The label of the response that is modelled."""
        return self._record.outcomes.event

    @property
    def params(self) -> pd.Series:
        """The coefficients: NaN if aliased, and infinite if separated."""
        return self._by_term(self._record.params)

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
        return self._by_term(_core.two_sided(self._record.z))

    @property
    def llf(self) -> float:
        """The log-likelihood, with the binomial coefficients and without any penalty."""
        return self._record.scaled("log_likelihood", "binomial")

    @property
    def llnull(self) -> float:
        return self._record.scaled("null_log_likelihood", "binomial")

    @property
    def llr(self) -> float:
        """The omnibus chi-square: a likelihood ratio, or a Wald test under `cluster` or `sampling_weights`."""
        return self._record.omnibus

    @property
    def llr_pvalue(self) -> float:
        return _core.chi_square(self.llr, self.df_model)

    @property
    def deviance(self) -> float:
        return self._record.estimate.deviance()

    @property
    def null_deviance(self) -> float:
        return self._record.null_deviance

    @property
    def aic(self) -> float:
        return self._record.criterion(2)

    @property
    def bic(self) -> float:
        return self._record.criterion(math.log(self.nobs))

    @property
    def nobs(self) -> float:
        """The rows used, each counted by its frequency weight."""
        return self._record.nobs

    @property
    def n_missing(self) -> int:
        """The rows dropped for a missing value."""
        return self._record.n_missing

    @property
    def missing(self) -> pd.Series:
        """The number of missing values in each column that has any."""
        return tables.series(dict(self._record.missing), dtype="int64")

    @property
    def df_model(self) -> int:
        return self._record.df_model

    @property
    def df_resid(self) -> float:
        return self._record.df_resid

    @property
    def n_iter(self) -> int:
        """The steps taken on all the rows."""
        return int(self._record.statistics["iterations"])

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each pass over rows: `kind`, `rows`, `seconds` and the Newton `decrement`."""
        return tables.frame(self._record.estimate.trace())

    @property
    def pseudo_r2(self) -> pd.Series:
        """`mcfadden`, `cox_snell` and `nagelkerke`."""
        return tables.series(self._record.pseudo_r2())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald limits, `lower` and `upper`."""
        return self.coef_table(alpha)[["lower", "upper"]]

    def cov_params(self) -> pd.DataFrame:
        index = tables.term_index(self._record.encoding)
        return tables.frame(tables.covariance(self._record, True, self._settings.thread_count()), index, index.view())

    def coef_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """`coef`, `std_err`, `z`, `wald`, `p_value`, `lower` and `upper`."""
        record = self._record
        return tables.frame(tables.wald_columns(record.params, record.bse, alpha), tables.term_index(record.encoding))

    def odds_ratios(self, alpha: float = 0.05, per: Mapping[str, float] | None = None) -> pd.DataFrame:
        """Odds ratios with their limits; `per={"age": 10}` gives the ratio for a change of that size."""
        return tables.odds_ratios(self._record, alpha, per)

    def deviance_table(self) -> pd.DataFrame:
        """The `Model`, `Residual` and `Total` deviance, with `df` and `p_value`."""
        return tables.deviance_table(self._record)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The fit in words and tables, as text that a notebook shows as HTML."""
        from ..render.summary import summarise

        return summarise(self._record, alpha)

    def contrast(self, weights: Mapping[str, float], alpha: float = 0.05) -> pd.Series:
        """A weighted sum of coefficients, such as `{"g[T.b]": 1, "g[T.c]": -1}`, with its test and odds ratio."""
        return tables.contrast(self._record, weights, alpha)

    def wald_tests(self) -> pd.DataFrame:
        """A type II Wald test of each term: `chi2`, `df` and `p_value`."""
        return analysis.hypotheses.wald_tests(self._record, self._settings)

    def lr_tests(self, data: Any) -> pd.DataFrame:
        """A type II likelihood-ratio test of each term. `data` must hold the rows of this fit."""
        return analysis.hypotheses.lr_tests(self._record, data, self._settings)

    def lr_test(self, smaller: Fit) -> pd.Series:
        """The likelihood-ratio test against a nested fit of the same rows: `chi2`, `df` and `p_value`."""
        return analysis.nesting.lr_test(self._record, getattr(smaller, "_record", None))

    def profile_conf_int(
        self, data: Any, alpha: float = 0.05, terms: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Profile-likelihood limits of all coefficients or of `terms`. `data` must hold the rows of this fit."""
        return analysis.hypotheses.profile_limits(self._record, data, self._settings, alpha, terms)

    def marginal_effects(self, data: Any, alpha: float = 0.05) -> pd.DataFrame:
        """The average change in probability per unit of each number, and from each baseline to each other level."""
        return analysis.effects.marginal_effects(self._record, data, self._settings, alpha)

    def vif(self) -> pd.Series:
        """The generalised variance inflation factor of each term."""
        return analysis.hypotheses.vif(self._record, self._settings)

    def predict_interval(
        self, data: Any, alpha: float = 0.05, unseen: str = "error", *, offset: Any = None
    ) -> pd.DataFrame:
        """Each row's `probability`, with `lower` and `upper` limits mapped back from the scale of the link."""
        return analysis.rowwise.intervals(self._record, self._open(data, self._settings, offset), data, alpha, unseen)

    def influence(self, data: Any) -> pd.DataFrame:
        """Each row's `pearson` and `deviance` residual, `leverage` and `cooks_distance`."""
        return analysis.rowwise.influence(self._record, data, self._settings)

    def classification(self, data: Any, cutoff: float = 0.5) -> Classification:
        """How often the outcome is guessed right, taking a probability of `cutoff` or more as the event."""
        return analysis.discrimination.classification(self._record, data, self._settings, cutoff)

    def auc(self, data: Any) -> float:
        """The exact area under the ROC curve."""
        return analysis.discrimination.auc(self._record, data, self._settings)

    def roc(self, data: Any) -> pd.DataFrame:
        """Up to 1,000 exact points of the ROC curve: `threshold`, `fpr` and `tpr`."""
        return analysis.discrimination.roc(self._record, data, self._settings)

    def calibration(self, data: Any, groups: int = 10) -> pd.DataFrame:
        """Predicted against observed proportions, in groups of about equal size by rising probability."""
        return analysis.discrimination.calibration(self._record, data, self._settings, groups)

    def hosmer_lemeshow(self, data: Any, groups: int = 10) -> pd.Series:
        """The Hosmer-Lemeshow test on the groups of `calibration`: `chi2`, `df` and `p_value`."""
        return analysis.discrimination.hosmer_lemeshow(self._record, data, self._settings, groups)

    def report(self, data: Any, path: str | os.PathLike[str], alpha: float = 0.05) -> None:
        """Write one self-contained HTML page of tables and plots. It needs matplotlib."""
        from ..render.report import write_report

        write_report(self._record, data, self._settings, path, self._files, alpha)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, for `logitfast.load`."""
        from ..export.model_file import save

        save(self._record, path, self._files)


def unpickle(content: bytes, settings: Settings) -> Fit:
    from ..export.model_file import loads

    return Fit(loads(content, "the pickle"), settings)
