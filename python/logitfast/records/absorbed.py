"""What a fit with absorbed effects consists of."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _core
from ..errors import DataError, NoInferenceError
from ..formula.encoding import Encoding
from ..formula.spec import term_name
from ..prepare.layout import Layout
from ..sources.source import Rows
from .record import Record

AddErrors = Callable[[_core.Averages], _core.Averages | None]
"""Gives the same averages with standard errors, if the rows of the fit are at hand."""


class EffectCounts(NamedTuple):
    """What became of one effect's levels."""

    name: str
    levels: int
    """Those that still have rows."""
    one_outcome: int
    """Those that were dropped for having only one outcome."""
    emptied: int
    """Those whose rows were all dropped for another reason."""
    rows_per_level: float


def effect_variables(encoding: Encoding) -> list[list[Any]]:
    """The variables of each effect, as the core reads them."""
    return [[encoding.lowering.factor(atom.source) for atom in effect] for effect in encoding.spec.effects]


class AbsorbedRecord(Record):
    """Its estimate has the slopes as coefficients, and adds the effects to every linear predictor."""

    absorbed: _core.Absorbed
    bias_correction: bool
    _add_errors: AddErrors | None = None

    @classmethod
    def around(cls, record: Record, absorbed: _core.Absorbed, bias_correction: bool) -> Self:
        """The record of the slopes, with their effects."""
        absorbed_record = cls(
            record.encoding, record.estimate, record.outcomes, record.method, record.n_missing, record.missing
        )
        absorbed_record.absorbed = absorbed
        absorbed_record.bias_correction = bias_correction
        return absorbed_record

    @cached_property
    def effect_counts(self) -> list[EffectCounts]:
        trials = self.scaled("successes", "failures")
        counts = []
        for place, effect in enumerate(self.spec.effects):
            values = self.absorbed.values(place)
            kept = int(np.isfinite(values).sum())
            one_outcome = int(np.isinf(values).sum())
            emptied = len(values) - kept - one_outcome
            counts.append(EffectCounts(term_name(effect), kept, one_outcome, emptied, trials / kept))
        return counts

    @property
    def df_model(self) -> int:
        """The slopes alone if the omnibus test is Wald's, since it then tests no effect."""
        return self.df_slopes if self.design_based else super().df_model

    @property
    def df_slopes(self) -> int:
        return int(np.isfinite(self.params).sum()) + len(self.separated)

    @property
    def has_probability_errors(self) -> bool:
        """The clusters cannot show the variance of an effect that is nested in them."""
        return super().has_probability_errors and not self.statistics["clustering"]["has_nested_effect"]

    def require_likelihood(self, what: str) -> None:
        super().require_likelihood(what)
        if self.bias_correction:
            raise DataError(
                f"{what} needs the maximum likelihood, which corrected slopes do not give; use wald_tests()"
            )

    def require_profile(self, what: str) -> None:
        raise NoInferenceError(f"{what} is not offered with absorbed effects; use conf_int(), or lr_tests(data)")

    def solver_options(self, layout: Layout, budget: int) -> dict[str, Any]:
        """The core's options for the same fit, on rows with this layout."""
        return absorbed_options(self.encoding, layout.covariance(self.method.cov_type), self.bias_correction, budget)

    def maximum(self, rows: Rows, outcome: Mapping[str, Any], terms: Iterable[int], budget: int) -> tuple[float, int]:
        problem = self.encoding.problem(outcome, self.method.link, terms)
        estimate, _ = _core.Absorbed.fit(problem, rows, absorbed_options(self.encoding, "nonrobust", False, budget))
        return _maximum(estimate)

    def fitted_maximum(self, rows: Rows, outcome: Mapping[str, Any], budget: int) -> tuple[float, int] | None:
        """`maximum` with every term. None unless these are the rows of the fit, each with the levels that it had."""
        options = absorbed_options(self.encoding, "nonrobust", False, budget)
        return _maximum(self.estimate) if _core.Absorbed.holds_rows(self.estimate, rows, outcome, options) else None

    def intervals(self, frame: _core.Frame, z: float) -> np.ndarray:
        """A row's own effects have no standard error, so its probability has no limits."""
        probabilities = self.scored({}).predict(frame, "probability", True)
        return np.stack([probabilities, *np.full((2, len(probabilities)), np.nan)])

    def with_errors(self, add_errors: AddErrors) -> Self:
        """A copy whose averages have standard errors."""
        copied = copy.copy(self)
        copied._add_errors = add_errors
        return copied

    def averages(self, rows: Rows, outcome: Mapping[str, Any], query: Mapping[str, Any], budget: int) -> _core.Averages:
        averages = _core.Averages(self.estimate, rows, outcome, query, budget)
        return (self._add_errors and self._add_errors(averages)) or averages


def _maximum(estimate: _core.Estimate) -> tuple[float, int]:
    """Counts the slopes alone, since the rank loses the levels whose rows a slope separates."""
    slopes, _ = estimate.coefficients()
    aliased, _ = estimate.faults()
    return estimate.statistics()["log_likelihood"], len(slopes) - len(aliased)


def absorbed_options(encoding: Encoding, covariance: Any, bias_correction: bool, budget: int) -> dict[str, Any]:
    effects = effect_variables(encoding)
    return {"effects": effects, "covariance": covariance, "bias_correction": bias_correction, "budget": budget}
