"""One workload's call in this process, for a profiler: `python -m benches.profile tall [logitfast-row-major]`.

In Python, `data("tall")` gives the rows in any form and `call("tall")` the timed call. The rows are kept under
.benchmarks/, so that later runs do not generate them.
"""

import argparse
import cProfile
import hashlib
import pstats
import time
from functools import partial

from benches import results
from benches.data import Data
from benches.generate import generate
from benches.problems import SCALE
from benches.workloads import WORKLOADS


def data(workload: str) -> Data:
    problem = WORKLOADS[workload].problem
    name = hashlib.sha256(repr(problem).encode()).hexdigest()[:12]
    return generate(problem, results.CHECKOUT / ".benchmarks" / f"data-{SCALE:g}" / name)


def call(workload: str, tool_name: str = "logitfast"):
    tool = WORKLOADS[workload].tools[tool_name]
    prepared = tool.prepare(data(workload))
    if tool.tolerance is None:
        return prepared
    return partial(prepared, results.last_tolerance(workload, tool_name) or tool.tolerance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("tool", nargs="?", default="logitfast")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--cprofile", action="store_true", help="show where the Python time goes")
    arguments = parser.parse_args()
    run, profiler, times = call(arguments.workload, arguments.tool), cProfile.Profile(), []
    for _ in range(arguments.repeat):
        start = time.perf_counter()
        profiler.runcall(run) if arguments.cprofile else run()
        times.append(time.perf_counter() - start)
    print(f"best {min(times):.4g} s, first {times[0]:.4g} s")
    if arguments.cprofile:
        pstats.Stats(profiler).sort_stats("cumulative").print_stats(30)


if __name__ == "__main__":
    main()
