"""From a scan of the rows to a problem that the core can fit: levels, transform state and the event."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

from .. import _core
from ..callers import user_stacklevel
from ..errors import DataError, DataWarning, listing
from ..formula.encoding import Encoding, code_terms
from ..formula.expression import Atom
from ..formula.lowering import State, binary, number
from ..formula.names import named
from ..formula.parser import MAX_COEFFICIENTS
from ..sources.labels import Label, untagged
from ..sources.memory.frames import Held
from ..sources.source import Rows, Scanned, Source
from . import response
from .layout import Layout
from .levels import MAX_LEVELS, as_listed, level_outcome, response_labels
from .response import MAX_LABELS, Outcomes
from .spelling import QuotedLabels, folded, refuse_numbers_as_text

Levels = tuple[tuple[str, tuple[Label, ...]], ...]

_HEAD_DIVISOR = 32
"""A first look at one row in so many adds 3% to the scan."""


class Learnt(NamedTuple):
    rows: Rows
    dropped: Mapping[str, Any]
    encoding: Encoding
    outcomes: Outcomes
    problem: _core.Problem


def learn(layout: Layout, source: Source, screen: _core.Screen, event: Any, link: str, state: dict[str, Any]) -> Learnt:
    """Scan the source. The transforms' `state` is filled as it is learnt."""
    early, late, stateful, quoted, request = _plan(layout)
    _refuse_ids_early(layout, source, screen)
    rows, scanned = source.scan(layout.columns, screen, request)
    quoted.check(source, scanned["spellings"])
    require_rows(layout, scanned)
    tallies = dict(zip(early, scanned["tallies"], strict=False))
    labels = list(map(untagged, scanned["tallies"][-1]["labels"]))
    events: tuple[Label, ...] = ()
    if layout.spec.family != "binary":
        outcomes = response.NO_EVENT
        labels = response_labels(layout, source, scanned["tallies"][-1])
    elif "trials" in layout.roles:
        outcomes, events = response.counts_or_shares(layout, labels)
    else:
        outcomes, events = response.choose(layout, source, labels, event)
    if not stateful:
        levels = _levels(layout, source, tallies)
        if _is_too_large_to_keep(layout, levels):
            encoding, problem = _compile(layout, levels, labels, events, link, {})
        else:
            encoding, problem = _remembered(layout, levels, tuple(labels), events, link)
        return Learnt(rows, scanned["dropped"], encoding, outcomes, problem)

    from .transforms import learn_state

    levels = _levels(layout, source, tallies)
    state.clear()
    learn_state(layout, rows, source.settings.budget(), state)
    if late:
        more = rows.run(_core.Request.scan(_variables(layout, late, state))).scanned()
        levels = _levels(layout, source, tallies | dict(zip(late, more["tallies"], strict=True)))
    encoding, problem = _compile(layout, levels, labels, events, link, state)
    return Learnt(rows, scanned["dropped"], encoding, outcomes, problem)


def _is_too_large_to_keep(layout: Layout, levels: Levels) -> bool:
    count = 0
    for _, labels in levels:
        count += len(labels)
    return layout.spec.is_wide or count > MAX_COEFFICIENTS


def _refuse_ids_early(layout: Layout, source: Source, screen: _core.Screen) -> None:
    """Refuse a factor whose first rows already have too many labels. Coding all would take over 100 bytes a label."""
    rows = source.known_rows // _HEAD_DIVISOR
    if rows <= layout.spec.max_coefficients or not isinstance(source, Held) or layout.spec.arrays:
        return
    plan = _plan(layout)
    if not any(atom.source.op == "column" and layout.types[atom.source.value].kind == "label" for atom in plan.early):
        return
    scanned = source.scan_head(rows, layout.columns, screen, plan.request)
    tallies = dict(zip(plan.early, scanned["tallies"], strict=False))
    if any(tally["count"] > layout.spec.max_coefficients for tally in tallies.values()):
        _refuse_unusable(layout, source, tallies)


def _variables(layout: Layout, factors: Sequence[Atom], state: State) -> list[tuple[Any, int]]:
    lowering = layout.lowering_with(state)
    return [(lowering.factor(atom.source), layout.spec.max_coefficients + 1) for atom in factors]


def response_variables(layout: Layout) -> list[tuple[Any, int]]:
    """What a scan must list of the response."""
    assert layout.spec.response is not None
    if layout.spec.family != "binary":
        return [(layout.lowering.factor(layout.spec.response.source), MAX_LEVELS[layout.spec.family] + 1)]
    return [] if "trials" in layout.roles else [(layout.lowering.values(layout.spec.response.source), MAX_LABELS)]


class _Plan(NamedTuple):
    early: list[Atom]
    """The factors that can be scanned at once."""
    late: list[Atom]
    """Those that wait for a transform's state."""
    stateful: bool
    quoted: QuotedLabels
    request: _core.Request


@lru_cache(maxsize=64)
def _plan(layout: Layout) -> _Plan:
    factors = [atom for atom in layout.spec.atoms if layout.lowering.is_factor(atom.node)]
    early = [atom for atom in factors if not atom.node.is_stateful()]
    # Zero times a computed cluster has one label, unless it is not finite somewhere, which the scan refuses.
    computed = [atom.source for way in layout.spec.cluster_ways for atom in way if atom.source.op != "column"]
    checks = [(binary("multiply", layout.lowering.values(node), number(0)), MAX_LABELS) for node in computed]
    outcome = response_variables(layout) or [(response.count_classes(layout), MAX_LABELS)]
    quoted = QuotedLabels(layout)
    request = _core.Request.scan(_variables(layout, early, {}) + checks + outcome, quoted.request())
    stateful = any(atom.node.is_stateful() for atom in layout.spec.atoms)
    return _Plan(early, [atom for atom in factors if atom.node.is_stateful()], stateful, quoted, request)


def require_rows(layout: Layout, scanned: Scanned) -> None:
    if scanned["rows"] > 0:
        return
    dropped = scanned["dropped"]
    missing = listing(missing_by_column(layout, dropped))
    reasons = [
        f"where={layout.roles['where'].name!r} leaves out {dropped['unselected']:,}" if dropped["unselected"] else "",
        f"{dropped['missing']:,} miss a value in {missing}" if dropped["missing"] else "",
        f"{dropped['weightless']:,} have no weight or no trials" if dropped["weightless"] else "",
    ]
    empty = f"where={layout.roles['where'].name!r} matches no data" if "where" in layout.roles else "the data is empty"
    raise DataError(f"there are no rows to use: {'; '.join(filter(None, reasons)) or empty}")


def missing_by_column(layout: Layout, dropped: Mapping[str, Any]) -> dict[str, int]:
    return {name: count for name, count in zip(layout.frame_columns, dropped["by_column"], strict=False) if count}


def _refuse_unusable(layout: Layout, source: Source, tallies: Mapping[Atom, Mapping[str, Any]]) -> None:
    """Refuse factors that are measurements, or that have too many levels."""
    for atom, tally in tallies.items():
        if _is_plain_text(layout, source, atom):
            refuse_numbers_as_text(atom.node.value, named(tally["labels"], untagged))
    if any(tally["count"] > layout.spec.max_coefficients for tally in tallies.values()):
        code_terms(layout.spec, {atom.name: tally["count"] for atom, tally in tallies.items()})


def _levels(layout: Layout, source: Source, tallies: Mapping[Atom, Mapping[str, Any]]) -> Levels:
    if not tallies:
        return ()
    _refuse_unusable(layout, source, tallies)
    levels = []
    for atom, tally in tallies.items():
        labels = [untagged(label) for label in tally["labels"]]
        node = atom.source
        if len(labels) == 1 and any(atom in term and layout.spec.is_free(term) for term in layout.spec.terms):
            raise DataError(f"the factor {atom.name!r} has one level in the rows used; take it out of the formula")
        if atom.coding.levels is not None:
            labels = as_listed(layout, atom, labels, atom.coding.levels)
        elif node.op == "column" and layout.types[node.value].declared:
            labels = source.order(node.value).arrange(node.value, labels)
        levels.append((atom.name, tuple(labels)))
    return tuple(levels)


def _is_plain_text(layout: Layout, source: Source, atom: Atom) -> bool:
    """Whether an atom is a bare column of text. Files deliver such text as dictionaries, but declare no order."""
    if atom.node.op != "column":
        return False
    column_type = layout.types[atom.node.value]
    return (
        column_type.kind == "label"
        and not column_type.declared
        and not (column_type.categorical and isinstance(source, Held))
    )


def _compile(
    layout: Layout, levels: Levels, labels: Sequence[Label], events: Sequence[Label], link: str, state: State
) -> tuple[Encoding, _core.Problem]:
    encoding = Encoding(layout.spec, layout.types, dict(levels), state, labels)
    if encoding.response is None:
        outcome = layout.outcome(response.successes(layout, labels, events))
    else:
        outcome = level_outcome(layout, encoding.response)
    return encoding, encoding.problem(outcome, link)


@lru_cache(maxsize=32)
def _remembered(
    layout: Layout, levels: Levels, labels: tuple[Label, ...], events: tuple[Label, ...], link: str
) -> tuple[Encoding, _core.Problem]:
    """Loops of small fits, as in a bootstrap, build their design once."""
    return _compile(layout, levels, labels, events, link, {})


def warn_of_lookalikes(encoding: Encoding) -> None:
    """Point out levels that differ only in letter case or in the spaces around them."""
    texts: dict[str, Sequence[str]] = {}
    for factor in encoding.factors:
        if factor.atom.source.labels():
            texts[factor.atom.name] = factor.names
        elif isinstance(factor.levels[0], str):
            texts[factor.atom.name] = cast("Sequence[str]", factor.levels)
    if encoding.response is not None and encoding.spec.response is not None:
        texts[encoding.spec.response.name] = encoding.response.names
    for variable, names in texts.items():
        if len(set(map(folded, names))) < len(names):
            groups: dict[str, list[str]] = {}
            for name in names:
                groups.setdefault(folded(name), []).append(name)
            alike = [name for group in groups.values() if len(group) > 1 for name in group]
            message = f"{variable!r} has levels that differ only in letter case or spacing: {listing(alike)}"
            warnings.warn(f"{message}; each has its own coefficient", DataWarning, stacklevel=user_stacklevel())
