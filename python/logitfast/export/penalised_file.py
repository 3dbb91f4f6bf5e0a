"""Penalised fits and paths in a model file. Only the coefficients that are not zero are stored."""

from __future__ import annotations

import math

import numpy as np

from ..formula.encoding import Encoding
from ..records.penalised import PathRecord, PenalisedRecord, Solutions, Validation
from ..records.record import check_link
from .format2 import read_missing, read_outcomes, row_fields
from .model_file import Fields

_TOTALS = (
    "rows",
    "observations",
    "mean_weight",
    "successes",
    "failures",
    "levels",
    "binomial",
    "saturated",
    "binary_columns",
)


def path_fields(path: PathRecord) -> Fields:
    """All of a path but its encoding, which several may share."""
    return {
        "link": path.link,
        "l1_ratio": path.l1_ratio,
        "standardize": path.standardize,
        **row_fields(path.outcomes, path.n_missing, path.missing),
        "solutions": _solution_fields(path.solutions),
        "validation": None if path.validation is None else _validation_fields(path.validation),
    }


def _solution_fields(solutions: Solutions) -> Fields:
    return {
        "penalties": solutions.penalties,
        "log_likelihoods": solutions.log_likelihoods,
        "starts": solutions.starts,
        "positions": solutions.positions,
        "values": solutions.values,
        "totals": {name: solutions.totals[name] for name in _TOTALS},
    }


def _read_solutions(fields: Fields) -> Solutions:
    return Solutions(
        penalties=fields["penalties"],
        log_likelihoods=fields["log_likelihoods"],
        starts=fields["starts"],
        positions=fields["positions"],
        values=fields["values"],
        totals={name: fields["totals"][name] for name in _TOTALS},
    )


def _validation_fields(validation: Validation) -> Fields:
    return {
        "deviance": validation.deviance,
        "std_err": validation.std_err,
        "folds": validation.folds,
        "seed": validation.seed,
    }


def _read_validation(fields: Fields) -> Validation:
    return Validation(
        deviance=fields["deviance"], std_err=fields["std_err"], folds=fields["folds"], seed=fields["seed"]
    )


def read_path(fields: Fields, encoding: Encoding) -> PathRecord:
    check_link(fields["link"])
    path = PathRecord(
        encoding,
        read_outcomes(fields),
        fields["link"],
        float(fields["l1_ratio"]),
        bool(fields["standardize"]),
        int(fields["n_missing"]),
        read_missing(fields),
        _read_solutions(fields["solutions"]),
        None if fields["validation"] is None else _read_validation(fields["validation"]),
    )
    _check(path)
    return path


def fit_fields(record: PenalisedRecord) -> Fields:
    return path_fields(record.path)


def read_fit(fields: Fields, encoding: Encoding) -> PenalisedRecord:
    return read_path(fields, encoding).at(0)


def _check(path: PathRecord) -> None:
    """The arrays index each other and the design, and totals are divided by."""
    solutions = path.solutions
    if not path.encoding.spec.is_penalised:
        raise ValueError("it lacks the fields of a penalised fit")
    by_penalty = [solutions.penalties, solutions.log_likelihoods, np.diff(solutions.starts)]
    if path.validation is not None:
        by_penalty += [path.validation.deviance, path.validation.std_err]
    if not len(path) or any(values.shape != (len(path),) for values in by_penalty):
        raise ValueError("it does not have one of each figure for each penalty")
    starts = solutions.starts
    positions = solutions.positions
    if starts.dtype.kind != "i" or starts[0] != 0 or (np.diff(starts) < 0).any():
        raise ValueError("its rows of coefficients are out of order")
    if positions.dtype.kind != "i" or not starts[-1] == len(positions) == len(solutions.values):
        raise ValueError("its coefficients and their positions do not pair up")
    if ((positions < 0) | (positions >= path.size)).any() or not np.isfinite(solutions.values).all():
        raise ValueError("its coefficients are not those of its formula")
    if not all(0 < solutions.totals[name] < math.inf for name in ("observations", "mean_weight")):
        raise ValueError("its totals are not positive")
