import datetime
import pickle
from decimal import Decimal

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import make_table

DATA = make_table(600).assign(
    day=lambda t: pd.to_datetime("2020-01-01") + pd.to_timedelta(t.site % 3, "D"),
    band=lambda t: pd.cut(t.z, [0, 45, 55, 100]),
    odd=lambda t: t.g.map({"a": "o'k", "b": "[1, 2]", "c": "9:30"}),
)
FIT = lf.fit("y ~ x + g", DATA)


def test_the_kinds_follow_from_the_coefficients():
    eta = FIT.params["Intercept"] + FIT.params["x"] * np.array([1, 2]) + [0, FIT.params["g[T.c]"]]
    for kind, want in {"logit": eta, "odds": np.exp(eta), "probability": 1 / (1 + np.exp(-eta))}.items():
        np.testing.assert_allclose(FIT.predict({"x": [1, 2], "g": ["a", "c"]}, kind), want, rtol=1e-12)


@pytest.mark.parametrize("x", [(1, 2), range(1, 3), [True, 2], [Decimal(1), 2.0], pd.Categorical([1, 2])], ids=repr)
def test_numbers_may_come_in_any_sequence(x):
    np.testing.assert_array_equal(FIT.predict({"x": x, "g": ["b"] * 2}), FIT.predict({"x": [1.0, 2.0], "g": ["b"] * 2}))


def test_dates_and_times_may_be_mixed():
    fit, day, noon = lf.fit("y ~ day", DATA), datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 12)
    want = fit.params["Intercept"] + fit.params["day"] * np.array([18263, 18263.5, np.nan])
    for days in ([day, noon, None], [day, pd.Timestamp(noon), pd.NaT], [np.datetime64(day), np.datetime64(noon), None]):
        np.testing.assert_allclose(fit.predict({"day": days}, "logit"), want, atol=1e-9)


@pytest.mark.parametrize("model", [FIT, lf.Model.from_params(FIT.params)])
def test_missing_and_empty_columns_give_nan_or_nothing(model):
    assert np.isnan(model.predict({"x": [1, None], "g": [None, None]})).tolist() == [True, True]
    assert model.predict({"x": [], "g": []}).shape == (0,)


@pytest.mark.parametrize("x", [1.0, np.array(1.0), None, "1", ["1"], [[1]], np.ones((1, 1)), [1j], [np.inf]], ids=repr)
def test_an_unusable_column_is_named(x):
    with pytest.raises(lf.DataError, match="column 'x'"):
        FIT.predict({"x": x, "g": ["a"]})


def test_an_unseen_level_is_an_error_or_nan():
    new = {"x": [0, 0], "g": ["a", "new"]}
    with pytest.raises(lf.DataError, match="'g' has the level 'new' in row 1"):
        FIT.predict(new)
    assert np.isnan(FIT.predict(new, unseen="nan")).tolist() == [False, True]


@pytest.mark.parametrize("cell", [("c", "q"), ("a", "p"), ("a", "q")])
def test_a_combination_that_never_occurred_is_an_error_or_nan(cell):
    absent = (DATA.g == cell[0]) & (DATA.h == cell[1])
    with pytest.warns(lf.AliasWarning):
        fit = lf.fit("y ~ g * h", DATA[~absent])
    with pytest.raises(lf.DataError, match="could not estimate"):
        fit.predict(DATA)
    want = DATA.groupby(["g", "h"]).y.transform("mean").mask(absent)
    np.testing.assert_allclose(fit.predict(DATA, unseen="nan"), want, rtol=1e-10)


def test_kept_columns_pass_through_as_they_are():
    frame = DATA.assign(at=DATA.day.dt.tz_localize("Asia/Tokyo"), tags=[["a"]] * len(DATA))
    scored = FIT.predict_batches(frame, keep=["at", "tags", "g"]).read_all()
    assert scored.drop_columns("probability").equals(pa.table(frame[["at", "tags", "g"]]))
    np.testing.assert_array_equal(scored["probability"], FIT.predict(frame))
    with pytest.raises(lf.DataError, match="no column 'id'"):
        FIT.predict_batches(frame, keep="id")
    with pytest.raises(lf.DataError, match="keep="):
        lf.fit_arrays(DATA[["x"]], DATA.y).predict_batches(np.ones((2, 1)), keep="x")


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize(
    "terms",
    [
        "x * g * h",
        "0 + g + x:g",
        "C(g, ref='b') + log(u) + I(x > 0)",
        "I(g in ['a', 'b']):x + C(w - 2)",
        "C(day) + band * x",
        "odd * x + day",
    ],
)
def test_published_coefficients_predict_as_their_fit(terms, link):
    fit = lf.fit(f"y ~ {terms}", DATA, link=link)
    model = pickle.loads(pickle.dumps(lf.Model.from_params(fit.params, link)))
    np.testing.assert_allclose(model.predict(DATA), fit.predict(DATA), rtol=1e-9)


@pytest.mark.parametrize(
    "params", [{"g[a]": 0, "g[b]": 1}, {"C(g, ref='a')[T.b]": 1}, {"g[T.b]": 1, "x:g[a]": 2, "x:g[b]": 3}]
)
def test_published_levels_that_include_the_baseline_tell_an_unseen_one(params):
    model, new = lf.Model.from_params(params), {"g": ["b", "new", "a"], "x": [0, 0, 0]}
    np.testing.assert_array_equal(model.predict(new, "logit", unseen="nan"), [1, np.nan, 0])
    with pytest.raises(lf.DataError, match="has the level 'new' in row"):
        model.predict({"g": ["new"], "x": [0]})


@pytest.mark.parametrize("params", [[1, 2], np.ones(2), None, "x"])
def test_published_coefficients_need_names(params):
    with pytest.raises(lf.DataError, match="must map names to coefficients"):
        lf.Model.from_params(params)


def test_two_levels_cannot_both_be_the_baseline():
    with pytest.raises(lf.DataError, match="no coefficient for 'a', 'c'"):
        lf.Model.from_params({"g[T.b]": 1}).predict(DATA, unseen="nan")


def test_awkward_published_names_go_in_backticks():
    model = lf.Model.from_params({"const": Decimal(1), "`mass(kg)`:top speed": 2})
    assert model.predict({"mass(kg)": [3], "top speed": [4]}, "logit").tolist() == [25]


@pytest.mark.parametrize(
    "params", [{}, {"x": np.nan}, {"x": "1"}, {"x": 10**400}, {"": 1}, {"x:": 1}, {"scale(x)": 1}, {"exec('1')": 1}]
)
def test_bad_published_coefficients_are_refused(params):
    with pytest.raises(lf.LogitfastError):
        lf.Model.from_params(params)


def test_numbers_are_refused_where_dates_were_fitted(table):
    fit = lf.fit("y ~ day", table.assign(day=np.datetime64("2020-01-01") + np.arange(len(table))))
    with pytest.raises(lf.DataError, match="'day' holds numbers, but held dates"):
        fit.predict({"day": [20200131]})
