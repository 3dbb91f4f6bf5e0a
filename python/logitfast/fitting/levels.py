"""The multinomial and ordinal models."""

from __future__ import annotations

from ..prepare.learning import Learnt
from ..records.record import Record
from ..results.levels import CLASSES, LevelsFit
from . import plain
from .job import Job


def fit(job: Job) -> LevelsFit:
    record = job.solve(_solve)
    plain.warn(record)
    return CLASSES[job.spec.family](record, job.source.settings, job.source.files)


def _solve(job: Job, learnt: Learnt) -> Record:
    record = plain.solve(job, learnt)
    if record.separated:
        from ..analysis.empty_cells import separation_causes

        record.causes = separation_causes(record, job.layout, learnt.rows)
    return record
