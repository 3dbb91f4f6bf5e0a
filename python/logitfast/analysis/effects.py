"""Average marginal effects: for each variable the slope of the probability, or its change between values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _core
from ..errors import DataError
from ..formula.derivative import derivative
from ..formula.encoding import Factor
from ..formula.lowering import number
from ..formula.spec import columns_of
from ..formula.tree import Atom, Node
from ..records.record import BaseRecord, critical
from ..sources.labels import Label, printed, untagged
from ..sources.source import Settings
from .access import Observed, with_outcomes
from .averaging import Averages, Questions, Sum
from .margin_tables import margin_table, wald_columns
from .scenarios import Setting, Variables
from .selection import Selection
from .steps import has_steps

if TYPE_CHECKING:
    import pandas as pd


class _Slope(NamedTuple):
    name: str

    def ask(self, questions: Questions, setting: Setting) -> list[Sum]:
        variables = questions.variables
        encoding = variables.encoding
        column = encoding.lowering.index[self.name]
        columns = []
        for position, expr in variables.numbers(self.name).items():
            if slope := number(1) if encoding.spec.arrays else derivative(expr, column):
                columns.append((position, variables.under(setting, slope)))
        offset = derivative(variables.offset(self.name) or {}, column)
        measure = {"slope": {"columns": columns, "offset": offset and variables.under(setting, offset)}}
        return [[(questions.ask(setting, measure), 1.0)]]

    @property
    def names(self) -> Sequence[str]:
        return [self.name]


class _Changes(NamedTuple):
    """From the first of some values to each of the others."""

    names: Sequence[str]
    values: Sequence[Label]
    column: str | None = None
    factors: Sequence[int] = ()
    """In place of a column: factors that are computed from columns which have no other role."""

    def ask(self, questions: Questions, setting: Setting) -> list[Sum]:
        def mean(value: Label) -> int:
            changed_setting = setting if self.column is None else {**setting, self.column: value}
            return questions.ask(changed_setting, "probability", dict.fromkeys(self.factors, value))

        baseline, *others = map(mean, self.values)
        return [[(other, 1.0), (baseline, -1.0)] for other in others]


class _Steps(NamedTuple):
    """A number that enters by steps, and so has no effect per unit."""

    name: str

    def ask(self, questions: Questions, setting: Setting) -> list[Sum]:
        return [[]]

    @property
    def names(self) -> Sequence[str]:
        return [self.name]

    @property
    def note(self) -> str:
        return f"NaN for {self.name!r}: it enters by steps, so it has no slope; compare() its values instead."


_Effect = _Slope | _Changes | _Steps


def marginal_effects(
    record: BaseRecord,
    data: Any,
    settings: Settings,
    selection: Selection,
    chosen: str | Sequence[str] | None,
    at: Mapping[str, Any] | None,
    alpha: float,
) -> pd.DataFrame:
    critical(alpha)
    variables = Variables(record.encoding)
    wanted = _wanted(variables, chosen)
    grid = variables.grid(at)

    def job(seen: Observed) -> tuple[list[_Effect], list[Sum], Averages]:
        found = [effect for name in wanted for effect in _effects_of(record, seen, variables, name)]
        effects = list({effect.names[0]: effect for effect in found if effect.names}.values())
        if chosen is None:
            effects.sort(key=lambda effect: effect.names[0] not in record.encoding.types)  # numbers before levels
        questions = Questions(variables)
        sums = [effect_sum for setting in grid for effect in effects for effect_sum in effect.ask(questions, setting)]
        return effects, sums, Averages(record, seen, questions)

    effects, sums, averages = with_outcomes(record, data, settings, job, selection)
    values, errors = averages.combine(sums)
    undefined = [not effect_sum for effect_sum in sums] * len(averages.groups)
    values[undefined] = errors[undefined] = math.nan
    names = [name for effect in effects for name in effect.names]
    withheld = {record.coefficients.terms[k] for k in record.without_error}
    errors[[name in withheld for name in names] * (len(grid) * len(averages.groups))] = math.nan
    columns = {"effect": values, "std_err": errors, **wald_columns(record, values, errors, alpha)}
    reasons = {effect.name: effect.note for effect in effects if isinstance(effect, _Steps)}
    return margin_table(record, averages, grid, columns, ("term", names), reasons)


def _wanted(variables: Variables, chosen: str | Sequence[str] | None) -> Sequence[str]:
    if variables.encoding.spec.is_wide:
        raise variables.too_wide()
    if chosen is None:
        spec = variables.encoding.spec
        absorbed = columns_of(spec.effect_atoms)
        return [name for name in columns_of(spec.atoms) if name not in absorbed]
    if isinstance(chosen, int | float):
        raise DataError(f"the second argument names the variables; for the limits, write alpha={chosen!r}")
    names = [chosen] if isinstance(chosen, str) else list(chosen)
    variables.require(names)
    return names


def discrete_values(record: BaseRecord, seen: Observed, variables: Variables, name: str) -> list[Label] | None:
    """The values of a column that has only some, baseline first. None for a number that can change smoothly."""
    if factor := variables.factor(name):
        return [factor.levels[k] for k in factor.order]
    kind = record.encoding.types[name].kind
    if kind == "label":
        return None if _has_gaps(seen, name) else seen.labels(name)
    if kind == "boolean":
        return [0, 1]
    if kind != "number":
        return None
    if record.binary_columns is not None:
        return [0, 1] if name in record.binary_columns else None
    # A model from a file in format 1 does not know, so these rows decide.
    return [0, 1] if not record.spec.sparse and seen.labels(name, most=3) == [0, 1] else None


def _has_gaps(seen: Observed, name: str) -> bool:
    """Whether the column is missing in some of the rows used, as `isna` and `ifelse` allow."""
    is_missing = seen.opened.layout.lowering.values(Node("isna", (Atom.column(name).node,)))
    [tally] = seen.rows.run(_core.Request.scan([(is_missing, 2)])).scanned()["tallies"]
    return 1 in map(untagged, tally["labels"])


def _effects_of(record: BaseRecord, seen: Observed, variables: Variables, name: str) -> Iterator[_Effect]:
    encoding = record.encoding
    kind = encoding.types[name].kind
    if factor := variables.factor(name):
        yield _level_changes(factor, column=name)
        return
    values = discrete_values(record, seen, variables, name)
    computed = variables.factors(name)
    lone = [_level_changes(encoding.factors[computed[0]], factors=computed)] if _is_lone_factor(variables, name) else []
    if lone and (values is not None or kind == "label"):
        yield from lone
    elif values is not None:
        names = [name] if kind == "number" else [f"{name}[T.{printed(value, kind)}]" for value in values[1:]]
        yield _Changes(names, values, name)
    elif computed or _enters_by_steps(variables, name):
        yield _Steps(name)
        yield from lone
    else:
        yield _Slope(name)


def _level_changes(factor: Factor, column: str | None = None, factors: Sequence[int] = ()) -> _Changes:
    names = [f"{factor.atom.name}[T.{factor.names[k]}]" for k in factor.order[1:]]
    return _Changes(names, [factor.levels[k] for k in factor.order], column, factors)


def _is_lone_factor(variables: Variables, name: str) -> bool:
    """Whether the column enters only by one computed factor, such as `I(age > 50)`, whose columns do nothing else."""
    encoding = variables.encoding
    factors = [encoding.factors[index].atom for index in variables.factors(name)]
    if len({atom.source for atom in factors}) != 1:
        return False
    columns = set(columns_of(factors))
    readers = [atom for atom in encoding.spec.atoms if columns.intersection(atom.node.columns())]
    return set(readers) == set(factors) and not any(map(variables.offset, columns))


def _enters_by_steps(variables: Variables, name: str) -> bool:
    encoding = variables.encoding
    exprs = filter(None, [*variables.numbers(name).values(), variables.offset(name)])
    return any(has_steps(expr, encoding.lowering.index[name], len(encoding.spec.predictors)) for expr in exprs)
