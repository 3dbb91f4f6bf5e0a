"""From a scan of the rows to a problem that the core can fit: levels, transform state and the event."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .. import _core
from ..errors import DataError, DataWarning, listing
from ..formula.encoding import Encoding, code_terms
from ..formula.expression import Atom
from ..formula.lowering import State
from ..formula.parser import MAX_COEFFICIENTS
from ..sources.labels import Label, untagged
from ..sources.source import Rows, Scanned, Source
from . import response
from .layout import Layout
from .response import COUNTS, MAX_LABELS, Outcomes

Levels = tuple[tuple[str, tuple[Label, ...]], ...]


class Learnt(NamedTuple):
    rows: Rows
    dropped: Mapping[str, Any]
    encoding: Encoding
    outcomes: Outcomes
    problem: _core.Problem


def learn(layout: Layout, source: Source, screen: _core.Screen, event: Any, link: str, state: dict[str, Any]) -> Learnt:
    """Scan the source. The transforms' `state` is filled as it is learnt."""
    early, late, stateful, request = _plan(layout)
    rows, scanned = source.scan(layout.columns, screen, request)
    require_rows(layout, scanned)
    tallies = dict(zip(early, scanned["tallies"], strict=False))
    labels: list[Label] = []
    events: tuple[Label, ...] = ()
    outcomes = COUNTS
    if "trials" not in layout.roles:
        labels = [untagged(label) for label in scanned["tallies"][-1]["labels"]]
        outcomes, events = response.choose(layout, source, labels, event)
    if not stateful:
        encoding, problem = _remembered(layout, _levels(layout, source, tallies), tuple(labels), events, link)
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


def _variables(layout: Layout, factors: Sequence[Atom], state: State) -> list[tuple[Any, int]]:
    lowering = layout.lowering_with(state)
    return [(lowering.values(atom.source), MAX_COEFFICIENTS + 1) for atom in factors]


def response_variables(layout: Layout) -> list[tuple[Any, int]]:
    """What a scan must list of the response."""
    assert layout.spec.response is not None
    return [] if "trials" in layout.roles else [(layout.lowering.values(layout.spec.response.source), MAX_LABELS)]


@lru_cache(maxsize=64)
def _plan(layout: Layout) -> tuple[list[Atom], list[Atom], bool, _core.Request]:
    """The factors that can be scanned at once, those that wait for a transform, whether there is any, and the scan."""
    factors = [atom for atom in layout.spec.atoms if layout.lowering.is_factor(atom.node)]
    early = [atom for atom in factors if not atom.node.is_stateful()]
    request = _core.Request.scan(_variables(layout, early, {}) + response_variables(layout))
    stateful = any(atom.node.is_stateful() for atom in layout.spec.atoms)
    return early, [atom for atom in factors if atom.node.is_stateful()], stateful, request


def require_rows(layout: Layout, scanned: Scanned) -> None:
    if scanned["rows"] > 0:
        return
    dropped = scanned["dropped"]
    reasons = [
        f"where={layout.roles['where'].name!r} leaves out {dropped['unselected']:,}" if dropped["unselected"] else "",
        f"{dropped['missing']:,} miss a value in {listing(missing_by_column(layout, dropped))}"
        * bool(dropped["missing"]),
        f"{dropped['weightless']:,} have no weight or no trials" * bool(dropped["weightless"]),
    ]
    empty = f"where={layout.roles['where'].name!r} matches no data" if "where" in layout.roles else "the data is empty"
    raise DataError(f"there are no rows to use: {'; '.join(filter(None, reasons)) or empty}")


def missing_by_column(layout: Layout, dropped: Mapping[str, Any]) -> dict[str, int]:
    return {name: count for name, count in zip(layout.frame_columns, dropped["by_column"], strict=False) if count}


def _levels(layout: Layout, source: Source, tallies: Mapping[Atom, Mapping[str, Any]]) -> Levels:
    if not tallies:
        return ()
    if any(tally["count"] > MAX_COEFFICIENTS for tally in tallies.values()):
        code_terms(layout.spec.terms, {atom.name: tally["count"] for atom, tally in tallies.items()})
    levels = []
    for atom, tally in tallies.items():
        labels, node = [untagged(label) for label in tally["labels"]], atom.source
        if len(labels) == 1:
            raise DataError(f"the factor {atom.name!r} has one level in the rows used; take it out of the formula")
        if node.op == "column" and layout.types[node.value].declared:
            labels = source.order(node.value).arrange(node.value, labels)
        levels.append((atom.name, tuple(labels)))
    return tuple(levels)


def _compile(
    layout: Layout, levels: Levels, labels: Sequence[Label], events: Sequence[Label], link: str, state: State
) -> tuple[Encoding, _core.Problem]:
    encoding = Encoding(layout.spec, layout.types, dict(levels), state)
    return encoding, _core.Problem(
        encoding.blueprint(), layout.outcome(response.successes(layout, labels, events)), link
    )


@lru_cache(maxsize=32)
def _remembered(
    layout: Layout, levels: Levels, labels: tuple[Label, ...], events: tuple[Label, ...], link: str
) -> tuple[Encoding, _core.Problem]:
    """Loops of small fits, as in a bootstrap, build their design once."""
    return _compile(layout, levels, labels, events, link, {})


def warn_of_lookalikes(encoding: Encoding, stacklevel: int) -> None:
    """Point out levels that differ only in letter case or in the spaces around them."""
    for factor in encoding.factors:
        if len({name.strip().casefold() for name in factor.names}) < len(factor.names):
            groups: dict[str, list[str]] = {}
            for name in factor.names:
                groups.setdefault(name.strip().casefold(), []).append(name)
            alike = [name for group in groups.values() if len(group) > 1 for name in group]
            message = f"{factor.atom.name!r} has levels that differ only in letter case or spacing: {listing(alike)}"
            warnings.warn(f"{message}; each has its own coefficient", DataWarning, stacklevel=stacklevel + 1)
