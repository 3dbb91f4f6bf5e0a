"""Formulas as R, patsy and formulaic write them."""

import duckdb
import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import assert_equal_fits, make_table
from test_formulas import assert_as_formulaic, design

DATA = make_table(600).assign(
    gappy=lambda t: t.x.where(t.site % 5 > 0),
    count=lambda t: t.site.astype("Int64").where(t.w > 1),
    note=lambda t: t.g.where(t.site % 4 > 0),
    n=lambda t: t.w + 4,
    s=lambda t: t.w * t.y + t.site % 3,
)
DATA = DATA.assign(f=DATA.n - DATA.s, share=DATA.s / DATA.n)

COLUMNS = {
    "np.where(x > 0, x, 0)": DATA.x.clip(lower=0),
    "ifelse(x > 0, log(x), 0)": np.log(DATA.x.where(DATA.x > 0, 1)),
    "ifelse(gappy > 0, 1, z)": DATA.z.where(DATA.gappy <= 0, 1).where(DATA.gappy.notna()),
    "ifelse(u > 1, gappy, 0)": DATA.gappy.where(DATA.u > 1, 0),
    "ifelse(isna(count), 3, count)": DATA["count"].fillna(3),
    "ifelse(x > 1, 'top', ifelse(x > 0, 'high', 'low'))": np.select([DATA.x > 1, DATA.x > 0], ["top", "high"], "low"),
    "is.na(gappy)": DATA.gappy.isna(),
    "note.notna()": DATA.note.notna(),
    "I(isna(note) | note == 'a')": DATA.note.fillna("a") == "a",
    "pmin(gappy, 0.5)": DATA.gappy.clip(upper=0.5),
    "np.maximum(x, u)": np.maximum(DATA.x, DATA.u),
    "np.power(u, 1.5)": DATA.u**1.5,
    "g.isin(['b', 'c'])": DATA.g != "a",
    "g.isin(['b']).astype(int)": (DATA.g == "b").astype(int),
    "(x > 0).astype(float)": (DATA.x > 0).astype(float),
    "x.astype(int)": DATA.x.astype(int),
    "Q('x')": DATA.x,
    "pd.cut(z, [30, 45, 55, np.inf])": pd.cut(DATA.z, [30, 45, 55, np.inf]),
    "cut(site, c(0, 5, 24), right=FALSE)": pd.cut(DATA.site, [0, 5, 24], right=False),
    "cut(site, c(0, 5, 20), include.lowest=TRUE)": pd.cut(DATA.site, [0, 5, 20], include_lowest=True),
    "factor(w)": DATA.w.astype(str),
    "relevel(factor(g), ref='b')": pd.Categorical(DATA.g, ["b", "a", "c"]),
    "factor(g, levels=c('c', 'unused', 'a', 'b'))": pd.Categorical(DATA.g, ["c", "a", "b"]),
}


@pytest.mark.parametrize("term", COLUMNS)
def test_a_term_equals_the_column_that_pandas_makes(term, tmp_path):
    data = DATA.assign(v=COLUMNS[term])
    fit, want = lf.fit(f"y ~ h + {term}", DATA), lf.fit("y ~ h + v", data)
    np.testing.assert_allclose(fit.params, want.params, rtol=1e-8)
    assert fit.n_missing == want.n_missing
    DATA.to_parquet(tmp_path / "a.parquet", row_group_size=200)
    assert_equal_fits(lf.fit(f"y ~ h + {term}", tmp_path / "a.parquet", memory_limit=20_000), fit)
    fit.save(tmp_path / "model")
    for model in lf.load(tmp_path / "model"), lf.Model.from_params(fit.params.to_dict()):
        np.testing.assert_allclose(model.predict(DATA), want.predict(data), rtol=1e-8)
    scores = duckdb.from_df(DATA).project(f"{fit.to_sql()} AS p").df()["p"]
    np.testing.assert_allclose(scores, want.predict(data), rtol=1e-8)


def test_groups_see_missing_values():
    formula = "y ~ isna(count) + ifelse(isna(count), 0, count)"
    assert_equal_fits(lf.fit_groups(formula, DATA, by="h")["p"], lf.fit(formula, DATA[DATA.h == "p"]))


@pytest.mark.parametrize(
    "terms",
    ["C(g, contr.sum) * x", "C(g, contr.sum) * h", "0 + C(g, contr.sum)", "C(g, contr.treatment(base='b')) + x"],
)
def test_contrasts_give_the_names_and_columns_of_formulaic(terms):
    assert_as_formulaic(terms)


def test_sum_coding_is_the_same_model():
    summed, plain = lf.fit("y ~ C(g, Sum) * x", DATA), lf.fit("y ~ g * x", DATA)
    np.testing.assert_allclose(summed.predict(DATA), plain.predict(DATA))
    with pytest.raises(lf.DataError, match="never saw"):
        summed.predict(DATA.assign(g="d"))


def test_natural_splines_have_the_columns_of_r():
    """predict(splines::ns((1:40)^1.5, df = 3), c(-20, 70, 300)) in R 4.2."""
    want = [
        [0.09248545051048, -0.2571241254152, 0.1646386749048],
        [-0.02872650483065, 0.5667302865829, -0.361892425558],
        [-0.6293766773731, 0.4980292984028, 1.13134737897],
    ]
    fit = lf.fit("y ~ 0 + ns(x, 3)", {"x": np.arange(1, 41) ** 1.5, "y": DATA.y[:40].to_numpy()})
    np.testing.assert_allclose(design(fit, {"x": [-20.0, 70, 300]}), want, rtol=1e-9)


@pytest.mark.parametrize(
    ("knots", "want"),
    [
        ([2, 3], [0.3690937423, 0.4570187730, -0.2475125153]),
        ([2, 2.5, 3], [0.6423333333, 0.2722352233, 0.1129119418, -0.0634804984]),
        ([1.8, 3.3], [0.3640583363, 0.4283816979, -0.2488036705]),
        ([1.7, 2.2, 3.6], [0.5110356118, 0.3096676068, 0.1443477771, -0.0955558291]),
        ([2.1, 2.9, 3.1], [0.6936090226, 0.0665189860, 0.1679695047, -0.0923832276]),
    ],
)
def test_rounding_does_not_choose_the_basis_of_a_natural_spline(knots, want):
    """splines::ns(2.7, knots = knots, Boundary.knots = c(1.5, 4)) in R 4.2."""
    data = {"x": np.linspace(1, 5, 60), "y": DATA.y[:60].to_numpy()}
    fit = lf.fit(f"y ~ 0 + ns(x, knots={knots}, boundary_knots=[1.5, 4])", data)
    np.testing.assert_allclose(design(fit, {"x": [2.7]}), [want], atol=1e-9)


def test_missing_text_has_a_marginal_effect():
    fit = lf.fit("y ~ isna(note) + x", DATA)
    base = fit.params["Intercept"] + fit.params["x"] * DATA.x.to_numpy()
    want = np.mean(lf.expit(base + fit.params["isna(note)[T.True]"]) - lf.expit(base))
    effects = fit.marginal_effects(DATA).effect
    assert list(effects.index) == ["x", "isna(note)[T.True]"]
    assert effects["isna(note)[T.True]"] == pytest.approx(want)


def test_text_that_ifelse_passes_over_spoils_no_other_marginal_effect():
    data = DATA.assign(note=DATA.g.where(DATA.x > 0))
    fit = lf.fit("y ~ ifelse(x > 0, note == 'b', 0) + z", data)
    p = fit.predict(data)
    assert fit.marginal_effects(data).effect["z"] == pytest.approx(fit.params["z"] * np.mean(p * (1 - p)))


def test_text_with_gaps_is_compared_at_given_values():
    fit = lf.fit("y ~ isna(note) + ifelse(isna(note), 0, note == 'b')", DATA)
    with pytest.raises(lf.DataError, match="values="):
        fit.compare(DATA, "note")
    want = DATA.y[DATA.note == "b"].mean() - DATA.y[DATA.note.notna() & (DATA.note != "b")].mean()
    assert fit.compare(DATA, "note", ["a", "b"]).estimate.item() == pytest.approx(want)


@pytest.mark.parametrize("sign", [1, -1])
def test_natural_splines_move_tied_knots_off_the_boundary(sign):
    """The knots of splines::ns(c(rep(0, 12), 1:10), df = 4) in R 4.5."""
    data = {"x": sign * np.r_[np.zeros(12), 1:11], "y": np.arange(22) % 2}
    knots = sorted(sign * knot for knot in [0.59375, 0.59375, 4.75])
    moved = lf.fit("y ~ ns(x, df=4)", data, penalty=0.1)
    given = lf.fit(f"y ~ ns(x, knots={knots})", data, penalty=0.1)
    np.testing.assert_allclose(moved.params, given.params, atol=1e-10)


@pytest.mark.parametrize("rows", [60, 600])
def test_restricted_splines_have_harrells_columns(rows):
    data = DATA[:rows]
    t = np.quantile(data.z, [0.05, 0.35, 0.65, 0.95])
    if rows < 100:
        t[[0, -1]] = np.sort(data.z)[[4, -5]]
    z = np.linspace(-50, 150, 41)
    cubes = np.maximum(z[:, None] - t, 0) ** 3
    bent = [cubes[:, j] - (cubes[:, 2] * (t[3] - t[j]) - cubes[:, 3] * (t[2] - t[j])) / (t[3] - t[2]) for j in (0, 1)]
    want = np.column_stack([z, *(np.array(bent) / (t[3] - t[0]) ** 2)])
    np.testing.assert_allclose(design(lf.fit("y ~ 0 + rcs(z, 4)", data), {"z": z}), want, atol=1e-9)


@pytest.mark.parametrize("term", ["ns(z, 4)", "rcs(z, 4)", "pmax(z, 50)", "ifelse(x > 0, z ** 2, log(z))"])
def test_marginal_effects_are_the_slope_of_predictions(term):
    fit, step = lf.fit(f"y ~ {term}", DATA), 1e-5
    slopes = (fit.predict(DATA.assign(z=DATA.z + step)) - fit.predict(DATA.assign(z=DATA.z - step))) / (2 * step)
    assert fit.marginal_effects(DATA).loc["z", "effect"] == pytest.approx(slopes.mean(), rel=1e-5)


@pytest.mark.parametrize(("larger", "smaller"), [("ns(z, 4)", "ns(z, 2)"), ("ns(z, 3)", "z"), ("rcs(z, 4)", "z")])
def test_splines_nest(larger, smaller):
    big, small = lf.fit(f"y ~ {larger}", DATA), lf.fit(f"y ~ {smaller}", DATA)
    assert big.lr_test(small)["df"] == big.df_model - small.df_model
    with pytest.raises(lf.DataError):
        lf.fit("y ~ ns(z, 5)", DATA).lr_test(lf.fit("y ~ ns(z, 3)", DATA))


@pytest.mark.parametrize(
    ("response", "trials"),
    [("cbind(s, f)", None), ("cbind(s, n - s)", None), ("s + f", None), ("share", "n"), ("rough", "n")],
)
def test_every_way_to_write_counts_gives_one_fit(response, trials, tmp_path):
    data = DATA.assign(rough=DATA.share.round(6).astype("float32"))
    fit, want = lf.fit(f"{response} ~ x", data, trials=trials), lf.fit("s ~ x", data, trials="n")
    assert_equal_fits(fit, want)
    fit.save(tmp_path / "model")
    assert lf.load(tmp_path / "model").auc(data) == pytest.approx(want.auc(data))


def test_arrays_take_two_columns_of_counts():
    for y in DATA[["s", "f"]], DATA[["s", "f"]].to_numpy():
        assert_equal_fits(lf.fit_arrays(DATA[["x"]], y), lf.fit("s ~ x", DATA, trials="n"))


def test_an_offset_may_stand_in_the_formula(tmp_path):
    fit, want = lf.fit("y ~ offset(log(u)) + x + offset(w / 9)", DATA), lf.fit("y ~ x", DATA, offset="log(u) + w / 9")
    assert_equal_fits(fit, want)
    fit.save(tmp_path / "model")
    np.testing.assert_allclose(lf.load(tmp_path / "model").predict(DATA), want.predict(DATA))


@pytest.mark.parametrize(
    ("formula", "options", "mend"),
    [
        ("y ~ i.g", {}, r"C\(g\)"),
        ("y ~ g##h", {}, r"a \* b"),
        ("y ~ x + offset(u)", {"offset": "u"}, "keep one"),
        ("y ~ x:offset(u)", {}, "a term of its own"),
        ("cbind(s, f) ~ x", {"trials": "n"}, "keep one"),
        ("y ~ cut(x, 3)", {}, "list of 3"),
        ("y ~ C(g, levels=['a', 'b'])", {}, "also hold 'c'"),
        ("y ~ relevel(factor(w), 2)", {}, "in quotes"),
        ("y ~ ifelse(site, 1, 2)", {}, "0 or 1"),
        ("y ~ ifelse(isna(gappy), 0, scale(gappy))", {}, "goes outside"),
        ("y ~ rcs(w, 5)", {}, "tied"),
    ],
)
def test_refusals_say_what_to_write(formula, options, mend):
    with pytest.raises(lf.LogitfastError, match=mend):
        lf.fit(formula, DATA, **options)
