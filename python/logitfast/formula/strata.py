"""The `strata` option: a column whose values make the matched sets, or `a:b` for the combinations of several."""

from __future__ import annotations

from ..errors import FormulaError
from .clustering import parse_clustering, ways_of
from .tree import Atom


def parse_strata(text: str) -> Atom:
    """Read text that is not itself the name of a column."""
    refusal = FormulaError(
        f"strata={text!r} is not a column of the data; name the column that identifies the matched sets, or write "
        "a:b for the combinations of two"
    )
    try:
        strata = parse_clustering(text)
    except FormulaError:
        raise refusal from None
    first, *others = ways_of(strata)
    if others or any(atom.source.op != "column" for atom in first):
        raise refusal
    return strata
