"""The values of absorbed effects, and the standard errors of averages that depend on them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from .. import _core
from ..errors import DataError
from ..formula.lowering import Lowering
from ..formula.spec import term_name
from ..formula.tree import Atom
from ..records.absorbed import AbsorbedRecord
from ..sources.source import Settings
from .access import Observed, with_outcomes

if TYPE_CHECKING:
    import pandas as pd


def effect_values(record: AbsorbedRecord) -> dict[str, pd.Series]:
    import pandas as pd

    found = {}
    for place, effect in enumerate(record.spec.effects):
        columns = zip(effect, record.absorbed.labels(place), strict=True)
        indexes = [_index(record.encoding.lowering, atom, *labels) for atom, labels in columns]
        index = indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_arrays(indexes)
        found[term_name(effect)] = pd.Series(record.absorbed.values(place), index, name=term_name(effect))
    return found


def _index(lowering: Lowering, atom: Atom, kind: str, numbers: np.ndarray, text: str) -> pd.Index:
    """One variable's labels. Text and plain numbers, which may be millions, never become Python objects."""
    import pandas as pd

    if kind == "text":
        buffers = pa.py_buffer(np.concatenate([[0], numbers])), pa.py_buffer(text.encode())
        texts: pd.Index = pd.Index(pa.LargeStringArray.from_buffers(len(numbers), *buffers).to_pandas(), name=atom.name)
        return texts
    values = numbers.view(kind)
    column_type = lowering.column_type(atom.source)
    if lowering.kind(atom.source) == "number" and (column_type is None or column_type.bits == 64):
        plain: pd.Index = pd.Index(values, name=atom.name)
        return plain
    distinct, places = np.unique(values, return_inverse=True)
    labels = [int(value) if float(value).is_integer() else value for value in distinct.tolist()]
    shown: pd.Index = pd.Index([lowering.shown(atom.source, label) for label in labels], name=atom.name)
    return shown.take(places)


def with_errors(record: AbsorbedRecord, data: Any, settings: Settings) -> AbsorbedRecord:
    """The record, ready to give its averages standard errors if `data` holds the rows of the fit.

    An average depends on the effects, whose covariance is too large to keep. The core gets what it needs of that from
    the rows, by fitting again.
    """

    def add_errors(averages: _core.Averages) -> _core.Averages | None:
        def job(seen: Observed) -> _core.Averages | None:
            layout = seen.opened.layout
            if "cluster" in record.spec.roles and "cluster" not in layout.roles:
                return None
            return averages.with_effect_errors(seen.rows, seen.outcome, record.solver_options(layout, seen.budget))

        try:
            return with_outcomes(record, data, settings, job)
        except DataError:  # data with no response, or a stream that is spent, does not hold the rows of the fit
            return None

    return record.with_errors(add_errors)
