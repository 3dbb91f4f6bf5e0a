"""Penalised fits, paths and groups on stdout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..records.penalised import PathRecord, PenalisedRecord
from ..render import summary
from ..render.penalised import coefficient_table, described, summarise_fit, summarise_path
from ..results.penalised_groups import PenalisedGroupFits
from ..text import printable
from .printing import as_rows, print_csv, print_json, status_of_groups, what_was_fitted


def _model(record: PenalisedRecord) -> dict[str, Any]:
    path = record.path
    fitted = {name: value for name, value in what_was_fitted(record).items() if name != "cov_type"}
    unpenalized = sorted(record.spec.free or ())
    return {**fitted, "l1_ratio": path.l1_ratio, "standardize": path.standardize, "unpenalized": unpenalized}


def _row_counts(record: PenalisedRecord) -> dict[str, Any]:
    return {"nobs": record.nobs, "n_missing": record.n_missing, "missing": dict(record.missing)}


def _coefficients(path: PathRecord, positions: Sequence[int], values: Sequence[float]) -> dict[str, list[Any]]:
    coefficients = path.encoding.coefficients
    labels = {"outcome": coefficients.outcomes, "term": coefficients.terms}
    return {**{name: [texts[k] for k in positions] for name, texts in labels.items() if texts}, "coef": list(values)}


def print_fit(record: PenalisedRecord, form: str) -> None:
    if form == "text":
        print(summarise_fit(record))
        return
    columns = _coefficients(record.path, range(record.path.size), record.params.tolist())
    if form == "csv":
        print_csv(list(columns.items()))
        return
    figures = {
        "penalty": record.penalty,
        "nonzero": int(record.path.counts[0]),
        "llf": record.scaled("log_likelihood", "binomial"),
        "deviance": record.deviance,
    }
    print_json({**_model(record), **_row_counts(record), **figures, "coefficients": as_rows(columns)})


def print_path(path: PathRecord, form: str) -> None:
    """CSV has a row for each penalty. JSON adds the coefficients that are not zero there."""
    if form == "text":
        print(summarise_path(path))
        return
    columns = {name: values.tolist() for name, values in path.by_penalty().items()}
    if form == "csv":
        print_csv(list(columns.items()))
        return
    fits = as_rows(columns)
    for index, fit in enumerate(fits):
        positions, values = path.solutions.nonzero(index)
        fit["coefficients"] = as_rows(_coefficients(path, positions.tolist(), values.tolist()))
    chosen = {}
    if path.validation is not None:
        chosen = {
            "folds": path.validation.folds,
            "seed": path.validation.seed,
            "best": path.best,
            "one_se": path.one_se,
        }
    first = path.at(0)
    print_json({**_model(first), **_row_counts(first), **chosen, "fits": fits})


def print_groups(fits: PenalisedGroupFits, form: str) -> None:
    """Every group appears, with or without a fit."""
    groups = fits._groups
    first: PenalisedRecord = next(iter(fits.values()))._record
    keys = [dict(zip(groups.names, key, strict=True)) for key in groups.keys]
    status = status_of_groups(groups)
    if form == "text":
        print(printable(summary.title(first)))
        print(printable(": ".join(summary.modelled(first))))
        print(f"Penalty: {first.penalty:.4g} ({described(first.path)})")
        for place, (key, group_status) in enumerate(zip(keys, status, strict=True)):
            print("\n" + summary.group_heading(key, **group_status))
            if not group_status["reason"]:
                table, remarks = coefficient_table(groups.record(place).path, {"coef": 0})
                print("\n".join([table.text(), *remarks]))
        return
    size = first.path.size
    tables = [_coefficients(first.path, range(size), row.tolist()) for row in groups.figures.params]
    if form == "csv":
        before = [(name, [key[name] for key in keys for _ in range(size)]) for name in groups.names]
        between = [(name, [cell for table in tables for cell in table[name]]) for name in tables[0]]
        after = [(name, [group_status[name] for group_status in status for _ in range(size)]) for name in status[0]]
        print_csv([*before, *between, *after])
        return
    listed = [
        {"key": key, **group_status, "coefficients": as_rows(table)}
        for key, group_status, table in zip(keys, status, tables, strict=True)
    ]
    print_json({**_model(first), "penalty": first.penalty, "by": groups.names, "groups": listed})
