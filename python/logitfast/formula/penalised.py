"""What a penalty changes in a spec: which terms are free of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from ..errors import MAX_CHOICES, DataError, listing
from .encoding import Encoding
from .spec import Spec, term_name


@lru_cache(maxsize=64)
def penalised(spec: Spec, unpenalized: tuple[str, ...]) -> Spec:
    """The spec with a penalty on every term but the intercept and these."""
    if spec.is_wide:
        wanted = set(unpenalized) - {"Intercept"}
        if wanted and (unknown := wanted.difference(spec.others)):
            raise DataError(f"unpenalized names {listing(sorted(unknown))}, but X has no such column")
        return replace(spec, free=frozenset(wanted))
    return replace(spec, free=frozenset(_term_named(spec, name) for name in unpenalized) - {"Intercept"})


def _term_named(spec: Spec, name: str) -> str:
    """The name of the term that the user means. Spaces, backticks and the order of a product may differ."""
    names = list(map(term_name, spec.terms))
    if name in names:
        return name
    alike = [candidate for candidate in names if _parts(candidate) == _parts(name)]
    if len(alike) != 1:
        raise DataError(f"unpenalized names {name!r}, which is not a term; the terms are {listing(names, MAX_CHOICES)}")
    return alike[0]


def _parts(name: str) -> list[str]:
    return sorted(name.replace(" ", "").replace("`", "").split(":"))


def free_positions(encoding: Encoding) -> Sequence[int]:
    """The coefficients without a penalty, but for the intercept."""
    spec = encoding.spec
    if not spec.free:
        return []
    if spec.is_wide:
        first = encoding.spans[-1].start
        return [first + k for k, name in enumerate(spec.others) if name in spec.free]
    terms = zip(spec.terms, encoding.spans, strict=True)
    return [position for term, span in terms if term_name(term) in spec.free for position in span]
