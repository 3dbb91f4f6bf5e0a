"""One self-contained HTML page about a fit. The data is opened once, so a stream will do."""

from __future__ import annotations

import base64
import html
import io
import math
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from ..analysis import levels, points
from ..analysis.access import Observed
from ..analysis.discrimination import confusion, judged
from ..analysis.selection import RowCount, Selection
from ..export.output import atomic_write, check_output
from ..formula.spec import columns_of
from ..records.record import Record
from ..sources.source import Settings
from . import drawing, summary
from .summary import Table, count, escaped, fixed

_MAX_CURVES = 4
_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1c2330;background:#fff;max-width:1040px;margin:0 auto;padding:24px}
h1{font-size:1.45em;line-height:1.3;margin:0 0 .6em}h1,p,td,th{overflow-wrap:break-word}
h2{font-size:1.15em;color:#1f63a8;border-bottom:2px solid #dfe7f1;margin:1.5em 0 .5em}
h3{font-size:1em;margin:.4em 0}section,.pair>div{overflow-x:auto}
table+table{margin-top:1em}table{border-collapse:collapse;font-variant-numeric:tabular-nums}
th,td{padding:3px 0 3px 22px;border-bottom:1px solid #e8ebf0;vertical-align:top}
th:first-child{padding-left:0}tbody th{font-weight:500}thead th{border-bottom-color:#8a8f98}
table:has(thead){width:100%}table:has(thead) td,thead th{white-space:nowrap}
.pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(420px,100%),1fr));gap:10px 40px;align-items:start}
img{width:100%;max-width:520px;display:block;margin:0 auto}.note{color:#566070;font-size:.88em;margin:.5em 0}
.warning{background:#fdf3ea;border-left:4px solid #c8551b;padding:8px 12px}
@media print{h2{break-after:avoid}img,tr{break-inside:avoid}}
"""


def write_report(
    record: Record,
    data: Any,
    settings: Settings,
    selection: Selection,
    path: str | os.PathLike[str],
    inputs: Sequence[str],
    alpha: float,
) -> None:
    record.critical(alpha)
    files = list(inputs)
    check_output(path, files)

    def gather(seen: Observed) -> dict[str, str]:
        files.extend(seen.opened.source.files)
        checks = _binary_checks if record.encoding.response is None else _level_checks
        return {"Fitted probabilities": _curves(record, seen, alpha), **checks(record, seen, alpha)}

    from_rows, used = judged(record, data, settings, selection, gather)
    page = _page(record, from_rows, used, alpha)
    with atomic_write(path, files) as file:
        file.write(page.encode())


def _page(record: Record, from_rows: dict[str, str], used: RowCount, alpha: float) -> str:
    """`from_rows` are the sections that read the data."""
    omnibus = summary.omnibus(record)
    sections = {
        "Baseline and fitted model": _pair(
            _comparison(record).html() + _note(_null_model(record)),
            Table(["Pseudo R-squared", ""], summary.pseudo_r2(record)).html()
            + f"<p><b>Omnibus test:</b> {escaped(omnibus)}</p>" * bool(omnibus),
        ),
        "Coefficients": "".join(table.html() for table in summary.coefficient_tables(record, alpha)),
        "Odds ratios": _odds(record, alpha),
        **from_rows,
        "Deviance": _pair(summary.deviance_table(record).html(), ""),
    }
    heading = summary.title(record)
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width,initial-scale=1">',
            f"<title>{html.escape(summary.printable(heading))}</title><style>{_STYLE}</style></head><body>",
            f"<h1>{escaped(heading)}</h1><section>{summary.facts_html(summary.facts(record))}</section>",
            *(f'<p class="warning">{escaped(remark)}</p>' for remark in summary.remarks(record)),
            *(f"<h2>{name}</h2><section>{body}</section>" for name, body in sections.items() if body),
            _note(f"For the {_in_words([name.lower() for name, body in from_rows.items() if body])}: {used}."),
            _note(f"Made by logitfast {_core.VERSION}."),
            "</body></html>\n",
        ]
    )


def _pair(*parts: str) -> str:
    return f'<div class="pair">{"".join(f"<div>{part}</div>" for part in parts)}</div>'


def _note(text: str) -> str:
    return f'<p class="note">{escaped(text)}</p>'


def _in_words(names: Sequence[str]) -> str:
    return ", ".join(names) if " and " in names[-1] or len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def _null_model(record: Record) -> str:
    constants = {"binary": "an intercept", "multinomial": "intercepts", "ordinal": "thresholds"}[record.spec.family]
    terms = f"only {constants}" if record.statistics["has_constant"] else "no coefficients"
    return f"The baseline model has {terms}{', and the offset' * ('offset' in record.spec.roles)}."


def _comparison(record: Record) -> Table:
    sizes = record.statistics["rank"] - record.df_model, record.statistics["rank"]
    likelihoods = [record.scaled(name, "binomial") for name in ("null_log_likelihood", "log_likelihood")]
    rows = [
        ["Coefficients", *map(count, sizes)],
        ["Log-likelihood", *(fixed(x, 3) for x in likelihoods)],
        ["Deviance", fixed(record.null_deviance, 3), fixed(record.estimate.deviance(), 3)],
    ]
    for name, penalty in ("AIC", 2), ("BIC", math.log(record.nobs)):
        if not math.isnan(fitted := record.criterion(penalty)):
            rows.append([name, fixed(penalty * sizes[0] - 2 * likelihoods[0]), fixed(fitted)])
    return Table(["", "Baseline", "Fitted"], rows)


def _classification(labels: Sequence[str], heading: str, counts: np.ndarray, prefix: str = "") -> str:
    def correct(right: float, total: float) -> str:
        return f"{right / total:.1%}" if total else ""

    rows = [[label, *map(count, counts[k]), correct(counts[k, k], counts[k].sum())] for k, label in enumerate(labels)]
    rows.append(["Overall", *[""] * len(labels), correct(counts.trace(), counts.sum())])
    header = ["Observed", *(prefix + summary.shortened(label, 16) for label in labels), "correct"]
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
    if summary.ratio_positions(record)[1]:
        meaning += " A ratio of odds ratios multiplies one variable's odds ratio, for such a change in the other."
    return "".join(table.html() for table in shown) + _note(meaning) + picture


def _curves(record: Record, seen: Observed, alpha: float) -> str:
    names = columns_of(record.spec.atoms)
    if not names:
        return ""
    held = points.typical(record, seen)
    pictures = [
        _picture(f"Probability by {name}", drawing.curves_along(record, seen, name, held, None, alpha))
        for name in names[:_MAX_CURVES]
    ]
    if len(names) <= _MAX_CURVES:
        return _pair(*pictures)
    rest = _note(f"The first {_MAX_CURVES} of {len(names):,} predictors. logitfast.plot.curve draws any other.")
    return _pair(*pictures) + rest


def _binary_checks(record: Record, seen: Observed, alpha: float) -> dict[str, str]:
    counts = confusion(record, seen, 0.5)
    totals = counts.sum(axis=1)
    baseline = np.zeros((2, 2))
    baseline[:, int(totals[1] >= totals[0])] = totals
    labels = [str(record.outcomes.other), str(record.outcomes.event)]
    roc = points.roc(record, seen)
    if roc:
        ranking = _picture(f"ROC curve, AUC {roc.area:.3f}", lambda ax: drawing.roc(ax, roc))
    else:
        ranking = _note("These rows have only one outcome, so there is no ROC curve.")
    proportions = points.calibration(record, seen, None, record.prediction_critical(alpha))
    match = _picture("Calibration", lambda ax: drawing.calibration(ax, proportions, alpha))
    caution = _note("On the rows that were fitted, these plots and the classification flatter the model.")
    return {
        "Classification": _pair(
            _classification(labels, "Baseline: always the commoner outcome", baseline, "predicted "),
            _classification(labels, "Fitted model: the event from a probability of 0.5", counts, "predicted "),
        ),
        "Discrimination and calibration": _pair(ranking, match) + caution,
    }


def _level_checks(record: Record, seen: Observed, alpha: float) -> dict[str, str]:
    counts = levels.confusion(record, seen)
    table = _classification(record.response.names, "A column for each most probable outcome", counts)
    scores = record.scored_levels().evaluate(seen.rows, seen.outcome)
    comparison = _note(
        f"Always guessing the commonest outcome is correct in {counts.sum(axis=1).max() / counts.sum():.1%}. "
        f"The log-loss is {fixed(scores['log_loss'], 4)}. On the rows that were fitted, these flatter the model."
    )
    return {"Classification": table + comparison, "Test of proportional odds": _brant(record, seen)}


def _brant(record: Record, seen: Observed) -> str:
    """Nothing where the test does not apply, as on other rows than the fit's."""
    if record.spec.family != "ordinal" or levels.brant_refusal(record) or not seen.are_fitted(record):
        return ""
    tests = levels.brant_tests(record, seen)
    rows = [[name, fixed(chi2, 3), count(df), summary.p_value(p)] for name, chi2, df, p in tests.itertuples()]
    meaning = "Brant's test. A small p-value says that the term's odds ratio differs between thresholds."
    return _pair(Table(["Term", "chi-square", "df", "p"], rows).html() + _note(meaning), "")


def _picture(description: str, draw: Callable[[Any], object], height: float = 3.7) -> str:
    """An SVG image in matplotlib's default style, whatever the caller has set."""
    from matplotlib import style
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "logitfast"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser sets the text
        figure = Figure((5.4, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<img alt="{html.escape(summary.printable(description))}" src="{source}">'
