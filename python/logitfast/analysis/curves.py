"""Adjusted risks and odds ratios along one variable, with the observed proportions to set beside them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from ..errors import DataError
from ..formula.tree import Atom
from ..records.record import BaseRecord
from ..sources.labels import Label, tagged
from . import risks
from .access import Observed
from .averaging import Averages, Measure, Questions
from .discrimination import filled, quantile_bins
from .effects import discrete_values
from .levels import as_binary
from .points import Proportions, bin_count, proportions
from .scenarios import Setting, Variables, shown

_EVEN_POINTS = 41
_QUANTILES = np.linspace(0, 1, 21).tolist()
"""A line passes through evenly spaced values and through these, so it is smooth where the rows crowd too."""
_MAX_LEVELS = 30
_FEW_VALUES = 12
_MAX_EDGES = 1000
_MIN_BUDGET = 1 << 20
"""Bytes that the averages may take under any `memory_limit`. A figure takes more."""
_MAX_CURVES = 10
"""As many as matplotlib has colours."""

Subgroup = tuple[Label, ...]
"""A value of each `by` column."""


class Curve(NamedTuple):
    label: str
    """Its outcome and its subgroup, if there are several."""
    x: np.ndarray
    fitted: np.ndarray
    """Rows of the estimate and of its lower and upper limit."""
    observed: Proportions | None = None


class Curves(NamedTuple):
    name: str
    curves: Sequence[Curve]
    levels: Sequence[Label]
    """Of a variable that has only some values. `x` then numbers them."""
    at: Setting
    is_averaged: bool
    """Whether other predictors keep their own values in each row."""
    notes: Sequence[str]
    reference: Label | None = None


def checked_setting(record: BaseRecord, name: str, at: Mapping[str, Any] | None, by: Sequence[str]) -> Setting:
    variables = Variables(record.encoding)
    variables.require([name])
    setting, *others = variables.grid(at)
    if others:
        raise DataError("at= takes one value for each column here; for a curve in each subgroup, use by=")
    if name in setting or name in by:
        raise DataError(f"the curve runs along {name!r}, so at= and by= cannot hold it fixed")
    return setting


class _Axis:
    """The values of a variable at which the curves are computed, and those that each subgroup of the rows spans."""

    x: np.ndarray
    reference: Label
    """The value that odds ratios are against. By default it is the median or the baseline."""

    def __init__(self, record: BaseRecord, seen: Observed, name: str, reference: Label | None = None) -> None:
        self._record = record
        self._name = name
        self.variables = Variables(record.encoding)
        self._all_levels = _levels(record, seen, self.variables, name)
        if math.prod(map(len, seen.by.values())) > _MAX_CURVES:
            raise DataError(f"by= makes more than {_MAX_CURVES} subgroups, too many to tell apart; use adjusted()")
        subgroups = [key for key in itertools.product(*seen.by.values()) if self._scored(seen, key).count(seen.rows)]
        self.notes: list[str] = []
        self.levels: list[Label] = []
        self.spans: dict[Subgroup, np.ndarray] = {}
        """For each subgroup that holds rows, the places among `x` that are drawn."""
        if self._all_levels:
            self.reference = self._all_levels[0] if reference is None else reference
            self._choose_levels(seen, subgroups)
        else:
            self._choose_grid(seen, subgroups, reference)

    def _choose_levels(self, seen: Observed, subgroups: Sequence[Subgroup]) -> None:
        sizes = {key: self._level_bins(seen, key)[:2].sum(axis=0) for key in subgroups}
        totals = np.sum(list(sizes.values()), axis=0)
        present = np.count_nonzero(totals)
        self._shown = np.sort(np.argsort(-totals, kind="stable")[: min(present, _MAX_LEVELS)])
        if present > _MAX_LEVELS:
            self.notes.append(f"The {present - _MAX_LEVELS:,} rarest levels are not shown.")
        self.levels = [self._all_levels[k] for k in self._shown]
        self.x = np.arange(len(self.levels), dtype=float)
        self.spans = {key: np.flatnonzero(level_sizes[self._shown]) for key, level_sizes in sizes.items()}

    def _choose_grid(self, seen: Observed, subgroups: Sequence[Subgroup], reference: Label | None) -> None:
        quantiles = self._scored(seen, ()).quantiles(seen.rows, _QUANTILES, seen.budget)
        ends: dict[Subgroup, list[float]]
        ends = {(): [quantiles[0], quantiles[-1]]} if not seen.by else self._ranges(seen, subgroups)
        even = np.linspace(quantiles[0], quantiles[-1], _EVEN_POINTS)
        self.reference = quantiles[len(quantiles) // 2] if reference is None else reference
        self.x = np.unique(np.concatenate([even, quantiles, [float(self.reference)], *ends.values()]))
        self.spans = {key: np.flatnonzero((low <= self.x) & (self.x <= high)) for key, (low, high) in ends.items()}

    def _ranges(self, seen: Observed, subgroups: Sequence[Subgroup]) -> dict[Subgroup, list[float]]:
        return {key: self._scored(seen, key).quantiles(seen.rows, [0.0, 1.0], seen.budget) for key in subgroups}

    def ask(self, questions: Questions, at: Setting, measure: Measure) -> list[int]:
        """A question for each of `x`."""
        return [questions.ask({**at, self._name: value}, measure) for value in self.levels or self.x.tolist()]

    def observed(self, seen: Observed, subgroup: Subgroup, groups: int | None, z: float) -> Proportions:
        """At each level, at each of a few values, or else in bins of about equal size."""
        if self.levels:
            places = self.spans[subgroup]
            return proportions(
                self._record, self.x[places], self._level_bins(seen, subgroup)[:, self._shown[places]], z
            )
        scored = self._scored(seen, subgroup)
        if groups is None and len(edges := scored.edges(seen.rows, _MAX_EDGES)) <= _FEW_VALUES:
            bins = filled(scored.bins(seen.rows, edges))
        else:
            bins = quantile_bins(scored, seen, bin_count(self._record, groups, len(self.spans)))
        return proportions(self._record, bins[3] / (bins[0] + bins[1]), bins, z)

    def _level_bins(self, seen: Observed, subgroup: Subgroup) -> np.ndarray:
        return np.array(self._scored(seen, subgroup).bins(seen.rows, range(1, len(self._all_levels)))).T

    def _scored(self, seen: Observed, subgroup: Subgroup) -> _core.Scored:
        """A linear predictor that is the variable itself, or the number of its level, on the rows of a subgroup."""
        encoding = self._record.encoding
        column = Atom.column(self._name).node
        width = encoding.spec.sparse_width
        place = encoding.spec.predictors.index(self._name)
        coefficients = [1.0]
        blueprint: dict[str, Any] = {"factors": []}
        if place < width:  # its only levels can be 0 and 1, which are their own numbers
            blueprint["sparse"] = width
            coefficients = [float(k == place) for k in range(width)]
        elif self._all_levels:
            codes = range(len(self._all_levels))
            blueprint["cells"] = [{"factors": [(0, False)], "value": None, "positions": codes}]
            blueprint["factors"] = [_factor(encoding.lowering.factor(column), self._all_levels)]
            coefficients = list(map(float, codes))
        else:
            blueprint["dense"] = [(0, encoding.lowering.values(column))]
        # The core drops a row whose level is not listed, so a factor of one level selects a subgroup.
        index = seen.opened.layout.lowering.index
        blueprint["factors"] += [
            _factor({"column": index[by]}, [label]) for by, label in zip(seen.by, subgroup, strict=False)
        ]
        if seen.outcome["drop_unseen"]:
            blueprint["factors"] += encoding.blueprint()["factors"]
        problem = _core.Problem(blueprint, {**seen.outcome, "drop_unseen": True}, "logit")
        return _core.Scored(problem, coefficients)


def _levels(record: BaseRecord, seen: Observed, variables: Variables, name: str) -> list[Label]:
    """Of a factor or a 0/1 variable. One that has other values in these rows is drawn as a number, and has none."""
    levels = discrete_values(record, seen, variables, name) or []
    is_number = record.encoding.types[name].kind == "number" and variables.factor(name) is None
    if levels and is_number and not record.spec.sparse and not set(seen.labels(name, most=3)) <= {0, 1}:
        return []
    return levels


def _factor(source: Mapping[str, Any], levels: Sequence[Label]) -> dict[str, Any]:
    return {"source": source, "levels": list(map(tagged, levels))}


def risk_curves(record: BaseRecord, seen: Observed, name: str, at: Setting, groups: int | None, alpha: float) -> Curves:
    """The adjusted risk in each subgroup and, among several outcomes, of each of the commonest."""
    response = record.encoding.response
    if response is None:
        events: dict[tuple[Any, ...], Observed] = {(): seen}
    else:
        room = max(_MAX_CURVES // math.prod(map(len, seen.by.values())), 1)
        commonest = sorted(np.argsort(-record.counts, kind="stable")[:room].tolist())
        events = {(response.values[k],): as_binary(seen, [response.labels[k]]) for k in commonest}
    axis = _Axis(record, next(iter(events.values())), name)
    questions = Questions(axis.variables)
    asked = axis.ask(questions, at, "probability")
    averages = _averages(record, seen, questions)
    columns = risks.risk_columns(record, averages, asked, alpha)
    fitted = _by_group(averages, [columns["probability"], columns["lower"], columns["upper"]])
    curves = []
    for (outcome, rows), (subgroup, span) in itertools.product(events.items(), axis.spans.items()):
        values = _shown_values(seen, subgroup)
        label = ", ".join([*map(str, outcome), *_equations(values)])
        observed = axis.observed(rows, subgroup, groups, record.critical(alpha))
        curves.append(Curve(label, axis.x[span], fitted[*outcome, *values.values()][:, span], observed))
    if response is not None and (omitted := len(response.values) - len(events)):
        axis.notes.append(f"The {omitted:,} rarest outcomes are not shown.")
    return Curves(name, curves, axis.levels, at, _is_averaged(record, seen, name, at), axis.notes)


def odds_ratio_curves(
    record: BaseRecord, seen: Observed, name: str, at: Setting, reference: Label | None, alpha: float
) -> Curves:
    """The odds ratio of each value against `reference`, which by default is the median or the baseline."""
    axis = _Axis(record, seen, name, reference)
    questions = Questions(axis.variables)
    baseline = questions.ask({**at, name: axis.reference}, "linear_predictor")
    pairs = [(baseline, question) for question in axis.ask(questions, at, "linear_predictor")]
    averages = _averages(record, seen, questions)
    columns = risks.comparisons(record, averages, name, pairs, "odds_ratio", alpha)
    fitted = _by_group(averages, [columns["estimate"], columns["lower"], columns["upper"]])
    curves = []
    for subgroup, span in axis.spans.items():
        values = _shown_values(seen, subgroup)
        curves.append(Curve(", ".join(_equations(values)), axis.x[span], fitted[tuple(values.values())][:, span]))
    return Curves(name, curves, axis.levels, at, _is_averaged(record, seen, name, at), axis.notes, axis.reference)


def _averages(record: BaseRecord, seen: Observed, questions: Questions) -> Averages:
    return Averages(record, seen._replace(budget=max(seen.budget, _MIN_BUDGET)), questions)


def _by_group(averages: Averages, columns: Sequence[np.ndarray]) -> dict[tuple[Any, ...], np.ndarray]:
    return dict(zip(averages.groups, np.split(np.array(columns), len(averages.groups), axis=1), strict=True))


def _shown_values(seen: Observed, subgroup: Subgroup) -> dict[str, Any]:
    lowering = seen.opened.layout.lowering
    return {name: shown(lowering, name, label) for name, label in zip(seen.by, subgroup, strict=True)}


def _equations(values: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {value}" for name, value in values.items()]


def _is_averaged(record: BaseRecord, seen: Observed, name: str, at: Setting) -> bool:
    return not {name, *at, *seen.by}.issuperset(record.spec.predictors)
