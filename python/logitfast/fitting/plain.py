"""The model of two outcomes, by maximum likelihood or with Firth's penalty."""

from __future__ import annotations

import warnings

from ..callers import user_stacklevel
from ..prepare.learning import Learnt, missing_by_column
from ..records.notes import warnings_of
from ..records.record import Record
from ..results.fit import Fit
from .job import Job


def fit(job: Job) -> Fit:
    record = job.solve(solve)
    warn(record)
    return Fit(record, job.source.settings, job.source.files)


def warn(record: Record) -> None:
    for category, message in warnings_of(record):
        warnings.warn(message, category, stacklevel=user_stacklevel())


def solve(job: Job, learnt: Learnt) -> Record:
    estimate = learnt.problem.fit(learnt.rows, job.solver_options(learnt.encoding))
    n_missing = learnt.dropped["missing"]
    missing = missing_by_column(job.layout, learnt.dropped) if n_missing else {}
    return Record(learnt.encoding, estimate, learnt.outcomes, job.method, n_missing, missing)
