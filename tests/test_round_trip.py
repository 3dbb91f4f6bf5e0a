"""One table with every type of column gives the same fit and predictions through every engine and format."""

import datetime
from decimal import Decimal

import duckdb
import logitfast as lf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
from conftest import outcomes

ROWS = 2000
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
GRADES = ["low", "mid", "high"]
DUCKDB = duckdb.connect()


def as_decimals(values):
    return [Decimal(f"{x:.2f}") for x in values]


def as_moments(days):
    return [EPOCH + datetime.timedelta(days=x) for x in days.tolist()]


# Each type with the range of its values, their step, and what Arrow builds them from. Times count days.
NUMBERS = {
    **{f"int{bits}": (pa.type_for_alias(f"int{bits}"), -100, 100, 1, np.int64) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (pa.type_for_alias(f"uint{bits}"), 0, 250, 1, np.int64) for bits in (8, 16, 32, 64)},
    "float32": (pa.float32(), -5, 5, 1 / 64, np.float32),
    "float64": (pa.float64(), -5, 5, 1e-9, np.float64),
    "money": (pa.decimal128(9, 2), 0, 500, 1 / 100, as_decimals),
    "wide_decimal": (pa.decimal128(38, 18), 60_000, 61_000, 1 / 100, as_decimals),
    "day": (pa.date32(), 18_000, 19_000, 1, np.int32),
    **{f"moment_{unit}": (pa.timestamp(unit), 18_000, 19_000, 1 / 8, as_moments) for unit in ("s", "ms", "us", "ns")},
    "zoned": (pa.timestamp("us", "America/Lima"), 18_000, 19_000, 1 / 8, as_moments),
    "wait": (pa.duration("us"), 0, 90, 1 / 8, lambda days: np.int64(days * 86_400e6)),
}
TEXTS = {"text": pa.string(), "large_text": pa.large_string(), "text_view": pa.string_view()}
LABELS = ["007", "a label longer than a view holds", "é"]


def make_case(seed):
    """The table, and its design as plain floats, with NaN where the table has a null."""
    rng = np.random.default_rng(seed)
    columns = {}
    design = {"Intercept": np.ones(ROWS)}

    def add(name, array, numbers):
        missing = rng.random(ROWS) < 0.003
        columns[name] = array.take(pa.array(np.arange(ROWS), mask=missing))
        design.update({key: np.where(missing, np.nan, values) for key, values in numbers.items()})

    for name, (kind, low, high, step, build) in NUMBERS.items():
        values = np.round(rng.uniform(low, high, ROWS) / step) * step
        add(name, pa.array(build(values)).cast(kind), {name: values})
    flags = rng.random(ROWS) < 0.5
    add("flag", pa.array(flags), {"flag[T.True]": flags})
    for name, kind in TEXTS.items():
        labels = rng.choice(LABELS, ROWS)
        add(name, pa.array(labels), {f"{name}[T.{label}]": labels == label for label in LABELS[1:]})
        columns[name] = columns[name].cast(kind)
    codes = rng.integers(0, 3, ROWS, np.int8)
    grades = pa.DictionaryArray.from_arrays(codes, GRADES, ordered=True)
    add("grade", grades, {f"grade[T.{GRADES[code]}]": codes == code for code in (1, 2)})
    design = pd.DataFrame(design)
    y = outcomes(rng, np.nan_to_num(0.3 * design.float64 + design["grade[T.high]"] - 0.3))
    # The ids differ only in digits that a float would lose.
    return pa.table({**columns, "y": y == 1, "id": 2**60 + rng.integers(0, 200, ROWS)}), design


TABLE, DESIGN = make_case(seed=0)
PREDICTORS = [name for name in TABLE.column_names if name not in ("y", "id")]
FORMULA = "y ~ " + " + ".join(PREDICTORS)
# Some engines have no ordered labels, so they are told the baseline.
UNORDERED = FORMULA.replace("grade", "C(grade, ref='low')")


@pytest.fixture(scope="module")
def reference():
    """statsmodels on standardised columns: the slopes, their clustered errors, and each row's probability."""
    used = DESIGN.notna().all(axis=1).to_numpy()
    slopes = DESIGN.drop(columns="Intercept")
    standard = sm.add_constant((slopes - slopes.mean()) / slopes.std())
    clusters = {"groups": TABLE["id"].to_numpy()[used] - 2**60}
    model = sm.Logit(TABLE["y"].to_numpy()[used].astype(float), standard[used])
    fit = model.fit(disp=False, tol=1e-12, cov_type="cluster", cov_kwds=clusters)
    return fit.params.iloc[1:] / slopes.std(), fit.bse.iloc[1:] / slopes.std(), fit.predict(standard).to_numpy()


def check(reference, open_data, formula=FORMULA, collect=np.asarray):
    params, errors, probabilities = reference
    fit = lf.fit(formula, open_data(), cluster="id")
    names = [name.replace("C(grade, ref='low')", "grade") for name in fit.params.index]
    assert sorted(names) == sorted(DESIGN.columns)
    assert fit.n_missing == np.isnan(probabilities).sum()
    np.testing.assert_allclose((fit.params.set_axis(names)[params.index] - params) / errors, 0, atol=1e-6)
    np.testing.assert_allclose(fit.bse.set_axis(names)[errors.index], errors, rtol=1e-6)
    np.testing.assert_allclose(collect(fit.predict(open_data())), probabilities, rtol=1e-6)
    np.testing.assert_allclose(fit.predict(TABLE), probabilities, rtol=1e-6)


def without_views(table):
    """For writers that do not take string views."""
    position = table.column_names.index("text_view")
    return table.set_column(position, "text_view", table["text_view"].cast(pa.string()))


def parquet(folder, write):
    path = str(folder / "data.parquet")
    write(path)
    return path


def by_arrow(folder):
    return parquet(folder, lambda path: pq.write_table(without_views(TABLE), path, row_group_size=700))


def arrow_file(folder):
    pa.feather.write_feather(TABLE, folder / "data.arrow", chunksize=700)
    return folder / "data.arrow"


def in_pandas(**options):
    return without_views(TABLE).to_pandas(**options)


def in_polars():
    return pl.from_arrow(TABLE).cast({"grade": pl.String}).cast({"grade": pl.Enum(GRADES)})


def in_duckdb():
    """DuckDB gives a duration back as an interval of months, days and time, which has no one length."""
    DUCKDB.execute("drop table if exists rows")
    DUCKDB.from_arrow(without_views(TABLE)).create("rows")
    return DUCKDB.sql("select * replace (epoch(wait) / 86400 as wait) from rows")


ROUTES = {
    "arrow table": lambda folder: TABLE,
    "arrow columns": lambda folder: {name: TABLE[name] for name in TABLE.column_names},
    "arrow stream": lambda folder: TABLE.to_reader(700),
    "arrow file": arrow_file,
    "python lists": lambda folder: TABLE.to_pydict(),
    "parquet": by_arrow,
    "pandas": lambda folder: in_pandas(),
    "pandas with arrow types": lambda folder: in_pandas(types_mapper=pd.ArrowDtype),
    "pandas to parquet": lambda folder: parquet(folder, in_pandas().to_parquet),
    "polars": lambda folder: in_polars(),
    "polars query": lambda folder: in_polars().lazy(),
    "polars to parquet": lambda folder: parquet(folder, in_polars().write_parquet),
    "polars from parquet": lambda folder: pl.scan_parquet(by_arrow(folder)),
    "duckdb": lambda folder: in_duckdb(),
    "duckdb to parquet": lambda folder: parquet(folder, in_duckdb().write_parquet),
}
LOSE_THE_ORDER = {"python lists", "polars to parquet", "polars from parquet", "duckdb", "duckdb to parquet"}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_same_fit_and_predictions(reference, tmp_path, route):
    check(reference, lambda: ROUTES[route](tmp_path), UNORDERED if route in LOSE_THE_ORDER else FORMULA)


def test_kept_columns_come_back_unchanged(tmp_path):
    model = lf.Model.from_params({"float64": 1.0})
    kept = [name for name in PREDICTORS if name not in ("float64", "grade")]
    halves = [tmp_path / "first.arrow", tmp_path / "second.arrow"]
    for path, half in zip(halves, TABLE.to_batches(ROWS // 2), strict=True):
        pa.feather.write_feather(pa.table(half), path)
    for data in (TABLE, TABLE.to_reader(700), arrow_file(tmp_path), halves):
        assert model.predict_batches(data, keep=kept).read_all().select(kept).equals(TABLE.select(kept))


@pytest.mark.cluster
def test_dask_gives_the_same_fit_and_predictions(reference, tmp_path, dask):
    import dask.dataframe as dd

    path = by_arrow(tmp_path)
    check(reference, lambda: dd.read_parquet(path, split_row_groups=True), collect=lambda x: x.compute().probability)


@pytest.mark.cluster
@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
def test_spark_gives_the_same_fit_and_predictions(reference, tmp_path, spark):
    # Spark has no unsigned integers or dictionaries, and keeps times in microseconds.
    kinds = {f"uint{bits}": pa.int64() for bits in (8, 16, 32, 64)} | dict.fromkeys([*TEXTS, "grade"], pa.string())
    kinds |= {name: pa.timestamp("us", "UTC") for name in NUMBERS if name.startswith("moment")}
    table = TABLE.cast(pa.schema([(field.name, kinds.get(field.name, field.type)) for field in TABLE.schema]))
    spark.session.createDataFrame(table.append_column("row", [np.arange(ROWS)])).write.parquet(str(tmp_path / "data"))
    frame = spark.session.read.parquet(str(tmp_path / "data"))

    def collect(scored):
        probabilities = scored.toArrow().sort_by("row")["probability"]
        assert probabilities.null_count == np.isnan(reference[2]).sum()
        return probabilities.to_numpy()

    check(reference, lambda: frame, UNORDERED, collect)
