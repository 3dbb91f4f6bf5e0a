"""A `GroupFits` that was pickled in model format 1 is rebuilt by the two names that it looks for here."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .formula.encoding import Encoding
from .formula.spec import array_spec
from .records.groups import Figures, GroupsRecord, KeyColumn
from .results import groups
from .results.fit import Fit
from .sources.kinds import FLOATS, column_type
from .sources.labels import Label, days
from .sources.source import Settings


class _Figures(NamedTuple):
    values: list[list[Any]]
    """The keys, as a list for each `by` column."""
    counts: np.ndarray
    """Observations, deviance, and the numbers of aliased and of separated coefficients."""
    params: np.ndarray
    bse: np.ndarray
    reasons: dict[int, str]


def GroupFits(by: Sequence[str], terms: Sequence[str], old: _Figures, fits: Sequence[Fit | None]) -> groups.GroupFits:
    fitted = {place: fit for place, fit in enumerate(fits) if fit is not None}
    records = {place: fit._record for place, fit in fitted.items()}
    first = next(iter(fitted.values()), None)
    encoding = _names_alone(terms) if first is None else first._record.encoding

    failures = np.full(len(fits), -1)
    failures[list(old.reasons)] = np.arange(len(old.reasons))
    references = [records[place].df_reference if place in records else np.inf for place in range(len(fits))]
    shape = (len(fits), len(terms))
    counts = np.column_stack([old.counts, references])
    figures = Figures(counts, old.params.reshape(shape), old.bse.reshape(shape), failures)

    columns = [_key_column(name, values) for name, values in zip(by, old.values, strict=True)]
    labels = [[_label(value) for value in values] for values in old.values]
    record = GroupsRecord(encoding, columns, labels, figures, list(old.reasons.values()), records.__getitem__)
    return groups.GroupFits(record, Settings() if first is None else first._settings)


def _names_alone(terms: Sequence[str]) -> Encoding:
    """If no group has a fit, the pickle has the names of the coefficients but no formula."""
    spec = array_spec(tuple(terms), False, (), False)
    return Encoding(spec, dict.fromkeys(spec.columns, FLOATS), {}, {})


def _key_column(name: str, values: Sequence[Any]) -> KeyColumn:
    if all(type(value) is int for value in values):
        return KeyColumn(name, "number")
    stored = pa.array(values).type
    return KeyColumn.of_type(name, column_type(name, stored).kind, stored)


def _label(value: Any) -> Label:
    """The inverse of `KeyColumn.values`."""
    match value:
        case datetime.datetime():
            return days(value.isoformat())
        case datetime.date():
            return int(days(value.isoformat()))
        case datetime.timedelta():
            return value / datetime.timedelta(days=1)
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case int():
            return int(value)
        case float():
            return value
    return str(value)
