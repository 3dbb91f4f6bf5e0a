"""What each coefficient stands for, in a reader's words and alike for every formula that has the same variable."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..formula.encoding import Encoding, Factor, numeric_width
from ..formula.tree import EXPANSIONS, Atom

_TIMES = " \N{MULTIPLICATION SIGN} "


class Part(NamedTuple):
    """One of the things whose product is a column of the design."""

    variable: str
    kind: Literal["number", "curve", "contrast", "deviation", "indicator"]
    """A level is a contrast with the baseline, a deviation from the mean of the levels, or a plain indicator."""
    level: str = ""
    """For a curve, the number of the column."""
    baseline: str = ""

    def words(self, labels: Mapping[str, str]) -> str:
        name = labels.get(self.variable, self.variable)
        match self.kind:
            case "contrast":
                return f"{name} ({self.level} vs {self.baseline})"
            case "deviation":
                return f"{name} ({self.level} vs mean)"
            case "indicator":
                return f"{name} = {self.level}"
        return f"{name} [{self.level}]" if self.level else name


Meaning = tuple[Part, ...]


def words(meaning: Meaning, labels: Mapping[str, str]) -> str:
    """`labels` has other names for variables."""
    product = _TIMES.join(part.words(labels) for part in meaning if part.kind != "indicator")
    stratum = ", ".join(part.words(labels) for part in meaning if part.kind == "indicator")
    if product and stratum:
        return f"{product} where {stratum}"
    return product or stratum or "Intercept"


def is_constant(meaning: Meaning) -> bool:
    """Whether the coefficient is an intercept, of all rows or of some, whose exponential is odds and not a ratio."""
    return all(part.kind == "indicator" for part in meaning)


def variable_of(atom: Atom) -> str:
    """`C(race, ref="b")` is the variable `race`."""
    return str(atom.source.value) if atom.source.op == "column" else atom.name


def meanings(encoding: Encoding) -> dict[str, Meaning]:
    """By the name of a column of the design."""
    factors = {factor.atom: factor for factor in encoding.factors}
    found: dict[str, Meaning] = {}
    for term in encoding.spec.terms:
        choices = [_factor_parts(factors[atom]) if atom in factors else _number_parts(atom) for atom in term]
        # A term also supplies the margins that no earlier term has, and those leave some of its factors out.
        optional = [[*parts, None] if atom in factors else parts for atom, parts in zip(term, choices, strict=True)]
        for choice in itertools.product(*optional):
            present = [named_part for named_part in choice if named_part is not None]
            name = ":".join(name for name, _ in present) or "Intercept"
            found.setdefault(name, tuple(part for _, part in present))
    return found


def _number_parts(atom: Atom) -> list[tuple[str, Part]]:
    if atom.node.op not in EXPANSIONS:
        return [(atom.name, Part(variable_of(atom), "number"))]
    columns = range(1, numeric_width(atom.node) + 1)
    return [(f"{atom.name}[{column}]", Part(atom.name, "curve", str(column))) for column in columns]


def _factor_parts(factor: Factor) -> list[tuple[str, Part]]:
    name = factor.atom.name
    variable = variable_of(factor.atom)
    baseline = factor.names[factor.baseline]
    parts = [(f"{name}[{level}]", Part(variable, "indicator", level)) for level in factor.names]
    if factor.atom.coding.sum_to_zero:
        return parts + [(f"{name}[S.{level}]", Part(variable, "deviation", level)) for level in factor.names]
    if list(factor.names) == ["False", "True"] and baseline == "False":  # it reads as a 0/1 number does
        return [*parts, (f"{name}[T.True]", Part(variable, "number"))]
    return parts + [(f"{name}[T.{level}]", Part(variable, "contrast", level, baseline)) for level in factor.names]
