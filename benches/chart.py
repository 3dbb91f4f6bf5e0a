"""The chart of speed-ups."""

from pathlib import Path

from matplotlib.figure import Figure

from benches.races import Race


def draw(races: list[Race], path: Path) -> None:
    figure = Figure(figsize=(9, 1.2 + 0.28 * len(races)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(races))
    speed_ups = [race.speed_up for race in races]
    axes.barh(rows, [speed_up - 1 for speed_up in speed_ups], left=1, color="#2166ac", height=0.65)
    for row, race in zip(rows, races, strict=True):
        bound = "over " if race.stopped else ""
        text = f"{bound}{race.speed_up:,.1f}x {race.peer}"
        axes.annotate(text, (max(race.speed_up, 1), row), (6, 0), textcoords="offset points", va="center", size=8)

    axes.set_yticks(rows, [f"{race.title}, {race.shape.split(' +')[0]}" for race in races], size=9)
    axes.set(xscale="log", xlim=(min(1, *speed_ups), 4 * max(speed_ups)), ylim=(len(races) - 0.3, -0.8))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed-up over the fastest accurate peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
