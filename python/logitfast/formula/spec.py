"""What the user asked for, parsed but not yet matched with any data."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

from ..errors import DataError, FormulaError, listing
from .clustering import clustering, is_sum_of_ways, parse_clustering, ways_of
from .expression import NAME, Atom, parse_expression, pointing
from .names import numbered
from .parser import MAX_COEFFICIENTS, Term, effects_of, parse_formula
from .strata import parse_strata
from .tree import Node

ROLES = ("offset", "trials", "freq_weights", "sampling_weights", "strata", "cluster", "where")
"""The options that name a column or give an expression."""

WEIGHTS = ("trials", "freq_weights", "sampling_weights")

MAX_PENALISED = 20_000_000
"""The most coefficients of a penalised model, which has no covariance."""

_IMPLIED = {"offset": "offset(...)", "trials": "successes and failures before the ~"}
"""The options that a formula can give itself."""

Family = Literal["binary", "multinomial", "ordinal"]

RoleText = str | tuple[str, ...] | None
"""An option as it was given. Only `cluster` may be several texts."""


@dataclass(frozen=True, eq=False)
class Spec:
    formula: str
    response: Atom | None
    terms: tuple[Term, ...]
    roles: Mapping[str, Atom] = field(default_factory=dict)
    by: tuple[Atom, ...] = ()
    mentioned: tuple[Atom, ...] = ()
    """The atoms on the right as first written, even those taken out again."""
    written: Mapping[str, str] = field(default_factory=dict)
    """The text of each role."""
    others: Sequence[str] = ()
    """What `.` stood for, or the columns of X."""
    arrays: bool = False
    """Whether the columns came from `fit_arrays`."""
    sparse: bool = False
    unnamed: bool = False
    """Whether the columns of X had no names, and were called x1, x2 and so on."""
    family: Family = "binary"
    free: frozenset[str] | None = None
    """Under a penalty, the names of the terms that it spares, beside the intercept. None without a penalty."""
    effects: tuple[Term, ...] = ()
    """The absorbed effects. With any, the terms have no intercept, but are coded as if they had one."""

    @cached_property
    def is_conditional(self) -> bool:
        """Whether the rows are matched sets. The terms then have no intercept, but are coded as if they had one."""
        return "strata" in self.roles

    @cached_property
    def is_penalised(self) -> bool:
        return self.free is not None

    def is_free(self, term: Term) -> bool:
        """Whether a term has no penalty."""
        return self.free is None or not term or (not self.is_wide and term_name(term) in self.free)

    @cached_property
    def max_coefficients(self) -> int:
        return MAX_PENALISED if self.is_penalised else MAX_COEFFICIENTS

    @cached_property
    def is_wide(self) -> bool:
        """Whether X has so many columns that it is one term. They are then not among `predictors` and `columns`."""
        return self.arrays and len(self.others) > MAX_COEFFICIENTS

    @property
    def sparse_width(self) -> int:
        """How many of `columns` lie in a sparse matrix."""
        return len(self.others) if self.sparse and not self.is_wide else 0

    @property
    def unlisted_width(self) -> int:
        """How many columns of a frame come before `columns`: those of a dense X that is one term."""
        return len(self.others) if self.is_wide and not self.sparse else 0

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """The atoms of the terms, in order of first use."""
        used = dict.fromkeys(atom for term in self.terms for atom in term)
        return (*dict.fromkeys([*(atom for atom in self.mentioned if atom in used), *used]),)

    @cached_property
    def effect_atoms(self) -> tuple[Atom, ...]:
        """The variables of the absorbed effects."""
        return (*dict.fromkeys(atom for effect in self.effects for atom in effect),)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that a prediction reads."""
        offset = [self.roles["offset"]] if "offset" in self.roles else []
        return columns_of([*self.atoms, *offset, *self.effect_atoms])

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that a fit reads, predictors first."""
        rest = columns_of([*filter(None, [self.response]), *self.roles.values(), *self.by])
        return (*dict.fromkeys(self.predictors + rest),)

    @property
    def cluster_ways(self) -> tuple[Term, ...]:
        """The variables of each way of clustering, whose combinations are its clusters."""
        return ways_of(self.roles["cluster"]) if "cluster" in self.roles else ()

    @cached_property
    def categories(self) -> frozenset[str]:
        """The columns that are only ever used as categories."""
        sets = ways_of(self.roles["strata"]) if self.is_conditional else ()
        groupings = [*self.by, *self.effect_atoms, *(atom for way in (*self.cluster_ways, *sets) for atom in way)]
        coded = [atom for atom in self.atoms if atom.node.op == "C"] + groupings
        plain = [atom for atom in coded if atom.source.op == "column"]
        options = [atom for role, atom in self.roles.items() if role not in ("cluster", "strata")]
        rest = [atom for atom in (*self.atoms, *options, *groupings) if atom not in plain]
        return frozenset(columns_of(plain)) - set(columns_of(rest))


def term_name(term: Term) -> str:
    return ":".join(atom.name for atom in term) or "Intercept"


def columns_of(atoms: Sequence[Atom]) -> tuple[str, ...]:
    return (*dict.fromkeys(name for atom in atoms for name in atom.node.columns()),)


def quoted(name: str) -> str:
    """A column's name as a formula would hold it."""
    return name if re.fullmatch(NAME, name) else f"`{name}`"


@lru_cache(maxsize=64)
def with_family(spec: Spec, family: Family) -> Spec:
    """The spec for a family of models. An ordinal design always has the intercept, which the thresholds replace."""
    if family == "binary":
        if spec.response is not None and spec.response.source.labels():
            message = "the response cannot be made into labels without family=; write its condition, as in I(x > 0)"
            raise pointing(message, spec.formula, 0)
        return spec
    lacks_intercept = family == "ordinal" and () not in spec.terms
    return replace(spec, family=family, terms=((), *spec.terms) if lacks_intercept else spec.terms)


class _NamesNeeded(Exception):
    """The meaning depends on which columns the data has."""


def specify(formula: str, roles: tuple[RoleText, ...], by: tuple[str, ...], names: Callable[[], Sequence[str]]) -> Spec:
    """Parse a formula with the text of each of `ROLES`. The data's `names` are asked for only if they matter."""
    spec = _parsed(formula, roles, by, None) or _parsed(formula, roles, by, tuple(names()))
    assert spec is not None
    return spec


def provisional(formula: str, texts: tuple[RoleText, ...], by: tuple[str, ...]) -> tuple[Spec, tuple[str, ...]]:
    """The response and `where` as they read before the data's names are known, and columns that it must have."""
    response, _, atoms, implied, effects = parse_formula(formula, lambda _: ["", " "])
    atoms += tuple(map(parse_expression, implied.values()))
    atoms += tuple(atom for effect in effects for atom in effect)
    plain = [text for text in texts if isinstance(text, str) and re.fullmatch(NAME, text)]
    roles = {}
    if isinstance(where := texts[ROLES.index("where")], str):
        with suppress(FormulaError):  # it may yet be the name of a column
            roles["where"] = _role("where", where, tuple)
    columns = tuple(name for name in (*columns_of([response, *atoms]), *plain, *by) if name.strip())
    return Spec(formula, response, (), roles), columns


@lru_cache(maxsize=64)
def _parsed(
    formula: str, texts: tuple[RoleText, ...], by: tuple[str, ...], names: tuple[str, ...] | None
) -> Spec | None:
    def known() -> tuple[str, ...]:
        if names is None:
            raise _NamesNeeded
        return names

    with suppress(_NamesNeeded):
        given = {role: text for role, text in zip(ROLES, texts, strict=True) if text is not None}
        written = {role: text if isinstance(text, str) else _as_sum(text, known) for role, text in given.items()}
        roles = {
            role: _role(role, text, known) if isinstance(given[role], str) else parse_clustering(text)
            for role, text in written.items()
        }
        keys = tuple(map(Atom.column, by))

        def others(response: Atom) -> list[str]:
            used = set(columns_of([response, *roles.values(), *keys]))
            return [name for name in known() if name not in used]

        spec = assemble(formula, written, roles, keys, others)
        for role, spelling in _IMPLIED.items():
            if role in roles and spec.roles[role] is not roles[role]:
                raise FormulaError(f"the formula has {spelling}, so {role}= cannot be given too; keep one of them")
        return spec
    return None


def assemble(
    formula: str,
    written: Mapping[str, str],
    roles: Mapping[str, Atom],
    by: tuple[Atom, ...],
    others: Callable[[Atom], Sequence[str]],
) -> Spec:
    dotted: list[str] = []

    def expand(response: Atom) -> Sequence[str]:
        if not dotted:
            absorbed = columns_of([atom for effect in effects_of(formula) for atom in effect])
            dotted.extend(name for name in others(response) if name not in absorbed)
        return dotted

    response, terms, mentioned, implied, effects = parse_formula(formula, expand)
    if implied:
        written = {**written, **implied}
        every = {**roles, **{role: _expression(role, text) for role, text in implied.items()}}
        roles = {role: every[role] for role in ROLES if role in every}
    if "strata" in roles:
        terms = tuple(term for term in terms if term)
        if not terms:
            raise FormulaError(
                "with strata= there is no intercept, so the formula needs a term that varies within sets"
            )
    if effects:
        terms = tuple(term for term in terms if term)
    elif not terms:
        raise FormulaError("the formula has no terms left; write y ~ 1 for an intercept alone")
    if response.node.is_stateful():
        raise pointing("the response cannot be centred, scaled or expanded", formula, 0)
    if any(response in term for term in (*terms, *effects)):
        raise pointing(f"the response {response.name!r} is also a predictor", formula, formula.index("~"))
    return Spec(formula, response, terms, roles, by, mentioned, written, tuple(dotted), effects=effects)


def _role(role: str, text: str, names: Callable[[], Sequence[str]]) -> Atom:
    """A column's exact name wins over its reading as an expression."""
    if re.fullmatch(NAME, text) or text in names():
        return Atom.column(text)
    if role == "cluster" and text.lstrip().startswith("~"):
        raise FormulaError(f"cluster={text!r} starts with ~, which means not; write the columns without it")
    return parse_role(role, text)


def parse_role(role: str, text: str) -> Atom:
    """Read an option that is not simply the name of a column."""
    if role == "strata":
        return parse_strata(text)
    return parse_clustering(text) if role == "cluster" else _expression(role, text)


def _expression(role: str, text: str) -> Atom:
    atom = parse_expression(text)
    if atom.node.is_stateful() or atom.node.op == "C":
        raise FormulaError(f"{role}={text!r} cannot use C, center, scale, poly or a spline")
    return atom


def _as_sum(ways: Sequence[str], names: Callable[[], Sequence[str]]) -> str:
    """A list of ways of clustering, written as `a + b`."""

    def summand(text: str) -> str:
        if re.fullmatch(NAME, text) or text in names():
            return quoted(text)
        return text if is_sum_of_ways(text) else f"I({text})"

    return " + ".join(map(summand, ways))


@lru_cache(maxsize=64)
def array_spec(
    names: tuple[str, ...] | int, intercept: bool, roles: tuple[str, ...], sparse: bool, ways: int = 1
) -> Spec:
    """The spec of `fit_arrays`, for columns with these names or for so many unnamed ones, and `ways` of clustering."""
    labels: Sequence[str] = numbered(names) if isinstance(names, int) else names
    given = set() if isinstance(names, int) else set(names)
    if given and len(given) < len(labels):
        raise DataError(f"the columns of X need different names, not {listing(labels)}")
    if intercept and "Intercept" in given:
        raise DataError("X has a column named 'Intercept', and the fit adds its own; pass intercept=False or drop it")
    if not (labels or intercept):
        raise DataError("X has no columns and there is no intercept, so nothing can be fitted")

    def vector(name: str) -> Atom:
        return vector(f"({name})") if name in given else Atom.column(name)

    atoms: tuple[Atom, ...]
    if len(labels) > MAX_COEFFICIENTS:
        atoms = (Atom("X", Node("matrix", value=len(labels))),)
    else:
        labels = tuple(labels)
        atoms = tuple(map(Atom.column, labels))
    slopes = tuple((atom,) for atom in atoms)
    terms = ((), *slopes) if intercept else slopes
    summands = [quoted(atom.name) for atom in atoms]
    formula = f"{vector('y').name} ~ {' + '.join(summands if intercept else ['0', *summands]) or '1'}"
    vectors = {role: vector(role) for role in roles}
    if "cluster" in roles and ways != 1:
        vectors["cluster"] = clustering([(vector(f"cluster{k + 1}"),) for k in range(ways)])
    return Spec(
        formula,
        vector("y"),
        terms,
        vectors,
        mentioned=atoms,
        others=labels,
        arrays=True,
        sparse=sparse and bool(labels),
        unnamed=isinstance(names, int),
    )
