"""The steps that every kind of model shares: matching the spec with the data, the scan, and wording faults."""

from __future__ import annotations

import math
from collections import UserList
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from .. import _core
from ..errors import TooLargeError
from ..formula.encoding import Encoding, term_name
from ..formula.parser import MAX_COEFFICIENTS
from ..formula.spec import Spec, columns_of
from ..options import DEFAULTS, Options
from ..prepare.layout import layout_of
from ..prepare.learning import Learnt, learn, warn_of_lookalikes
from ..records.record import Method
from ..sources.source import Source
from ..sources.tables import check_names

if TYPE_CHECKING:
    from ..sources.grouped import Grouping

T = TypeVar("T")

_FEW_COEFFICIENTS = 150
"""The matrices of so many take under 2 MB, which is not worth asking the system for its memory."""


class Job:
    """One call of a public function, with its data open. A kind of model is a function from this to a result."""

    def __init__(self, spec: Spec, source: Source, chosen: Mapping[str, Any]) -> None:
        self.spec = spec
        self.source = source
        self.options = cast("Options[Any]", {**DEFAULTS, **chosen} if chosen else DEFAULTS)
        """Every option, checked, with defaults for those not given."""
        self.method = Method(self.options["link"], self.options["firth"], self._cov_type())
        if len(spec.mentioned) > len(spec.atoms):
            check_names(set(columns_of(spec.mentioned)) - set(spec.columns), source.names())
        self.layout = layout_of(spec, spec.columns, source.types(spec.columns), tuple(spec.roles))

    def _cov_type(self) -> str:
        if "cluster" in self.spec.roles:
            return "cluster"
        return self.options["cov_type"] or ("HC1" if "sampling_weights" in self.spec.roles else "nonrobust")

    def solve(self, solver: Callable[[Job, Learnt], T], learner: Callable[..., Learnt] = learn) -> T:
        """Scan the rows with `learner`, and hand what it learnt to `solver`. The core's faults become errors."""
        state: dict[str, Any] = {}
        names: UserList[str] = UserList()

        def attempt(screen: _core.Screen) -> tuple[T, Encoding]:
            learnt = learner(self.layout, self.source, screen, self.options["event"], self.method.link, state)
            names.data = cast("list[str]", learnt.encoding.coefficients.names)  # not copied, since they may be millions
            return solver(self, learnt), learnt.encoding

        result, encoding = self.layout.run(self.source, attempt, state, names)
        warn_of_lookalikes(encoding)
        return result

    def grouping(self, learnt: Learnt, columns: Sequence[str]) -> Grouping:
        """The scanned rows by the values of some of their columns, for `map_groups` or `whole_groups`."""
        from ..sources.grouped import Grouping
        from ..sources.shares import Key

        layout = self.layout
        key = Key(tuple(map(layout.columns.index, columns)))
        return Grouping(self.source, layout.columns, layout.screens[0], learnt.rows, key, learnt.problem.ranges)

    def solver_options(self, encoding: Encoding) -> dict[str, Any]:
        """The options of the core's solver, for a model that has a covariance of all its coefficients."""
        layout = self.layout
        method = self.method
        settings = self.source.settings
        if len(encoding.coefficients) > _FEW_COEFFICIENTS:
            _check_memory(encoding, method, settings.limit())
        options: dict[str, Any] = {"firth": method.firth, "budget": settings.budget()}
        if method.cov_type != "nonrobust":
            options["covariance"] = layout.covariance(method.cov_type)
        start = self.options["start"]
        if start is not None:
            known = start.params.to_dict()
            values = [known.get(key, 0.0) for key in encoding.coefficients.keys]
            options["start"] = [value if math.isfinite(value) else 0.0 for value in values]
        return options


def _check_memory(encoding: Encoding, method: Method, limit: int) -> None:
    """Refuse matrices that exceed the limit: covariances, and the solver's copies of X'WX."""
    size = len(encoding.coefficients)
    factorised = encoding.factorised_size if encoding.response is None else size
    needed = 8 * size * (size * (4 if method.cov_type != "nonrobust" else 1) + 4 * factorised)
    if encoding.response is not None and size > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"{len(encoding.response.labels):,} outcomes and {len(encoding.names):,} columns need {size:,} "
            f"coefficients, more than {MAX_COEFFICIENTS:,}; merge rare outcomes or levels"
        )
    if needed > limit:
        spans = zip(encoding.spec.terms, encoding.coefficients.spans, strict=True)
        term, span = max(spans, key=lambda pair: len(pair[1]))
        raise TooLargeError(
            f"{size:,} coefficients need {needed / 1e6:,.0f} MB for their matrices, more than the memory_limit of "
            f"{limit / 1e6:,.0f} MB; raise it, or simplify the model ({term_name(term)!r} brings {len(span):,})"
        )
