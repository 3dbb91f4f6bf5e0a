"""Accelerators change only the time: without any, the solver gives the same fit within the promised bounds."""

import json
import warnings

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import CASES, outcomes
from logitfast.fitting.job import Job
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

EXACT_PASSES = {"summary", "newton", "score", "firth", "probe", "rank", "separation", "null", "sandwich"}


def without_accelerators(call):
    """The result of `call` from plain Newton steps on all the rows."""
    usual = Job.solver_options
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Job, "solver_options", lambda *args, **more: usual(*args, **more) | {"naive": True})
        return call()


def assert_twin_agrees(call):
    """Each fit is within 1e-6 of the optimum, so the two are within twice that of each other."""
    with warnings.catch_warnings(action="ignore"):
        fit = call()
        twin = without_accelerators(call)
    assert set(twin.trace.kind) <= EXACT_PASSES
    finite = np.isfinite(twin.params)
    assert_array_equal(fit.params[~finite], twin.params[~finite])
    assert_allclose(fit.bse, twin.bse, rtol=2e-6)
    tested = np.isfinite(twin.bse)
    assert_allclose(((fit.params - twin.params) / twin.bse)[tested], 0, atol=2e-6)
    assert_allclose([fit.llf, fit.llnull], [twin.llf, twin.llnull], rtol=1e-10, atol=1e-9)
    return fit


def binary_cases():
    for path in sorted(CASES.rglob("case.json")):
        case = json.loads(path.read_text())
        other_model = "|" in case["formula"] or case.get("options", {}).keys() & {"penalty", "strata", "family"}
        if "error" not in case and not other_model:
            yield pytest.param(case, next(path.parent.glob("data.*")), id=path.parent.name)


@pytest.mark.parametrize(("case", "path"), list(binary_cases()))
def test_the_twin_agrees_on_each_case(case, path):
    assert_twin_agrees(lambda: lf.fit(case["formula"], path, **case.get("options", {})))


def large_table(rng, rows, width):
    """Correlated, skewed columns on unlike scales, a factor with rare levels, and every kind of weight."""
    numbers = rng.normal(size=(rows, width)) + 0.6 * rng.normal(size=(rows, 1))
    numbers[:, ::3] = np.exp(0.7 * numbers[:, ::3])
    level = (120 * rng.random(rows) ** 3).astype(int)
    eta = (numbers - numbers.mean(0)) @ rng.normal(0, width**-0.5, width) / 2 + rng.normal(0, 0.4, 120)[level]
    table = pd.DataFrame(numbers * 10 ** rng.uniform(-3, 3, width)).add_prefix("x")
    return table.assign(g=level, w=rng.integers(1, 4, rows), y=outcomes(rng, eta - rng.choice([0, 2, 4])))


LARGE = {
    "tall": (400_000, 3, "", {}),
    "twenty columns": (150_000, 20, "", {}),
    "wide": (110_000, 60, "", {}),
    "wide and short": (9000, 150, "", {}),
    "a factor": (200_000, 4, " + C(g)", {}),
    "an alias": (120_000, 18, " + I(x1 + x2)", {}),
    "probit": (120_000, 17, "", {"link": "probit"}),
    "cloglog": (120_000, 17, "", {"link": "cloglog"}),
    "weights": (120_000, 6, "", {"freq_weights": "w"}),
    "trials": (120_000, 6, "", {"trials": "w"}),
    "an offset": (120_000, 6, "", {"offset": "w / 3"}),
    "a selection": (200_000, 6, "", {"where": "w < 3"}),
    "a sandwich": (120_000, 6, "", {"sampling_weights": "w"}),
    "firth": (120_000, 6, "", {"firth": True}),
    "firth with a factor": (110_000, 2, " + C(g)", {"firth": True}),
    "wide with an alias": (30_000, 100, " + I(x1 + x2)", {"freq_weights": "w"}),
}


@pytest.mark.parametrize("kind", LARGE)
def test_the_twin_agrees_on_large_problems(kind):
    rows, width, more_terms, options = LARGE[kind]
    table = large_table(np.random.default_rng(list(LARGE).index(kind)), rows, width)
    formula = f"y ~ {' + '.join(table.columns[:width])}{more_terms}"
    fit = assert_twin_agrees(lambda: lf.fit(formula, table, **options))
    assert "sample" in set(fit.trace.kind)


@pytest.mark.parametrize("change", ["sorted by the response", "sorted by a column", "a far row", "a late run"])
def test_the_twin_agrees_where_samples_mislead(change):
    table = large_table(np.random.default_rng(20), 200_000, 3)
    if change.startswith("sorted"):
        table = table.sort_values("y" if change.endswith("response") else "x1")
    elif change == "a far row":
        table.loc[70_000, "x1"] = 3000 * table.x1.std()
    else:
        table.loc[5000:5040, "x1"] += 30 * table.x1.std()
    assert_twin_agrees(lambda: lf.fit("y ~ x0 + x1 + x2", table))


@pytest.mark.parametrize("intercept", [True, False])
def test_the_twin_agrees_on_words(intercept):
    rng = np.random.default_rng(30)
    rows, width, entries = 120_000, 600, 12
    words = (width * rng.random(rows * entries) ** 2).astype(int)
    X = sparse.csr_array((rng.lognormal(0, 0.5, len(words)), (np.repeat(np.arange(rows), entries), words)))
    y = outcomes(rng, X @ rng.normal(0, 0.15, width) - 0.5)
    fit = assert_twin_agrees(lambda: lf.fit_arrays(X, y, intercept=intercept))
    assert "score" in set(fit.trace.kind)


def sparse_rows(columns, width):
    """A row for each row of `columns`, which counts how often that names each column."""
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    return sparse.csr_array((np.ones(columns.size), (rows, columns.ravel())), shape=(len(columns), width))


def full_passes(fit):
    return fit.trace.kind[fit.trace.kind != "sample"]


@pytest.mark.parametrize("baselines", ["left out", "kept"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_twin_agrees_on_the_dummies_of_many_factors(baselines, intercept):
    rng = np.random.default_rng(31)
    factors, levels = 14, 30
    codes = (levels * rng.random((110_000, factors)) ** 1.5).astype(int)
    X = sparse_rows(codes + levels * np.arange(factors), factors * levels)
    y = outcomes(rng, X @ rng.normal(0, 0.2, X.shape[1]) - 0.5)
    if baselines == "left out":
        X = X[:, np.arange(X.shape[1]) % levels > 0]
    fit = assert_twin_agrees(lambda: lf.fit_arrays(X, y, intercept=intercept))
    if baselines == "left out":
        assert list(full_passes(fit)).count("newton") == 1
        assert len(full_passes(fit)) <= 11


def test_the_twin_agrees_on_words_that_go_together():
    rng = np.random.default_rng(32)
    rows, topics, words_per_topic = 110_000, 10, 40
    topic = np.where(
        rng.random((rows, 24)) < 0.6, rng.integers(topics, size=(rows, 1)), rng.integers(topics, size=(rows, 24))
    )
    X = sparse_rows(
        topic + topics * (words_per_topic * rng.random((rows, 24)) ** 2).astype(int), topics * words_per_topic
    )
    X.data *= rng.random(X.nnz) < 0.7
    X.eliminate_zeros()
    y = outcomes(rng, X @ rng.normal(0, 0.15, X.shape[1]) - 0.5)
    fit = assert_twin_agrees(lambda: lf.fit_arrays(X, y))
    assert len(full_passes(fit)) <= 13
    assert_array_equal(lf.fit_arrays(X, y, threads=1).bse, lf.fit_arrays(X, y, threads=7).bse)


def test_very_wide_data_has_the_same_bits_for_any_threads():
    table = large_table(np.random.default_rng(33), 12_003, 390)
    X = table.iloc[:, :390].to_numpy()
    fit = assert_twin_agrees(lambda: lf.fit_arrays(X, table.y, threads=1))
    assert "rough" in set(fit.trace.kind)
    other = lf.fit_arrays(X, table.y, threads=5)
    assert_array_equal(fit.params, other.params)
    assert_array_equal(fit.bse, other.bse)


def test_damping_keeps_a_rare_level_from_being_thrown_off():
    """From a common rate of 1 in 2,000, the Newton step of a level with a rate of one half is about 1,000."""
    counts = {"g": ["a", "b", "c"], "hits": [100, 400, 1], "n": [500_000, 500_000, 2]}
    fit = lf.fit("hits ~ g", counts, trials="n")
    logits = special.logit(np.divide(counts["hits"], counts["n"]))
    assert_allclose(fit.params, np.r_[logits[0], logits[1:] - logits[0]], rtol=1e-10)
    assert len(fit.trace) <= 14


def test_the_line_search_cuts_an_absurd_step_to_size():
    """At an offset of -600 the weights are about 1e-260, and the first Newton step is 1e260 long."""
    rows = {"y": [1, 0, 0, 0], "shift": [-600.0] * 4}
    fit = lf.fit("y ~ 1", rows, offset="shift")
    assert fit.params["Intercept"] == pytest.approx(600 + np.log(1 / 3), rel=1e-12)


def test_a_hopeless_start_is_thrown_away():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    rows = {"x": x, "y": outcomes(rng, x)}
    fit = lf.fit("y ~ x", rows, start=lf.Model.from_params({"Intercept": 1e200, "x": -1e200}))
    assert_allclose(fit.params, lf.fit("y ~ x", rows).params, rtol=1e-10)
