"""The model of two outcomes with absorbed effects."""

from __future__ import annotations

import warnings

from .. import _core
from ..callers import user_stacklevel
from ..errors import DataWarning
from ..prepare.learning import Learnt, missing_by_column
from ..records.absorbed import AbsorbedRecord, absorbed_options
from ..records.notes import short_effects
from ..records.record import Record
from ..results.absorbed import AbsorbedFit
from ..sources.batched import Streamed
from .job import Job
from .plain import warn

_SHARE_FOR_ROWS = 1 / 3
"""The rest of the memory limit is left for the sums of the levels, and for sorting rows by them."""


def fit(job: Job) -> AbsorbedFit:
    job.source.share_for_rows = _SHARE_FOR_ROWS
    record = job.solve(_solve)
    warn(record)
    for message in short_effects(record):
        warnings.warn(message, DataWarning, stacklevel=user_stacklevel())
    return AbsorbedFit(record, job.source.settings, job.source.files)


def _solve(job: Job, learnt: Learnt) -> AbsorbedRecord:
    if isinstance(learnt.rows, Streamed):
        # The weights of the cells grow with the rows, and need the memory more than rows that can be read again.
        learnt.rows.release_memory()
    corrects = job.options["bias_correction"]
    shared = job.solver_options(learnt.encoding)
    options = absorbed_options(learnt.encoding, shared.get("covariance", "nonrobust"), corrects, shared["budget"])
    estimate, absorbed = _core.Absorbed.fit(learnt.problem, learnt.rows, options)
    missing = missing_by_column(job.layout, learnt.dropped)
    record = Record(learnt.encoding, estimate, learnt.outcomes, job.method, learnt.dropped["missing"], missing)
    return AbsorbedRecord.around(record, absorbed, corrects)
