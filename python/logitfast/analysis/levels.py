"""How well a multinomial or ordinal model predicts its outcomes, and Brant's test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..errors import DataError, listing
from ..formula.encoding import term_name
from ..formula.lowering import folded
from ..records.record import BaseRecord, Record
from ..sources.labels import Label
from ..sources.source import Settings
from ..text import printable_lines
from . import tables
from .access import Observed, with_outcomes
from .discrimination import judged
from .hypotheses import chi_square_row, chi_square_table, other_rows
from .prediction import Tolerance
from .predictors import Opened
from .selection import RowCount, Selection, annotated

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Confusion:
    """How often the most probable outcome is the one that occurred."""

    table: pd.DataFrame
    """Counts, with a row for each observed outcome and a column for each predicted one."""
    accuracy: float
    baseline_accuracy: float
    """The accuracy of always guessing the commonest outcome."""
    n_rows: int
    n_unseen: int
    """The rows that `unseen="drop"` left out."""

    def _figures(self) -> list[str]:
        return [
            f"accuracy {self.accuracy:.1%} (baseline {self.baseline_accuracy:.1%})",
            str(RowCount(self.n_rows, self.n_unseen)),
        ]

    def __repr__(self) -> str:
        return "\n".join([printable_lines(str(self.table)), "", *self._figures()])

    def _repr_html_(self) -> str:
        return self.table.to_html() + "".join(f"<p>{line}</p>" for line in self._figures())


def confusion(record: BaseRecord, seen: Observed) -> np.ndarray:
    """Counts of the observed by the most probable outcome."""
    counts = np.array(record.scored_levels().confusion(seen.rows, seen.outcome))
    return np.asarray(counts / record.statistics["mean_weight"])


def classification(record: BaseRecord, data: Any, settings: Settings, selection: Selection) -> Confusion:
    counts, count = judged(record, data, settings, selection, lambda seen: confusion(record, seen))
    levels = list(record.response.values)
    table = tables.frame(tables.counts(counts), levels, levels)
    return Confusion(
        table.rename_axis(index="observed", columns="predicted"),
        accuracy=float(counts.trace() / counts.sum()),
        baseline_accuracy=float(counts.sum(axis=1).max() / counts.sum()),
        n_rows=count.used,
        n_unseen=count.unseen,
    )


def evaluate(record: BaseRecord, data: Any, settings: Settings, selection: Selection) -> pd.Series:
    def job(seen: Observed) -> dict[str, float]:
        scores = record.scored_levels().evaluate(seen.rows, seen.outcome)
        counts = confusion(record, seen)
        return {
            "n": counts.sum(),
            "log_loss": scores["log_loss"],
            "brier": scores["brier"],
            "accuracy": counts.trace() / counts.sum(),
        }

    scores, count = judged(record, data, settings, selection, job)
    return annotated(tables.series(scores), count)


def intervals(record: Record, opened: Opened, data: Any, alpha: float, tolerance: Tolerance) -> pd.DataFrame:
    """It keeps the index of a pandas frame, so that the two line up."""
    import pandas as pd

    z = record.prediction_critical(alpha)
    opened = opened.tolerating(tolerance)
    levels = _core.Levels(record.completed)
    figures = ["probability", "lower", "upper"]
    columns = pd.MultiIndex.from_product([figures, record.response.values], names=[None, "outcome"])
    with opened.source:
        values = opened.per_row(len(columns), lambda frame: levels.intervals(frame, z, tolerance.is_lenient))
    return pd.DataFrame(values.T, data.index if isinstance(data, pd.DataFrame) else None, columns, copy=False)


def as_binary(seen: Observed, events: Sequence[Label]) -> Observed:
    """The same rows, with a response that is one for these outcomes and zero for the rest."""
    layout = seen.opened.layout
    assert layout.spec.response is not None
    node = layout.spec.response.source
    successes = folded("or", [layout.lowering.has_level(node, label) for label in events])
    return seen._replace(outcome={**layout.outcome(successes), "drop_unseen": seen.outcome["drop_unseen"]})


def brant_refusal(record: Record) -> str | None:
    """Why Brant's test does not apply to an ordinal fit."""
    if record.method.link != "logit":
        return f"Brant's test is for the logit link; a {record.method.link} model does not assume proportional odds"
    if record.design_based:
        return f"Brant's test takes the rows to be independent and unweighted, so it fails under {record.design_based}="
    if len(record.response.labels) == 2:
        return "with two outcomes there is one threshold, so the odds are proportional by definition"
    if not record.spec.atoms:
        return "the model has no slopes, so there is nothing to test"
    if absent := [level for level, count in zip(record.response.values, record.counts, strict=True) if count == 0]:
        return f"Brant's test needs every outcome, and this group has no {listing(absent)}; fit it alone, with where="
    return None


def brant_tests(record: Record, seen: Observed) -> pd.DataFrame:
    """Wald tests that a binary logit at each threshold has the same slopes (Brant, 1990)."""
    labels = record.response.labels
    cuts = [as_binary(seen, labels[above:]).outcome for above in range(1, len(labels))]
    spans = list(map(list, record.coefficients.spans[1:]))
    every = [position for span in spans for position in span]
    tests = record.scored_levels().brant(seen.rows, cuts, [*spans, every])
    names = [*map(term_name, record.spec.terms[1:]), "Overall"]
    return chi_square_table(names, [chi_square_row(chi2, df) for chi2, df in tests])


def proportional_odds_test(record: Record, data: Any, settings: Settings) -> pd.DataFrame:
    if reason := brant_refusal(record):
        raise DataError(reason)

    def job(seen: Observed) -> pd.DataFrame:
        if not seen.are_fitted(record):
            raise other_rows()
        table = brant_tests(record, seen)
        notes = []
        if (table["chi2"].isna() & (table["df"] > 0)).any():
            notes.append("NaN: the binary logit at some threshold is separated; merge rare outcomes or levels.")
        return annotated(table, RowCount(seen.used), notes)

    return with_outcomes(record, data, settings, job)
