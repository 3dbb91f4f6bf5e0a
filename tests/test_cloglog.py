"""The complementary log-log link, which has no symmetry, through every method."""

import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import assert_equal_fits, make_table
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

FORMULA = "y ~ x + z + g"
FAMILY = sm.families.Binomial(sm.families.links.CLogLog())


def reference(formula, table, **options):
    return smf.glm(formula, table, family=FAMILY, **options).fit(tol=1e-14, maxiter=300)


@pytest.fixture(scope="module")
def fitted():
    table = make_table(600, seed=3)
    return table, lf.fit(FORMULA, table, link="cloglog"), reference(FORMULA, table)


def test_estimates_and_statistics(fitted):
    _, fit, peer = fitted
    names = fit.params.index
    assert_allclose(fit.params, peer.params[names], rtol=1e-6)
    assert_allclose(fit.cov_params(), peer.cov_params().loc[names, names], rtol=1e-5)
    assert_allclose([fit.llf, fit.llnull, fit.aic], [peer.llf, peer.llnull, peer.aic], rtol=1e-10)


def test_the_null_model_without_a_constant_has_a_probability_of_one_less_one_over_e(table):
    fit = lf.fit("y ~ 0 + x", table, link="cloglog")
    events = table.y.sum()
    assert fit.llnull == pytest.approx(events * np.log(1 - 1 / np.e) - (len(table) - events))


def test_offsets_and_weights(table):
    fit = lf.fit(FORMULA, table, link="cloglog", offset="log(u)", freq_weights="w")
    peer = reference(FORMULA, table, offset=np.log(table.u), freq_weights=table.w)
    assert_allclose(fit.params, peer.params[fit.params.index], rtol=1e-6)
    assert fit.llnull == pytest.approx(reference("y ~ 1", table, offset=np.log(table.u), freq_weights=table.w).llf)


def test_the_sandwich_has_the_expected_information_as_its_bread(fitted):
    table, fit, peer = fitted
    scores = pd.DataFrame(peer.model.score_obs(peer.params), columns=peer.params.index)[fit.params.index].to_numpy()
    bread = fit.cov_params().to_numpy()
    robust = lf.fit(FORMULA, table, link="cloglog", cov_type="HC0")
    assert_allclose(robust.cov_params(), bread @ scores.T @ scores @ bread, rtol=1e-5)


def test_predictions_and_their_limits(fitted):
    table, fit, peer = fitted
    want = peer.get_prediction(table).summary_frame()
    assert_allclose(fit.predict_interval(table), want[["mean", "mean_ci_lower", "mean_ci_upper"]], rtol=1e-6)
    assert_allclose(fit.predict(table, "odds"), want["mean"] / (1 - want["mean"]), rtol=1e-6)
    assert_allclose(fit.predict(table, "logit"), lf.logit(want["mean"]), atol=1e-6)
    assert_allclose(lf.Model.from_params(fit.params, link="cloglog").predict(table), want["mean"], rtol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(table), fit.predict(table), rtol=0)


def test_residuals(fitted):
    table, fit, peer = fitted
    found = fit.influence(table)
    assert_allclose(found.pearson, peer.resid_pearson, rtol=1e-5)
    assert_allclose(found.deviance, peer.resid_deviance, rtol=1e-5)
    assert_allclose(found.leverage, peer.get_hat_matrix_diag(observed=False), rtol=1e-5)


def test_classification_and_ranks(fitted):
    table, fit, peer = fitted
    probability = peer.fittedvalues
    want = pd.crosstab(table.y, probability >= 0.4).to_numpy()
    assert (fit.classification(table, 0.4).table.to_numpy() == want).all()
    assert fit.auc(table) == pytest.approx(roc_auc_score(table.y, probability))
    assert_allclose(fit.roc(table).threshold[1:], np.sort(probability)[::-1], rtol=1e-6)
    assert fit.calibration(table).expected.sum() == pytest.approx(probability.sum())


def test_marginal_effects(fitted):
    table, fit, peer = fitted
    effects = fit.marginal_effects(table)
    slope = peer.get_margeff().summary_frame().loc["x"]
    assert_allclose(effects.loc["x", ["effect", "std_err"]], slope.iloc[:2], rtol=1e-5)
    change = peer.predict(table.assign(g="b")) - peer.predict(table.assign(g="a"))
    assert effects.effect["g[T.b]"] == pytest.approx(change.mean())


def test_likelihood_ratios_and_profile_limits(fitted):
    table, fit, peer = fitted
    assert fit.lr_tests(table).chi2["g"] == pytest.approx(2 * (peer.llf - reference("y ~ x + z", table).llf))
    for limit in fit.profile_conf_int(table, terms="x").loc["x"]:
        held = reference("y ~ z + g", table, offset=limit * table.x)
        assert 2 * (peer.llf - held.llf) == pytest.approx(3.841458820694124, rel=1e-5)


def test_it_has_no_odds_ratios(fitted):
    _, fit, _ = fitted
    assert str(fit).startswith("Complementary log-log regression")
    assert "odds ratio" not in str(fit)
    with pytest.raises(lf.DataError, match="cloglog"):
        fit.odds_ratios()


@pytest.mark.parametrize("outcome", [0, 1])
@pytest.mark.parametrize("rows", [300, 120_000])
def test_separation_is_found_on_either_side(rows, outcome):
    table = make_table(rows)
    table["dose"] = np.where((table.y == outcome) & (table.index % 3 == 0), table.u, 0.0)
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + dose", table, link="cloglog")
    assert fit.params["dose"] == (np.inf if outcome else -np.inf)
    rest = lf.fit("y ~ x", table[table.dose == 0], link="cloglog")
    assert_allclose((fit.params[rest.params.index] - rest.params) / rest.bse, 0, atol=2e-6)
    with pytest.raises(lf.SeparationError):
        lf.fit("I(x > 0) ~ x + z", table, link="cloglog")


def test_each_group_has_its_own_fit(table):
    fits = lf.fit_groups("y ~ x", table, by="h", link="cloglog")
    assert_equal_fits(fits["p"], lf.fit("y ~ x", table[table.h == "p"], link="cloglog"))


@pytest.mark.parametrize("seed", range(6))
def test_profile_limits_beside_a_far_row(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": np.r_[999, rng.normal(size=59)], "y": np.r_[0, rng.random(59) < 0.3]})
    fit = lf.fit("y ~ x", table, link="cloglog")
    for limit in fit.profile_conf_int(table).loc["x"]:
        held = lf.fit("y ~ 1", table.assign(shift=limit * table.x), link="cloglog", offset="shift")
        assert 2 * (fit.llf - held.llf) == pytest.approx(3.841459, rel=1e-4)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::logitfast.SeparationWarning")
def test_profile_limits_against_a_baseline_whose_weights_vanish(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=90), "g": np.repeat(list("abc"), 30), "shift": rng.normal(4, 0.5, 90)})
    table["y"] = (table.g == "a") | (rng.random(90) < 0.5)
    fit = lf.fit("y ~ x + g", table, link="cloglog", offset="shift")
    limits = fit.profile_conf_int(table).to_numpy()[list(fit.params.index).index("g[T.b]")]

    assert limits[0] == -np.inf
    table["shift"] += limits[1] * (table.g == "b")
    held = lf.fit("y ~ x + I(g == 'c')", table, link="cloglog", offset="shift")
    assert 2 * (fit.llf - held.llf) == pytest.approx(3.841459, rel=1e-4)
