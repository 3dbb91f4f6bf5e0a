"""The levels of a response with any number of outcomes, and the order of a factor's levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import DataError, TooLargeError, listing
from ..formula.coefficients import ResponseLevels
from ..formula.encoding import find_levels
from ..formula.expression import Atom
from ..formula.parser import MAX_COEFFICIENTS
from ..sources.labels import Label, tagged, untagged
from ..sources.source import Source
from .layout import Layout
from .response import MAX_LABELS

MAX_LEVELS = {"multinomial": 1000, "ordinal": MAX_COEFFICIENTS}
"""A multinomial response with more is taken for an amount or an id. An ordinal level costs only one threshold."""


def as_listed(layout: Layout, atom: Atom, labels: Sequence[Label], listed: Sequence[Label]) -> list[Label]:
    """The labels in the order of `levels=`. As in R's `glm`, a listed level that no row has is left out."""
    order = dict.fromkeys(k for k in find_levels(layout.lowering, atom, labels, listed) if k is not None)
    if unlisted := [layout.lowering.level_name(atom.source, x) for k, x in enumerate(labels) if k not in order]:
        raise DataError(
            f"{atom.name}: the rows used also hold {listing(unlisted)}; list every level, or leave rows out with where="
        )
    return [labels[k] for k in order]


def response_labels(layout: Layout, source: Source, tally: Mapping[str, Any]) -> list[Label]:
    """The outcomes that a scan found in the rows used: the baseline or the lowest first."""
    atom = layout.spec.response
    assert atom is not None
    labels = [untagged(label) for label in tally["labels"]]
    _refuse_amounts(layout, atom, labels, tally["count"])
    if len(labels) == 1:
        only = layout.lowering.shown(atom.source, labels[0])
        raise DataError(f"the response {atom.name!r} has only one outcome, {only!r}, in the rows used")
    if atom.coding.sum_to_zero:
        raise DataError(f"the response {atom.name!r} cannot have sum coding, which is for predictors")
    if layout.spec.family == "ordinal":
        return _ranked(layout, source, atom, labels)
    return _baseline_first(layout, source, atom, labels)


def _refuse_amounts(layout: Layout, atom: Atom, labels: Sequence[Label], count: int) -> None:
    family = layout.spec.family
    is_number = layout.lowering.kind(atom.source) == "number"
    mend = f"group them, as in cut({atom.name}, [...])" if is_number else "merge the rare ones"
    if count > MAX_LEVELS[family]:
        raise TooLargeError(
            f"the response {atom.name!r} has more than {MAX_LEVELS[family]:,} different values, too many outcomes for "
            f"family={family!r}. Is it an amount or an id? If its values are categories, {mend}"
        )
    has_fractions = is_number and any(isinstance(label, float) for label in labels)
    if family == "multinomial" and has_fractions and count > MAX_LABELS and not layout.lowering.is_factor(atom.node):
        raise DataError(
            f"the response {atom.name!r} looks like an amount: it has {count:,} different values, with fractions; "
            f"{mend}, or write C({atom.name}) if each is an outcome of its own"
        )


def _ranked(layout: Layout, source: Source, atom: Atom, labels: list[Label]) -> list[Label]:
    node = atom.source
    if atom.coding.reference is not None:
        raise DataError(f"{atom.name}: an ordinal response has an order and no baseline; give levels=[...] instead")
    if atom.coding.levels is not None:
        return as_listed(layout, atom, labels, atom.coding.levels)
    if node.op == "column" and layout.types[node.value].ordered:
        return source.order(node.value).rank(node.value, labels)
    if layout.lowering.kind(node) == "label" and node.op != "cut":
        name = node.value if node.op == "column" else "..."
        names = listing([layout.lowering.level_name(node, label) for label in labels])
        raise DataError(
            f"the response {atom.name!r} holds text with no order ({names}); for an ordinal model make it an ordered "
            f"categorical or numbers, or list the levels from the lowest up, as in C({name}, levels=['low', 'high'])"
        )
    return labels


def _baseline_first(layout: Layout, source: Source, atom: Atom, labels: list[Label]) -> list[Label]:
    node = atom.source
    if atom.coding.levels is not None:
        labels = as_listed(layout, atom, labels, atom.coding.levels)
    elif node.op == "column" and layout.types[node.value].declared:
        labels = source.order(node.value).arrange(node.value, labels)
    wanted = atom.coding.reference
    if wanted is None:
        return labels
    [baseline] = find_levels(layout.lowering, atom, labels, [wanted])
    if baseline is None:
        names = [layout.lowering.level_name(node, label) for label in labels]
        raise DataError(f"{atom.name}: the rows used have no level {wanted!r}; the levels are {listing(names)}")
    return [labels[baseline], *labels[:baseline], *labels[baseline + 1 :]]


def check_known(layout: Layout, response: ResponseLevels, labels: Sequence[Label]) -> None:
    """Refuse other data whose response has `labels` that a fit never saw."""
    atom = layout.spec.response
    assert atom is not None
    known = set(response.labels)
    if unknown := [layout.lowering.shown(atom.source, label) for label in labels if label not in known]:
        raise DataError(
            f"the response {atom.name!r} holds {listing(unknown)}, but the fit knows only {listing(response.values)}; "
            "leave such rows out with where="
        )


def level_outcome(layout: Layout, response: ResponseLevels) -> dict[str, Any]:
    """The response and the weights, as the core reads them."""
    assert layout.spec.response is not None
    source = layout.lowering.factor(layout.spec.response.source)
    return {**layout.outcome(None), "levels": {"source": source, "levels": list(map(tagged, response.labels))}}
