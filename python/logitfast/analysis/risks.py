"""Adjusted risks, and comparisons between the values of one variable."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ..errors import DataError, listing
from ..formula.spec import columns_of
from ..probability import expit
from ..records.record import BaseRecord, critical
from ..sources.labels import Label
from ..sources.source import Settings
from .access import Observed, with_outcomes
from .averaging import Averages, Measure, Questions
from .effects import discrete_values
from .margin_tables import margin_table, wald_columns
from .scenarios import Variables, shown
from .selection import Selection

if TYPE_CHECKING:
    import pandas as pd

Scale = Literal["difference", "ratio", "odds_ratio"]
Pairs = Literal["baseline", "all"]


def adjusted(
    record: BaseRecord, data: Any, settings: Settings, selection: Selection, at: Mapping[str, Any] | None, alpha: float
) -> pd.DataFrame:
    critical(alpha)
    questions = Questions(Variables(record.encoding))
    grid = questions.variables.grid(at)
    asked = [questions.ask(setting, "probability") for setting in grid]
    averages = with_outcomes(record, data, settings, lambda seen: Averages(record, seen, questions), selection)
    return margin_table(record, averages, grid, risk_columns(record, averages, asked, alpha))


def risk_columns(record: BaseRecord, averages: Averages, asked: Sequence[int], alpha: float) -> dict[str, np.ndarray]:
    """The mean probabilities that these questions ask for, with limits that are set on their logits."""
    means, errors = averages.combine([[(question, 1.0)] for question in asked])
    means = means.clip(0, 1)
    if not record.has_probability_errors:
        errors[:] = np.nan
    with np.errstate(all="ignore"):
        on_logit = wald_columns(record, np.log(means / (1 - means)), errors / (means * (1 - means)), alpha)
    limits = {end: expit(on_logit[end]) for end in ("lower", "upper")}
    return {"probability": means, "std_err": errors, **limits}


def compare(
    record: BaseRecord,
    data: Any,
    settings: Settings,
    selection: Selection,
    variable: str,
    *,
    values: Sequence[Any] | None,
    scale: Scale,
    pairs: Pairs,
    at: Mapping[str, Any] | None,
    alpha: float,
) -> pd.DataFrame:
    critical(alpha)
    _check_options(record, scale, pairs)
    variables = Variables(record.encoding)
    variables.require([variable])
    grid = variables.grid(at)
    if variable in grid[0]:
        raise DataError(f"{variable!r} is what is compared, so at= cannot set it; give its values in values=")
    given = None if values is None else variables.labels(variable, values, "values")
    measure: Measure = "linear_predictor" if scale == "odds_ratio" else "probability"

    def job(seen: Observed) -> tuple[list[Label], list[list[int]], Averages]:
        labels = given or discrete_values(record, seen, variables, variable)
        if labels is None or len(labels) < 2:
            raise DataError(f"give two or more values of {variable!r} to compare, as in values=[30, 60]")
        questions = Questions(variables)
        asked = [[questions.ask({**setting, variable: label}, measure) for label in labels] for setting in grid]
        return labels, asked, Averages(record, seen, questions)

    labels, asked, averages = with_outcomes(record, data, settings, job, selection)
    if pairs == "all":
        chosen = list(itertools.combinations(range(len(labels)), 2))
    else:
        chosen = [(0, other) for other in range(1, len(labels))]
    asked_pairs = [(level_questions[a], level_questions[b]) for level_questions in asked for a, b in chosen]
    columns = comparisons(record, averages, variable, asked_pairs, scale, alpha)
    names = [shown(record.encoding.lowering, variable, label) for label in labels]
    return margin_table(record, averages, grid, columns, (variable, [f"{names[b]} vs {names[a]}" for a, b in chosen]))


def _lacks_errors(record: BaseRecord, variable: str) -> bool:
    """Whether the variable has a coefficient without a clustered error."""
    terms = zip(record.spec.terms, record.coefficients.spans, strict=True)
    return any(variable in columns_of(term) and record.without_error.intersection(span) for term, span in terms)


def _check_options(record: BaseRecord, scale: str, pairs: str) -> None:
    if scale not in get_args(Scale):
        raise DataError(f"scale must be one of {listing(get_args(Scale))}, not {scale!r}")
    if pairs not in get_args(Pairs):
        raise DataError(f"pairs must be one of {listing(get_args(Pairs))}, not {pairs!r}")
    if scale == "odds_ratio" and record.encoding.response is not None:
        raise DataError(
            'with several outcomes, compare() takes scale="difference" or "ratio"; '
            "odds_ratios() and contrast() give the model's odds ratios"
        )
    if scale == "odds_ratio" and record.method.link != "logit":
        raise DataError(f'a {record.method.link} model has no constant odds ratios; use scale="difference" or "ratio"')


def comparisons(
    record: BaseRecord, averages: Averages, variable: str, pairs: Sequence[tuple[int, int]], scale: Scale, alpha: float
) -> dict[str, np.ndarray]:
    """The second question of each pair against the first, where they differ in `variable`."""
    columns = _on_scale(record, averages, pairs, scale, alpha)
    if _lacks_errors(record, variable):
        return {
            name: column if name == "estimate" else np.full_like(column, np.nan) for name, column in columns.items()
        }
    return columns


def _on_scale(
    record: BaseRecord, averages: Averages, pairs: Sequence[tuple[int, int]], scale: Scale, alpha: float
) -> dict[str, np.ndarray]:
    with np.errstate(all="ignore"):
        if scale == "ratio":
            risks = list(averages.values())
            changes = np.concatenate(
                [[np.log(group_risks[b] / group_risks[a]) for a, b in pairs] for group_risks in risks]
            )
            # The gradient of log(b / a) is that of b over b, less that of a over a.
            _, errors = averages.combine_each(
                [[[(b, 1 / group_risks[b]), (a, -1 / group_risks[a])] for a, b in pairs] for group_risks in risks]
            )
        else:
            changes, errors = averages.combine([[(b, 1.0), (a, -1.0)] for a, b in pairs])
        wald = wald_columns(record, changes, errors, alpha)
        if scale == "difference":
            return {"estimate": changes, "std_err": errors, **wald}
        ratios = np.exp(changes)
        limits = {end: np.exp(wald[end]) for end in ("lower", "upper")}
        return {"estimate": ratios, "std_err": ratios * errors, "p_value": wald["p_value"], **limits}
