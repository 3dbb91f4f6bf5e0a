"""Penalised fits along a sequence of penalties, with cross-validation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from .. import _core
from ..errors import DataError
from ..options import PathOptions
from ..penalty_checks import MAX_FOLDS
from ..prepare.learning import Learnt
from ..records.penalised import PathRecord, Validation
from ..results.path import FitPath
from .job import Job
from .penalised import solve, solver_options, traced_record


def fit(job: Job) -> FitPath:
    return FitPath(solve(job, _solve), job.source.settings, job.source.files)


def _solve(job: Job, learnt: Learnt) -> PathRecord:
    chosen = cast("PathOptions[Any]", job.options)
    options = solver_options(job, learnt, chosen["penalties"])
    if job.spec.by:
        options["folds"] = {"column": _fold_column(job, learnt)}
    elif chosen["folds"] is not None:
        options["folds"] = {"drawn": {"count": chosen["folds"], "seed": chosen["seed"]}}
    path = learnt.problem.fit_path(learnt.rows, options)
    record = traced_record(job, learnt, path)
    found = path.validation()
    if found is None:
        return record
    folds = int(np.count_nonzero(found["fold_weights"]))
    seed = None if job.spec.by else chosen["seed"]
    validation = Validation(np.array(found["deviance"]), np.array(found["std_err"]), folds, seed)
    return replace(record, validation=validation)


def _fold_column(job: Job, learnt: Learnt) -> dict[str, Any]:
    """The column as a factor of the core, whose levels are the folds."""
    [atom] = job.spec.by
    source = job.layout.lowering.values(atom.node)
    [tally] = learnt.rows.run(_core.Request.scan([(source, MAX_FOLDS)])).scanned()["tallies"]
    if tally["count"] > MAX_FOLDS:
        raise DataError(f"{atom.name!r} makes more than {MAX_FOLDS:,} folds; give a number of folds, or fewer labels")
    return {"source": source, "levels": list(tally["labels"])}
