"""The core's expressions in SQL.

Every value is a double, with null for the core's NaN. Where an engine would raise an error, as for log(0),
the expression gives what IEEE arithmetic does instead. An engine may still make a NaN of its own, which it takes to be
greater than every number, so `known` turns that into null before any comparison.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlglot
from numpy.polynomial import chebyshev
from sqlglot import exp

from ..errors import DataError
from ..formula.lowering import Expr
from ..sources.kinds import ColumnType
from ..sources.labels import Label, untagged

Sql = Any
"""A sqlglot expression."""

MAX_EXPONENT = 600.0
"""PostgreSQL raises an error on overflow and underflow, so exp is not taken beyond this."""

_MAX_DEGREE = 15
"""Powers of t on [-1, 1] lose up to (1 + sqrt(2))^degree times a double's precision: 1e-10 at this degree."""

_EXACT_INTEGERS = 2**53
_MICROSECONDS_PER_DAY = 86_400e6
_FLOAT32_SPLITTER = 2.0**29 + 1
"""Veltkamp's constant for keeping 24 of a double's 53 bits. SQLite has no float32 to cast to."""

_COMPARISONS = {
    "less": exp.LT,
    "less_equal": exp.LTE,
    "greater": exp.GT,
    "greater_equal": exp.GTE,
    "equal": exp.EQ,
    "not_equal": exp.NEQ,
}


class Engine(NamedTuple):
    """What sqlglot does not translate exactly, in the engine's own SQL. `a` and `b` stand for the arguments."""

    microseconds: str
    """Since 1970, of a date or a time without a zone."""
    zoned_microseconds: str
    log2: str = "LOG2(a)"
    clamp: str = "GREATEST(LEAST(a, b), -b)"
    infinity: str = "CAST('Infinity' AS DOUBLE)"
    known: str = "NULLIF(a, CAST('NaN' AS DOUBLE))"
    in_byte_order: str = "a"
    let: str = "(SELECT b FROM (SELECT a AS eta) AS linear_predictor)"
    """`b`, in which `eta` is `a`."""


_POSTGRES_MICROSECONDS = "EXTRACT(EPOCH FROM a) * 1000000"
_SQLITE_MICROSECONDS = "ROUND((JULIANDAY(a) - 2440587.5) * 86400000) * 1000"

ENGINES = {
    "duckdb": Engine("EPOCH_US(a)", "EPOCH_US(a)"),
    "postgres": Engine(
        _POSTGRES_MICROSECONDS,
        _POSTGRES_MICROSECONDS,
        log2="LN(a) / LN(CAST(2 AS DOUBLE PRECISION))",
        in_byte_order='a COLLATE "C"',
    ),
    "spark": Engine(
        "TIMESTAMPDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ), CAST(a AS TIMESTAMP_NTZ))",
        "UNIX_MICROS(a)",
        let="ELEMENT_AT(TRANSFORM(ARRAY(a), eta -> b), 1)",
    ),
    "sqlite": Engine(
        _SQLITE_MICROSECONDS,
        _SQLITE_MICROSECONDS,
        clamp="MAX(MIN(a, b), -b)",
        infinity="9e999",
        known="a",
    ),
}


def literal(x: float) -> Sql:
    """A finite double. Without an exponent, engines would read a decimal."""
    text = repr(abs(float(x)))
    magnitude = exp.Literal(this=text if "e" in text else f"{text.removesuffix('.0')}e0", is_string=False)
    return exp.Neg(this=magnitude) if x < 0 else magnitude


def call(name: str, *arguments: Sql) -> Sql:
    """A function that is written as it is named here."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def double(x: Sql) -> Sql:
    return exp.Cast(this=x, to=exp.DataType.build("double"))


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None, subject: Sql = None) -> Sql:
    """The value of the first branch whose condition holds, or whose key equals `subject`."""
    return exp.Case(this=subject, ifs=[exp.If(this=key, true=value) for key, value in branches], default=otherwise)


def _arithmetic(operator: type[exp.Binary]) -> Callable[[Sql, Sql], Sql]:
    """sqlglot's overloaded operators would write a - (b - c) without its brackets."""
    return lambda a, b: operator(this=_bracketed(a), expression=_bracketed(b))


plus = _arithmetic(exp.Add)
minus = _arithmetic(exp.Sub)
times = _arithmetic(exp.Mul)
over = _arithmetic(exp.Div)


def joined(operator: type[exp.Binary], operands: Sequence[Sql]) -> Sql:
    """An associative operator over one or more operands. Engines limit depth, so the tree is balanced."""
    if len(operands) == 1:
        return operands[0]
    half = (len(operands) + 1) // 2
    right = joined(operator, operands[half:])
    return operator(this=joined(operator, operands[:half]), expression=_bracketed(right))


def horner(coefficients: Sequence[float], t: Sql) -> Sql:
    """The polynomial in `t` with these coefficients, lowest power first."""
    value = literal(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        # Nested to the left, since the parser of SQLite has a short stack.
        value = plus(times(value, t), literal(coefficient))
    return value


def _bracketed(x: Sql) -> Sql:
    return exp.Paren(this=x) if isinstance(x, exp.Binary | exp.Neg | exp.Not) else x


def _integer(x: Sql) -> Sql:
    return exp.Cast(this=x, to=exp.DataType.build("int"))


def _inexpressible(what: str) -> DataError:
    return DataError(f"to_sql cannot express {what}; compute that column in the database and fit on it, or use predict")


class Translator:
    """Expressions over the columns in `types`, which are in the core's order."""

    def __init__(self, dialect: str, types: Mapping[str, ColumnType]) -> None:
        self.dialect = dialect
        self.engine = ENGINES[dialect]
        self._names = list(types)
        self._types = list(types.values())
        self._templates: dict[str, Sql] = {}
        self.infinity = self.fill(self.engine.infinity)

    def fill(self, template: str, a: Sql = None, b: Sql = None) -> Sql:
        """One of the engine's templates with its arguments."""
        if template not in self._templates:
            self._templates[template] = sqlglot.parse_one(template, read=self.dialect)
        arguments = {"a": a, "b": b}

        def substitute(node: Sql) -> Sql:
            return (
                _bracketed(arguments[node.name].copy())
                if isinstance(node, exp.Column) and node.name in arguments
                else node
            )

        return self._templates[template].transform(substitute)

    def known(self, x: Sql) -> Sql:
        return x if x.is_number else self.fill(self.engine.known, x)

    def number(self, expr: Expr) -> Sql:
        match expr:
            case {"number": x} if math.isfinite(x):
                return literal(x)
            case {"number": x}:
                return double(exp.Null()) if math.isnan(x) else times(literal(math.copysign(1, x)), self.infinity)
            case {"column": index}:
                return self._column_as_number(index)
            case _ if (condition := self._condition(expr)) is not None:
                return double(_integer(condition))
            case {"unary": (op, x)}:
                return self._unary(op, self.number(x))
            case {"binary": ("when", condition, value)}:
                branches = [(exp.Literal.number(0), literal(0)), (exp.Literal.number(1), self.number(value))]
                return case(branches, subject=_integer(self.condition(condition)))
            case {"binary": (op, a, b)}:
                return self._binary(op, self.number(a), self.number(b), b.get("number"))
            case {"series": {"x": x, "breaks": breaks, "pieces": pieces}}:
                return self._series(self.number(x), breaks, pieces)
        raise _inexpressible(f"the operation {next(iter(expr))!r}")

    def condition(self, expr: Expr) -> Sql:
        """Whether a value is other than zero."""
        condition = self._condition(expr)
        return self.known(self.number(expr)).neq(literal(0)) if condition is None else condition

    def is_usable(self, index: int) -> Sql:
        """Whether a column has a value, and a finite one if it holds numbers."""
        if self._types[index].kind == "number":
            return call("ABS", self._column_as_number(index)) < self.infinity
        return exp.Not(this=exp.Is(this=self._column(index), expression=exp.Null()))

    def lookup(self, source: Expr, labels: Sequence[Label]) -> tuple[Sql, list[Sql]]:
        """A value, and labels as constants that it can be compared with."""
        if any(isinstance(label, str) for label in labels):
            text = exp.Cast(this=self._column(source["column"]), to=exp.DataType.build("text"))
            return text, [self._text(str(label)) for label in labels]
        if "column" in source and any(isinstance(label, int) and abs(label) >= _EXACT_INTEGERS for label in labels):
            return self._column(source["column"]), [exp.Literal.number(label) for label in labels]
        return self.known(self.number(source)), [literal(float(label)) for label in labels]

    def _text(self, label: str) -> Sql:
        if "\0" in label:
            raise _inexpressible(f"the label {label!r}, which holds a null character")
        # Spark replaces ${name} in a query, even inside quotes.
        if self.dialect == "spark" and "${" in label:
            before, after = label.split("${", 1)
            return call("CONCAT", exp.Literal.string(before + "$"), self._text("{" + after))
        return exp.Literal.string(label)

    def _column(self, index: int) -> Sql:
        name = self._names[index]
        if not name or "\0" in name or (self.dialect == "spark" and "${" in name):
            raise _inexpressible(f"the column name {name!r}")
        return exp.Column(this=exp.Identifier(this=name, quoted=True))

    def _column_as_number(self, index: int) -> Sql:
        column = self._column(index)
        column_type = self._types[index]
        if column_type.kind == "date":
            template = self.engine.zoned_microseconds if column_type.zone else self.engine.microseconds
            return over(double(self.fill(template, column)), literal(_MICROSECONDS_PER_DAY))
        return double(_integer(column) if column_type.kind == "boolean" else column)

    def _condition(self, expr: Expr) -> Sql | None:
        """The expression as a boolean, if that is what its operation gives."""
        match expr:
            case {"compare": (op, index, label)}:
                value, [constant] = self.lookup({"column": index}, [untagged(label)])
                if "text" in label and op not in ("equal", "not_equal"):
                    value = self.fill(self.engine.in_byte_order, value)
                return _COMPARISONS[op](this=_bracketed(value), expression=constant)
            case {"binary": (op, a, b)} if op in _COMPARISONS:
                left, right = (_bracketed(self.known(self.number(side))) for side in (a, b))
                return _COMPARISONS[op](this=left, expression=right)
            case {"binary": ("and" | "or" as op, a, b)}:
                return (exp.and_ if op == "and" else exp.or_)(self.condition(a), self.condition(b))
            case {"unary": ("not", x)}:
                return exp.Not(this=exp.Paren(this=self.condition(x)))
            case {"unary": ("is_missing", x)}:
                return self.known(self.number(x)).is_(exp.Null())
        return None

    def _logarithm(self, x: Sql, function: Callable[[Sql], Sql]) -> Sql:
        return case([(x > literal(0), function(x)), (x.eq(literal(0)), -self.infinity)])

    def _unary(self, op: str, x: Sql) -> Sql:
        match op:
            case "negate":
                return exp.Neg(this=_bracketed(x))
            case "abs":
                return call("ABS", x)
            case "log":
                return self._logarithm(x, lambda x: call("LN", x))
            case "log1p":
                return self._logarithm(plus(literal(1), x), lambda x: call("LN", x))
            case "log2":
                return self._logarithm(x, lambda x: self.fill(self.engine.log2, x))
            case "log10":
                return self._logarithm(x, lambda x: call("LOG10", x))
            case "exp":
                limits = [
                    (self.known(x) > literal(MAX_EXPONENT), self.infinity),
                    (x < literal(-MAX_EXPONENT), literal(0)),
                ]
                return case(limits, call("EXP", x))
            case "sqrt":
                return case([(x >= literal(0), call("SQRT", x))])
            case "truncate":
                return case([(self.known(x) >= literal(0), _floor(x)), (x < literal(0), -_floor(-_bracketed(x)))])
            case "float32":
                spread = times(x, literal(_FLOAT32_SPLITTER))
                return minus(spread, minus(spread, x))
            case "truth":
                return case([(literal(0), literal(0)), (literal(1), literal(1))], subject=x)
        raise _inexpressible(f"the function {op!r}")

    def _binary(self, op: str, a: Sql, b: Sql, constant: float | None) -> Sql:
        """`constant` is the value of `b`, if that is the same in every row."""
        match op:
            case "add":
                return plus(a, b)
            case "subtract":
                return minus(a, b)
            case "multiply":
                return times(a, b)
            case "divide" if constant:
                return over(double(a), b)
            case "divide":
                return case([(b.eq(literal(0)), times(a, self.infinity))], over(double(a), _nonzero(b)))
            case "modulo":
                return self._modulo(a, b, constant)
            case "floor_divide":
                quotient = over(minus(a, self._modulo(a, b, constant)), _nonzero(b))
                return _floor(plus(quotient, literal(0.5)))
            case "power" if constant is not None and constant >= 0 and constant.is_integer():
                return call("POWER", a, b)
            case "power":
                is_real = exp.or_(a >= literal(0), b.eq(_floor(b)))
                is_pole = exp.and_(a.eq(literal(0)), b < literal(0))
                return case([(is_pole, self.infinity), (is_real, call("POWER", a, b))])
            case "minimum" | "maximum":
                lesser, greater = (a, b) if op == "minimum" else (b, a)
                return case([(self.known(a) <= self.known(b), lesser), (self.known(a) > self.known(b), greater)])
        raise _inexpressible(f"the operation {op!r}")

    def _modulo(self, a: Sql, b: Sql, constant: float | None) -> Sql:
        """As in Python, the remainder has the sign of the divisor."""
        if self.dialect != "postgres":
            remainder = call("MOD", double(a), _nonzero(double(b)))
        elif constant and constant.is_integer():
            remainder = minus(a, times(b, call("TRUNC", over(double(a), b))))
        else:
            raise _inexpressible("% or // by anything but a whole number in PostgreSQL, which has no exact remainder")
        return case([(times(remainder, b) < literal(0), plus(remainder, b))], remainder)

    def _series(self, x: Sql, breaks: Sequence[float], pieces: Sequence[Sequence[float]]) -> Sql:
        if max(map(len, pieces)) > _MAX_DEGREE + 1:
            raise _inexpressible(f"a polynomial of a degree above {_MAX_DEGREE} to full precision")
        values = []
        for low, high, piece in zip(breaks, breaks[1:], pieces, strict=False):
            t = over(minus(x, literal(low / 2 + high / 2)), literal((high - low) / 2))
            values.append(horner(chebyshev.cheb2poly(piece).tolist(), t))
        if len(values) == 1:
            return values[0]
        below = [x < literal(edge) for edge in breaks[1 : len(values)]]
        return case([*zip(below, values, strict=False), (x >= literal(breaks[len(values) - 1]), values[-1])])


def _nonzero(x: Sql) -> Sql:
    return call("NULLIF", x, literal(0))


def _floor(x: Sql) -> Sql:
    return double(call("FLOOR", x))
