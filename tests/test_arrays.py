import logitfast as lf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import assert_equal_fits, outcomes
from scipy import sparse

SIZES = [300, 20_500]


def problem(rows):
    """Small whole numbers, mostly zero, which every type holds exactly."""
    rng = np.random.default_rng(rows)
    X = rng.integers(0, 9, (rows, 5)) * (rng.random((rows, 5)) < 0.4) * 1.0
    return X, outcomes(rng, X @ [0.2, -0.1, 0.1, 0, -0.2])


def by_formula(X, y, terms=".", **options):
    columns = {f"x{j + 1}": X[:, j].copy() for j in range(X.shape[1])}
    return lf.fit(f"y ~ {terms}", {**columns, "y": y, **options}, **{name: name for name in options})


def in_records(X):
    records = np.zeros(X.shape, "u1,f8")
    records["f1"] = X
    return records["f1"]


def untidy_csr(X):
    """Each entry in two halves, with the columns of a row out of order."""
    tidy = sparse.csr_array(X[:, ::-1])
    entries = np.repeat(tidy.data / 2, 2), np.repeat(X.shape[1] - 1 - tidy.indices, 2), tidy.indptr * 2
    return sparse.csr_array(entries, shape=X.shape)


def frame_of(make):
    return lambda X: make({f"x{j + 1}": X[:, j].copy() for j in range(X.shape[1])})


FLOATING = {
    **{kind: lambda X, kind=kind: X.astype(kind) for kind in ["f2", "f4", "f8", ">f8", "g", "O"]},
    "column-major": np.asfortranarray,
    "column-major f4": lambda X: np.asfortranarray(X, "f4"),
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "unaligned": in_records,
    "masked": lambda X: np.ma.array(np.nan_to_num(X).astype(int), mask=np.isnan(X)),
    "lists": np.ndarray.tolist,
    **{make.__module__: frame_of(make) for make in (pd.DataFrame, pl.DataFrame, pa.table)},
    **{k: getattr(sparse, k) for k in ["csr_array", "csr_matrix", "csc_array", "coo_matrix", "lil_array", "bsr_array"]},
    "csr f4": lambda X: sparse.csr_array(X.astype("f4")),
    "untidy csr": untidy_csr,
}
WHOLE = {kind: lambda X, kind=kind: X.astype(kind) for kind in ["i1", "u2", "i4", "u8", ">i4"]}
WHOLE["csr of integers"] = lambda X: sparse.csr_array(X.astype("i2"))


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize(("form", "holes"), [*((form, 0) for form in FLOATING | WHOLE), *((f, 3) for f in FLOATING)])
def test_every_layout_gives_the_fit_of_its_columns(form, holes, rows):
    X, y = problem(rows)
    X[rows - holes :, 2] = np.nan
    given, want = (FLOATING | WHOLE)[form](X), by_formula(X, y)
    fit = lf.fit_arrays(given, y)
    assert fit.n_missing == holes
    assert_equal_fits(fit, want, 1e-8)
    np.testing.assert_allclose(fit.predict(given), lf.expit(want.params.iloc[0] + X @ want.params.iloc[1:]), rtol=1e-8)


def test_an_untidy_sparse_matrix_is_left_as_it_was():
    X, y = problem(300)
    given = untidy_csr(X)
    lf.fit_arrays(given, y).predict(given)
    np.testing.assert_array_equal([given.indices, given.data], [untidy_csr(X).indices, untidy_csr(X).data])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("option", ["offset", "trials", "freq_weights", "sampling_weights", "cluster", "where"])
def test_options_are_arrays(form, option):
    X, y = problem(300)
    values = np.arange(300) % 7 > 0 if option == "where" else np.arange(300) % 7 + 1
    assert_equal_fits(lf.fit_arrays(form(X), y, **{option: values}), by_formula(X, y, **{option: values}), 1e-8)


def test_names_and_the_intercept_can_be_chosen():
    X, y = problem(300)
    fit = lf.fit_arrays(X, y[:, None], intercept=False, names=["y", "a b", "offset", "d`", "e"])
    assert list(fit.params.index) == ["y", "a b", "offset", "d`", "e"]
    np.testing.assert_allclose(fit.params, by_formula(X, y, "0 + .").params, rtol=1e-10)


def test_a_frame_is_matched_by_name_in_predict():
    X, y = problem(300)
    frame = pd.DataFrame(X, columns=list("abcde"))
    fit = lf.fit_arrays(frame, y)
    np.testing.assert_allclose(fit.predict(frame[list("edcba")]), fit.predict(X), rtol=1e-14)
    with pytest.raises(lf.DataError, match="no column 'a'"):
        fit.predict(frame.rename(columns={"a": "f"}))


def test_dense_and_sparse_fits_predict_from_either():
    X, y = problem(300)
    dense, compressed = lf.fit_arrays(X, y), lf.fit_arrays(sparse.csr_array(X), y)
    np.testing.assert_allclose(dense.predict(sparse.csr_array(X)), compressed.predict(X), rtol=1e-9)


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_an_infinity_is_named_by_column_and_row(form, rows):
    X, y = problem(rows)
    X[250, 3] = -np.inf
    with pytest.raises(lf.DataError, match=r"'x4' is infinite in row 250"):
        lf.fit_arrays(form(X), y)


def out_of_range(X):
    matrix = sparse.csr_array(X)
    matrix.indices[7] = 99
    return matrix


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[:, 0], "reshape"),
        (lambda X: X[:-1], "299 rows, but y has the length 300"),
        (lambda X: X.astype(complex), "real numbers"),
        (lambda X: X.astype(str), "real numbers"),
        (lambda X: [[1, 2], [3]], "not a table of numbers"),
        (lambda X: None, "two dimensions"),
        (lambda X: pd.DataFrame({"g": ["a"] * 300}), "holds labels"),
        (out_of_range, "damaged"),
    ],
)
def test_a_bad_matrix_is_refused(change, message):
    X, y = problem(300)
    with pytest.raises(lf.DataError, match=message):
        lf.fit_arrays(change(X), y)
