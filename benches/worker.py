"""The process in which one tool runs one workload, so that no threads or memory leak from tool to tool."""

import ctypes
import gc
import resource
import sys
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import pyarrow

from benches.adapters import Outcome


def serve(connection: Connection) -> None:
    """Prepare a tool, then time its call as often as asked."""
    tool, data = connection.recv()
    call = tool.prepare(data)
    resident = _reset_peak()
    connection.send("ready")
    while True:
        arguments, loops = connection.recv()
        start = time.perf_counter()
        for _ in range(loops):
            result = call(*arguments)
        seconds = (time.perf_counter() - start) / loops
        memory = _memory(resident, tool.adapter.startswith("command."))
        result = result() if callable(result) else result
        params, bse, own_seconds = result if isinstance(result, Outcome) else Outcome()
        del result
        estimates = [None if values is None else np.asarray(values, float) for values in (params, bse)]
        connection.send((own_seconds or seconds, estimates, memory))


def _status(key: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0])


def _reset_peak() -> int | None:
    """Give back what preparation freed, which could hide the call's own needs, and restart the kernel's peak count."""
    if sys.platform != "linux":
        return None
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    with suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def _memory(resident: int | None, in_child: bool) -> dict[str, int]:
    if resident is None:
        return {}
    if in_child:
        return {"peak": 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}
    peak = _status("VmHWM")
    return {"peak": peak, "added": max(0, peak - resident)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with suppress(EOFError):
        serve(Connection(int(sys.argv[1])))
