"""The result of `fit_path`."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self, SupportsIndex

import numpy as np

from ..analysis import tables
from ..errors import TooLargeError
from ..records.penalised import PathRecord
from ..sources.source import Settings
from .absent import ExplainsAbsence
from .base import SHOWN_CHARACTERS, Immutable
from .penalised import PenalisedFit, no_inference, penalised_fit
from .storable import Storable

if TYPE_CHECKING:
    import pandas as pd

    from ..export.model_file import Document, Fields
    from ..render.page import Summary


class FitPath(Immutable, Storable, ExplainsAbsence):
    """Penalised fits along a sequence of penalties. `path[i]`, `best` and `one_se` are fits on all the rows.

    Example:
        >>> path = lf.fit_path("churned ~ .", customers)
        >>> path.best.predict(new_customers)
    """

    __slots__ = ("_files", "_path")
    _path: PathRecord

    _KIND = "path"

    def __init__(self, path: PathRecord, settings: Settings, files: Sequence[str] = ()) -> None:
        object.__setattr__(self, "_path", path)
        object.__setattr__(self, "_settings", settings)
        object.__setattr__(self, "_files", files)

    def _fields(self) -> Fields:
        from ..export.format2 import encoding_fields
        from ..export.penalised_file import path_fields

        return {**encoding_fields(self._path.encoding), **path_fields(self._path)}

    @classmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        from ..export.format2 import read_encoding
        from ..export.penalised_file import read_path

        return cls(read_path(document.fields, read_encoding(document.fields)), settings)

    def _why_absent(self, name: str) -> str:
        if not hasattr(PenalisedFit, name):
            return str(no_inference(name))
        return f"a path is many fits, which have no one {name}; choose a fit, as in path.best.{name} or path[i].{name}"

    def __len__(self) -> int:
        return len(self._path)

    def __getitem__(self, index: SupportsIndex) -> PenalisedFit:
        place = operator.index(index)
        if not -len(self) <= place < len(self):
            raise IndexError(f"the path has {len(self):,} penalties, so there is no fit number {place}")
        fit: PenalisedFit = penalised_fit(self._path.at(place % len(self)), self._settings, self._files)
        return fit

    def __iter__(self) -> Iterator[PenalisedFit]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        size = f"{len(self)} penalties, {self._path.size} coefficients"
        return f"<logitfast.FitPath {self.formula[:SHOWN_CHARACTERS]!r}: {size}>"

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def formula(self) -> str:
        """The model's formula."""
        return self._path.encoding.spec.formula

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty: 0 is ridge, and 1 is lasso."""
        return self._path.l1_ratio

    @property
    def penalties(self) -> np.ndarray:
        """The penalties, as they were given, or else from the largest to the smallest."""
        return self._path.solutions.penalties.copy()

    @property
    def params(self) -> pd.DataFrame:  # type: ignore[override]
        """The coefficients, with a row for each penalty and a column for each term."""
        path = self._path
        needed = 8 * len(path) * path.size
        if needed > self._settings.limit():
            raise TooLargeError(
                f"a table of all the coefficients needs {needed / 1e6:,.0f} MB, more than memory_limit; "
                "look at one fit at a time, as in path.best.selected or path[i].params"
            )
        import pandas as pd

        values = np.zeros((len(path), path.size))
        for index, row in enumerate(values):
            positions, nonzero = path.solutions.nonzero(index)
            row[positions] = nonzero
        return pd.DataFrame(
            values, pd.Index(self.penalties, name="penalty"), tables.term_index(path.encoding), copy=False
        )

    @property
    def best(self) -> PenalisedFit:
        """The fit whose penalty has the least cross-validated deviance."""
        return self[self._path.best]

    @property
    def one_se(self) -> PenalisedFit:
        """The fit with the largest penalty whose deviance is within one standard error of the least."""
        return self[self._path.one_se]

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each pass over rows, with its `kind`, `rows` and `seconds`. It is not saved."""
        return tables.frame(list(self._path.trace), names=["kind", "rows", "seconds"])

    def cv_table(self) -> pd.DataFrame:
        """How well each penalty predicts rows that were held out.

        Returns:
            A row for each fit: its `penalty`, its number of `nonzero` coefficients without the intercept, and the
            mean `deviance` of held-out rows with its `std_err` across the folds.

        Raises:
            DataError: The path was fitted with `folds=None`.

        Example:
            >>> path.cv_table().nsmallest(3, "deviance")
        """
        self._path.validated()
        return tables.frame(self._path.by_penalty())

    def summary(self) -> Summary:
        """Some of the penalties, and what `best` and `one_se` selected.

        Returns:
            Text that a notebook shows as HTML.

        Example:
            >>> print(path.summary())
        """
        from ..render.penalised import summarise_path

        return summarise_path(self._path)
