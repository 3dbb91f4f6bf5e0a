"""What every result has, whatever its kind of model.

A result class is `Fitted` plus those parts that are valid for it: `WaldInference`, `Likelihood` and `Probabilities`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Generic, NoReturn, Protocol, TypeVar

import numpy as np

from ..analysis import tables
from ..formula.encoding import Encoding
from ..formula.spec import Spec
from ..records.record import BaseRecord, Method
from ..sources.source import Settings

if TYPE_CHECKING:
    import pandas as pd

    from ..render.page import Summary

SHOWN_CHARACTERS = 200
"""Of a formula in a `repr`. One of a wide matrix can run to pages."""


class Immutable(ABC):
    """A model that cannot be changed. It keeps the settings with which its methods read rows."""

    __slots__ = ("_settings",)
    _settings: Settings

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The coefficients."""


class Estimates(Protocol):
    """What `Fitted` reads from the record of a fit."""

    spec: Spec
    encoding: Encoding
    method: Method
    params: np.ndarray
    n_missing: int
    missing: Mapping[str, int]

    @property
    def nobs(self) -> float: ...


R = TypeVar("R", bound=Estimates)
B = TypeVar("B", bound=BaseRecord)


class Fitted(Immutable, Generic[R]):
    """Coefficients that were fitted to rows, and the count of those rows."""

    __slots__ = ("_files", "_record")
    _files: Sequence[str]
    _record: R

    def __init__(self, record: R, settings: Settings, files: Sequence[str] = ()) -> None:
        object.__setattr__(self, "_record", record)
        object.__setattr__(self, "_settings", settings)
        object.__setattr__(self, "_files", files)

    @abstractmethod
    def summary(self) -> Summary:
        """The fit in words and tables.

        Returns:
            Text, which a notebook shows as HTML.

        Example:
            >>> print(fit.summary())  # doctest: +SKIP
        """

    def _index(self) -> pd.Index:
        """The label of each coefficient."""
        return tables.term_index(self._record.encoding)

    def _by_term(self, values: np.ndarray) -> pd.Series:
        return tables.series(values, self._index())

    def __str__(self) -> str:
        return str(self.summary())

    def __repr__(self) -> str:
        size = f"{len(self._record.params)} coefficients, nobs={self.nobs}"
        return f"<logitfast.{type(self).__name__} {self.formula[:SHOWN_CHARACTERS]!r}: {size}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def formula(self) -> str:
        """The model's formula."""
        return self._record.spec.formula

    @property
    def link(self) -> str:
        """The link: "logit", "probit" or "cloglog"."""
        return self._record.method.link

    @property
    def params(self) -> pd.Series:
        """The coefficients: NaN if aliased, and infinite if separated."""
        return self._by_term(self._record.params)

    @property
    def nobs(self) -> float:
        """The rows used, each counted by its frequency weight."""
        return self._record.nobs

    @property
    def n_missing(self) -> int:
        """The rows dropped for a missing value."""
        return self._record.n_missing

    @property
    def missing(self) -> pd.Series:
        """The number of missing values in each column that has any."""
        return tables.series(dict(self._record.missing), dtype="int64")
