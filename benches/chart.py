"""The chart of speed-ups."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from benches.targets import Race
from benches.workloads import WORKLOADS

MET, MISSED = "#2166ac", "#d6770f"


def draw(races: list[Race], path: Path) -> None:
    races = [race for race in races if race.tool == "logitfast" and not math.isnan(race.check.value)]
    checks = [race.check for race in races]
    figure = Figure(figsize=(9, 1.4 + 0.28 * len(races)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(races))
    colours = [MET if check.met else MISSED for check in checks]
    axes.barh(rows, [check.value - 1 for check in checks], left=1, color=colours, height=0.65)
    axes.scatter([check.goal for check in checks], rows, marker="|", s=170, color="black", zorder=3)
    for row, race, check in zip(rows, races, checks, strict=True):
        text = f"{'over ' * race.stopped}{check.value:,.1f}x {race.peer}"
        axes.annotate(
            text, (max(check.value, check.goal), row), (6, 0), textcoords="offset points", va="center", size=8
        )
    labels = [f"{race.check.label}, {WORKLOADS[race.workload].problem.shape.split(' +')[0]}" for race in races]
    axes.set_yticks(rows, labels, size=9)
    values = [20, 1, *(check.value for check in checks)]
    axes.set(xscale="log", xlim=(min(values), 4 * max(values)), ylim=(len(races) - 0.3, -0.8))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed-up over the fastest accurate peer\nBlack marks are targets; orange bars miss theirs")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
