"""Fixtures for a Dask cluster and a Spark session, both bound to the loopback address."""

import logging
import sys

import pandas as pd
import pyarrow as pa
import pytest


class Dask:
    def __init__(self, client):
        self.client = client

    def frame(self, parts, meta=None):
        import dask
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            meta = parts[0].iloc[:0] if meta is None else meta
            return dd.from_map(lambda k: parts[k], range(len(parts)), meta=meta, enforce_metadata=False)

    def collect(self, frame):
        return frame.compute()

    def persist(self, frame):
        import distributed

        frame = frame.persist()
        distributed.wait(frame)
        return frame

    def cached(self):
        return set(self.client.who_has())


class Spark:
    def __init__(self, session):
        self.session = session

    def frame(self, parts):
        first = pa.Table.from_pandas(pd.concat(parts), preserve_index=False).slice(0, 1)
        schema = self.session.createDataFrame(first).schema
        plain = pa.schema((f.name, pa.string() if f.type == pa.large_string() else f.type) for f in first.schema)
        tables = [pa.Table.from_pandas(part, preserve_index=False) for part in parts]

        def rows(batches):
            for batch in batches:
                for k in batch["id"].to_pylist():
                    yield from tables[k].cast(plain).to_batches()

        return self.session.range(len(parts), numPartitions=len(parts)).mapInArrow(rows, schema)

    def collect(self, frame):
        return frame.toArrow().to_pandas()

    def persist(self, frame):
        frame.persist().count()
        return frame

    def cached(self):
        return set(self.session.sparkContext._jsc.getPersistentRDDs())


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # the scheduler's HTTP port, which is open even without a dashboard
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=logging.CRITICAL,
        ) as workers,
        distributed.Client(workers) as client,
    ):
        yield Dask(client)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield Spark(session)
