"""Expressions over columns. Python's parser reads them, and only listed nodes are interpreted: nothing is run."""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from ..errors import FormulaError

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100
_MAX_DEPTH = 250
_MAX_NODES = 50_000

NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
NUMBER = r"(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# A quote that is never closed takes the rest, so that no later quote starts another search to the end.
TEXT = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_PIECES = re.compile(rf"`(?P<quoted>[^`]*)`|(?P<literal>{TEXT}|{NUMBER})|(?P<name>{NAME})|(?P<other>\S)")
_WORDS = {"and", "or", "not", "in", "True", "False"}
# Comparisons bind tighter than & and |, as in R and in pandas' query.
_SPELLINGS = {"&": " and ", "|": " or ", "^": "**"}

_SLIPS = {
    r"\b\d{4}-\d\d-\d\d(?![-\d :T]*['\"])": "a date goes in quotes, as in '2020-01-31'",
    r"&&|\|\||!(?!=)|_\d+_ +_\d+_|\d +_\d+_": "conditions are joined by & and |, and negated by ~",
    r"[^=!<>]=[^=]": "equality is written ==",
}
_ELSEWHERE = {
    "offset": "pass it as offset=",
    "factor": "write C(...)",
    "as.factor": "write C(...)",
    "Q": "use backticks",
}
_TOO_DEEP = f"the expression nests deeper than {MAX_NESTING}, or chains more than {_MAX_DEPTH} operations"

_FUNCTIONS = {"log", "log1p", "log2", "log10", "exp", "sqrt", "abs"}
_TRANSFORMS = {"center": (), "scale": (), "poly": ("degree",), "bs": ("df", "knots", "degree"), "C": ("ref",), "I": ()}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
    ast.And: "and",
    ast.Or: "or",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.USub: "negate",
    ast.Not: "not",
    ast.Invert: "not",
}
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
STATEFUL = ("center", "scale", "poly", "bs")


@dataclass(frozen=True, slots=True)
class Node:
    """`op` is "column", "constant", an operator or a function. A transform's `value` is its text and its options."""

    op: str
    args: tuple[Node, ...] = ()
    value: Any = None
    size: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum(arg.size for arg in self.args))

    def walk(self) -> Iterator[Node]:
        """Every node, inner ones first."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.op == "column"))

    def is_stateful(self) -> bool:
        return any(node.op in STATEFUL for node in self.walk())


class Atom(NamedTuple):
    """A column or an expression, under the name that results show."""

    name: str
    node: Node

    @classmethod
    def column(cls, name: str) -> Atom:
        return cls(name, Node("column", value=name))

    @property
    def source(self) -> Node:
        """The values, without a `C()` around them."""
        return self.node.args[0] if self.node.op == "C" else self.node


def balanced(op: str, nodes: Sequence[Node]) -> Node:
    """An associative operator over any number of operands, as a shallow tree."""
    half = len(nodes) // 2
    return Node(op, (balanced(op, nodes[:half]), balanced(op, nodes[half:]))) if half else nodes[0]


def pointing(message: str, text: str, position: int) -> FormulaError:
    """An error that shows the place in `text`."""
    start = max(position - 50, 0)
    shown = re.sub(r"\s", " ", text[start : position + 50])
    return FormulaError(f"{message} (position {position})\n  {shown}\n  {' ' * (position - start)}^")


def parse_expression(text: str, start: int = 0, end: int | None = None, nesting: int = 0) -> Atom:
    """Read `text[start:end]`, which lies inside `nesting` brackets."""
    if len(text) > MAX_CHARACTERS:
        raise FormulaError("an expression may have at most a million characters")
    return _Reader(text, start, len(text) if end is None else end, nesting).atom()


class _Reader:
    """Hands Python the text with every name swapped for a numbered stand-in, so that any name is allowed."""

    def __init__(self, text: str, start: int, end: int, nesting: int) -> None:
        self.text, self.start = text, start
        self.names: list[tuple[str, int]] = []
        written: list[str] = []
        meant, last = [], start
        for piece in _PIECES.finditer(text, start, end):
            if len(written) > 2 * _MAX_NODES:
                self.fail(f"the expression has more than {_MAX_NODES:,} parts")
            word = piece.group()
            nesting += (word in ("(", "[")) - (word in (")", "]"))
            if nesting > MAX_NESTING:
                self.fail(f"brackets nest deeper than {MAX_NESTING}", piece.start())
            if piece.lastgroup == "quoted" or (piece.lastgroup == "name" and word not in _WORDS):
                self.names.append((piece.group(piece.lastgroup), piece.start()))
                word = f" _{len(self.names) - 1}_ "
            elif piece.lastgroup == "other" and word not in "+-*/%^&|~<>=!()[],":
                self.fail(f"{word!r} cannot stand here; put an awkward column name in backticks", piece.start())
            gap, last = " " * (piece.start() > last), piece.end()
            written.append(gap + word)
            meant.append(gap + _SPELLINGS.get(word, word))
        self.written, self.meant = "".join(written).strip(), "".join(meant).strip()

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        raise pointing(message, self.text, self.start if position is None else position)

    def refuse(self, message: str, tree: ast.AST) -> NoReturn:
        names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
        self.fail(message, next((self.names[int(name.id.strip("_"))][1] for name in names), None))

    def atom(self) -> Atom:
        try:
            with warnings.catch_warnings(action="ignore"):
                meant = ast.parse(self.meant, mode="eval").body
                node = self.node(meant, 0)
                return Atom(self.spell(meant if self.meant == self.written else self.as_written(meant)), node)
        except (SyntaxError, UnicodeError) as error:
            hint = next((f"; {mend}" for slip, mend in _SLIPS.items() if re.search(slip, self.written)), "")
            place = re.findall(r"_(\d+)_", self.meant[: getattr(error, "offset", None) or 0])
            known = [self.names[int(k)][1] for k in place if int(k) < len(self.names)]
            self.fail(f"this is not a valid expression{hint}", known[-1] if known else None)
        except (RecursionError, MemoryError):
            self.fail(_TOO_DEEP)

    def as_written(self, meant: ast.expr) -> ast.expr:
        try:
            return ast.parse(self.written, mode="eval").body
        except SyntaxError:
            return meant

    def name(self, stand_in: str | None) -> str:
        if not re.fullmatch(r"_\d+_", stand_in or ""):
            self.fail("this is not a valid expression")
        return self.names[int((stand_in or "").strip("_"))][0]

    def spell(self, tree: ast.expr) -> str:
        pattern = rf"{TEXT}|\b(_\d+_)\b"
        return re.sub(pattern, lambda found: self.name(found[1]) if found[1] else found[0], ast.unparse(tree))

    def node(self, tree: ast.expr, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            self.refuse(_TOO_DEEP, tree)
        node = self.interpret(tree, lambda inner: self.node(inner, depth + 1))
        if node.size > _MAX_NODES:
            self.refuse(f"the expression has more than {_MAX_NODES:,} parts", tree)
        if any(arg.op in ("C", "poly", "bs") for arg in node.args):
            self.refuse("C(), poly() and bs() cannot stand inside another expression", tree)
        return node

    def interpret(self, tree: ast.expr, inner: Callable[[ast.expr], Node]) -> Node:
        match tree:
            case ast.Name(id=name):
                return Node("column", value=self.name(name))
            case ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                return Node("constant", value=self.literal(tree))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return inner(operand)
            case ast.UnaryOp(op=unary, operand=operand):
                return Node(_OPERATORS[type(unary)], (inner(operand),))
            case ast.BinOp(left=left, op=binary, right=right) if type(binary) in _OPERATORS:
                return Node(_OPERATORS[type(binary)], (inner(left), inner(right)))
            case ast.BoolOp(op=logical, values=values):
                return balanced(_OPERATORS[type(logical)], [inner(value) for value in values])
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as test], comparators=[options]):
                subject = inner(left)
                matches = [Node("equal", (subject, Node("constant", value=x))) for x in self.literals(options)]
                found = balanced("or", matches) if matches else Node("not_equal", (subject, subject))
                return found if isinstance(test, ast.In) else Node("not", (found,))
            case ast.Compare(left=left, ops=tests, comparators=others) if all(type(t) in _OPERATORS for t in tests):
                sides = [inner(side) for side in (left, *others)]
                return balanced(
                    "and", [Node(_OPERATORS[type(t)], (sides[k], sides[k + 1])) for k, t in enumerate(tests)]
                )
            case ast.Call(func=ast.Name(id=name), args=[first, *_]):
                return self.call(self.name(name), tree, inner(first))
        self.refuse("this is not an expression that a formula can hold", tree)

    def call(self, name: str, tree: ast.Call, argument: Node) -> Node:
        function = name.removeprefix("np.") if name.removeprefix("np.") in _FUNCTIONS else name
        if function not in _FUNCTIONS and function not in _TRANSFORMS:
            mend = _ELSEWHERE.get(name, f"there are {', '.join([*_TRANSFORMS, *sorted(_FUNCTIONS)])}")
            self.refuse(f"no function {name!r}; {mend}", tree)
        allowed = _TRANSFORMS.get(function, ())
        given = [*zip(allowed, tree.args[1:], strict=False), *((self.name(k.arg), k.value) for k in tree.keywords)]
        options = dict(given)
        if len(tree.args) > 1 + len(allowed) or len(options) < len(given) or options.keys() - set(allowed):
            self.refuse(f"write {function}({', '.join(['x', *(f'{option}=' for option in allowed)])})", tree)
        if function == "I":
            return argument
        if function in _FUNCTIONS:
            return Node(function, (argument,))
        if function == "C":
            return Node("C", (argument,), self.reference(options.get("ref")))
        return Node(function, (argument,), (self.spell(tree), *self.shape(function, options, tree)))

    def reference(self, tree: ast.expr | None) -> Any:
        if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and self.name(tree.func.id) == "Treatment":
            tree = next(iter([*tree.args, *(keyword.value for keyword in tree.keywords)]), None)
        return None if tree is None else self.literal(tree)

    def shape(self, function: str, options: dict[str, ast.expr], tree: ast.Call) -> tuple[Any, ...]:
        """The degree of a polynomial; or the degree, number of inner knots and given knots of a spline."""

        def whole(option: str, default: int, least: int, most: int) -> int:
            value = self.literal(options[option]) if option in options else default
            if type(value) is not int or not least <= value <= most:
                self.refuse(f"{option} must be a whole number from {least} to {most}", tree)
            return value

        if function != "bs":
            return (whole("degree", 1, 1, 25),) if function == "poly" else ()
        degree = whole("degree", 3, 1, 10)
        if "knots" not in options:
            return degree, whole("df", degree, degree, 300) - degree, None
        knots = self.literals(options["knots"])
        if "df" in options or len(knots) > 300 or any(isinstance(knot, str) for knot in knots):
            self.refuse("bs() takes either df or a list of up to 300 numbers as knots", tree)
        return degree, len(knots), tuple(sorted(knots))

    def literals(self, tree: ast.expr) -> list[Any]:
        return [self.literal(item) for item in (tree.elts if isinstance(tree, ast.List | ast.Tuple) else [tree])]

    def literal(self, tree: ast.expr) -> str | float:
        match tree:
            case ast.Constant(value=str() as text):
                text.encode()
                return text
            case ast.Constant(value=int() | float() as x) if abs(x) < math.ldexp(1, 1023):
                return x if abs(x) < 1e30 else float(x)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as x)):
                return self.literal(ast.Constant(-x))
        self.refuse("a number or quoted text is needed here", tree)
