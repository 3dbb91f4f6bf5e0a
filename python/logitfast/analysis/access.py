"""Chooses the rows that a method of a model works on, and readies them for passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from .. import _core
from ..errors import DataError
from ..formula.parser import MAX_COEFFICIENTS
from ..prepare import response
from ..prepare.layout import Layout
from ..prepare.learning import require_rows, response_variables
from ..prepare.levels import check_known, level_outcome
from ..prepare.sets import matched_sets
from ..sources.dispatch import open_distributed
from ..sources.labels import Label, untagged
from ..sources.source import Rows, Scanned, Settings
from .candidates import Candidates, open_candidates
from .predictors import Opened
from .selection import RowCount, Selection

if TYPE_CHECKING:
    from ..records.record import BaseRecord

T = TypeVar("T")

_MAX_SUBGROUPS = 100_000
"""More values than this in a `by` column are taken for a mistake."""


class Observed(NamedTuple):
    """Rows that are ready for passes, with their outcomes if those were read."""

    opened: Opened
    rows: Rows
    outcome: dict[str, Any]
    budget: int
    used: int
    """How many there are, counting any with a level that the fit never saw."""
    by: Mapping[str, Sequence[Label]]
    """The values of each column that makes subgroups, in order."""

    def labels(self, name: str, most: int = MAX_COEFFICIENTS) -> list[Label]:
        """Up to `most` of the values in a column, in order."""
        request = _core.Request.scan([({"column": self.opened.layout.lowering.index[name]}, most)])
        return _ordered_labels(self.opened, name, self.rows.run(request).scanned()["tallies"][0])

    def row_count(self, record: BaseRecord) -> RowCount:
        if not self.outcome["drop_unseen"]:
            return RowCount(self.used)
        if record.encoding.response is None:
            scored = record.scored(self.outcome).count(self.rows)
        else:
            scored = int(record.scored_levels().evaluate(self.rows, self.outcome)["rows"])
        if not scored:
            raise DataError("there are no rows to use: every row has a level that the fit never saw")
        return RowCount(scored, self.used - scored)

    def are_fitted(self, record: BaseRecord) -> bool:
        """Whether these are the rows of the fit."""
        return record.was_fitted_on(self.rows, self.outcome)


def _ordered_labels(opened: Opened, name: str, tally: Mapping[str, Any]) -> list[Label]:
    labels = [untagged(label) for label in tally["labels"]]
    return list(opened.source.order(name).arrange(name, labels)) if opened.layout.types[name].declared else labels


def _observe(record: BaseRecord, opened: Opened, screen: _core.Screen, drop_unseen: bool) -> tuple[Observed, Scanned]:
    source = opened.source
    layout = opened.layout
    spec = layout.spec
    groupings = [(layout.lowering.values(atom.node), _MAX_SUBGROUPS) for atom in spec.by]
    request = _core.Request.scan(groupings + (response_variables(layout) if spec.response else []))
    rows, scanned = source.scan(layout.columns, screen, request)
    by = {}
    for atom, tally in zip(spec.by, scanned["tallies"], strict=False):
        if tally["count"] > _MAX_SUBGROUPS:
            raise DataError(f"by={atom.name!r} makes more than {_MAX_SUBGROUPS:,} subgroups; group its values first")
        by[atom.name] = _ordered_labels(opened, atom.name, tally)
    labels = [untagged(label) for tally in scanned["tallies"][len(by) :] for label in tally["labels"]]
    outcome = {**_outcome(record, layout, labels), "drop_unseen": drop_unseen}
    return Observed(opened, rows, outcome, source.settings.budget(), scanned["rows"], by), scanned


def _outcome(record: BaseRecord, layout: Layout, labels: list[Label]) -> dict[str, Any]:
    """The weights and, if it is read, the response of rows in which it has these `labels`."""
    if layout.spec.response is None:
        return layout.outcome(None)
    if (levels := record.encoding.response) is not None:
        check_known(layout, levels, labels)
        return level_outcome(layout, levels)
    events = response.recognise(layout.spec.response.name, record.outcomes, labels)
    return layout.outcome(response.successes(layout, labels, events))


def _compare_with_fit(record: BaseRecord, as_fitted: Opened) -> Literal["fitted", "split", "other"]:
    """Whether the fit's screen picks out the fit's rows, or else whether its `where` keeps only some of these."""
    fitted_layout = as_fitted.layout
    layout = Layout(
        replace(fitted_layout.spec, by=()),
        fitted_layout.columns,
        list(fitted_layout.types.values()),
        fitted_layout.roles,
    )
    ungrouped = as_fitted._replace(layout=layout)
    try:
        seen, scanned = _observe(record, ungrouped, layout.screens[0], drop_unseen=False)
        if seen.used and layout.spec.response is not None and seen.are_fitted(record):
            return "fitted"
    except _core.Fault as fault:
        raise layout.explain(fault, ungrouped.source, ungrouped.state, ungrouped.names) from None
    return "split" if seen.used and scanned["dropped"]["unselected"] else "other"


def _choose_rows(
    record: BaseRecord,
    open_with: Callable[[bool], Candidates],
    selection: Selection | None,
    prune: bool,
    stack: ExitStack,
) -> Opened:
    """`open_with` opens the data, skipping the partitions that `where` rules out if it is told to."""
    asked, as_fitted, pruned = open_with(prune)
    stack.enter_context(asked.source)
    if selection is None or as_fitted is None:
        return as_fitted or asked
    verdict = _compare_with_fit(record, as_fitted)
    if verdict == "fitted":
        return as_fitted
    if verdict == "split":
        condition = record.spec.roles["where"].name
        raise DataError(
            f"the fit's where={condition!r} keeps only some of these rows, and they are not known to be the fit's own; "
            f"say which to use: where=True for all of them, or an expression such as where={condition!r}"
        )
    if pruned:
        asked.source.close()
        return _choose_rows(record, open_with, selection, False, stack)
    return asked


def with_outcomes(
    record: BaseRecord,
    data: Any,
    settings: Settings,
    job: Callable[[Observed], T],
    selection: Selection | None = None,
    *,
    per_row: bool = False,
) -> T:
    """Run `job` on the rows of `data` that the user selected or, with no `selection`, on those that the fit would use.

    For a result `per_row`, no partition is skipped.
    """
    drop_unseen = selection is not None and selection.drops_unseen
    if per_row and (cluster := open_distributed(data, settings)) is not None:
        cluster.refuse_rows()
    with ExitStack() as stack:
        open_with = partial(open_candidates, record, data, settings, selection)
        opened = _choose_rows(record, open_with, selection, not per_row, stack)

        def run(screen: _core.Screen) -> T:
            seen, scanned = _observe(record, opened, screen, drop_unseen)
            require_rows(opened.layout, scanned)
            if not record.spec.is_conditional:
                return job(seen)
            problem = record.encoding.problem(seen.outcome, record.method.link)
            with matched_sets(opened.layout, opened.source, seen.rows, problem) as sets:
                return job(seen._replace(rows=cast("Rows", sets)))

        return opened.run(run)
