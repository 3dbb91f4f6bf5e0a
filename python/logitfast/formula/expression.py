"""Expressions over columns. Python's parser reads them, and only listed nodes are interpreted: nothing is run."""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Callable
from typing import NoReturn

from ..errors import FormulaError
from .functions import METHODS, Call
from .tree import COMPARISONS, EXPANSIONS, Atom, Literal, Node, balanced, constant, membership

__all__ = [
    "COMPARISONS",
    "MAX_CHARACTERS",
    "MAX_NESTING",
    "METHOD",
    "NAME",
    "NUMBER",
    "TEXT",
    "Atom",
    "Node",
    "parse_expression",
    "pointing",
]

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100
_MAX_DEPTH = 250
_MAX_NODES = 50_000
_MAX_NUMBER = 2.0**1023
"""The largest power of two that a float64 holds."""
_MAX_INTEGER = 1e30
"""Whole numbers keep every digit up to here, which is well within the core's 128 bits."""
_CONTEXT = 50
"""The characters that an error shows on each side of its place."""

# `re` has no class for combining marks, such as the vowel signs of Devanagari and Thai. They start at U+0300, so a name
# goes on with any later character but spaces, general punctuation, arrows and mathematical operators.
_MARK = r"[^\x00-\u02ff\u2000-\u200b\u200e-\u206f\u2190-\u22ff\s]"
NAME = rf"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*+(?:{_MARK}[\w.]*+)*+"
METHOD = re.compile(rf"\.({'|'.join(METHODS)})(?=\s*\()")
NUMBER = r"(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# A quote that is never closed takes the rest, so that no later quote starts another search to the end.
TEXT = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_PIECES = re.compile(rf"`(?P<quoted>[^`]*)`|(?P<literal>{TEXT}|{NUMBER})|(?P<name>{NAME})|(?P<other>\S)")
_WORDS = {"and", "or", "not", "in", "True", "False"}
# Comparisons bind tighter than & and |, as in R and in pandas' query.
_SPELLINGS = {"&": " and ", "|": " or ", "^": "**"}

_NAMED_LITERALS: dict[str, Literal] = {
    **dict.fromkeys(("Inf", "inf", "np.inf", "math.inf"), math.inf),
    **dict.fromkeys(("TRUE", "T"), True),
    **dict.fromkeys(("FALSE", "F"), False),
}
"""They stand only as the options of functions. Anywhere else these are the names of columns."""

_SLIPS = {
    r"\b\d{4}-\d\d-\d\d(?![-\d :T]*['\"])": "a date goes in quotes, as in '2020-01-31'",
    r"&&|\|\||!(?!=)|_\d+_ +_\d+_|\d +_\d+_": "conditions are joined by & and |, and negated by ~",
    r"[^=!<>]=[^=]": "equality is written ==",
}
_TOO_DEEP = f"the expression nests deeper than {MAX_NESTING}, or chains more than {_MAX_DEPTH} operations"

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


def pointing(message: str, text: str, position: int) -> FormulaError:
    """An error that shows the place in `text`."""
    start = max(position - _CONTEXT, 0)
    shown = re.sub(r"\s", " ", text[start : position + _CONTEXT])
    return FormulaError(f"{message} (position {position})\n  {shown}\n  {' ' * (position - start)}^")


def parse_expression(text: str, start: int = 0, end: int | None = None, nesting: int = 0) -> Atom:
    """Read `text[start:end]`, which lies inside `nesting` brackets."""
    if len(text) > MAX_CHARACTERS:
        raise FormulaError("an expression may have at most a million characters")
    return _Reader(text, start, len(text) if end is None else end, nesting).atom()


class _Reader:
    """Hands Python the text with every name swapped for a numbered stand-in, so that any name is allowed."""

    def __init__(self, text: str, start: int, end: int, nesting: int) -> None:
        self.text = text
        self.start = start
        self.names: list[tuple[str, int]] = []
        written: list[str] = []
        meant: list[str] = []
        last = start
        for piece in _PIECES.finditer(text, start, end):
            if len(written) > 2 * _MAX_NODES:
                self.fail(f"the expression has more than {_MAX_NODES:,} parts")
            word = piece.group()
            if word in ("(", "["):
                nesting += 1
            elif word in (")", "]"):
                nesting -= 1
            if nesting > MAX_NESTING:
                self.fail(f"brackets nest deeper than {MAX_NESTING}", piece.start())
            if piece.lastgroup == "quoted" or (piece.lastgroup == "name" and word not in _WORDS):
                word = self.stand_in(piece)
            elif piece.lastgroup == "other" and word not in "+-*/%^&|~<>=!()[],":
                self.fail(f"{word!r} cannot stand here; put an awkward column name in backticks", piece.start())
            gap = " " if piece.start() > last else ""
            last = piece.end()
            written.append(gap + word)
            meant.append(gap + _SPELLINGS.get(word, word))
        self.written = "".join(written).strip()
        self.meant = "".join(meant).strip()

    def stand_in(self, piece: re.Match[str]) -> str:
        """What Python reads in place of a name. A name may hold dots, but one that ends in a method is split there."""

        def numbered(name: str) -> str:
            self.names.append((name, piece.start()))
            return f" _{len(self.names) - 1}_ "

        if piece.lastgroup == "quoted":
            return numbered(piece["quoted"])
        owner, dot, _ = piece.group().rpartition(".")
        method = METHOD.match(self.text, piece.start() + len(owner)) if dot else None
        if method is None or owner == "pd":
            return numbered(piece.group())
        return f"{numbered(owner) if owner else ' '}.{numbered(method[1])}"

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
        if any(arg.op in ("C", *EXPANSIONS) for arg in node.args):
            self.refuse("C(), poly() and splines such as bs() cannot stand inside another expression", tree)
        return node

    def interpret(self, tree: ast.expr, inner: Callable[[ast.expr], Node]) -> Node:
        match tree:
            case ast.Name(id=name):
                return Node("column", value=self.name(name))
            case ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                return constant(self.literal(tree))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return inner(operand)
            case ast.UnaryOp(op=unary, operand=operand):
                return Node(_OPERATORS[type(unary)], (inner(operand),))
            case ast.BinOp(left=left, op=binary, right=right) if type(binary) in _OPERATORS:
                return Node(_OPERATORS[type(binary)], (inner(left), inner(right)))
            case ast.BoolOp(op=logical, values=values):
                return balanced(_OPERATORS[type(logical)], [inner(value) for value in values])
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as test], comparators=[options]):
                found = membership(inner(left), self.literals(options))
                return found if isinstance(test, ast.In) else Node("not", (found,))
            case ast.Compare(left=left, ops=tests, comparators=others) if all(type(t) in _OPERATORS for t in tests):
                sides = [inner(side) for side in (left, *others)]
                return balanced(
                    "and", [Node(_OPERATORS[type(t)], (sides[k], sides[k + 1])) for k, t in enumerate(tests)]
                )
            case ast.Call(func=ast.Name() | ast.Attribute()):
                return Call(self, tree, inner).read()
        self.refuse("this is not an expression that a formula can hold", tree)

    def literals(self, tree: ast.expr) -> list[Literal]:
        """A list, R's `c(...)`, or a single literal."""
        match tree:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return list(map(self.literal, items))
            case ast.Call(func=ast.Name(id=name), args=items, keywords=[]) if self.name(name) == "c":
                return list(map(self.literal, items))
        return [self.literal(tree)]

    def literal(self, tree: ast.expr) -> Literal:
        match tree:
            case ast.Constant(value=str() as text):
                text.encode()
                return text
            case ast.Constant(value=int() | float() as x) if abs(x) < _MAX_NUMBER:
                return x if abs(x) < _MAX_INTEGER else float(x)
            case ast.Name(id=name) if self.name(name) in _NAMED_LITERALS:
                return _NAMED_LITERALS[self.name(name)]
            case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value="inf" | "-inf" as text)]):
                if self.name(name) == "float":
                    return float(text)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                if not isinstance(positive := self.literal(operand), str):
                    return -positive
        self.refuse("a number or quoted text is needed here", tree)
