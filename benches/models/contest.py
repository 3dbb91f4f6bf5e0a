"""What a model's benchmark consists of, and how a peer in another language or environment is run."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

from benches.measure import Stopped
from benches.results import PEER_BOUND

# The status with which a peer's script says that its library is not installed.
NOT_INSTALLED = 3
# The seconds that a script may take over its fit, and those that it gets besides to start and to read its data.
CAP = 30
START_UP = 10


class Timed(NamedTuple):
    seconds: float
    answer: Any


@dataclass(frozen=True)
class Peer:
    """Another tool. `fit` takes the data, our fit and a tolerance, and times its own call."""

    fit: Callable[[Any, Any, float | None], Timed]
    tolerances: Sequence[float | None] = (None,)  # loosest first


@dataclass(frozen=True)
class Contest:
    """`error` takes the data, our fit and a peer's answer. A peer counts if that is within `bound`."""

    title: str
    shape: str
    make: Callable[[], Any]
    fit: Callable[[Any], Any]
    peers: dict[str, Peer]
    error: Callable[[Any, Any, Any], float]
    bound: float = PEER_BOUND


def timed(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    answer = call()
    return Timed(time.perf_counter() - start, answer)


def slopes_error(data: Any, fit: Any, slopes: np.ndarray) -> float:
    """The largest distance of a peer's slopes of x1, x2 and so on from ours, in standard errors."""
    is_slope = fit.params.index.get_level_values(-1).str.fullmatch(r"x\d+")
    return float(np.abs((slopes - fit.params[is_slope]) / fit.bse[is_slope]).max(skipna=False))


def run_script(name: str, arrays: dict[str, Any], *arguments: object) -> Timed:
    """Run a script in peers/ on files of doubles, matrices by column. It writes its seconds and then its answer."""
    script = Path(__file__).parent / "peers" / name
    if script.suffix == ".R":
        command = ["Rscript", "-e", f"source('{script.with_name('exchange.R')}'); source('{script}')"]
    elif name.startswith("adelie"):
        command = [os.environ.get("BENCH_ADELIE_PYTHON", sys.executable), str(script)]
    else:
        command = [sys.executable, str(script)]
    with tempfile.TemporaryDirectory() as folder:
        for file, values in arrays.items():
            np.asarray(values, float).T.tofile(Path(folder, file))
        try:
            done = subprocess.run([*command, *map(str, arguments)], cwd=folder, check=False, timeout=START_UP + CAP)
        except subprocess.TimeoutExpired:
            raise Stopped(f"stopped at {CAP} s", CAP) from None
        except FileNotFoundError:
            pytest.skip(f"{command[0]} is not installed")
        if done.returncode == NOT_INSTALLED:
            pytest.skip(f"the library that {name} needs is not installed")
        done.check_returncode()
        written = np.fromfile(Path(folder, "answer"))
    return Timed(written[0], written[1:])


def zipf(rng: np.random.Generator, levels: int, size: int | tuple[int, int]) -> np.ndarray:
    """Ranks whose shares fall off as those of words do."""
    totals = np.cumsum(1 / (np.arange(levels) + 3.0) ** 1.05)
    return np.searchsorted(totals, rng.random(size) * totals[-1])


def names(columns: int) -> list[str]:
    return [f"x{number}" for number in range(1, columns + 1)]
