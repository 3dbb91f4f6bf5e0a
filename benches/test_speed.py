"""Times every tool on every workload."""

from contextlib import closing

import pytest

from benches import results
from benches.measure import Stopped, Worker
from benches.results import OUR_BOUND, PEER_BOUND, Entry, Result
from benches.workloads import WORKLOADS

CASES = [(name, tool) for name, workload in WORKLOADS.items() for tool in workload.tools]


class Clock:
    """pytest-benchmark's timer. It advances by the worker's own timings, which leave out the pipe between us."""

    __name__ = "worker_clock"
    now = 0.0

    def __call__(self) -> float:
        return self.now


CLOCK = Clock()


@pytest.mark.benchmark(timer=CLOCK)
@pytest.mark.parametrize(("name", "tool_name"), CASES, ids=["/".join(case) for case in CASES])
def test_time(benchmark, data_for, name, tool_name):
    workload = WORKLOADS[name]
    tool = workload.tools[tool_name]
    start = tool.tolerance and (results.last_tolerance(name, tool_name) or tool.tolerance)
    benchmark.group, benchmark.name = name, tool_name
    with closing(Worker(tool, data_for(workload.problem), workload.cap)) as worker:
        try:
            result = _measure(benchmark, worker, start, workload.rounds)
        except Stopped as stop:
            result = Result(fault=str(stop), at_least=stop.at_least)
    results.save(Entry(name, tool_name, tool.role, workload.title, workload.problem.shape), result)
    if result.fault:
        (pytest.skip if tool.role == "peer" else pytest.fail)(f"{name}/{tool_name}: {result.fault}")


def _measure(benchmark, worker: Worker, start: float | None, rounds: int | None) -> Result:
    worker.prepare()
    first = worker.tune(start)
    if first.error is not None:
        benchmark.name += f", error {first.error:.0e}"
    slow = first.seconds > 0.5 or rounds is not None
    if not slow:  # That was a warm-up. A slow call is too dear to waste, and counts as a round.
        first = worker.run(first.tolerance)
    loops = max(1, int(0.02 / first.seconds))
    rounds = rounds or (1 if first.seconds > 5 else max(2 if slow else 3, min(15, int(1 / first.seconds))))
    runs = []

    def one_round():
        runs.append(worker.run(first.tolerance, loops) if runs else first)
        CLOCK.now += runs[-1].seconds

    benchmark.pedantic(one_round, rounds=rounds)
    error = first.error and max(run.error for run in runs)
    bound = PEER_BOUND if worker.tool.role == "peer" else OUR_BOUND
    fault = f"error above {bound:g}" if error and error > bound else None
    seconds = min(run.seconds for run in runs)
    return Result(seconds, error, first.tolerance, worker.first, fault=fault, **runs[-1].memory)
