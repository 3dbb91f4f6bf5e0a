"""What a fit consists of, and the figures that follow from it by arithmetic."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from .. import _core
from ..errors import DataError, listing, out_of_memory
from ..formula.coefficients import Coefficients, ResponseLevels
from ..formula.encoding import Encoding
from ..formula.spec import Spec
from ..prepare.response import Outcomes
from ..sources.source import Rows

Link = Literal["logit", "probit", "cloglog"]


class Method(NamedTuple):
    link: str
    firth: bool
    cov_type: str
    """ "nonrobust", "HC0" to "HC3", or "cluster"."""


class SetCounts(NamedTuple):
    """The matched sets with both outcomes, those with one, and the rows of the latter."""

    used: int
    dropped: int
    dropped_rows: float


class BaseRecord(ABC):
    """What every fit that scores rows has, with or without a covariance.

    Log-likelihoods here have sampling weights scaled to a mean of one.
    """

    encoding: Encoding
    spec: Spec
    outcomes: Outcomes
    method: Method
    n_missing: int
    missing: Mapping[str, int]
    params: np.ndarray
    sets: SetCounts | None = None
    """Of a conditional fit."""

    @cached_property
    @abstractmethod
    def statistics(self) -> Mapping[str, Any]:
        """The totals of the rows and the log-likelihoods, under the core's names."""

    @cached_property
    def without_error(self) -> frozenset[int]:
        """The coefficients that lack a standard error where others have one."""
        return frozenset()

    @property
    def has_probability_errors(self) -> bool:
        """Whether a probability has a standard error, which takes one for everything that it depends on."""
        return not self.without_error

    @property
    @abstractmethod
    def deviance(self) -> float:
        """Of the rows that were fitted."""

    @abstractmethod
    def scored(self, outcome: Mapping[str, Any]) -> _core.Scored:
        """The linear predictor, for rows whose outcome is read in this way."""

    @abstractmethod
    def averages(self, rows: Rows, outcome: Mapping[str, Any], query: Mapping[str, Any], budget: int) -> _core.Averages:
        """Predictions averaged over the rows, under the query's scenarios."""

    @abstractmethod
    def was_fitted_on(self, rows: Rows, outcome: Mapping[str, Any]) -> bool:
        """Whether these are the rows of the fit."""

    @property
    def nobs(self) -> float:
        return whole(self.statistics["observations"])

    def scored_levels(self) -> _core.Levels:
        """The probability of each outcome. A kind of record that can be multinomial or ordinal provides it."""
        raise NotImplementedError

    @property
    def coefficients(self) -> Coefficients:
        return self.encoding.coefficients

    @property
    def response(self) -> ResponseLevels:
        """The outcomes of a multinomial or ordinal fit."""
        assert self.encoding.response is not None
        return self.encoding.response

    @property
    def counts(self) -> np.ndarray:
        """How often each level of the response occurs, or the failures and the successes."""
        statistics = self.statistics
        totals = statistics["levels"] if self.encoding.response else [statistics["failures"], statistics["successes"]]
        return np.asarray(np.array(totals) / statistics["mean_weight"])

    def scaled(self, *names: str) -> float:
        """The sum of some statistics that carry the sampling weights."""
        return float(sum(self.statistics[name] for name in names) / self.statistics["mean_weight"])

    @cached_property
    def binary_columns(self) -> frozenset[str] | None:
        """The predictors that held only 0 and 1. None for a model that was saved in format 1, which did not say."""
        places = self.statistics["binary_columns"]
        return None if places is None else frozenset(self.spec.predictors[k] for k in places)

    @property
    def design_based(self) -> str | None:
        """The option under which likelihood ratios do not hold, if one was given."""
        return next((role for role in ("cluster", "sampling_weights") if role in self.spec.roles), None)

    @property
    def df_reference(self) -> float:
        """The degrees of freedom of t, and F's second: G - 1 for G clusters, whose scores span so many directions.

        Without clusters it is infinite, which makes them the normal and the chi-square.
        """
        if self.method.cov_type != "cluster":
            return math.inf
        return float(self.statistics["clusters"] - 1)

    def critical(self, alpha: float) -> float:
        """The standard errors between an estimate and its Wald limits."""
        return critical(alpha, self.df_reference)

    def prediction_critical(self, alpha: float) -> float:
        """The same for predictions, which have no limits if some coefficient has no error."""
        z = self.critical(alpha)
        return z if self.has_probability_errors else math.nan


class Record(BaseRecord):
    """A fit with a covariance."""

    def __init__(
        self,
        encoding: Encoding,
        estimate: _core.Estimate,
        outcomes: Outcomes,
        method: Method,
        n_missing: int,
        missing: Mapping[str, int],
    ) -> None:
        self.encoding = encoding
        self.estimate = estimate
        self.outcomes = outcomes
        self.method = method
        self.spec = encoding.spec
        self.n_missing = n_missing
        self.missing = missing
        self.params, self.bse = estimate.coefficients()
        self.aliased, self.separated = estimate.faults()
        self.causes: Sequence[str] = ()
        """Of separation among several outcomes, such as "'bus' never occurs where plan = pro"."""

    @cached_property
    def statistics(self) -> Mapping[str, Any]:
        return self.estimate.statistics()

    @property
    def deviance(self) -> float:
        return self.estimate.deviance()

    def scored(self, outcome: Mapping[str, Any]) -> _core.Scored:
        return self.estimate.scored(outcome)

    def scored_levels(self) -> _core.Levels:
        return _core.Levels(self.estimate)

    def averages(self, rows: Rows, outcome: Mapping[str, Any], query: Mapping[str, Any], budget: int) -> _core.Averages:
        return _core.Averages(self.completed, rows, outcome, query, budget)

    def was_fitted_on(self, rows: Rows, outcome: Mapping[str, Any]) -> bool:
        """The core checks that before it refits, here for no hypothesis."""
        return self.estimate.maxima_without(rows, outcome, []) is not None

    @property
    def completed(self) -> _core.Estimate:
        """The estimate, with room found for its whole covariance."""
        try:
            self.estimate.complete()
        except _core.Fault as fault:
            raise out_of_memory(fault.args[0]["bytes"]) from None
        return self.estimate

    @property
    def z(self) -> np.ndarray:
        return z_scores(self.params, self.bse)

    @property
    def df_model(self) -> int:
        # A level that a group lacks has no intercept or threshold of its own.
        constants = np.count_nonzero(self.counts) - 1 if self.statistics["has_constant"] else 0
        return int(self.statistics["rank"] - constants)

    @property
    def df_resid(self) -> float:
        return whole(self.nobs - self.statistics["rank"])

    @property
    def null_deviance(self) -> float:
        return max(2 * (self.scaled("saturated") - self.scaled("null_log_likelihood")), 0.0)

    def criterion(self, penalty: float) -> float:
        """AIC or BIC, which need a maximised, true likelihood."""
        if self.method.firth or "sampling_weights" in self.spec.roles:
            return math.nan
        return float(penalty * self.statistics["rank"] - 2 * self.scaled("log_likelihood", "binomial"))

    def require_profile(self, what: str) -> None:
        """Refuse a method that needs the profile likelihood, if this fit has none."""
        self.require_likelihood(what)

    def maximum(self, rows: Rows, outcome: Mapping[str, Any], terms: Iterable[int], budget: int) -> tuple[float, int]:
        """The largest log-likelihood of the model with only these terms, and its rank."""
        return self.encoding.problem(outcome, self.method.link, terms).maximum(rows)

    def require_likelihood(self, what: str) -> None:
        if self.design_based:
            raise DataError(
                f"{what} rests on likelihood ratios, which do not hold under {self.design_based}=; "
                "use wald_tests(), contrast() or conf_int()"
            )

    def joint_p_value(self, chi2: float, df: float) -> float:
        """Of a Wald or likelihood-ratio statistic. Under clusters, chi2 / df is referred to F."""
        return _core.joint_tail(chi2, df, self.df_reference)

    @cached_property
    def without_error(self) -> frozenset[int]:
        """The finite coefficients whose clustered variance is zero by construction, such as the clusters' dummies."""
        return frozenset(np.flatnonzero(np.isfinite(self.params) & np.isnan(self.bse)).tolist())

    @property
    def omnibus(self) -> float:
        statistics = self.statistics
        if self.design_based:
            is_testable = self.df_model <= self.df_reference and not self.without_error
            return float(statistics["wald"]) if is_testable else math.nan
        full, null = ("penalised", "penalised_null") if self.method.firth else ("log_likelihood", "null_log_likelihood")
        return max(2 * (self.scaled(full) - self.scaled(null)), 0.0) if self.df_model else 0.0

    def pseudo_r2(self) -> dict[str, float]:
        full = self.scaled("log_likelihood")
        null = self.scaled("null_log_likelihood")
        trials = float(self.counts.sum())
        cox_snell = -math.expm1(2 * (null - full) / trials)
        if null == 0:
            return dict.fromkeys(("mcfadden", "cox_snell", "nagelkerke"), math.nan)
        return {
            "mcfadden": 1 - full / null,
            "cox_snell": cox_snell,
            "nagelkerke": cox_snell / -math.expm1(2 * null / trials),
        }


def check_link(link: str) -> None:
    if link not in get_args(Link):
        raise DataError(f"link must be one of {listing(get_args(Link))}, not {link!r}")


def whole(x: float) -> float:
    """An int where that loses nothing."""
    return int(x) if float(x).is_integer() else x


def is_finite(x: Any) -> bool:
    """Whether an argument is a finite number."""
    return isinstance(x, numbers.Real) and math.isfinite(x)


def z_scores(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(values / errors)


def critical(alpha: float, df: float = math.inf) -> float:
    """The two-sided critical value of t on `df` degrees of freedom, or of the normal."""
    if not (is_finite(alpha) and 0 < alpha < 1):
        raise DataError(f"alpha must lie between 0 and 1, such as 0.05 for 95% limits, not {alpha!r}")
    if alpha > 0.5:  # nobody wants limits that miss more often than not, so this is a confidence level
        raise DataError(
            f"alpha={alpha:g} would give {100 * (1 - alpha):g}% limits; for {100 * alpha:g}% limits, "
            f"write alpha={1 - alpha:g}"
        )
    return _core.student_critical(alpha, df)
