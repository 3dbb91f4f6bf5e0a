"""Lays out averages as a table: by subgroup, then by setting, and then by what was estimated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..errors import listing
from ..records.record import BaseRecord
from . import tables
from .averaging import Averages
from .scenarios import Setting, shown
from .selection import annotated

if TYPE_CHECKING:
    import pandas as pd


def wald_columns(record: BaseRecord, values: np.ndarray, errors: np.ndarray, alpha: float) -> dict[str, np.ndarray]:
    """The `p_value`, `lower` and `upper` of estimates that are functions of the record's coefficients."""
    wald = tables.wald_columns(values, errors, alpha, record.df_reference)
    return {name: wald[name] for name in ("p_value", "lower", "upper")}


def margin_table(
    record: BaseRecord,
    averages: Averages,
    grid: Sequence[Setting],
    columns: Mapping[str, np.ndarray],
    rows: tuple[str, Sequence[str]] | None = None,
    reasons: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """`columns` begin with the estimate and its error. `rows` has the name and the labels of an innermost index, and
    `reasons` says why some of those have no estimate. Under a penalty only the estimate is kept."""
    import pandas as pd

    lowering = record.encoding.lowering
    names = [*averages.by, *grid[0]]
    settings = [tuple(shown(lowering, name, value) for name, value in setting.items()) for setting in grid]
    keys = [group + setting for group in averages.groups for setting in settings]
    if rows is not None:
        names.append(rows[0])
        keys = [(*key, label) for key in keys for label in rows[1]]
    if len(names) > 1:
        index: pd.Index = pd.MultiIndex.from_tuples(keys, names=names)
    elif names:
        index = pd.Index([key[0] for key in keys], name=names[0] if rows is None else None)
    else:
        index = pd.Index(["all"])

    reasons = reasons or {}
    estimates, errors = list(columns.values())[:2]
    notes = [*averages.notes, *reasons.values()]
    absent = [keys[k] for k in np.flatnonzero(np.isnan(estimates)) if not (reasons and keys[k][-1] in reasons)]
    if absent:
        causes = "an empty cell or an aliased variable"
        if record.spec.effects:
            causes = "an empty cell, an aliased variable or one that separates rows"
        notes.append(
            f"NaN for {_listed(absent)}: the data cannot identify it, as with {causes}, "
            "or a transform has no finite value or slope there."
        )
    if record.spec.is_penalised:
        columns = dict(list(columns.items())[:1])
    elif not averages.lacks_errors and (without := np.flatnonzero(np.isnan(errors) & ~np.isnan(estimates))).size:
        limits = [keys[k] for k in without]
        cause = "it is the limit that separation leads to"
        if not record.has_probability_errors:
            cause = "it rests on an effect whose variance the clusters cannot show, or is a limit under separation"
        if record.spec.effects and record.has_probability_errors and "cluster" in record.spec.roles:
            cause += ", or several ways of clusters give it a negative variance"
        notes.append(f"No standard error for {_listed(limits)}: {cause}.")
    return annotated(tables.frame(columns, index), averages.count, notes)


def _listed(keys: Sequence[tuple[object, ...]]) -> str:
    return listing(", ".join(map(str, key)) or "all" for key in keys)
