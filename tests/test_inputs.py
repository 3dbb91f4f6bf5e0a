import copy
import datetime
import itertools
from decimal import Decimal

import logitfast as lf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
from conftest import assert_equal_fits, make_table

# Above 20,000 rows, the passes themselves look for NaN in plain float columns.
SIZES = [300, 20_500]
TABLES = {rows: make_table(rows) for rows in SIZES}
DAY = datetime.timedelta(days=1)


def unaligned(values):
    buffer = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    buffer[:] = values
    return buffer


def arrow(kind, times=1):
    return lambda v: pa.array(v * times, from_pandas=True).cast(pa.int64() if times > 1 else pa.int32()).cast(kind)


def days_as(unit):
    return lambda v: pd.to_timedelta(v, "D").as_unit(unit)


INTEGERS = [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = {
    **{f"arrow {kind}": arrow(kind) for kind in [*INTEGERS, "float16", "float32", "float64", "date32"]},
    **{f"arrow {k}": arrow(k(bits, 2)) for k, bits in [(pa.decimal128, 20), (pa.decimal256, 50), (pa.decimal64, 16)]},
    "arrow date64": arrow(pa.date64(), 86_400_000),
    "arrow timestamp": arrow(pa.timestamp("ms", "Asia/Tokyo"), 86_400_000),
    "arrow duration": arrow(pa.duration("s"), 86_400),
    "arrow NaN": pa.array,
    "arrow run ends": lambda v: pa.compute.run_end_encode(pa.array(v, from_pandas=True)),
    **{f"numpy {kind}": lambda v, kind=kind: v.astype(kind) for kind in ["f2", "f4", ">f8", "g", "O"]},
    "numpy reversed": lambda v: v[::-1].copy()[::-1],
    "numpy unaligned": unaligned,
    "numpy masked": lambda v: np.ma.array(np.nan_to_num(v).astype(int), mask=np.isnan(v)),
    "numpy masked big-endian": lambda v: np.ma.array(np.nan_to_num(v).astype(">f8"), mask=np.isnan(v)),
    "numpy days": lambda v: days_as("s")(v).to_numpy().astype("m8[D]") + np.datetime64(0, "D"),
    **{f"pandas {k}": lambda v, k=k: pd.Series(v).astype(k) for k in ["Int8", "UInt64", "Float32", "int64[pyarrow]"]},
    "pandas sparse": lambda v: pd.Series(v).astype("Sparse[float]"),
    "pandas durations": days_as("ns"),
    "pandas zoned": lambda v: pd.Series(pd.to_datetime(v, unit="D", utc=True).tz_convert("America/Lima")),
    "pandas periods": lambda v: pd.Series(pd.to_datetime(v, unit="D").to_period("D")),
    **{
        f"polars {kind}": lambda v, kind=kind: pl.Series(v, nan_to_null=True).cast(pl.Int32).cast(kind)
        for kind in [pl.Int8, pl.Int128, pl.Float32, pl.Date, pl.Decimal(12, 3)]
    },
    "list": lambda v: [None if np.isnan(x) else int(x) if x % 2 else x for x in v.tolist()],
    "list of decimals": lambda v: [Decimal(x) for x in v.tolist()],
    "list of mixed numbers": lambda v: [(Decimal, float, np.float32)[k % 3](x) for k, x in enumerate(v.tolist())],
    "list of dates": lambda v: [None if np.isnan(x) else datetime.date(1970, 1, 1) + x * DAY for x in v.tolist()],
}


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("kind", NUMBERS)
def test_every_type_of_number_gives_the_fit_of_its_values(kind, rows):
    table = TABLES[rows]
    values = np.where(np.arange(rows) % 97 == 96, np.nan, table.z.round())
    data, known = {"v": NUMBERS[kind](values), "y": table.y}, ~np.isnan(values)
    got, want = lf.fit("y ~ v", data), lf.fit_arrays(values[known, None], table.y[known])
    np.testing.assert_allclose([got.params, got.bse], [want.params, want.bse], rtol=1e-9)
    assert dict(got.missing) == {"v": rows // 97}
    np.testing.assert_allclose(got.predict(data), want.predict(values[:, None]), rtol=1e-9)


LABELS = {
    **{str(k): lambda v, k=k: pa.array(v, k) for k in [pa.string(), pa.large_string(), pa.string_view(), pa.binary()]},
    "dictionary": lambda v: pa.array(v).dictionary_encode(),
    "dictionaries": lambda v: pa.chunked_array([pa.array(part).dictionary_encode() for part in (v[:2], v[2:])]),
    "null in dictionary": lambda v: pa.array(v).dictionary_encode("encode"),
    **{f"pandas {k}": lambda v, k=k: pd.Series(v, dtype=k) for k in ["O", "str", "string[python]", "category"]},
    **{f"polars {k}": lambda v, k=k: pl.Series(v, dtype=k) for k in [pl.String, pl.Categorical, pl.Enum(list("abcd"))]},
    "numpy text": lambda v: np.ma.array([x or "" for x in v], mask=[x is None for x in v]),
    "numpy strings": lambda v: np.array(v, np.dtypes.StringDType(na_object=None)),
    "list with NaN": lambda v: [x or np.nan for x in v],
    "list with NA": lambda v: [x or pd.NA for x in v],
}


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("kind", LABELS)
def test_every_type_of_label_gives_the_fit_of_its_dummies(kind, rows):
    table, known = TABLES[rows], np.arange(rows) % 97 != 96
    data = {"g": LABELS[kind](np.where(known, table.g, None).tolist()), "x": table.x, "y": table.y}
    got = lf.fit("y ~ g + x", data)
    want = lf.fit_arrays(np.c_[table.g == "b", table.g == "c", table.x][known], table.y[known])
    assert list(got.params.index) == ["Intercept", "g[T.b]", "g[T.c]", "x"]
    np.testing.assert_allclose(got.params, want.params, rtol=1e-8)
    np.testing.assert_array_equal(np.isnan(got.predict(data)), ~known)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("levels", [["c", "a", "b"], [30, 10, 20]])
def test_a_pandas_categorical_declares_its_order(table, tmp_path, levels, ordered):
    frame = table.assign(g=pd.Categorical.from_codes(table.site % 3, levels, ordered))
    frame.to_feather(tmp_path / "data.arrow")
    for data in (frame, dict(frame), pa.table(frame), pa.table(frame).to_reader(), tmp_path / "data.arrow"):
        assert list(lf.fit("y ~ g", data).params.index[1:]) == [f"g[T.{level}]" for level in levels[1:]]


@pytest.mark.parametrize(("levels", "names"), [(["c", "a", "b"], "ab"), ([3, 1, 2], "23")])
def test_parquet_keeps_a_categorical_a_factor_and_the_order_of_text(table, tmp_path, levels, names):
    frame, path = table.assign(g=pd.Categorical.from_codes(table.site % 3, levels)), tmp_path / "data.parquet"
    frame.to_parquet(path, row_group_size=100)
    fit = lf.fit("y ~ g", path)
    assert list(fit.params.index[1:]) == [f"g[T.{name}]" for name in names]
    np.testing.assert_allclose(fit.predict(path), lf.fit("y ~ g", frame).predict(frame), rtol=1e-10)
    assert fit.predict_batches(path, keep="g").read_all()["g"].to_pylist() == list(frame.g)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("chunk", [401, 997, 1024, 2500])
def test_long_chunks_that_are_read_in_place_give_the_same_results(chunk, gaps):
    rng = np.random.default_rng(chunk)
    data = TABLES[20_500][["y", "g", "site"]].join(pd.DataFrame(rng.normal(size=(20_500, 9))).add_prefix("x"))
    if gaps:
        data.loc[chunk::chunk, "x3"] = data.loc[rng.random(len(data)) < 0.02, "x7"] = np.nan
    formula, whole = "y ~ " + " + ".join(data.columns[3:]) + " + g", pa.table(data)
    pieces = pa.Table.from_batches(whole.to_batches(chunk))
    pieces = pieces.set_column(8, "x5", pa.Table.from_batches(whole.to_batches(chunk + 70))["x5"])
    for options in ({}, {"cov_type": "HC3"}, {"cluster": "site"}):
        got, want = lf.fit(formula, pieces, **options), lf.fit(formula, data, **options)
        assert_equal_fits(got, want, 1e-10)
    np.testing.assert_array_equal(want.predict_interval(pieces), want.predict_interval(data))


@pytest.mark.parametrize("rows", SIZES)
def test_the_fit_does_not_depend_on_chunks_slices_row_order_or_dictionary_order(rows):
    rng, formula = np.random.default_rng(rows), "y ~ x * g + h + poly(z, 2) + bs(u, df=5)"
    frame = TABLES[rows].assign(x=lambda t: t.x.mask(t.site == 3), h=lambda t: t.h.mask(t.site == 4))
    want, whole = lf.fit(formula, frame), pa.table(frame).take(rng.permutation(rows))
    cuts = [0, *np.sort(rng.integers(0, rows, 9)), rows]
    parts = [whole[a:b] for a, b in itertools.pairwise(cuts)]
    coded = [part.set_column(3, "g", part["g"].dictionary_encode()) for part in parts]
    for data in (pa.concat_tables(parts), pa.concat_tables(coded), pl.from_arrow(pa.concat_tables(parts))):
        assert_equal_fits(lf.fit(formula, data), want, 1e-8)


@pytest.mark.parametrize("rows", SIZES)
def test_a_level_or_an_infinity_in_a_dropped_row_does_not_count(rows):
    data = TABLES[rows].copy()
    data.loc[5, ["x", "g", "z", "y"]] = [np.nan, "lonely", np.inf, 7]
    fit = lf.fit("y ~ x + g + scale(z)", data)
    assert dict(fit.missing) == {"x": 1}
    np.testing.assert_allclose(fit.params, lf.fit("y ~ x + g + scale(z)", data.drop(5)).params, rtol=1e-8)


@pytest.mark.parametrize("option", ["offset", "trials", "freq_weights", "sampling_weights", "cluster"])
def test_a_missing_option_drops_the_row(table, option):
    data = table.assign(v=(table.site + 1).where(table.index >= 4) / (25 if option == "offset" else 1))
    fit = lf.fit("y ~ x", data, **{option: "v"})
    assert (fit.n_missing, dict(fit.missing)) == (4, {"v": 4})
    np.testing.assert_allclose(fit.params, lf.fit("y ~ x", data[4:], **{option: "v"}).params, rtol=1e-9)


def test_the_callers_data_is_unchanged_and_unused_columns_are_not_touched(table):
    frame = table.assign(x=table.x.mask(table.w == 1), g=table.g.astype("category"), junk=[[1, "a"]] * len(table))
    before, columns = copy.deepcopy(frame), {name: frame[name] for name in frame}
    for data in (frame, columns):
        lf.fit("y ~ center(x) * g + log(u)", data, freq_weights="w", where="z > 40").predict(data)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(pd.DataFrame(columns), before)


@pytest.mark.parametrize(
    ("no", "yes", "event"),
    [
        ([0], [1], None),
        ([-1.0], [1.0], None),
        ([False], [True], None),
        (["no", "No", "N", "FALSE"], ["YES", "y", "t", "Success"], None),
        ([1], [2], 2),
        ([1], [0], 0),
        ([True], [False], False),
        (["yes", "Yes"], ["no", "NO"], "no"),
        (["control"], ["case"], "case"),
    ],
)
def test_the_response_may_be_any_pair_of_labels(table, no, yes, event):
    labels = [(yes if y else no)[k % len(yes)] for k, y in enumerate(table.y)]
    fit = lf.fit("y ~ x", {"x": table.x, "y": labels}, event=event)
    assert fit.event in yes
    assert_equal_fits(fit, lf.fit("y ~ x", table), 1e-10)


def test_an_ordered_response_models_its_later_level(table):
    ranked = pd.Categorical.from_codes(table.y * 2, ["low", "unused", "high"], ordered=True)
    assert lf.fit("y ~ x", table.assign(y=ranked)).event == "high"
    unranked = table.assign(y=ranked.as_unordered())
    for data in (unranked, pa.table(unranked).to_reader()):
        with pytest.raises(lf.DataError, match="event="):
            lf.fit("y ~ .", data)


def test_wide_integers_of_a_polars_query_are_numbers(table):
    query = pl.from_pandas(table).lazy().with_columns(pl.col("w").cast(pl.Int128))
    assert_equal_fits(lf.fit("y ~ w + g", query), lf.fit("y ~ w + g", table))


DATED = TABLES[300].assign(
    day=lambda t: pd.to_datetime("2020-01-01") + pd.to_timedelta(t.site, "D"),
    member=lambda t: t.u > 0.8,
    other=lambda t: np.where(t.u > 1, "a", "b"),
)


@pytest.mark.parametrize(
    "where",
    [
        "day >= '2020-01-10'",
        "'2020-01-05' < day <= '2020-01-20 12:00'",
        "g != 'a' and z > 40",
        "g == 'a' | site in [1, 2, 3]",
        "g not in ['b']",
        "g >= 'b'",
        "member",
        "~member",
        "member == True",
    ],
)
def test_where_selects_the_rows_that_pandas_does(where):
    assert_equal_fits(lf.fit("y ~ x", DATED, where=where), lf.fit("y ~ x", DATED.query(where)), 1e-10)


def test_a_row_that_where_cannot_decide_is_missing(table):
    data = table.assign(z=table.z.mask(table.index < 10), x=table.x.mask(table.z < 40))
    fit = lf.fit("y ~ x", data, where="z >= 40")
    assert (fit.nobs, fit.n_missing) == ((data.z >= 40).sum(), 10)


def test_polars_categoricals_of_many_rows_keep_their_own_labels():
    table = make_table(120_000).assign(h=np.random.default_rng(0).choice(["q", "a", "m"], 120_000))
    frame = pl.from_pandas(table[["y", "x", "g", "h"]]).cast({"g": pl.Categorical, "h": pl.Categorical})
    assert_equal_fits(lf.fit("y ~ x + g + h", frame), lf.fit("y ~ x + g + h", table), 1e-12)
    with pytest.raises(lf.DataError, match="no column 'k'"):
        lf.fit("y ~ g + k", frame)
