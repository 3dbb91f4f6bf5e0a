"""Variables that are set to values: under sum coding, at thresholds, and in float32 or a time zone."""

import datetime

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize("terms", ["C(g{}) + x", "C(g{}) * x", "C(w{}) * h", "C(I(z > 50){}) + x"])
def test_effects_do_not_depend_on_the_coding(table, terms):
    got, want = (lf.fit("y ~ " + terms.format(coding), table).marginal_effects(table) for coding in (", Sum", ""))
    assert_allclose(got, want, rtol=1e-7)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "hinge", ["pmax(x - 0.3, 0)", "I((x - 0.3) * (x > 0.3))", "ifelse(x > 0.3, x - 0.3, 0)", "I((x - 0.3) * (0.3 < x))"]
)
def test_a_hinge_has_a_slope(table, dtype, hinge):
    table = table.assign(x=table.x.astype(dtype))
    fit = lf.fit(f"y ~ x + {hinge}", table)
    p = fit.predict(table)
    slopes = fit.params.iloc[1] + fit.params.iloc[2] * (table.x > 0.3).to_numpy()
    assert fit.marginal_effects(table).effect["x"] == pytest.approx((slopes * p * (1 - p)).mean())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_line_that_jumps_at_its_threshold_has_none(table, dtype):
    table = table.assign(x=table.x.astype(dtype))
    assert np.isnan(lf.fit("y ~ I(x * (x > 0.3))", table).marginal_effects(table).effect["x"])


@pytest.mark.parametrize("term", ["C(dose)", "I(dose <= 0.3)", "dose + I(dose > 0.3)", "C(dose, Sum)"])
def test_a_value_takes_the_precision_of_its_column(table, term):
    table = table.assign(dose=np.float32([0.1, 0.3, 0.7])[table.w - 1])
    fit = lf.fit(f"y ~ {term}", table)
    got = fit.adjusted(table, {"dose": 0.3}).probability
    assert got[0.3] == pytest.approx(fit.predict({"dose": np.float32([0.3])})[0])


@pytest.mark.parametrize("term", ["day", "C(day)", "I(day >= '2020-01-02')"])
@pytest.mark.parametrize(
    "value", ["2020-01-02", datetime.date(2020, 1, 2), np.datetime64("2020-01-02"), pd.Timestamp("2020-01-01T15:00Z")]
)
def test_a_date_is_in_the_time_zone_of_its_column(table, term, value):
    days = pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")
    table = table.assign(day=days[table.w - 1])
    fit = lf.fit(f"y ~ {term}", table)
    assert_allclose(fit.adjusted(table, {"day": value}).probability, fit.predict({"day": days[1:2]}))


def test_counts_in_two_columns_serve_after_the_fit_too(table):
    X = table[["x"]].to_numpy()
    counts = np.column_stack([table.y * table.w, 3 - table.y * table.w])
    fit = lf.fit_arrays(X, counts)
    spelt_out = (X, counts[:, 0], {"trials": np.full(len(X), 3)})
    for method in fit.evaluate, fit.lr_tests, fit.marginal_effects:
        assert_allclose(method((X, counts)), method(spelt_out))
