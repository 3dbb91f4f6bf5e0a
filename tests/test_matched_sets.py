"""Conditional logit, against the enumeration of every way to place a set's events."""

import itertools
import json
import pickle
import warnings

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import assert_equal_fits, outcomes
from logitfast.cli import main
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats

FORMULA = "y ~ x + z + g"


def matched_table(sets, seed=0, sizes=(2, 8), one_event=False):
    """Shuffled sets, each with an intercept that goes with x. `age`, `centre`, `wave` and `v` are constant in a set."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(sets), rng.integers(*sizes, sets))
    level = rng.normal(size=sets)[ids]
    table = pd.DataFrame(
        {
            "set": ids,
            "x": level + rng.normal(size=len(ids)),
            "z": 50 + 10 * rng.normal(size=len(ids)),
            "g": rng.choice(["a", "b", "c"], len(ids)),
            "o": rng.normal(size=len(ids)) / 2,
            "w": rng.integers(1, 4, len(ids)),
            "age": rng.uniform(20, 60, sets)[ids],
            "centre": rng.integers(0, 12, sets)[ids],
            "wave": rng.integers(0, 9, sets)[ids],
            "v": rng.lognormal(sigma=0.5, size=sets)[ids],
        }
    )
    eta = 0.7 * table.x - 0.03 * (table.z - 50) + 0.5 * (table.g == "b") - level
    if one_event:
        utility = eta + rng.gumbel(size=len(ids))
        table["y"] = (utility == utility.groupby(ids).transform("max")).astype(int)
    else:
        table["y"] = outcomes(rng, eta.to_numpy())
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def columns_of(table):
    return np.column_stack([table.x, table.z, table.g == "b", table.g == "c"]).astype(float)


def enumerated(table, X, params, offset=None):
    """By set with both outcomes: the log-likelihood, the score and the information."""
    X = np.column_stack([X, np.zeros(len(X)) if offset is None else offset])
    found = {}
    for key, rows in table.groupby("set").indices.items():
        is_event = table.y.to_numpy()[rows] == 1
        if 0 < is_event.sum() < len(rows):
            centred = X[rows] - X[rows[0]]
            totals = centred[list(itertools.combinations(range(len(rows)), is_event.sum()))].sum(axis=1)
            totals -= centred[is_event].sum(axis=0)
            eta = totals @ [*params, 1]
            chances = special.softmax(eta)
            mean = chances @ totals[:, :-1]
            deviations = totals[:, :-1] - mean
            found[key] = (-special.logsumexp(eta), -mean, deviations.T * chances @ deviations)
    return list(found), *map(np.array, zip(*found.values(), strict=True))


def assert_is_the_maximum(fit, table, X, offset=None):
    keys, values, scores, informations = enumerated(table, X, fit.params, offset)
    covariance = np.linalg.inv(informations.sum(axis=0))
    assert_allclose(covariance @ scores.sum(axis=0) / fit.bse, 0, atol=1e-8)
    assert_allclose(fit.bse, np.sqrt(np.diag(covariance)), rtol=1e-8)
    assert fit.llf == pytest.approx(values.sum(), rel=1e-11)
    assert fit.llnull == pytest.approx(enumerated(table, X, 0 * fit.params, offset)[1].sum(), rel=1e-11)
    assert (fit.n_sets, fit.n_sets_dropped) == (len(keys), table.set.nunique() - len(keys))
    assert (fit.nobs, fit.n_rows_dropped) == (table.set.isin(keys).sum(), (~table.set.isin(keys)).sum())


@pytest.mark.parametrize("seed", range(8))
def test_the_likelihood_equals_enumeration(seed):
    table = matched_table(90, seed, sizes=(1, 4 + seed), one_event=seed % 4 == 0)
    offset = "o" if seed % 2 else None
    fit = lf.fit(FORMULA, table, strata="set", offset=offset)
    assert list(fit.params.index) == ["x", "z", "g[T.b]", "g[T.c]"]
    assert_is_the_maximum(fit, table, columns_of(table), table.o if offset else None)


def test_interactions_splines_and_wide_factors():
    table = matched_table(500, sizes=(2, 5))
    table["k"] = np.arange(len(table)) % 40
    fit = lf.fit("y ~ x + x:g + x:age + C(k)", table, strata="set")
    known = {"x": table.x, "x:age": table.x * table.age}
    known |= {f"x:g[T.{level}]": table.x * (table.g == level) for level in "bc"}
    known |= {f"C(k)[T.{level}]": table.k == level for level in range(1, 40)}
    assert_is_the_maximum(fit, table, pd.DataFrame(known)[fit.params.index].to_numpy(float))
    spline, cubic = (lf.fit(f"y ~ {term}", table, strata="set") for term in ("bs(x, df=3)", "x + I(x**2) + I(x**3)"))
    assert spline.llf == pytest.approx(cubic.llf, rel=1e-11)


def test_an_intercept_makes_no_difference_and_arrays_give_the_same_fit():
    table = matched_table(80)
    want = lf.fit(FORMULA, table, strata="set")
    assert_equal_fits(lf.fit("y ~ 0 + x + z + g", table, strata="set"), want)
    assert_equal_fits(lf.fit(FORMULA, table, strata="set", start=want), want)
    halves = table.assign(a=table.set // 7, b="s" + (table.set % 7).astype(str))
    for strata in ("a:b", ["a", "b"]):
        assert_equal_fits(lf.fit(FORMULA, halves, strata=strata), want)
    for X in (columns_of(table), sparse.csr_array(columns_of(table))):
        got = lf.fit_arrays(X, table.y, strata=table.set.astype(str), names=want.params.index)
        assert_equal_fits(got, want)
        assert_allclose(
            got.lr_tests((X, table.y, {"strata": table.set.astype(str)})).chi2[:2], want.lr_tests(table).chi2[:2]
        )


def test_rows_that_are_missing_or_left_out_leave_their_sets():
    table = matched_table(300)
    gaps = table.assign(x=table.x.mask(table.index % 9 == 0), set=table.set.mask(table.index % 11 == 0))
    fit = lf.fit(FORMULA, gaps, strata="set", where="w < 3")
    used = gaps.dropna().query("w < 3").reset_index()
    assert_is_the_maximum(fit, used, columns_of(used))
    assert fit.nobs + fit.n_rows_dropped + fit.n_missing == (table.w < 3).sum()


@pytest.mark.parametrize(("events", "exposed_events"), [(500, [400, 440, 480]), (1500, [680, 940, 1160])])
def test_large_sets_follow_the_noncentral_hypergeometric_distribution(events, exposed_events):
    """Sets of 2,000 rows with one binary column, in which the number of exposed events has Fisher's distribution."""
    exposed = np.array([700, 1000, 1200])
    rows = []
    for key, (size, count) in enumerate(zip(exposed, exposed_events, strict=True)):
        cells = {(1, 1): count, (1, 0): size - count, (0, 1): events - count, (0, 0): 2000 - size - events + count}
        rows += [(key, 1e6 + 50 * x, y) for (x, y), number in cells.items() for _ in range(number)]
    fit = lf.fit("y ~ x", pd.DataFrame(rows, columns=["set", "x", "y"]).sample(frac=1, random_state=0), strata="set")
    counts = np.arange(events + 1)
    ways = stats.hypergeom.logpmf(counts, 2000, exposed[:, None], events)
    logs = special.log_softmax(ways + 50 * fit.params["x"] * counts, axis=1)
    means = np.exp(logs) @ counts
    variance = (np.exp(logs) * (counts - means[:, None]) ** 2).sum()
    seen = (range(3), exposed_events)
    assert means.sum() == pytest.approx(sum(exposed_events), rel=1e-10)
    assert 50 * fit.bse["x"] == pytest.approx(variance**-0.5, rel=1e-8)
    assert fit.llf - fit.llnull == pytest.approx(logs[seen].sum() - ways[seen].sum(), rel=1e-10)


def test_frequencies_and_trials_are_repeated_rows():
    table = matched_table(60, sizes=(1, 4))
    repeated = table.loc[table.index.repeat(table.w)].reset_index(drop=True)
    assert_is_the_maximum(lf.fit(FORMULA, table, strata="set", freq_weights="w"), repeated, columns_of(repeated))
    counted = table.assign(y=np.random.default_rng(0).binomial(table.w, special.expit(table.x)))
    repeated["y"] = np.concatenate([np.arange(w) < y for w, y in zip(table.w, counted.y, strict=True)]).astype(int)
    got, want = lf.fit(FORMULA, counted, strata="set", trials="w"), lf.fit(FORMULA, repeated, strata="set")
    assert_allclose(got.coef_table(), want.coef_table(), rtol=1e-7)
    assert got.llf == pytest.approx(want.llf + np.log(special.comb(counted.w, counted.y)).sum())


@pytest.mark.parametrize(
    "options", [{"cov_type": "HC0"}, {"cov_type": "HC1"}, {"cluster": "set"}, {"cluster": "centre + wave"}]
)
@pytest.mark.parametrize("weights", [None, "v"])
def test_sandwiches_sum_the_scores_of_sets(options, weights):
    table = matched_table(400, seed=3)
    fit = lf.fit(FORMULA, table, strata="set", sampling_weights=weights, **options)
    keys, _, scores, informations = enumerated(table, columns_of(table), fit.params)
    sets = table.groupby("set", as_index=False).first().set_index("set", drop=False).loc[keys].reset_index(drop=True)
    weight = sets.v.to_numpy() if weights else np.ones(len(sets))
    bread = np.linalg.inv(np.tensordot(weight, informations, 1))
    assert_allclose(bread @ (weight @ scores) / fit.bse, 0, atol=1e-8)

    def filling(*by):
        sums = pd.DataFrame(scores * weight[:, None]).groupby([sets[name] for name in by]).sum().to_numpy()
        return sums.T @ sums

    n = fit.nobs
    meat = {
        "HC0": filling("set"),
        "HC1": filling("set") * n / (n - 4),
        "set": filling("set") * len(sets) / (len(sets) - 1) * (n - 1) / (n - 4),
        "centre + wave": (filling("centre") + filling("wave") - filling("centre", "wave")) * 9 / 8 * (n - 1) / (n - 4),
    }[next(iter(options.values()))]
    values, vectors = np.linalg.eigh(bread @ meat @ bread)
    assert_allclose(fit.cov_params(), vectors * values.clip(0) @ vectors.T, rtol=1e-6)


@pytest.mark.parametrize("term", ["age", "I(x + 1e7 * age)", "I((age + z) - z)", "C(centre > 5)"])
def test_what_is_constant_within_sets_is_aliased(term):
    table = matched_table(100)
    with pytest.warns(lf.AliasWarning, match="constant within every set"):
        fit = lf.fit(f"{FORMULA} + {term}", table, strata="set")
    assert fit.params.isna().tolist() == [False] * 4 + [True]
    assert_allclose(fit.coef_table().dropna(), lf.fit(FORMULA, table, strata="set").coef_table(), rtol=1e-7)


@pytest.mark.parametrize("one_event", [False, True])
def test_ill_conditioned_columns_keep_their_digits(one_event):
    table = matched_table(200, one_event=one_event)
    table = table.assign(x=(table.x * 64).round(), z=table.z.round())
    want = lf.fit("y ~ x + z", table, strata="set", cluster="centre")
    # Every one of these values is exact.
    hard = table.assign(a=table.x + 2.0**12 * table.set, b=table.x + table.z / 2**22 + 2.0**12 * table.set)
    got = lf.fit("y ~ a + b", hard, strata="set", cluster="centre")
    assert (got.params["b"] / 2**22 - want.params["z"]) / want.bse["z"] == pytest.approx(0, abs=1e-6)
    assert got.bse["b"] / 2**22 == pytest.approx(want.bse["z"], rel=1e-6)
    assert got.contrast({"a": 1, "b": 1})["std_err"] == pytest.approx(want.bse["x"], rel=1e-6)
    assert pickle.loads(pickle.dumps(got)).coef_table().equals(got.coef_table())


def test_a_wild_value_only_makes_its_row_certain():
    table = matched_table(150, sizes=(5, 8))
    wild = table.index[table.y == 1][:6]
    got = lf.fit(FORMULA, table.assign(x=table.x.mask(table.index.isin(wild), 1e12)), strata="set")
    assert_allclose(got.coef_table(), lf.fit(FORMULA, table.drop(wild), strata="set").coef_table(), rtol=1e-6)


def is_separable(table, X):
    """By linear programming: whether any direction puts some event above a non-event of its set, and none below."""
    pairs = table.reset_index().query("y == 1").merge(table.reset_index().query("y == 0"), on="set")
    differences = X[pairs.index_x] - X[pairs.index_y]
    best = optimize.linprog(-differences.sum(axis=0), -differences, np.zeros(len(pairs)), bounds=(-1, 1))
    return best.fun < -1e-7


@pytest.mark.parametrize("seed", range(40))
def test_separation_never_comes_back_as_an_ordinary_fit(seed):
    table = matched_table(5 + seed % 8, seed, sizes=(2, 7), one_event=seed % 2 == 0)
    table = table.assign(x=table.x.round(), z=(table.z / 20).round())
    X = columns_of(table)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fit = lf.fit(FORMULA, table, strata="set")
        except lf.SeparationError:
            assert is_separable(table, X)
            return
    is_separated = lf.SeparationWarning in {warning.category for warning in caught}
    assert is_separated == is_separable(table, X)

    def loss(params):
        _, values, scores, _ = enumerated(table, X, params)
        return -values.sum(), -scores.sum(axis=0)

    supremum = -optimize.minimize(loss, np.zeros(4), jac=True, options={"gtol": 1e-7}).fun
    assert fit.llf == pytest.approx(supremum, abs=1e-5)


@pytest.mark.parametrize("term", ["rare", "C(rare)", "I(rare + age)"])
def test_the_other_coefficients_are_exact_limits_under_separation(term):
    table = matched_table(200)
    table["rare"] = ((table.y == 1) & (table.index % 20 == 0)).astype(int)
    with pytest.warns(lf.SeparationWarning, match="rare"):
        fit = lf.fit(f"{FORMULA} + {term}", table, strata="set")
    assert fit.params.iloc[-1] == np.inf
    rest = lf.fit(FORMULA, table, strata="set", where="rare == 0")
    assert_allclose(fit.coef_table()[:4], rest.coef_table(), rtol=1e-6)
    lower, upper = fit.profile_conf_int(table, terms=term).iloc[0]
    assert 0 < lower < upper == np.inf
    assert pickle.loads(pickle.dumps(fit)).params.equals(fit.params)
    with pytest.raises(lf.SeparationError, match="complete separation"):
        lf.fit("y ~ x + I(y + age)", table, strata="set")


def test_likelihood_ratios_and_profile_limits():
    table = matched_table(150)
    fit = lf.fit(FORMULA, table, strata="set")
    smaller = lf.fit("y ~ x + z", table, strata="set")
    chi2 = 2 * (fit.llf - smaller.llf)
    assert fit.lr_test(smaller).tolist() == pytest.approx([chi2, 2, stats.chi2.sf(chi2, 2)])
    assert fit.lr_tests(table[::-1]).loc["g"].tolist() == pytest.approx(fit.lr_test(smaller).tolist())
    assert fit.wald_tests().loc["x", "chi2"] == pytest.approx(fit.wald["x"])
    for limit in fit.profile_conf_int(table).loc["x"]:
        held = lf.fit("y ~ z + g", table, strata="set", offset=f"{limit!r} * x")
        assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-5)
    with pytest.raises(lf.DataError, match="not the rows"):
        fit.lr_tests(table.assign(set=table.set // 2))
    with pytest.raises(lf.DataError, match="different matched sets"):
        fit.lr_test(lf.fit("y ~ x", table))


def test_a_term_that_another_would_replace_has_no_test():
    table = matched_table(100).eval("year = x + age")
    with pytest.warns(lf.AliasWarning, match="year"):
        tests = lf.fit("y ~ x + z + year", table, strata="set").lr_tests(table)
    assert tests.df.tolist() == [0, 1, 0]
    assert tests.chi2["z"] == pytest.approx(lf.fit("y ~ x + z", table, strata="set").lr_tests(table).chi2["z"])


@pytest.mark.parametrize("matched", [True, False])
def test_a_sparse_column_that_another_would_replace_has_no_test(matched):
    table = matched_table(100).eval("year = x + age" if matched else "year = 2 * x")
    options = {"strata": table.set.to_numpy()} if matched else {}
    X = table[["x", "z", "year"]].to_numpy()
    tests = []
    for form in sparse.csr_array, np.asarray:
        with pytest.warns(lf.AliasWarning):
            tests.append(lf.fit_arrays(form(X), table.y, **options).lr_tests((form(X), table.y, options)))
    assert tests[0].df.tolist() == [0, 1, 0]
    pd.testing.assert_frame_equal(*tests, rtol=1e-6)


def test_a_factor_is_tested_for_what_an_aliased_column_cannot_replace():
    table = matched_table(100).assign(flag=lambda rows: rows.age + (rows.g == "b"))
    with pytest.warns(lf.AliasWarning, match="flag"):
        fit = lf.fit("y ~ x + g + flag", table, strata="set")
    smaller = lf.fit("y ~ x + flag", table, strata="set")
    assert_allclose(fit.lr_tests(table).loc["g", ["chi2", "df"]], [2 * (fit.llf - smaller.llf), 1], rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        (FORMULA, {"cluster": "w"}, "cuts across the sets"),
        (FORMULA, {"cluster": "centre + w"}, "cuts across the sets"),
        (FORMULA, {"link": "probit"}, "needs the logit link"),
        (FORMULA, {"firth": True}, "cannot go with firth"),
        (FORMULA, {"cov_type": "HC3"}, "no leverage"),
        (FORMULA, {"sampling_weights": "w"}, "differ within a set"),
        (FORMULA, {"freq_weights": "v"}, "whole numbers"),
        (FORMULA, {"freq_weights": "w * 3e5"}, "more than a million"),
        (FORMULA, {"strata": "y"}, "has both outcomes"),
        (FORMULA, {"strata": "set + centre"}, "not a column"),
        ("y ~ age + C(centre)", {}, "no term varies within the sets"),
        ("y ~ 1", {}, "no intercept"),
        ("y ~ x | centre", {}, "cannot go with effects"),
    ],
)
def test_what_has_no_meaning_is_refused(formula, options, words):
    with pytest.raises(lf.LogitfastError, match=words):
        lf.fit(formula, matched_table(40), **{"strata": "set", **options})


def test_the_result_has_no_probabilities_and_says_why():
    table = matched_table(60)
    fit = lf.fit(FORMULA, table, strata="set")
    assert isinstance(fit, lf.ConditionalFit)
    assert not hasattr(fit, "marginal_effects")
    with pytest.raises(lf.DataError, match="no absolute probabilities"):
        fit.predict(table)
    assert str(fit).startswith("Conditional logistic regression")
    assert f"{fit.n_sets_dropped} with one outcome ({fit.n_rows_dropped} rows)" in str(fit)


def test_saving_and_the_command_line(tmp_path, capsys):
    table = matched_table(60).assign(half=0)
    rows, model = str(tmp_path / "rows.csv"), str(tmp_path / "model.json")
    table.to_csv(rows, index=False)
    assert main(["fit", FORMULA, rows, "--strata", "set:half", "--save", model, "--format", "json"]) == 0
    want = lf.fit(FORMULA, rows, strata="set:half")
    assert json.loads(capsys.readouterr().out)["sets"]["used"] == want.n_sets
    for got in (lf.load(model), pickle.loads(pickle.dumps(want))):
        assert str(got) == str(want)
        assert_allclose(got.lr_tests(rows), want.lr_tests(rows))
    assert main(["show", model]) == 0
    assert main(["predict", model, rows]) != 0
    assert "no absolute probabilities" in capsys.readouterr().err


ORDERS = {
    "ascending": lambda rows: rows,
    "unsorted keys": lambda rows: rows.assign(set=rows.set * 7_919 % 100_003 - 50_000),
    "text": lambda rows: rows.assign(set="s" + rows.set.astype(str)),
    "one row astray": lambda rows: rows.iloc[[*range(1, len(rows)), 0]],
    "two halves": lambda rows: rows.iloc[np.argsort(rows.groupby("set").cumcount() // 4, kind="stable")],
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("options", [{}, {"cluster": "centre", "offset": "o", "freq_weights": "w"}])
def test_sets_in_order_give_the_fit_of_shuffled_rows(order, options):
    table = matched_table(9_000, sizes=(4, 9), one_event=not options)
    want = lf.fit(FORMULA, table, strata="set", **options)
    rows = ORDERS[order](table.sort_values("set"))
    got, other = (lf.fit(FORMULA, rows, strata="set", threads=threads, **options) for threads in (1, 3))
    assert_equal_fits(got, want)
    assert (got.n_sets, got.n_sets_dropped) == (want.n_sets, want.n_sets_dropped)
    assert got.coef_table().equals(other.coef_table())


def test_sets_in_order_are_the_rows_of_a_fit_in_any_order():
    table = matched_table(200)
    fit = lf.fit(FORMULA, table.sort_values("set"), strata="set")
    assert_allclose(fit.lr_tests(table), lf.fit(FORMULA, table, strata="set").lr_tests(table), rtol=1e-7)


def test_many_sets_give_the_same_bits_on_any_threads_and_the_same_fit_when_streamed():
    table = matched_table(30_000, one_event=True)
    table.loc[7, "x"] = np.nan
    options = {"strata": "set", "cluster": "centre"}
    want = lf.fit(FORMULA, table, threads=1, **options)
    assert lf.fit(FORMULA, table, threads=3, **options).coef_table().equals(want.coef_table())
    assert_equal_fits(lf.fit(FORMULA, table.sort_values("set"), **options), want)
    got = lf.fit(FORMULA, pa.table(table).to_reader(5_000), memory_limit="4MB", **options)
    assert_equal_fits(got, want)
    assert (got.n_sets, got.n_rows_dropped) == (want.n_sets, want.n_rows_dropped)


@pytest.mark.cluster
@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
@pytest.mark.parametrize("name", ["dask", "spark"])
def test_sets_that_span_partitions_give_the_fit_in_memory(name, request):
    table = matched_table(2_000)
    frame = request.getfixturevalue(name).frame([table[:100], table[100:100], table[100:3_000], table[3_000:]])
    got, want = (lf.fit(FORMULA, data, strata="set", cluster="centre") for data in (frame, table))
    assert_equal_fits(got, want)
    assert (got.n_sets, got.n_rows_dropped) == (want.n_sets, want.n_rows_dropped)
