"""What a fit has to say about aliased and separated terms."""

from __future__ import annotations

import math

from ..errors import AliasWarning, DataWarning, SeparationWarning, listing
from .record import Record


def warnings_of(record: Record) -> list[tuple[type[Warning], str]]:
    found: list[tuple[type[Warning], str]] = []
    names = record.coefficients.names
    if record.aliased:
        aliased = listing([names[k] for k in record.aliased], 30)
        cause = "a combination of earlier columns in the rows used"
        if record.spec.is_conditional:
            cause = "constant within every set, or differs from a combination of earlier columns by such a constant"
        message = f"no coefficient for {aliased}: each is {cause}"
        found.append((AliasWarning, f"{message}, and the rest is the fit without them"))
    if record.separated:
        separated = listing([names[k] for k in record.separated], 30)
        message = f"some rows are separated, so {separated} cannot be finite; the other coefficients are exact limits"
        found.append((SeparationWarning, f"{message}. {_separation_mend(record)}"))
    if record.method.cov_type == "cluster" and record.without_error:
        withheld = listing([names[k] for k in sorted(record.without_error)])
        message = f"no clustered error for {withheld}: each rests on single clusters, as the clusters' own dummies do"
        found.append((DataWarning, f"{message}, so the clusters cannot show its variance. The other errors hold"))
    if record.method.cov_type == "cluster" and (understated := _understated(record)):
        message = f"the clustered error of {listing(understated)} is too small: each rests on rows of a single cluster"
        found.append((DataWarning, f"{message}. Merge rare levels before you test them. The other errors hold"))
    return found


def _separation_mend(record: Record) -> str:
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
    return [record.encoding.names[k] for k in positions if math.isfinite(record.bse[k])]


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
