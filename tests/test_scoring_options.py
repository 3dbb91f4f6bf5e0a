"""Rows that a model has no value for, records, and errors whose advice can be followed."""

import re

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from logitfast.cli import main
from numpy.testing import assert_allclose, assert_array_equal

NEW = pd.DataFrame({"u": [2.0, 0.0, 1.0, -1.0, np.inf, 3.0], "g": ["c", "a", "new", "b", "b", None]})


@pytest.mark.parametrize(("term", "baseline"), [("g", "a"), ("C(g, ref='b')", "b"), ("0 + g", "a"), ("x * g", "a")])
def test_an_unseen_level_is_scored_as_the_baseline(table, term, baseline):
    fit = lf.fit(f"y ~ {term} + C(w)", table)
    new = pd.DataFrame({"x": 1.0, "g": ["new", "c", "c", None], "w": [2, 9, 2, 2]})
    known = new.replace({"g": {"new": baseline}, "w": {9: 1}})
    assert_array_equal(fit.predict(new, unseen="baseline"), fit.predict(known))
    assert_array_equal(fit.predict_interval(new, unseen="baseline"), fit.predict_interval(known))


def test_under_sum_coding_an_unseen_level_is_the_mean_of_the_levels(table):
    fit = lf.fit("y ~ C(g, Sum)", table)
    want = fit.predict({"g": ["a", "b", "c"]}, "logit").mean()
    assert_allclose(fit.predict({"g": ["new"]}, "logit", "baseline"), want)


@pytest.mark.parametrize("name", ["g[T.b]", "C(g, ref='a')[T.b]"])
def test_published_coefficients_score_any_other_level_as_the_baseline(name):
    model = lf.Model.from_params({"Intercept": 1, name: 2})
    assert_array_equal(model.predict({"g": ["b", "a", "new"]}, "logit", "baseline"), [3, 1, 1])


def test_groups_take_both_options(table):
    fits = lf.fit_groups("y ~ log(u) + g", table, by="h")
    options = {"unseen": "baseline", "invalid": "nan"}
    assert_array_equal(fits.predict(NEW.assign(h="q"), **options), fits["q"].predict(NEW, **options))


@pytest.mark.parametrize("formula", ["log(u) + g", "g * scale(log(u))", "g + bs(log(u), df=4)", "g + offset(log(u))"])
def test_invalid_rows_are_nan_and_the_others_unchanged(table, formula):
    fit = lf.fit(f"y ~ {formula}", table)
    got = fit.predict(NEW, unseen="baseline", invalid="nan")
    assert_array_equal(np.isnan(got), [False, True, False, True, True, True])
    assert_array_equal(got[[0, 2]], fit.predict({"u": [2.0, 1.0], "g": ["c", "a"]}))
    stream = fit.predict_batches(pa.table(NEW).to_reader(2), unseen="baseline", invalid="nan").read_all()
    assert_array_equal(stream["probability"].to_numpy(), got)


def test_skipping_invalid_rows_keeps_missing_values_that_the_formula_reads(table):
    fit = lf.fit("y ~ ifelse(isna(u), 0, log(u))", table)
    got = fit.predict({"u": [None, 1.0, 0.0]}, "logit", invalid="nan")
    assert_allclose(got, [fit.params.iloc[0], fit.params.iloc[0], np.nan])


def test_invalid_rows_of_a_tall_matrix(table):
    fit = lf.fit_arrays(table[["x", "z"]].to_numpy(), table.y, offset=table.u)
    X = np.ones((30_000, 2))
    X[5, 0] = np.inf
    X[7, 1] = np.nan
    assert list(np.flatnonzero(np.isnan(fit.predict(X, invalid="nan", offset=np.zeros(len(X)))))) == [5, 7]


def test_the_command_line_takes_both_options(table, tmp_path):
    fit = lf.fit("y ~ log(u) + g", table)
    fit.save(tmp_path / "model.json")
    NEW.to_parquet(tmp_path / "new.parquet")
    paths = [str(tmp_path / name) for name in ("model.json", "new.parquet", "out.parquet")]
    main(["predict", *paths[:2], "-o", paths[2], "--unseen", "baseline", "--invalid", "nan"])
    assert_array_equal(pd.read_parquet(paths[2]).probability, fit.predict(NEW, unseen="baseline", invalid="nan"))


def test_records_are_scored_as_rows(table):
    fit = lf.fit("y ~ x + g", table)
    want = smf.logit("y ~ x + g", table).fit(disp=0).predict(table[:3]).to_numpy()
    records = table[:3].to_dict("records")
    assert_allclose(fit.predict(records), want)
    for record in records[0], table.iloc[0], {**records[0], "tags": ["a", "b"]}:
        assert_allclose(fit.predict(record), want[:1], strict=True)
    assert_allclose(fit.predict([records[0], {"x": 1.0}, {"x": None, "g": "a"}]), [want[0], np.nan, np.nan])
    assert_allclose(fit.predict_interval(records[1]).probability, want[1:2])
    with pytest.raises(lf.UnknownColumnError, match="no column 'g'"):
        fit.predict({"x": 1.0})


def test_an_empty_list_is_named(table):
    with pytest.raises(lf.DataError, match="no rows to score: the list is empty"):
        lf.fit("y ~ x", table).predict([])


def test_records_after_a_fit_from_a_frame_of_arrays(table):
    fit = lf.fit_arrays(table[["x", "z"]], table.y)
    assert_array_equal(fit.predict([{"z": 50, "x": 1}]), fit.predict(np.array([[1.0, 50.0]])))


def advised(error):
    """Each option that the message spells out."""
    return [{name: value} for name, value in re.findall(r'(\w+)="(\w+)"', str(error))]


@pytest.mark.parametrize("method", ["predict", "predict_interval", "auc", "evaluate", "adjusted", "influence"])
def test_advice_on_an_unseen_level_works(table, method):
    call = getattr(lf.fit("y ~ x + g", table), method)
    new = table.assign(g=table.g.mask(table.index == 3, "new"))
    with pytest.raises(lf.DataError, match="never saw") as caught:
        call(new)
    assert advised(caught.value)
    for option in advised(caught.value):
        call(new, **option)


@pytest.mark.parametrize("method", ["predict", "auc"])
def test_advice_on_an_empty_cell_works(table, method):
    with pytest.warns(lf.AliasWarning):
        call = getattr(lf.fit("y ~ g * h", table[(table.g != "c") | (table.h != "q")]), method)
    with pytest.raises(lf.DataError, match="could not estimate") as caught:
        call(table)
    [option] = advised(caught.value)
    call(table, **option)


def test_advice_on_the_log_of_zero_works(table):
    fit = lf.fit("y ~ log(u)", table)
    new = table.assign(u=table.u.mask(table.index == 3, 0))
    with pytest.raises(lf.DataError, match=r'or predict with invalid="nan"$'):
        fit.predict(new)
    with pytest.raises(lf.DataError, match=r"with where=$"):
        fit.auc(new)
    assert fit.auc(new, where="u > 0").n_rows == len(table) - 1


@pytest.mark.parametrize(
    ("suffix", "write"),
    [(".dta", "to_stata"), (".json", "to_json"), (".orc", "to_orc")],
)
def test_the_advised_line_loads_a_foreign_file(table, tmp_path, suffix, write):
    path = tmp_path / f"it's{suffix}"
    getattr(table, write)(path)
    with pytest.raises(lf.DataError) as caught:
        lf.fit("y ~ x", path)
    loaded = eval(str(caught.value).rpartition(": ")[2], {"pandas": pd})
    assert_allclose(lf.fit("y ~ x", loaded).params, lf.fit("y ~ x", table).params)


@pytest.mark.parametrize(("name", "line"), [("a.SAV", "read_spss"), ("a.xlsx", "read_excel"), ("a.xpt", "read_sas")])
def test_other_foreign_files_name_their_reader(tmp_path, name, line):
    (tmp_path / name).write_bytes(b"PK\x03\x04" + bytes(40))
    with pytest.raises(lf.DataError, match=rf"pandas\.{line}\("):
        lf.fit("y ~ x", tmp_path / name)


def test_a_confidence_level_is_not_taken_for_alpha(table):
    fit = lf.fit("y ~ x + g", table)
    calls = [
        fit.conf_int,
        fit.coef_table,
        fit.odds_ratios,
        fit.summary,
        lambda alpha: fit.contrast({"x": 1}, alpha),
        lambda alpha: fit.profile_conf_int(table, alpha),
        lambda alpha: fit.predict_interval(table, alpha),
        lambda alpha: fit.adjusted(table, alpha=alpha),
        lambda alpha: fit.compare(table, "g", alpha=alpha),
        lambda alpha: fit.marginal_effects(table, alpha=alpha),
        lambda alpha: lf.fit_groups("y ~ x", table, by="h").coef_table(alpha),
        lambda alpha: lf.odds_ratio([[1, 2], [3, 4]], alpha),
        lambda alpha: lf.table(fit, alpha=alpha),
    ]
    for call in calls:
        with pytest.raises(lf.DataError, match=r"for 95% limits, write alpha=0\.05$"):
            call(0.95)
    assert_allclose(fit.conf_int(0.5).upper, fit.params + 0.6744897501960817 * fit.bse)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_several_outcomes_take_both_options(table, family):
    fit = lf.fit("w ~ log(u) + g", table, family=family)
    options = {"unseen": "baseline", "invalid": "nan"}
    got = fit.predict(NEW, **options)
    assert_array_equal(got[2:3], fit.predict({"u": 1.0, "g": "a"}))
    assert np.isnan(got[1]).all()
    assert_allclose(fit.predict_interval(NEW, **options)["probability"], got)
