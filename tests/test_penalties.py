"""Penalised fits are at their optimum, offer only what is valid, and refuse what has no meaning."""

import pickle

import duckdb
import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import make_table
from optimality import LINKS, assert_optimal, dummies
from sklearn import metrics

FORMULA = "y ~ x + z + g + h"
LASSO = {"penalty": 0.02, "l1_ratio": 1}


def random_problem(seed):
    """A table, its design with a column for every level, and options drawn from all that a penalty goes with."""
    rng = np.random.default_rng(seed)
    table = make_table(int(rng.choice([25, 120, 900])), seed)
    table["near"] = table.x + 0.05 * rng.normal(size=len(table))
    table["site"] = (rng.zipf(1.5, len(table)) % 40).astype(str)
    table["shift"] = 0.4 * rng.normal(size=len(table))
    table["n"] = rng.integers(1, 4, len(table))
    options = {
        "penalty": float(10 ** rng.uniform(-3.5, -1)),
        "l1_ratio": float(rng.choice([0, 0.3, 0.9, 1])),
        "standardize": bool(rng.integers(2)),
        "link": list(LINKS)[seed % len(LINKS)],
        "unpenalized": [[], ["x"], ["z"]][rng.integers(3)],
    }
    for role, column in ("freq_weights", "w"), ("sampling_weights", "u"), ("offset", "shift"), ("trials", "n"):
        if rng.random() < 0.4:
            options[role] = column
    if "trials" in options:
        table["y"] = rng.binomial(table.n, 0.25 + 0.5 * table.y)
    levels = dummies(table, "g")
    design = pd.concat(
        [table[["x", "z", "near"]], levels, dummies(table, "site"), levels.mul(table.u, axis=0).add_suffix(":u")],
        axis=1,
    )
    return table, design, options


@pytest.mark.parametrize("seed", range(60))
def test_the_kkt_conditions_hold(seed):
    table, design, options = random_problem(seed)
    has_intercept = seed % 7 > 0
    fit = lf.fit(f"y ~ {int(has_intercept)} + x + z + near + g + C(site) + g:u", table, **options)
    params = fit.params.rename(lambda name: name.replace("C(site)", "site"))
    assert list(params.index) == ["Intercept"] * has_intercept + list(design)
    assert_optimal(params, design, table, options)


def test_a_free_factor_has_a_baseline_and_an_unseen_level_there_is_an_error(table):
    fit = lf.fit(FORMULA, table, penalty=10, l1_ratio=1, unpenalized=["g"])
    assert list(fit.params.index) == ["Intercept", "x", "z", "g[T.b]", "g[T.c]", "h[p]", "h[q]"]
    plain = lf.fit("y ~ g", table).params
    np.testing.assert_allclose(fit.params[plain.index], plain, rtol=1e-8)
    with pytest.raises(lf.DataError, match="never saw"):
        fit.predict(table.assign(g="new"))


def test_unpenalized_takes_a_term_however_it_is_spaced_or_ordered(table):
    fits = [
        lf.fit("y ~ x * z + I(u - 1)", table, **LASSO, unpenalized=names)
        for names in (["x:z", "I(u - 1)"], ("z : x", "I(u-1)"))
    ]
    pd.testing.assert_series_equal(fits[0].params, fits[1].params)


def test_no_penalty_predicts_as_the_plain_fit(table):
    fit = lf.fit(FORMULA, table, penalty=0, freq_weights="w")
    plain = lf.fit(FORMULA, table, freq_weights="w")
    np.testing.assert_allclose(fit.predict(table), plain.predict(table), rtol=1e-7)
    assert (fit.llf, fit.deviance, fit.nobs) == pytest.approx((plain.llf, plain.deviance, plain.nobs), rel=1e-10)


def test_collinear_constant_and_separating_columns_simply_fit(table):
    table = table.assign(twice=2 * table.x, one="only", tell=table.y)
    fit = lf.fit("y ~ x + twice + one + tell", table, penalty=0.01)
    assert fit.params["one[only]"] == 0
    assert fit.params["x"] == pytest.approx(2 * fit.params["twice"], rel=1e-7)
    assert 0 < fit.params["tell"] < np.inf


def test_an_unseen_level_adds_nothing_and_a_missing_one_is_not_scored(table):
    fit = lf.fit("y ~ x + g + g:z", table, penalty=0.01)
    new = pd.DataFrame({"x": [1.0, 1.0], "z": [40.0, 40.0], "g": ["new", None]})
    np.testing.assert_allclose(fit.predict(new, kind="logit"), [fit.params.Intercept + fit.params.x, np.nan])
    np.testing.assert_array_equal(fit.predict(new, unseen="baseline"), fit.predict(new))
    scores = duckdb.sql(f"SELECT {fit.to_sql()} AS p FROM new").df().p
    np.testing.assert_allclose(scores, fit.predict(new))


@pytest.mark.parametrize("link", LINKS)
def test_sql_gives_the_predictions(table, link):
    rows = table
    fit = lf.fit("y ~ x + poly(z, 2) + g + h", rows, **LASSO, link=link, unpenalized="h", offset="log(u)")
    np.testing.assert_allclose(
        duckdb.sql(f"SELECT {fit.to_sql()} AS p FROM rows").df().p, fit.predict(table), rtol=1e-6
    )


def test_it_is_judged_like_any_model(table):
    fit = lf.fit(FORMULA, table, **LASSO)
    new = make_table(400, seed=1)
    new.loc[:20, "g"] = "new"
    predicted = fit.predict(new)
    scores = fit.evaluate(new)
    assert scores.log_loss == pytest.approx(metrics.log_loss(new.y, predicted))
    assert fit.auc(new) == pytest.approx(metrics.roc_auc_score(new.y, predicted))
    assert fit.classification(new).accuracy == pytest.approx(metrics.accuracy_score(new.y, predicted >= 0.5))
    assert fit.calibration(new).expected.sum() == pytest.approx(predicted.sum())
    assert fit.hosmer_lemeshow(new).df == 10
    with pytest.raises(lf.DataError, match="penalised"):
        fit.hosmer_lemeshow(table)


def test_it_knows_its_own_rows(table):
    fit = lf.fit(FORMULA, table, **LASSO, where="w < 3", sampling_weights="u")
    assert fit.evaluate(table).attrs["n_rows"] == (table.w < 3).sum()
    with pytest.raises(lf.DataError, match="where="):
        fit.evaluate(table.assign(x=table.x + 1))


def test_averages_have_estimates_and_no_errors(table):
    table["flag"] = (table.u > 1).astype(int)
    fit = lf.fit("y ~ x + flag + g", table, penalty=0.01)

    def risk(**values):
        return fit.predict(table.assign(**values)).mean()

    adjusted = fit.adjusted(table, at={"g": ["a", "b"]})
    assert list(adjusted) == ["probability"]
    np.testing.assert_allclose(adjusted.probability, [risk(g="a"), risk(g="b")])
    compared = fit.compare(table, "g", scale="ratio")
    assert list(compared) == ["estimate"]
    np.testing.assert_allclose(compared.estimate, [risk(g="b") / risk(g="a"), risk(g="c") / risk(g="a")])
    effects = fit.marginal_effects(table)
    predicted = fit.predict(table)
    assert list(effects) == ["effect"]
    assert effects.effect["x"] == pytest.approx(fit.params.x * np.mean(predicted * (1 - predicted)))
    assert effects.effect["flag"] == pytest.approx(risk(flag=1) - risk(flag=0))
    assert effects.effect["g[T.c]"] == pytest.approx(risk(g="c") - risk(g="a"))


@pytest.mark.parametrize(
    "name", ["bse", "pvalues", "conf_int", "cov_params", "odds_ratios", "wald_tests", "aic", "report"]
)
def test_asking_for_inference_says_why_there_is_none(table, name):
    fit = lf.fit(FORMULA, table, **LASSO)
    assert not hasattr(fit, name)
    with pytest.raises(lf.DataError, match=f"no {name}: the penalty biases"):
        getattr(fit, name)


def test_the_summary_lists_what_was_selected(table):
    fit = lf.fit("y ~ x + z + u + h", table, penalty=0.05, l1_ratio=1)
    assert list(fit.selected.items()) == [(name, x) for name, x in fit.params[1:].items() if x]
    left_out = [name for name in ("x", "z", "u") if fit.params[name] == 0]
    assert left_out
    text = str(fit)
    assert f"{len(fit.selected)} of 5 coefficients" in text
    assert f"Left out:         {', '.join(left_out)}" in text
    assert "0.05 (lasso, on standardised columns)" in text
    assert "<b>x" not in lf.fit("y ~ g", table.assign(g="<b>x" + table.g), penalty=0.1)._repr_html_()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty": -1}, "not negative"),
        ({"penalty": np.nan}, "finite"),
        ({"penalty": "l1"}, "l1_ratio chooses"),
        ({"penalty": 1, "l1_ratio": 1.5}, "between 0 .ridge. and 1"),
        ({"penalty": 1, "unpenalized": ["age"]}, "'age', which is not a term"),
        ({"penalty": 1, "unpenalized": [1]}, "names of terms"),
        ({"penalty": 1, "firth": True}, "penalty of its own"),
        ({"penalty": 1, "cov_type": "HC1"}, "no valid standard errors"),
        ({"penalty": 1, "cluster": "site"}, "no valid standard errors"),
        ({"penalty": 1, "where": "y == 1"}, "only one outcome"),
        ({"l1_ratio": 1}, "needs one"),
        ({"standardize": False}, "needs one"),
        ({"unpenalized": "x"}, "needs one"),
    ],
)
def test_refusals_give_their_reason(table, options, words):
    with pytest.raises(lf.DataError, match=words):
        lf.fit(FORMULA, table, **options)


def test_saved_and_pickled_fits_are_the_same(table, tmp_path):
    table.loc[:4, "x"] = np.nan
    fit = lf.fit("y ~ scale(x) + z + g * h", table, **LASSO, unpenalized=["h"], link="probit", freq_weights="w")
    fit.save(tmp_path / "fit.json")
    for again in lf.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert type(again) is lf.PenalisedFit
        assert str(again) == str(fit)
        pd.testing.assert_series_equal(again.params, fit.params, check_exact=True)
        np.testing.assert_array_equal(again.predict(table), fit.predict(table))
        pd.testing.assert_series_equal(again.evaluate(table), fit.evaluate(table))


def test_each_group_has_the_fit_of_its_own_rows(tmp_path):
    table = make_table(900).assign(key=lambda rows: rows.site % 4)
    table.loc[table.key == 2, "y"] = 1
    table.loc[table.key == 3, "x"] = np.nan
    table.loc[:30, "z"] = np.nan
    fits = lf.fit_groups(FORMULA, table, by="key", penalty=0.02, l1_ratio=0.5, freq_weights="w")
    fits.save(tmp_path / "fits.json")
    for found in fits, lf.load(tmp_path / "fits.json"):
        assert list(found) == [0, 1]
        assert "one outcome" in found.status().reason[2]
        assert found.status().nobs[2] == table.dropna().query("key == 2").w.sum()
        assert "no rows" in found.status().reason[3]
        for key, fit in found.items():
            rows = table[table.key == key]
            alone = lf.fit(FORMULA, rows, penalty=0.02, l1_ratio=0.5, freq_weights="w")
            np.testing.assert_allclose(found.params[key], alone.params, atol=1e-9)
            assert (fit.nobs, dict(fit.missing)) == (alone.nobs, dict(alone.missing))
            np.testing.assert_allclose(found.predict(rows), alone.predict(rows), rtol=1e-8)
    with pytest.raises(lf.DataError, match="the penalty biases"):
        fits.coef_table()


@pytest.mark.parametrize("width", [3, 400], ids=["direct", "iterative"])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"family": "multinomial"}, {"unpenalized": ["x2"]}])
def test_a_timestamp_in_a_sparse_matrix_fits_as_in_a_dense_one(width, options):
    rng = np.random.default_rng(13)
    X = rng.normal(size=(200, width)) * (rng.random((200, width)) < 0.3)
    X[:, 1] = rng.normal(size=200)
    y = np.digitize(X[:, 1] + X[:, 0] + rng.logistic(size=200), [0, 1] if "family" in options else [0])
    X[:, 1] += 1.7e9
    X[:, 2] = 0.1
    sparse, dense = (
        lf.fit_arrays(matrix, y, penalty=0.05, l1_ratio=0.9, **options) for matrix in (scipy.sparse.csr_matrix(X), X)
    )
    np.testing.assert_allclose(sparse.params, dense.params, rtol=1e-6, atol=1e-12)
    assert not sparse.params.to_numpy().reshape(-1, width + options.get("intercept", True))[:, 2 - width].any()


def test_a_training_set_is_centred_though_a_held_out_row_lacks_the_timestamp():
    rng = np.random.default_rng(14)
    X = rng.normal(size=(200, 2))
    y = rng.logistic(size=200) < X[:, 0]
    X[1:, 0] += 1e6
    X[0, 0] = 0
    y[0] = False
    sparse, dense = (
        lf.fit_path_arrays(matrix, y, penalties=[0.1, 0.01], folds=4) for matrix in (scipy.sparse.csr_matrix(X), X)
    )
    np.testing.assert_allclose(sparse.cv_table(), dense.cv_table(), rtol=1e-6)


@pytest.mark.parametrize(("formula", "free"), [("y ~ 1", []), ("y ~ x", ["x"]), ("y ~ x + one", ["x"])])
def test_a_path_needs_something_to_penalise(table, formula, free):
    with pytest.raises(lf.DataError, match="nothing to penalise"):
        lf.fit_path(formula, table.assign(one=1.0), unpenalized=free)
