"""The `cluster` option: `a + b` clusters in two ways, and `a:b` by the combinations of two variables."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..errors import FormulaError
from .expression import NAME, NUMBER, TEXT, Atom, Node, parse_expression, pointing
from .parser import Term, call_end

MAX_WAYS = 8
"""Inclusion and exclusion reads the rows 2^ways - 1 times."""

_TOKEN = re.compile(
    rf"(?P<call>{NAME}\s*\()|(?P<column>`[^`]*`|{NAME})|(?P<literal>{TEXT}|{NUMBER})|(?P<sign>//|\S)",
)
_FORMULA_SIGNS = frozenset("+-:*/^")


def is_sum_of_ways(text: str) -> bool:
    """Whether text is read as a formula's terms. Without a formula's operators, as in `id // 10`, it is arithmetic."""
    tokens = _outer_tokens(text)
    is_one_call = [kind for kind, _, _ in tokens] == ["call"]
    return is_one_call or any(kind == "sign" and text[start:end] in _FORMULA_SIGNS for kind, start, end in tokens)


def parse_clustering(text: str) -> Atom:
    """Read the text of `cluster`."""
    if not is_sum_of_ways(text):
        return _variable(text, 0, len(text))
    tokens = _outer_tokens(text)
    ways: list[list[Atom]] = [[]]
    for index, (kind, start, end) in enumerate(tokens):
        word = text[start:end]
        expects_variable = index % 2 == 0
        if expects_variable and kind in ("call", "column"):
            ways[-1].append(_variable(text, start, end))
        elif expects_variable or word not in ("+", ":") or index == len(tokens) - 1:
            raise pointing(
                f"cluster cannot hold {word!r} here; write a + b to cluster in two ways, a:b for the combinations, "
                "and put arithmetic in I(...)",
                text,
                start,
            )
        elif word == "+":
            ways.append([])
    return clustering([tuple(way) for way in ways])


def clustering(ways: Sequence[Term]) -> Atom:
    """The ways as one atom, whose node reads all their columns. A single variable stands for itself."""
    distinct: dict[frozenset[Node], Term] = {}
    for way in ways:
        variables = {atom.source: atom for atom in way}
        distinct.setdefault(frozenset(variables), tuple(variables.values()))
    kept = tuple(distinct.values())
    if not 0 < len(kept) <= MAX_WAYS:
        raise FormulaError(f"cluster takes from 1 to {MAX_WAYS} ways of clustering, not {len(kept):,}")
    atoms = [atom for way in kept for atom in way]
    if len(atoms) == 1:
        return atoms[0]
    name = " + ".join(":".join(atom.name for atom in way) for way in kept)
    return Atom(name, Node("clustering", tuple(atom.source for atom in atoms), kept))


def ways_of(cluster: Atom) -> tuple[Term, ...]:
    """The variables of each way of clustering."""
    return tuple(cluster.node.value) if cluster.node.op == "clustering" else ((cluster,),)


def _outer_tokens(text: str) -> list[tuple[str | None, int, int]]:
    """The kind, start and end of each token. A call with its arguments counts as one."""
    tokens: list[tuple[str | None, int, int]] = []
    end = 0
    while token := _TOKEN.search(text, end):
        end = call_end(text, token.end() - 1) if token.lastgroup == "call" else token.end()
        tokens.append((token.lastgroup, token.start(), end))
    return tokens


def _variable(text: str, start: int, end: int) -> Atom:
    atom = parse_expression(text, start, end)
    if atom.node.is_stateful():
        raise FormulaError(f"cluster={text!r} cannot use center, scale, poly or bs")
    return atom
