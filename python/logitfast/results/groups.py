"""The result of `fit_groups`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import _core
from ..analysis import tables
from ..records.groups import GroupsRecord
from ..sources.source import Settings
from ..text import printable
from .absent import ExplainsAbsence
from .base import SHOWN_CHARACTERS
from .fit import Fit
from .levels import CLASSES
from .model import Model
from .storable import Storable

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.predictors import Opened
    from ..analysis.routing import Router
    from ..export.model_file import Document, Fields
    from ..formula.coefficients import ResponseLevels

_SHOWN_GROUPS = 20


class GroupFits(Mapping[Any, Any], Model, Storable, ExplainsAbsence):
    """Each group's `Fit` by its key, which is a tuple for several `by` columns.

    `predict` scores each row by its group's model. A group that is new, or has no fit, counts as an unseen level.

    Example:
        >>> fits = lf.fit_groups("churned ~ age", customers, by="region")
        >>> fits["north"].odds_ratios()
    """

    _KIND = "groups"
    _groups: GroupsRecord

    def __init__(self, groups: GroupsRecord, settings: Settings, files: Sequence[str] = ()) -> None:
        object.__setattr__(self, "_groups", groups)
        object.__setattr__(self, "_settings", settings)
        object.__setattr__(self, "_files", files)

    def _fields(self) -> Fields:
        from ..export.format2 import record_fields
        from ..export.groups_file import groups_fields

        return groups_fields(self._groups, record_fields)

    @classmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        from ..export.format2 import read_record
        from ..export.groups_file import read_groups

        return cls(read_groups(document.fields, partial(read_record, threads=settings.thread_count())), settings)

    def _why_absent(self, name: str) -> str:
        return f"these are the fits of many groups, which have no one {name}; ask a group's fit, as in fits[key].{name}"

    @cached_property
    def _router(self) -> Router:
        from ..analysis.routing import Router

        return Router(self._groups)

    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        return self._router.open(data, settings, offset, keep)

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        return lambda frame: self._router.predict(opened, frame, kind, lenient)

    @property
    def _response(self) -> ResponseLevels | None:
        return self._groups.encoding.response

    def __repr__(self) -> str:
        groups = self._groups
        return f"<logitfast.GroupFits by {printable(', '.join(groups.names))}: {len(self):,} of {len(groups):,} fitted>"

    def _repr_html_(self) -> str:
        from ..render.page import escaped

        formula = self._groups.encoding.spec.formula[:SHOWN_CHARACTERS]
        heading = f"{formula}: {len(self):,} of {len(self._groups):,} groups fitted"
        return f"<p><b>{escaped(heading)}</b></p>{self.status().fillna({'reason': ''}).to_html(max_rows=_SHOWN_GROUPS)}"

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key if len(key) > 1 else key[0]: place for place, key in enumerate(self._groups.keys)}

    def __len__(self) -> int:
        return int(np.count_nonzero(self._groups.figures.failures < 0))

    def __iter__(self) -> Iterator[Any]:
        return (key for key, place in self._places.items() if self._groups.reason(place) is None)

    def __getitem__(self, key: Any) -> Any:
        place = self._places[key]
        if (reason := self._groups.reason(place)) is not None:
            raise KeyError(f"the group {key!r} has no fit: {reason}")
        return self._result(self._groups.record(place))

    def _result(self, record: Any) -> Any:
        result = Fit if self._response is None else CLASSES[self._response.family]
        return result(record, self._settings, self._files)

    def _group_index(self) -> pd.MultiIndex:
        import pandas as pd

        keys, *others = self._groups.values
        if others or len(set(keys)) < len(keys):
            return pd.MultiIndex.from_arrays(self._groups.values, names=self._groups.names)
        codes: list[Any] = [np.arange(len(keys))]
        return pd.MultiIndex([keys], codes, names=self._groups.names, verify_integrity=False)

    def _term_index(self) -> pd.MultiIndex:
        import pandas as pd

        groups = self._group_index()
        terms = tables.term_index(self._groups.encoding)
        if not isinstance(terms, pd.MultiIndex):
            terms = pd.MultiIndex([list(terms)], [list(range(len(terms)))], names=["term"])
        codes: list[Any] = [np.repeat(level_codes, len(terms)) for level_codes in groups.codes]
        codes += [np.tile(level_codes, len(groups)) for level_codes in terms.codes]
        levels: list[Any] = [*groups.levels, *terms.levels]
        return pd.MultiIndex(levels, codes, names=[*groups.names, *terms.names], verify_integrity=False)

    @property
    def params(self) -> pd.Series:
        """The coefficients, indexed by the keys and the term. A group without a fit has NaN."""
        return tables.series(self._groups.figures.params.ravel(), self._term_index())

    def coef_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Every group's coefficients, with their tests and limits.

        Args:
            alpha: One less the confidence of the limits.

        Returns:
            The columns of `Fit.coef_table`, indexed by the keys and the term. A group without a fit has NaN.

        Raises:
            DataError: If `alpha` is not above 0 and at most 0.5.

        Example:
            >>> fits.coef_table().xs("age", level="term")
        """
        figures = self._groups.figures
        df = np.repeat(figures.df_reference, figures.params.shape[1])
        return tables.frame(
            tables.wald_columns(figures.params.ravel(), figures.bse.ravel(), alpha, df), self._term_index()
        )

    def status(self) -> pd.DataFrame:
        """How each group fared, whether or not it has a fit.

        Returns:
            A row for each group: `nobs`, `deviance`, how many coefficients are `aliased` or `separated`, and the
            `reason` why it has no fit, which is missing if it has one.

        Example:
            >>> fits.status().dropna(subset="reason")
        """
        groups = self._groups
        figures = groups.figures
        columns = {
            "nobs": tables.counts(figures.nobs),
            "deviance": figures.deviance,
            "aliased": figures.n_aliased.astype(int),
            "separated": figures.n_separated.astype(int),
            "reason": list(map(groups.reason, range(len(groups)))),
        }
        index = self._group_index()
        return tables.frame(columns, index if index.nlevels > 1 else index.get_level_values(0))
