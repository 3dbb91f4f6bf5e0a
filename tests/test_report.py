"""The HTML report."""

import base64
import re
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import logitfast as lf
import matplotlib
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.rows, self.images, self.in_cell = set(), [], [], False
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.in_cell = True
            self.rows[-1].append("")
        elif tag == "img":
            svg = base64.b64decode(dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.images.append("".join(ElementTree.fromstring(svg).itertext()))

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


@pytest.fixture
def report(tmp_path):
    def report(fit, data):
        fit.report(data, tmp_path / "report.html")
        return Page(tmp_path / "report.html")

    return report


def test_the_baseline_and_the_fit_stand_side_by_side(report, table):
    null, full = (smf.logit(formula, table).fit(disp=0) for formula in ("y ~ 1", "y ~ x"))
    page = report(lf.fit("y ~ x", table), table)
    (a, b), (c, d) = full.pred_table()
    for row in [
        ["Log-likelihood", f"{null.llf:.3f}", f"{full.llf:.3f}"],
        ["BIC", f"{null.bic:.2f}", f"{full.bic:.2f}"],
        ["McFadden", f"{full.prsquared:.4f}"],
        ["Overall", "", "", f"{max(table.y.mean(), 1 - table.y.mean()):.1%}"],
        ["0", f"{a:.0f}", f"{b:.0f}", f"{a / (a + b):.1%}"],
        ["1", f"{c:.0f}", f"{d:.0f}", f"{d / (c + d):.1%}"],
    ]:
        assert row in page.rows
    assert f"chi-square {full.llr:.3f} on 1 df" in page.source
    assert len(page.images) == 4
    assert not re.search(r"https?:|href|<script|url\(", page.source)


@pytest.mark.parametrize(
    ("formula", "options", "words", "images"),
    [
        ("y ~ x", {"link": "probit", "offset": "log(u)"}, "and the offset", 3),
        ("y ~ 0 + x", {"firth": True}, "penalised likelihood ratio", 4),
        ("y ~ g", {"cluster": "site", "sampling_weights": "u"}, "Wald chi-square", 4),
        ("y ~ 1", {"trials": "w"}, "predicted success", 2),
    ],
)
def test_every_kind_of_fit_has_a_report(report, table, formula, options, words, images):
    page = report(lf.fit(formula, table, **options), table)
    assert words in page.source
    assert len(page.images) == images
    assert not any("nan" in row for row in page.rows)


def test_a_separated_fit_from_arrays_says_so(report, table):
    X = table[["x"]].assign(rare=(table.y == 1) & (table.z > 65)).astype(float)
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit_arrays(X, table.y)
    page = report(fit, (X, table.y))
    assert "some rows are separated" in page.source
    assert "separated: infinite" in page.images[0]


def test_a_spilled_stream_gives_the_same_page_whatever_the_callers_style(report, table):
    fit = lf.fit("y ~ z", table, memory_limit="4KB")
    want = report(fit, table)
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path", "backend": "pdf"}):
        before = matplotlib.rcParams.copy()
        got = report(fit, pa.table(table).to_reader(max_chunksize=50))
        assert matplotlib.rcParams == before
    assert (got.rows, got.images) == (want.rows, want.images)


def test_names_from_the_data_are_text_and_never_markup(report, table):
    name = '</title><i a="$x$">&日本'
    table = table.assign(**{name: table.h.replace("q", name)}, y=table.y.map({0: "<u>", 1: "<s>"}))
    page = report(lf.fit(f"y ~ `{name}`", table, event="<s>"), table)
    assert not page.tags & {"i", "u", "s"}
    assert ["Baselines", f"{name} = {name}"] in page.rows
    assert name in page.images[1]


def test_a_report_replaces_neither_its_data_nor_that_of_the_fit(table, tmp_path):
    path = tmp_path / "data.parquet"
    table.to_parquet(path)
    before = path.read_bytes()
    for fitted, data in (path, table), (table, tmp_path):
        with pytest.raises(lf.DataError, match="is an input"):
            lf.fit("y ~ 1", fitted).report(data, path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_terms_have_tests_and_inflation_factors(report, table):
    want = smf.logit("y ~ x + g", table).fit(disp=0).wald_test_terms(scalar=True).table.loc["g"]
    fit = lf.fit("y ~ x + g", table)
    page = report(fit, table)
    assert ["g", f"{want.statistic:.3f}", "2", f"{want.pvalue:.4f}", f"{fit.vif()['g']:.2f}"] in page.rows
    assert f"Hosmer-Lemeshow test:</b> chi-square {fit.hosmer_lemeshow(table).chi2:.3f} on 8 df" in page.source


def test_a_separated_term_has_a_likelihood_ratio_test(report, table):
    table = table.assign(y=table.y.mask(table.g == "c", 1))
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ g", table)
    assert ["g", f"{fit.llr:.3f}", "2"] in [row[:3] for row in report(fit, table).rows]


def test_a_term_with_too_many_coefficients_for_the_clusters_has_no_test(report, table):
    assert ["g", "", "2", ""] in report(lf.fit("y ~ g", table, cluster="h"), table).rows


def test_a_long_table_is_folded_and_loses_no_row(report, table):
    table = table.assign(site=table.index % 40)
    with warnings.catch_warnings(action="ignore"):
        fit = lf.fit("y ~ C(site) + x", table)
    page = report(fit, table)
    assert page.source.index(">x</th>") < page.source.index("<summary>More rows (33)</summary>")
    assert set(fit.params.index) <= {row[0] for row in page.rows}
    assert "<details>" in fit._repr_html_()


def test_without_a_path_the_report_shows_inline_and_styles_only_itself(report, table, tmp_path):
    fit = lf.fit("y ~ 1", table)
    inline = fit.report(table)
    style, body = re.fullmatch(r"<style>(.*)</style>(.*)", inline._repr_html_(), re.DOTALL).groups()
    selectors = ",".join(re.findall(r"([^{}]+)\{[^{}]*\}", style)).split(",")
    assert all(selector.strip().startswith("div.logitfast-report") for selector in selectors)
    inline.save(tmp_path / "saved.html")
    assert body in Page(tmp_path / "saved.html").source == report(fit, table).source


def test_levels_without_a_baseline_have_no_odds_ratio(table):
    assert str(lf.fit("y ~ 0 + g + x", table)).count("g[b]") == 1


def test_grouped_fits_show_their_status_in_a_notebook(table):
    shown = lf.fit_groups("y ~ x", table.assign(h=table.h.replace("q", "<q>")), by="h")._repr_html_()
    assert "2 of 2 groups fitted" in shown
    assert "&lt;q&gt;" in shown
