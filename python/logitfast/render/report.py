"""One self-contained HTML page about a fit. The data is opened once, so a stream will do."""

from __future__ import annotations

import base64
import html
import io
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from ..analysis import curves, hypotheses, levels, points
from ..analysis.access import Observed
from ..analysis.discrimination import confusion, hosmer_lemeshow_test, judged
from ..analysis.selection import RowCount, Selection
from ..export.output import atomic_write
from ..formula.spec import columns_of
from ..records.record import Record
from ..sources.source import Settings
from ..text import printable, shortened
from . import curve_drawing, drawing, summary
from .figures import count, fixed, p_value
from .page import Table, escaped, facts_html

if TYPE_CHECKING:
    import pandas as pd

_MAX_CURVES = 4
_MAX_HEADER_WIDTH = 16
"""Of an outcome's label above a column of counts."""
_POINTS_PER_INCH = 72
_PICTURE_WIDTH = 5.4
_PICTURE_HEIGHT = 3.7
"""In inches. The width is about the 520 pixels that the style gives an image."""
_MAX_TESTED = 2000
"""The tests and inflation factors of more coefficients than this would take longer than all the rest of the page."""
_STYLE = """
&{font:15px/1.5 system-ui,sans-serif;color:#1c2330;background:#fff;max-width:1040px;margin:0 auto;padding:16px}
& h1{font-size:1.45em;font-weight:700;line-height:1.3;margin:0 0 .6em}& h1,& p,& td,& th{overflow-wrap:break-word}
& h2{font-size:1.15em;font-weight:700;color:#1f63a8;border-bottom:2px solid #dfe7f1;margin:1.5em 0 .5em}
& h3{font-size:1em;font-weight:700;margin:.4em 0}& section,& .pair>div{overflow-x:auto}
& table{border-collapse:collapse;table-layout:auto;margin:0;font:inherit;color:inherit}
& td{font-variant-numeric:tabular-nums}
& table+table,& details+table{margin-top:1em}& table tbody tr:nth-child(n){background:none}
& th,& td{padding:3px 0 3px 22px;border-bottom:1px solid #e8ebf0;vertical-align:top}
& th:first-child{padding-left:0}& tbody th{font-weight:500}& thead th{border-bottom-color:#8a8f98}
& table:has(thead){width:100%}& table:has(thead) td,& thead th{white-space:nowrap}
& summary{color:#1f63a8;cursor:pointer;padding:4px 0}
& .pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(420px,100%),1fr));gap:10px 40px;align-items:start}
& img{width:100%;max-width:520px;display:block;margin:0 auto}& .note{color:#566070;font-size:.88em;margin:.5em 0}
& .warning{background:#fdf3ea;border-left:4px solid #c8551b;padding:8px 12px;margin:1em 0}
@media print{& h2{break-after:avoid}& img,& tr{break-inside:avoid}}
""".replace("&", "div.logitfast-report")
"""Every rule is confined to the report, which may stand inside a notebook."""


class Report:
    """The result of `fit.report` without a path. A notebook shows it inline.

    Example:
        >>> fit.report(customers)  # doctest: +SKIP
    """

    __slots__ = ("_body", "_inputs", "_title")

    def __init__(self, title: str, body: str, inputs: Sequence[str]) -> None:
        self._title = printable(title)
        self._body = body
        self._inputs = inputs

    def __repr__(self) -> str:
        return f"<logitfast report on {self._title!r}: a notebook shows it, and save(path) writes it>"

    def _repr_html_(self) -> str:
        return f"<style>{_STYLE}</style>{self._body}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as one HTML page that needs no other file.

        Args:
            path: The file to write or replace.

        Raises:
            DataError: If the file cannot be written, or is one that the rows were read from.

        Example:
            >>> fit.report(customers).save("churn.html")  # doctest: +SKIP
        """
        lines = [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width,initial-scale=1">',
            f"<title>{html.escape(self._title)}</title><style>{_STYLE}</style></head>",
            f"<body>{self._body}</body></html>\n",
        ]
        with atomic_write(path, self._inputs) as file:
            file.write("\n".join(lines).encode())


def make_report(
    record: Record, data: Any, settings: Settings, selection: Selection, inputs: Sequence[str], alpha: float
) -> Report:
    record.critical(alpha)
    files = list(inputs)

    def gather(seen: Observed) -> tuple[str, dict[str, str]]:
        files.extend(seen.opened.source.files)
        checks = _binary_checks if record.encoding.response is None else _level_checks
        judging = {"Fitted probabilities": _curves(record, seen, alpha), **checks(record, seen, alpha)}
        return _terms(record, seen, settings), judging

    (terms, judging), used = judged(record, data, settings, selection, gather)
    return Report(summary.title(record), _body(record, terms, judging, used, alpha), files)


def _body(record: Record, terms: str, judging: dict[str, str], used: RowCount, alpha: float) -> str:
    """`judging` are the sections that rest on the `used` rows."""
    measures = Table(["Pseudo R-squared", ""], summary.pseudo_r2(record)).html()
    if omnibus := summary.omnibus(record):
        measures += f"<p><b>Omnibus test:</b> {escaped(omnibus)}</p>"
    coefficients = [table.html() for table in summary.coefficient_tables(record, alpha)]
    sections = {
        "Baseline and fitted model": _pair(_comparison(record).html() + _note(_null_model(record)), measures),
        "Coefficients": "".join([*coefficients, *map(_note, summary.cautions(record))]),
        "Tests of terms": terms,
        "Odds ratios": _odds(record, alpha),
        **judging,
        "Deviance": _pair(summary.deviance_table(record).html(), ""),
    }
    judged_sections = [name.lower() for name, body in judging.items() if body]
    return "\n".join(
        [
            f'<div class="logitfast-report"><h1>{escaped(summary.title(record))}</h1>',
            f"<section>{facts_html(summary.facts(record))}</section>",
            *(f'<p class="warning">{escaped(remark)}</p>' for remark in summary.remarks(record)),
            *(f"<h2>{name}</h2><section>{body}</section>" for name, body in sections.items() if body),
            _note(f"For the {_in_words(judged_sections)}: {used}."),
            _note(f"Made by logitfast {_core.VERSION}."),
            "</div>",
        ]
    )


def _terms(record: Record, seen: Observed, settings: Settings) -> str:
    """Wald tests need no new fits. Where they are poor or undefined, likelihood ratios are used if they can be."""
    if not record.spec.atoms:
        return ""
    if len(record.params) > _MAX_TESTED:
        return _note(f"Left out for more than {_MAX_TESTED:,} coefficients; wald_tests() and vif() give them.")
    if (record.method.firth or record.separated) and not record.design_based and seen.are_fitted(record):
        method = "Penalised likelihood-ratio" if record.method.firth else "Likelihood-ratio"
        tests = hypotheses.lr_table(record, seen)
    else:
        method = "Wald"
        tests = hypotheses.wald_tests(record, settings, refuse_untestable=False)
    table = _tests_table(tests)
    meaning = f"{method} tests of each term, given all others that do not contain it."
    if record.spec.cluster_ways:
        meaning += f" The p-values are from F, for at most {record.df_reference:,.0f} coefficients at a time."
    if len(tests) > 1 and record.encoding.response is None:
        factors = hypotheses.vif(record, settings)
        table = Table([*table.header, "VIF"], [[*row, fixed(factors[row[0]])] for row in table.rows])
        meaning += " VIF is the generalised variance inflation factor: 1 for a term that the others say nothing about."
    return table.html() + _note(meaning)


def _tests_table(tests: pd.DataFrame) -> Table:
    rows = [[name, fixed(chi2, 3), count(df), p_value(p)] for name, chi2, df, p in tests.itertuples()]
    return Table(["Term", "chi-square", "df", "p"], rows)


def _pair(*parts: str) -> str:
    return f'<div class="pair">{"".join(f"<div>{part}</div>" for part in parts)}</div>'


def _note(text: str) -> str:
    return f'<p class="note">{escaped(text)}</p>'


def _in_words(names: Sequence[str]) -> str:
    *others, last = names
    if not others or " and " in last:
        return ", ".join(names)
    return f"{', '.join(others)} and {last}"


def _null_model(record: Record) -> str:
    constants = {"binary": "an intercept", "multinomial": "intercepts", "ordinal": "thresholds"}[record.spec.family]
    terms = f"only {constants}" if record.statistics["has_constant"] else "no coefficients"
    offset = ", and the offset" if "offset" in record.spec.roles else ""
    return f"The baseline model has {terms}{offset}."


def _comparison(record: Record) -> Table:
    rank = record.statistics["rank"]
    null_rank = rank - record.df_model
    llnull = record.scaled("null_log_likelihood", "binomial")
    llf = record.scaled("log_likelihood", "binomial")
    rows = [
        ["Coefficients", count(null_rank), count(rank)],
        ["Log-likelihood", fixed(llnull, 3), fixed(llf, 3)],
        ["Deviance", fixed(record.null_deviance, 3), fixed(record.estimate.deviance(), 3)],
    ]
    for name, penalty in ("AIC", 2), ("BIC", math.log(record.nobs)):
        if not math.isnan(fitted := record.criterion(penalty)):
            rows.append([name, fixed(penalty * null_rank - 2 * llnull), fixed(fitted)])
    return Table(["", "Baseline", "Fitted"], rows)


def _classification(labels: Sequence[str], heading: str, counts: np.ndarray, prefix: str = "") -> str:
    def correct(right: float, total: float) -> str:
        return f"{right / total:.1%}" if total else ""

    rows = [[label, *map(count, counts[k]), correct(counts[k, k], counts[k].sum())] for k, label in enumerate(labels)]
    rows.append(["Overall", *[""] * len(labels), correct(counts.trace(), counts.sum())])
    header = ["Observed", *(prefix + shortened(label, _MAX_HEADER_WIDTH) for label in labels), "correct"]
    return f"<h3>{heading}</h3>{Table(header, rows).html()}"


def _odds(record: Record, alpha: float) -> str:
    shown = summary.odds_tables(record, alpha)
    if not shown:
        return ""
    rows = drawing.odds_rows(record, alpha)
    picture = _picture("Odds ratios", lambda ax: drawing.odds_ratios(ax, rows, alpha), drawing.odds_height(rows))
    meaning = "Each multiplies the odds, not the probability: for one unit more of a number, or against a baseline."
    if record.spec.family == "multinomial":
        meaning += f" The odds are those of the outcome against {record.response.names[0]}."
    if record.spec.family == "ordinal":
        meaning += " The odds are those of an outcome above any given threshold."
    _, interactions = summary.ratio_positions(record)
    if interactions:
        meaning += " A ratio of odds ratios multiplies one variable's odds ratio, for such a change in the other."
    return "".join(table.html() for table in shown) + _note(meaning) + picture


def _curves(record: Record, seen: Observed, alpha: float) -> str:
    names = columns_of(record.spec.atoms)
    if not names:
        return ""

    def picture(name: str) -> str:
        found = curves.risk_curves(record, seen, name, {}, None, alpha)
        return _picture(f"Probability by {name}", lambda ax: curve_drawing.risks(ax, record, found, alpha))

    pictures = list(map(picture, names[:_MAX_CURVES]))
    if len(names) <= _MAX_CURVES:
        return _pair(*pictures)
    rest = _note(f"The first {_MAX_CURVES} of {len(names):,} predictors. logitfast.plot.curve draws any other.")
    return _pair(*pictures) + rest


def _binary_checks(record: Record, seen: Observed, alpha: float) -> dict[str, str]:
    counts = confusion(record, seen, 0.5)
    totals = counts.sum(axis=1)
    baseline = np.zeros((2, 2))
    commoner = 1 if totals[1] >= totals[0] else 0
    baseline[:, commoner] = totals
    labels = [str(record.outcomes.other), str(record.outcomes.event)]
    roc = points.roc(record, seen)
    if roc:
        ranking = _picture(f"ROC curve, AUC {roc.area:.3f}", lambda ax: drawing.roc(ax, roc))
    else:
        ranking = _note("These rows have only one outcome, so there is no ROC curve.")
    proportions = points.calibration(record, seen, None, alpha)
    match = _picture("Calibration", lambda ax: drawing.calibration(ax, proportions, alpha))
    caution = _note("On the rows that were fitted, these plots and the classification flatter the model.")
    return {
        "Classification": _pair(
            _classification(labels, "Baseline: always the commoner outcome", baseline, "predicted "),
            _classification(labels, "Fitted model: the event from a probability of 0.5", counts, "predicted "),
        ),
        "Discrimination and calibration": _pair(ranking, match) + _hosmer_lemeshow(record, seen) + caution,
    }


def _hosmer_lemeshow(record: Record, seen: Observed) -> str:
    """On the groups of the calibration plot. Nothing where the test does not hold, or the groups are too few."""
    if record.design_based:
        return ""
    chi2, df, p = hosmer_lemeshow_test(record, points.bin_count(record, None), seen)
    if not df:
        return ""
    result = f"chi-square {fixed(chi2, 3)} on {count(df)} df, p {p_value(p)}"
    return f"<p><b>Hosmer-Lemeshow test:</b> {escaped(result)}. A small p-value speaks against the calibration.</p>"


def _level_checks(record: Record, seen: Observed, alpha: float) -> dict[str, str]:
    counts = levels.confusion(record, seen)
    table = _classification(record.response.names, "A column for each most probable outcome", counts)
    scores = record.scored_levels().evaluate(seen.rows, seen.outcome)
    baseline_accuracy = counts.sum(axis=1).max() / counts.sum()
    comparison = _note(
        f"Always guessing the commonest outcome is correct in {baseline_accuracy:.1%}. "
        f"The log-loss is {fixed(scores['log_loss'], 4)}. On the rows that were fitted, these flatter the model."
    )
    return {"Classification": table + comparison, "Test of proportional odds": _brant(record, seen)}


def _brant(record: Record, seen: Observed) -> str:
    """Nothing where the test does not apply, as on other rows than the fit's."""
    if record.spec.family != "ordinal" or levels.brant_refusal(record) or not seen.are_fitted(record):
        return ""
    meaning = "Brant's test. A small p-value says that the term's odds ratio differs between thresholds."
    return _pair(_tests_table(levels.brant_tests(record, seen)).html() + _note(meaning), "")


def _picture(description: str, draw: Callable[[Any], object], height: float = _PICTURE_HEIGHT) -> str:
    """An SVG image in matplotlib's default style, whatever the caller has set."""
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    image = io.BytesIO()
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "logitfast"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser sets the text
        figure = FigureCanvasSVG(Figure((_PICTURE_WIDTH, height), dpi=_POINTS_PER_INCH)).figure
        draw(figure.add_subplot())
        # A figure that has a layout engine of its own would be drawn twice.
        ConstrainedLayoutEngine().execute(figure)
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<img alt="{html.escape(printable(description))}" src="{source}">'
