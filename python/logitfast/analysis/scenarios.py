"""Sets variables to values: in every term, factor and offset that reads them."""

from __future__ import annotations

import datetime
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import DataError, listing
from ..formula.encoding import Encoding, Factor
from ..formula.lowering import Expr, Lowering, binary, number
from ..formula.parser import MAX_COEFFICIENTS
from ..formula.spec import columns_of
from ..formula.tree import Atom
from ..sources.labels import Label, untagged

Setting = Mapping[str, Label]
"""The value that every row is given in each of some columns."""


def shown(lowering: Lowering, name: str, label: Label) -> Any:
    """A column's value as the user knows it."""
    return lowering.shown(Atom.column(name).node, label)


def subexpressions(expr: Any) -> Iterator[Expr]:
    """An expression of the core, and all that it is made of."""
    if isinstance(expr, dict):
        yield expr
    if isinstance(expr, dict | list | tuple):
        for part in expr.values() if isinstance(expr, dict) else expr:
            yield from subexpressions(part)


def reads(expr: Expr, column: int) -> bool:
    return any(
        part.get("column") == column or ("compare" in part and part["compare"][1] == column)
        for part in subexpressions(expr)
    )


def substituted(expr: Any, values: Mapping[int, Label]) -> Any:
    """An expression of the core, with constants in place of the columns at these positions."""
    match expr:
        case {"column": column} if column in values:
            return number(float(values[column]))
        case {"compare": (op, column, label)} if column in values:
            set_value: Any = values[column]
            other: Any = untagged(label)
            return binary(op, number((set_value > other) - (set_value < other)), number(0))
        case dict():
            return {key: substituted(part, values) for key, part in expr.items()}
        case list() | tuple():
            return type(expr)(substituted(part, values) for part in expr)
    return expr


def _replaced(expr: Any, old: Expr, new: Expr) -> Any:
    """An expression of the core, with one of its parts replaced wherever it occurs."""
    if expr == old:
        return new
    if isinstance(expr, dict):
        return {key: _replaced(part, old, new) for key, part in expr.items()}
    return type(expr)(_replaced(part, old, new) for part in expr) if isinstance(expr, list | tuple) else expr


class Variables:
    """The columns that a model predicts from, and the roles that each has in its design."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        spec = encoding.spec
        lowering = encoding.lowering
        self._names = frozenset(spec.predictors)
        self._offset = lowering.numbers(spec.roles["offset"].node) if "offset" in spec.roles else None
        self._numbers: defaultdict[str, dict[int, Expr]] = defaultdict(dict)
        for block in encoding.blocks:
            for name in columns_of(spec.terms[block.term]):
                if block.value and reads(block.value, lowering.index[name]):
                    self._numbers[name][block.positions[0]] = block.value
        self._factors: defaultdict[str, list[int]] = defaultdict(list)
        for index, factor in enumerate(encoding.factors):
            for name in columns_of([factor.atom]):
                self._factors[name].append(index)
        self._places = [
            {factor.levels[k]: place for place, k in enumerate(factor.order)} for factor in encoding.factors
        ]

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if self.encoding.spec.is_wide and name not in self._names:
                raise self.too_wide()
            if name in columns_of(self.encoding.spec.effect_atoms):
                raise DataError(f"{name!r} makes an absorbed effect, which stays as it is in each row; use by={name!r}")
            if not isinstance(name, str) or name not in self._names:
                known = listing(self.encoding.spec.predictors, 20) or "none"
                raise DataError(f"{name!r} is not a column that the model predicts from; those are {known}")

    @staticmethod
    def too_wide() -> DataError:
        return DataError(
            f"a matrix of more than {MAX_COEFFICIENTS:,} columns is one term, whose columns cannot be set one by one; "
            "change a copy of X, and compare its predictions"
        )

    def numbers(self, name: str) -> Mapping[int, Expr]:
        """The numeric columns of the design that read this one, by the position of their first coefficient."""
        return self._numbers[name]

    def offset(self, name: str) -> Expr | None:
        """The offset, if it reads this column."""
        return self._offset if self._offset and reads(self._offset, self.encoding.lowering.index[name]) else None

    def factors(self, name: str) -> list[int]:
        """The factors that read this column."""
        return self._factors[name]

    def factor(self, name: str) -> Factor | None:
        """The first factor whose levels are this column's own values."""
        factors = (self.encoding.factors[index] for index in self._factors[name])
        return next((factor for factor in factors if factor.atom.source.op == "column"), None)

    def label(self, name: str, value: Any, option: str = "at") -> Label:
        """A value that the user gave for a column, as the core sees it."""
        label = self._typed(name, value, option)
        for index in self._factors[name]:
            factor = self.encoding.factors[index]
            if factor.atom.source.op == "column" and label not in self._places[index]:
                raise DataError(f"{name!r} has no level {value!r}; its levels are {listing(factor.names)}")
        return label

    def _typed(self, name: str, value: Any, option: str) -> Label:
        kind = self.encoding.types[name].kind
        column = Atom.column(name).node
        if kind == "label":
            if not isinstance(value, str):
                raise DataError(f"{option}= must give text for {name!r}, not {value!r}")
            return str(value)
        if kind == "date" and isinstance(value, str | datetime.date | np.datetime64):
            return self.encoding.lowering.level(column, str(value))
        if not (isinstance(value, int | float | np.number | np.bool_) and math.isfinite(value)):
            raise DataError(f"{option}= must give a number for {name!r}, not {value!r}")
        if kind == "boolean" and value not in (0, 1):
            raise DataError(f"{option}= must give True or False for {name!r}, not {value!r}")
        plain = float(value) if isinstance(value, float | np.floating) else int(value)
        return self.encoding.lowering.level(column, plain) if kind == "number" else plain

    def labels(self, name: str, values: Any, option: str) -> list[Label]:
        """The same for one value or a sequence of them."""
        listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        if not listed:
            raise DataError(f"{option}= gives no value for {name!r}")
        return [self.label(name, value, option) for value in listed]

    def grid(self, at: Mapping[str, Any] | None) -> list[Setting]:
        """Each combination of the values in `at`, with the last variable varying fastest."""
        if at is None:
            return [{}]
        if not isinstance(at, Mapping):
            raise DataError(f'at must map columns to values, such as {{"age": [30, 60]}}, not {at!r:.200}')
        self.require(at)
        choices = [self.labels(name, values, "at") for name, values in at.items()]
        return [dict(zip(at, values, strict=True)) for values in itertools.product(*choices)]

    def under(self, setting: Setting, expr: Expr) -> Expr:
        """An expression's value when the columns are set."""
        index = self.encoding.lowering.index
        result: Expr = substituted(expr, {index[name]: value for name, value in setting.items()})
        return result

    def scenario(self, setting: Setting, levels: Mapping[int, Label] | None = None) -> dict[str, Any]:
        """The core's scenario for a setting. `levels` also sets some factors, whatever their columns hold."""
        numbers: dict[int, Expr] = {}
        fixed: dict[int, dict[str, Any]] = {}
        offset = None
        for name, value in setting.items():
            for position, expr in self._numbers[name].items():
                # The columns of a sparse matrix share one place in the frame, so they cannot be substituted.
                numbers[position] = number(float(value)) if self.encoding.spec.sparse else self.under(setting, expr)
            for index in self._factors[name]:
                source = self.encoding.factors[index].atom.source
                if source.op == "column":
                    fixed[index] = {"fixed": self._places[index][value]}
                else:
                    fixed[index] = {"computed": self.under(setting, self.encoding.lowering.factor(source))}
            if offset_expr := self.offset(name):
                offset = self.under(setting, offset_expr)
        for index, level in (levels or {}).items():
            fixed[index] = {"fixed": self._places[index][level]}
            # Under sum coding, a factor's columns are numbers that are computed from its value.
            atom = self.encoding.factors[index].atom
            value_of = self.encoding.lowering.factor(atom.source)
            for position, expr in self._numbers[columns_of([atom])[0]].items():
                numbers[position] = self.under(setting, _replaced(expr, value_of, number(float(level))))
        return {"numbers": list(numbers.items()), "levels": sorted(fixed.items()), "offset": offset}
