"""Coefficients that can score new rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa

from .. import _core, analysis
from ..analysis import tables
from ..analysis.prediction import InvalidValues, Kind, Tolerance, UnseenLevels, checked, kept_columns, output_names
from ..errors import DataError, MissingExtraError
from ..formula.lowering import Lowering
from ..records.record import Link, check_link
from ..sources.dispatch import open_distributed
from ..sources.source import Settings
from .base import Immutable
from .storable import Storable

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.predictors import Opened
    from ..export.model_file import Document, Fields
    from ..export.sql import Predictor
    from ..formula.coefficients import ResponseLevels
    from ..formula.expression import Atom
    from ..prepare.published import PublishedTerms
    from ..sources.distributed.pieces import Piece
    from ..sources.labels import Label

_BATCH_ROWS = 1 << 20
_NO_LABEL = "\0"
"""Stands for a baseline whose name is not known."""


class Model(Immutable):
    """Whatever can score rows, such as a `Fit`. `Model.from_params` makes one from published coefficients.

    Example:
        >>> isinstance(lf.Model.from_params({"x": 1.0}), lf.Model)
        True
    """

    __slots__ = ()

    @staticmethod
    def from_params(params: Mapping[str, float] | pd.Series, link: Link = "logit") -> Model:
        """A model from coefficients that were fitted elsewhere.

        Args:
            params: The coefficients, named as a fit names them, such as `log(sales)` and `plan[T.pro]`.
            link: The link that they were fitted with.

        Returns:
            A model that has `predict`, `predict_batches`, `to_sql` and `save`.

        Raises:
            DataError: If a coefficient is not a finite number, or the link is unknown.
            FormulaError: If a name cannot be read, or needs the original data, as a spline does.

        Example:
            >>> lf.Model.from_params({"Intercept": -4.0, "sales": 0.002}).predict({"sales": [2000]})
            array([0.5])
        """
        if not hasattr(params, "items"):
            raise DataError(
                f'params must map names to coefficients, such as {{"Intercept": -4.1}}, not {params!r:.200}'
            )
        return Published({str(name): value for name, value in params.items()}, link)

    @abstractmethod
    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        """The columns that a prediction reads."""

    @abstractmethod
    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        """What scores each part of the opened data: all its rows for each of `output_names` in turn."""

    @property
    def _response(self) -> ResponseLevels | None:
        """The outcomes of a model that predicts each of several."""
        return None

    def predict(
        self,
        data: Any,
        kind: Kind = "probability",
        unseen: UnseenLevels = "error",
        *,
        invalid: InvalidValues = "error",
        offset: Any = None,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Score each row.

        Args:
            data: The rows: any source, or one record such as `{"age": 40, "plan": "pro"}`, or a list of records.
            kind: What is predicted.
            unseen: For a level that the fit never saw. "baseline" scores it as its factor's baseline.
            invalid: For a row in which a number is not finite, such as the logarithm of zero.
            offset: The rows' offsets, after `fit_arrays`.
            threads: As for `lf.fit`, whose value is the default.
            memory_limit: The same.
            progress: The same.

        Returns:
            An array with a value for each row, and NaN where a predictor is missing. A Dask or Spark frame gives a lazy
            frame of the same engine: its columns, and then one named after `kind`. A multinomial or ordinal model gives
            a column for each of its `levels`, named like `probability_bus`.

        Raises:
            DataError: If a column is absent or of another type than in the fit, or a row cannot be scored.

        Example:
            >>> fit.predict(new_customers, unseen="baseline", invalid="nan")  # doctest: +SKIP
        """
        tolerance = checked(kind, unseen, invalid)
        settings = self._settings.overridden(Settings(threads, memory_limit, progress))
        if (cluster := open_distributed(data, settings)) is None:
            values = self._predict(kind, tolerance, settings, data, offset)
            return values[0] if self._response is None else values.T
        outputs = output_names(kind, self._response)
        if taken := [name for name in cluster.names() if name in outputs]:
            raise DataError(
                f"the column {taken[0]!r} has the name that the predictions take; rename it or leave it out"
            )
        settings.thread_count()  # a bad option is refused now, and not when the frame is computed
        columns = self._open(cluster.outline(), settings, offset).layout.columns
        return cluster.with_columns(outputs, columns, partial(_predict_piece, self, kind, tolerance, settings))

    def _predict(
        self, kind: str, tolerance: Tolerance, settings: Settings, data: Any, offset: Any = None
    ) -> np.ndarray:
        """An array with a row for each of `output_names`."""
        opened = self._open(data, settings, offset).tolerating(tolerance)
        outputs = output_names(kind, self._response)
        with opened.source:
            return opened.per_row(len(outputs), self._predictor(opened, kind, tolerance.is_lenient))

    def predict_batches(
        self,
        data: Any,
        keep: str | Sequence[str] = (),
        kind: Kind = "probability",
        unseen: UnseenLevels = "error",
        *,
        invalid: InvalidValues = "error",
        offset: Any = None,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        progress: bool | None = None,
    ) -> pa.RecordBatchReader:
        """The predictions as a stream, in bounded memory.

        Args:
            data: The rows.
            keep: Columns to pass through, such as an id.
            kind: What is predicted.
            unseen: As for `predict`.
            invalid: As for `predict`.
            offset: The rows' offsets, after `fit_arrays`.
            threads: As for `lf.fit`, whose value is the default.
            memory_limit: The same.
            progress: The same.

        Returns:
            The columns in `keep`, and then one named after `kind`, which is null where `predict` gives NaN.

        Raises:
            DataError: As `predict` does, when the stream reaches the row.

        Example:
            >>> fit.predict_batches("new/", keep="id").read_all()  # doctest: +SKIP
        """
        settings = self._settings.overridden(Settings(threads, memory_limit, progress))
        return self._stream(data, keep, kind, checked(kind, unseen, invalid), offset, settings)[0]

    def to_sql(self, dialect: Literal["duckdb", "sqlite", "postgres", "spark"] = "duckdb") -> str:
        """One SQL expression for each row's probability, to score a table where it lies. It needs sqlglot.

        The expression names the model's columns. It is null where `predict` gives NaN or refuses the row.

        Args:
            dialect: The engine that will run it.

        Returns:
            The text of the expression.

        Raises:
            DataError: The dialect is unknown, or SQL cannot express a part of the model.
            MissingExtraError: sqlglot is not installed.

        Example:
            >>> duckdb.sql(f"SELECT id, {fit.to_sql()} AS risk FROM patients")
        """
        if find_spec("sqlglot") is None:
            raise MissingExtraError("to_sql needs sqlglot; run: pip install 'logitfast[sql]'")
        from ..export.sql import to_sql

        return to_sql(self._plain_predictor(), dialect)

    def _plain_predictor(self) -> Predictor:
        """What `_predictor` scores with, as plain data."""
        raise DataError(f"to_sql cannot express this kind of model ({type(self).__name__}); use predict")

    def _stream(
        self, data: Any, keep: str | Sequence[str], kind: str, tolerance: Tolerance, offset: Any, settings: Settings
    ) -> tuple[pa.RecordBatchReader, Sequence[str]]:
        """The stream of predictions, and the files that it reads."""
        outputs = output_names(kind, self._response)
        kept = kept_columns(keep, outputs)
        opened = self._open(data, settings, offset, kept).tolerating(tolerance)
        schema = opened.source.kept_schema(kept)
        for name in outputs:
            schema = schema.append(pa.field(name, pa.float64()))

        def batches() -> Iterator[pa.RecordBatch]:
            with opened.source:
                for values, part in opened.map_parts(self._predictor(opened, kind, tolerance.is_lenient), kept):
                    scores = map(_with_nulls, values.reshape(len(outputs), -1))
                    yield from pa.Table.from_arrays([*part.kept, *scores], schema=schema).to_batches(_BATCH_ROWS)

        return pa.RecordBatchReader.from_batches(schema, batches()), opened.source.files


class Published(Model, Storable):
    """A model that is known only by its coefficients.

    Example:
        >>> lf.Model.from_params({"Intercept": -4.12, "sales": 0.00019}).save("published.json")  # doctest: +SKIP
    """

    __slots__ = ("_link", "_terms")
    _link: str
    _terms: PublishedTerms

    _KIND = "published"
    _files = ()

    def __init__(self, params: Mapping[str, float], link: str) -> None:
        from ..prepare.published import PublishedTerms

        check_link(link)
        object.__setattr__(self, "_link", link)
        object.__setattr__(self, "_terms", PublishedTerms(params))
        object.__setattr__(self, "_settings", Settings())

    def __repr__(self) -> str:
        return f"Model.from_params({self._terms.params!r}, link={self._link!r})"

    def _fields(self) -> Fields:
        return {"link": self._link, "terms": list(self._terms.params), "params": list(self._terms.params.values())}

    @classmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        fields = document.fields
        return cls(dict(zip(fields["terms"], fields["params"], strict=True)), fields["link"])

    @property
    def params(self) -> pd.Series:
        """The coefficients, as they were given."""
        return tables.series(self._terms.params)

    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        levels = {atom.name: names for atom, names in self._terms.levels.items()}
        source, layout = analysis.predictors.open_predictors(self._terms.spec, {}, levels, data, settings, offset, keep)
        return analysis.predictors.Opened(source, layout, {}, list(self._terms.params))

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        lowering = opened.layout.lowering

        def scorer(baselines: Mapping[Atom, Label]) -> _core.Scored:
            blueprint, coefficients = self._terms.design(lowering, baselines)
            return _core.Scored(_core.Problem(blueprint, {}, self._link), coefficients)

        if opened.layout.screening.get("unseen_as_baseline"):
            fixed = scorer(dict.fromkeys(self._terms.unnamed_baselines, _NO_LABEL))
            return lambda frame: fixed.predict(frame, kind, lenient)

        baselines: dict[Atom, Label] = {}
        scored = scorer(baselines)

        def predict(frame: _core.Frame) -> np.ndarray:
            nonlocal baselines, scored
            found = self._terms.find_baselines(lowering, frame, baselines)
            if found != baselines:
                baselines = found
                scored = scorer(found)
            return scored.predict(frame, kind, lenient)

        return predict

    def _plain_predictor(self) -> Predictor:
        from ..export.sql import Predictor
        from ..prepare.implied_types import implied_types

        terms = self._terms
        types = implied_types(terms)
        blueprint, coefficients = terms.design(Lowering(types), {})
        open_factors = [k for k, atom in enumerate(terms.levels) if atom in terms.unnamed_baselines]
        estimate = {"link": self._link, "coefficients": coefficients}
        return Predictor(blueprint, estimate, terms.spec, types, open_factors)


def _with_nulls(scores: np.ndarray) -> pa.Array:
    """The scores in Arrow, uncopied, with null in place of NaN."""
    validity = np.packbits(~np.isnan(scores), bitorder="little")
    return pa.Array.from_buffers(pa.float64(), len(scores), [pa.py_buffer(validity), pa.py_buffer(scores)])


def _predict_piece(model: Model, kind: str, tolerance: Tolerance, settings: Settings, piece: Piece) -> np.ndarray:
    """What a worker of a cluster runs."""
    from ..sources.distributed.pieces import PieceSource, on_worker

    return model._predict(kind, tolerance, settings, PieceSource(piece, on_worker(settings)))
