"""Absorbed effects, against the model with dummies: fitted here in NumPy, or as ordinary factors."""

import json
import pickle

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import assert_equal_fits, outcomes
from logitfast.cli import main
from scipy import optimize, sparse, stats
from scipy.sparse.linalg import splu

pytestmark = pytest.mark.filterwarnings("ignore:.*rows for each level:logitfast.DataWarning")

TWO_WAY = "y ~ x + z + g | firm + year"


def make_panel(rows=900, firms=40, years=6, seed=0, spread=0.7):
    rng = np.random.default_rng(seed)
    panel = pd.DataFrame({"firm": rng.integers(0, firms, rows), "year": 2000 + rng.integers(0, years, rows)})
    of_firm = spread * rng.normal(size=firms)[panel.firm]
    of_year = spread * rng.normal(size=years)[panel.year - 2000]
    panel = panel.assign(
        x=rng.normal(size=rows) + 0.5 * of_firm,
        z=50 + 10 * rng.normal(size=rows) + 3 * of_year,
        g=rng.choice(["a", "b", "c"], rows),
        shop=rng.integers(0, 5, rows),
        region=panel.firm % 3,
        site=rng.integers(0, 25, rows),
        w=rng.integers(1, 4, rows),
        shift=0.3 * rng.normal(size=rows) + 2,
    )
    eta = 0.7 * panel.x - 0.03 * (panel.z - 50) + 0.4 * (panel.g == "b") + of_firm + of_year
    return panel.assign(y=outcomes(rng, eta.to_numpy()))


@pytest.fixture(scope="module")
def panel():
    """No row is predicted perfectly."""
    return make_panel(rows=1500, firms=30, spread=0.4)


def dummies(panel, effects):
    return np.hstack([pd.get_dummies(panel[effect]).to_numpy(float) for effect in effects])


def separated_rows(design, y):
    """By a linear programme: the rows that some direction fits better while it fits none worse."""
    rows, columns = design.shape
    signed = design * np.where(y == 1, 1, -1)[:, None]
    bounds = [(None, None)] * columns + [(0, 1)] * rows
    gains = np.r_[np.zeros(columns), -np.ones(rows)]
    best = optimize.linprog(gains, np.hstack([-signed, np.eye(rows)]), np.zeros(rows), bounds=bounds)
    return best.x[columns:] > 0.5


def newton(design, y, offset=0.0):
    """The coefficients, the probabilities, and the generalised inverse of the information."""
    coefficients = np.zeros(design.shape[1])
    step = np.inf
    while np.abs(step).max() > 1e-11:
        p = stats.logistic.cdf(design @ coefficients + offset)
        inverse = np.linalg.pinv(design.T * (p * (1 - p)) @ design, rcond=1e-12, hermitian=True)
        step = inverse @ design.T @ (y - p)
        coefficients += step / max(1, np.abs(design @ step).max() / 3)
    return coefficients, p, inverse


def assert_same_slopes(absorbed, plain, tolerance=1e-7):
    names = absorbed.params.index
    np.testing.assert_allclose((absorbed.params - plain.params[names]) / plain.bse[names], 0, atol=tolerance)
    np.testing.assert_allclose(absorbed.bse, plain.bse[names], rtol=tolerance)
    assert absorbed.llf == pytest.approx(plain.llf, rel=1e-10)


@pytest.mark.parametrize("seed", range(36))
def test_small_panels_equal_the_model_with_dummies(seed):
    rng = np.random.default_rng(seed)
    effects = ["firm", "year", "shop"][: 1 + seed % 3]
    panel = make_panel(int(rng.integers(40, 160)), int(rng.integers(5, 25)), int(rng.integers(3, 12)), seed, spread=1.2)
    if seed % 2:  # two parts that share no firm and no year
        panel["year"] += 100 * (panel.firm % 2)
    design = np.c_[panel.x, dummies(panel, effects)]
    y = panel.y.to_numpy()
    kept = ~separated_rows(design, y)
    formula = f"y ~ x | {' + '.join(effects)}"
    if not kept.any() or np.linalg.matrix_rank(design[kept]) == np.linalg.matrix_rank(design[kept, 1:]):
        with pytest.raises((lf.DataError, lf.SeparationError, lf.SeparationWarning)):  # warnings are errors here
            lf.fit(formula, panel)
        return
    coefficients, p, inverse = newton(design[kept], y[kept])
    fit = lf.fit(formula, panel)
    assert (fit.nobs, fit.n_rows_dropped) == (kept.sum(), (~kept).sum())
    assert fit.params["x"] == pytest.approx(coefficients[0], abs=1e-7 * fit.bse["x"])
    assert fit.bse["x"] == pytest.approx(np.sqrt(inverse[0, 0]), rel=1e-7)
    assert fit.llf == pytest.approx(stats.bernoulli.logpmf(y[kept], p).sum(), rel=1e-9)
    predicted = fit.predict(panel)
    np.testing.assert_allclose(predicted[kept], p, atol=1e-7)
    np.testing.assert_array_equal(predicted[~kept], y[~kept])
    assert fit.df_resid == kept.sum() - np.linalg.matrix_rank(design[kept])


def test_two_effects_separate_rows_though_no_level_has_one_outcome():
    first = make_panel(400, 8, 3, seed=1)
    second = make_panel(400, 8, 3, seed=2)
    second = second.assign(firm=second.firm + 100, year=second.year + 100)
    bridge = first[:15].assign(year=2101, y=1)
    fit = lf.fit(TWO_WAY, pd.concat([first, second, bridge], ignore_index=True))
    assert fit.n_rows_dropped == 15
    assert_equal_fits(fit, lf.fit(TWO_WAY, pd.concat([first, second], ignore_index=True)), 1e-9)
    assert np.isfinite(fit.effects()["firm"]).all()
    assert (fit.predict(bridge) == 1).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": "probit", "offset": "shift"},
        {"link": "cloglog", "cov_type": "HC0"},
        {"freq_weights": "w", "cov_type": "HC1"},
        {"sampling_weights": "w / 7"},
        {"trials": "w + 1", "offset": "20 * shift"},
        {"cluster": "site", "link": "probit"},
        {"cluster": ["site", "shop"], "freq_weights": "w"},
        {"where": "x > -1"},
    ],
    ids=str,
)
def test_options_act_as_they_do_with_dummies(panel, options):
    fit = lf.fit("y ~ x * g + z | firm + year", panel, **options)
    plain = lf.fit("y ~ x * g + z + C(firm) + C(year)", panel, **options)
    assert list(fit.params.index) == ["x", "g[T.b]", "g[T.c]", "z", "x:g[T.b]", "x:g[T.c]"]
    if isinstance(options.get("cluster"), list):  # each sets the negative eigenvalues of its own matrix to zero
        np.testing.assert_allclose(fit.params, plain.params[fit.params.index], rtol=1e-8)
        return
    assert_same_slopes(fit, plain)
    assert (fit.deviance, fit.llnull, fit.df_resid) == pytest.approx((plain.deviance, plain.llnull, plain.df_resid))
    np.testing.assert_allclose(fit.predict(panel), plain.predict(panel), atol=1e-8)
    np.testing.assert_allclose(fit.wald_tests().loc["x:g"], plain.wald_test("x:g"), rtol=1e-6)


def test_many_slopes_and_effects_that_contain_each_other(panel):
    slopes = "bs(x, df=6) + poly(z, 3) + g * shift + C(w)"
    fit = lf.fit(f"y ~ {slopes} | firm + year + region^year + shop", panel, cov_type="HC1")
    with pytest.warns(lf.AliasWarning):
        plain = lf.fit(f"y ~ {slopes} + C(firm) + C(shop) + C(region):C(year)", panel, cov_type="HC1")
    assert_same_slopes(fit, plain)
    assert list(fit.effects()) == ["firm", "year", "region:year", "shop"]
    assert (fit.effects()["year"] == 0).all()
    np.testing.assert_allclose(fit.predict(panel), plain.predict(panel), atol=1e-8)


def test_effects_are_those_of_the_dummies(panel):
    named = panel.assign(firm="f" + panel.firm.astype(str).str.zfill(2), day=pd.to_datetime(panel.year.astype(str)))
    effects = lf.fit("y ~ x | firm + day", named).effects()
    plain = lf.fit("y ~ 0 + firm + x + C(year)", named).params
    assert list(effects["firm"].index[:2]) == ["f00", "f01"]
    assert str(effects["day"].index[0]) == "2000-01-01"
    np.testing.assert_allclose(effects["firm"], plain.filter(like="firm"), atol=1e-8)
    np.testing.assert_allclose(effects["day"], [0, *plain.filter(like="year")], atol=1e-8)
    pairs = lf.fit("y ~ 1 | g:year", panel).effects()["g:year"]
    pd.testing.assert_series_equal(pairs, lf.logit(panel.groupby(["g", "year"]).y.mean()), check_names=False)


@pytest.mark.parametrize(
    ("cluster", "counted"), [("region", 2 + 5), ("firm", 2 + 5), ("firm:year", 2 + 29 + 5), ("site", 2 + 29 + 5)]
)
def test_nested_effects_are_not_counted_in_the_clustered_factor(panel, cluster, counted):
    design = np.c_[panel.x, dummies(panel, ["firm", "year"])]
    _, p, inverse = newton(design, panel.y.to_numpy())
    influence = ((panel.y - p) * (design @ inverse[0])).groupby([panel[name] for name in cluster.split(":")]).sum()
    factor = len(influence) / (len(influence) - 1) * (len(panel) - 1) / (len(panel) - counted)
    fit = lf.fit("y ~ x | firm + year", panel, cluster=cluster)
    assert fit.bse["x"] == pytest.approx(np.sqrt(factor * (influence**2).sum()), rel=1e-8)


def make_workers(workers, firms, years, movers, seed=0):
    """Few workers move, and only to the next firms on a line."""
    rng = np.random.default_rng(seed)
    worker = np.repeat(np.arange(workers), years)
    moved = (rng.random(workers) < movers)[worker] & (np.tile(np.arange(years), workers) >= years // 2)
    firm = rng.integers(0, firms, workers)[worker] + moved * rng.integers(1, 3, workers)[worker]
    x = rng.normal(size=len(worker)) + firm / firms
    trend = firm / firms + 0.01 * rng.normal(size=len(worker))
    y = outcomes(rng, 0.5 * x + 0.3 * rng.normal(size=workers)[worker])
    return pd.DataFrame({"worker": worker, "firm": firm, "x": x, "trend": trend, "y": y})


def test_poorly_connected_effects_are_solved_exactly():
    data = make_workers(6000, 400, 20, movers=0.3)
    fit = lf.fit("y ~ x + trend | worker + firm", data, cov_type="HC0")
    p = fit.predict(data)
    kept = (p > 0) & (p < 1)
    codes = [pd.factorize(data[name][kept])[0] for name in ("worker", "firm")]
    levels = [
        sparse.csr_array((np.ones(len(effect_codes)), (np.arange(len(effect_codes)), effect_codes)))
        for effect_codes in codes
    ]
    design = sparse.hstack([data[["x", "trend"]][kept].to_numpy(), *levels], format="csr", dtype=float)
    residuals = (data.y - p)[kept].to_numpy()
    information = design.T @ sparse.diags_array((p * (1 - p))[kept]) @ design
    # The ridge only fixes the constant that can pass between the two effects.
    solver = splu(sparse.csc_array(information + 1e-12 * sparse.eye_array(design.shape[1])))
    influence = residuals[:, None] * (design @ solver.solve(np.eye(design.shape[1], 2)))
    np.testing.assert_allclose(influence.sum(axis=0) / fit.bse, 0, atol=1e-7)
    np.testing.assert_allclose(np.sqrt((influence**2).sum(axis=0)), fit.bse, rtol=1e-6)
    assert np.abs(design @ solver.solve(design.T @ residuals)).max() < 1e-6


def test_terms_that_the_effects_span_are_aliased(panel):
    data = panel.assign(size=1e6 + np.sqrt(panel.firm), age=panel.year - 1950 - panel.firm / 7)
    with pytest.warns(lf.AliasWarning, match="'size', 'age', 'I.x . age.'.*effects"):
        fit = lf.fit("y ~ size + x + age + I(x + age) + z | firm + year", data, cluster="firm")
    without = lf.fit("y ~ x + z | firm + year", data, cluster="firm")
    assert list(fit.params.dropna().index) == ["x", "z"]
    np.testing.assert_allclose(fit.coef_table().loc[["x", "z"]], without.coef_table(), rtol=1e-8)
    assert np.isnan(fit.marginal_effects(data, "size").effect).all()


def test_a_term_that_the_effects_nearly_span_keeps_its_digits(panel):
    data = panel.assign(near=panel.year + np.sqrt(panel.firm) + 1e-6 * panel.x)
    fit = lf.fit("y ~ near + z | firm + year", data)
    scaled = lf.fit("y ~ x + z | firm + year", data)
    np.testing.assert_allclose(fit.params * [1e-6, 1], scaled.params, rtol=1e-5)
    np.testing.assert_allclose(fit.bse * [1e-6, 1], scaled.bse, rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("hidden", [0, 1], ids=["alone", "with the effects"])
def test_a_slope_that_separates_some_rows_is_infinite(panel, link, hidden):
    rare = (panel.y == 1) & (panel.site == 3)
    data = panel.assign(rare=rare + hidden * (panel.firm / 10 - panel.year % 2))
    with pytest.warns(lf.SeparationWarning, match="'rare' cannot be finite"):
        fit = lf.fit("y ~ x + rare | firm + year", data, link=link)
    rest = lf.fit("y ~ x | firm + year", data[~rare], link=link)
    assert fit.params["rare"] == np.inf
    assert (fit.params["x"], fit.bse["x"], fit.nobs) == pytest.approx((rest.params["x"], rest.bse["x"], rest.nobs))
    assert np.isnan(fit.wald_tests().chi2["rare"])
    assert not np.isfinite(fit.contrast({"rare": 1, "x": 1}).iloc[0])
    for model in fit, pickle.loads(pickle.dumps(fit)):
        np.testing.assert_allclose(model.predict(data), np.where(rare, 1, rest.predict(data)), atol=1e-8)


def test_a_slope_that_separates_every_group_is_an_error(panel):
    data = panel.assign(y=(panel.x > panel.groupby("firm").x.transform("median")).astype(int))
    with pytest.raises(lf.SeparationError, match="effects together"):
        lf.fit("y ~ x + z | firm", data)


def test_the_correction_is_the_published_formula(panel):
    levels = dummies(panel, ["firm", "year"])
    slopes = panel[["x", "z"]].to_numpy()
    y = panel.y.to_numpy()
    coefficients, p, inverse = newton(np.c_[slopes, levels], y)
    w = p * (1 - p)
    residuals = slopes - levels @ np.linalg.lstsq(levels * np.sqrt(w)[:, None], slopes * np.sqrt(w)[:, None])[0]
    terms = (levels.T @ (residuals * (w * (1 - 2 * p))[:, None]) / (levels.T @ w)[:, None]).sum(axis=0)
    corrected = coefficients[:2] + inverse[:2, :2] @ terms / 2
    _, p, _ = newton(levels, y, slopes @ corrected)
    design = np.c_[slopes, levels]
    variances = np.diag(np.linalg.pinv(design.T * (p * (1 - p)) @ design, rcond=1e-12, hermitian=True))
    fit = lf.fit("y ~ x + z | firm + year", panel, bias_correction=True)
    np.testing.assert_allclose(fit.params, corrected, rtol=1e-8)
    np.testing.assert_allclose(fit.bse, np.sqrt(variances[:2]), rtol=1e-7)
    np.testing.assert_allclose(fit.predict(panel), p, atol=1e-8)
    with pytest.raises(lf.DataError, match="corrected"):
        fit.lr_tests(panel)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_correction_removes_most_of_the_bias(link):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(8000), 10)
    x = rng.normal(size=len(person))
    eta = 0.5 * x + 0.4 * rng.normal(size=8000)[person]
    curve = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}[link]
    data = {"y": rng.random(len(x)) < curve.cdf(eta), "x": x, "person": person}
    plain, corrected = (
        lf.fit("y ~ x | person", data, link=link, bias_correction=corrects) for corrects in (False, True)
    )
    assert plain.params["x"] > 0.55
    assert abs(corrected.params["x"] - 0.5) < (plain.params["x"] - 0.5) / 3


@pytest.mark.parametrize("options", [{}, {"cluster": "site", "link": "probit"}, {"sampling_weights": "w"}], ids=str)
def test_averages_and_their_errors_are_those_of_the_dummies(panel, options):
    fit = lf.fit("y ~ x * g + I(z ** 2) | firm + year", panel, **options)
    plain = lf.fit("y ~ x * g + I(z ** 2) + C(firm) + C(year)", panel, **options)
    for ask in (
        lambda model: model.marginal_effects(panel, ["x", "z", "g"]),
        lambda model: model.marginal_effects(panel, "x", by="year", where="shop < 2"),
        lambda model: model.adjusted(panel, at={"x": [0, 1]}),
        lambda model: model.compare(panel, "g", scale="ratio"),
    ):
        pd.testing.assert_frame_equal(ask(fit), ask(plain), rtol=1e-6)


def test_dropped_rows_count_as_zero_in_marginal_effects():
    data = make_panel(600, 100, spread=1.5)
    fit = lf.fit("y ~ x | firm + year", data)
    p = fit.predict(data)
    assert fit.n_rows_dropped == np.isin(p, [0, 1]).sum() > 50
    effects = fit.marginal_effects(data)
    assert effects.effect["x"] == pytest.approx(fit.params["x"] * np.mean(p * (1 - p)))
    on_kept = fit.marginal_effects(data.assign(kept=(p > 0) & (p < 1)), where="kept")
    assert effects.std_err["x"] == pytest.approx(on_kept.std_err["x"] * fit.nobs / len(data))
    assert fit.compare(data, "x", [0, 1], scale="odds_ratio").estimate.iloc[0] == pytest.approx(np.exp(fit.params["x"]))
    for others in data.drop(columns="y"), data[:300]:
        elsewhere = fit.marginal_effects(others)
        assert np.isfinite(elsewhere.effect["x"]) and np.isnan(elsewhere.std_err["x"])
        assert "rows of the fit" in str(elsewhere)


def test_likelihood_ratio_tests_and_diagnostics(panel):
    fit = lf.fit(TWO_WAY, panel)
    plain = lf.fit("y ~ x + z + g + C(firm) + C(year)", panel)
    tests = fit.lr_tests(panel)
    np.testing.assert_allclose(tests, plain.lr_tests(panel).loc[["x", "z", "g"]], rtol=1e-6)
    np.testing.assert_allclose(fit.lr_test(lf.fit("y ~ x + z | year + firm", panel)), tests.loc["g"], rtol=1e-6)
    np.testing.assert_allclose(fit.evaluate(panel), plain.evaluate(panel), atol=1e-7)
    assert "firm, year" in str(lf.table({"With effects": fit}))
    with pytest.raises(lf.DataError, match="different effects"):
        fit.lr_test(lf.fit("y ~ x | firm", panel))
    with pytest.raises(lf.DataError, match="not offered"):
        fit.odds_ratios(method="profile", data=panel)
    with pytest.raises(lf.DataError, match="cannot express"):
        fit.to_sql()


def test_likelihood_ratio_tests_refuse_rows_with_other_levels(panel):
    fit = lf.fit(TWO_WAY, panel)
    rows = pd.DataFrame(panel)
    np.testing.assert_allclose(fit.lr_tests(rows[::-1]), fit.lr_tests(rows), rtol=1e-6)
    with pytest.raises(lf.DataError, match="not the rows"):
        fit.lr_tests(rows.assign(year=np.random.default_rng(0).permutation(rows["year"])))


def test_a_slope_that_separates_whole_levels_keeps_its_degree_of_freedom(panel):
    data = panel.assign(rare=(panel.y == 1) & panel.firm.isin(panel.firm.unique()[:3]))
    with pytest.warns(lf.SeparationWarning):
        fit = lf.fit("y ~ x + rare | firm + year", data)
    tests = fit.lr_tests(data)
    assert list(tests.df) == [1, 1]
    assert tests.chi2["rare"] == pytest.approx(2 * (fit.llf - lf.fit("y ~ x | firm + year", data).llf))


@pytest.mark.parametrize("plot", ["curve", "odds_ratio_curve"])
def test_curves_and_their_bands_are_those_of_the_dummies(panel, plot):
    from matplotlib.figure import Figure

    def band(formula):
        axes = getattr(lf.plot, plot)(lf.fit(formula, panel), panel, "x", Figure().subplots())
        return axes.collections[0].get_paths()[0].vertices

    np.testing.assert_allclose(band("y ~ x + z | firm"), band("y ~ x + z + C(firm)"), rtol=1e-6)


def test_rows_that_the_fit_cannot_score(panel):
    apart = panel.assign(year=panel.year + 100 * (panel.firm % 2))
    fit = lf.fit("y ~ x | firm + year", apart)
    new = pd.DataFrame({"x": 0.0, "firm": [0, 0, 99, None], "year": [2000, 2100, 2000, 2000]})
    assert np.isnan(fit.predict(new, unseen="nan")).tolist() == [False, True, True, True]
    with pytest.raises(lf.DataError, match="'firm' has the level 99 in row 2"):
        fit.predict(new)
    with pytest.raises(lf.DataError, match="absorbed effect"):
        fit.adjusted(apart, at={"year": 2000})


def test_missing_values_drop_rows():
    data = make_panel(30_000, 300).astype({"year": float})
    data.loc[::97, "x"] = np.nan
    data.loc[::101, "year"] = np.nan
    fit = lf.fit(TWO_WAY, data)
    assert fit.n_missing == len(data) - len(data.dropna())
    assert_same_slopes(fit, lf.fit(TWO_WAY, data.dropna()))


@pytest.fixture(scope="module")
def large():
    data = make_panel(60_000, 9000, 30, spread=1)
    return data.assign(firm="firm " + data.firm.astype(str))


def test_threads_change_no_bit(large):
    one, three = (lf.fit(TWO_WAY, large, cluster="site", threads=threads) for threads in (1, 3))
    assert pickle.dumps(one.coef_table().to_dict()) == pickle.dumps(three.coef_table().to_dict())
    np.testing.assert_array_equal(one.effects()["firm"], three.effects()["firm"])


@pytest.mark.parametrize("form", ["file", "stream", "frame"])
def test_streamed_fits_equal_the_one_in_memory(large, form, tmp_path):
    options = {"cluster": ["region", "site"], "freq_weights": "w", "bias_correction": True}
    large.to_parquet(tmp_path / "panel.parquet", row_group_size=5000)
    data = {"file": tmp_path / "panel.parquet", "stream": pa.table(large).to_reader(5000), "frame": large}[form]
    streamed = lf.fit(TWO_WAY, data, memory_limit="4MB", **options)
    held = lf.fit(TWO_WAY, large, **options)
    assert_equal_fits(streamed, held, 1e-8)
    pd.testing.assert_series_equal(streamed.effects()["firm"], held.effects()["firm"], atol=1e-8)


def test_a_saved_model_is_whole_and_grows_with_the_levels(large, tmp_path):
    fit = lf.fit("y ~ x + g | firm + region:year", large, cluster="firm")
    fit.save(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 100 * 9000
    for loaded in lf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert loaded.summary() == fit.summary()
        np.testing.assert_array_equal(loaded.predict(large), fit.predict(large))
        pd.testing.assert_series_equal(loaded.effects()["region:year"], fit.effects()["region:year"])
    pd.testing.assert_frame_equal(loaded.marginal_effects(large), fit.marginal_effects(large))


def test_the_summary_fits_a_screen_and_counts_what_was_dropped(large):
    fit = lf.fit(TWO_WAY, large)
    one_outcome = (large.groupby("firm").y.nunique() == 1).sum()
    lines = fit.summary().splitlines()
    assert len(lines) < 40
    assert f"{fit.n_rows_dropped:,} that the effects predict perfectly" in fit.summary()
    [firms] = (line.split() for line in lines if line.startswith("firm"))
    used = large.firm.nunique() - one_outcome
    assert firms == ["firm", f"{used:,}", f"{fit.nobs / used:.1f}", f"{one_outcome:,}", "0"]


def test_the_command_line_fits_and_predicts(panel, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel.to_csv("panel.csv", index=False)
    fit = lf.fit(TWO_WAY, panel, bias_correction=True)
    assert main(["fit", TWO_WAY, "panel.csv", "--bias-correction", "--format", "json", "--save", "model.json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [entry["coef"] for entry in printed["coefficients"]] == pytest.approx(list(fit.params))
    assert [entry["levels"] for entry in printed["effects"]] == [30, 6]
    assert main(["predict", "model.json", "panel.csv", "--output", "scores.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("scores.csv").probability, fit.predict(panel))


@pytest.mark.filterwarnings("error")
def test_short_groups_warn_of_bias():
    exposures = [(1, 0)] * 60 + [(0, 1)] * 20 + [(1, 1)] * 30 + [(0, 0)] * 40
    pairs = pd.DataFrame({"pair": np.repeat(np.arange(150), 2), "y": [1, 0] * 150, "e": np.ravel(exposures)})
    for formula in "y ~ e + C(pair)", "y ~ e | pair":
        with pytest.warns(lf.DataWarning, match="2 rows for each level.*strata="):
            assert np.exp(lf.fit(formula, pairs).params["e"]) == pytest.approx(3**2)
    lf.fit("y ~ e | pair", pairs, bias_correction=True)


@pytest.mark.parametrize(
    ("formula", "options", "error", "words"),
    [
        ("y ~ x | id", {}, lf.DataError, "no rows are left"),
        ("y ~ x |", {}, lf.FormulaError, "an effect should stand here"),
        ("y ~ x | firm | year", {}, lf.FormulaError, "cannot follow an effect"),
        ("y ~ x | firm[x]", {}, lf.FormulaError, "Slopes that vary"),
        ("y ~ x | poly(z, 2)", {}, lf.FormulaError, "set of labels"),
        ("y ~ x | y", {}, lf.FormulaError, "also a predictor"),
        ("y ~ x | log(shop)", {}, lf.DataError, "not a finite number"),
        ("y ~ x", {"bias_correction": True}, lf.DataError, "needs some"),
        ("y ~ x | firm", {"firth": True}, lf.DataError, "cannot go with firth"),
        ("y ~ x | firm", {"penalty": 0.1}, lf.DataError, "cannot go with a penalty"),
        ("y ~ x | firm", {"cov_type": "HC3"}, lf.DataError, "leverage"),
        ("y ~ x | firm", {"strata": "site"}, lf.DataError, "strata= cannot go with effects"),
    ],
)
def test_what_has_no_meaning_is_refused(panel, formula, options, error, words):
    with pytest.raises(error, match=words):
        lf.fit(formula, panel.assign(id=range(len(panel))), **options)


def test_a_dot_leaves_out_the_effects(panel):
    assert list(lf.fit("y ~ . | firm", panel[["y", "x", "firm", "z"]]).params.index) == ["x", "z"]


@pytest.mark.cluster
@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
@pytest.mark.parametrize("name", ["dask", "spark"])
@pytest.mark.parametrize("cluster", ["region", "firm"])
def test_groups_that_span_partitions_give_the_fit_in_memory(name, cluster, request):
    data = make_panel(3000, 400, 8, spread=1)
    frame = request.getfixturevalue(name).frame([data[:100], data[100:100], data[100:1800], data[1800:]])
    got, want = (lf.fit(TWO_WAY, rows, cluster=cluster) for rows in (frame, data))
    assert_equal_fits(got, want)
    pd.testing.assert_series_equal(got.effects()["firm"], want.effects()["firm"], atol=1e-7)
