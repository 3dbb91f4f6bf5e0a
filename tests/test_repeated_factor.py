"""A wide factor with several runs of columns, whose part of X'WX is block diagonal, against its dummies written out."""

import json

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from test_saving import signed
from test_small_factors import written_out

FORMULAS = [
    "y ~ x * g",
    "y ~ (x + z) * g + three",
    "y ~ x * g + z + flag + three + three:z",
    "y ~ 0 + x:g + z:g + flag",
    "y ~ x * g + z + I(z + u / 10000)",
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(8)
    n = 6000
    rows = pd.DataFrame({"x": rng.normal(2, 1, n), "z": rng.normal(size=n), "u": rng.normal(size=n)})
    return rows.assign(
        g=rng.choice([f"level{k:02}" for k in range(40)], n),
        three=rng.choice(["a", "b", "c"], n),
        flag=rng.random(n) < 0.4,
        site=rng.integers(400, size=n),
        y=(rng.random(n) < special.expit(0.5 * rows.x - 1 + 0.3 * rows.z)).astype(int),
        grade=np.digitize(0.5 * rows.x + rng.logistic(size=n), [0, 1, 2]),
    )


def assert_same_covariance(found, expected, tolerance=1e-6):
    errors = np.sqrt(np.diag(expected))
    assert_allclose(np.asarray(found) / np.outer(errors, errors), expected / np.outer(errors, errors), atol=tolerance)


@pytest.mark.parametrize("errors", ["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_fits_equal_those_of_the_dummies(table, formula, errors):
    is_clustered = errors == "cluster"
    fit = lf.fit(formula, table, **({"cluster": "site"} if is_clustered else {"cov_type": errors}))
    rows = table.assign(**{"I(z + u / 10000)": table.z + table.u / 10000})
    # statsmodels is given orthonormal columns, so that it loses no digits on nearly equal ones.
    q, r = np.linalg.qr(written_out(fit.params.index, rows))
    keywords = {"cov_kwds": {"groups": table.site.to_numpy()}} if is_clustered else {}
    expected = sm.Logit(table.y.to_numpy(), q).fit(disp=0, cov_type=errors, **keywords)
    back = np.linalg.inv(r)
    assert_allclose((fit.params - back @ expected.params) / fit.bse, 0, atol=1e-6)
    assert_same_covariance(fit.cov_params(), back @ expected.cov_params() @ back.T)


@pytest.mark.parametrize("formula", ["grade ~ x + g", "three ~ x * g + flag"])
def test_multinomial_fits_equal_those_of_the_dummies(table, formula):
    fit = lf.fit(formula, table, family="multinomial")
    names = fit.params.index.get_level_values("term").unique()
    outcomes = pd.Categorical(table[formula.split()[0]]).codes
    expected = sm.MNLogit(outcomes, written_out(names, table)).fit(disp=0)
    assert_allclose(fit.params, expected.params.T.ravel(), rtol=1e-6, atol=1e-8)
    assert_same_covariance(fit.cov_params(), expected.cov_params())


@pytest.mark.parametrize(
    ("response", "options"), [("y", {"firth": True}), ("y", {"cov_type": "HC3"}), ("grade", {"family": "ordinal"})]
)
def test_other_fits_equal_those_of_the_dummies(table, response, options):
    fit = lf.fit(f"{response} ~ x * g", table, **options)
    names = [name for name in fit.params.index if name != "Intercept" and "|" not in name]
    expected = lf.fit_arrays(written_out(names, table), table[response], **options)
    assert_allclose(fit.params, expected.params, rtol=1e-6, atol=1e-8)
    assert_same_covariance(fit.cov_params(), expected.cov_params().to_numpy())


def test_a_level_with_one_value_of_the_number_has_no_slope(table):
    rows = table.assign(x=table.x.where(table.g != "level07", 1.5))
    with pytest.warns(lf.AliasWarning):
        fit = lf.fit("y ~ x * g", rows)
    kept = fit.params.dropna().index
    assert set(fit.params.index) - set(kept) == {"x:g[T.level07]"}
    expected = sm.Logit(rows.y.to_numpy(), written_out(kept, rows)).fit(disp=0)
    assert_allclose(fit.params[kept], expected.params, rtol=1e-7, atol=1e-9)
    assert_allclose(fit.bse[kept], expected.bse, rtol=1e-7)


@pytest.fixture
def saved(table, tmp_path):
    fit = lf.fit("grade ~ x * g", table, family="multinomial")
    fit.save(tmp_path / "model.json")
    return fit, tmp_path / "model.json"


def test_the_covariance_is_saved_by_its_blocks(saved):
    fit, path = saved
    assert "off_diagonal" in json.loads(path.read_text())["estimate"]
    assert_array_equal(lf.load(path).cov_params(), fit.cov_params())


@pytest.mark.parametrize("pair", [[5, 5], [10_000, 0], [3, 7]])
def test_a_damaged_block_is_refused(saved, pair):
    _, path = saved
    document = json.loads(path.read_text())
    document["estimate"]["inference"]["pairs"][-1] = pair
    path.write_text(signed(document))
    with pytest.raises(lf.LogitfastError):
        lf.load(path)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + g", "binary"), ("y ~ 0 + g", "binary"), ("y ~ x * g", "binary"), ("k ~ x + g", "multinomial")],
)
def test_wald_tests_of_many_levels_equal_the_quadratic_form(formula, family):
    """The baseline is rare, so that the levels' coefficients are strongly correlated."""
    rng = np.random.default_rng(9)
    n = 60_000
    levels = np.r_[np.zeros(24, int), rng.integers(1, 150, n - 24)]
    rows = pd.DataFrame({"x": rng.normal(50, 2, n), "g": pd.Categorical(levels)})
    rows = rows.assign(y=rng.integers(2, size=n), k=rng.integers(3, size=n))
    fit = lf.fit(formula, rows, family=family)
    terms = fit.params.index.get_level_values(-1).str.replace(r"\[.*\]", "", regex=True)
    for term in terms.unique().drop("Intercept", errors="ignore"):
        in_term = terms == term
        values = fit.params.to_numpy()[in_term]
        covariance = fit.cov_params().to_numpy()[np.ix_(in_term, in_term)]
        assert fit.wald_test(term)["chi2"] == pytest.approx(values @ np.linalg.solve(covariance, values), rel=1e-8)
