"""The catalogue: each problem, with the tools that are timed on it, in the order of the run.

Workloads on one problem stay together, since only one problem is on disk at a time.
"""

from dataclasses import dataclass, replace

import numpy as np

from benches.adapters import Tool
from benches.problems import Problem


@dataclass(frozen=True)
class Workload:
    title: str
    problem: Problem
    tools: dict[str, Tool]
    cap: float = 20.0  # seconds that a peer may take over one call
    rounds: int | None = None  # for engines that take several calls to warm up; otherwise as many as time allows


def ours(adapter: str = "ours.table", **options) -> Tool:
    return Tool(adapter, options, "ours")


def baseline(adapter: str, **options) -> Tool:
    return Tool(adapter, options, "baseline")


OURS = {"logitfast": ours()}
ARRAYS = {"logitfast-row-major": ours("ours.arrays"), "logitfast-column-major": ours("ours.arrays", order="F")}
FRAMES = {f"logitfast-{form}": ours(form=form) for form in ("pandas", "polars")}
FAST_PEERS = {
    "glum": Tool("glum.arrays", tolerance=1e-3),
    "sklearn-newton": Tool("sklearn.newton", tolerance=1e-3),
    "sklearn-lbfgs": Tool("sklearn.lbfgs", tolerance=1e-6, step=10**0.5),
    "rustystats": Tool("rustystats.arrays", tolerance=1e-4),
}
POLARS_DS = {"polars-ds": Tool("polars_ds.frame", tolerance=1e-5, step=10**0.5)}
ALL_PEERS = FAST_PEERS | {"statsmodels": Tool("statsmodels.arrays", tolerance=1.0)} | POLARS_DS
SPARSE_PEERS = {name: tool for name, tool in FAST_PEERS.items() if name != "rustystats"}
FLOAT32_PEERS = {
    f"{name}-float32": replace(FAST_PEERS[name], options={"dtype": np.float32}) for name in ("glum", "sklearn-lbfgs")
}
FORMULA_PEERS = {
    name: replace(ALL_PEERS[name], adapter=f"{name}.formula") for name in ("glum", "statsmodels", "rustystats")
}
DENSE = OURS | FAST_PEERS

# Each analysis method, with the libraries that have a counterpart.
METHODS = {
    "predict": ("statsmodels", "sklearn"),
    "predict_interval": ("statsmodels",),
    "classification": ("statsmodels", "sklearn"),
    "marginal_effects": ("statsmodels",),
    "wald_tests": ("statsmodels",),
    "contrast": ("statsmodels",),
    "lr_test": (),
    "lr_tests": (),
    "profile_conf_int": (),
    "auc": ("sklearn",),
    "roc": ("sklearn",),
    "calibration": ("sklearn",),
    "hosmer_lemeshow": ("statsmodels",),
    "vif": ("statsmodels",),
    "influence": ("statsmodels",),
    "report": (),
}

TALL = Problem(3_000_000, 20)
ODD = Problem(2_000_003, 13)
GROUPED = Problem(1_000_000, 4, grouped=True)
MILLION = Problem(1_000_000, 20)
LEVELS = Problem(1_000_000, 10, (300,))
ANALYSIS = Problem(2_000_000, 20)
LARGE = Problem(10_000_000, 20, files=("parquet",))
CLUSTER = Problem(5_000_000, 20, files=("parquet",))
TINY = Problem(24, 2, event_rate=0.4, files=("csv",))


def _small(problem: Problem) -> dict[str, Workload]:
    name = f"small-{problem.rows}"
    return {
        f"{name}-arrays": Workload("Small, from arrays", problem, {"logitfast": ours("ours.arrays")} | ALL_PEERS),
        f"{name}-formula": Workload(
            "Small, a formula used before", problem, {"logitfast": ours(form="pandas")} | FORMULA_PEERS
        ),
        f"{name}-new-formula": Workload(
            "Small, a new formula", problem, {"logitfast": ours("ours.new_formula")} | FORMULA_PEERS
        ),
    }


def _sandwich(title: str, kind: str, **options) -> Workload:
    peer = Tool("statsmodels.sandwich", {"cov_type": kind}, tolerance=1.0)
    return Workload(title, ANALYSIS, {"logitfast": ours("ours.sandwich", **options), "statsmodels": peer})


def _method(name: str) -> Workload:
    peers = {library: Tool(f"{library}.method", {"name": name}) for library in METHODS[name]}
    return Workload(f"`{name}`", ANALYSIS, {"logitfast": ours("ours.method", name=name)} | peers, cap=8)


def _streamed(copies: int) -> Workload:
    tools = {
        "logitfast": ours("ours.parquet", copies=copies, memory_limit="256MB"),
        "logitfast-score": ours("command.predict", copies=copies),
        "streamed-read": baseline("machine.stream", copies=copies),
    }
    return Workload(f"Streamed, {copies * LARGE.rows:,} rows", LARGE, tools)


_RACES = {
    **_small(TINY),
    **_small(Problem(1000, 5)),
    "medium": Workload("Medium", Problem(50_000, 30), DENSE),
    "tall": Workload("Tall", TALL, OURS | ARRAYS | FRAMES | {"logitfast-chunks": ours(form="chunks")} | ALL_PEERS),
    "tall-10": Workload("Tall, 10 columns", Problem(5_000_000, 10), DENSE | ARRAYS),
    "tall-30": Workload("Tall, 30 columns", Problem(2_000_000, 30), DENSE | ARRAYS),
    "sorted": Workload("Sorted by the response", replace(ODD, sorted_by_response=True), DENSE),
    "float32": Workload("Float32", replace(ODD, float32=True), DENSE | ARRAYS | FLOAT32_PEERS),
    "integers": Workload("Integer columns", replace(ODD, integers=True), DENSE),
    "nulls": Workload("Nulls in 5% of rows", replace(ODD, nulls=0.05), DENSE),
    "rare": Workload("0.1% events", replace(ODD, event_rate=0.001), DENSE),
    "weights": Workload("Frequency weights", replace(ODD, weighted=True), DENSE),
    "wide": Workload(
        "Wide",
        Problem(500_000, 100),
        OURS | ARRAYS | {f"logitfast-threads-{n}": ours(threads=n) for n in (1, 2)} | ALL_PEERS,
    ),
    "very-wide": Workload("Very wide", Problem(100_000, 1000), DENSE | ARRAYS, cap=12),
    "factors": Workload(
        "Factors",
        Problem(2_000_000, 10, (5, 20, 50, 200, 1000)),
        OURS | {"logitfast-strings": ours(form="strings")} | FRAMES | SPARSE_PEERS,
        cap=15,
    ),
    "text-factors": Workload(
        "Flags and small factors, as text",
        Problem(1_000_000, 10, (2, 2, 2, 2, 4, 6, 12, 40)),
        {"logitfast": ours(form="strings")} | SPARSE_PEERS,
    ),
    "many-levels": Workload("One large factor", Problem(2_000_000, 10, (5000,)), OURS),
    "sparse": Workload(
        "Sparse, 15 entries a row",
        Problem(1_000_000, 0, sparse_columns=2000),
        {"logitfast": ours("ours.arrays")} | SPARSE_PEERS,
        cap=15,
    ),
    "groups": Workload(
        "Groups of 200 rows",
        GROUPED,
        {"logitfast": ours("ours.groups")} | POLARS_DS | {"statsmodels": Tool("statsmodels.groups", tolerance=1.0)},
    ),
    "groups-shuffled": Workload(
        "Groups of 200 rows, shuffled",
        GROUPED,
        {
            "logitfast": ours("ours.groups", form="shuffled"),
            "polars-ds": replace(POLARS_DS["polars-ds"], options={"shuffled": True}),
        },
    ),
}
WORKLOADS = {
    "import": Workload("`import logitfast` after NumPy and pyarrow", TINY, {"logitfast": ours("command.import_time")}),
    "cli-small": Workload(
        "Command line, small CSV",
        TINY,
        {"logitfast": ours("command.fit", kind="csv"), "python-start": baseline("command.start_python")},
    ),
    **_RACES,
    "levels-clean": Workload("No defect", LEVELS, OURS),
    "levels-eventless": Workload("Three levels with no events", replace(LEVELS, eventless_levels=3), OURS),
    "levels-aliased": Workload("One aliased column", replace(LEVELS, aliased=True), OURS),
    "million": Workload("A million rows", MILLION, OURS),
    "firth": Workload("Firth", replace(MILLION, firth=True), {"logitfast": ours(firth=True)}),
    "analysis": Workload("The fit under analysis", ANALYSIS, OURS),
    "hc1": _sandwich("HC1 errors", "HC1", cov_type="HC1"),
    "clustered": _sandwich("Errors in 10,000 clusters", "cluster", cluster="id"),
    **{f"method-{name}": _method(name) for name in METHODS},
    "cli-csv": Workload(
        "Command line, large CSV",
        replace(ODD, files=("csv",)),
        {"logitfast": ours("command.fit", kind="csv"), "read_csv": baseline("machine.read_file", kind="csv")},
    ),
    "ten-million": Workload("Ten million rows", LARGE, OURS),
    "parquet": Workload(
        "From a Parquet path",
        LARGE,
        {
            "logitfast": ours("ours.parquet"),
            "logitfast-cli": ours("command.fit", kind="parquet"),
            "read_table": baseline("machine.read_file", kind="parquet"),
        },
    ),
    "stream-10m": _streamed(1),
    "stream-100m": _streamed(10),
    "dask": Workload(
        "Dask",
        CLUSTER,
        {"logitfast": ours("ours.dask"), "dask-glm": Tool("clusters.dask_glm", tolerance=1.0)},
        cap=40,
        rounds=6,
    ),
    "spark": Workload(
        "Spark",
        CLUSTER,
        {"logitfast": ours("ours.spark"), "mllib": Tool("clusters.mllib", tolerance=1.0)},
        cap=40,
        rounds=6,
    ),
}
