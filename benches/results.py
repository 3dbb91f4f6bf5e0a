"""Results on disk, a file per workload and tool, so that a partial run replaces only what it measured."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benches.problems import SCALE

FOLDER = Path(__file__).parents[1] / ".benchmarks" / f"scale-{SCALE:g}"
MACHINE = FOLDER / "machine.json"
# Errors allowed, in standard errors.
PEER_BOUND = 0.01
OUR_BOUND = 1e-6


@dataclass
class Result:
    seconds: float | None = None  # the best round
    rounds: int = 0
    tolerance: float | None = None
    error: float | None = None
    peak: int | None = None  # resident bytes
    added: int | None = None  # those beyond the input and the imports
    blas: list[str] = field(default_factory=list)
    fault: str | None = None  # why the time does not count
    first: float | None = None  # seconds, for the first call
    at_least: float | None = None  # seconds, for a call that was stopped


def save(workload: str, tool: str, result: Result) -> None:
    (FOLDER / workload).mkdir(parents=True, exist_ok=True)
    (FOLDER / workload / f"{tool}.json").write_text(json.dumps(asdict(result)))


def load(workload: str, tool: str) -> Result:
    path = FOLDER / workload / f"{tool}.json"
    return Result(**json.loads(path.read_text())) if path.exists() else Result(fault="not run")
