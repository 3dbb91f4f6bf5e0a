"""Three or more absorbed effects: their rank, and which new combinations of levels they identify."""

import itertools
import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from scipy import linalg

pytestmark = pytest.mark.filterwarnings("ignore:.*rows for each level:logitfast.DataWarning")


def with_both_outcomes(cells, rng, repeats=3):
    """Rows in which no cell is predicted perfectly."""
    rows = pd.concat([cells.assign(y=y) for y in [0, 1] * repeats], ignore_index=True)
    return rows.assign(x=rng.normal(size=len(rows)) + 0.5 * rows.y)


def crossed(rng):
    return pd.DataFrame({name: rng.integers(0, 7, 14) for name in "abc"})


def four_ways(rng):
    return pd.DataFrame(rng.integers(0, 5, (rng.integers(8, 20), 4)), columns=[*"abcd"])


def age_period_cohort(rng):
    age, period = rng.integers(0, 6, (2, rng.integers(12, 60)))
    return pd.DataFrame({"age": age, "period": period, "cohort": period - age})


def people_who_age(rng):
    person, year = rng.integers(0, [[10], [5]], (2, 35))
    return pd.DataFrame({"person": person, "year": year, "age": year + person % 4})


def trade(rng):
    seller, buyer, year = rng.integers(0, 4, (3, rng.integers(30, 120)))
    return pd.DataFrame({"sales": 10 * seller + year, "purchases": 10 * buyer + year, "pair": 10 * seller + buyer})


def regions_and_industries(rng):
    firm, year = rng.integers(0, [[12], [3]], (2, 45))
    by_year = {"region_year": 10 * (firm % 2) + year, "industry_year": 10 * (firm % 3) + year}
    return pd.DataFrame({"firm": firm, "year": year, **by_year})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("make", [crossed, four_ways, age_period_cohort, people_who_age, trade, regions_and_industries])
def test_the_rank_and_what_is_identified_are_those_of_the_dummies(make, seed):
    rng = np.random.default_rng(seed)
    cells = make(rng)
    rows = with_both_outcomes(cells, rng)
    fit = lf.fit(f"y ~ x | {' + '.join(cells)}", rows)
    null_vectors = linalg.null_space(pd.get_dummies(cells.astype(str)).to_numpy(float))
    levels, nullity = null_vectors.shape
    assert fit.df_resid == len(rows) - 1 - (levels - nullity)

    new = pd.DataFrame(itertools.product(*(cells[name].unique() for name in cells)), columns=cells.columns)
    is_open = np.abs(pd.get_dummies(new.astype(str)).to_numpy(float) @ null_vectors).max(axis=1) > 1e-9
    for model in fit, pickle.loads(pickle.dumps(fit)):
        np.testing.assert_array_equal(np.isnan(model.predict(new.assign(x=0.0))), is_open)


@pytest.mark.filterwarnings("ignore::logitfast.AliasWarning")
def test_age_period_and_cohort_have_the_errors_and_criteria_of_the_dummies(tmp_path):
    rng = np.random.default_rng(0)
    rows = with_both_outcomes(age_period_cohort(rng), rng)
    lf.fit("y ~ x | age + period + cohort", rows, cov_type="HC1").save(tmp_path / "model.json")
    fit = lf.load(tmp_path / "model.json")
    plain = lf.fit("y ~ x + C(age) + C(period) + C(cohort)", rows, cov_type="HC1")
    assert (fit.bse["x"], fit.aic, fit.bic) == pytest.approx((plain.bse["x"], plain.aic, plain.bic), rel=1e-7)
    assert np.isnan(fit.predict(rows.assign(age=(rows.age + 1) % 6))).all()


@pytest.mark.filterwarnings("ignore::logitfast.SeparationWarning")
def test_a_separating_slope_does_not_settle_an_open_combination():
    rng = np.random.default_rng(1)
    cells = pd.DataFrame(itertools.product(range(5), repeat=2), columns=["age", "period"])
    rows = with_both_outcomes(cells.assign(cohort=cells.period - cells.age), rng)
    rows = pd.concat([rows.assign(z=0), rows[:6].assign(z=1, y=1)], ignore_index=True)
    fit = lf.fit("y ~ x + z | age + period + cohort", rows)
    assert (fit.predict(rows[-6:]) == 1).all()
    assert np.isnan(fit.predict(rows.assign(age=(rows.age + 1) % 5))).all()


def test_large_effects_that_cross_at_random_beside_a_trend():
    """The random part leaves two constants free. The other shares no level with it, and leaves a trend as well."""
    rng = np.random.default_rng(2)
    levels = 8000
    at_random = pd.DataFrame({name: rng.permutation(np.arange(5 * levels) % levels) for name in "abc"})
    age, period = np.divmod(np.arange(100), 10)
    trending = pd.DataFrame({"a": age, "b": period, "c": 10 + period - age}) + levels
    cells = pd.concat([at_random, trending])
    rows = with_both_outcomes(cells, rng, repeats=1)
    fit = lf.fit("y ~ x | a + b + c", rows)
    assert fit.df_resid == len(rows) - 1 - (cells.nunique().sum() - 5)
    new = pd.DataFrame(
        {"x": 0.0, "a": [0, levels, levels], "b": [1, levels, levels], "c": [2, levels + 10, levels + 9]}
    )
    assert np.isnan(fit.predict(new)).tolist() == [False, False, True]
