"""How the columns of a design map to coefficients, which depends on the family of the model."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ..sources.labels import Label
from .names import joined, named
from .spec import Family


class ResponseLevels(NamedTuple):
    """The outcomes of a multinomial model, baseline first, or those of an ordinal model, lowest first."""

    family: Family
    labels: tuple[Label, ...]
    """As the core has them."""
    values: tuple[Any, ...]
    """As the data has them."""

    @property
    def names(self) -> list[str]:
        return list(map(str, self.values))

    @property
    def thresholds(self) -> list[str]:
        """The name of each cut between two neighbouring levels."""
        return [f"{lower}|{upper}" for lower, upper in itertools.pairwise(self.names)]


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The coefficients of a model, by position."""

    terms: Sequence[str]
    """The name of each one's column, or that of a threshold."""
    columns: Sequence[int]
    """Each one's column in the design. That of a threshold is the intercept's, whose place it takes."""
    spans: Sequence[Sequence[int]]
    """The positions of each term's coefficients, for all outcomes."""
    outcomes: Sequence[Any] = ()
    """In a multinomial model, the outcome that each belongs to."""
    thresholds: range = range(0)
    """Their positions, in an ordinal model."""

    @classmethod
    def of(
        cls, names: Sequence[str], spans: Sequence[range], response: ResponseLevels | None, penalised: bool
    ) -> Coefficients:
        """For a design whose columns have these `names`, and whose terms have these `spans` of columns."""
        if response is None:
            return cls(names, range(len(names)), spans)
        if response.family == "ordinal":
            return cls._ordinal(names, spans, response)
        # A penalty treats the outcomes alike, so none is the baseline.
        return cls._multinomial(names, spans, response.values if penalised else response.values[1:])

    @classmethod
    def _multinomial(cls, names: Sequence[str], spans: Sequence[range], outcomes: Sequence[Any]) -> Coefficients:
        """Every column for the first of these outcomes, then every column for the second, and so on."""
        width = len(names)
        positions = range(width * len(outcomes))

        def for_every_outcome(span: range) -> Sequence[int]:
            return named(range(len(span) * len(outcomes)), lambda k: k // len(span) * width + span[k % len(span)])

        return cls(
            terms=joined([names] * len(outcomes)),
            columns=named(positions, lambda position: position % width),
            spans=list(map(for_every_outcome, spans)),
            outcomes=named(positions, lambda position: outcomes[position // width]),
        )

    @classmethod
    def _ordinal(cls, names: Sequence[str], spans: Sequence[range], response: ResponseLevels) -> Coefficients:
        """The slopes, and then the thresholds. The design's first column is the intercept."""
        terms = [*names[1:], *response.thresholds]
        thresholds = range(len(names) - 1, len(terms))
        return cls(
            terms=terms,
            columns=[*range(1, len(names)), *[0] * len(thresholds)],
            spans=[thresholds, *(range(span.start - 1, span.stop - 1) for span in spans[1:])],
            thresholds=thresholds,
        )

    def __len__(self) -> int:
        return len(self.terms)

    @cached_property
    def names(self) -> Sequence[str]:
        """What messages call each."""
        if not self.outcomes:
            return self.terms
        return named(range(len(self)), lambda k: f"{self.outcomes[k]}: {self.terms[k]}")

    @cached_property
    def keys(self) -> Sequence[Hashable]:
        """The label of each in `params`."""
        return list(zip(self.outcomes, self.terms, strict=True)) if self.outcomes else self.terms

    @cached_property
    def positions(self) -> dict[Hashable, int]:
        """By key or by name."""
        return {label: position for labels in (self.names, self.keys) for position, label in enumerate(labels)}
