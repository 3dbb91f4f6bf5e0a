"""The estimates of several fits in one table: a row for each variable or level, and a column for each model."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import MAX_CHOICES, DataError, listing
from ..formula.encoding import term_name
from ..records.absorbed import AbsorbedRecord
from ..records.record import Record
from .figures import count, fixed
from .labels import Meaning, Part, is_constant, meanings, variable_of, words
from .markup import Layout, Row

_MAX_EXTRA_DECIMALS = 6
_MAX_FIXED = 1e6
"""From here on a figure is written with an exponent."""
_MIN_P_VALUE = 0.001
"""Journals print a smaller one as an inequality."""


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float
    p_value: float


class Source(NamedTuple):
    """What the table takes from one fit, or from one outcome of a multinomial fit."""

    record: Record
    outcome: str
    estimates: Mapping[str, Estimate]
    """By the coefficient's name."""
    joint_p_value: Callable[[Sequence[str]], float]
    """Of the coefficients with these names."""


class Style(NamedTuple):
    odds: bool
    """Whether the estimates are odds ratios, and not coefficients."""
    limits: str
    """Such as "95% Wald limits"."""
    digits: int
    p_values: bool
    labels: Mapping[str, str]
    terms: Sequence[str] | None
    per: Mapping[str, float]


class _Cell(NamedTuple):
    text: str
    p_value: float = math.nan
    note: str = ""


class _Entry(NamedTuple):
    """One fit's cell in one row. Rows with the same `group` stay together."""

    group: Hashable
    level: str | None
    label: str
    """Of the group."""
    variables: frozenset[str]
    cell: _Cell


def side_by_side(columns: Sequence[tuple[str, Sequence[Source]]], style: Style) -> Layout:
    labels: dict[Hashable, str] = {}
    groups: dict[Hashable, dict[str | None, dict[int, _Cell]]] = {}
    for place, (name, sources) in enumerate(columns):
        for entry in (entry for source in sources for entry in _entries(source, style)):
            if style.terms is not None and not entry.variables <= set(style.terms):
                continue
            labels.setdefault(entry.group, entry.label)
            cells = groups.setdefault(entry.group, {}).setdefault(entry.level, {})
            if place in cells:
                raise DataError(
                    f"two fits in the column {name!r} have an estimate for {entry.label!r}; give each a column of its "
                    "own, or choose the variables to show with terms=[...]"
                )
            cells[place] = entry.cell

    body = []
    notes = [_caption(columns, style)]
    for group, levels in groups.items():
        for level, cells in levels.items():
            row = [cells.get(place, _Cell("")) for place in range(len(columns))]
            texts = _with_p_values([cell.text for cell in row], [_p_value(cell.p_value) for cell in row], style)
            if level is None:
                body.append(Row(labels[group], texts))
            else:
                body.append(Row(level, texts, heading=labels[group]))
            notes += [cell.note for cell in row if cell.note]
    names = [name for name, _ in columns]
    header = _with_p_values(names, [f"p ({name})" if len(names) > 1 else "p" for name in names], style)
    return Layout(header, body, _footer(columns, style), list(dict.fromkeys(notes)))


def check_names(records: Sequence[Record], names: Sequence[str], option: str) -> None:
    known = dict.fromkeys(variable_of(atom) for record in records for atom in record.spec.atoms)
    if unknown := [name for name in names if name not in known]:
        raise DataError(
            f"{option}= names {listing(unknown)}, which no fit has; they have {listing(known, MAX_CHOICES)}"
        )


def _with_p_values(cells: Sequence[str], p_values: Sequence[str], style: Style) -> list[str]:
    if not style.p_values:
        return list(cells)
    return [text for pair in zip(cells, p_values, strict=True) for text in pair]


def _entries(source: Source, style: Style) -> Iterator[_Entry]:
    encoding = source.record.encoding
    known = meanings(encoding)
    levels = {variable_of(factor.atom): [factor.names[k] for k in factor.order] for factor in encoding.factors}
    groups: dict[Meaning, dict[str, Meaning]] = {}
    for name in source.estimates:
        if name in known:
            groups.setdefault(_group(known[name], style), {})[name] = known[name]
    for group, members in groups.items():
        if style.odds and is_constant(group):
            continue
        variables = frozenset(part.variable for part in group)
        name = next(iter(members))
        if len(group) == 1 and group[0].kind in ("contrast", "deviation"):
            [factor] = group
            found = {meaning[0].level: _cell(source.estimates[member], style) for member, meaning in members.items()}
            label = style.labels.get(factor.variable, factor.variable)
            if factor.kind == "contrast":
                found[factor.baseline] = _Cell("reference")
            else:
                label += ", against the mean of its levels"
            for level in levels[factor.variable]:
                if level in found:
                    yield _Entry((factor.variable, factor.kind), level, label, variables, found[level])
            continue
        label = words(group, style.labels)
        if name in style.per:
            label += f" (per {style.per[name]:g})"
        if group != members[name]:
            p_value = source.joint_p_value(list(members)) if style.p_values else math.nan
            cell = _Cell("curve", p_value, _curve_note(style))
        else:
            cell = _cell(source.estimates[name], style, _product_note(group, style))
        yield _Entry(frozenset(group), None, label, variables, cell)
    if not style.odds:
        for name, estimate in source.estimates.items():
            if name not in known:  # a threshold of an ordinal model
                yield _Entry("thresholds", name, "Thresholds", frozenset(), _cell(estimate, style))


def _group(meaning: Meaning, style: Style) -> Meaning:
    """The meaning without what tells apart the levels of a lone factor, or for odds ratios the columns of a curve."""
    if len(meaning) == 1 and meaning[0].kind in ("contrast", "deviation"):
        return (meaning[0]._replace(level=""),)
    return tuple(Part(part.variable, "curve") if style.odds and part.kind == "curve" else part for part in meaning)


def _curve_note(style: Style) -> str:
    note = "A curve has no single odds ratio"
    return f"{note}; its p-value is a Wald test of all its columns." if style.p_values else f"{note}."


def _product_note(meaning: Meaning, style: Style) -> str:
    if sum(part.kind != "indicator" for part in meaning) < 2:
        return ""
    margins = "a variable's own row holds where the others in a product are zero or at their reference."
    return f"A product's figure is a ratio of odds ratios, and {margins}" if style.odds else margins.capitalize()


def _cell(estimate: Estimate, style: Style, note: str = "") -> _Cell:
    value, lower, upper, p_value = estimate
    if math.isnan(value):
        return _Cell("not estimable", p_value)
    decimals = _decimals(estimate, style)
    shown = [_figure(x, decimals) for x in (value, lower, upper)]
    if math.isinf(value) or (style.odds and value == 0):
        note = "An infinite estimate, or an odds ratio of 0, is the limit that separation leads to."
    if math.isnan(lower) and math.isnan(upper):
        return _Cell(shown[0], p_value, note)
    return _Cell(f"{shown[0]} ({shown[1]}, {shown[2]})", p_value, note)


def _decimals(estimate: Estimate, style: Style) -> int:
    """More than were asked for, if those would make the limits equal or round the estimate to nothing."""
    for decimals in range(style.digits, style.digits + _MAX_EXTRA_DECIMALS):
        value, lower, upper = (round(x, decimals) for x in estimate[:3])
        is_lost = value == 0 and estimate.value != 0 and (style.odds or lower == 0 or upper == 0)
        if lower != upper and not is_lost:
            return decimals
    return style.digits + _MAX_EXTRA_DECIMALS


def _figure(x: float, decimals: int) -> str:
    if math.isinf(x):
        return "Inf" if x > 0 else "-Inf"
    if x == 0:
        return "0"
    return f"{x:.1e}" if abs(x) >= _MAX_FIXED else f"{x:z.{decimals}f}"


def _p_value(p: float) -> str:
    return f"<{_MIN_P_VALUE}" if p < _MIN_P_VALUE else fixed(p, 3)


def _caption(columns: Sequence[tuple[str, Sequence[Source]]], style: Style) -> str:
    outcomes = {source.outcome for _, sources in columns for source in sources}
    subject = f" for {outcomes.pop()}" if len(outcomes) == 1 else ""
    estimates = "Odds ratios" if style.odds else "Coefficients"
    return f"{estimates}{subject}, with {style.limits}."


def _footer(columns: Sequence[tuple[str, Sequence[Source]]], style: Style) -> list[Row]:
    """What sets the fits apart, and then their sizes."""
    sources = [source for _, column in columns for source in column]
    rows = []

    def add(label: str, describe: Callable[[Sequence[Source]], str]) -> None:
        cells = [describe(column) for _, column in columns]
        if any(cells):
            rows.append(Row(label, _with_p_values(cells, [""] * len(cells), style)))

    def add_text(label: str, text: Callable[[Source], str]) -> None:
        add(label, lambda column: "; ".join(filter(None, dict.fromkeys(map(text, column)))))

    if len({source.outcome for source in sources}) > 1:
        add_text("Outcome", lambda source: source.outcome)
    if any(source.record.method.link != "logit" for source in sources):
        add_text("Link", lambda source: source.record.method.link)
    add_text("Penalty", lambda source: "Firth" if source.record.method.firth else "")
    add_text("Absorbed", lambda source: _absorbed(source.record))
    add_text("Bias correction", lambda source: "analytic" if _is_corrected(source.record) else "")
    add_text("Matched on", lambda source: _strata(source.record))
    add_text("Errors", lambda source: _errors(source.record))
    add("n", lambda column: _span([source.record.nobs for source in column]))
    add("Sets", lambda column: _span([source.record.sets.used for source in column if source.record.sets]))
    if any("trials" in source.record.spec.roles for source in sources):
        add("Trials", lambda column: _span([source.record.counts.sum() for source in column]))
    add("Events", lambda column: _span([source.record.counts[1] for source in column if _counts_events(source.record)]))
    return rows


def _absorbed(record: Record) -> str:
    return ", ".join(map(term_name, record.spec.effects))


def _is_corrected(record: Record) -> bool:
    return isinstance(record, AbsorbedRecord) and record.bias_correction


def _strata(record: Record) -> str:
    return record.spec.roles["strata"].name if record.spec.is_conditional else ""


def _errors(record: Record) -> str:
    if record.spec.cluster_ways:
        return f"clustered by {' and '.join(map(term_name, record.spec.cluster_ways))}"
    return "" if record.method.cov_type == "nonrobust" else f"robust ({record.method.cov_type})"


def _counts_events(record: Record) -> bool:
    """Sampling weights leave only a weighted total, which is no count."""
    return record.encoding.response is None and "sampling_weights" not in record.spec.roles


def _span(counts: Sequence[float]) -> str:
    """Fits that share a column may differ in their rows."""
    if not counts:
        return ""
    ends = sorted({min(counts), max(counts)})
    return " to ".join(map(count, ends))
