"""The wording of the core's faults, and the exception that each becomes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from .. import _core
from ..errors import ConvergenceError, DataError, LogitfastError, SeparationError, TooLargeError, out_of_memory
from ..formula.lowering import Expr, Lowering, State, unary
from ..formula.spec import term_name
from ..formula.tree import EXPANSIONS
from ..sources.labels import untagged
from ..sources.memory.arrays import Arrays
from .sets import set_error

if TYPE_CHECKING:
    from ..formula.expression import Atom
    from ..formula.spec import Spec
    from ..sources.source import Source


class Columns(Protocol):
    """What the wording needs to know of a job's layout."""

    spec: Spec
    roles: Mapping[str, Atom]
    lowering: Lowering
    is_scoring: bool

    @property
    def frame_columns(self) -> Sequence[str]: ...

    def lowering_with(self, state: State) -> Lowering: ...


def explain(
    fault: _core.Fault | dict[str, Any], layout: Columns, source: Source, state: State | None, names: Sequence[str]
) -> LogitfastError:
    """`names` are the coefficients', where the design is known."""
    fields = fault if isinstance(fault, dict) else fault.args[0]
    place = source.locate(fields["row"]) if "row" in fields else "a row"
    atom = _atom(fields["expr"], layout, state) if fields.get("expr") else None
    subject = f"{atom.name!r}" if atom else "a product of columns"
    response = layout.spec.response.name if layout.spec.response else "the response"
    remedy = "use firth=True (logit link only)" if layout.spec.family == "binary" else "merge rare outcomes or levels"
    if layout.is_scoring:
        skip_invalid = 'predict with invalid="nan"'
        skip_unseen = 'predict with unseen="nan"'
        mend_unseen = f'{skip_unseen} or unseen="baseline"'
    else:
        skip_invalid = "leave such rows out with where="
        skip_unseen = 'pass unseen="drop"'
        mend_unseen = skip_unseen
    if layout.spec.is_conditional:
        remedy = "use fewer terms"
    elif layout.spec.is_penalised:
        remedy = "give every term a penalty above zero"
    match fields:
        case {"kind": "sets", "fault": about_sets}:
            return set_error(about_sets, layout.spec)
        case {"kind": "not_finite", "expr": {"column": column}}:
            name = layout.frame_columns[column]
            if isinstance(source, Arrays) and column == len(layout.frame_columns) - 1:
                name = source.infinite_in(fields["row"])
            return DataError(f"column {name!r} is infinite in {place}; correct it, or make it null to drop the row")
        case {"kind": "not_finite", "expr": expr} if "'truth'" in repr(expr):
            return DataError(
                f"{subject} has no value in {place}. A condition, and what ~, & and | act on, must be 0 or 1, and "
                "arithmetic must be finite; ~ means not, so write a column's name without it, or compare, as in x != 0"
            )
        case {"kind": "not_finite"}:
            return DataError(
                f"{subject} is not a finite number in {place}, as with the log of zero or of a negative number; "
                f"change the expression, or {skip_invalid}"
            )
        case {"kind": "negative"}:
            return DataError(f"{subject} is negative in {place}; weights and trials must be zero or more")
        case {"kind": "counts", "successes": successes, "trials": trials}:
            return DataError(
                f"{response!r} is {successes:g} out of {trials:g} trials ({layout.roles['trials'].name!r}) in {place}; "
                "it must count the successes, a whole number from zero to the trials, or in every row be their share"
            )
        case {"kind": "unseen", "label": label}:
            level = untagged(label)
            if atom:
                level = layout.lowering.shown(atom.source, level)
            return DataError(
                f"{subject} has the level {level!r} in {place}, which the fit never saw; "
                f"drop such rows, or {mend_unseen}"
            )
        case {"kind": "unseen_effect", "effect": effect, "labels": labels}:
            variables = layout.spec.effects[effect]
            shown = [
                layout.lowering.shown(variable.source, untagged(x))
                for variable, x in zip(variables, labels, strict=True)
            ]
            return DataError(
                f"the effect {term_name(variables)!r} has the level {', '.join(map(repr, shown))} in {place}, which "
                'the fit never saw, and an effect has no baseline; leave such rows out, or pass unseen="nan" to '
                'predict and unseen="drop" to other methods'
            )
        case {"kind": "no_overlap"}:
            effects = " + ".join(map(term_name, layout.spec.effects))
            return DataError(
                f"the effects ({effects}) predict {response!r} perfectly in every row, so no rows are left to fit: "
                "only a level with both outcomes says anything about the slopes. Use an effect with larger groups"
            )
        case {"kind": "separated_with_effects"}:
            return SeparationError(
                f"separation: the terms and the effects together separate the outcomes of {response!r}, so no "
                "maximum-likelihood estimate exists; check for a term that gives the outcome away within groups"
            )
        case {"kind": "too_many_levels", "levels": levels, "limit": limit}:
            return TooLargeError(f"the effects have {levels:,} levels, and at most {limit:,} can be absorbed")
        case {"kind": "inestimable", "coefficient": position}:
            return DataError(
                f"{place} needs {names[position]!r}, a combination of levels that the fit could not estimate; "
                f"drop such rows, or {skip_unseen}"
            )
        case {"kind": "magnitude", "coefficient": position}:
            return DataError(f"the values of {names[position]!r} are beyond 1e130 or all under 1e-130; rescale them")
        case {"kind": "nothing_penalised"}:
            return DataError(
                "there is nothing to penalise, so a path has no default penalties: every term is unpenalized, "
                "constant, or unrelated to the outcome in these rows. Add a term to penalise, or fit without a penalty"
            )
        case {"kind": "no_rows"}:
            return DataError("there are no rows to fit")
        case {"kind": "one_outcome", "event": event}:
            return DataError(f"{response!r} has only one outcome: every trial is a {'success' if event else 'failure'}")
        case {"kind": "fold_outcome", "event": event}:
            return DataError(
                f"without one of the folds, {response!r} has only one outcome: every trial in that training set is a "
                f"{'success' if event else 'failure'}; spread the rarer outcome over the folds, or use folds=None"
            )
        case {"kind": "fold_level"}:
            return DataError(
                f"one fold holds every row of some outcome of {response!r}, so its training set lacks that outcome; "
                "spread the rarest outcomes over the folds, merge them, or use folds=None"
            )
        case {"kind": "too_few_folds"}:
            return DataError("cross-validation needs rows in two or more folds; give other folds, or folds=None")
        case {"kind": "convergence"} if layout.spec.is_penalised:
            return ConvergenceError(
                "the fit did not converge; look for extreme offsets or values, or use a larger penalty, or an "
                "l1_ratio under 1"
            )
        case {"kind": "one_level"}:
            return DataError(f"{response!r} has only one outcome in these rows")
        case {"kind": "separation"}:
            cause = f"{subject} alone separates" if atom else "the predictors together separate"
            return SeparationError(
                f"complete separation: {cause} the outcomes of {response!r}, so no maximum-likelihood estimate exists; "
                f"check for a predictor that gives the outcome away, or {remedy}"
            )
        case {"kind": "convergence"}:
            return ConvergenceError(f"the fit did not converge; look for extreme offsets or values, or {remedy}")
        case {"kind": "one_cluster"}:
            return DataError(f"cluster={layout.roles['cluster'].name!r} has one cluster, and a sandwich needs more")
        case {"kind": "no_residual_freedom"}:
            return DataError("robust errors need more rows than coefficients: no residual degrees of freedom are left")
        case {"kind": "full_leverage"}:
            return DataError(f'{place} has a leverage of one, so HC2 and HC3 are undefined; use cov_type="HC1"')
        case {"kind": "memory", "bytes": size}:
            return out_of_memory(size)
        case {"kind": "sparse_indices"}:
            return DataError(f"the sparse matrix X is damaged near {place}")
    return DataError(f"the data cannot be read: {fields.get('what', fields['kind'])}")


def _atom(expr: Expr, layout: Columns, state: State | None) -> Atom | None:
    """The atom whose values are `expr`, or failing that a transform which is part of it."""
    spec = layout.spec
    lowering = layout.lowering_with(state or {})
    wanted = repr(expr)
    within = None
    for atom in (*spec.atoms, *spec.effect_atoms, *filter(None, [spec.response]), *layout.roles.values(), *spec.by):
        for node in reversed(list(atom.source.walk())):
            if node.op in (*EXPANSIONS, "constant", "matrix"):
                continue
            with suppress(KeyError, DataError, TypeError):  # it needs state or columns that this job does not have
                lowered = lowering.values(node)
                if node is atom.source and wanted in map(
                    repr, (lowered, unary("float32", lowered), unary("truth", lowered))
                ):
                    return atom
                if node.op != "column" and repr(lowered) == wanted:
                    return atom
                if within is None and node.op != "column" and repr(lowered) in wanted:
                    within = atom
    return within
