"""Which columns a job reads and which rows it uses, and running that job on a source."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import pyarrow as pa

from .. import _core
from ..errors import LogitfastError
from ..formula.expression import Atom, Node
from ..formula.lowering import Expr, Lowering, State
from ..formula.names import joined
from ..formula.spec import WEIGHTS, Spec
from ..sources.kinds import ColumnType, column_type
from ..sources.memory.frames import Held, table_frame
from ..sources.reader import Needs
from ..sources.source import Source
from .faults import explain
from .missing import missing_rules

T = TypeVar("T")

_MIN_TRUSTED_ROWS = 20_000
"""With fewer rows, the read that trust would save takes only microseconds."""


class Layout:
    """A spec matched with the types of its columns. The predictors come first, so a design fits every layout."""

    is_scoring = False
    """Whether its job is a prediction, which has other options than a fit to mend a fault with."""
    screening: Mapping[str, Any] = {}
    """Fields of the core's screen, in place of the usual ones."""

    def __init__(
        self, spec: Spec, columns: tuple[str, ...], types: Sequence[ColumnType], roles: Mapping[str, Atom]
    ) -> None:
        self.spec = spec
        self.columns = columns
        self.roles = roles
        self.types = dict(zip(columns, types, strict=True))
        self.lowering = self.lowering_with({})

    def lowering_with(self, state: State) -> Lowering:
        return Lowering(self.types, state, self.spec.sparse_width, self.spec.unlisted_width)

    def role(self, name: str) -> Expr | None:
        if name not in self.roles:
            return None
        node = self.roles[name].node
        return self.lowering.condition(node) if name == "where" else self.lowering.numbers(node)

    def outcome(self, successes: Expr | None) -> dict[str, Expr | None]:
        return {"successes": successes, **self._weights}

    def covariance(self, cov_type: str) -> Any:
        """A kind of standard errors, as the core names it."""
        if cov_type == "cluster":
            ways = self.spec.cluster_ways
            return {"clustered": [[self.lowering.values(atom.source) for atom in way] for way in ways]}
        return cov_type if cov_type == "nonrobust" else {"robust": int(cov_type[-1])}

    @cached_property
    def _weights(self) -> dict[str, Expr | None]:
        return dict(zip(("trials", "frequency", "sampling"), map(self.role, WEIGHTS), strict=True))

    @cached_property
    def frame_columns(self) -> Sequence[str]:
        """The name of each column as the core counts them."""
        listed = [*self.columns[self.spec.sparse_width :], "X"]
        return joined([self.spec.others, listed]) if self.spec.unlisted_width else listed

    @property
    def _wide_columns(self) -> Sequence[int]:
        """Where the core finds an X that is one term."""
        return [len(self.columns)] if self.spec.is_wide and self.spec.sparse else range(self.spec.unlisted_width)

    @cached_property
    def screens(self) -> tuple[_core.Screen, _core.Screen | None]:
        """The screen that looks at every value, and one that leaves plain float columns for the passes to check."""
        spec = self.spec
        index = self.lowering.index
        others = [atom for role, atom in self.roles.items() if role != "where"]
        atoms = [*spec.atoms, *spec.effect_atoms, *filter(None, [spec.response]), *others, *spec.by]
        needed, conditions = missing_rules(
            atom.node for atom in atoms if all(name in self.types for name in atom.node.columns())
        )
        reads_numbers = spec.family == "binary" and len(self.columns) > len(spec.predictors)
        outcome = [(spec.response,)] if spec.response and reads_numbers else []
        plain = [term[0].node for term in (*spec.terms, *outcome) if len(term) == 1 and term[0].node.op == "column"]
        trusted = {
            index[node.value] for node in plain if self.types[node.value].floats and not self.lowering.is_factor(node)
        }
        trusted.update(self._wide_columns)
        fields = {
            "filter": self.role("where"),
            "required": sorted({index[name] for name in self.columns if name in needed}.union(self._wide_columns)),
            "missing_where": [(index[name], self.lowering.numbers(node)) for name, node in conditions.items()],
            "weights": list(filter(None, self._weights.values())),
            **self.screening,
        }
        return _core.Screen(fields), _core.Screen({**fields, "trusted": sorted(trusted)}) if trusted else None

    def run(
        self, source: Source, job: Callable[[_core.Screen], T], state: State | None = None, names: Sequence[str] = ()
    ) -> T:
        """Run `job` with a screen of the rows, and word its faults.

        Tall data is first taken to hold no NaN in its plain float columns, unless a glance shows one, which saves a
        read. If it does hold one, the core says so in place of any fault, and the job starts again with every value
        screened. No other outcome leads to a second run.
        """
        thorough, trusting = self.screens
        if trusting is not None and self._may_trust(source, state):
            try:
                return job(trusting)
            except _core.Fault as outcome:
                if outcome.args[0]["kind"] != "unscreened_nan":
                    raise self.explain(outcome, source, state, names) from None
        try:
            return job(thorough)
        except _core.Fault as fault:
            raise self.explain(fault, source, state, names) from None

    def _may_trust(self, source: Source, state: State | None) -> bool:
        """Whether nothing could be concluded from a row with a NaN before a pass over all rows meets it.

        A scan lists only labels that it has seen in a complete row. Transforms that have yet to learn their state
        read only their own columns. Groups are fitted apart, which only unpenalised ones in memory allow for.
        """
        if source.known_rows < _MIN_TRUSTED_ROWS:
            return False
        if self.spec.by and (self.spec.is_penalised or not isinstance(source, Held)):
            return False
        return bool(state) or not any(atom.node.is_stateful() for atom in self.spec.atoms)

    def explain(self, fault: _core.Fault, source: Source, state: State | None, names: Sequence[str]) -> LogitfastError:
        """The error that words a fault of the core."""
        return explain(fault, self, source, state, names)


@lru_cache(maxsize=64)
def layout_of(spec: Spec, columns: tuple[str, ...], types: tuple[ColumnType, ...], roles: tuple[str, ...]) -> Layout:
    return Layout(spec, columns, types, {role: spec.roles[role] for role in roles})


def needs_of(spec: Spec, columns: Sequence[str], filtered: bool, **more: Any) -> Needs:
    where = spec.roles.get("where") if filtered else None
    outcome = _ranked_response(spec)
    return Needs(columns, spec.categories, may_match=where and _pruner(where.node), outcome=outcome, **more)


def _ranked_response(spec: Spec) -> str | None:
    """The response's column, if the order of its levels would rank them. A multinomial's order only lists them."""
    if spec.response is None or spec.family == "multinomial":
        return None
    node = spec.response.source if spec.family == "ordinal" else spec.response.node
    return node.value if node.op == "column" else None


def _pruner(where: Node) -> Callable[[pa.Table], Sequence[bool]]:
    """Evaluates `where` on partition keys, with every condition on another column unknown."""

    def may_match(keys: pa.Table) -> Sequence[bool]:
        def known(node: Node) -> Node:
            if node.op in ("and", "or", "not"):
                return Node(node.op, tuple(map(known, node.args)))
            return node if set(node.columns()) <= set(keys.column_names) else Node("constant", value=math.nan)

        types = {field.name: column_type(field.name, field.type) for field in keys.schema}
        values = table_frame(keys, _core.Screen({}), 1).evaluate(Lowering(types).numbers(known(where)))
        return list((values != 0).tolist())

    return may_match
