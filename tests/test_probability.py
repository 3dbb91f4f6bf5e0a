import math

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from scipy import special
from statsmodels.stats.contingency_tables import Table2x2


def test_logit_and_expit_are_accurate_in_the_tails_and_the_middle():
    p, x = [0, 1e-300, 0.2, 0.5, 0.5 + 1e-12, 1 - 1e-16, 1, np.nan], [-np.inf, -700, -1, 0, 40, 800, np.nan]
    np.testing.assert_allclose(lf.logit(p), special.logit(p), rtol=1e-14)
    np.testing.assert_allclose(lf.expit(x), special.expit(x), rtol=1e-14)


def test_a_scalar_stays_a_scalar_and_a_series_keeps_its_index():
    assert type(lf.odds(0.75)) is float
    assert (lf.odds(0.75), lf.odds(1)) == (3, math.inf)
    assert lf.odds(pd.Series({"a": 0.5})).to_dict() == {"a": 1}


@pytest.mark.parametrize(("value", "message"), [(67, "percentage"), ([0.5, -0.1], "-0.1"), ("half", "numbers")])
def test_what_is_no_probability_is_refused(value, message):
    with pytest.raises(lf.DataError, match=message):
        lf.logit(value)


def test_the_odds_ratio_is_that_of_statsmodels():
    want = Table2x2([[130, 219], [40, 29]])
    figures = [want.oddsratio, *want.oddsratio_confint(0.1), want.oddsratio_pvalue()]
    np.testing.assert_allclose(lf.odds_ratio([[130, 219], [40, 29]], alpha=0.1), figures, rtol=1e-12)


def test_an_empty_or_tiny_cell_leaves_the_limits_open():
    np.testing.assert_array_equal(lf.odds_ratio([[3, 0], [2, 4]]), [np.inf, np.nan, np.nan, np.nan])
    assert lf.odds_ratio([[1e-9, 1], [1, 1]])[:3] == (1e-9, 0, math.inf)


@pytest.mark.parametrize("table", [[1, 2, 3, 4], [[1, -2], [3, 4]], [[0, 0], [3, 4]], [[1, 2], [3]]])
def test_a_bad_table_is_refused(table):
    with pytest.raises(lf.DataError):
        lf.odds_ratio(table)
