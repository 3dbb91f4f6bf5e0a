"""Drives a worker process: its limits, the search for a peer's tolerance, and the check of each answer."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benches import reference
from benches.adapters import Tool
from benches.data import Data
from benches.results import PEER_BOUND

PATIENCE = 300.0  # seconds, for preparation and for tools that have no cap
TOLERANCES = (1e-14, 1e4)
# These pin OpenBLAS to an older kernel, which would slow the peers.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
# Idle OpenBLAS threads spin for 2**28 cycles, starving the OpenMP threads of glum and scikit-learn. This is 2**12.
SET = {"OPENBLAS_THREAD_TIMEOUT": "12"}


class Stopped(Exception):
    """A call did not finish. It would have taken `at_least` seconds, where that is known."""

    def __init__(self, reason: str, at_least: float | None = None):
        super().__init__(reason)
        self.at_least = at_least


class Run(NamedTuple):
    seconds: float
    tolerance: float | None
    error: float | None
    memory: dict[str, int]

    @property
    def accurate(self) -> bool:
        return self.error is None or self.error <= PEER_BOUND


class Worker:
    def __init__(self, tool: Tool, data: Data, cap: float):
        self.tool, self.data = tool, data
        self.first: float | None = None  # seconds, for the very first call
        self.cap = cap if tool.role == "peer" else PATIENCE
        self.connection, far_end = Pipe()
        with far_end:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "benches.worker", str(far_end.fileno())],
                cwd=Path(__file__).parents[1],
                env={key: value for key, value in os.environ.items() if key not in UNSET}
                | SET
                | {"TMPDIR": str(data.folder)},
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )

    def close(self) -> None:
        """End the worker, and any cluster that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.connection.close()

    def prepare(self) -> None:
        self._ask((self.tool, self.data), PATIENCE)

    def run(self, tolerance: float | None, loops: int = 1) -> Run:
        seconds, (params, bse), memory = self._ask((() if tolerance is None else (tolerance,), loops), self.cap)
        self.first = self.first or seconds
        if params is None:
            return Run(seconds, tolerance, None, memory)
        expected = np.array(self.data.stored("reference"))
        expected[1] /= np.sqrt(self.tool.options.get("copies", 1))
        return Run(seconds, tolerance, reference.error(expected, params, bse), memory)

    def tune(self, start: float | None) -> Run:
        """The run at the loosest tolerance that is accurate, or else the closest run."""
        best = self.run(start)
        if start is None:
            return best
        while best.accurate and best.tolerance < TOLERANCES[1]:
            looser = self.run(best.tolerance * self.tool.step)
            if not looser.accurate:
                break
            best = looser
        tolerance, stalled = best.tolerance, 0
        while not best.accurate and tolerance > TOLERANCES[0] and stalled < 4:
            tolerance /= self.tool.step
            tighter = self.run(tolerance)
            best, stalled = (tighter, 0) if tighter.error < best.error else (best, stalled + 1)
        return best

    def _ask(self, request: tuple, cap: float):
        start = time.monotonic()
        try:
            self.connection.send(request)
            while not self.connection.poll(0.2):
                elapsed, memory = time.monotonic() - start, psutil.virtual_memory()
                if elapsed > cap:
                    raise Stopped(f"stopped at {cap:.0f} s", cap)
                if memory.available < 0.15 * memory.total:
                    raise Stopped("out of memory", elapsed)
            return self.connection.recv()
        except (EOFError, ConnectionError):
            raise Stopped("failed") from None
