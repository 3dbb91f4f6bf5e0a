"""Full-rank coding: which factors of each term leave out their baseline.

A term with factors spans the products of every subset of them, each without its baseline. Subsets that an earlier
term spans are left out. The rest are merged where a subset and the same subset with one more factor are together
that factor with all its levels. This gives the columns that patsy and formulaic give.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator, Sequence

from .parser import Term

Piece = frozenset[tuple[str, bool]]
"""The names of the atoms in a product, each with whether it leaves out a baseline."""


def span(term: Term, factors: Container[str]) -> list[Piece]:
    """The independent products that a term spans. `factors` are the names of the atoms that are factors."""
    choices = [[[(atom.name, True)], []] if atom.name in factors else [[(atom.name, False)]] for atom in term]
    return [frozenset(itertools.chain(*choice)) for choice in itertools.product(*choices)]


def full_rank(terms: Iterable[Term], factors: Container[str]) -> Iterator[list[Piece]]:
    """The pieces of each term in turn."""
    spanned: set[Piece] = set()
    for term in terms:
        new = [piece for piece in span(term, factors) if piece not in spanned]
        spanned.update(new)
        yield _merged(new)


def with_every_level(terms: Sequence[Term], factors: Container[str], free: Container[Term]) -> Iterator[list[Piece]]:
    """The same under a penalty, which needs no baselines. Only the `free` terms have full rank, among themselves."""
    free_pieces = full_rank([term for term in terms if term in free], factors)
    for term in terms:
        yield next(free_pieces) if term in free else [frozenset((atom.name, False) for atom in term)]


def _merged(pieces: list[Piece]) -> list[Piece]:
    kept: dict[Piece, int] = {}
    for turn, piece in enumerate(sorted(pieces, key=len)):
        while partners := [(kept[piece - {part}], part) for part in piece if part[1] and piece - {part} in kept]:
            _, part = min(partners)
            del kept[piece - {part}]
            piece = piece - {part} | {(part[0], False)}
        kept[piece] = turn
    return list(kept)
