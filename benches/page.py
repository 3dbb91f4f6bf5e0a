"""Writes docs/benchmarks.md, its chart and the README's headline table from the measurements."""

import json
import re
from pathlib import Path
from string import Template

from benches import chart, results
from benches.races import Race, races

MARKERS = re.compile(r"(<!-- benchmarks -->).*?(<!-- /benchmarks -->)", re.DOTALL)
HEADLINES = (
    *("tall", "wide", "very-wide", "factors", "sparse", "small-1000-new-formula", "groups", "dask", "spark"),
    *("lasso-tall", "ridge-words", "effects", "matched", "multinomial", "ordinal"),
)
# A smaller speed-up than this is hardly worth changing tools for.
CLEAR_GAIN = 1.5


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{number(seconds * 1e6)} µs"
    return f"{number(seconds * 1e3)} ms" if seconds < 1 else f"{number(seconds)} s"


def speed_up(race: Race) -> str:
    return f"{race.speed_up:.1f}x" if race.speed_up < 10 else f"{race.speed_up:,.0f}x"


def table(shown: list[Race]) -> str:
    lines = ["| Workload | Shape | logitfast | Fastest peer | Speed-up |", "|---|---|---|---|---|"]
    for race in shown:
        bound = "over " if race.stopped else ""
        peer = f"{bound}{duration(race.peer_seconds)} ({race.peer})"
        lines.append(f"| {race.title} | {race.shape} | {duration(race.seconds)} | {peer} | {bound}{speed_up(race)} |")
    return "\n".join(lines)


def close_races(every: list[Race]) -> str:
    close = [race for race in every if race.speed_up < CLEAR_GAIN]
    return "\n".join(f"- {race.title}, {race.shape}: {speed_up(race)} the speed of {race.peer}." for race in close)


def main() -> None:
    machine = json.loads(results.MACHINE.read_text("utf-8"))
    every = races(results.load())
    fits = [race for race in every if not race.workload.startswith("method-")]
    page = Template(Path(__file__).with_suffix(".md").read_text("utf-8")).substitute(
        table=table(fits),
        clear_gain=CLEAR_GAIN,
        close_races=close_races(every),
        hardware=machine["hardware"],
        versions=", ".join(f"{name} {version}" for name, version in machine["versions"].items()),
    )
    docs = results.ROOT / "docs"
    (docs / "benchmarks.md").write_text(page, "utf-8")
    chart.draw(fits, docs / "benchmarks.png")

    if results.ROOT == results.CHECKOUT:
        readme = results.CHECKOUT / "README.md"
        headlines = table([race for race in fits if race.workload in HEADLINES])
        block = f"\\1\n{headlines}\n\nMeasured on {machine['hardware']}.\n\\2"
        readme.write_text(MARKERS.sub(block, readme.read_text("utf-8")), "utf-8")
    print(f"wrote {docs / 'benchmarks.md'}")


if __name__ == "__main__":
    main()
