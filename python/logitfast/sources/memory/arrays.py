"""A matrix of predictors with vectors beside it, as `fit_arrays` takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ...errors import DataError
from ..kinds import FLOATS, ColumnType
from ..source import Settings
from .frames import Columns, Held, hold, is_sparse
from .indexes import index_of, shared_index
from .vectors import as_column, with_plain_booleans

_CORE_TYPE_CODES = "fd?bBhHiIlLqQ"
"""NumPy's codes for what the core reads in place: float32, float64, booleans and every integer."""


class Csr(NamedTuple):
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int


def is_matrix(X: object) -> bool:
    """Whether `X` has no column names, as opposed to a table, a file or a list of files."""
    listed = isinstance(X, list | tuple) and (not X or isinstance(X[0], list | tuple | np.ndarray))
    return isinstance(X, np.ndarray) or listed or is_sparse(X)


class Matrix:
    """`X` in the form that the core reads: one array, a sparse matrix, or a frame's columns.

    Of a table, only the `columns` are taken, if any are given.
    """

    def __init__(self, X: Any, settings: Settings, columns: tuple[str, ...] | None = None) -> None:
        self.index: Any = None
        self.names: Sequence[str] | None = None
        self.sparse: Any = None
        self.parts: list[Any] = []
        if type(X) is not np.ndarray and (table := hold(X, settings)) is not None:
            self._take_table(table, tuple(table.names()) if columns is None else columns)
        elif type(X) is not np.ndarray and is_sparse(X):
            self.rows, self.width = _shape(X)
            self.sparse = X.tocsr()
        else:
            self.parts = [_dense(X)]
            self.rows, self.width = self.parts[0].shape

    def _take_table(self, table: Held, names: tuple[str, ...]) -> None:
        self.names = names
        for name, column_type in zip(names, table.types(names), strict=True):
            if column_type.kind == "label" or column_type.categorical:
                raise DataError(f"column {name!r} of X holds labels; lf.fit with a formula codes them for you")
        self.rows = table.known_rows
        self.width = len(names)
        self.parts = table.parts(names)
        self.index = table.index(names)

    def csr(self, canonical: bool) -> Csr:
        """The rows compressed. Sorting the indices takes a copy, so that is done only if the core finds it needed."""
        if self.sparse is None:
            frame = _core.Frame(self.rows, self.parts, _core.Screen({}), 1)
            dense = np.column_stack([frame.evaluate({"column": j}) for j in range(self.width)])
            rows, columns = np.nonzero(dense)
            return Csr(np.searchsorted(rows, np.arange(self.rows + 1)), columns, dense[rows, columns], self.width)
        matrix = self.sparse
        if canonical:
            matrix = matrix.copy()
            try:
                matrix.check_format()
            except ValueError as error:
                raise DataError(f"the sparse matrix X is damaged: {error}") from error
            matrix.sum_duplicates()
        return Csr(matrix.indptr, matrix.indices, _numbers(matrix.data), self.width)


def _shape(X: Any) -> tuple[int, int]:
    if X.ndim != 2:
        mend = "; write X.reshape(-1, 1) for one predictor, or [X] for one row" if X.ndim == 1 else ""
        raise DataError(f"X must have two dimensions, a row for each observation, but has the shape {X.shape}{mend}")
    rows, width = X.shape
    return rows, width


def _numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype.char in _CORE_TYPE_CODES and array.dtype.isnative:
        return with_plain_booleans(array)
    try:
        if array.dtype.kind in "fiuO":
            return array.astype(np.float64)
    except (ValueError, TypeError):
        pass
    raise DataError(f"X must hold real numbers, not {array.dtype}; lf.fit with a formula takes labels and dates")


def _dense(X: Any) -> np.ndarray:
    if type(X) is not np.ndarray:
        if isinstance(X, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(X), np.nan, _dense(X.filled(0)))
        try:
            X = np.asarray(X)
        except ValueError as error:
            raise DataError(f"X is not a table of numbers: {error}") from error
    _shape(X)
    return _numbers(X)


class Arrays(Columns):
    """The matrix supplies the first columns, the `predictors`; a sparse one is read as a whole instead."""

    def __init__(
        self,
        matrix: Matrix,
        predictors: Sequence[str],
        vectors: Mapping[str, Any],
        sparse: bool,
        settings: Settings,
        listed: bool = True,
    ) -> None:
        """Unless the predictors are `listed`, a job names only its vectors, and gets the matrix all the same."""
        self._listed = len(predictors) if listed else 0
        self.matrix = matrix
        self.predictors = predictors
        self.sparse = sparse
        self.canonical = False
        super().__init__(vectors, settings)

    def _length(self) -> int:
        return self.matrix.rows

    def names(self) -> Sequence[str]:
        return [*self.predictors, *self.data]

    def column(self, name: str) -> Any:
        if name not in self._columns:
            values = self.data[name]
            if getattr(values, "ndim", 1) == 2 and values.shape[1] == 1:
                values = values.iloc[:, 0] if hasattr(values, "iloc") else np.ravel(values)
            column = as_column(name, values)
            self._columns[name] = column
            if len(column) != self.matrix.rows:
                raise DataError(f"X has {self.matrix.rows:,} rows, but {name} has the length {len(column):,}")
        return self._columns[name]

    def index(self, columns: Sequence[str]) -> Any:
        indexes = [("X", self.matrix.index)]
        for name, values in self.data.items():
            if type(values) is not np.ndarray:
                indexes.append((name, index_of(values)))
        return shared_index(indexes)

    def infinite_in(self, row: int) -> str:
        """The column of an infinity in this row of a sparse matrix, which the core knows only as a whole."""
        starts, columns, values, _ = self.matrix.csr(self.canonical)
        entries = slice(starts[row], starts[row + 1])
        first_infinite = np.isinf(values[entries]).argmax()
        return self.predictors[int(columns[entries][first_infinite])]

    def types(self, columns: tuple[str, ...]) -> tuple[ColumnType, ...]:
        vectors = tuple(map(self.type_of, columns[self._listed :]))
        self.index(columns)
        return (FLOATS,) * self._listed + vectors

    def frame(self, columns: tuple[str, ...], screen: _core.Screen) -> _core.Frame:
        matrix = self.matrix
        threads = self.settings.thread_count()
        vectors = self.parts(columns[self._listed :])
        if self.sparse:
            # The core checks the indices as it takes the matrix, before it reads any row's values.
            try:
                return _core.Frame(matrix.rows, vectors, screen, threads, matrix.csr(self.canonical))
            except _core.Fault as outcome:
                if outcome.args[0]["kind"] != "unsorted_indices":
                    raise
            self.canonical = True
            return _core.Frame(matrix.rows, vectors, screen, threads, matrix.csr(self.canonical))
        parts = matrix.parts if matrix.sparse is None else [_numbers(matrix.sparse.toarray())]
        return _core.Frame(matrix.rows, parts + vectors, screen, threads)
