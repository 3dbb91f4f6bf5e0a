"""What is asked of a multinomial or ordinal fit: tests, effects, scores, and what it prints and draws."""

import io
import json
import shlex

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from logitfast.cli import main
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from outcome_tables import FAMILIES, design, make_outcomes, quiet_fit
from scipy import special, stats
from sklearn import metrics
from statsmodels.tools.numdiff import approx_fprime

FORMULA = "y ~ x + z + g"


@pytest.fixture
def table():
    return make_outcomes(500)


@pytest.fixture(params=FAMILIES)
def fit(request, table):
    return lf.fit(FORMULA, table, family=request.param)


def probabilities(family, params, X):
    """The two models, as a textbook writes them."""
    if family == "multinomial":
        return special.softmax(np.c_[np.zeros(len(X)), X @ params.reshape(-1, X.shape[1]).T], axis=1)
    slopes, thresholds = np.split(params, [X.shape[1] - 1])
    return np.diff(special.expit(np.r_[-np.inf, thresholds, np.inf] - (X[:, 1:] @ slopes)[:, None]))


def delta(fit, function):
    """A function of the coefficients, and its standard errors."""
    params = fit.params.to_numpy()
    gradient = approx_fprime(params, function, centered=True)
    return function(params), np.sqrt(np.diag(gradient @ fit.cov_params().to_numpy() @ gradient.T))


def mean_at(fit, X, **columns):
    return lambda params: probabilities(fit.family, params, X.assign(**columns).to_numpy()).mean(axis=0)


def test_a_term_is_tested_across_outcomes(fit, table):
    keys = [key for key in fit.params.index if "g[" in str(key)]
    values = fit.params[keys].to_numpy()
    chi2 = values @ np.linalg.solve(fit.cov_params().loc[keys, keys], values)
    assert_allclose(fit.wald_tests().loc["g"], [chi2, len(keys), stats.chi2.sf(chi2, len(keys))], rtol=1e-7)
    smaller = lf.fit("y ~ x + z", table, family=fit.family)
    ratio = 2 * (fit.llf - smaller.llf)
    want = [ratio, len(keys), stats.chi2.sf(ratio, len(keys))]
    assert_allclose(fit.lr_tests(table).loc["g"], want, rtol=1e-7)
    assert_allclose(fit.lr_test(smaller), want, rtol=1e-7)
    assert fit.lr_test(lf.fit("y ~ 1", table, family=fit.family))["chi2"] == pytest.approx(fit.llr)


def test_fits_that_are_not_nested_are_refused(fit, table):
    [other] = set(FAMILIES) - {fit.family}
    with pytest.raises(lf.DataError, match="different families"):
        fit.lr_test(lf.fit("y ~ x", table, family=other))
    with pytest.raises(lf.DataError, match="different rows"):
        fit.lr_test(lf.fit("y ~ x", table.assign(y=table.y.to_numpy()[::-1]), family=fit.family))
    with pytest.raises(lf.DataError, match="another baseline or order"):
        fit.lr_test(lf.fit("C(y, levels=[1, 0, 2, 3]) ~ x", table, family=fit.family))
    with pytest.raises(lf.DataError, match="not the rows"):
        fit.lr_tests(table[1:])


def test_odds_ratios_and_contrasts_go_by_outcome(table):
    fit = lf.fit("mode ~ x + g", table, family="multinomial")
    assert_allclose(fit.odds_ratios(per={"x": 2}).odds_ratio[:, "x"], np.exp(2 * fit.params[:, "x"]))
    against_bus = lf.fit("C(mode, ref='bus') ~ x + g", table, family="multinomial")
    contrast = fit.contrast({("car", "x"): 1, ("bus", "x"): -1})
    assert_allclose(contrast[:7], against_bus.coef_table().loc["car", "x"], rtol=1e-6)
    assert list(lf.fit("y ~ x + z", table, family="ordinal").odds_ratios().index) == ["x", "z"]


def test_a_profile_limit_costs_the_critical_likelihood(table):
    fit = lf.fit(FORMULA, table, family="ordinal")
    for limit in fit.profile_conf_int(table, terms="x").loc["x"]:
        held = lf.fit("y ~ z + g", table.assign(known=limit * table.x), family="ordinal", offset="known")
        assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-5)
    limits = lf.fit(FORMULA, table, family="multinomial").profile_conf_int(table, terms="x")
    assert list(limits.index) == [(1, "x"), (2, "x"), (3, "x")]


def test_marginal_effects_are_those_of_each_outcomes_probability(fit, table):
    X = design(table)
    effects = fit.marginal_effects(table)[["effect", "std_err"]]
    assert effects.index.names == ["outcome", "term"]
    step = 1e-3
    above = mean_at(fit, X, x=X.x + step)
    below = mean_at(fit, X, x=X.x - step)
    slope = delta(fit, lambda params: (above(params) - below(params)) / (2 * step))
    assert_allclose(effects.xs("x", level="term").T, slope, rtol=1e-4)
    change = delta(fit, lambda params: mean_at(fit, X, b=1, c=0)(params) - mean_at(fit, X, b=0, c=0)(params))
    assert_allclose(effects.xs("g[T.b]", level="term").T, change, rtol=1e-6)


def test_adjusted_risks_and_their_ratios_go_by_outcome_and_subgroup(fit, table):
    X = design(table)[table.h == "q"]
    adjusted = fit.adjusted(table, at={"x": [0, 1]}, by="h")
    assert adjusted.index.names == ["outcome", "h", "x"]
    subgroup = adjusted.xs(("q", 1), level=["h", "x"])
    assert_allclose(subgroup[["probability", "std_err"]].T, delta(fit, mean_at(fit, X, x=1)), rtol=1e-6)
    ratios = fit.compare(table, "x", [0, 1], scale="ratio", by="h").xs("q", level="h")
    want = delta(fit, lambda params: mean_at(fit, X, x=1)(params) / mean_at(fit, X, x=0)(params))
    assert_allclose(ratios[["estimate", "std_err"]].T, want, rtol=1e-6)
    assert list(fit.adjusted(table).index) == fit.levels
    with pytest.raises(lf.DataError, match="several outcomes"):
        fit.compare(table, "g", scale="odds_ratio")


def test_intervals_are_set_on_each_outcomes_logit(fit, table):
    X = design(table)[:1].to_numpy()
    logits, errors = delta(fit, lambda params: special.logit(probabilities(fit.family, params, X)[0]))
    got = fit.predict_interval(table).iloc[0]
    assert_allclose(got["upper"], special.expit(logits + stats.norm.isf(0.025) * errors), rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_agree_with_scikit_learn(family, table):
    fit = lf.fit(FORMULA, table, family=family, freq_weights="w")
    other = make_outcomes(300, seed=1)
    other.loc[:9, "g"] = "new"
    known = other[10:]
    predicted = fit.predict(known)
    want = {
        "n": known.w.sum(),
        "log_loss": metrics.log_loss(known.y, predicted, sample_weight=known.w),
        "brier": metrics.brier_score_loss(known.y, predicted, sample_weight=known.w),
        "accuracy": metrics.accuracy_score(known.y, predicted.argmax(axis=1), sample_weight=known.w),
    }
    assert fit.evaluate(other, unseen="drop").to_dict() == pytest.approx(want)
    confusion = fit.classification(other, unseen="drop")
    assert_array_equal(confusion.table, metrics.confusion_matrix(known.y, predicted.argmax(1), sample_weight=known.w))
    assert (confusion.n_rows, confusion.n_unseen) == (290, 10)
    assert confusion.baseline_accuracy == known.groupby("y").w.sum().max() / known.w.sum()
    with pytest.raises(lf.DataError, match="holds 7, but the fit knows only 0, 1, 2, 3"):
        fit.evaluate(known.assign(y=known.y.replace(3, 7)))


def brant(X, y, columns):
    """From a binary logit at each threshold, and the covariance between their estimates (Brant, 1990)."""
    fits = [sm.Logit(y > cut, X).fit(disp=0, tol=1e-12) for cut in range(y.max())]

    def between(a, b):
        weights = fits[max(a, b)].predict() - fits[a].predict() * fits[b].predict()
        return (fits[a].cov_params() @ (X.T * weights) @ X @ fits[b].cov_params())[np.ix_(columns, columns)]

    cuts = range(len(fits))
    covariance = np.block([[between(a, b) for b in cuts] for a in cuts])
    contrasts = np.kron(np.diff(np.eye(len(fits)), axis=0), np.eye(len(columns)))
    gaps = contrasts @ np.concatenate([fit.params[columns] for fit in fits])
    chi2 = gaps @ np.linalg.solve(contrasts @ covariance @ contrasts.T, gaps)
    return [chi2, len(gaps), stats.chi2.sf(chi2, len(gaps))]


@pytest.mark.parametrize("levels", [3, 5])
def test_brants_test_equals_the_calculation_from_binary_fits(levels):
    table = make_outcomes(400, levels, levels)
    repeated = table.loc[table.index.repeat(table.w)]
    sets = {"x": [1], "z": [2], "g": [3, 4], "Overall": [1, 2, 3, 4]}
    got = lf.fit(FORMULA, table, family="ordinal", freq_weights="w").proportional_odds_test(table)
    assert list(got.index) == list(sets)
    assert_allclose(
        got, [brant(design(repeated).to_numpy(), repeated.y.to_numpy(), positions) for positions in sets.values()], 1e-6
    )


def test_brants_test_says_when_it_does_not_apply(table):
    refused = {"logit link": {"link": "probit"}, "cluster=": {"cluster": "site"}, "one threshold": {"where": "y < 2"}}
    for message, options in refused.items():
        with pytest.raises(lf.DataError, match=message):
            lf.fit(FORMULA, table, family="ordinal", **options).proportional_odds_test(table)
    with pytest.raises(lf.DataError, match="not the rows"):
        lf.fit(FORMULA, table, family="ordinal").proportional_odds_test(table[1:])
    table = table[(table.g != "c") | (table.y < 3)]
    tests = lf.fit(FORMULA, table, family="ordinal").proportional_odds_test(table)
    assert np.isnan(tests.chi2["Overall"])
    assert "separated" in repr(tests)


def test_a_result_offers_only_what_is_valid(fit):
    assert not [name for name in ("event", "auc", "roc", "hosmer_lemeshow", "influence") if hasattr(fit, name)]
    assert hasattr(fit, "proportional_odds_test") == (fit.family == "ordinal")
    with pytest.raises(lf.DataError, match="two outcomes"):
        lf.plot.roc(fit, {})


def test_the_summary_has_a_table_for_each_outcome(table):
    table = table[(table["mode"] != "car") | (table.g != "c")]
    lines = quiet_fit("mode ~ x + g", table, family="multinomial").summary().splitlines()
    assert lines[0] == "Multinomial logistic regression: mode ~ x + g"
    assert [line.split("  ")[0] for line in lines if " vs " in line] == ["bus vs bike", "car vs bike", "walk vs bike"]
    assert "'car' never occurs where g = c" in " ".join(lines)
    ordinal = lf.fit("y ~ x", table, family="ordinal").summary()
    assert "0 < 1 < 2 < 3" in ordinal
    assert ordinal.count("1|2") == 1  # a threshold has no odds ratio


def test_the_plot_has_a_curve_for_each_outcome(fit, table):
    ax = lf.plot.curve(fit, table, "x", Figure().add_subplot(), at={"z": 1, "g": "a"})
    fitted = [line for line in ax.lines if line.get_linestyle() == "-"]
    grid = pd.DataFrame({"x": fitted[0].get_xdata(), "z": 1, "g": "a"})
    assert_allclose([line.get_ydata() for line in fitted], fit.predict(grid).T, rtol=1e-7)
    by_level = lf.plot.curve(fit, table, "g", Figure().add_subplot())
    rings = [line.get_ydata() for line in by_level.lines if line.get_markerfacecolor() == "none"]
    assert_allclose(rings, pd.crosstab(table.y, table.g, normalize="columns"))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_report_keeps_labels_as_text(family, table, tmp_path):
    labels = ["<b>low", "$x^$", "_mid", "top"]
    table["y"] = pd.Categorical.from_codes(table.y, labels, ordered=True)
    lf.fit("y ~ x + h", table, family=family).report(table, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 3
    assert "<b>low" not in page
    assert "&lt;b&gt;low" in page
    assert ("Brant" in page) == (family == "ordinal")


def test_the_command_line_fits_shows_and_predicts(fit, table, tmp_path, monkeypatch, capsys):
    def run(line):
        assert main(shlex.split(line)) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    fitting = f"fit '{FORMULA}' data.csv --family {fit.family}"
    assert run(f"{fitting} --save model.json") == run("show model.json") == fit.summary() + "\n"
    labels = ["outcome", "term"] if fit.family == "multinomial" else "term"
    listed = pd.read_csv(io.StringIO(run("show model.json --format csv")), index_col=labels)
    assert list(listed.index) == list(fit.params.index)
    assert_allclose(listed.odds_ratio.dropna(), fit.odds_ratios().odds_ratio)
    document = json.loads(run("show model.json --format json"))
    assert (document["family"], document["levels"]) == (fit.family, [0, 1, 2, 3])
    assert_allclose([row["coef"] for row in document["coefficients"]], fit.params)
    scored = pd.read_csv(io.StringIO(run("predict model.json data.csv --keep site")))
    assert list(scored) == ["site", "probability_0", "probability_1", "probability_2", "probability_3"]
    assert_allclose(scored.iloc[:, 1:], fit.predict(table))
    table.assign(x=table.x.mask(table.index == 0)).to_csv("gap.csv", index=False)
    assert run("predict model.json gap.csv").splitlines()[1] == ",,,"
    groups = pd.read_csv(io.StringIO(run(f"{fitting} --by h --format csv")))
    assert_allclose(groups.coef, lf.fit_groups(FORMULA, table, by="h", family=fit.family).params)
    assert "h = q" in run(f"{fitting} --by h")
