"""Penalised fits with more columns or levels than a covariance allows."""

import tracemalloc

import logitfast as lf
import numpy as np
import pandas as pd
import pytest
from conftest import outcomes
from scipy import sparse

WIDTH = 2**20
ACCURACY = 1e-4
"""Of coefficients, where the objective is within 1e-8: it is quadratic in their error."""


def hashed(rows=600, used=60):
    """A matrix with few columns in use, where those lie in a far wider one, and that one."""
    rng = np.random.default_rng(0)
    narrow = sparse.random_array((rows, used), density=0.1, rng=rng, format="csr")
    places = np.sort(rng.choice(WIDTH, used, replace=False))
    wide = sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (rows, WIDTH))
    return narrow, places, wide, outcomes(rng, narrow @ rng.normal(0, 2, used))


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_million_columns_fit_print_save_and_score_without_an_object_for_each(l1_ratio, tmp_path):
    narrow, places, wide, y = hashed()
    options = {"penalty": 0.01, "l1_ratio": l1_ratio, "offset": np.linspace(-1, 1, len(y))}
    want = lf.fit_arrays(narrow.toarray(), y, **options)
    str(want), want.selected  # their imports are not to be counted
    tracemalloc.start()
    try:
        fit = lf.fit_arrays(wide, y, **options)
        assert f"{len(want.selected)} of 1,048,576 coefficients" in str(fit)
        fit.save(tmp_path / "fit.json")
        predicted = lf.load(tmp_path / "fit.json").predict(wide, offset=options["offset"])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50 * WIDTH  # a few vectors, where a name alone takes 57 bytes
    assert (tmp_path / "fit.json").stat().st_size < 4_000
    np.testing.assert_allclose(predicted, want.predict(narrow.toarray(), offset=options["offset"]), rtol=1e-5)
    assert list(fit.selected.index) == [f"x{places[int(name[1:]) - 1] + 1}" for name in want.selected.index]
    rows = (wide, y, {"offset": options["offset"]})
    assert fit.adjusted(rows).probability.item() == pytest.approx(predicted.mean())
    assert fit.evaluate(rows).log_loss == pytest.approx(-fit.llf / len(y))


def test_a_wide_path_is_read_one_fit_at_a_time():
    narrow, places, wide, y = hashed()
    path = lf.fit_path_arrays(wide, y, penalties=np.geomspace(0.05, 0.005, 10), folds=2, memory_limit="80MB")
    want = lf.fit_path_arrays(narrow, y, penalties=path.penalties, folds=2)
    pd.testing.assert_frame_equal(path.cv_table(), want.cv_table(), rtol=1e-5)
    assert path.best.params.iloc[places + 1].to_numpy() == pytest.approx(want.best.params[1:].to_numpy(), abs=ACCURACY)
    with pytest.raises(lf.TooLargeError, match="one fit at a time"):
        _ = path.params


def test_a_wide_dense_matrix_is_one_term_with_names_weights_and_missing_values():
    rng = np.random.default_rng(0)
    X = np.zeros((80, 17_000))
    X[:, -30:] = rng.normal(size=(80, 30))
    y = outcomes(rng, X[:, -2])
    X[3, -5] = np.nan
    names = [f"gene{k}" for k in range(X.shape[1])]
    options = {"penalty": 0.05, "l1_ratio": 1, "unpenalized": [names[-1]], "freq_weights": rng.integers(1, 3, 80)}
    fit = lf.fit_arrays(X, y, names=names, **options)
    want = lf.fit_arrays(X[:, -30:], y, names=names[-30:], **options)
    pd.testing.assert_series_equal(fit.selected, want.selected, atol=ACCURACY)
    assert dict(fit.missing) == {names[-5]: 1}
    np.testing.assert_allclose(fit.predict(X), want.predict(X[:, -30:]), atol=ACCURACY)
    for ask in lambda: fit.marginal_effects(X), lambda: fit.adjusted(X, where="gene1 > 0"), fit.to_sql:
        with pytest.raises(lf.DataError):
            ask()
    with pytest.raises(lf.DataError, match="no such column"):
        lf.fit_arrays(X, y, penalty=0.1, unpenalized=["x0"])


def test_a_factor_with_very_many_levels_is_its_matrix_of_dummies(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": rng.integers(0, 30_000, 60_000)})
    table["y"] = outcomes(rng, rng.normal(size=30_000)[table.id])
    levels, codes = np.unique(table.id, return_inverse=True)
    fit = lf.fit("y ~ C(id)", table, penalty=1e-4, standardize=False)
    matrix = sparse.csr_array((np.ones(len(table)), (table.index, codes)))
    want = lf.fit_arrays(matrix, table.y, penalty=1e-4, standardize=False)
    assert list(fit.params.index[1:]) == [f"C(id)[{level}]" for level in levels]
    np.testing.assert_allclose(fit.params, want.params, atol=ACCURACY)
    assert len(str(fit).splitlines()) < 80
    fit.save(tmp_path / "fit.json")
    np.testing.assert_array_equal(lf.load(tmp_path / "fit.json").predict(table), fit.predict(table))


def test_a_text_level_costs_python_little_more_than_its_text():
    levels = 50_000
    table = pd.DataFrame({"id": [f"user{k}" for k in range(levels)], "y": np.arange(levels) % 2})
    lf.fit("y ~ id", table[:10], penalty=0.01)
    tracemalloc.start()
    lf.fit("y ~ id", table, penalty=0.01)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 250 * levels


def test_too_many_columns_are_refused_by_their_number():
    _, _, wide, y = hashed()
    with pytest.raises(lf.TooLargeError, match=r"X has 1,048,576 columns.*penalty="):
        lf.fit_arrays(wide, y)
    with pytest.raises(lf.TooLargeError, match="memory_limit"):
        lf.fit_arrays(wide, y, penalty=0.1, memory_limit="8MB")
    with pytest.raises(lf.TooLargeError, match="20,000,000"):
        lf.fit_arrays(sparse.csr_array((len(y), 2**25)), y, penalty=0.1)
