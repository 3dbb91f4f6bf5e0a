"""Times every tool on every model's workloads."""

from functools import lru_cache

import pytest

from benches import results
from benches.measure import Stopped
from benches.models import CONTESTS
from benches.models.contest import timed
from benches.results import Entry, Result

pytestmark = pytest.mark.filterwarnings("ignore")  # Peers warn of dropped rows and loose tolerances.

ROUNDS = 3
CASES = [(name, tool) for name, contest in CONTESTS.items() for tool in ("logitfast", *contest.peers)]


@lru_cache(maxsize=1)
def prepared(name):
    """A workload's data, and our fit of it."""
    data = CONTESTS[name].make()
    return data, CONTESTS[name].fit(data)


@pytest.mark.parametrize(("name", "tool"), CASES, ids=["/".join(case) for case in CASES])
def test_time(name, tool):
    contest = CONTESTS[name]
    data, fit = prepared(name)
    if tool == "logitfast":
        seconds = min(timed(lambda: contest.fit(data)).seconds for _ in range(ROUNDS))
        results.save(Entry(name, tool, "ours", contest.title, contest.shape), Result(seconds))
        return

    try:
        result = first_accurate(contest, contest.peers[tool], data, fit, results.last_tolerance(name, tool))
    except Stopped as stop:
        result = Result(fault=str(stop), at_least=stop.at_least)
    results.save(Entry(name, tool, "peer", contest.title, contest.shape), result)
    if result.fault:
        pytest.skip(f"{name}/{tool}: {result.fault}")


def first_accurate(contest, peer, data, fit, known):
    """The peer's result at the loosest tolerance that is accurate, from the one `known` to be needed last time."""
    for tolerance in [tolerance for tolerance in peer.tolerances if known is None or tolerance <= known]:
        seconds, answer = peer.fit(data, fit, tolerance)
        error = contest.error(data, fit, answer)
        if error <= contest.bound:
            return Result(seconds, error, tolerance)
    return Result(seconds, error, tolerance, fault=f"error above {contest.bound:g}")
