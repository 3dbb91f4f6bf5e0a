"""The measurements, a CSV row for each workload and tool. A partial run replaces only what it measured."""

from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path

import pandas as pd

from benches.problems import SCALE

CHECKOUT = Path(__file__).parents[1]
# A smoke run is kept apart from the published figures.
ROOT = CHECKOUT if SCALE == 1 else CHECKOUT / ".benchmarks" / f"scale-{SCALE:g}"
MEASUREMENTS = ROOT / "docs" / "benchmarks.csv"
MACHINE = ROOT / "docs" / "benchmarks-machine.json"

# Errors allowed, in standard errors.
PEER_BOUND = 0.01
OUR_BOUND = 1e-6


@dataclass
class Result:
    """What one tool did on one workload."""

    seconds: float | None = None  # the best round
    error: float | None = None
    tolerance: float | None = None
    first: float | None = None  # seconds, for the first call
    at_least: float | None = None  # seconds, for a call that was stopped
    peak: int | None = None  # resident bytes
    added: int | None = None  # those beyond the input and the imports
    fault: str | None = None  # why the time does not count
    day: str = field(default_factory=lambda: date.today().isoformat())


@dataclass
class Entry:
    """Whose result a row holds."""

    workload: str
    tool: str
    role: str  # "ours", "peer", or "baseline" for a yardstick that fits nothing
    title: str
    shape: str


def load() -> pd.DataFrame:
    """Every measurement, in the order in which the workloads were first run."""
    if not MEASUREMENTS.exists():
        return pd.DataFrame(columns=[*Entry.__annotations__, *Result.__annotations__])
    return pd.read_csv(MEASUREMENTS)


def save(entry: Entry, result: Result) -> None:
    """Add a measurement, in place of an earlier one of the same tool on the same workload."""
    rows = {(row["workload"], row["tool"]): row for row in load().to_dict("records")}
    rows[entry.workload, entry.tool] = asdict(entry) | asdict(result)
    MEASUREMENTS.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows.values()).to_csv(MEASUREMENTS, index=False, float_format="%.3g")


def last_tolerance(workload: str, tool: str) -> float | None:
    """The tolerance that a peer last needed, from which the search is short."""
    table = load()
    found = table.tolerance[(table.workload == workload) & (table.tool == tool)].dropna()
    return float(found.iloc[0]) if len(found) else None
