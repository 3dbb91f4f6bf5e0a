"""Fits on stdout: as text for people, and as JSON or CSV for programs."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..analysis import tables
from ..export.batches import write_csv
from ..records.absorbed import AbsorbedRecord
from ..records.record import BaseRecord, Record, whole
from ..render import summary
from ..results.estimated import MaximumLikelihood
from ..text import printable

if TYPE_CHECKING:
    from ..records.groups import GroupsRecord
    from ..results.groups import GroupFits

_FIGURES = (
    *("nobs", "n_missing", "df_model", "df_resid", "n_iter"),
    *("llf", "llnull", "llr", "llr_pvalue", "deviance", "null_deviance", "aic", "bic"),
)


def print_fit(fit: MaximumLikelihood, form: str, alpha: float) -> None:
    if form == "text":
        print(fit.summary(alpha))
        return
    record = fit._record
    names = record.coefficients.names
    columns = _coefficients(record, record.params, record.bse, alpha, record.df_reference)
    if form == "csv":
        print_csv(list(columns.items()))
        return
    print_json(
        {
            **what_was_fitted(record),
            **{name: getattr(fit, name) for name in _FIGURES},
            **({"sets": record.sets._asdict()} if record.sets else {}),
            **_absorbed(record),
            "firth": record.method.firth,
            "missing": dict(record.missing),
            "pseudo_r2": record.pseudo_r2(),
            "aliased": [names[k] for k in record.aliased],
            "separated": [names[k] for k in record.separated],
            "alpha": alpha,
            "coefficients": as_rows(columns),
        }
    )


def _absorbed(record: Record) -> dict[str, Any]:
    if not isinstance(record, AbsorbedRecord):
        return {}
    return {
        "effects": [effect._asdict() for effect in record.effect_counts],
        "n_rows_dropped": record.statistics["separated_rows"],
        "bias_correction": record.bias_correction,
    }


def print_groups(groups: GroupFits, form: str, alpha: float) -> None:
    """Every group appears, with or without a fit."""
    by = groups._groups.names
    terms = groups._groups.encoding.coefficients.names
    figures = groups._groups.figures
    keys_of_groups = groups._groups.keys
    first = next(iter(groups.values()))
    width = len(terms)
    params = figures.params.ravel()
    bse = figures.bse.ravel()
    df = figures.df_reference
    status = status_of_groups(groups._groups)
    if form == "text":
        print(printable(summary.title(first._record)))
        print(printable(": ".join(summary.modelled(first._record))))
        for k, (key, group_status) in enumerate(zip(keys_of_groups, status, strict=True)):
            labels = dict(zip(by, key, strict=True))
            print("\n" + summary.group_heading(labels, **group_status))
            if not group_status["reason"]:
                span = slice(k * width, (k + 1) * width)
                print(summary.wald_table(terms, params[span], bse[span], alpha, df[k]).text())
        return
    columns = _coefficients(first._record, params, bse, alpha, np.repeat(df, width))
    if form == "csv":
        keys = [(name, [key[j] for key in keys_of_groups for _ in terms]) for j, name in enumerate(by)]
        repeated = [(name, [group_status[name] for group_status in status for _ in terms]) for name in status[0]]
        print_csv([*keys, *columns.items(), *repeated])
        return
    rows = as_rows(columns)
    listed = [
        {"key": dict(zip(by, key, strict=True)), **group_status, "coefficients": rows[k * width : (k + 1) * width]}
        for k, (key, group_status) in enumerate(zip(keys_of_groups, status, strict=True))
    ]
    print_json({**what_was_fitted(first._record), "by": by, "alpha": alpha, "groups": listed})


def status_of_groups(groups: GroupsRecord) -> list[dict[str, Any]]:
    """Each group's `nobs` and `deviance`, and the `reason` why it has no fit, which is None if it has one."""
    nobs = groups.figures.nobs.tolist()
    deviances = groups.figures.deviance.tolist()
    return [
        {"nobs": whole(nobs[place]), "deviance": deviances[place], "reason": groups.reason(place)}
        for place in range(len(groups))
    ]


def what_was_fitted(record: BaseRecord) -> dict[str, Any]:
    """What was fitted."""
    method = record.method
    described = {"formula": record.spec.formula, "link": method.link, "cov_type": method.cov_type}
    if record.encoding.response is None:
        return {**described, "event": record.outcomes.event}
    return {**described, "family": record.spec.family, "levels": list(record.response.values)}


def _coefficients(
    record: Record, params: np.ndarray, bse: np.ndarray, alpha: float, df: tables.Degrees
) -> dict[str, list[Any]]:
    """The coefficients of one fit, or of one group after another whose models are like that of `record`."""
    coefficients = record.coefficients
    fits = len(params) // len(coefficients) if len(coefficients) else 1
    columns = tables.link_columns(params, bse, record.method.link, alpha, df)
    for name, values in columns.items():
        if name.startswith("odds_ratio"):
            values.reshape(fits, -1)[:, coefficients.thresholds] = math.nan
    labels = {"outcome": coefficients.outcomes, "term": coefficients.terms}
    return {
        **{name: list(texts) * fits for name, texts in labels.items() if texts},
        **{name: values.tolist() for name, values in columns.items()},
    }


def as_rows(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def print_csv(columns: Sequence[tuple[str, Sequence[Any]]]) -> None:
    table = pa.table([pa.array(values, from_pandas=True) for _, values in columns], [name for name, _ in columns])
    write_csv(table.to_reader(), sys.stdout.buffer)


def print_json(document: Mapping[str, Any]) -> None:
    print(json.dumps(_strict(document), indent=2, allow_nan=False, default=str))


def _strict(value: Any) -> Any:
    """JSON has no NaN and no infinity. These texts are what Python's `float` and JavaScript's `Number` read."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
