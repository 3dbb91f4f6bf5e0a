"""Dask and Spark on loopback, each with two workers and the rows cached, and their own logistic regressions."""

import os
import sys

import numpy as np

from benches.adapters import Outcome
from benches.data import Data

PARTITIONS = 4
_clients = []  # A client closes when it is collected.


def dask_frame(data: Data):
    import dask.dataframe
    from distributed import Client, wait

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": data.folder}
    _clients.append(Client(n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options))
    edges = np.linspace(0, data.problem.rows, PARTITIONS + 1).astype(int).tolist()
    parts = list(map(slice, edges[:-1], edges[1:]))
    frame = dask.dataframe.from_map(data.pandas, parts, meta=data.pandas(slice(0))).persist()
    wait(frame)
    return frame


def dask_glm(data: Data):
    """Newton, which needs the fewest rounds and no scaling."""
    from dask_glm.algorithms import newton
    from distributed import wait

    frame = dask_frame(data).assign(one=1.0)
    x, y = (frame[names].to_dask_array(lengths=True).persist() for names in (["one", *data.numeric_names], "y"))
    wait([x, y])
    return lambda tolerance: Outcome(newton(x, y, tol=tolerance, normalize=False))


def _spark_rows(data: Data):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "6g",
        "spark.local.dir": str(data.folder),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    return session.read.parquet(str(data.file("parquet"))).repartition(PARTITIONS)


def _cached(frame):
    frame.cache().count()
    return frame


def spark_frame(data: Data):
    return _cached(_spark_rows(data))


def mllib(data: Data):
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import GeneralizedLinearRegression

    rows = _spark_rows(data)
    assembler = VectorAssembler(inputCols=data.numeric_names, outputCol="features")
    frame = _cached(assembler.transform(rows).select("y", "features"))

    def run(tolerance):
        model = GeneralizedLinearRegression(family="binomial", labelCol="y", tol=tolerance).fit(frame)
        return Outcome(np.r_[model.intercept, model.coefficients.toArray()])

    return run
