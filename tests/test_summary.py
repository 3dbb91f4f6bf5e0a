"""The summary, as text and in a notebook."""

import math

import logitfast as lf
import pytest
import statsmodels.formula.api as smf
from logitfast.render.figures import figure, fixed


def line(fit, start):
    return next(text for text in str(fit).splitlines() if text.startswith(start)).removeprefix(start).strip()


def test_a_row_has_the_figures_of_statsmodels(table):
    want = smf.logit("y ~ x + h", table).fit(disp=0)
    term, summary = "h[T.q]", lf.fit("y ~ x + h", table).summary(alpha=0.1)
    coef, error, z, _, p, lower, upper = map(float, line(summary, term).split())
    figures = [want.params[term], want.bse[term], *want.conf_int(0.1).loc[term]]
    assert [coef, error, lower, upper] == [float(f"{x:.4g}") for x in figures]
    assert (z, p) == (round(want.tvalues[term], 2), pytest.approx(want.pvalues[term], abs=5e-5))
    assert "lower 90%" in summary


def test_it_says_what_was_modelled_on_which_rows(table):
    table = table.assign(x=table.x.mask(table.index < 3), y=table.y.map({0: "control", 1: "case"}))
    fit = lf.fit("y ~ x + C(g, ref='b')", table, event="case", cluster="site")
    assert line(fit, "Event:").startswith(f"y = case ({(table.y[3:] == 'case').sum()} of 497")
    assert line(fit, "Rows dropped:") == "3 with missing values (x 3)"
    assert line(fit, "Baselines:").endswith("= b")
    assert line(fit, "Covariance:") == "cluster-robust, 25 clusters of site"
    assert line(fit, "Omnibus test:").startswith("Wald")


def test_the_residual_deviance_is_tested_only_for_grouped_counts(table):
    counts = table.groupby(["g", "h"]).y.agg(["sum", "size"]).reset_index()
    assert len(line(lf.fit("y ~ g", table), "Residual").split()) == 2
    assert len(line(lf.fit("sum ~ g", counts, trials="size"), "Residual").split()) == 3


def test_a_probit_has_no_odds_ratios(table):
    assert "odds" not in str(lf.fit("y ~ x", table, link="probit"))


def test_aliased_and_infinite_terms_keep_their_rows(table):
    with pytest.warns((lf.AliasWarning, lf.SeparationWarning)):
        fit = lf.fit("y ~ x + twice + g", table.assign(y=table.y.mask(table.g == "c", 0), twice=2 * table.x))
    assert (line(fit, "twice"), line(fit, "g[T.c]")) == ("aliased", "-inf")


def test_labels_cannot_act_on_a_terminal_or_a_notebook(table):
    fit = lf.fit("y ~ h", table.assign(h=table.h.replace("q", "q\x1b[2J<i>")))
    assert r"h[T.q\x1b[2J<i>]" in str(fit)
    assert r"h[T.q\x1b[2J&lt;i&gt;]" in fit._repr_html_()


@pytest.mark.parametrize(
    ("x", "text"),
    [(0.99996, "1.000"), (-0.012345678, "-0.01235"), (123456.7, "123,457"), (1.5e-9, "1.500e-09"), (math.nan, "")],
)
def test_figures_have_four_digits(x, text):
    assert figure(x) == text


def test_rounding_leaves_no_negative_zero():
    assert fixed(-1e-12) == "0.00"


def test_wide_characters_keep_the_columns_in_line(table):
    wide, narrow = (str(lf.fit("y ~ h", table.assign(h=table.h.replace("q", name)))) for name in ("日本語", "qqqqqq"))
    assert wide.replace("日本語", "qqqqqq") == narrow
