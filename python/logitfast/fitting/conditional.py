"""Conditional logit: matched sets, by the exact conditional likelihood."""

from __future__ import annotations

from ..prepare.learning import Learnt, missing_by_column
from ..prepare.sets import matched_sets
from ..records.record import Record, SetCounts
from ..results.conditional import ConditionalFit
from .job import Job
from .plain import warn


def fit(job: Job) -> ConditionalFit:
    record = job.solve(_solve)
    warn(record)
    return ConditionalFit(record, job.source.settings, job.source.files)


def _solve(job: Job, learnt: Learnt) -> Record:
    options = job.solver_options(learnt.encoding)
    with matched_sets(job.layout, job.source, learnt.rows, learnt.problem) as sets:
        estimate, counts = sets.fit(learnt.problem, options)
    missing = missing_by_column(job.layout, learnt.dropped)
    record = Record(learnt.encoding, estimate, learnt.outcomes, job.method, learnt.dropped["missing"], missing)
    record.sets = SetCounts(**counts)
    return record
