"""A model that is known only by its coefficients."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..analysis.access import Opened, open_predictors
from ..analysis.tables import series
from ..errors import DataError, FormulaError, listing
from ..formula.expression import NAME, Atom, Node, parse_expression, pointing
from ..formula.lowering import Expr, Lowering, folded, number
from ..formula.parser import MAX_COEFFICIENTS, call_end
from ..formula.spec import Spec
from ..records.record import check_link
from ..sources.labels import Label, days, untagged
from ..sources.source import Settings
from .model import Model

if TYPE_CHECKING:
    import pandas as pd

_INTERCEPTS = ("intercept", "(intercept)", "const", "constant", "_cons")
_CALL = re.compile(rf"{NAME}(?=\()")
_COLUMN = re.compile(r"`([^`]*)`|([^:\[]+)")
_LEVEL = re.compile(r"(?:\[(T\.)?(.*?)\])?(?::(?!\Z)|\Z)", re.DOTALL)


class _Part(NamedTuple):
    """A number, or the dummy of a `level`. `contrast` says that a baseline was left out, which may be `reference`."""

    atom: Atom
    level: str | None = None
    contrast: bool = False
    reference: str | None = None


def _parts(name: str) -> Iterator[_Part]:
    """The factors of the product that a coefficient's name describes."""
    start, unreadable = 0, "a coefficient is named like x, log(x), g[T.b] or x:g[a], with awkward names in backticks"
    while True:
        if call := _CALL.match(name, start):
            end = call_end(name, call.end())
            atom = parse_expression(name, start, end)
        elif column := _COLUMN.match(name, start):
            end, atom = column.end(), Atom.column(column[2] or column[1])
        else:
            raise pointing(unreadable, name, start)
        if atom.node.is_stateful():
            raise FormulaError(f"{atom.name} needs the means or knots of the original data; write it out with I(...)")
        if (level := _LEVEL.match(name, end)) is None or (atom.node.op == "C" and level[2] is None):
            raise pointing(unreadable, name, end)
        reference = str(atom.node.value) if atom.node.op == "C" and atom.node.value is not None else None
        yield _Part(Atom(atom.name, atom.source), level[2], bool(level[1]), reference)
        if (start := level.end()) == len(name):
            return


def _coefficient(name: str, value: Any) -> float:
    with suppress(OverflowError, ValueError):
        if isinstance(value, numbers.Real | Decimal) and math.isfinite(value):
            return float(value)
    raise DataError(f"every coefficient must be a finite number, unlike {name!r}")


class Published(Model):
    __slots__ = ("_link", "_params", "_spec", "_terms")
    _link: str
    _params: dict[str, float]
    _spec: Spec
    _terms: list[list[_Part]]

    def __init__(self, params: Mapping[str, float], link: str) -> None:
        check_link(link)
        if not 0 < len(params) <= MAX_COEFFICIENTS:
            raise DataError(f"a model has from 1 to {MAX_COEFFICIENTS:,} coefficients, not {len(params):,}")
        terms = [[] if name.casefold() in _INTERCEPTS else list(_parts(name)) for name in params]
        spec = Spec("", None, tuple(tuple(part.atom for part in term) for term in terms))
        fields = {
            "_link": link,
            "_params": {name: _coefficient(name, x) for name, x in params.items()},
            "_spec": spec,
            "_terms": terms,
        }
        for name, value in {**fields, "_settings": Settings()}.items():
            object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Published, (self._params, self._link)

    def __repr__(self) -> str:
        return f"Model.from_params({self._params!r}, link={self._link!r})"

    @property
    def params(self) -> pd.Series:
        return series(self._params)

    def _open(self, data: Any, settings: Settings, offset: Any, keep: Sequence[str] = ()) -> Opened:
        levels: dict[str, list[str]] = {}
        for term in self._terms:
            for part in term:
                levels.setdefault(part.atom.name, []).extend(filter(None, (part.level, part.reference)))
        return Opened(*open_predictors(self._spec, {}, levels, data, settings, offset, keep), {}, list(self._params))

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        lowering = opened.layout.lowering
        columns = [
            folded("multiply", [_column(lowering, part) for part in term] or [number(1)]) for term in self._terms
        ]
        problem = _core.Problem({"dense": list(enumerate(columns))}, {}, self._link)
        scored = _core.Scored(problem, list(self._params.values()))
        by_atom: dict[Atom, list[_Part]] = {}
        for part in (part for term in self._terms for part in term if part.level is not None):
            by_atom.setdefault(part.atom, []).append(part)
        factors = [_Levels(lowering, parts) for parts in by_atom.values()]

        def predict(frame: _core.Frame) -> np.ndarray:
            values = scored.predict(frame, kind, lenient)
            for factor in factors:
                values[factor.unseen(frame, lenient)] = np.nan
            return values

        return predict


class _Levels:
    """The levels of a factor that the coefficients name. If none is the baseline, the data may hold one more."""

    def __init__(self, lowering: Lowering, parts: Sequence[_Part]) -> None:
        self.lowering, self.atom = lowering, parts[0].atom
        names = {name for part in parts for name in (part.level, part.reference) if name is not None}
        contrasted = {part.level for part in parts if part.contrast}
        self.baseline_unknown = contrasted == names
        self.known = {_label(lowering, self.atom, name) for name in names}
        self.others: set[Label] = set()

    def unseen(self, frame: _core.Frame, lenient: bool) -> np.ndarray | slice:
        """The rows whose level has no coefficient, or an error."""
        request = _core.Request.scan([(self.lowering.values(self.atom.node), MAX_COEFFICIENTS + 2)])
        self.others |= set(map(untagged, frame.run(request).scanned()["tallies"][0]["labels"])) - self.known
        if len(self.others) <= self.baseline_unknown:
            return slice(0)
        if lenient and not self.baseline_unknown:
            listed = folded("or", [_dummy(self.lowering, self.atom, label) for label in self.known])
            return np.asarray(frame.evaluate(listed) != 1)
        mend = "only the baseline can lack one: name it, as in C(g, ref='a')[T.b], or " * self.baseline_unknown
        raise DataError(
            f"{self.atom.name!r} has no coefficient for {listing(sorted(self.others, key=str))}; {mend}drop such rows"
            + ', or predict with unseen="nan"' * (not self.baseline_unknown)
        )


def _label(lowering: Lowering, atom: Atom, level: str) -> Label:
    """The level of a coefficient's name, as the column holds it."""
    kind = lowering.kind(atom.node)
    if kind == "label" or (atom.node.op == "column" and lowering.types[atom.node.value].empty):
        return level
    if kind == "date":
        return days(level)
    try:
        return {"True": 1, "False": 0}[level] if level.isalpha() else int(level) if level.isdecimal() else float(level)
    except (KeyError, ValueError):
        raise DataError(f"{atom.name!r} holds numbers, but a coefficient is for its level {level!r}") from None


def _dummy(lowering: Lowering, atom: Atom, label: Label) -> Expr:
    return lowering.numbers(Node("equal", (atom.node, Node("constant", value=label))))


def _column(lowering: Lowering, part: _Part) -> Expr:
    if part.level is None:
        return lowering.numbers(part.atom.node)
    return _dummy(lowering, part.atom, _label(lowering, part.atom, part.level))
