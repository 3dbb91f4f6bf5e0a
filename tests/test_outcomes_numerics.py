"""Multinomial and ordinal fits on columns and sizes that strain the solver."""

import logitfast as lf
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outcome_tables import FAMILIES, make_outcomes, quiet_fit
from test_solver import without_accelerators

pytestmark = pytest.mark.parametrize("family", FAMILIES)


def rows_of(fit, term):
    """The coefficients of one term, with their standard errors."""
    is_own = fit.params.index.get_level_values(-1) == term
    return np.array([fit.params[is_own], fit.bse[is_own]])


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "site"}])
@pytest.mark.parametrize("gap", [2.0**-12, 2.0**-24])
def test_nearly_dependent_columns_lose_no_digits(family, gap, options):
    table = make_outcomes(1500)
    # On this grid, the columns below are exact combinations of x and z.
    table[["x", "z"]] = np.round(table[["x", "z"]] * 1024) / 1024
    table = table.assign(year=table.x + 2000, near=table.x + gap * table.z)
    want = lf.fit("y ~ x + z + g", table, family=family, **options)
    got = lf.fit("y ~ year + near + g", table, family=family, **options)
    assert_allclose(rows_of(got, "near") * gap, rows_of(want, "z"), rtol=1e-6)
    assert_allclose(got.predict(table), want.predict(table), rtol=1e-6)


def test_rare_levels_have_the_limits_of_the_fit_without_accelerators(family):
    rng = np.random.default_rng(3)
    table = make_outcomes(30_000).assign(shop=np.minimum(rng.zipf(2.0, 30_000), 90))
    fit = quiet_fit("y ~ x + z + C(shop)", table, family=family)
    naive = without_accelerators(lambda: quiet_fit("y ~ x + z + C(shop)", table, family=family))
    assert "sample" in set(fit.trace.kind) - set(naive.trace.kind)
    assert np.isinf(fit.params).any()
    assert_allclose(fit.params, naive.params, atol=1e-9)
    assert_allclose(fit.bse, naive.bse, rtol=1e-8)


def test_the_dummies_of_the_clusters_get_no_errors(family):
    table = make_outcomes(2000)
    table["clinic"] = np.arange(len(table)) % 8
    fit = quiet_fit("y ~ x + C(clinic)", table, family=family, cluster="clinic")
    terms = fit.bse.index.get_level_values(-1)
    assert_array_equal(np.isfinite(fit.bse), terms == "x")


def test_the_scale_of_sampling_weights_does_not_matter(family):
    table = make_outcomes(500)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(table))
    fits = [lf.fit("y ~ x + g", table.assign(w=weights * s), family=family, sampling_weights="w") for s in (1, 1e90)]
    assert_allclose(fits[1].params, fits[0].params, rtol=1e-10)
    assert_allclose(fits[1].bse, fits[0].bse, rtol=1e-10)
