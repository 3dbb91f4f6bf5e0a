"""One model for each group of rows. The fits are made in Rust, and become Python objects only on request."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from . import _core
from .analysis import tables
from .errors import DataError
from .formula.expression import Atom
from .prepare.faults import explain
from .prepare.layout import Layout
from .prepare.learning import Learnt, missing_by_column
from .records.record import Method, Record
from .results.fit import Fit
from .sources.batched import Streamed, stored
from .sources.labels import Label, native
from .sources.memory.frames import table_frame
from .sources.source import Source
from .sources.tables import value_type

if TYPE_CHECKING:
    import pandas as pd

_MICROSECONDS = 86_400_000_000
"""In a day."""


class _Figures(NamedTuple):
    """A row for each group, whether or not it has a fit."""

    labels: list[list[Any]]
    """The keys, as a list for each `by` column."""
    counts: np.ndarray
    """Observations, deviance, and the numbers of aliased and of separated coefficients."""
    params: np.ndarray
    bse: np.ndarray
    reasons: dict[int, str]

    @property
    def keys(self) -> list[tuple[Any, ...]]:
        return list(zip(*self.labels, strict=True))


class GroupFits(Mapping[Any, Fit]):
    """Each group's `Fit` by its key, a tuple for several `by` columns. `status()` lists the unfitted too."""

    def __init__(self, by: Sequence[str], terms: Sequence[str], figures: _Figures, fits: Sequence[Fit | None]) -> None:
        self._by, self._terms, self._figures, self._fits = list(by), list(terms), figures, fits

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupFits, (self._by, self._terms, self._figures, list(self._fits))

    def __repr__(self) -> str:
        return f"<logitfast.GroupFits by {', '.join(self._by)}: {len(self):,} of {len(self._fits):,} fitted>"

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key if len(key) > 1 else key[0]: k for k, key in enumerate(self._figures.keys)}

    def __len__(self) -> int:
        return len(self._fits) - len(self._figures.reasons)

    def __iter__(self) -> Iterator[Any]:
        return (key for key, k in self._places.items() if k not in self._figures.reasons)

    def __getitem__(self, key: Any) -> Fit:
        if (fit := self._fits[self._places[key]]) is None:
            raise KeyError(f"the group {key!r} has no fit: {self._figures.reasons[self._places[key]]}")
        return fit

    def _index(self) -> pd.MultiIndex:
        import pandas as pd

        keys, *others = self._figures.labels
        if others or len(set(keys)) < len(keys):
            return pd.MultiIndex.from_arrays(self._figures.labels, names=self._by)
        codes: list[Any] = [np.arange(len(keys))]
        return pd.MultiIndex([keys], codes, names=self._by, verify_integrity=False)

    def coef_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns of `Fit.coef_table`, indexed by the keys and the term. A group without a fit has NaN."""
        import pandas as pd

        groups, width = self._index(), len(self._terms)
        codes: list[Any] = [*(np.repeat(own, width) for own in groups.codes), np.tile(np.arange(width), len(groups))]
        levels: list[Any] = [*groups.levels, self._terms]
        index = pd.MultiIndex(levels, codes, names=[*self._by, "term"], verify_integrity=False)
        return tables.frame(tables.wald_columns(self._figures.params.ravel(), self._figures.bse.ravel(), alpha), index)

    def status(self) -> pd.DataFrame:
        """A row for each group: `nobs`, `deviance`, how many coefficients are `aliased` or `separated`, and the
        `reason` why it has no fit, which is missing if it has one."""
        (nobs, deviance, aliased, separated), index = self._figures.counts.T, self._index()
        columns = {
            "nobs": tables.counts(nobs),
            "deviance": deviance,
            "aliased": aliased.astype(int),
            "separated": separated.astype(int),
            "reason": list(map(self._figures.reasons.get, range(len(nobs)))),
        }
        return tables.frame(columns, index if index.nlevels > 1 else index.get_level_values(0))


class _LazyFits(Sequence[Fit | None]):
    def __init__(self, groups: _core.Groups, layout: Layout, source: Source, learnt: Learnt, method: Method) -> None:
        self._groups, self._layout, self._method = groups, layout, method
        self._encoding, self._outcomes = learnt.encoding, learnt.outcomes
        self._settings, self._files = source.settings, source.files

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, index: Any) -> Any:
        estimate, dropped = self._groups.get(index)
        if estimate is None:
            return None
        missing = missing_by_column(self._layout, dropped)
        record = Record(self._encoding, estimate, self._outcomes, self._method, dropped["missing"], missing)
        return Fit(record, self._settings, self._files)


def fit_each(layout: Layout, source: Source, learnt: Learnt, method: Method, options: Mapping[str, Any]) -> GroupFits:
    by, names = [layout.lowering.values(atom.node) for atom in layout.spec.by], learnt.encoding.names
    groups = learnt.problem.fit_groups(_frames(learnt, by), by, options)
    labels = [_keys(layout, source, atom, groups.keys(k)) for k, atom in enumerate(layout.spec.by)]
    worded: dict[str, str] = {}
    reasons = {}
    for index, fault in groups.failures():
        if (key := repr(fault)) not in worded:
            worded[key] = str(explain(fault, layout, source, learnt.encoding.state, names))
        reasons[index] = worded[key]
    figures = _Figures(labels, groups.figures().reshape(-1, 4), *groups.coefficients(), reasons)
    return GroupFits(
        [atom.name for atom in layout.spec.by], names, figures, _LazyFits(groups, layout, source, learnt, method)
    )


def _keys(layout: Layout, source: Source, atom: Atom, labels: list[Label]) -> list[Any]:
    """The core's labels as the values that the column holds, so that those find their groups."""
    kind = layout.lowering.kind(atom.node)
    if kind in ("date", "number") and atom.node.op == "column":
        stored = value_type(source.kept_schema([atom.node.value]).field(0).type)
        if pa.types.is_decimal(stored):
            return [Decimal(repr(label)) for label in labels]
        if pa.types.is_floating(stored):
            return list(map(float, labels))
        if pa.types.is_timestamp(stored) or pa.types.is_duration(stored):
            unit = pa.duration("us") if kind == "number" else pa.timestamp("us", stored.tz)
            return list(pa.array([round(Fraction(days) * _MICROSECONDS) for days in labels], unit).to_pylist())
    return [native(label, kind) for label in labels] if kind in ("date", "boolean") else labels


def _frames(learnt: Learnt, by: list[Any]) -> Iterator[_core.Frame]:
    """Frames that each hold whole groups: one, or for data that does not fit, one for each share of the keys."""
    rows = learnt.rows
    if isinstance(rows, _core.Frame):
        yield rows
        return
    if not isinstance(rows, Streamed):
        raise DataError(
            "fit_groups cannot run without collecting each group's rows; call lf.fit in the engine's group-by"
        )
    learnt.problem.ranges(rows)  # any fault in the values is found here, where its row still has its own number
    shares = math.ceil(rows.store.nbytes / rows.source.settings.budget())
    for share in range(shares):
        parts = ((table, table_frame(table, _core.Screen({}), rows.threads)) for table, _ in stored(rows.store))
        pieces = [table.filter(frame.group_parts(by, shares) == share) for table, frame in parts]
        yield table_frame(pa.concat_tables(pieces), rows.screen, rows.threads)
