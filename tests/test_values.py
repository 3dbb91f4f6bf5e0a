"""Values that are easily misread: by their index, their digits, their unit or their bytes."""

import decimal
import subprocess
import sys
from fractions import Fraction

import duckdb
import logitfast as lf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from conftest import assert_equal_fits, make_table

TABLE = make_table(400)
X = TABLE[["x", "z"]]
Y = TABLE.y
IDENTITY = lf.Model.from_params({"v": 1.0})
BOTH_MENDS = r"different pandas indexes.*reindex.*to_numpy"


def as_read(column):
    return IDENTITY.predict({"v": column}, kind="logit")


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return lf.load(folder / "model.json")


def shuffled(values):
    return values.sample(frac=1, random_state=0)


@pytest.mark.parametrize("role", ["y", "offset", "trials", "freq_weights", "sampling_weights", "cluster", "where"])
def test_a_vector_with_another_index_than_x_is_refused(role):
    values = {"y": Y, "where": TABLE.w > 1}.get(role, TABLE.w)
    with pytest.raises(lf.DataError, match=BOTH_MENDS):
        lf.fit_arrays(X, **{"y": Y, role: shuffled(values)})
    mended = lf.fit_arrays(X, **{"y": Y, role: shuffled(values).reindex(X.index)})
    assert_equal_fits(mended, lf.fit_arrays(X, **{"y": Y, role: values.to_numpy()}), 1e-12)


OFFSET_FIT = lf.fit_arrays(X, Y, offset=TABLE.u)
MISMATCHED = {
    "a frame for y": lambda: lf.fit_arrays(X, shuffled(TABLE[["y"]])),
    "two vectors": lambda: lf.fit_arrays(X.to_numpy(), Y, freq_weights=shuffled(TABLE.w)),
    "a dict for X": lambda: lf.fit_arrays({"x": TABLE.x}, shuffled(Y)),
    "within X": lambda: lf.fit_arrays({"x": TABLE.x, "z": shuffled(TABLE.z)}, Y.to_numpy()),
    "a dict": lambda: lf.fit("y ~ x", {"x": TABLE.x, "y": shuffled(Y)}),
    "groups": lambda: lf.fit_groups("y ~ x", {"x": TABLE.x, "y": Y, "g": shuffled(TABLE.g)}, by="g"),
    "a method": lambda: lf.fit_arrays(X, Y).auc((X, shuffled(Y))),
    "a method's option": lambda: OFFSET_FIT.auc((X, Y, {"offset": shuffled(TABLE.u)})),
    "predict": lambda: OFFSET_FIT.predict(X, offset=shuffled(TABLE.u)),
    "predict on a dict": lambda: lf.fit_arrays(X, Y).predict({"x": TABLE.x, "z": shuffled(TABLE.z)}),
    "a kept column": lambda: IDENTITY.predict_batches({"v": TABLE.x, "id": shuffled(TABLE.w)}, "id").read_all(),
}


@pytest.mark.parametrize("call", MISMATCHED)
def test_indexes_must_be_equal_wherever_objects_are_paired(call):
    with pytest.raises(lf.DataError, match=BOTH_MENDS):
        MISMATCHED[call]()


def test_the_index_of_an_unused_column_does_not_count():
    data = {"x": TABLE.x, "y": Y, "z": shuffled(TABLE.z)}
    assert_equal_fits(lf.fit("y ~ x", data), lf.fit("y ~ x", TABLE), 1e-12)


@pytest.mark.parametrize(
    "kind",
    [
        pa.decimal32(9, 2),
        pa.decimal128(18, -3),
        pa.decimal64(18, 6),
        *(pa.decimal128(38, scale) for scale in (0, 18, 23, 31, 32, 38)),
        pa.decimal256(60, 18),
    ],
    ids=str,
)
def test_a_decimal_is_read_as_the_nearest_float(kind):
    rng = np.random.default_rng(kind.precision)
    digits = ["".join(rng.choice(list("0123456789"), rng.integers(1, kind.precision + 1))) for _ in range(500)]
    values = [decimal.Decimal(f"{rng.choice(['', '-'])}{text}e{-kind.scale}") for text in digits]
    np.testing.assert_array_equal(as_read(pa.array(values, kind)), [float(Fraction(value)) for value in values])


def test_a_whole_decimal_equals_its_number():
    zips = pa.array(np.array([60601, 10001, 94107])[TABLE.w - 1].tolist(), pa.decimal128(38, 18))
    fit = lf.fit("y ~ C(zip)", {"y": Y, "zip": zips}, where="zip in [60601, 10001]")
    assert fit.nobs == (TABLE.w < 3).sum()
    assert list(fit.params.index) == ["Intercept", "C(zip)[T.60601]"]


LONG_IDS = [10**20 + int(site) for site in TABLE.site]


@pytest.mark.parametrize(
    "data",
    [
        {"y": Y, "id": pd.Series(LONG_IDS)},
        {"y": Y, "id": [None, *LONG_IDS[1:]]},
        {"y": Y, "id": pa.array(LONG_IDS, pa.decimal256(50, 0))},
        pl.DataFrame({"y": Y.to_numpy(), "id": pl.Series(LONG_IDS, dtype=pl.Int128)}),
        pl.LazyFrame({"y": Y.to_numpy(), "id": pl.Series(LONG_IDS, dtype=pl.Int128)}),
    ],
    ids=["objects", "list", "decimal256", "Int128", "lazy Int128"],
)
def test_ids_that_floats_would_merge_are_refused(data):
    for formula, options in [("y ~ C(id)", {}), ("y ~ 1", {"cluster": "id"})]:
        with pytest.raises(lf.DataError, match="cannot be told apart"):
            lf.fit(formula, data, **options)


def site_times(step):
    """A time for each row's site, `step` nanoseconds after the last site's."""
    return (1_700_000_000_000_000_000 + step * TABLE.site.to_numpy("int64")).astype("datetime64[ns]")


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ C(time)", {}), ("y ~ x | time", {}), ("y ~ x", {"cluster": "time"}), ("y ~ x", {"strata": "time"})],
)
def test_times_that_days_would_merge_are_refused_as_labels(formula, options):
    with pytest.raises(lf.DataError, match="under a microsecond apart"):
        lf.fit(formula, TABLE.assign(time=site_times(1)), **options)


def test_groups_refuse_times_that_days_would_merge():
    data = TABLE.assign(time=site_times(1), half=np.arange(len(TABLE)) % 2)
    with pytest.raises(lf.DataError, match="under a microsecond apart"):
        lf.fit_groups("y ~ x", data, by="time")
    reasons = lf.fit_groups("y ~ x", data, by="half", cluster="time").status()["reason"]
    assert reasons.str.contains("under a microsecond apart").tolist() == [True, True]


def test_times_with_nanoseconds_are_clusters_if_they_stay_apart():
    times = site_times(1001)
    # What lies under a null is no time.
    times[0] += np.timedelta64(1, "ns")
    is_null = np.arange(len(TABLE)) == 0
    data = pa.table({"y": Y, "x": TABLE.x, "time": pa.array(times, mask=is_null)})
    expected = lf.fit("y ~ x", TABLE[~is_null], cluster="site")
    np.testing.assert_allclose(lf.fit("y ~ x", data, cluster="time").bse, expected.bse, rtol=1e-10)


def test_python_integers_of_64_unsigned_bits_stay_apart():
    data = {"y": Y, "x": TABLE.x, "id": [2**63 + int(site) for site in TABLE.site]}
    assert_equal_fits(lf.fit("y ~ x", data, cluster="id"), lf.fit("y ~ x", TABLE, cluster="site"), 1e-10)


def test_a_moment_is_the_same_number_in_every_unit():
    moments = np.random.default_rng(0).integers(1.5e12, 1.8e12, 500).astype("M8[ms]")
    for unit in ("us", "ns", "10us", "250ns"):
        np.testing.assert_array_equal(as_read(moments.astype(f"M8[{unit}]")), moments.astype(np.int64) / 86_400_000)
    np.testing.assert_array_equal(as_read(np.array([8640, 17280], "m8[10s]")), [1, 2])


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "W", "h"])
def test_a_period_is_its_start_in_every_source(tmp_path, frequency):
    periods = pd.Series(pd.PeriodIndex.from_ordinals(200 + TABLE.site, freq=frequency)).mask(TABLE.w == 3)
    frame = pd.DataFrame({"v": periods})
    frame.to_parquet(tmp_path / "data.parquet")
    frame.to_feather(tmp_path / "data.arrow")
    days = (periods.dt.start_time - pd.Timestamp(0)) / pd.Timedelta(days=1)
    table = pa.table(frame)
    for data in (frame, table, {"v": table["v"]}, table.to_reader(), *tmp_path.iterdir()):
        np.testing.assert_allclose(IDENTITY.predict(data, kind="logit"), days, rtol=1e-15)


def test_periods_are_known_in_a_process_that_has_not_used_pandas(tmp_path):
    pd.DataFrame({"v": pd.period_range("1970-02", periods=1, freq="M")}).to_parquet(tmp_path / "data.parquet")
    script = "import sys, logitfast as lf; print(lf.Model.from_params({'v': 1}).predict(sys.argv[1], 'logit')[0])"
    assert float(subprocess.check_output([sys.executable, "-c", script, tmp_path / "data.parquet"])) == 31


def test_opaque_bytes_are_not_taken_for_labels():
    kind = pa.opaque(pa.binary(16), "hugeint", "DuckDB")
    column = pa.ExtensionArray.from_storage(
        kind, pa.array([int(w).to_bytes(16, "little") for w in TABLE.w], pa.binary(16))
    )
    table = pa.table({"y": Y, "k": column})
    for data in (table, table.to_reader()):
        with pytest.raises(lf.DataError, match=r"'k'.*hugeint"):
            lf.fit("y ~ k", data)


def test_a_masked_column_vector_keeps_its_mask():
    masked = np.ma.array(Y, mask=TABLE.w == 1)[:, None]
    kept = TABLE.w > 1
    np.testing.assert_allclose(lf.fit_arrays(X, masked).params, lf.fit_arrays(X[kept], Y[kept]).params)


def test_any_byte_but_zero_is_true():
    flags = (TABLE.w - 1).to_numpy(np.uint8).view(bool)
    want = lf.fit_arrays((TABLE[["w"]] > 1).to_numpy(), Y).params.to_numpy()
    np.testing.assert_allclose(lf.fit_arrays(flags[:, None], Y).params, want)
    np.testing.assert_allclose(lf.fit("y ~ flag", {"y": Y, "flag": flags}).params, want)


@pytest.mark.parametrize("form", ["dok", "lil", "coo", "csc", "bsr"])
def test_every_sparse_format_is_a_matrix(form):
    matrix = scipy.sparse.csr_array(X.to_numpy()).asformat(form)
    got = lf.fit_arrays(matrix, Y)
    want = lf.fit_arrays(X.to_numpy(), Y)
    assert_equal_fits(got, want)
    np.testing.assert_allclose(got.predict(matrix), want.predict(X.to_numpy()), rtol=1e-6)


def test_a_column_named_intercept_points_to_the_option():
    with pytest.raises(lf.DataError, match="intercept=False"):
        lf.fit_arrays(X.assign(Intercept=1.0), Y)
    fit = lf.fit_arrays(X.assign(Intercept=1.0), Y, intercept=False)
    np.testing.assert_allclose(fit.params[["Intercept", "x", "z"]], lf.fit_arrays(X, Y).params, rtol=1e-7)


def test_columns_named_like_unnamed_ones_are_found_by_name(tmp_path):
    named = lf.fit_arrays(X.set_axis(["x1", "x2"], axis=1), Y)
    unnamed = lf.fit_arrays(X.to_numpy(), Y)
    named, unnamed = (reloaded(fit, tmp_path) for fit in (named, unnamed))
    for fit, names in [(named, ["id", "x2"]), (named, ["age", "income"]), (unnamed, ["id", "x2"])]:
        with pytest.raises(lf.DataError, match="x1"):
            fit.predict(X.set_axis(names, axis=1))
    np.testing.assert_array_equal(unnamed.predict(X), unnamed.predict(X.to_numpy()))


def test_a_small_numeric_frame_is_read_as_its_columns_are():
    frame = TABLE.drop(columns=["g", "h"]).assign(site=TABLE.site + 2**60, u=TABLE.u.astype("f4"), w=TABLE.w > 1)
    got, want = (lf.fit("y ~ x + z + u + w", data, cluster="site") for data in (frame, dict(frame)))
    assert_equal_fits(got, want, 1e-12)


@pytest.mark.parametrize(
    ("library", "version", "data"),
    [
        (pl, "1.19.0", pl.DataFrame({"y": [0, 1]})),
        (pl, "0.20.31", pl.LazyFrame({"y": [0, 1]})),
        (pl, "0.20.31", {"y": pl.Series([0, 1])}),
        (duckdb, "0.10.3", duckdb.sql("select 1 as y")),
    ],
    ids=["frame", "query", "series", "relation"],
)
def test_a_library_that_is_too_old_is_refused_by_name(monkeypatch, library, version, data):
    monkeypatch.setattr(library, "__version__", version)
    with pytest.raises(lf.DataError, match=f"needs {library.__name__} .* but {version} is installed"):
        lf.fit("y ~ 1", data)


@pytest.mark.parametrize("formula", ["y ~ z + C(k)", "y ~ z | k"])
def test_zero_and_minus_zero_are_one_level(formula):
    rounded = TABLE.x.clip(-1, 1).round()
    assert np.signbit(rounded[rounded == 0]).nunique() == 2
    fit = lf.fit(formula, TABLE.assign(k=rounded))
    assert_equal_fits(fit, lf.fit(formula, TABLE.assign(k=rounded.astype(int))), 1e-12)
    assert len(lf.fit_groups("y ~ z", TABLE.assign(k=rounded), by="k")) == 3


def test_labels_that_are_not_utf8_are_refused():
    latin = TABLE.g.map({"a": b"caf\xe9", "b": b"caf\xe8", "c": b"tea"})
    table = pa.table({"y": Y, "g": pa.array(latin, pa.binary()).view(pa.string())})
    with pytest.raises(lf.DataError, match="not valid UTF-8"):
        lf.fit("y ~ g", table)
