"""The algebra of terms: `+ - : * / **`, brackets, `0`, `1` and `.`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, NoReturn

from ..errors import FormulaError, TooLargeError
from .expression import MAX_CHARACTERS, MAX_NESTING, METHOD, NAME, NUMBER, TEXT, parse_expression, pointing
from .tree import Atom, Node

MAX_COEFFICIENTS = 16_384
_MAX_PRODUCTS = 1_000_000

Term = tuple[Atom, ...]
"""The atoms of an interaction. The intercept has none."""

_Terms = dict[frozenset[int], tuple[int, ...]]
"""Terms in order, as numbered atoms: each set with the order in which it was first written."""

_TOKEN = re.compile(rf"\s*(?:`(?P<quoted>[^`]*)`|(?P<name>{NAME})|(?P<number>{NUMBER})|(?P<sign>\*\*|\S)|(?P<end>$))")
_BRACKETS = re.compile(rf"`[^`]*`|{TEXT}|[()]")
_BRACKETS_AND_COMMAS = re.compile(rf"`[^`]*`|{TEXT}|[()\[\],]")
_OPENING = re.compile(r"\s*\(")
_INTERCEPT: _Terms = {frozenset(): ()}


class Formula(NamedTuple):
    response: Atom
    terms: tuple[Term, ...]
    atoms: tuple[Atom, ...]
    """Every atom on the right, as first written, even if it was taken out again."""
    implied: Mapping[str, str]
    """The text of the options that the formula itself gives: `offset(...)`, and the trials of `cbind(s, f)`."""
    effects: tuple[Term, ...]
    """The absorbed effects after `|`, each with the variables whose combinations are its levels."""


def parse_formula(text: str, others: Callable[[Atom], Sequence[str]]) -> Formula:
    """`others` gives the columns that `.` stands for, given the response."""
    if len(text) > MAX_CHARACTERS:
        raise FormulaError("a formula may have at most a million characters (1 MB); write . for all other columns")
    return _Parser(text, others).formula()


def effects_of(text: str) -> tuple[Term, ...]:
    """The absorbed effects of a formula, which do not depend on what `.` stands for."""
    return parse_formula(text, lambda _: ["", " "]).effects


def call_end(text: str, opening: int) -> int:
    """The position after the ) that closes the ( at `opening`."""
    depth = 0
    for bracket in _BRACKETS.finditer(text, opening):
        if bracket[0] == "(":
            depth += 1
        elif bracket[0] == ")":
            depth -= 1
        if depth == 0:
            return bracket.end()
    raise pointing("this ( is never closed", text, opening)


class _Parser:
    def __init__(self, text: str, others: Callable[[Atom], Sequence[str]]) -> None:
        self.text = text
        self.others = others
        self.has_methods = METHOD.search(text) is not None
        self.offsets: list[str] = []
        self.numbers: dict[Atom, int] = {}
        self.calls: dict[tuple[str, int], Atom] = {}
        self.end = 0
        self.nesting = 0
        self.products = 0
        self.response: Atom | None = None
        self.advance()

    def advance(self) -> None:
        token = _TOKEN.match(self.text, self.end)
        assert token is not None and token.lastgroup is not None
        self.kind = token.lastgroup
        self.word = token[token.lastgroup]
        self.end = token.end()
        self.start = token.start(self.kind)
        if self.kind == "quoted":
            self.start -= 1  # the group leaves out the opening backtick

    def take(self, *signs: str) -> str | None:
        if self.kind != "sign" or self.word not in signs:
            return None
        sign = self.word
        self.advance()
        return sign

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        raise pointing(message, self.text, self.start if position is None else position)

    def unexpected(self, wanted: str) -> NoReturn:
        if self.kind == "end":
            self.fail(f"the formula ends where {wanted} should follow")
        mends = {
            "`": "close the backtick",
            "~": "a formula has one ~",
            ")": "its ( is missing",
            "|": "there are no random effects such as (1 | g). Absorb the levels, as in y ~ x | g, or give cluster=; "
            "a logical or goes in I(...)",
            "#": "Stata's a##b is written a * b, its a#b is a:b, and its i.g is C(g)",
        }
        mend = mends.get(self.word, "put arithmetic and comparisons in I(...), and awkward column names in backticks")
        self.fail(f"{wanted} should stand here, not {self.word!r}; {mend}")

    def formula(self) -> Formula:
        if not self.starts_atom() or "~" not in self.text:
            self.fail("a formula is written response ~ terms, such as 'y ~ x + z' or 'I(y > 0) ~ x'")
        response, implied = self.left_side()
        if not self.take("~"):
            self.unexpected("~")
        terms = self.sum(dict(_INTERCEPT))
        effects = self.effects() if self.take("|") else ()
        if self.kind != "end":
            self.unexpected("an operator")
        atoms = tuple(self.numbers)
        if self.offsets:
            implied["offset"] = " + ".join(self.offsets)
        ordered = tuple(tuple(atoms[k] for k in term) for term in sorted(terms.values(), key=len))
        return Formula(response, ordered, atoms, implied, effects)

    def effects(self) -> tuple[Term, ...]:
        """A sum of effects, in which `a:b` and `a^b` are the combinations of two variables."""
        effects: dict[frozenset[Node], Term] = {}
        while True:
            atoms = [self.effect_variable()]
            while self.take(":", "^"):
                atoms.append(self.effect_variable())
            variables = {atom.source: atom for atom in atoms}
            effects.setdefault(frozenset(variables), tuple(variables.values()))
            if self.kind == "end":
                return tuple(effects.values())
            if not self.take("+"):
                self.fail(
                    f"{self.word!r} cannot follow an effect; after the one | comes a sum such as firm + region:year. "
                    "Slopes that vary by level, and instruments, are not offered"
                )

    def effect_variable(self) -> Atom:
        start = self.start
        if not self.starts_atom() or self.is_call("offset"):
            self.fail("an effect should stand here, as in y ~ x | firm + year; other terms go before the |")
        atom = self.atom()
        if atom.node.is_stateful():
            self.fail("an effect is a set of labels, so it cannot be centred, scaled or expanded", start)
        return atom

    def left_side(self) -> tuple[Atom, dict[str, str]]:
        """The response. `cbind(s, f)` and `s + f` count successes and failures, so they give the trials too."""
        start = self.start
        if self.is_call("cbind"):
            counts = self.arguments()
            if len(counts) != 2:
                self.fail("write cbind(successes, failures)", start)
        else:
            self.response = self.atom()
            counts = [self.text[start : self.start]]
            if not self.take("+"):
                return self.response, {}
            start = self.start
            if not self.starts_atom():
                self.unexpected("a column of failures")
            self.atom()
            counts.append(self.text[start : self.start])
        trials = " + ".join(f"({text.strip()})" for text in counts)
        self.response = parse_expression(trials)
        return parse_expression(counts[0]), {"trials": trials}

    def is_call(self, function: str) -> bool:
        return self.kind == "name" and self.word == function and _OPENING.match(self.text, self.end) is not None

    def arguments(self) -> list[str]:
        """The text of each argument of the call that starts here, which is then passed."""
        self.advance()
        end = call_end(self.text, self.start)
        texts = []
        start = self.end
        depth = 0
        for mark in _BRACKETS_AND_COMMAS.finditer(self.text, start, end):
            if mark[0] in ("(", "["):
                depth += 1
            elif mark[0] in (")", "]"):
                depth -= 1
            if (mark[0] == "," and depth == 0) or mark.end() == end:
                parse_expression(self.text, start, mark.start())  # so that a slip is shown in its place
                texts.append(self.text[start : mark.start()])
                start = mark.end()
        self.end = end
        self.advance()
        return texts

    def offset(self) -> None:
        start = self.start
        texts = self.arguments()
        if len(texts) != 1 or (self.kind != "end" and self.word not in ("+", "-", "|")):
            self.fail("offset(...) takes one expression, and is a term of its own", start)
        self.offsets.append(f"({texts[0].strip()})")

    def sum(self, terms: _Terms) -> _Terms:
        sign = self.take("+", "-") or "+"
        while True:
            while more := self.take("+", "-"):
                sign = "+" if more == sign else "-"
            if self.kind == "number" and self.word == "0":
                self.advance()
                operand = _INTERCEPT
                sign = "+" if sign == "-" else "-"
            elif self.is_call("offset") and sign == "+" and self.nesting == 0:
                self.offset()
                operand = {}
            else:
                operand = self.product()
            if sign == "+":
                self.extend(terms, operand.values())
            else:
                for key in operand:
                    terms.pop(key, None)
            if (following := self.take("+", "-")) is None:
                return terms
            sign = following

    def product(self) -> _Terms:
        terms = self.interaction()
        while sign := self.take("*", "/"):
            right = self.interaction()
            if sign == "*":
                self.extend(terms, [*right.values(), *self.cross(terms, right).values()])
            else:
                whole = tuple(dict.fromkeys(atom for term in terms.values() for atom in term))
                self.extend(terms, self.cross({frozenset(whole): whole}, right).values())
        return terms

    def interaction(self) -> _Terms:
        terms = self.power()
        while self.take(":"):
            terms = self.cross(terms, self.power())
        return terms

    def power(self) -> _Terms:
        start = self.start
        terms = self.primary()
        while sign := self.take("**", "^"):
            if len(terms) == 1:
                base = self.text[start : self.text.rindex(sign, 0, self.start)].strip()
                self.fail(f"{base} {sign} {self.word} would mean {base} alone; write I({base} ** {self.word})", start)
            if self.kind != "number" or not re.fullmatch(r"[1-9]\d{0,8}", self.word):
                self.fail("the power of a sum of terms must be a whole number from 1")
            factor = terms
            before = 0
            for _ in range(int(self.word) - 1):
                if len(terms) == before:
                    break
                before = len(terms)
                terms = self.cross(terms, factor)
            self.advance()
        return terms

    def primary(self) -> _Terms:
        start = self.start
        if self.starts_atom():
            return self.singles([self.atom()])
        if self.take("("):
            self.nesting += 1
            if self.nesting > MAX_NESTING:
                self.fail(f"brackets nest deeper than {MAX_NESTING}", start)
            terms = self.sum({})
            if not self.take(")"):
                self.unexpected(")")
            self.nesting -= 1
            return terms
        if self.kind == "number" and self.word == "1":
            self.advance()
            return dict(_INTERCEPT)
        if self.take("."):
            assert self.response is not None
            return self.singles([Atom.column(name) for name in self.others(self.response)])
        self.unexpected("a column")

    def singles(self, atoms: Sequence[Atom]) -> _Terms:
        self.spend(len(atoms))
        return self.extend({}, [(self.numbers.setdefault(atom, len(self.numbers)),) for atom in atoms])

    def starts_atom(self) -> bool:
        """Whether a column or an expression starts here. A bracket starts one if a method follows: `(x > 0).astype`."""
        if self.kind == "sign" and self.word == "(" and self.has_methods:
            return METHOD.match(self.text, call_end(self.text, self.start)) is not None
        return self.kind in ("name", "quoted")

    def atom(self) -> Atom:
        start = self.start
        name = self.word
        end = self.end
        if self.kind == "sign" or self.is_call(name):
            end = call_end(self.text, start)
        while method := METHOD.match(self.text, end):
            end = call_end(self.text, method.end())
        is_column = end == self.end
        self.end = end
        self.advance()
        if is_column:
            return Atom.column(name)
        if (call := (self.text[start:end], self.nesting)) not in self.calls:
            self.calls[call] = parse_expression(self.text, start, end, self.nesting)
        return self.calls[call]

    def cross(self, left: _Terms, right: _Terms) -> _Terms:
        terms: _Terms = {}
        for key, term in left.items():
            self.spend(len(right) * (1 + len(term) // 16))
            for other_key, other in right.items():
                if (both := key | other_key) not in terms:
                    terms[both] = term + tuple(atom for atom in other if atom not in key)
            self.extend(terms, ())
        return terms

    def extend(self, terms: _Terms, more: Iterable[tuple[int, ...]]) -> _Terms:
        for term in more:
            terms.setdefault(frozenset(term), term)
        if len(terms) > MAX_COEFFICIENTS:
            self.too_large(f"more than {MAX_COEFFICIENTS:,} terms, the limit on coefficients")
        return terms

    def spend(self, products: int) -> None:
        self.products += products
        if self.products > _MAX_PRODUCTS:
            self.too_large(f"too many products of terms, given the limit of {MAX_COEFFICIENTS:,} coefficients")

    def too_large(self, what: str) -> NoReturn:
        raise TooLargeError(
            str(pointing(f"the formula expands to {what}; use fewer interactions", self.text, self.start))
        )
