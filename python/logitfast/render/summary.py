"""A fit in words and tables. The content is gathered once, and then set as text or as HTML."""

from __future__ import annotations

import html
import math
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from ..analysis import tables
from ..records import notes
from ..records.record import Record
from ..text import printable as printable

_COVARIANCES = {"nonrobust": "model-based (inverse information)", "cluster": "cluster-robust"}


class Table(NamedTuple):
    """Cells as text. The first column holds the names of the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        cells = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([name + " " * (widths[0] - _width(name)), *map(str.rjust, rest, widths[1:])]).rstrip()
            for name, *rest in cells
        ]
        return "\n".join([lines[0], "-" * (sum(widths) + 2 * len(widths) - 2), *lines[1:]])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            rest = "".join(f'<{tag} style="text-align:right">{escaped(cell)}</{tag}>' for cell in cells[1:])
            return f'<tr><th style="text-align:left">{escaped(cells[0])}</th>{rest}</tr>'

        body = "".join(row(cells, "td") for cells in self.rows)
        return f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"


class Summary(str):
    """The text of a summary, which a notebook shows as HTML."""

    __slots__ = ("_html",)
    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _width(text: str) -> int:
    """The columns that text takes on a terminal."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in ("W", "F")) for c in text if not unicodedata.combining(c))


def shortened(text: str, width: int) -> str:
    """Text cut in the middle, since long names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width // 2 - 1]}...{text[2 - width // 2 :]}"


def escaped(text: str) -> str:
    """Text for HTML. A dollar sign gets an element of its own, or a notebook would start typesetting there."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def figure(x: float, digits: int = 4) -> str:
    """A number to so many significant digits, or blank if there is none."""
    if not math.isfinite(x):
        return "" if math.isnan(x) else f"{x:+}"
    x = float(f"{x:.{digits - 1}e}") if abs(x) < 10**digits else x  # 0.99996 has the digits of 1.000
    if x == 0 or not 1e-4 <= abs(x) < 1e7:
        return f"{x:.{digits - 1}e}" if x else "0"
    return f"{x:,.{max(digits - 1 - math.floor(math.log10(abs(x))), 0)}f}"


def fixed(x: float, decimals: int = 2) -> str:
    return f"{x:z,.{decimals}f}" if math.isfinite(x) else figure(x)


def count(x: float) -> str:
    return f"{x:,.0f}" if float(x).is_integer() else fixed(x)


def p_value(p: float) -> str:
    return "<1e-300" if p < 1e-300 else f"{p:.1e}" if p < 1e-4 else fixed(p, 4)


def title(record: Record) -> str:
    kind = "Probit regression" if record.method.link == "probit" else "Logistic regression"
    formula = shortened(" ".join(record.spec.formula.split()), 400)
    return f"{kind}{' with Firth penalty' * record.method.firth}: {formula}"


def event_of(record: Record) -> str:
    response = record.spec.response.name if record.spec.response else ""
    return f"successes in {response}" if "trials" in record.spec.roles else f"{response} = {record.outcomes.event}"


def facts(record: Record) -> list[tuple[str, str]]:
    """What was modelled, on which rows."""
    spec, statistics = record.spec, record.statistics
    events, trials = record.scaled("successes"), record.scaled("successes", "failures")
    by_column = ", ".join(f"{name} {missing:,}" for name, missing in record.missing.items())
    covariance = _COVARIANCES.get(record.method.cov_type, f"robust ({record.method.cov_type})")
    if statistics["clusters"]:
        covariance += f", {statistics['clusters']:,} clusters of {spec.roles['cluster'].name}"
    found = [
        ("Event", f"{event_of(record)} ({count(events)} of {count(round(trials, 6))}, {100 * events / trials:.3g}%)"),
        ("Observations" if "freq_weights" in spec.roles else "Rows used", count(record.nobs)),
        ("Rows dropped", f"{record.n_missing:,} with missing values ({by_column})" if record.n_missing else "0"),
        *((role.replace("_", " ").capitalize(), atom.name) for role, atom in spec.roles.items() if role != "cluster"),
        (
            "Baselines",
            ", ".join(
                f"{f.atom.name} = {f.names[f.baseline]}"
                for f in record.encoding.factors
                if not f.atom.coding.sum_to_zero
            ),
        ),
        ("Covariance", covariance),
    ]
    return [fact for fact in found if fact[1]]


def _limits(alpha: float) -> list[str]:
    return [f"{side} {100 * (1 - alpha):g}%" for side in ("lower", "upper")]


def wald_table(
    names: Sequence[str], params: np.ndarray, bse: np.ndarray, alpha: float, blanks: Mapping[int, str] | None = None
) -> Table:
    """`blanks` has the word for each coefficient that may lack a value."""
    wald = tables.wald_columns(params, bse, alpha)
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


def coefficient_table(record: Record, alpha: float) -> Table:
    blanks = dict.fromkeys(record.separated, "diverges") | dict.fromkeys(record.aliased, "aliased")
    return wald_table(record.encoding.names, record.params, record.bse, alpha, blanks)


def odds_table(record: Record, alpha: float) -> Table | None:
    """Without the intercept, whose exponential is odds and no ratio."""
    odds = tables.odds_columns(record.params, record.bse, alpha)
    rows = [
        [
            name,
            *(figure(odds[key][k]) for key in ("odds_ratio", "lower", "upper")),
            figure(odds["percent_change"][k], 3),
        ]
        for k, name in enumerate(record.encoding.names)
        if k > 0 or record.spec.terms[0]
    ]
    return (
        Table(["Term", "odds ratio", *_limits(alpha), "% change"], rows)
        if rows and record.method.link == "logit"
        else None
    )


def deviance_table(record: Record) -> Table:
    """The residual deviance tests the fit only for grouped counts."""
    rows = [
        [source, fixed(deviance, 3), count(df), p_value(p) if source == "Model" or record.statistics["grouped"] else ""]
        for source, (deviance, df, p) in tables.deviance_rows(record).items()
    ]
    return Table(["Source", "deviance", "df", "p"], rows)


def omnibus(record: Record) -> str:
    """The omnibus test in words, or nothing if there is no term to test."""
    chi2, df = record.omnibus, record.df_model
    test = (
        "Wald" if record.design_based else "penalised likelihood ratio" if record.method.firth else "likelihood ratio"
    )
    result = f"chi-square {fixed(chi2, 3)} on {df:,} df, p {p_value(_core.chi_square(chi2, df))}"
    if math.isnan(chi2):
        result = "not defined, with so few clusters" if df > record.most_wald_degrees else "not defined for this fit"
    return f"{test} {result}" * bool(df)


def pseudo_r2(record: Record) -> list[tuple[str, str]]:
    names = ("McFadden", "Cox-Snell", "Nagelkerke")
    return [(name, fixed(x, 4)) for name, x in zip(names, record.pseudo_r2().values(), strict=True)]


def measures(record: Record) -> list[tuple[str, str]]:
    """The omnibus test and the measures of fit."""
    llf, llnull = (fixed(record.scaled(name, "binomial"), 3) for name in ("log_likelihood", "null_log_likelihood"))
    aic, bic = fixed(record.criterion(2)), fixed(record.criterion(math.log(record.nobs)))
    found = [
        ("Omnibus test", omnibus(record)),
        ("Log-likelihood", f"{llf} (null model {llnull})"),
        ("AIC, BIC", f"{aic}, {bic}" * bool(aic)),
        ("Pseudo R-squared", ", ".join(map(" ".join, pseudo_r2(record)))),
    ]
    return [fact for fact in found if fact[1]]


def remarks(record: Record) -> list[str]:
    return [
        f"{category.__name__.removesuffix('Warning')}: {message}." for category, message in notes.warnings_of(record)
    ]


def _facts_text(pairs: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{name + ':':<18}{printable(value)}" for name, value in pairs)


def facts_html(pairs: Iterable[tuple[str, str]]) -> str:
    cells = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
    return f"<table>{''.join(cells.format(escaped(name), escaped(value)) for name, value in pairs)}</table>"


def summarise(record: Record, alpha: float) -> Summary:
    heading, above, below, closing = title(record), facts(record), measures(record), remarks(record)
    shown = list(filter(None, [coefficient_table(record, alpha), odds_table(record, alpha), deviance_table(record)]))
    wrapped = [
        textwrap.fill(printable(remark), 100, break_long_words=False, break_on_hyphens=False) for remark in closing
    ]
    summary = Summary(
        "\n\n".join([printable(heading), _facts_text(above), *(t.text() for t in shown), _facts_text(below), *wrapped])
    )
    parts = [
        f"<p><b>{escaped(heading)}</b></p>",
        facts_html(above),
        *(table.html() for table in shown),
        facts_html(below),
    ]
    summary._html = f'<div class="logitfast">{"".join(parts)}{"".join(f"<p>{escaped(r)}</p>" for r in closing)}</div>'
    return summary
