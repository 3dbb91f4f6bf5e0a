"""Fits side by side."""

import re
from html.parser import HTMLParser

import logitfast as lf
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt
from scipy import stats


def cell(want, name, per=1):
    value, lower, upper = np.exp(per * np.array([want.params[name], *want.conf_int().loc[name]]))
    return f"{value:.2f} ({lower:.2f}, {upper:.2f})"


def test_crude_and_adjusted_odds_ratios_stand_side_by_side(table):
    table = table.assign(z=table.z.mask(table.index < 20))
    formulas = ["y ~ z", "y ~ g", "y ~ z + C(g)"]
    by_z, by_g, both = (smf.logit(formula, table).fit(disp=0) for formula in formulas)
    *crude, adjusted = (lf.fit(formula, table) for formula in formulas)
    got = lf.table({"Crude": crude, "Adjusted": adjusted}, per={"z": 10}, labels={"g": "Group"})
    events = table.y[20:].sum()
    assert got.to_frame().T.to_dict("list") == {
        "z (per 10)": [cell(by_z, "z", 10), cell(both, "z", 10)],
        "Group: a": ["reference", "reference"],
        "Group: b": [cell(by_g, "g[T.b]"), cell(both, "C(g)[T.b]")],
        "Group: c": [cell(by_g, "g[T.c]"), cell(both, "C(g)[T.c]")],
        "n": ["480 to 500", "480"],
        "Events": [f"{events} to {table.y.sum()}", str(events)],
    }
    assert list(got.to_frame()) == ["Crude", "Adjusted"]
    assert re.search(r"^Group\n  a +reference +reference$", str(got), re.MULTILINE)
    assert str(got).endswith("Odds ratios for y = 1, with 95% Wald limits.")


def test_each_column_has_its_own_reference_and_a_flag_is_one_row(table):
    table = table.assign(flag=table.h == "q")
    fits = [lf.fit("y ~ g + flag", table), lf.fit("y ~ C(g, ref='c') + flag", table.assign(flag=table.flag * 1))]
    got = lf.table(fits).to_frame()
    assert (got == "reference").idxmax().to_dict() == {"(1)": "g: a", "(2)": "g: c"}
    assert got.loc["flag"].nunique() == 1


def test_what_is_no_odds_ratio_is_not_shown_as_one(table):
    fit = lf.fit("y ~ 0 + h + g * x + ns(z, 3) + h:u", table)
    got = lf.table(fit, p_values=True).to_frame()
    times = "\N{MULTIPLICATION SIGN}"
    assert list(got.index[:-2]) == [
        *("g: a", "g: b", "g: c", "x", "ns(z, 3)"),
        *(f"g (b vs a) {times} x", f"g (c vs a) {times} x", "u where h = p", "u where h = q"),
    ]
    assert list(got.loc["ns(z, 3)"]) == ["curve", f"{fit.wald_test('ns(z, 3)').p_value:.3f}"]
    assert "ratio of odds ratios" in got.attrs["notes"][-1]


def test_other_links_show_coefficients(table):
    want = smf.probit("y ~ x", table).fit(disp=0)
    fits = {"Logit": lf.fit("y ~ x", table), "Probit": lf.fit("y ~ x", table, link="probit")}
    got = lf.table(fits, digits=3).to_frame()
    assert got.loc["Intercept", "Probit"].startswith(f"{want.params['Intercept']:.3f} (")
    assert list(got.loc["Link"]) == ["logit", "probit"]
    with pytest.raises(lf.DataError, match="not log odds ratios"):
        lf.table(fits, scale="odds_ratio")


def test_clustered_limits_come_from_t(table):
    want = smf.logit("y ~ x", table).fit(disp=0, cov_type="cluster", cov_kwds={"groups": table.w})
    upper = np.exp(want.params["x"] + stats.t.ppf(0.975, 2) * want.bse["x"])
    got = lf.table(lf.fit("y ~ x", table, cluster="w")).to_frame()["(1)"]
    assert got["x"].endswith(f"{upper:.2f})")
    assert got["Errors"] == "clustered by w"


def test_a_ratio_near_one_gets_the_decimals_that_it_needs(table):
    got = lf.table(lf.fit("y ~ I(1000 * x)", table)).to_frame().iloc[0, 0]
    assert len(set(re.findall(r"[\d.]+", got))) > 1


def test_separated_and_aliased_terms(table):
    table = table.assign(twice=2 * table.x, y=table.y.mask(table.g == "c", 1))
    with pytest.warns((lf.AliasWarning, lf.SeparationWarning)):
        fit = lf.fit("y ~ x + twice + g", table)
    assert list(lf.table(fit).to_frame().loc[["twice", "g: c"], "(1)"]) == ["not estimable", "Inf"]
    lower = np.exp(fit.profile_conf_int(table).lower["g[T.c]"])
    assert lf.table(fit, method="profile", data=table).to_frame().loc["g: c", "(1)"] == f"Inf ({lower:.2f}, Inf)"


def test_grouped_fits_are_columns(table):
    got = lf.table(lf.fit_groups("y ~ x", table, by="h")).to_frame()
    assert got.loc["x"].to_dict() == {
        h: cell(smf.logit("y ~ x", group_rows).fit(disp=0), "x") for h, group_rows in table.groupby("h")
    }


def test_fits_that_share_a_column_cannot_share_a_variable(table):
    fits = {"Each given z": [lf.fit("y ~ x + z", table), lf.fit("y ~ h + z", table)]}
    with pytest.raises(lf.DataError, match=r"an estimate for 'z'.*terms="):
        lf.table(fits)
    assert list(lf.table(fits, terms=["x", "h"]).to_frame().index) == ["x", "h: p", "h: q", "n", "Events"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["u"]}, "no fit has"),
        ({"per": {"u": 2}}, "no fit has"),
        ({"digits": -1}, "digits must"),
        ({"scale": "risk"}, "scale must"),
        ({"scale": "coef", "per": {"x": 2}}, "are for odds ratios"),
        ({"fits": {"A": []}}, "needs a fit"),
        ({"fits": {"A": 3}}, "not int"),
    ],
)
def test_a_table_refuses(table, options, message):
    with pytest.raises(lf.DataError, match=message):
        lf.table(**{"fits": lf.fit("y ~ x", table), **options})


class Cells(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag in ("th", "td", "p"):
            self.texts.append("")

    def handle_data(self, data):
        if self.texts:
            self.texts[-1] += data.strip("\n\N{EM SPACE}")


AWKWARD = ["<b>x</b> &amp;", r"a\|b | c\\", "*it* _it_ `code` ~~s~~", "[l](u) ![i](u)", "$x$ 50% #1 {a}^b", "it's --"]


@pytest.fixture
def awkward(table):
    table = table.assign(g=np.array(AWKWARD)[table.site % len(AWKWARD)])
    return lf.table({AWKWARD[0]: lf.fit("y ~ g", table)}, labels={"g": "two\nlines"})


def test_text_stays_text_in_html_and_markdown(awkward):
    for source in awkward.to_html(), MarkdownIt("js-default", {"html": True}).render(awkward.to_markdown()):
        page = Cells(source)
        assert page.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "p", "span"}
        assert {*AWKWARD, r"two\nlines"} <= set(page.texts)
        assert page.texts[1] == AWKWARD[0]
    assert awkward._repr_html_() == awkward.to_html()


def test_text_stays_text_in_latex(awkward):
    source = awkward.to_latex()
    for line in [
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} \&amp;",
        r"a\textbackslash{}\textbar{}b \textbar{} c\textbackslash{}\textbackslash{}",
        r"\$x\$ 50\% \#1 \{a\}\textasciicircum{}b",
        r"{[}l{]}(u)",
        "it's -{}-",
    ]:
        assert line in source
    rows = [line for line in source.splitlines() if line.endswith(r" \\")]
    assert [len(re.findall(r"(?<!\\)&", row)) for row in rows] == [1] * 10


def test_a_multinomial_fit_has_a_column_for_each_outcome(table):
    want = sm.MNLogit(table.g, sm.add_constant(table[["x"]])).fit(disp=0)
    got = lf.table({"M": lf.fit("g ~ x", table, family="multinomial")}).to_frame()
    assert list(got) == ["M: b vs a", "M: c vs a"]
    assert [text.split()[0] for text in got.loc["x"]] == [f"{ratio:.2f}" for ratio in np.exp(want.params.loc["x"])]
    curved = lf.fit("g ~ ns(z, 2)", table, family="multinomial")
    p_value = curved.wald_test([("c", "ns(z, 2)[1]"), ("c", "ns(z, 2)[2]")]).p_value
    assert lf.table(curved, p_values=True).to_frame().iloc[0, -1] == f"{p_value:.3f}"


def test_thresholds_are_coefficients_but_no_odds_ratios(table):
    fit = lf.fit("w ~ x", table, family="ordinal")
    assert list(lf.table(fit).to_frame().index) == ["x", "n"]
    assert list(lf.table(fit, scale="coef").to_frame().index) == ["x", "Thresholds: 1|2", "Thresholds: 2|3", "n"]


def test_a_conditional_fit_names_its_sets(table):
    fit = lf.fit("y ~ x + h", table, strata="site")
    got = lf.table({"Plain": lf.fit("y ~ x", table), "Matched": fit}).to_frame()
    assert got.loc[["h: p", "Matched on", "Sets"]].to_numpy().tolist() == [["", "reference"], ["", "site"], ["", "25"]]
    assert got.loc["x", "Matched"].startswith(f"{np.exp(fit.params['x']):.2f} (")


def test_absorbed_effects_are_named_and_give_the_ratios_of_dummies(table):
    want = smf.logit("y ~ x + h + C(site) + g", table).fit(disp=0)
    fits = {"Plain": lf.fit("y ~ x + h | site + g", table), "Less": lf.fit("y ~ x | site", table, bias_correction=True)}
    got = lf.table(fits).to_frame()
    assert list(got.Plain[:3]) == [cell(want, "x"), "reference", cell(want, "h[T.q]")]
    assert got.loc[["Absorbed", "Bias correction"]].to_numpy().tolist() == [["site, g", "site"], ["", "analytic"]]
