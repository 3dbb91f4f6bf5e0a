"""The summary of a fit with absorbed effects: its slopes, and a line for each effect."""

from __future__ import annotations

import math

from ..records.absorbed import AbsorbedRecord
from ..records.notes import short_effects
from . import summary
from .figures import count, fixed, p_value
from .page import Summary, Table, composed


def summarise(record: AbsorbedRecord, alpha: float) -> Summary:
    above = [fact for fact in summary.facts(record) if fact[0] != "Separated rows"]
    if separated := record.statistics["separated_rows"]:
        cause = "the effects and separation" if record.separated else "the effects"
        place = [name for name, _ in above].index("Rows dropped")
        dropped = f"{separated:,} that {cause} predict perfectly"
        if record.n_missing:
            _, missing = above[place]
            dropped = f"{missing}; {dropped}"
        above[place] = ("Rows dropped", dropped)
    if record.bias_correction:
        above.append(("Bias correction", "analytic, of Fernández-Val and Weidner"))
    shown = [*summary.coefficient_tables(record, alpha), *summary.odds_tables(record, alpha), _effects_table(record)]
    below = [*_slopes_test(record), *(fact for fact in summary.measures(record) if fact[0] != "Omnibus test")]
    closing = [*summary.remarks(record), *(f"Data: {message}." for message in short_effects(record))]
    if record.statistics["clustering"]["has_nested_effect"]:
        closing.append("Note: an effect's levels lie within the clusters, so adjusted() has no standard errors.")
    return composed(summary.title(record), above, shown, below, closing)


def _effects_table(record: AbsorbedRecord) -> Table:
    rows = [
        [
            effect.name,
            count(effect.levels),
            fixed(effect.rows_per_level, 1),
            count(effect.one_outcome),
            count(effect.emptied),
        ]
        for effect in record.effect_counts
    ]
    return Table(["Effect", "levels used", "rows per level", "dropped: one outcome", "no rows left"], rows)


def _slopes_test(record: AbsorbedRecord) -> list[tuple[str, str]]:
    """That every slope is zero, with the effects left free."""
    chi2 = record.statistics["wald"]
    df = record.df_slopes
    if record.method.cov_type == "cluster" and record.without_error:
        return []
    if not 0 < df <= record.df_reference or math.isnan(chi2):
        return []
    p = p_value(record.joint_p_value(chi2, df))
    return [("Test of slopes", f"Wald chi-square {fixed(chi2, 3)} on {df:,} df, p {p}")]
