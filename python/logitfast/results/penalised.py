"""The result of a fit with a penalty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from ..analysis import tables
from ..errors import NoInferenceError
from ..records.penalised import PenalisedRecord
from ..sources.source import Settings
from .absent import ExplainsAbsence
from .levels import LevelProbabilities, only_for_two_outcomes
from .margins import Margins
from .scoring import Probabilities
from .storable import Storable

if TYPE_CHECKING:
    import pandas as pd

    from ..export.model_file import Document, Fields
    from ..export.sql import Predictor
    from ..render.page import Summary


def no_inference(name: str) -> NoInferenceError:
    return NoInferenceError(
        f"a penalised fit has no {name}: the penalty biases the coefficients towards zero and may select among them, "
        "so standard errors, tests, limits and degrees of freedom do not hold. Judge it by evaluate() on other rows, "
        "or fit without a penalty"
    )


class Penalised(Margins[PenalisedRecord], Storable, ExplainsAbsence):
    """What every penalised fit has."""

    __slots__ = ()

    def _why_absent(self, name: str) -> str:
        return only_for_two_outcomes(name) if hasattr(Probabilities, name) else str(no_inference(name))

    def _fields(self) -> Fields:
        from ..export.format2 import encoding_fields
        from ..export.penalised_file import fit_fields

        return {**encoding_fields(self._record.encoding), **fit_fields(self._record)}

    @classmethod
    def _from_document(cls, document: Document, settings: Settings) -> Self:
        from ..export.format2 import read_encoding
        from ..export.penalised_file import read_fit

        return cls(read_fit(document.fields, read_encoding(document.fields)), settings)

    @property
    def params(self) -> pd.Series:
        """The coefficients, on the scale of the data. Those that the penalty removed are exactly zero."""
        return self._by_term(self._record.params)

    @property
    def selected(self) -> pd.Series:
        """The coefficients that are not zero, without the intercept."""
        record = self._record
        positions = record.path.selected(0)
        return tables.series(record.params[positions], tables.partial_index(record.encoding, positions.tolist()))

    @property
    def penalty(self) -> float:
        """The strength of the penalty."""
        return self._record.penalty

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty: 0 is ridge, and 1 is lasso."""
        return self._record.path.l1_ratio

    @property
    def standardize(self) -> bool:
        """Whether the penalty acts on each coefficient times its column's standard deviation."""
        return self._record.path.standardize

    @property
    def llf(self) -> float:
        """The log-likelihood, with the binomial coefficients and without the penalty."""
        return self._record.scaled("log_likelihood", "binomial")

    @property
    def deviance(self) -> float:
        """The deviance of the rows that were fitted."""
        return self._record.deviance

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each pass over rows, with its `kind`, `rows` and `seconds`. It is not saved."""
        return tables.frame(list(self._record.path.trace), names=["kind", "rows", "seconds"])

    def summary(self) -> Summary:
        """The penalty and what it selected.

        Returns:
            Text that a notebook shows as HTML. Of many coefficients, it lists the largest.

        Example:
            >>> print(fit.summary())
        """
        from ..render.penalised import summarise_fit

        return summarise_fit(self._record)


class PenalisedFit(Penalised, Probabilities[PenalisedRecord]):
    """A ridge, lasso or elastic-net fit. It predicts and is judged like a `Fit`, but has no standard errors or tests.

    Example:
        >>> fit = lf.fit("churned ~ age + plan", customers, penalty=0.01, l1_ratio=1)
        >>> fit.selected
    """

    __slots__ = ()

    _KIND = "penalised"

    def _plain_predictor(self) -> Predictor:
        from ..export.sql import Predictor

        encoding = self._record.encoding
        if encoding.spec.is_wide:
            return super()._plain_predictor()
        reduced = {factor for block in encoding.blocks for factor, has_baseline in block.factors if has_baseline}
        open_factors = set(range(len(encoding.factors))) - reduced
        estimate = {"link": self.link, "coefficients": self._record.params}
        return Predictor(encoding.blueprint(), estimate, encoding.spec, encoding.types, open_factors)


class PenalisedMultinomialFit(Penalised, LevelProbabilities[PenalisedRecord]):
    """The same for several outcomes. Each has its own coefficients, and none is the baseline.

    Example:
        >>> fit = lf.fit("mode ~ age + income", trips, family="multinomial", penalty=0.01)
        >>> fit.params.unstack("outcome")
    """

    __slots__ = ()

    _KIND = "penalised_multinomial"


def penalised_fit(record: PenalisedRecord, settings: Settings, files: Sequence[str]) -> Any:
    """The result of the class that suits the record's family."""
    result = PenalisedFit if record.encoding.response is None else PenalisedMultinomialFit
    return result(record, settings, files)
