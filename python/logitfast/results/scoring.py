"""The part of a result that needs one probability for each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core, analysis
from ..records.record import Record
from ..sources.source import Settings
from .base import Fitted
from .model import Model

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.access import Opened
    from ..analysis.discrimination import Classification
    from ..export.sql import Predictor


class Probabilities(Fitted[Record], Model):
    """Predictions, and how well they tell the two outcomes apart."""

    __slots__ = ()

    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        encoding = self._record.encoding
        source, layout = analysis.access.open_predictors(
            encoding.spec, encoding.types, encoding.levels, data, settings, offset, keep
        )
        return analysis.access.Opened(source, layout, encoding.state, encoding.names)

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        scored = self._record.estimate.scored({})
        return lambda frame: scored.predict(frame, kind, lenient)

    def _plain_predictor(self) -> Predictor:
        from ..export.format2 import estimate_fields
        from ..export.sql import Predictor

        encoding = self._record.encoding
        estimate = estimate_fields(self._record.estimate)
        return Predictor(encoding.blueprint(), estimate, encoding.spec, encoding.types)

    @property
    def event(self) -> Any:
        """The label of the response that is modelled."""
        return self._record.outcomes.event

    def classification(self, data: Any, cutoff: float = 0.5) -> Classification:
        """How often the outcome is guessed right, taking a probability of `cutoff` or more as the event."""
        return analysis.discrimination.classification(self._record, data, self._settings, cutoff)

    def auc(self, data: Any) -> float:
        """The exact area under the ROC curve."""
        return analysis.discrimination.auc(self._record, data, self._settings)

    def roc(self, data: Any) -> pd.DataFrame:
        """Up to 1,000 exact points of the ROC curve: `threshold`, `fpr` and `tpr`."""
        return analysis.discrimination.roc(self._record, data, self._settings)

    def calibration(self, data: Any, groups: int = 10) -> pd.DataFrame:
        """Predicted against observed proportions, in groups of about equal size by rising probability."""
        return analysis.discrimination.calibration(self._record, data, self._settings, groups)

    def hosmer_lemeshow(self, data: Any, groups: int = 10) -> pd.Series:
        """The Hosmer-Lemeshow test on the groups of `calibration`: `chi2`, `df` and `p_value`."""
        return analysis.discrimination.hosmer_lemeshow(self._record, data, self._settings, groups)
