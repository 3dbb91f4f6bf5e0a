"""Terms without a penalty that separate the outcomes are named, and the rest of the fit is the limit."""

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import make_table
from optimality import LINKS


@pytest.fixture
def rows():
    """Level c of g has no events."""
    table = make_table(600)
    table.loc[table.g == "c", "y"] = 0
    return table


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("many", ["", " + C(id)"], ids=["direct", "iterative"])
def test_the_other_coefficients_are_those_of_the_other_rows(rows, link, many):
    rows["id"] = np.arange(len(rows)) % 300
    formula = f"y ~ x + g{many}"
    options = {"unpenalized": ["g"], "standardize": False, "link": link}
    with pytest.warns(lf.SeparationWarning, match=r"so 'g\[T.c\]' cannot be finite"):
        fit = lf.fit(formula, rows, penalty=5 / len(rows), **options)
    others = rows[rows.g != "c"]
    limit = lf.fit(formula, others, penalty=5 / len(others), **options)
    np.testing.assert_allclose(fit.params[limit.params.index], limit.params, atol=1e-7)
    assert np.max(fit.predict(rows[rows.g == "c"])) < 1e-10


def test_a_path_warns_once_and_each_fit_is_at_the_limit(rows):
    with pytest.warns(lf.SeparationWarning, match=r"'g\[T.c\]'") as caught:
        path = lf.fit_path("y ~ x + z + g", rows, unpenalized=["g"], folds=3)
    assert len(caught) == 1
    assert max(np.max(path[k].predict(rows[rows.g == "c"])) for k in range(0, 100, 9)) < 1e-10


@pytest.mark.parametrize("size", [600, 100_000])
def test_a_penalty_of_zero_has_the_predictions_of_the_plain_fit(size):
    table = make_table(size)
    table.loc[:2, ["g", "y"]] = ["rare", 0]
    with pytest.warns(lf.SeparationWarning):
        plain = lf.fit("y ~ x + g", table)
    with pytest.warns(lf.SeparationWarning, match="'g' cannot be finite"):
        path = lf.fit_path("y ~ x + g", table, penalties=[0.1, 0], folds=None)
    np.testing.assert_allclose(path[1].predict(table), plain.predict(table), atol=1e-9)


def test_two_columns_that_separate_only_together(table):
    table["near"] = table.x + (np.arange(len(table)) < 20) * (2 * table.y - 1)
    with pytest.warns(lf.SeparationWarning, match="so 'x'.* 'near' cannot"):
        fit = lf.fit("y ~ x + near + z", table, penalty=0.01, unpenalized=["x", "near"])
    np.testing.assert_allclose(fit.predict(table[:20]), table.y[:20], atol=1e-8)


@pytest.mark.parametrize("width", [5, 20_000])
def test_a_free_column_of_a_sparse_matrix(width):
    rng = np.random.default_rng(3)
    X = scipy.sparse.lil_matrix((300, width))
    X[:, :5] = rng.random((300, 5)) * (rng.random((300, 5)) < 0.2)
    y = (rng.random(300) < 0.5) & (X[:, 3].toarray().ravel() == 0)
    with pytest.warns(lf.SeparationWarning, match="so 'x4' cannot"):
        lf.fit_arrays(X.tocsr(), y, penalty=0.01, unpenalized=["x2", "x4"])
    assert lf.fit_arrays(X.tocsr(), y, penalty=0.01, unpenalized=["x2", "x5"]).params["x4"] < 0


def test_a_level_that_lacks_one_of_several_outcomes(rows):
    rows["y"] += rows.x > 0.5
    with pytest.warns(lf.SeparationWarning, match=r"so 'g\[T.c\]' cannot"):
        fit = lf.fit("y ~ z + g", rows, family="multinomial", penalty=0.01, unpenalized=["g"])
    assert np.asarray(fit.predict(rows[rows.g == "c"]))[:, 2].max() < 1e-10


def test_complete_separation_is_an_error(table):
    with pytest.raises(lf.SeparationError, match=r"'tell' alone separates.* a penalty above zero"):
        lf.fit("y ~ x + tell", table.assign(tell=table.y + 0.1 * table.x.clip(-1, 1)), penalty=1, unpenalized="tell")


def test_groups_count_their_separated_coefficients():
    table = make_table(900).assign(key=lambda rows: rows.site % 3, free=lambda rows: (rows.g == "c") * 1.0)
    table.loc[(table.key == 1) & (table.g == "c"), "y"] = 0
    table.loc[table.key == 2, "free"] = table.y
    status = lf.fit_groups("y ~ x + free", table, by="key", penalty=0.01, unpenalized=["free"]).status()
    assert list(status.separated[:2]) == [0, 1]
    assert "complete separation" in status.reason[2]


def test_too_many_free_columns_to_check_are_not_passed_over_in_silence():
    X = scipy.sparse.eye(5000, format="csr")[np.arange(10_000) // 2]
    with pytest.warns(lf.SeparationWarning, match="could not be checked"):
        lf.fit_arrays(X, np.arange(10_000) % 2, penalty=0)


def with_eventless_level(label, levels, seed):
    """A penalised factor g, and a factor u whose level of this label has no events."""
    rng = np.random.default_rng(seed)
    g = rng.integers(levels, size=2000)
    x = rng.normal(size=2000)
    y = rng.logistic(size=2000) < 0.5 * x + rng.normal(size=levels)[g] - 1
    u = np.where(~y & (rng.random(2000) < 0.05), label, rng.choice(["b", "z"], 2000))
    return pd.DataFrame({"y": y, "x": x, "g": g.astype(str), "u": u})


@pytest.mark.filterwarnings("ignore::logitfast.SeparationWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("levels", [100, 500], ids=["direct", "iterative"])
@pytest.mark.parametrize("label", ["a", "m"], ids=["baseline", "later"])
def test_a_whole_path_is_that_of_the_other_rows(label, levels, l1_ratio, seed):
    rows = with_eventless_level(label, levels, seed)
    others = rows[rows.u != label]
    options = {"unpenalized": ["u"], "standardize": False, "l1_ratio": l1_ratio, "folds": None}
    sizes = np.geomspace(50, 0.05, 40)
    path = lf.fit_path("y ~ x + g + u", rows, penalties=sizes / len(rows), **options)
    limit = lf.fit_path("y ~ x + g + u", others, penalties=sizes / len(others), **options)
    for k in range(0, 40, 3):
        np.testing.assert_allclose(path[k].predict(others), limit[k].predict(others), atol=1e-6)
        assert np.max(path[k].predict(rows[rows.u == label])) < 1e-10
        assert path[k].params.abs().max() < 100


@pytest.mark.filterwarnings("ignore::logitfast.SeparationWarning", "ignore::logitfast.DataWarning")
def test_a_penalty_of_zero_on_hundreds_of_levels_with_one_outcome():
    rows = with_eventless_level("a", 500, 0)
    plain = lf.fit("y ~ x + g + u", rows)
    assert lf.fit("y ~ x + g + u", rows, penalty=0).llf == pytest.approx(plain.llf, rel=1e-12)
