"""Multinomial and ordinal fits: their estimates, their response, what they refuse, and where their rows come from."""

import pickle
import warnings

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from conftest import assert_equal_fits
from numpy.testing import assert_allclose, assert_array_equal
from outcome_tables import FAMILIES, design, make_outcomes, quiet_fit
from scipy import optimize, sparse
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

each_family = pytest.mark.parametrize("family", FAMILIES)
FORMULA = "y ~ x + z + g"


@pytest.fixture
def table():
    return make_outcomes(500)


@pytest.mark.parametrize("seed", range(6))
def test_multinomial_agrees_with_statsmodels(seed):
    table = make_outcomes(300 + 70 * seed, seed, levels=3 + seed % 3)
    options = [{}, {"cov_type": "HC0"}][seed % 2]
    fit = lf.fit(FORMULA, table, family="multinomial", **options)
    want = sm.MNLogit(table.y, design(table)).fit(method="newton", tol=1e-12, disp=0, **options)
    assert_allclose(fit.params, want.params.to_numpy().T.ravel(), rtol=1e-7)
    assert_allclose(fit.bse, want.bse.to_numpy().T.ravel(), rtol=1e-7)
    assert_allclose(fit.predict(table), want.predict(), rtol=1e-7)
    for name in "llf", "llnull", "llr", "aic", "bic", "df_model", "df_resid":
        assert getattr(fit, name) == pytest.approx(getattr(want, name), rel=1e-6), name
    assert fit.pseudo_r2["mcfadden"] == pytest.approx(want.prsquared, rel=1e-6)


def ordinal_loglikes(model, slopes):
    """Each row's log-likelihood in statsmodels, which keeps the logs of the steps between thresholds."""
    return lambda params: model.loglikeobs(np.r_[params[: slopes + 1], np.log(np.diff(params[slopes:]))])


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("seed", range(3))
def test_ordinal_agrees_with_statsmodels(seed, link):
    table = make_outcomes(300, seed, levels=3 + seed)
    X = design(table).iloc[:, 1:]
    model = OrderedModel(table.y, X, offset=table.u.to_numpy() / 4, distr=link)
    want = model.fit(method="newton", disp=0)
    fit = lf.fit(FORMULA, table, family="ordinal", link=link, offset="u / 4")
    slopes = X.shape[1]
    params = np.r_[want.params.iloc[:slopes], model.transform_threshold_params(want.params.to_numpy())[1:-1]]
    assert_allclose(fit.params, params, atol=1e-5)
    assert fit.llf == pytest.approx(want.llf, rel=1e-9)
    assert fit.df_model == slopes
    assert_allclose(fit.predict(table), want.predict(), atol=1e-5)
    loglikes = ordinal_loglikes(model, slopes)
    bread = np.linalg.inv(-approx_hess(params, lambda point: loglikes(point).sum()))
    assert_allclose(fit.bse, np.sqrt(np.diag(bread)), rtol=1e-4)
    scores = approx_fprime(params, loglikes, centered=True)
    robust = lf.fit(FORMULA, table, family="ordinal", link=link, offset="u / 4", cov_type="HC0")
    assert_allclose(robust.bse, np.sqrt(np.diag(bread @ scores.T @ scores @ bread)), rtol=1e-4)


@each_family
@pytest.mark.parametrize(
    "options",
    [{}, {"freq_weights": "w"}, {"sampling_weights": "u"}, {"cluster": "site"}, {"cluster": "site + w"}],
    ids=str,
)
def test_with_two_levels_it_is_the_binary_logit(family, options):
    table = make_outcomes(400, levels=2)
    binary = lf.fit(FORMULA, table, **options)
    fit = lf.fit(FORMULA, table, family=family, **options)
    params = binary.params.to_numpy()
    bse = binary.bse.to_numpy()
    if family == "ordinal":
        params = np.r_[params[1:], -params[0]]
        bse = np.roll(bse, -1)
    assert_allclose(fit.params, params, rtol=1e-7)
    assert_allclose(fit.bse, bse, rtol=1e-7)
    for name in "llf", "llnull", "llr", "llr_pvalue", "deviance", "null_deviance", "aic", "df_model", "pseudo_r2":
        assert_allclose(getattr(fit, name), getattr(binary, name), rtol=1e-6, err_msg=name)
    for kind in "probability", "logit", "odds":
        assert_allclose(fit.predict(table, kind)[:, -1], binary.predict(table, kind), rtol=1e-6, atol=1e-9)
    assert_allclose(fit.wald_tests(), binary.wald_tests(), rtol=1e-6)
    assert_allclose(fit.marginal_effects(table).loc[1], binary.marginal_effects(table), rtol=1e-6)
    assert_allclose(fit.predict_interval(table).xs(1, level="outcome", axis=1), binary.predict_interval(table), 1e-6)


@each_family
def test_frequency_weights_repeat_rows(family, table):
    repeated = table.loc[table.index.repeat(table.w)]
    assert_equal_fits(lf.fit(FORMULA, table, family=family, freq_weights="w"), lf.fit(FORMULA, repeated, family=family))


@each_family
def test_arrays_and_sparse_matrices_give_the_formulas_fit(family, table):
    want = lf.fit("y ~ x + z", table, family=family)
    X = table[["x", "z"]].to_numpy()
    for matrix in X, sparse.csr_array(X):
        fit = lf.fit_arrays(matrix, table.y.to_numpy(float), names=["x", "z"], family=family)
        assert_equal_fits(fit, want)
        assert_allclose(fit.predict(matrix), want.predict(table), rtol=1e-7)
        assert_allclose(fit.evaluate((matrix, table.y)), want.evaluate(table), rtol=1e-7)
        assert_allclose(fit.lr_tests((matrix, table.y)), want.lr_tests(table), rtol=1e-6)


@each_family
def test_streamed_rows_and_any_threads_give_the_same_fit(family, tmp_path):
    table = make_outcomes(40_000).sort_values("y")
    table.loc[[5, 77], "y"] = np.nan
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=3000, index=False)
    options = {"family": family, "cluster": "site"}
    want = lf.fit(FORMULA, table, threads=1, **options)
    assert want.n_missing == 2
    assert_array_equal(lf.fit(FORMULA, table, threads=3, **options).coef_table(), want.coef_table())
    streamed = lf.fit(FORMULA, tmp_path / "rows.parquet", memory_limit="1MB", **options)
    assert_equal_fits(streamed, want)
    assert_allclose(streamed.predict(tmp_path / "rows.parquet"), want.predict(table), rtol=1e-6)
    assert_allclose(streamed.evaluate(tmp_path / "rows.parquet"), want.evaluate(table), rtol=1e-7)


@each_family
def test_each_group_has_its_own_fit(family, table, tmp_path):
    fits = lf.fit_groups(FORMULA, table, by="h", family=family)
    fits.save(tmp_path / "groups.json")
    for result in fits, lf.load(tmp_path / "groups.json"):
        for key, rows in table.groupby("h"):
            want = lf.fit(FORMULA, rows, family=family)
            assert type(result[key]) is type(want)
            assert_equal_fits(result[key], want)
            assert list(result.params[key].index) == list(want.params.index)
            assert_allclose(result.coef_table().loc[key], want.coef_table(), rtol=1e-5)
            assert_allclose(result.predict(table)[table.h == key], want.predict(rows), rtol=1e-6)


@pytest.mark.parametrize("lacking", [[1], [2], [1, 2]])
@pytest.mark.parametrize("options", [{}, {"cluster": "site", "offset": "z"}])
def test_a_group_without_inner_ordinal_levels_is_fitted_without_them(lacking, options, table, tmp_path):
    table = table[(table.h == "p") | ~table.y.isin(lacking)]
    rows = table[table.h == "q"]
    alone = lf.fit("y ~ x + g", rows, family="ordinal", **options)
    lf.fit_groups("y ~ x + g", table, by="h", family="ordinal", **options)["q"].save(tmp_path / "model.json")
    fit = lf.load(tmp_path / "model.json")
    assert list(fit.params.index[fit.params.isna()]) == [f"{level}|{level + 1}" for level in lacking]
    assert_allclose(fit.params.dropna(), alone.params, rtol=1e-9)
    assert_allclose(fit.bse.dropna(), alone.bse, rtol=1e-9)
    assert_allclose([fit.llf, fit.llr, fit.df_model], [alone.llf, alone.llr, alone.df_model], rtol=1e-9)
    assert_allclose(fit.predict(rows), np.insert(alone.predict(rows), [lacking[0]] * len(lacking), 0, axis=1))


@pytest.mark.parametrize("lacking", [[0], [1], [3], [0, 1], [0, 3]])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "site"}])
@each_family
def test_an_outcome_that_a_group_lacks_counts_in_no_test(family, lacking, options, table):
    table = table[(table.h == "p") | ~table.y.isin(lacking)]
    rows = table[table.h == "q"]
    alone = lf.fit("y ~ x + g", rows, family=family, **options)
    fit = lf.fit_groups("y ~ x + g", table, by="h", family=family, **options)["q"]
    for name in "df_model", "df_resid", "llf", "llr", "llr_pvalue", "aic", "bic":
        assert getattr(fit, name) == pytest.approx(getattr(alone, name), rel=1e-5), name
    assert_allclose(fit.wald_tests(), alone.wald_tests(), rtol=1e-4)
    if "cluster" not in options:
        assert_allclose(fit.lr_tests(rows), alone.lr_tests(rows), rtol=1e-5)


def test_a_group_that_lacks_an_outcome_names_it(table):
    fits = lf.fit_groups("mode ~ x", table[(table.h == "p") | (table["mode"] != "bus")], by="h", family="multinomial")
    assert fits["q"].params["bus", "Intercept"] == -np.inf
    assert "'bus' never occurs" in " ".join(fits["q"].summary().split())
    fits = lf.fit_groups("mode ~ x", table[(table.h == "p") | (table["mode"] == "bus")], by="h", family="multinomial")
    assert "only one outcome" in fits.status().reason["q"]


@each_family
def test_a_saved_or_pickled_fit_is_the_same(family, table, tmp_path):
    table = table[(table.g != "c") | (table.y == 3)].assign(grade=lambda rows: rows.y.map("dcba".__getitem__))
    formula = "C(grade, levels=['d', 'c', 'b', 'a']) ~ 0 + x + g + I(2 * x) + scale(z)"
    fit = quiet_fit(formula, table, family=family, cluster="site")
    fit.save(tmp_path / "model.json")
    for back in lf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert type(back) is type(fit)
        assert back.levels == ["d", "c", "b", "a"]
        assert back.summary() == fit.summary()
        pd.testing.assert_frame_equal(back.coef_table(), fit.coef_table(), check_exact=True)
        assert_array_equal(back.predict(table), fit.predict(table))
        assert_array_equal(back.evaluate(table), fit.evaluate(table))


@each_family
def test_any_earlier_fit_can_be_the_start(family, table):
    want = lf.fit(FORMULA, table, family=family)
    assert lf.fit(FORMULA, table, family=family, start=want).n_iter < want.n_iter
    assert_equal_fits(lf.fit(FORMULA, table, family=family, start=lf.fit("I(y > 1) ~ x", table)), want)


def test_predictions_stream_with_a_column_for_each_level(table):
    fit = lf.fit("mode ~ x + g", table, family="multinomial")
    table.loc[0, "x"] = np.nan
    table.loc[1, "g"] = "new"
    scored = fit.predict_batches(table, keep="site", unseen="nan").read_all()
    assert scored.column_names == ["site", *(f"probability_{level}" for level in fit.levels)]
    assert [column.null_count for column in scored.columns[1:]] == [2] * 4
    assert_array_equal(scored.to_pandas().iloc[:, 1:], fit.predict(table, unseen="nan"))
    assert fit.predict(table[:0]).shape == (0, 4)
    with pytest.raises(lf.DataError, match="'new'"):
        fit.predict(table)
    with pytest.raises(lf.DataError, match="'probability_bus' has the name"):
        fit.predict_batches(table.assign(probability_bus=0), keep="probability_bus")


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_odds_are_of_an_outcome_above_each_threshold(link, table):
    fit = lf.fit(FORMULA, table, family="ordinal", link=link)
    below = fit.predict(table).cumsum(axis=1)[:, :-1]
    assert_allclose(fit.predict(table, "odds"), (1 - below) / below, rtol=1e-9)
    assert fit.predict_batches(table, kind="logit").schema.names == ["logit_0|1", "logit_1|2", "logit_2|3"]


def test_another_baseline_is_the_same_model(table):
    first = lf.fit("mode ~ x", table, family="multinomial")
    other = lf.fit("C(mode, ref='car') ~ x", table, family="multinomial")
    assert first.levels == ["bike", "bus", "car", "walk"]
    assert other.levels == ["car", "bike", "bus", "walk"]
    assert other.params.index.names == ["outcome", "term"]
    assert_allclose(other.params["walk"], first.params["walk"] - first.params["car"], rtol=1e-7)
    assert_allclose(other.predict(table), first.predict(table)[:, [2, 0, 1, 3]], rtol=1e-7)


@each_family
@pytest.mark.parametrize("stored", ["frame", "parquet"])
def test_a_declared_order_is_kept_and_unused_levels_are_dropped(family, stored, table, tmp_path):
    order = ["none", "poor", "fair", "unused", "good", "best"]
    labels = table.y.map(["poor", "fair", "good", "best"].__getitem__)
    data = table.assign(rating=pd.Categorical(labels, order, ordered=family == "ordinal"))
    if stored == "parquet":
        data.to_parquet(tmp_path / "rows.parquet")
        data = tmp_path / "rows.parquet"
    fit = lf.fit("rating ~ x", data, family=family)
    assert fit.levels == ["poor", "fair", "good", "best"]
    assert_allclose(fit.params, lf.fit("y ~ x", table, family=family).params, rtol=1e-9)


def test_outcomes_that_differ_only_in_case_are_pointed_out(table):
    with pytest.warns(lf.DataWarning, match="'mode' has levels that differ .* 'Bus', 'bus'"):
        lf.fit("mode ~ x", table.replace("walk", "Bus"), family="multinomial")


def test_an_ordinal_response_needs_an_order(table, tmp_path):
    unordered = table.assign(mode=table["mode"].astype("category"))
    unordered.to_parquet(tmp_path / "rows.parquet")
    for data in table, unordered, tmp_path / "rows.parquet":
        for response in "mode", "C(mode)":
            with pytest.raises(lf.DataError, match=r"text with no order.*levels="):
                lf.fit(f"{response} ~ x", data, family="ordinal")


def test_bins_of_an_amount_are_an_ordinal_response(table):
    fit = lf.fit("cut(y, [-1, 0, 2, 3], labels=['low', 'mid', 'high']) ~ x", table, family="ordinal")
    assert list(fit.params.index) == ["x", "low|mid", "mid|high"]
    assert_allclose(fit.params, lf.fit("I((y > 0) + (y > 2)) ~ x", table, family="ordinal").params, rtol=1e-9)


def test_the_thresholds_take_the_intercepts_place(table):
    assert_equal_fits(lf.fit("y ~ 0 + g + x", table, family="ordinal"), lf.fit("y ~ g + x", table, family="ordinal"))
    shares = table.y.value_counts(normalize=True).sort_index().cumsum()[:-1]
    assert_allclose(lf.fit("y ~ 1", table, family="ordinal").params, lf.logit(shares), atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mode ~ x", {}, "two outcomes.*family='multinomial'.*family='ordinal'"),
        ("y ~ x", {"family": "poisson"}, "family must be one of"),
        ("y ~ x", {"family": "ordinal", "firth": True}, "firth=True is only for the binary model"),
        ("y ~ x", {"family": "ordinal", "link": "cloglog"}, "only for the binary model"),
        ("y ~ x", {"family": "multinomial", "cov_type": "HC3"}, "only for the binary model"),
        ("y ~ x", {"family": "multinomial", "link": "probit"}, "only the logit link"),
        ("y ~ x", {"family": "multinomial", "offset": "u"}, "offset has no meaning"),
        ("y ~ x + offset(u)", {"family": "multinomial"}, "offset has no meaning"),
        ("y ~ x", {"family": "multinomial", "event": 1}, "event= has no meaning"),
        ("cbind(y, w) ~ x", {"family": "ordinal"}, "freq_weights="),
        ("y ~ x", {"family": "ordinal", "where": "y == 2"}, "only one outcome, 2"),
        ("C(y, ref=1) ~ x", {"family": "ordinal"}, "no baseline"),
        ("C(mode, ref='ship') ~ x", {"family": "multinomial"}, "no level 'ship'"),
        ("C(y, levels=[0, 1]) ~ x", {"family": "ordinal"}, "also hold '2', '3'"),
        ("u ~ x", {"family": "multinomial"}, "looks like an amount"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, options, message, table):
    with pytest.raises(lf.DataError, match=message):
        lf.fit(formula, table, **options)


def test_too_many_outcomes_are_refused_before_any_fit():
    rows = np.arange(60_000)
    data = pa.table({"id": rows, "text": rows.astype(str), "y": rows % 300, "g": rows // 600})
    for response in "id", "text":
        with pytest.raises(lf.TooLargeError, match="more than 1,000 different values"):
            lf.fit(f"{response} ~ g", data, family="multinomial")
    with pytest.raises(lf.TooLargeError, match="300 outcomes and 100 columns"):
        lf.fit("y ~ C(g)", data, family="multinomial")


@each_family
def test_an_aliased_column_is_nan_and_changes_nothing_else(family, table):
    with pytest.warns(lf.AliasWarning, match="twice"):
        fit = lf.fit("y ~ x + twice + g", table.assign(twice=2 * table.x + 1), family=family)
    want = lf.fit("y ~ x + g", table, family=family)
    assert_allclose(fit.coef_table().dropna(how="all"), want.coef_table(), rtol=1e-6)
    assert fit.df_model == want.df_model


@pytest.mark.parametrize(
    ("family", "named"), [("multinomial", "'1: rare', '2: rare', '3: rare'"), ("ordinal", "'rare'")]
)
def test_a_dummy_within_one_cluster_is_named(family, named, table):
    table = table.assign(rare=(table.index < 40).astype(int), site=table.site.mask(table.index < 60, 0))
    with pytest.warns(lf.DataWarning, match=f"clustered error of {named} is too small"):
        lf.fit("y ~ rare + x", table, family=family, cluster="site")


@pytest.mark.parametrize(("outcome", "level"), [("bus", "c"), ("bike", "c"), ("bus", "a"), ("bike", "a")])
def test_an_outcome_that_never_occurs_in_a_level_is_named(outcome, level, table):
    """Either may be a baseline, which makes other coefficients infinite."""
    table = table[(table["mode"] != outcome) | (table.g != level)]
    with pytest.warns(lf.SeparationWarning, match=f"rows '{outcome}' never occurs where g = {level}\\. "):
        fit = lf.fit("mode ~ x + g", table, family="multinomial")
    assert not np.isfinite(fit.params).all()
    assert_array_equal(fit.predict(table)[table.g == level, fit.levels.index(outcome)], 0)
    with warnings.catch_warnings(action="ignore"):
        far = sm.MNLogit(table["mode"], design(table).drop(columns="z")).fit(method="newton", maxiter=25, disp=0)
    assert_allclose(fit.params.xs("x", level="term"), far.params.loc["x"], rtol=1e-6)
    assert_allclose(fit.bse.xs("x", level="term"), far.bse.loc["x"], rtol=1e-4)


def test_an_empty_cell_of_an_interaction_with_a_dummy_is_named(table):
    table = table.assign(old=(table.z > 0).astype(int)).query("mode != 'car' or g != 'b' or old == 0")
    with pytest.warns(lf.SeparationWarning, match="rows 'car' never occurs where g = b and old = 1\\. "):
        lf.fit("mode ~ g * old", table, family="multinomial")


def test_an_ordinal_level_is_separated_only_at_an_end_of_the_scale(table):
    assert np.isfinite(lf.fit("y ~ x + g", table[(table.g != "c") | (table.y == 2)], family="ordinal").params).all()
    with pytest.warns(lf.SeparationWarning, match="only 3 occurs where g = c"):
        fit = lf.fit("y ~ x + g", table[(table.g != "c") | (table.y == 3)], family="ordinal")
    assert fit.params["g[T.c]"] == np.inf
    want = lf.fit("y ~ x + g", table[table.g != "c"], family="ordinal")
    assert_allclose(fit.coef_table().drop("g[T.c]"), want.coef_table(), rtol=1e-6)


def margins_of(family, X, y):
    """A row for each inequality that a direction must keep, for no row's likelihood to fall along it."""
    unit = np.eye(y.max() + 1)
    if family == "multinomial":
        return np.array(
            [np.kron((unit[outcome] - other)[1:], [1, *x]) for x, outcome in zip(X, y, strict=True) for other in unit]
        )
    upper = [np.r_[-x, unit[outcome][:-1]] for x, outcome in zip(X, y, strict=True) if outcome < y.max()]
    lower = [np.r_[x, -unit[outcome][1:]] for x, outcome in zip(X, y, strict=True) if outcome > 0]
    return np.array(upper + lower)


def can_diverge(margins):
    """Whether some such direction moves each coefficient (Albert and Anderson, 1984), by linear programming."""

    def reach(objective):
        return -optimize.linprog(objective, -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun

    return [max(reach(unit), reach(-unit)) > 1e-7 for unit in np.eye(margins.shape[1])]


@each_family
def test_separation_agrees_with_a_linear_program(family):
    verdicts = set()
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = rng.integers(7, 22)
        X = np.column_stack([rng.integers(-2, 3, rows), rng.random(rows) < 0.3]).astype(float)
        y = np.digitize(X @ [1, 2] + rng.logistic(size=rows) * rng.uniform(0.2, 1.5), [-0.5, 1.2])
        if len(set(y)) < 3 or np.linalg.matrix_rank(sm.add_constant(X, has_constant="add")) < 3:
            continue
        margins = margins_of(family, X, y)
        margins = margins[margins.any(axis=1)]
        if optimize.linprog(np.zeros(margins.shape[1]), -margins, -np.ones(len(margins)), bounds=(None, None)).success:
            verdicts.add("complete")
            with pytest.raises(lf.SeparationError):
                lf.fit_arrays(X, y, family=family)
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit = lf.fit_arrays(X, y, family=family)
        diverging = can_diverge(margins)
        assert list(~np.isfinite(fit.params)) == diverging, seed
        assert [warning.category for warning in caught] == [lf.SeparationWarning] * any(diverging), seed
        verdicts.add("some" if any(diverging) else "none")
    assert verdicts == {"complete", "some", "none"}


def ranked_parts(table, *parts):
    """Tables that each declare the order of only their own outcomes."""
    named = table.assign(y=np.array(["low", "mid", "high"])[np.minimum(table.y, 2)])
    frames = [named[named.y.isin(levels)].astype({"y": pd.CategoricalDtype(levels, ordered=True)}) for levels in parts]
    return pa.concat_tables(pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)


def test_parts_that_overlap_give_the_order_of_an_ordinal_response(table):
    data = ranked_parts(table, ["mid", "high"], ["low", "mid"])
    assert lf.fit(FORMULA, data, family="ordinal").levels == ["low", "mid", "high"]


@pytest.mark.parametrize(
    ("family", "parts"),
    [
        ("ordinal", [["high"], ["low", "mid"]]),
        ("ordinal", [["low", "high"], ["low", "mid"]]),
        ("binary", [["high"], ["low"]]),
    ],
)
def test_parts_that_leave_the_order_of_a_response_open_are_refused(table, family, parts):
    with pytest.raises(lf.DataError, match="do not say which of"):
        lf.fit(FORMULA, ranked_parts(table, *parts), family=family)


def test_brants_test_names_the_outcome_that_a_group_lacks(table):
    kept = table[(table.z > table.z.median()) | (table.y != 1)].assign(upper=table.z > table.z.median())
    group = lf.fit_groups("y ~ x", kept, by="upper", family="ordinal")[False]
    with pytest.raises(lf.DataError, match="this group has no 1"):
        group.proportional_odds_test(kept[~kept.upper])
