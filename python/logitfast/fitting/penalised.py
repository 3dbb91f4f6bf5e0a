"""Ridge, lasso and elastic net at one penalty, and the steps that paths and groups share with it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from .. import _core
from ..callers import user_stacklevel
from ..errors import DataWarning, SeparationWarning, TooLargeError
from ..formula.penalised import free_positions
from ..prepare.learning import Learnt, missing_by_column
from ..records.notes import free_separation, short_factors
from ..records.penalised import PathRecord, Separation, Solutions
from ..results.penalised import penalised_fit
from .job import Job

_COEFFICIENT_BYTES = 64
"""The least that a coefficient takes: its value, score, scale, curvature and step, and the copies in a pass."""


def fit(job: Job) -> Any:
    record = solve(job, _solve).at(0)
    for message in short_factors(record):
        warnings.warn(message, DataWarning, stacklevel=user_stacklevel())
    return penalised_fit(record, job.source.settings, job.source.files)


def solve(job: Job, solver: Callable[[Job, Learnt], PathRecord]) -> PathRecord:
    """Run the `solver`, and warn of free coefficients that have no finite optimum."""
    path = job.solve(solver)
    for message in free_separation(path):
        warnings.warn(message, SeparationWarning, stacklevel=user_stacklevel())
    return path


def _solve(job: Job, learnt: Learnt) -> PathRecord:
    path = learnt.problem.fit_path(learnt.rows, solver_options(job, learnt, [job.options["penalty"]]))
    return traced_record(job, learnt, path)


def solver_options(job: Job, learnt: Learnt, penalties: Iterable[Any] | None) -> dict[str, Any]:
    limit = job.source.settings.limit()
    size = len(learnt.encoding.coefficients)
    if _COEFFICIENT_BYTES * size > limit:
        raise TooLargeError(
            f"{size:,} coefficients need {_COEFFICIENT_BYTES * size / 1e6:,.0f} MB or more, which exceeds the "
            f"memory_limit of {limit / 1e6:,.0f} MB; raise it, or use fewer columns or levels"
        )
    return {
        "penalties": penalties,
        "l1_ratio": job.options["l1_ratio"],
        "standardize": job.options["standardize"],
        "unpenalized": free_positions(learnt.encoding),
        "budget": limit,
    }


def traced_record(job: Job, learnt: Learnt, path: _core.Path) -> PathRecord:
    """The record with what only the call that fitted it knows."""
    record = record_of(job, learnt, Solutions.of(path))
    return replace(record, trace=path.trace(), separation=Separation(**path.separation()))


def record_of(job: Job, learnt: Learnt, solutions: Solutions) -> PathRecord:
    n_missing = learnt.dropped["missing"]
    return PathRecord(
        learnt.encoding,
        learnt.outcomes,
        job.method.link,
        job.options["l1_ratio"],
        job.options["standardize"],
        n_missing,
        missing_by_column(job.layout, learnt.dropped) if n_missing else {},
        solutions,
    )
