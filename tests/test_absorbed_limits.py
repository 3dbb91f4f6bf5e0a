"""Absorbed effects at their edges: groups that are fitted almost perfectly, and results that do not exist."""

from pathlib import Path

import logitfast as lf
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(400), 8)
    rows = pd.DataFrame({"firm": firm, "year": year, "state": firm // 2, "x": rng.normal(size=400)})
    rows["y"] = 1 * (rng.normal(size=400) < rows.x)
    return rows.assign(z=rng.normal(size=400), site=rng.integers(0, 30, 400))


@pytest.mark.filterwarnings("ignore::logitfast.SeparationWarning")
@pytest.mark.parametrize(("link", "outlier"), [("probit", 30), ("cloglog", 100), ("logit", 300)])
def test_a_group_that_is_fitted_almost_perfectly_is_not_separation(panel, link, outlier):
    group = pd.DataFrame({"firm": 99, "x": [outlier, 0, 0.5, -0.5], "y": [1, 0, 0, 0]})
    rows = pd.concat([panel[group.columns], group])
    absorbed = lf.fit("y ~ x | firm", rows, link=link)
    dummies = lf.fit("y ~ x + C(firm)", rows, link=link)
    assert absorbed.params["x"] == pytest.approx(dummies.params["x"], rel=1e-6)
    assert absorbed.bse["x"] == pytest.approx(dummies.bse["x"], rel=1e-6)
    assert absorbed.n_iter < 70


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation_is_still_an_error(panel, link):
    rows = panel.assign(y=1 * (panel.x > panel.groupby("firm").x.transform("median")))
    with pytest.raises(lf.SeparationError):
        lf.fit("y ~ x | firm", rows, link=link)


@pytest.mark.parametrize("among", [lambda rows: rows.y * 0, lambda rows: rows.y], ids=["all", "equal outcomes"])
def test_lr_test_refuses_fits_with_other_levels(panel, among):
    rng = np.random.default_rng(1)
    shuffled = panel.assign(year=panel.year.groupby(among(panel)).transform(rng.permutation))
    with pytest.raises(lf.DataError, match="different rows"):
        lf.fit("y ~ x + z | year", panel).lr_test(lf.fit("y ~ x | year", shuffled))


def test_lr_test_refuses_fits_with_other_matched_sets(panel):
    shuffled = panel.assign(year=np.random.default_rng(1).permutation(panel.year))
    with pytest.raises(lf.DataError, match="different rows"):
        lf.fit("y ~ x + z", panel, strata="year").lr_test(lf.fit("y ~ x", shuffled, strata="year"))


@pytest.mark.parametrize(
    ("effects", "reordered"), [("firm + year", "year + firm"), ("firm:I(year < 4)", "I(year < 4):firm")]
)
@pytest.mark.filterwarnings("ignore::logitfast.DataWarning")
def test_lr_test_ignores_the_order_of_rows_and_effects(panel, effects, reordered, tmp_path):
    larger = lf.fit(f"y ~ x + z | {effects}", panel, where="site > 1")
    lf.fit(f"y ~ x | {reordered}", panel[panel.site > 1][::-1]).save(tmp_path / "smaller.json")
    smaller = lf.load(tmp_path / "smaller.json")
    assert larger.lr_test(smaller).iloc[0] == pytest.approx(2 * (larger.llf - smaller.llf))


@pytest.mark.parametrize("cluster", ["firm", "state", "firm + site"])
@pytest.mark.filterwarnings("ignore::logitfast.DataWarning")
def test_probabilities_have_no_error_if_an_effect_is_nested_in_the_clusters(panel, cluster):
    fit = lf.fit("y ~ x | firm", panel, cluster=cluster)
    table = fit.adjusted(panel)
    assert table["probability"].iloc[0] == pytest.approx(panel.y.mean())
    assert table[["std_err", "lower", "upper"]].isna().all(axis=None)
    assert "the clusters cannot show" in " ".join(str(table).split())
    assert "adjusted() has no standard errors" in " ".join(str(fit.summary()).split())
    assert (fit.marginal_effects(panel)["std_err"] > 0).all()


def test_probabilities_keep_their_errors_under_crossed_clusters(panel):
    absorbed = lf.fit("y ~ x | year", panel, cluster="site").adjusted(panel)
    dummies = lf.fit("y ~ x + C(year)", panel, cluster="site").adjusted(panel)
    np.testing.assert_allclose(absorbed, dummies, rtol=1e-5)


@pytest.mark.parametrize("value", ["no", 1, None])
def test_bias_correction_must_be_a_boolean(panel, value):
    with pytest.raises(lf.DataError, match="bias_correction must be True or False"):
        lf.fit("y ~ x | firm", panel, bias_correction=value)
    assert lf.fit("y ~ x | firm", panel, bias_correction=np.True_).bias_correction is True


def test_no_switch_takes_text(panel):
    with pytest.raises(lf.DataError, match="firth must be True or False"):
        lf.fit("y ~ x", panel, firth="no")


def test_a_start_is_refused(panel):
    with pytest.raises(lf.DataError, match="cannot go with start="):
        lf.fit("y ~ x | firm", panel, start=lf.fit("y ~ x", panel))


@pytest.mark.parametrize(("effects", "limit"), [("firm", None), ("firm + year", None), ("firm + year", "40kB")])
def test_clusters_that_are_the_largest_effect_act_as_a_copy_of_it_does(panel, effects, limit, tmp_path):
    panel.assign(copy=panel.firm, w=1 + panel.site % 3).sample(frac=1, random_state=0).to_parquet(
        tmp_path / "rows.parquet"
    )
    original, copied = (
        lf.fit(f"y ~ x + z | {effects}", tmp_path / "rows.parquet", cluster=name, freq_weights="w", memory_limit=limit)
        for name in ("firm", "copy")
    )
    np.testing.assert_allclose(original.cov_params(), copied.cov_params(), rtol=1e-10)
    np.testing.assert_allclose(original.conf_int(), copied.conf_int(), rtol=1e-10)


def test_there_is_no_report(panel):
    assert not hasattr(lf.fit("y ~ x | firm", panel), "report")
    with pytest.raises(lf.NoInferenceError, match="has no report"):
        lf.fit("y ~ x", panel, strata="firm").report(panel)


@pytest.mark.filterwarnings("ignore::logitfast.DataWarning", "ignore::logitfast.AliasWarning")
@pytest.mark.filterwarnings("ignore::logitfast.SeparationWarning")
def test_weights_that_vanish_on_the_way_cost_no_digits():
    """Simulated rows, on which an early step leaves some levels with almost no weight."""
    rows = pd.read_csv(Path(__file__).parent / "data" / "vanishing_weights.csv")
    absorbed = lf.fit("y ~ x | a + b + c", rows, link="cloglog")
    dummies = lf.fit("y ~ x + C(a) + C(b) + C(c)", rows, link="cloglog")
    assert absorbed.bse["x"] == pytest.approx(dummies.bse["x"], rel=1e-6)


@pytest.mark.filterwarnings("ignore::logitfast.AliasWarning", "ignore::logitfast.SeparationWarning")
@pytest.mark.parametrize("terms", ["region", "era", "g * h", "mixed", "x:g:h", "region + era + g * h + size"])
def test_predictions_that_need_an_aliased_level_are_nan_as_with_dummies(terms, tmp_path):
    rng = np.random.default_rng(1)
    firm, year = np.divmod(np.arange(1200), 12)
    firm %= 20
    rows = pd.DataFrame({"firm": firm, "year": year, "x": rng.normal(size=1200), "y": rng.integers(0, 2, 1200)})
    rows["size"] = firm**2 / 100
    rows["region"] = pd.Series(firm % 4).astype(str)
    rows["era"] = pd.Series(year // 4).astype(str)
    rows["mixed"] = np.where(firm < 5, "a", rng.choice(["b", "c"], 1200))
    rows["g"] = rng.choice(["u", "v"], 1200)
    rows["h"] = np.where(rows.g == "v", "p", rng.choice(["p", "q"], 1200))
    new = rows.assign(**{name: rng.permutation(rows[name]) for name in ("size", "region", "era", "mixed", "h")})

    absorbed = lf.fit(f"y ~ x + {terms} | firm + year", rows)
    dummies = lf.fit(f"y ~ C(firm) + C(year) + x + {terms}", rows)
    absorbed.save(tmp_path / "model.json")
    want = dummies.predict(new, unseen="nan")
    assert 0 < np.isnan(want).sum() < len(new)
    for fit in absorbed, lf.load(tmp_path / "model.json"):
        np.testing.assert_allclose(fit.predict(rows), dummies.predict(rows), atol=1e-9)
        np.testing.assert_allclose(fit.predict(new), want, atol=1e-9)


def test_the_error_of_a_subgroup_under_two_ways_does_not_depend_on_the_others(panel):
    rows = panel.assign(few=np.arange(len(panel)) % 5)
    fit = lf.fit("y ~ x | state + year", rows, cluster="site + few")
    together = fit.adjusted(rows, by="year").std_err
    alone = [fit.adjusted(rows, where=f"year == {year}").std_err.iloc[0] for year in range(8)]
    assert np.isfinite(alone).sum() > 4
    np.testing.assert_allclose(together, alone, rtol=1e-8)
