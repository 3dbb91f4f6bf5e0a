"""What the product aims for, and each aim's figure from the results."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benches.adapters.machine import DGEMM_SIZE
from benches.results import Result, load
from benches.workloads import METHODS, WORKLOADS, last_pass_of

MB = 1e6

# The least speed-up over the fastest accurate peer.
SPEED_UPS = {
    **dict.fromkeys(["tall", "tall-10", "tall-30"], 20),
    "sorted": 15,
    **dict.fromkeys(["float32", "integers", "nulls", "rare", "weights"], 20),
    "wide": 12,
    "very-wide": 8,
    "factors": 10,
    "sparse": 10,
    **{f"small-{rows}-{kind}": goal for rows in (24, 1000) for kind, goal in (("arrays", 5), ("formula", 20))},
    **dict.fromkeys(["groups", "groups-shuffled"], 15),
    "dask": 2,
    "spark": 2,
    "hc1": 10,
    "clustered": 10,
}
HEADLINES = ("tall", "wide", "very-wide", "factors", "sparse", "small-1000-formula", "groups", "dask", "spark")

# What is measured, its "workload/tool", the one that it is divided by, and the most that the ratio may be.
COSTS = [
    ("Parquet path to fit, against `read_table`", "parquet/logitfast", "parquet/read_table", 2.5),
    ("Command line on Parquet, against `read_table`", "parquet/logitfast-cli", "parquet/read_table", None),
    ("Command line on a large CSV, against `read_csv`", "cli-csv/logitfast", "cli-csv/read_csv", None),
    (
        "Command line on 24 rows, against importing NumPy and pyarrow",
        "cli-small/logitfast",
        "cli-small/python-start",
        None,
    ),
    ("Streamed fit of one file, against a streamed read", "stream-10m/logitfast", "stream-10m/streamed-read", 6),
    ("Streamed fit of ten files, against a streamed read", "stream-100m/logitfast", "stream-100m/streamed-read", 6),
    ("Scoring one file, against a streamed read", "stream-10m/logitfast-score", "stream-10m/streamed-read", None),
    ("Scoring ten files, against a streamed read", "stream-100m/logitfast-score", "stream-100m/streamed-read", None),
    ("Ten times the rows, in memory", "ten-million/logitfast", "million/logitfast", 11),
    ("Ten times the rows, streamed", "stream-100m/logitfast", "stream-10m/logitfast", 11),
    ("Levels with no events, against the clean data", "levels-eventless/logitfast", "levels-clean/logitfast", 1.5),
    ("An aliased column, against the clean data", "levels-aliased/logitfast", "levels-clean/logitfast", 2),
    ("Firth, against the plain fit", "firth/logitfast", "million/logitfast", None),
    ("HC1 errors, against the plain fit", "hc1/logitfast", "analysis/logitfast", 1.5),
    ("Clustered errors, against the plain fit", "clustered/logitfast", "analysis/logitfast", 1.5),
    *[
        (f"`{name}`, against the fit", f"method-{name}/logitfast", "analysis/logitfast", 1)
        for name in ("predict", "classification", "marginal_effects")
    ],
]


class Check(NamedTuple):
    """A figure and its target. NaN stands for a figure that was not measured, here and throughout."""

    label: str
    value: float
    goal: float | None
    unit: str = "x"
    floor: bool = False  # whether more is better

    @property
    def met(self) -> bool:
        return self.goal is None or (self.value >= self.goal if self.floor else self.value <= self.goal)


class Race(NamedTuple):
    workload: str
    tool: str
    seconds: float
    peer: str
    peer_seconds: float
    stopped: bool  # no peer finished, so the speed-up is a lower bound

    @property
    def check(self) -> Check:
        return Check(
            label(self.workload, self.tool), self.peer_seconds / self.seconds, SPEED_UPS.get(self.workload), floor=True
        )


def label(workload: str, tool: str = "logitfast") -> str:
    variant = tool.removeprefix("logitfast").lstrip("-")
    return WORKLOADS[workload].title + (f" ({variant})" if variant else "")


def tools(workload: str, role: str) -> dict[str, Result]:
    return {name: load(workload, name) for name, tool in WORKLOADS[workload].tools.items() if tool.role == role}


def seconds(case: str) -> float:
    result = load(*case.split("/"))
    return math.nan if result.fault else result.seconds


def race(workload: str, tool: str = "logitfast") -> Race:
    peers = tools(workload, "peer")
    finished = [(result.seconds, name) for name, result in peers.items() if not result.fault]
    stopped = [(result.at_least, name) for name, result in peers.items() if result.at_least]
    peer_seconds, peer = min(finished or stopped or [(math.nan, "none")])
    return Race(workload, tool, seconds(f"{workload}/{tool}"), peer, peer_seconds, bool(stopped and not finished))


def races() -> list[Race]:
    return [race(name, tool) for name in SPEED_UPS for tool in tools(name, "ours") if "threads" not in tool]


def dgemm_rate() -> float:
    return 2 * DGEMM_SIZE**3 / seconds("dgemm/dgemm")


def machine_limit(workload: str) -> float:
    """The larger of one read of the data and one triangle of X'WX at dgemm's rate; for a small fit, its two Series."""
    if "series" in WORKLOADS[workload].tools:
        return seconds(f"{workload}/series")
    if "read" not in WORKLOADS[workload].tools:
        return math.nan
    problem = WORKLOADS[workload].problem
    p = problem.columns + 1
    return float(np.maximum(seconds(f"{workload}/read"), problem.rows * p * (p + 1) / dgemm_rate()))


def obstacle(race: Race) -> tuple[float, float, str]:
    """The time that a missed target allows, that of the last pass with the set-up, and what stands in the way."""
    allowed, last = race.peer_seconds / SPEED_UPS[race.workload], seconds(f"{race.workload}/{last_pass_of(race.tool)}")
    if machine_limit(race.workload) > allowed:
        return allowed, last, "the machine"
    # Finding the optimum takes at least one more read.
    read = np.nan_to_num(seconds(f"{race.workload}/read"))
    return allowed, last, "the last pass and set-up" if last + read > allowed else "the earlier passes"


def method_met(name: str) -> bool | None:
    """At least 10x its counterpart, or within 2x of one read of the data. None if it has no counterpart."""
    found = race(f"method-{name}")
    met = found.check.value >= 10 or found.seconds <= 2 * seconds(f"method-{name}/read")
    return met if METHODS[name] else None


def costs() -> Iterator[Check]:
    for text, case, base, goal in COSTS:
        yield Check(text, seconds(case) / seconds(base), goal)
    one, two = (seconds(f"wide/logitfast-threads-{n}") for n in (1, 2))
    yield Check("Speed of two threads against one, on wide data", one / two, 1.8, floor=True)
    yield Check(label("import"), 1000 * seconds("import/logitfast"), 30, " ms")


def memory() -> Iterator[Check]:
    def megabytes(size: int | None) -> float:
        return math.nan if size is None else size / MB

    for name in ("tall", "tall-10", "tall-30", "wide", "many-levels"):
        problem = WORKLOADS[name].problem
        goal = 1000 if problem.levels else round(0.05 * 8 * problem.rows * (problem.columns + 1) / MB + 50)
        for tool, result in tools(name, "ours").items():
            if "threads" not in tool:
                yield Check(f"{label(name, tool)}, beyond the input", megabytes(result.added), goal, " MB")
    for name in ("stream-10m", "stream-100m"):
        for tool, result in tools(name, "ours").items():
            yield Check(f"{label(name, tool)}, whole process", megabytes(result.peak), 600, " MB")
