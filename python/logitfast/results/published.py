"""A model that is known only by its coefficients."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from ..errors import DataError, FormulaError, listing
from ..formula.expression import NAME, Atom, Node, parse_expression
from ..formula.lowering import Expr, Lowering, folded, number
from ..formula.parser import MOST_COEFFICIENTS
from ..formula.spec import Spec
from ..sources.labels import Label, days, untagged
from ..sources.source import Settings
from .access import Opened, open_predictors
from .model import Model
from .tables import series

if TYPE_CHECKING:
    import pandas as pd

_INTERCEPTS = ("intercept", "(intercept)", "const", "constant", "_cons")
_PARTS = re.compile(r"(?:\[[^\]]*\]|'[^']*'|`[^`]*`|[^:])+")
_LEVEL = re.compile(r"(.+?)\[(T\.)?(.*)\]", re.DOTALL)


class _Part(NamedTuple):
    atom: Atom
    level: str | None = None
    has_baseline: bool = False


def _part(text: str) -> _Part:
    found = _LEVEL.fullmatch(text)
    name = found[1] if found else text
    called = re.fullmatch(rf"{NAME}\(.*\)", name, re.DOTALL)
    atom = parse_expression(name) if called else Atom.column(name.strip("`"))
    if atom.node.is_stateful():
        raise FormulaError(f"{name} needs the means or knots of the original data; write it out with I(...)")
    return _Part(Atom(atom.name, atom.source), found[3], bool(found[2])) if found else _Part(atom)


class Published(Model):
    __slots__ = ("_link", "_params", "_spec", "_terms")
    _link: str
    _params: dict[str, float]
    _spec: Spec
    _terms: list[list[_Part]]

    def __init__(self, params: Mapping[str, float], link: str) -> None:
        if link not in ("logit", "probit"):
            raise DataError(f'link must be "logit" or "probit", not {link!r}')
        if not params or (
            bad := [k for k, x in params.items() if not (isinstance(x, numbers.Real) and math.isfinite(x))]
        ):
            raise DataError(
                f"every coefficient must be a finite number, unlike {listing(bad)}" if params else "no coefficients"
            )
        terms = [[] if name.casefold() in _INTERCEPTS else list(map(_part, _PARTS.findall(name))) for name in params]
        spec = Spec("", None, tuple(tuple(part.atom for part in term) for term in terms))
        fields = {
            "_link": link,
            "_params": {name: float(x) for name, x in params.items()},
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
        return Opened(*open_predictors(self._spec, {}, data, settings, offset, keep), {}, list(self._params))

    def _predictor(self, opened: Opened, kind: str, lenient: bool) -> Callable[[_core.Frame], np.ndarray]:
        lowering = opened.layout.lowering
        columns = [
            folded("multiply", [_column(lowering, part) for part in term] or [number(1)]) for term in self._terms
        ]
        problem = _core.Problem({"dense": list(enumerate(columns))}, {}, self._link)
        scored = _core.Scored(problem, list(self._params.values()))
        levels = [part for term in self._terms for part in term if part.level is not None]
        unlisted: dict[Atom, set[Label]] = {part.atom: set() for part in levels}
        request = _core.Request.scan([(lowering.values(atom.node), MOST_COEFFICIENTS) for atom in unlisted])

        def predict(frame: _core.Frame) -> np.ndarray:
            for (atom, others), tally in zip(unlisted.items(), frame.run(request).scanned()["tallies"], strict=True):
                own = [part for part in levels if part.atom == atom]
                others |= set(map(untagged, tally["labels"])) - {_label(lowering, part) for part in own}
                if len(others) > any(part.has_baseline for part in own):
                    raise DataError(
                        f"{atom.name!r} has the levels {listing(sorted(others, key=str))} without coefficients, "
                        "and only a baseline can lack one; give the others theirs, or drop their rows"
                    )
            return scored.predict(frame, kind, lenient)

        return predict


def _label(lowering: Lowering, part: _Part) -> Label:
    """The level of a coefficient's name, as the column holds it."""
    kind, level = lowering.kind(part.atom.node), part.level or ""
    if kind in ("label", "date"):
        return level if kind == "label" else days(level)
    try:
        return {"True": 1, "False": 0}[level] if level.isalpha() else int(level) if level.isdecimal() else float(level)
    except (KeyError, ValueError):
        raise DataError(f"{part.atom.name!r} holds numbers, but a coefficient is for its level {level!r}") from None


def _column(lowering: Lowering, part: _Part) -> Expr:
    node = part.atom.node
    return lowering.numbers(
        node if part.level is None else Node("equal", (node, Node("constant", value=_label(lowering, part))))
    )
