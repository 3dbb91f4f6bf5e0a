"""What holds on both engines, and then what is peculiar to each. Everything is bound to the loopback address."""

import os
import subprocess
import sys
import time
from decimal import Decimal

import logitfast as lf
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import assert_equal_fits, make_table
from engines import Dask
from logitfast.sources.distributed import engine as cluster
from logitfast.sources.distributed import pieces
from logitfast.sources.source import Settings
from outcome_tables import FAMILIES, make_outcomes

pytestmark = [pytest.mark.cluster, pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")]


def cut(table, edges):
    return [table.iloc[a:b] for a, b in zip([0, *edges], [*edges, len(table)], strict=True)]


def eventually(condition):
    """Engines release memory in the background."""
    for _ in range(400):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.fixture(scope="module", params=["dask", "spark"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def rounds(monkeypatch):
    """The question of each round so far."""
    asked, ask = [], cluster.Distributed.ask
    monkeypatch.setattr(cluster.Distributed, "ask", lambda *args: asked.append(args[2]) or ask(*args))
    return asked


def test_fit_equals_the_local_fit_with_empty_partitions_and_a_level_in_one(engine, table):
    table.loc[450:, "g"] = "0"
    table.loc[[3, 470], "x"] = np.nan
    table.loc[:99, "h"] = None
    table = table.rename(columns={"z": "z.score"})
    formula, options = "y ~ x * h + g + scale(z.score) + log(u)", {"freq_weights": "w", "cluster": "site"}
    got = lf.fit(formula, engine.frame(cut(table, [0, 100, 450, 450])), **options)
    assert_equal_fits(got, lf.fit(formula, table, **options))
    assert got.missing.to_dict() == {"x": 2, "h": 100}


@pytest.mark.parametrize("family", FAMILIES)
def test_several_outcomes_are_fitted_and_predicted_as_in_memory(engine, family):
    table = make_outcomes(600).sort_values("y", ignore_index=True)
    frame = engine.frame(cut(table, [100, 400]))
    got = lf.fit("y ~ x + g", frame, family=family, cluster="site")
    want = lf.fit("y ~ x + g", table, family=family, cluster="site")
    assert_equal_fits(got, want)
    scored = engine.collect(got.predict(frame))
    assert list(scored) == [*table, *(f"probability_{level}" for level in want.levels)]
    np.testing.assert_allclose(scored.iloc[:, -4:], want.predict(table), rtol=1e-6)
    np.testing.assert_allclose(got.evaluate(frame), want.evaluate(table), rtol=1e-6)


def test_aliasing_and_separation_are_found_under_robust_errors(engine, table):
    table = table.assign(twice=2 * table.x, y=table.y.where(table.g != "c", 1))
    fits = []
    for data in engine.frame(cut(table, [200])), table:
        with pytest.warns(lf.AliasWarning, match="twice"), pytest.warns(lf.SeparationWarning, match="T.c"):
            fits.append(lf.fit("y ~ x + twice + g", data, cov_type="HC3"))
    assert_equal_fits(*fits)


def test_a_tall_fit_takes_five_rounds_and_collects_a_sixteenth_at_most(engine, rounds, monkeypatch):
    table = make_table(100_000)[["x", "z", "g", "y"]].sort_values("y")
    sampled, build = [], cluster.table_frame
    monkeypatch.setattr(cluster, "table_frame", lambda rows, *more: sampled.append(rows) or build(rows, *more))
    frame, want = engine.frame(cut(table, [30_000])), lf.fit("y ~ x + z + g", table)
    assert_equal_fits(lf.fit("y ~ x + z + g", frame), want)
    # Text in pandas 2 is of no declared type, which takes a survey to find.
    assert len([question for question in rounds if question is not pieces.survey]) == 5
    (sample,) = sampled
    assert len(table) / 20 < len(sample) <= len(table) / 16
    assert sample["y"].to_numpy().mean() == pytest.approx(table.y.mean(), abs=0.02)


def test_many_partitions_are_added_in_a_tree_with_the_same_bits(engine, table, monkeypatch):
    monkeypatch.setattr(
        f"logitfast.sources.distributed.{'dask' if isinstance(engine, Dask) else 'spark_jvm'}.FAN_IN", 2
    )
    frame, want = engine.frame(cut(table, [100, 300])), lf.fit("y ~ x + g", table)
    first, second = (lf.fit("y ~ x + g", frame, start=want) for _ in range(2))
    assert_equal_fits(first, want)
    assert first.cov_params().equals(second.cov_params())


def test_a_fault_names_its_place_and_only_our_own_cache_is_released(engine, table):
    table.loc[[205, 400], "u"] = -1.0
    frame = engine.persist(engine.frame(cut(table, [200])))
    before = engine.cached()
    with pytest.raises(lf.DataError, match=r"'log\(u\)' is not a finite number in row 5 of partition 1") as caught:
        lf.fit("y ~ log(u)", frame)
    assert before and caught.traceback and eventually(lambda: engine.cached() <= before)
    assert any(engine.cached() & before)


def test_a_frame_without_rows_is_refused(engine, table):
    frame = engine.frame([table])
    with pytest.raises(lf.DataError, match="no rows to use"):
        lf.fit("y ~ x + g", frame[frame["x"] > 99])


def test_methods_built_on_passes_equal_the_local_ones(engine, table):
    fit, frame = lf.fit("y ~ x + g", table), engine.frame(cut(table, [200]))
    pd.testing.assert_frame_equal(fit.classification(frame).table, fit.classification(table).table)
    pd.testing.assert_frame_equal(fit.marginal_effects(frame), fit.marginal_effects(table))
    pd.testing.assert_frame_equal(fit.compare(frame, "g", by="h"), fit.compare(table, "g", by="h"))
    pd.testing.assert_series_equal(fit.evaluate(frame, where="z > 50"), fit.evaluate(table, where="z > 50"))


def test_the_rows_of_a_fit_with_where_are_recognised(engine, table):
    fit = lf.fit("y ~ x + g", table, where="z > 50")
    assert fit.auc(engine.frame(cut(table, [200]))).n_rows == fit.nobs
    assert fit.auc(engine.frame(cut(table.query("z <= 50"), [100]))).n_rows == len(table) - fit.nobs


def test_predict_is_a_frame_of_the_same_engine(engine, table):
    fit = lf.fit("y ~ x + g + center(z)", table, offset="log(u)")
    table.loc[7, "x"], table.loc[300, "g"], table["odd.name"] = np.nan, "new", 1
    frame = engine.frame(cut(table, [200, 200]))
    scored = fit.predict(frame, "logit", unseen="nan")
    assert type(scored) is type(frame)
    want = table.assign(logit=fit.predict(table, "logit", unseen="nan"))
    pd.testing.assert_frame_equal(engine.collect(scored), want, rtol=1e-12)
    lazy = fit.predict(frame)
    with pytest.raises(Exception, match="level 'new' in row 100 of partition 2"):
        engine.collect(lazy)
    with pytest.raises(lf.DataError, match="no column 'g'"):
        fit.predict(frame[["x", "z", "u"]])
    with pytest.raises(lf.DataError, match="name that the predictions take"):
        fit.predict(lazy)


@pytest.mark.parametrize("method", ["predict_interval", "predict_batches", "influence"])
def test_results_for_each_row_are_refused(engine, table, method):
    with pytest.raises(lf.DataError, match="without collecting the rows"):
        getattr(lf.fit("y ~ x", table), method)(engine.frame([table]))


def test_influence_is_refused_before_any_round(engine, table, monkeypatch):
    monkeypatch.setattr(
        "logitfast.sources.distributed.engine.Distributed.ask", lambda *_: pytest.fail("the rows were read")
    )
    with pytest.raises(lf.DataError, match="without collecting the rows"):
        lf.fit("y ~ x", table).influence(engine.frame([table]))


def test_spark_without_its_jvm_fits_through_the_public_interface(spark, table, monkeypatch):
    monkeypatch.setattr("logitfast.sources.distributed.spark_jvm.has_jvm", lambda frame: False)
    monkeypatch.setattr("logitfast.sources.distributed.spark.FAN_IN", 2)
    table.loc[450:, "g"] = "0"
    frame, want, before = spark.frame(cut(table, [450, 450])), lf.fit("y ~ x + g", table), spark.cached()
    assert_equal_fits(lf.fit("y ~ x + g", frame, start=want), want)
    assert eventually(lambda: spark.cached() <= before)


def test_spark_types_are_read_and_nested_ones_refused(spark, table):
    columns = (
        "y = 1 as y",
        "cast(z as decimal(9, 3)) as z",
        "date_add(date'2020-01-01', int(site)) as day",
        "array(x) a",
    )
    frame = spark.frame([table]).selectExpr(*columns, "timestamp_seconds(u * 1e6) as moment")
    assert_equal_fits(lf.fit("y ~ z + day + moment", frame), lf.fit("y ~ z + day + moment", frame.toArrow()))
    with pytest.raises(lf.DataError, match="column 'a' has the type list"):
        lf.fit("y ~ a", frame)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {"firth": True}),
        ("y ~ bs(x, df=4) + poly(z, 2)", {"link": "probit", "where": "site > 3"}),
        ("y ~ x + C(w)", {"sampling_weights": "u"}),
        ("y ~ x", {"trials": "w", "offset": "log(u)"}),
    ],
)
def test_options_work_on_a_cluster(dask, table, formula, options):
    frame = dask.frame(cut(table, [100, 100, 350]))
    assert_equal_fits(lf.fit(formula, frame, **options), lf.fit(formula, table, **options))


def test_refits_and_ranks_work_on_a_cluster(dask, table):
    fit, frame = lf.fit("y ~ x + g", table), dask.frame(cut(table, [200]))
    pd.testing.assert_frame_equal(fit.lr_tests(frame), fit.lr_tests(table))
    pd.testing.assert_frame_equal(fit.calibration(frame), fit.calibration(table))
    assert fit.auc(frame) == pytest.approx(fit.auc(table), rel=1e-12)


def test_a_worker_lost_in_the_middle_changes_nothing(dask, table, monkeypatch):
    frame, run, lost = dask.frame(cut(table, [100, 200, 300, 400])), cluster.Rounds.run, []
    want = lf.fit("y ~ x + g", frame)

    def run_after_a_loss(rows, request):
        if not lost:
            lost.append(max(held := dask.client.has_what(), key=lambda worker: len(held[worker])))
            dask.client.run(os._exit, 1, workers=lost, on_error="ignore")
        return run(rows, request)

    monkeypatch.setattr(cluster.Rounds, "run", run_after_a_loss)
    assert lf.fit("y ~ x + g", frame).params.equals(want.params)
    assert lost[0] not in dask.client.has_what()
    dask.client.wait_for_workers(2)


def test_the_source_is_computed_once_and_released(dask, table, tmp_path):
    def logged(rows):
        with open(tmp_path / "calls", "a") as log:
            log.write("x")
        return rows

    table, before = table.astype({"g": object}), dask.cached()
    lf.fit("y ~ x + g", dask.frame(cut(table, [100, 300])).map_partitions(logged, meta=table[:0]))
    assert (tmp_path / "calls").read_text() == "xxx"
    assert eventually(lambda: dask.cached() <= before)


@pytest.mark.filterwarnings("ignore:The behavior of DataFrame concatenation")
def test_types_may_differ_between_partitions_and_from_the_metadata(dask):
    table = make_table(30_000)
    table = table.assign(flag=(table.h == "p").astype(object), d=[Decimal(int(z)) / 4 for z in table.z])
    parts = cut(table.astype({"g": object}), [10_000, 20_000, 29_000])
    parts[1] = parts[1].astype({"w": "Int8", "site": float, "flag": bool, "g": "category"})
    parts[2] = parts[2].assign(w=parts[2].w + 0.5)
    parts[3] = parts[3].assign(g=np.nan, w=None)
    formula, whole = "y ~ w + g + flag + d", pd.concat(parts).astype({"w": "Float64"})
    got = lf.fit(formula, dask.frame([*parts, table[:0].astype(float, errors="ignore")]), cluster="site")
    assert_equal_fits(got, lf.fit(formula, whole, cluster="site"))


@pytest.mark.parametrize(
    ("values", "message"),
    [("text", "'x' is .*string in partition 1, but double"), (["a", 1.5] * 150, "in partition 1, column 'x' is not")],
)
def test_a_clash_of_types_names_the_partition(dask, table, values, message):
    first, second = cut(table, [200])
    with pytest.raises(lf.DataError, match=message):
        lf.fit("y ~ x", dask.frame([first, second.assign(x=values)]))


def test_categories_keep_a_declared_order_and_unknown_ones_are_sorted(dask, table):
    table = table.sort_values("w", ascending=False).astype({"g": pd.CategoricalDtype(["c", "unused", "a", "b"])})
    table["y"] = pd.Categorical.from_codes(table.y, ["well", "ill"], ordered=True)
    got = lf.fit("y ~ g + w", dask.frame(cut(table, [50, 250])).astype({"w": "category"}))
    assert list(got.params.index) == ["Intercept", "g[T.a]", "g[T.b]", "w[T.2]", "w[T.3]"]
    assert_equal_fits(got, lf.fit("y ~ g + w", table.astype({"w": "category"})))


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_predict_keeps_the_index_and_needs_no_distributed_scheduler(table):
    dd, config = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask").config
    table.index = np.arange(len(table)) // 3
    frame = dd.from_pandas(table, npartitions=20)
    with config.set(scheduler="threads"):
        fit = lf.fit("y ~ x + g", frame)
        scored = fit.predict(frame)
        assert scored.divisions == frame.divisions
        want = pd.Series(fit.predict(table), table.index, name="probability")
        pd.testing.assert_series_equal(scored.probability.compute(), want)
    assert_equal_fits(fit, lf.fit("y ~ x + g", table))


def test_merged_samples_stay_within_their_budget_and_span_the_rows():
    rows = pa.table({"k": np.arange(1 << 20)})
    sample = pieces.Sample(rows[:900_000], 50_000)
    for start in range(900_000, len(rows), 20_000):
        sample.merge(pieces.Sample(rows[start : start + 20_000], 50_000))
    assert 12_500 < sample.table().nbytes <= 50_000
    assert sample.table()["k"].to_numpy().mean() == pytest.approx(len(rows) / 2, rel=0.1)


@pytest.mark.parametrize(("granted", "threads", "want"), [("", None, 1), ("1", 8, 1), ("2", None, 2), ("2", 1, 1)])
def test_a_task_takes_no_more_threads_than_it_is_granted(monkeypatch, granted, threads, want):
    monkeypatch.setenv("OMP_NUM_THREADS", granted)
    assert pieces.on_worker(Settings(threads)).threads == min(want, lf._core.cpus())


def test_a_local_fit_imports_neither_engine():
    code = "import sys, logitfast as lf; d = dict(y=[0, 1, 0]); lf.fit('y ~ 1', d).predict(d); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "logitfast" in modules and not {"dask", "distributed", "pyspark"} & set(modules)


def test_spark_reads_the_rows_by_the_settings_of_the_session(spark, table, tmp_path):
    session = spark.session
    policy = "spark.sql.legacy.timeParserPolicy"
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.site * 13, "D")
    written = table[["y", "x"]].assign(day=[f"{day.month}/{day.day}/{day.year}" for day in days])
    written.to_csv(tmp_path / "data.csv", index=False)
    session.conf.set(policy, "LEGACY")  # only the old parser takes 1/2/2020 for MM/dd/yyyy
    try:
        reader = session.read.options(header=True, dateFormat="MM/dd/yyyy").schema("y int, x double, day date")
        fit = lf.fit("y ~ x + day", reader.csv(str(tmp_path / "data.csv")))
    finally:
        session.conf.unset(policy)
    assert_equal_fits(fit, lf.fit("y ~ x + day", table.assign(day=days)))
    assert session.sparkContext.getLocalProperty(policy) is None


def test_an_unscored_row_passes_no_threshold_on_spark(spark):
    frame = spark.session.sql("select * from values (null), (-3d), (3d) as t(x)")
    flagged = lf.Model.from_params({"x": 1.0}).predict(frame).where("probability > 0.5")
    assert [row.x for row in flagged.collect()] == [3]


def test_a_spark_that_is_too_old_is_refused_by_name(spark, monkeypatch):
    monkeypatch.setattr("pyspark.__version__", "3.5.6")
    with pytest.raises(lf.DataError, match=r"needs pyspark 4\.0 or later, but 3\.5\.6"):
        lf.fit("id ~ 1", spark.session.range(2))


@pytest.mark.parametrize("imported_first", ["import logitfast", ""])
def test_a_local_cluster_limits_the_threads_of_its_workers_only(imported_first):
    pytest.importorskip("distributed")
    script = f"""if True:
        {imported_first}
        import distributed
        loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs=dict(dashboard=False))
        with distributed.LocalCluster(n_workers=1, **loopback) as workers, distributed.Client(workers) as client:
            from logitfast.sources.source import Settings
            print(client.submit(Settings().thread_count).result())
        print(Settings().thread_count())
    """
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    counts = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    assert counts == ["1", str(lf._core.cpus())]
