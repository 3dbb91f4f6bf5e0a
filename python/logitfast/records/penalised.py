"""What penalised fits consist of. A single fit is a path with one penalty."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..errors import DataError
from ..formula.encoding import Encoding
from ..prepare.response import Outcomes
from ..sources.source import Rows
from .record import BaseRecord, Method

TOTALS = (
    *("rows", "observations", "mean_weight", "successes", "failures", "levels"),
    *("binomial", "saturated", "binary_columns"),
)
"""The statistics of the rows, which every penalty shares."""

_EVALUATION_BYTES = 1 << 24
"""Room for the ranks that come with a log-likelihood. Less room only takes more passes."""
_SAME_SUM = 1e-9
"""Sums of the same rows in another order differ by less than this, relative to their size."""


class Solutions(NamedTuple):
    """The coefficients that are not zero, in compressed rows with a row for each penalty."""

    penalties: np.ndarray
    log_likelihoods: np.ndarray
    starts: np.ndarray
    positions: np.ndarray
    values: np.ndarray
    totals: Mapping[str, Any]

    @classmethod
    def of(cls, path: _core.Path) -> Solutions:
        found = path.statistics()
        starts, positions, values = path.coefficients()
        totals = {name: found[name] for name in TOTALS}
        return cls(path.penalties(), np.array(found["loglik"]), starts, positions, values, totals)

    def nonzero(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions and the values at one penalty."""
        entries = slice(self.starts[index], self.starts[index + 1])
        return self.positions[entries], self.values[entries]

    def dense(self, index: int, size: int) -> np.ndarray:
        positions, values = self.nonzero(index)
        coefficients = np.zeros(size)
        coefficients[positions] = values
        return coefficients

    def only(self, index: int) -> Solutions:
        positions, values = map(np.copy, self.nonzero(index))
        starts = np.array([0, len(values)])
        return Solutions(self.penalties[[index]], self.log_likelihoods[[index]], starts, positions, values, self.totals)

    @property
    def deviances(self) -> np.ndarray:
        """With sampling weights scaled to a mean of one."""
        totals = self.totals
        return np.asarray(np.maximum(2 * (totals["saturated"] - self.log_likelihoods) / totals["mean_weight"], 0))


class Validation(NamedTuple):
    """The mean deviance of held-out rows at each penalty, with its standard error."""

    deviance: np.ndarray
    std_err: np.ndarray
    folds: int
    seed: int | None
    """None if the folds were given."""


class Separation(NamedTuple):
    """The columns without a penalty whose coefficients have no finite optimum."""

    columns: Sequence[int] = ()
    is_undecided: bool = False
    """Whether there may be such columns, though none is listed."""


@dataclass(frozen=True, eq=False)
class PathRecord:
    encoding: Encoding
    outcomes: Outcomes
    link: str
    l1_ratio: float
    standardize: bool
    n_missing: int
    missing: Mapping[str, int]
    solutions: Solutions
    validation: Validation | None = None
    trace: Sequence[Mapping[str, Any]] = ()
    separation: Separation = field(default_factory=Separation)

    def __len__(self) -> int:
        return len(self.solutions.penalties)

    def at(self, index: int) -> PenalisedRecord:
        """The fit at one penalty, which keeps nothing of the others."""
        return PenalisedRecord(replace(self, solutions=self.solutions.only(index), validation=None))

    @property
    def size(self) -> int:
        """The number of coefficients at each penalty."""
        return len(self.encoding.coefficients)

    @property
    def intercepts(self) -> range:
        """The position of the intercept, if there is one: in a multinomial model, of each outcome's."""
        return range(0) if self.encoding.spec.terms[0] else range(0, self.size, len(self.encoding.names))

    def selected(self, index: int) -> np.ndarray:
        """The positions of the coefficients that are not zero at one penalty, but for the intercept."""
        positions, _ = self.solutions.nonzero(index)
        return np.asarray(positions[~np.isin(positions, self.intercepts)])

    @cached_property
    def counts(self) -> np.ndarray:
        """How many are `selected` at each penalty."""
        return np.array([len(self.selected(index)) for index in range(len(self))])

    def validated(self) -> Validation:
        if self.validation is None:
            raise DataError("this path was not cross-validated; fit it with folds=10, or choose a fit as path[i]")
        return self.validation

    def by_penalty(self) -> dict[str, np.ndarray]:
        """The columns of the table of cross-validation, or its first two if there was none."""
        columns = {"penalty": self.solutions.penalties, "nonzero": self.counts}
        if self.validation is None:
            return columns
        return {**columns, "deviance": self.validation.deviance, "std_err": self.validation.std_err}

    @property
    def best(self) -> int:
        """The largest penalty with the least deviance."""
        return self._largest_within(self.validated().deviance.min())

    @property
    def one_se(self) -> int:
        """The largest penalty whose deviance is within a standard error of the least (Breiman et al., 1984)."""
        validation = self.validated()
        return self._largest_within(validation.deviance[self.best] + validation.std_err[self.best])

    def _largest_within(self, deviance: float) -> int:
        candidates = np.flatnonzero(~(self.validated().deviance > deviance))
        return int(candidates[self.solutions.penalties[candidates].argmax()])


class PenalisedRecord(BaseRecord):
    def __init__(self, path: PathRecord) -> None:
        """The `path` has one penalty."""
        self.path = path
        self.encoding = path.encoding
        self.spec = path.encoding.spec
        self.outcomes = path.outcomes
        self.method = Method(path.link, firth=False, cov_type="none")
        self.n_missing = path.n_missing
        self.missing = path.missing
        self.penalty = float(path.solutions.penalties[0])
        self.params = path.solutions.dense(0, path.size)

    @cached_property
    def statistics(self) -> Mapping[str, Any]:
        solutions = self.path.solutions
        return {**solutions.totals, "log_likelihood": float(solutions.log_likelihoods[0])}

    @property
    def deviance(self) -> float:
        return float(self.path.solutions.deviances[0])

    def scored(self, outcome: Mapping[str, Any]) -> _core.Scored:
        if not outcome:
            return self._predictor
        return self._scored(outcome)

    @cached_property
    def _predictor(self) -> _core.Scored:
        """Kept, since a design with millions of levels takes longer to build than most rows take to score."""
        return self._scored({})

    def _scored(self, outcome: Mapping[str, Any]) -> _core.Scored:
        coefficients = self.params
        if self.encoding.response is not None:
            first, *others = coefficients.reshape(len(self.response.labels), -1)
            coefficients = (others - first).ravel()  # the core's linear predictors are against the first outcome
        return _core.Scored.penalised(self.encoding.problem(outcome, self.method.link), coefficients)

    def scored_levels(self) -> _core.Levels:
        return _core.Levels.penalised(self.encoding.problem({}, self.method.link), self.params)

    def averages(self, rows: Rows, outcome: Mapping[str, Any], query: Mapping[str, Any], budget: int) -> _core.Averages:
        return _core.Averages.of_scored(self.scored(outcome), rows, query, budget)

    def was_fitted_on(self, rows: Rows, outcome: Mapping[str, Any]) -> bool:
        """They are if they have the fit's number of rows, and its log-likelihood."""
        lenient = {**outcome, "drop_unseen": True}
        if rows.run(_core.Request.scan([])).scanned()["rows"] != self.statistics["rows"]:
            return False
        if self.encoding.response is None:
            scores = self.scored(lenient).evaluate(rows, _EVALUATION_BYTES)
        else:
            scores = self.scored_levels().evaluate(rows, lenient)
        log_likelihood = -scores["log_loss"] * self.counts.sum() * self.statistics["mean_weight"]
        return math.isclose(log_likelihood, self.statistics["log_likelihood"], rel_tol=_SAME_SUM)
