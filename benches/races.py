"""Sets logitfast beside the fastest accurate peer on each workload."""

from typing import NamedTuple

import pandas as pd


class Race(NamedTuple):
    """The two times of a workload."""

    workload: str
    title: str
    shape: str
    seconds: float
    peer: str
    peer_seconds: float
    stopped: bool  # no peer finished, so the speed-up is a lower bound

    @property
    def speed_up(self) -> float:
        return self.peer_seconds / self.seconds


def races(measurements: pd.DataFrame) -> list[Race]:
    """One for each workload on which both logitfast and a peer have a time."""
    found = []
    for workload, rows in measurements.groupby("workload", sort=False):
        ours = rows[(rows.tool == "logitfast") & rows.fault.isna()]
        peers = rows[rows.role == "peer"]
        finished = peers[peers.fault.isna()]
        peer_times = peers.at_least.dropna() if finished.empty else finished.seconds
        if ours.empty or peer_times.empty:
            continue

        result = ours.iloc[0]
        peer = peers.tool[peer_times.idxmin()]
        found.append(
            Race(workload, result["title"], result["shape"], result.seconds, peer, peer_times.min(), finished.empty)
        )
    return found
