"""What a fit has to say about aliased and separated terms."""

from __future__ import annotations

import math
from bisect import bisect_left

from ..errors import AliasWarning, DataWarning, SeparationWarning, listing
from ..formula.spec import term_name
from .absorbed import AbsorbedRecord
from .penalised import PathRecord
from .record import BaseRecord, Record

_MAX_NAMED = 30
"""How many aliased or separated coefficients a warning names."""
_MAX_SHORT_ROWS = 5
"""With T rows for each level, a slope is too large by about 1 / (T - 1) of itself: a quarter or more here."""
_MIN_MANY_LEVELS = 20
"""With fewer levels that bias is small beside the standard error."""


def warnings_of(record: Record) -> list[tuple[type[Warning], str]]:
    found: list[tuple[type[Warning], str]] = []
    names = record.coefficients.names
    if record.aliased:
        aliased = listing([names[k] for k in record.aliased], _MAX_NAMED)
        cause = "a combination of earlier columns in the rows used"
        if record.spec.is_conditional:
            cause = "constant within every set, or differs from a combination of earlier columns by such a constant"
        elif record.spec.effects:
            cause = "a combination of the effects and earlier columns in the rows used"
        message = f"no coefficient for {aliased}: each is {cause}"
        found.append((AliasWarning, f"{message}, and the rest is the fit without them"))
    if record.separated:
        separated = listing([names[k] for k in record.separated], _MAX_NAMED)
        message = f"some rows are separated, so {separated} cannot be finite; the other coefficients are exact limits"
        found.append((SeparationWarning, f"{message}. {_separation_mend(record)}"))
    if record.method.cov_type == "cluster" and record.without_error:
        withheld = listing([names[k] for k in sorted(record.without_error)])
        message = f"no clustered error for {withheld}: each rests on single clusters, as the clusters' own dummies do"
        found.append((DataWarning, f"{message}, so the clusters cannot show its variance. The other errors hold"))
    if record.method.cov_type == "cluster" and (understated := _understated(record)):
        message = f"the clustered error of {listing(understated)} is too small: each rests on rows of a single cluster"
        found.append((DataWarning, f"{message}. Merge rare levels before you test them. The other errors hold"))
    for message in short_factors(record):
        found.append((DataWarning, message))
    return found


def free_separation(path: PathRecord) -> list[str]:
    """Warnings of coefficients without a penalty that run off to infinity."""
    mend = "A penalty above zero on every term gives finite estimates"
    if path.separation.is_undecided:
        return [
            "so many coefficients have no penalty that they could not be checked for separation. The size of a very "
            f"large one may mean nothing. {mend}"
        ]
    if not path.separation.columns:
        return []
    separated = listing(_separated_names(path), _MAX_NAMED)
    return [
        f"some rows are separated, so {separated} cannot be finite without a penalty. The values shown put those "
        "rows' predictions at their limit of 0 or 1, and their size means nothing; the other "
        f"coefficients are right. {mend}"
    ]


def _separated_names(path: PathRecord) -> list[str]:
    """A term with a column for every level is named as a whole, since no one column of it is then to blame."""
    encoding = path.encoding
    columns = path.separation.columns
    names = []
    for term, span in zip(encoding.spec.terms, encoding.spans, strict=True):
        term_columns = columns[bisect_left(columns, span.start) : bisect_left(columns, span.stop)]
        if encoding.spec.is_wide or encoding.spec.is_free(term):
            names += [encoding.names[k] for k in term_columns]
        elif term_columns:
            names.append(term_name(term))
    return names


def short_effects(record: AbsorbedRecord) -> list[str]:
    """Warnings of absorbed effects with so few rows for each level that the slopes are biased."""
    if record.bias_correction or not record.spec.terms:
        return []
    short = [effect for effect in record.effect_counts if effect.rows_per_level <= _MAX_SHORT_ROWS]
    return [
        _short_groups(effect.name, effect.rows_per_level, "bias_correction=True reduces that. ") for effect in short
    ]


def short_factors(record: BaseRecord) -> list[str]:
    """The same for factors that have a free coefficient for each of many levels."""
    spec = record.spec
    if not record.encoding.factors:
        return []
    if record.method.firth or spec.family != "binary" or spec.is_conditional or sum(map(bool, spec.terms)) < 2:
        return []
    found = []
    for factor in record.encoding.factors:
        term = (factor.atom,)
        if len(factor.levels) >= _MIN_MANY_LEVELS and term in spec.terms and spec.is_free(term):
            rows_per_level = record.counts.sum() / len(factor.levels)
            if rows_per_level <= _MAX_SHORT_ROWS:
                found.append(_short_groups(factor.atom.name, rows_per_level, ""))
    return found


def _short_groups(name: str, rows_per_level: float, mend: str) -> str:
    return (
        f"{name!r} has only {rows_per_level:.2g} rows for each level, and fitting every level biases the other "
        f"coefficients away from zero: with pairs it squares an odds ratio. {mend}Conditional logit, with strata= in "
        "place of these levels, has no such bias"
    )


def _separation_mend(record: Record) -> str:
    if record.spec.effects:
        return "Leave out the rows or the terms that give the outcome away"
    if record.spec.is_conditional:
        return "Within sets, these terms never favour a control over a case; profile_conf_int(data) gives finite bounds"
    if record.encoding.response is None:
        link = "" if record.method.link == "logit" else ", with the logit link,"
        return f"{_baseline_mend(record)}firth=True{link} gives finite estimates"
    mend = "Merging rare outcomes or levels may give finite estimates"
    # Only a group can lack one of the outcomes altogether.
    absent = [value for value, count in zip(record.response.values, record.counts, strict=True) if not count]
    causes = [*(f"{value!r} never occurs" for value in absent), *record.causes]
    return f"In these rows {'; '.join(causes)}. {mend}" if causes else mend


def _understated(record: Record) -> list[str]:
    positions = sorted(record.statistics["clustering"]["understated"])
    return [record.coefficients.names[k] for k in positions if math.isfinite(record.bse[k])]


def _baseline_mend(record: Record) -> str:
    """If every level of a factor runs off one way, it is the baseline that has only one outcome."""
    encoding = record.encoding
    for term, span in zip(encoding.spec.terms, encoding.spans, strict=True):
        factor = next((factor for factor in encoding.factors if (factor.atom,) == term), None)
        values = {record.params[k] for k in span if not math.isnan(record.params[k])}
        if factor and len(span) < len(factor.levels) and values in ({math.inf}, {-math.inf}) and 0 in record.separated:
            source = factor.atom.source
            name = source.value if source.op == "column" else "..."
            return (
                f"The baseline {factor.names[factor.baseline]!r} of {factor.atom.name!r} is the cause: choose another, "
                f"as in C({name}, ref={factor.levels[factor.order[1]]!r}). Alternatively, "
            )
    return ""
