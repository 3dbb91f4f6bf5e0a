"""The functions that a formula may call, under the names that R, NumPy, pandas, patsy and formulaic give them."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Callable
from typing import NoReturn, Protocol

from .tree import Bins, Coding, Literal, Node, constant, membership

METHODS = ("isin", "astype", "isna", "isnull", "notna", "notnull")
"""These are written after a dot, as in `g.isin(["a", "b"])`."""

_MAX_KNOTS = 300
_MAX_SPLINE_DEGREE = 10
_MAX_BREAKS = 1_000
_ELEMENTARY = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")
_BINARY = ("minimum", "maximum", "power")
_SYNONYMS = {
    **{f"np.{name}": name for name in (*_ELEMENTARY, *_BINARY)},
    **dict.fromkeys(("factor", "as.factor"), "C"),
    **dict.fromkeys(("np.where", "if_else"), "ifelse"),
    **dict.fromkeys(("is.na", "pd.isna", "pd.isnull", "np.isnan", ".isna", ".isnull"), "isna"),
    **dict.fromkeys(("pd.notna", "pd.notnull", ".notna", ".notnull"), "notna"),
    "pmin": "minimum",
    "pmax": "maximum",
}
_KEYWORD_SYNONYMS = {
    "contrast": "ref",
    "contrasts": "ref",
    "bins": "breaks",
    "include.lowest": "include_lowest",
    "Boundary.knots": "boundary_knots",
    "parms": "knots",
}
_ELSEWHERE = {
    "offset": "offset(...) is a term of its own, added with +",
    "cbind": "cbind(successes, failures) stands alone before the ~",
    "min": "the smaller of two values in each row is minimum(a, b)",
    "max": "the larger of two values in each row is maximum(a, b)",
}


class Reader(Protocol):
    """What a call needs of the reader of the expression around it."""

    def name(self, stand_in: str | None) -> str: ...
    def spell(self, tree: ast.expr) -> str: ...
    def literal(self, tree: ast.expr) -> Literal: ...
    def literals(self, tree: ast.expr) -> list[Literal]: ...
    def refuse(self, message: str, tree: ast.AST) -> NoReturn: ...


class Call:
    """One call, with its arguments matched to the function's parameters."""

    def __init__(self, reader: Reader, tree: ast.Call, inner: Callable[[ast.expr], Node]) -> None:
        self.reader = reader
        self.tree = tree
        self.inner = inner
        positional = list(tree.args)
        if isinstance(tree.func, ast.Attribute):
            self.written = f".{reader.name(tree.func.attr)}"
            positional.insert(0, tree.func.value)
        else:
            self.written = reader.name(getattr(tree.func, "id", None))
        self.function = _SYNONYMS.get(self.written, self.written)
        if self.function not in _FUNCTIONS:
            known = ", ".join(name for name in _FUNCTIONS if "." not in name)
            self.refuse(f"no function {self.written!r}; {_ELSEWHERE.get(self.written, f'there are {known}')}")
        required, optional, _ = _FUNCTIONS[self.function]
        if self.written == "factor":
            optional = ("levels", "ref")
        keywords = [(reader.name(keyword.arg), keyword.value) for keyword in tree.keywords]
        given = list(zip((*required, *optional), positional, strict=False))
        given += [(_KEYWORD_SYNONYMS.get(name, name), value) for name, value in keywords]
        self.given = dict(given)
        is_repeated_or_extra = len(self.given) < len(positional) + len(keywords)
        if is_repeated_or_extra or not set(required) <= self.given.keys() <= {*required, *optional}:
            parameters = [*required, *(f"{name}=" for name in optional)]
            if self.written.startswith("."):
                self.refuse(f"write x{self.written}({', '.join(parameters[1:])})")
            self.refuse(f"write {self.written}({', '.join(parameters)})")

    def read(self) -> Node:
        return _FUNCTIONS[self.function][2](self)

    def refuse(self, message: str) -> NoReturn:
        self.reader.refuse(message, self.tree)

    def node(self, parameter: str = "x") -> Node:
        return self.inner(self.given[parameter])

    def literals(self, parameter: str) -> tuple[Literal, ...]:
        return tuple(self.reader.literals(self.given[parameter]))

    def flag(self, parameter: str, default: bool) -> bool:
        value = self.reader.literal(self.given[parameter]) if parameter in self.given else default
        if not isinstance(value, bool):
            self.refuse(f"{parameter} must be True or False")
        return value

    def whole(self, parameter: str, default: int, low: int, high: int) -> int:
        value = self.reader.literal(self.given[parameter]) if parameter in self.given else default
        if type(value) is not int or not low <= value <= high:
            self.refuse(f"{parameter} must be a whole number from {low} to {high}")
        return value

    def knots(self, parameter: str = "knots") -> tuple[float, ...]:
        values = self.literals(parameter)
        knots = [knot for knot in values if not isinstance(knot, str) and math.isfinite(knot)]
        if (parameter == "knots" and "df" in self.given) or not len(values) == len(knots) <= _MAX_KNOTS:
            self.refuse(f"{self.function}() takes either df or a list of up to {_MAX_KNOTS} numbers as knots")
        return tuple(sorted(knots))

    def transform(self, *options: object) -> Node:
        return Node(self.function, (self.node(),), (self.reader.spell(self.tree), *options))


def _operation(call: Call) -> Node:
    return Node(call.function, tuple(map(call.node, _FUNCTIONS[call.function][0])))


def _missing_aware(call: Call) -> Node:
    node = _operation(call)
    if node.uses("isna") and node.is_stateful():
        call.refuse(
            "a transform needs a value in every row, so it goes outside isna(): scale(ifelse(isna(x), 0, x))",
        )
    return Node("not", (Node("isna", node.args),)) if call.function == "notna" else node


def _quoted_column(call: Call) -> Node:
    name = call.reader.literal(call.given["name"])
    if not isinstance(name, str):
        call.refuse('Q() takes the name of a column in quotes, as in Q("net income")')
    return Node("column", value=name)


def _converted(call: Call) -> Node:
    tree = call.given["type"]
    name = call.reader.name(tree.id) if isinstance(tree, ast.Name) else str(call.reader.literal(tree))
    name = name.removeprefix("np.").casefold()
    if name in ("int", "int64"):
        return Node("truncate", (call.node(),))
    if name in ("float", "float64"):
        return Node("as_number", (call.node(),))
    if name == "bool":
        return Node("not_equal", (call.node(), constant(0)))
    if name != "category":
        call.refuse("astype() takes int, float, bool or 'category'")
    return Node("C", (call.node(),), Coding())


def _factor(call: Call) -> Node:
    """`C`, `factor` and `relevel`. One around another, as in `relevel(factor(g), "b")`, adds its options."""
    source = call.node()
    coding = Coding()
    if source.op == "C":
        coding = source.value
        source = source.args[0]
    if "levels" in call.given:
        levels = call.literals("levels")
        if len(set(levels)) < max(len(levels), 2):
            call.refuse("levels must list two or more different levels")
        coding = coding._replace(levels=levels)
    if "ref" in call.given:
        coding = _with_contrast(call, coding)
    if call.function == "relevel" and not isinstance(coding.reference, str):
        call.refuse("relevel() takes the baseline in quotes, as a number would be its position in R")
    return Node("C", (source,), coding)


def _with_contrast(call: Call, coding: Coding) -> Coding:
    reader = call.reader
    tree = call.given["ref"]
    function = tree.func if isinstance(tree, ast.Call) else tree
    if not isinstance(function, ast.Name) or reader.name(function.id) in ("TRUE", "FALSE"):
        return coding._replace(reference=reader.literal(tree))
    name = reader.name(function.id)
    options = [*tree.args, *(keyword.value for keyword in tree.keywords)] if isinstance(tree, ast.Call) else []
    if name in ("Treatment", "contr.treatment") and len(options) <= 1:
        return coding._replace(reference=reader.literal(options[0])) if options else coding
    if name in ("Sum", "contr.sum") and not options:
        return coding._replace(sum_to_zero=True)
    call.refuse("a factor takes a baseline in quotes, as in ref='b' or Treatment('b'), or the contrasts Sum")


def _cut(call: Call) -> Node:
    breaks = call.literals("breaks")
    if not 3 <= len(breaks) <= _MAX_BREAKS:
        call.refuse(f"{call.written}() takes a list of 3 to {_MAX_BREAKS:,} breaks, as in [0, 35, 50, Inf]")
    dates = [edge for edge in breaks if isinstance(edge, str)]
    numbers = [edge for edge in breaks if not isinstance(edge, str)]
    if (dates and numbers) or dates != sorted(set(dates)) or numbers != sorted(set(numbers)):
        call.refuse("the breaks must be numbers or quoted dates, each above the one before")
    # R puts a date that is a break in the interval that starts there.
    right = call.flag("right", default=not (dates and call.function == "cut"))
    closed = call.flag("include_lowest", default=False) and (right or call.function == "cut")
    if "labels" in call.given:
        labels = tuple(map(str, call.literals("labels")))
        if not len(set(labels)) == len(labels) == len(breaks) - 1:
            call.refuse(f"{len(breaks)} breaks need a list of {len(breaks) - 1} different labels")
    else:
        labels = _intervals(breaks, right, closed, like_r=call.function == "cut")
    return Node("cut", (call.node(),), Bins(breaks, labels, right, closed))


def _intervals(breaks: tuple[Literal, ...], right: bool, closed: bool, like_r: bool) -> tuple[str, ...]:
    """R writes `(50,Inf]`, and pandas `(50, inf]`."""
    edges = [str(edge).replace("inf", "Inf") if like_r else str(edge) for edge in breaks]
    labels = []
    for k, pair in enumerate(itertools.pairwise(edges)):
        opening = "[" if not right or (closed and k == 0) else "("
        closing = "]" if right or (closed and k == len(edges) - 2) else ")"
        labels.append(opening + ("," if like_r else ", ").join(pair) + closing)
    return tuple(labels)


def _b_spline(call: Call) -> Node:
    """Its options are the degree, the number of inner knots, and those knots if they are given."""
    degree = call.whole("degree", 3, 1, _MAX_SPLINE_DEGREE)
    if "knots" not in call.given:
        return call.transform(degree, call.whole("df", degree, degree, _MAX_KNOTS) - degree, None)
    return call.transform(degree, len(call.knots()), call.knots())


def _natural_spline(call: Call) -> Node:
    """Its options are the number of inner knots, and the inner and the boundary knots if they are given."""
    boundary = call.knots("boundary_knots") if "boundary_knots" in call.given else None
    if boundary is not None and not len(set(boundary)) == len(boundary) == 2:
        call.refuse("ns() takes two different boundary knots")
    if "knots" not in call.given:
        return call.transform(call.whole("df", 1, 1, _MAX_KNOTS) - 1, None, boundary)
    return call.transform(len(call.knots()), call.knots(), boundary)


def _restricted_spline(call: Call) -> Node:
    """Its options are the number of knots, five by default as in rms, and the knots if they are given."""
    if "knots" not in call.given or isinstance(call.given["knots"], ast.Constant):
        return call.transform(call.whole("knots", 5, 3, _MAX_KNOTS), None)
    knots = call.knots()
    if len(set(knots)) < max(len(knots), 3):
        call.refuse("rcs() takes a number of knots, or a list of three or more different ones")
    return call.transform(len(knots), knots)


_X = ("x",)
_FUNCTIONS: dict[str, tuple[tuple[str, ...], tuple[str, ...], Callable[[Call], Node]]] = {
    "C": (_X, ("ref", "levels"), _factor),
    "relevel": (("x", "ref"), (), _factor),
    "I": (_X, (), Call.node),
    "Q": (("name",), (), _quoted_column),
    "center": (_X, (), Call.transform),
    "scale": (_X, (), Call.transform),
    "poly": (_X, ("degree",), lambda call: call.transform(call.whole("degree", 1, 1, 25))),
    "bs": (_X, ("df", "knots", "degree"), _b_spline),
    "ns": (_X, ("df", "knots", "boundary_knots"), _natural_spline),
    "rcs": (_X, ("knots",), _restricted_spline),
    "cut": (("x", "breaks"), ("labels", "include_lowest", "right"), _cut),
    "pd.cut": (("x", "breaks"), ("right", "labels", "include_lowest"), _cut),
    "ifelse": (("test", "yes", "no"), (), _missing_aware),
    "isna": (_X, (), _missing_aware),
    "notna": (_X, (), _missing_aware),
    ".isin": (("x", "values"), (), lambda call: membership(call.node(), call.literals("values"))),
    ".astype": (("x", "type"), (), _converted),
    **dict.fromkeys(_BINARY, (("a", "b"), (), _operation)),
    **dict.fromkeys(_ELEMENTARY, (_X, (), _operation)),
}
"""For each function: its required parameters, its optional ones, and what makes its node."""
