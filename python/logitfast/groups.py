"""One model for each group of rows. The fits are made in Rust, and become Python objects only on request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .analysis import tables
from .results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd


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
