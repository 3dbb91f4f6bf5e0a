"""What the plots draw, read back from their axes."""

import io
import sys

import logitfast as lf
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import make_table
from logitfast import plot
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint


def axes():
    return Figure().add_subplot()


def dots(ax, which=-1):
    return ax.containers[which].lines[0].get_xydata().astype(float)


def bars(ax, which=-1):
    return np.array(ax.containers[which].lines[2][0].get_segments())[:, :, 1]


def labels(texts):
    return [text.get_text() for text in texts]


def band(ax, which=0):
    return pd.DataFrame(ax.collections[which].get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])


def test_the_curve_and_band_follow_the_formula_and_say_what_is_held(table):
    formula = "y ~ np.log(u) * g + I(u ** 2) + z"
    want = smf.glm(formula, table, family=sm.families.Binomial(), offset=table.x).fit(tol=1e-12)
    ax = plot.curve(lf.fit(formula, table, offset="x"), table, "u", ax=axes(), at={"g": "b", "z": 45, "x": 0.5})
    u, line = ax.lines[0].get_data()
    rows = pd.DataFrame({"u": u, "g": "b", "z": 45})
    expected = want.get_prediction(rows, offset=np.full(len(u), 0.5)).summary_frame()
    assert (u[0], u[-1]) == (table.u.min(), table.u.max())
    np.testing.assert_allclose(line, expected["mean"], rtol=1e-6)
    np.testing.assert_allclose(band(ax), expected[["mean_ci_lower", "mean_ci_upper"]], rtol=1e-6)
    assert ax.get_title("left") == "Fitted at g = b, z = 45, x = 0.5."


def test_the_curve_averages_over_the_rows(table):
    want = smf.logit("y ~ x * g + z", table).fit(disp=0)
    ax = plot.curve(lf.fit("y ~ x * g + z", table), table, "x", ax=axes())
    x, line = ax.lines[0].get_data()
    np.testing.assert_allclose(line[::10], [want.predict(table.assign(x=value)).mean() for value in x[::10]])
    assert ax.get_title("left") == "Averaged over the other predictors."


def test_each_subgroup_has_a_curve_over_its_own_rows(table):
    want = smf.logit("y ~ x * h + z", table).fit(disp=0)
    ax = plot.curve(lf.fit("y ~ x * h + z", table), table, "x", ax=axes(), by="h", groups=4)
    assert labels(ax.get_legend().get_texts())[:2] == ["h = p", "h = q"]
    for (_, group_rows), line, rings in zip(table.groupby("h"), ax.lines[:2], ax.lines[2:], strict=True):
        x, fitted = line.get_xydata()[[0, -1]].T
        assert list(x) == [group_rows.x.min(), group_rows.x.max()]
        np.testing.assert_allclose(fitted, [want.predict(group_rows.assign(x=value)).mean() for value in x])
        quartiles = group_rows.groupby(pd.qcut(group_rows.x, 4), observed=True)[["x", "y"]].mean()
        np.testing.assert_allclose(rings.get_xydata(), quartiles)


def test_a_subgroup_shows_only_the_levels_that_it_has(table):
    table = table[(table.g != "b") | (table.w != 1)]
    ax = plot.curve(lf.fit("y ~ g", table), table, "g", ax=axes(), by=["w"])
    rings = [line.get_ydata() for line in ax.lines if line.get_markerfacecolor() == "none"]
    np.testing.assert_allclose(np.concatenate(rings), table.groupby(["w", "g"]).y.mean())


@pytest.mark.parametrize("form", [pd.DataFrame, scipy.sparse.csr_array])
def test_a_variable_of_zeros_and_ones_is_two_points(table, form):
    X = form(pd.DataFrame({"x1": (table.h == "q") * 1.0}))
    ax = plot.curve(lf.fit_arrays(X, table.y), (X, table.y), "x1", ax=axes())
    shares = table.groupby("h").y.mean()
    assert labels(ax.get_xticklabels()) == ["0", "1"]
    np.testing.assert_allclose([dots(ax, 0)[:, 1], dots(ax, 1)[:, 1]], [shares, shares])


def test_it_is_a_line_if_these_rows_have_other_values(table):
    fit = lf.fit("y ~ share", table.assign(share=table.w // 2))
    ax = plot.curve(fit, table.assign(share=table.w / 3), "share", ax=axes())
    np.testing.assert_allclose(dots(ax)[:, 1], table.groupby("w").y.mean())


@pytest.mark.parametrize("reference", [None, 45.5])
def test_the_odds_ratio_curve_is_a_contrast_with_the_reference(table, reference):
    want = smf.logit("y ~ z + I(z ** 2) + x", table).fit(disp=0)
    ax = plot.odds_ratio_curve(lf.fit("y ~ poly(z, 2) + x", table), table, "z", axes(), reference=reference)
    z, line = ax.lines[0].get_data()
    centre = reference or table.z.median()
    weights = np.column_stack([0 * z, z - centre, z**2 - centre**2, 0 * z])
    np.testing.assert_allclose(line, np.exp(weights @ want.params), rtol=1e-6)
    errors = np.sqrt(np.einsum("ij,jk,ik->i", weights, want.cov_params(), weights))
    np.testing.assert_allclose(band(ax)["max"], line * np.exp(stats.norm.ppf(0.975) * errors), rtol=1e-6)
    assert ax.get_title("left").startswith(f"Against z = {centre:.4g}.")


def test_odds_ratios_of_levels_within_subgroups(table):
    ax = plot.odds_ratio_curve(lf.fit("y ~ g * h", table), table, "g", axes(), reference="b", by="h")
    shares = table.groupby(["h", "g"]).y.mean().unstack()
    odds = shares / (1 - shares)
    np.testing.assert_allclose([dots(ax, 0)[:, 1], dots(ax, 1)[:, 1]], odds.div(odds["b"], axis=0))


def test_absorbed_effects_draw_what_their_dummies_do(table):
    for draw in plot.curve, plot.odds_ratio_curve:
        got, want = (draw(lf.fit(formula, table), table, "x", axes()) for formula in ("y ~ x | g", "y ~ x + g"))
        np.testing.assert_allclose(band(got), band(want), rtol=1e-5)


def test_every_limit_comes_from_t_under_clusters(table):
    fit = lf.fit("y ~ x + h", table, cluster="w")
    want = smf.logit("y ~ x + h", table).fit(disp=0, cov_type="cluster", cov_kwds={"groups": table.w})
    t = stats.t.ppf(0.975, 2)
    slope = want.params["x"] + t * want.bse["x"]
    at_zero = lf.expit(want.params["Intercept"] + t * want.bse["Intercept"])
    assert fit.predict_interval({"x": 0, "h": "p"}).upper[0] == pytest.approx(at_zero)
    assert fit.adjusted(table, {"x": 0, "h": "p"}).upper.iloc[0] == pytest.approx(at_zero)
    assert bars(plot.curve(fit, table, "h", axes(), at={"x": 0}), 0)[0, 1] == pytest.approx(at_zero)
    assert fit.compare(table, "x", [0, 1], "odds_ratio").upper.iloc[0] == pytest.approx(np.exp(slope))
    assert plot.odds_ratios(fit, axes()).collections[0].get_segments()[0][1, 0] == pytest.approx(np.exp(slope))
    upper = band(plot.odds_ratio_curve(fit, table, "x", axes(), reference=0))["max"]
    assert upper.iloc[-1] == pytest.approx(np.exp(slope * table.x.max()))
    for margins in fit.marginal_effects(table), fit.compare(table, "h"):
        np.testing.assert_allclose((margins.upper - margins.iloc[:, 0]) / margins.std_err, t)
    assert f">{np.exp(slope):.3f}<" in fit.report(table)._repr_html_()


@pytest.mark.parametrize("term", ["C(w * 2)", "cut(w, [0, 1, 3])", "C(w // 2, Sum)"])
def test_a_computed_factor_has_the_fitted_value_wherever_there_are_rows(table, term):
    fit = lf.fit(f"y ~ {term}", table)
    line = dict(plot.curve(fit, table, "w", axes()).lines[0].get_xydata())
    np.testing.assert_allclose([line[w] for w in (1, 2, 3)], fit.predict({"w": [1, 2, 3]}))


def test_observed_proportions_are_those_of_deciles_with_wilson_limits(table):
    ax = plot.curve(lf.fit("y ~ x", table), table, "x", ax=axes())
    deciles = table.groupby(pd.qcut(table.x, 10), observed=True)
    np.testing.assert_allclose(dots(ax), deciles[["x", "y"]].mean())
    np.testing.assert_allclose(bars(ax).T, proportion_confint(deciles.y.sum(), deciles.size(), method="wilson"))


def test_weights_and_trials_draw_what_the_repeated_rows_do(table):
    repeated, counted = table.loc[table.index.repeat(table.w)], table.assign(y=table.y * table.w)
    want = plot.curve(lf.fit("y ~ x + z", repeated), repeated, "x", ax=axes())
    for data, options in (table, {"freq_weights": "w"}), (counted, {"trials": "w"}):
        got = plot.curve(lf.fit("y ~ x + z", data, **options), data, "x", ax=axes())
        np.testing.assert_allclose(got.lines[0].get_xydata(), want.lines[0].get_xydata())
        np.testing.assert_allclose(dots(got), dots(want))


def test_sampled_rows_get_no_binomial_limits(table):
    assert not plot.curve(lf.fit("y ~ x", table, sampling_weights="u"), table, "x", ax=axes()).containers[0].has_yerr


@pytest.mark.parametrize(("term", "column"), [("g", "g"), ("C(w)", "w"), ("I(h == 'q')", "h"), ("flag", "flag")])
def test_a_factor_gets_a_point_for_each_level(table, term, column):
    table = table.assign(flag=table.x > 0)
    ax = plot.curve(lf.fit(f"y ~ {term}", table), table, column, ax=axes())
    shares = table.groupby(column).y.mean()
    assert labels(ax.get_xticklabels()) == list(map(str, shares.index))
    np.testing.assert_allclose([dots(ax, 0)[:, 1], dots(ax, 1)[:, 1]], [shares, shares])


def test_a_number_with_few_values_gets_a_point_for_each(table):
    ax = plot.curve(lf.fit("y ~ w", table), table, "w", ax=axes())
    np.testing.assert_allclose(dots(ax), table.groupby("w").y.mean().reset_index())


def test_the_line_has_a_gap_where_a_transform_is_undefined(table):
    table = table[table.x.abs() > 0.5]
    x, line = plot.curve(lf.fit("y ~ sqrt(abs(x) - 0.5)", table), table, "x", ax=axes()).lines[0].get_data()
    np.testing.assert_array_equal(np.isnan(line), abs(x) < 0.5)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_fit_from_arrays_has_a_curve(table, form):
    X = table[["x", "u"]].to_numpy()
    want = sm.Logit(table.y.to_numpy(), sm.add_constant(X)).fit(disp=0)
    ax = plot.curve(lf.fit_arrays(form(X), table.y), (form(X), table.y), "x2", ax=axes(), at={"x1": 0.5})
    u, line = ax.lines[0].get_data()
    assert (u[0], u[-1]) == (table.u.min(), table.u.max())
    np.testing.assert_allclose(line, want.predict(np.column_stack([u * 0 + 1, u * 0 + 0.5, u])))


def test_streamed_rows_draw_few_points_and_the_exact_area(tmp_path):
    table, path = make_table(60_000), tmp_path / "long.parquet"
    table.to_parquet(path, row_group_size=5000)
    fit = lf.fit("y ~ x + g", path, memory_limit="400KB")
    ax, area = plot.roc(fit, path, ax=axes()), roc_auc_score(table.y, fit.predict(table))
    fpr, tpr = ax.lines[0].get_data()
    assert len(fpr) <= 1000
    assert np.trapezoid(tpr, fpr) == pytest.approx(area, abs=1e-4)
    assert f"AUC {area:.3f}" in ax.lines[0].get_label()
    deciles = table.groupby(pd.qcut(table.x, 10), observed=True)[["x", "y"]].mean()
    np.testing.assert_allclose(dots(plot.curve(fit, path, "x", ax=axes())), deciles)


@pytest.mark.parametrize(("rows", "groups"), [(20, 4), (500, 10)])
def test_calibration_has_fewer_groups_for_few_rows(rows, groups):
    table = make_table(rows)
    table["p"] = smf.logit("y ~ x", table).fit(disp=0).predict()
    want = table.groupby(pd.qcut(table.p, groups), observed=True)[["p", "y"]].mean()
    np.testing.assert_allclose(dots(plot.calibration(lf.fit("y ~ x", table), table, ax=axes())), want)


def test_odds_ratios_mark_infinite_and_aliased_terms(table):
    table = table.assign(y=table.y.mask(table.g == "c", 1), twice=2 * table.x)
    with pytest.warns((lf.AliasWarning, lf.SeparationWarning)):
        fit = lf.fit("y ~ x + twice + g", table)
    want = smf.logit("y ~ x + g", table[table.g != "c"]).fit(disp=0).params
    ax = plot.odds_ratios(fit, ax=axes(), per={"x": 2})
    assert labels(ax.get_yticklabels()) == ["x (per 2)", "twice", "g[T.b]", "g[T.c]"]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.exp([2 * want["x"], want["g[T.b]"]]))
    assert labels(ax.texts) == ["aliased", "separated: infinite"]


def test_many_levels_are_cut_to_a_readable_number():
    table = make_table(3000).assign(site=np.arange(3000) % 60)
    fit = lf.fit("y ~ C(site)", table)
    ax = plot.odds_ratios(fit, ax=axes())
    assert (len(ax.get_yticks()), ax.get_title("left")[:12]) == (40, "The 40 of 59")
    assert plot.curve(fit, table, "site", ax=axes()).get_title("left") == "The 30 rarest levels are not shown."


def test_names_are_shown_literally(table):
    name = r"_$\oops{$"
    table = table.assign(**{name: table.g.replace("b", name)}, y=table.y.map({0: "no", 1: name}))
    fit = lf.fit(f"y ~ `{name}` + x", table, event=name)
    drawn = plot.curve(fit, table, name, axes()), plot.curve(fit, table, "x", axes()), plot.odds_ratios(fit, axes())
    for ax in drawn:
        image = io.StringIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(image, format="svg")
        assert name in image.getvalue()


def test_without_axes_a_plot_opens_a_figure(table):
    plt.switch_backend("agg")
    ax = plot.roc(lf.fit("y ~ x", table), table)
    assert ax is plt.gca()
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("x", "at", "message"),
    [
        ("z", {}, "'z' is not a column that the model"),
        ("x", {"g": "d"}, "no level 'd'"),
        ("g", {"x": "high"}, "must give a number"),
        ("x", {"x": 1}, "cannot hold it fixed"),
        ("x", {"g": ["a", "b"]}, "use by="),
    ],
)
def test_a_curve_refuses_what_the_model_does_not_have(table, x, at, message):
    with pytest.raises(lf.DataError, match=message):
        plot.curve(lf.fit("y ~ x + g", table), table, x, at=at)


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("logitfast.plot", "logitfast.render"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(lf.LogitfastError, match=r"logitfast\[plot\]"):
        __import__("logitfast.plot")
