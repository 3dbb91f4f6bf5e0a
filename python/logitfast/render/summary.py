"""What there is to say about a fit, as facts and tables. `page.py` sets them as text or as HTML."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..analysis import tables
from ..formula.encoding import term_name
from ..records import notes
from ..records.record import BaseRecord, Record
from ..text import printable, shortened
from .figures import count, figure, fixed, p_value
from .page import Summary, Table, composed

_TITLES = {
    "logit": "Logistic regression",
    "probit": "Probit regression",
    "cloglog": "Complementary log-log regression",
}
_COVARIANCES = {"nonrobust": "model-based (inverse information)", "cluster": "cluster-robust"}
_MAX_OUTCOMES = 12
"""The counts of more would not fit in a line or two."""
_MAX_FORMULA_WIDTH = 400
_MAX_ORDER_WIDTH = 200
"""A few lines of a terminal."""
_COUNT_DECIMALS = 6
"""A sum of weights is rounded to so many, so that a rounding error does not keep it from reading as a whole number."""
_BASES = ("poly", "bs", "ns", "rcs")
"""The transforms that expand a variable into the columns of a curve."""


def title(record: BaseRecord) -> str:
    kind = _TITLES[record.method.link]
    if record.encoding.response is not None:
        kind = f"{record.spec.family.capitalize()} {kind.lower()}"
    if record.spec.is_conditional:
        kind = f"Conditional {kind.lower()}"
    formula = shortened(" ".join(record.spec.formula.split()), _MAX_FORMULA_WIDTH)
    return f"{kind} with Firth penalty: {formula}" if record.method.firth else f"{kind}: {formula}"


def event_of(record: BaseRecord) -> str:
    response = record.spec.response.name if record.spec.response else ""
    return f"successes in {response}" if "trials" in record.spec.roles else f"{response} = {record.outcomes.event}"


def _covariance(record: Record) -> str:
    kind = _COVARIANCES.get(record.method.cov_type, f"robust ({record.method.cov_type})")
    if not record.spec.cluster_ways:
        return kind
    clustering = record.statistics["clustering"]
    counts = clustering["counts"] or [record.statistics["clusters"]]
    ways = " and ".join(
        f"{clusters:,} clusters of {term_name(way)}"
        for clusters, way in zip(counts, record.spec.cluster_ways, strict=True)
    )
    return f"{kind}, {ways}; negative eigenvalues set to zero" if clustering["repaired"] else f"{kind}, {ways}"


def modelled(record: BaseRecord) -> tuple[str, str]:
    """The event, or what the coefficients of a model of several outcomes act on."""
    if record.encoding.response is None:
        return "Event", event_of(record)
    if record.spec.is_penalised:
        return "Model", "each outcome has its own coefficients, whose differences are log odds"
    if record.spec.family == "multinomial":
        return "Model", f"log odds of each outcome against {record.response.names[0]}"
    order = shortened(" < ".join(record.response.names), _MAX_ORDER_WIDTH)
    return "Model", f"{order}; a positive slope favours higher outcomes"


def _outcome_facts(record: BaseRecord) -> list[tuple[str, str]]:
    counts = record.counts
    total = counts.sum()
    heading, text = modelled(record)
    if record.encoding.response is None:
        events = counts[1]
        percent = 100 * events / total
        return [(heading, f"{text} ({count(events)} of {count(round(total, _COUNT_DECIMALS))}, {percent:.3g}%)")]
    pairs = list(zip(record.response.names, counts, strict=True))
    shares = [
        f"{name} {count(round(outcome_count, _COUNT_DECIMALS))} ({100 * outcome_count / total:.3g}%)"
        for name, outcome_count in pairs[:_MAX_OUTCOMES]
    ]
    if len(pairs) > _MAX_OUTCOMES:
        shares.append(f"and {len(pairs) - _MAX_OUTCOMES:,} more")
    return [(heading, text), ("Outcomes", ", ".join(shares))]


def row_facts(record: BaseRecord) -> list[tuple[str, str]]:
    """What was modelled, on which rows."""
    spec = record.spec
    by_column = ", ".join(f"{name} {missing:,}" for name, missing in record.missing.items())
    return [
        *_outcome_facts(record),
        ("Observations" if "freq_weights" in spec.roles else "Rows used", count(record.nobs)),
        ("Rows dropped", f"{record.n_missing:,} with missing values ({by_column})" if record.n_missing else "0"),
        *_set_facts(record),
        *((role.replace("_", " ").capitalize(), atom.name) for role, atom in spec.roles.items() if role != "cluster"),
    ]


def _set_facts(record: BaseRecord) -> list[tuple[str, str]]:
    if (sets := record.sets) is None:
        return []
    dropped = f"{sets.dropped:,} with one outcome ({count(sets.dropped_rows)} rows)" if sets.dropped else "0"
    return [("Sets used", f"{sets.used:,}"), ("Sets dropped", dropped)]


def facts(record: Record) -> list[tuple[str, str]]:
    """The same, with the baselines and the kind of standard errors."""
    spec = record.spec
    separated_rows = record.statistics.get("separated_rows")
    with_baseline = [factor for factor in record.encoding.factors if not factor.atom.coding.sum_to_zero]
    found = [
        *row_facts(record),
        ("Baselines", ", ".join(f"{factor.atom.name} = {factor.names[factor.baseline]}" for factor in with_baseline)),
        ("Separated rows", f"{count(separated_rows)}, predicted perfectly" if separated_rows else ""),
        ("Covariance", _covariance(record)),
        ("Tests and limits", f"t and F on {record.df_reference:,.0f} df" if spec.cluster_ways else ""),
    ]
    return [fact for fact in found if fact[1]]


def group_heading(key: Mapping[str, object], nobs: float, deviance: float, reason: str | None) -> str:
    name = ", ".join(f"{column} = {label}" for column, label in key.items())
    outcome = f"no fit: {reason}" if reason else f"deviance {fixed(deviance, 3)}"
    return printable(f"{name} (nobs {count(nobs)}), {outcome}")


def _limits(alpha: float) -> list[str]:
    return [f"{side} {100 * (1 - alpha):g}%" for side in ("lower", "upper")]


def wald_table(
    names: Sequence[str],
    params: np.ndarray,
    bse: np.ndarray,
    alpha: float,
    df: float,
    blanks: Mapping[int, str] | None = None,
) -> Table:
    """`blanks` has the word for each coefficient that may lack a value."""
    wald = tables.wald_columns(params, bse, alpha, df)
    formats: dict[str, Callable[[float], str]] = {
        "coef": figure,
        "std_err": figure,
        "z": fixed,
        "wald": fixed,
        "p_value": p_value,
        "lower": figure,
        "upper": figure,
    }
    rows = [[name, *(show(wald[key][k]) for key, show in formats.items())] for k, name in enumerate(names)]
    for position, word in (blanks or {}).items():
        rows[position][1] = rows[position][1] or word
    return Table(["Term", "coef", "std err", "z", "Wald", "p", *_limits(alpha)], rows)


def _sections(record: Record) -> list[tuple[str, range]]:
    """The headings of the tables of coefficients, each with its positions."""
    coefficients = record.coefficients
    if not coefficients.outcomes:
        slopes = range(len(coefficients) - len(coefficients.thresholds))
        return [("Term", slopes), ("Threshold", coefficients.thresholds)]
    width = len(record.encoding.names)
    baseline, *others = record.response.names
    return [(f"{name} vs {baseline}", range(k * width, (k + 1) * width)) for k, name in enumerate(others)]


def coefficient_tables(record: Record, alpha: float) -> list[Table]:
    """One for each outcome of a multinomial model, and one more for the thresholds of an ordinal model."""
    blanks = dict.fromkeys(record.separated, "diverges") | dict.fromkeys(record.aliased, "aliased")
    whole = wald_table(record.coefficients.terms, record.params, record.bse, alpha, record.df_reference, blanks)
    return [
        Table([heading, *whole.header[1:]], [whole.rows[k] for k in positions])
        for heading, positions in _sections(record)
        if positions
    ]


def ratio_positions(record: Record) -> tuple[list[int], list[int]]:
    """The coefficients whose exponentials are odds ratios, and those whose are ratios of odds ratios.

    An intercept's is odds, as is a level's in `0 + g`, and a spline's or a polynomial's column cannot change on
    its own, so these are in neither.
    """
    odds_ratios: list[int] = []
    interactions: list[int] = []
    terms = set(map(frozenset, record.spec.terms))
    constants = {
        column
        for block in record.encoding.blocks
        if block.value is None and not any(has_baseline for _, has_baseline in block.factors)
        for column in block.positions
    }
    for term, span in zip(record.spec.terms, record.coefficients.spans, strict=True):
        if not term or any(atom.node.op in _BASES for atom in term):
            continue
        # In `g + g:x`, the coefficients of `g:x` are the slopes of x themselves, and not differences between slopes.
        margins = [frozenset(term) - {atom} for atom in term]
        is_interaction = len(term) > 1 and sum(margin in terms for margin in margins) > 1
        ratios = [k for k in span if record.coefficients.columns[k] not in constants]
        if is_interaction:
            interactions.extend(ratios)
        else:
            odds_ratios.extend(ratios)
    return sorted(odds_ratios), sorted(interactions)


def odds_tables(record: Record, alpha: float) -> list[Table]:
    if record.method.link != "logit":
        return []
    odds = tables.odds_columns(record.params, record.bse, alpha, record.df_reference)

    def row(k: int) -> list[str]:
        ratios = [figure(odds[key][k]) for key in ("odds_ratio", "lower", "upper")]
        return [record.coefficients.names[k], *ratios, figure(odds["percent_change"][k], 3)]

    return [
        Table(["Term", heading, *_limits(alpha), "% change"], [row(k) for k in positions])
        for heading, positions in zip(("odds ratio", "ratio of odds ratios"), ratio_positions(record), strict=True)
        if positions
    ]


def deviance_table(record: Record) -> Table:
    """The residual deviance tests the fit only for grouped counts."""
    rows = []
    for source, (deviance, df, p) in tables.deviance_rows(record).items():
        is_test = source == "Model" or record.statistics["grouped"]
        rows.append([source, fixed(deviance, 3), count(df), p_value(p) if is_test else ""])
    return Table(["Source", "deviance", "df", "p"], rows)


def omnibus(record: Record) -> str:
    """The omnibus test in words, or nothing if there is no term to test."""
    chi2 = record.omnibus
    df = record.df_model
    if not df:
        return ""
    if record.design_based:
        test = "Wald"
    elif record.method.firth:
        test = "penalised likelihood ratio"
    else:
        test = "likelihood ratio"
    if df > record.df_reference:
        return f"{test} not defined, with so few clusters"
    if math.isnan(chi2):
        return f"{test} not defined for this fit"
    result = f"{test} chi-square {fixed(chi2, 3)} on {df:,} df"
    if record.spec.cluster_ways:
        result += f", F {fixed(chi2 / df, 3)} on {df:,} and {record.df_reference:,.0f} df"
    return f"{result}, p {p_value(record.joint_p_value(chi2, df))}"


def pseudo_r2(record: Record) -> list[tuple[str, str]]:
    names = ("McFadden", "Cox-Snell", "Nagelkerke")
    return [(name, fixed(x, 4)) for name, x in zip(names, record.pseudo_r2().values(), strict=True)]


def measures(record: Record) -> list[tuple[str, str]]:
    """The omnibus test and the measures of fit."""
    llf = fixed(record.scaled("log_likelihood", "binomial"), 3)
    llnull = fixed(record.scaled("null_log_likelihood", "binomial"), 3)
    aic = fixed(record.criterion(2))
    bic = fixed(record.criterion(math.log(record.nobs)))
    found = [
        ("Omnibus test", omnibus(record)),
        ("Log-likelihood", f"{llf} (null model {llnull})"),
        ("AIC, BIC", f"{aic}, {bic}" if aic else ""),
        ("Pseudo R-squared", ", ".join(map(" ".join, pseudo_r2(record)))),
    ]
    return [fact for fact in found if fact[1]]


def remarks(record: Record) -> list[str]:
    return [
        f"{category.__name__.removesuffix('Warning')}: {message}." for category, message in notes.warnings_of(record)
    ]


def cautions(record: Record) -> list[str]:
    """How to read the tests of a fit that is sound."""
    if not record.method.firth or record.design_based:
        return []
    return [
        "The coefficients' p-values and limits are Wald's, which are poor where Firth's penalty is needed. "
        'odds_ratios(method="profile", data=...) gives those of the penalised likelihood.'
    ]


def summarise(record: Record, alpha: float) -> Summary:
    shown = [*coefficient_tables(record, alpha), *odds_tables(record, alpha), deviance_table(record)]
    return composed(title(record), facts(record), shown, measures(record), [*remarks(record), *cautions(record)])
