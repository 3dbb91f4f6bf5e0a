"""Writes docs/benchmarks.md, its chart and the README's headline table from the results on disk."""

import argparse
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from string import Template

from benches import chart, results, targets
from benches.problems import SCALE
from benches.targets import Check, Race
from benches.workloads import ANALYSIS, METHODS, WORKLOADS

MARKERS = re.compile(r"(<!-- benchmarks -->).*?(<!-- /benchmarks -->)", re.DOTALL)


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    names = header.split(", ")
    return "\n".join(f"| {' | '.join(row)} |" for row in [names, ["---"] * len(names), *rows])


def number(value: float | None, unit: str = "x") -> str:
    if value is None or math.isnan(value):
        return "-"
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}") + unit


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    factor, unit = (1e6, " µs") if seconds < 1e-3 else (1e3, " ms") if seconds < 1 else (1, " s")
    return number(seconds * factor, unit)


def status(value: float, met: bool | None) -> str:
    return "not measured" if math.isnan(value) else {True: "met", False: "**missed**", None: ""}[met]


def goal_cells(check: Check) -> list[str]:
    goal = "" if check.goal is None else f"{'≥' if check.floor else '≤'} {number(check.goal, check.unit)}"
    return [goal, status(check.value, check.met)]


def race_cells(race: Race) -> list[str]:
    over, ratio = "over " * race.stopped, race.check.value
    peer = "-" if math.isnan(race.peer_seconds) else f"{over}{duration(race.peer_seconds)} ({race.peer})"
    speed_up = "-" if math.isnan(ratio) else over + number(ratio) + " (**slower**)" * (ratio < 1)
    return [duration(race.seconds), peer, speed_up]


def race_title(race: Race) -> list[str]:
    return [race.check.label, WORKLOADS[race.workload].problem.shape]


def races_table(races: list[Race]) -> str:
    def row(race: Race) -> list[str]:
        limit = targets.machine_limit(race.workload)
        return [
            *race_title(race),
            *race_cells(race),
            *goal_cells(race.check),
            duration(limit),
            number(race.seconds / limit),
            number(race.peer_seconds / limit),
        ]

    return table(
        "Workload, Shape, logitfast, Fastest peer, Speed-up, Target, Status, Limit, Time / limit, Peer / limit",
        map(row, races),
    )


def obstacles_table(races: list[Race]) -> str:
    def row(race: Race) -> list[str]:
        allowed, last, cause = targets.obstacle(race)
        reads = number((race.seconds - last) / targets.seconds(f"{race.workload}/read"), "")
        return [
            f"{race.check.label}, {race_title(race)[1]}",
            *map(duration, (allowed, last, race.seconds - last)),
            reads,
            cause,
        ]

    missed = (race for race in races if race.check.value < race.check.goal)
    return table("Workload, Allowed, Last pass and set-up, Earlier passes, As reads, Stopped by", map(row, missed))


def checks_table(checks: list[Check]) -> str:
    rows = ([check.label, number(check.value, check.unit), *goal_cells(check)] for check in checks)
    return table("Measure, Result, Target, Status", rows)


def methods_table() -> str:
    def row(name: str) -> list[str]:
        race = targets.race(f"method-{name}")
        ratios = [
            number(race.seconds / targets.seconds(case)) for case in ("analysis/logitfast", f"method-{name}/read")
        ]
        return [race.check.label, *race_cells(race), *ratios, status(race.seconds, targets.method_met(name))]

    return table("Method, logitfast, Counterpart, Speed-up, Time / fit, Time / read, Status", map(row, METHODS))


def measurements() -> dict[tuple[str, str], results.Result]:
    return {(name, tool): results.load(name, tool) for name, workload in WORKLOADS.items() for tool in workload.tools}


def measurements_table() -> str:
    def row(case: tuple[str, str], result: results.Result) -> list[str]:
        small = ["-" if value is None else f"{value:.1e}" for value in (result.error, result.tolerance)]
        memory = [number(size and size / targets.MB, " MB") for size in (result.added, result.peak)]
        note = result.fault or (f"first call {duration(result.first)}" if WORKLOADS[case[0]].rounds else "")
        return [*case, duration(result.seconds), *small, *memory, note]

    return table(
        "Workload, Tool, Time, Error, Tolerance, Added, Peak, Note", (row(*item) for item in measurements().items())
    )


def hardware(machine: dict) -> str:
    return f"{machine['cpu']}, {machine['cores']} cores, {machine['memory'] / 2**30:.0f} GiB, {machine['system']}"


def machine_table(machine: dict) -> str:
    blas = sorted({library for result in measurements().values() for library in result.blas})
    rows = {
        "Hardware": hardware(machine),
        "BLAS": "; ".join(blas),
        "dgemm": number(targets.dgemm_rate() / 1e9, " GFLOP/s"),
        "Versions": ", ".join(f"{name} {version}" for name, version in machine["versions"].items() if version),
    }
    return table("Item, Value", rows.items())


def verdict(checks: list[Check]) -> str:
    outcomes = [status(check.value, check.met) for check in checks if check.goal is not None]
    outcomes += [
        status(targets.race(f"method-{name}").seconds, targets.method_met(name)) for name in METHODS if METHODS[name]
    ]
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in dict.fromkeys(outcomes))
    return f"Of {len(outcomes)} targets: {counts}." + f" **This is a smoke run, at {SCALE:g} of the rows.**" * (
        SCALE != 1
    )


def page(machine: dict, races: list[Race]) -> str:
    costs, memory = list(targets.costs()), list(targets.memory())
    return Template(Path(__file__).with_suffix(".md").read_text("utf-8")).substitute(
        verdict=verdict([*(race.check for race in races), *costs, *memory]),
        races=races_table(races),
        obstacles=obstacles_table(races),
        costs=checks_table(costs),
        analysis_shape=ANALYSIS.shape,
        methods=methods_table(),
        memory=checks_table(memory),
        machine=machine_table(machine),
        measurements=measurements_table(),
    )


def headlines(machine: dict) -> str:
    rows = ([*race_title(race), *race_cells(race)] for race in map(targets.race, targets.HEADLINES))
    return f"{table('Workload, Shape, logitfast, Fastest peer, Speed-up', rows)}\n\nMeasured on {hardware(machine)}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[1] if SCALE == 1 else results.FOLDER
    parser.add_argument(
        "root", nargs="?", type=Path, default=default, help="the checkout; for a smoke run, its results"
    )
    root = parser.parse_args().root
    if not results.MACHINE.exists():
        parser.error("there are no results yet; run `python -m pytest benches` first")
    machine, races = json.loads(results.MACHINE.read_text()), targets.races()
    docs, readme = root / "docs", root / "README.md"
    docs.mkdir(parents=True, exist_ok=True)
    (docs / "benchmarks.md").write_text(page(machine, races), "utf-8")
    chart.draw(races, docs / "benchmarks.png")
    if readme.exists():
        text = MARKERS.sub(lambda found: f"{found[1]}\n{headlines(machine)}\n{found[2]}", readme.read_text("utf-8"))
        readme.write_text(text, "utf-8")
    print(f"wrote {docs / 'benchmarks.md'}")


if __name__ == "__main__":
    main()
