"""Writes the tables and the chart of docs/performance.md, and the README's headlines, from docs/benchmarks/*.jsonl.

Each file holds what `headrace bench --json` printed on one machine. A later line replaces an earlier one of the same
operation, so a case that is run again can be appended. `--rank` writes nothing, and lists the rows that have targets.
"""

import argparse
import json
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads(Path(__file__).with_name("performance_targets.toml").read_text())
TABLE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
LOSS = "▼"
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}

Row = dict[str, Any]


def read(folder: Path) -> list[Row]:
    """With the GPUs' first. A failure stands until its case is run again."""
    rows: dict[tuple[Any, ...], Row] = {}
    for path in sorted(folder.glob("*.jsonl")):
        for row in map(json.loads, path.read_text().splitlines()):
            case = path.stem, row["solver"], row["case"], row["device"]
            rows.pop((*case, None), None)
            rows[*case, row.get("operation")] = row | {"machine": path.stem}
    return sorted(rows.values(), key=lambda row: not on_gpu(row))


def on_gpu(row: Row) -> bool:
    return bool(row["device"].startswith("cuda"))


def named(rows: Iterable[Row], name: str) -> list[Row]:
    """The measurements that a name of performance_targets.toml stands for."""
    head, _, pattern = name.partition(": ")
    solver, case = head.split()
    return [
        row
        for row in rows
        if (row["solver"], row["case"]) == (solver, case)
        and (solver == "runtime" or on_gpu(row) != ("cpu" in case))
        and "failure" not in row
        and re.search(pattern, row["operation"])
    ]


def compared(rows: Iterable[Row], name: str) -> Row | None:
    return next((row for row in named(rows, name) if row["ratio"]), None)


def is_loss(row: Row) -> bool:
    """To another program. Our own times beside it are often of less work."""
    return bool(row.get("ratio") and row["ratio"] < 1 and not row["baseline"].startswith("headrace"))


def grouped(rows: Iterable[Row], key: Callable[[Row], Any]) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def number(value: float, digits: int = 3) -> str:
    """With at least so many digits, and no exponent."""
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(float(f'{value:.{digits}g}'))))}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit = next((unit for unit, size in UNITS.items() if seconds >= size), "us")
    return f"{number(seconds / UNITS[unit])} {unit.replace('u', 'µ')}"


def operation(row: Row) -> str:
    """Without the place of the data, where that is the processor's own memory."""
    return str(row["operation"].removesuffix(", device data" if on_gpu(row) else ", host data"))


def error(row: Row) -> str:
    values = [row[key] for key in ("error", "orthogonality") if row[key] is not None]
    if not values:
        return "not finite" if row["error_kind"] else ""
    text = ", ".join(f"{value:.{3 if row['error_kind'] == 'test MSE' else 2}g}" for value in values)
    return text.replace("e-0", "e-") + (f" ({row['error_kind']})" if row["error_kind"].startswith("test") else "")


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in (header, *lines))
    return "\n".join([head, "|---" * len(header) + "|", *body])


def solver_table(rows: list[Row]) -> str:
    lines = []
    for case, members in grouped(rows, lambda row: row["case"]).items():
        label = f"`{case}`"
        if f"{members[0]['solver']} {case}" in SETTINGS["folded"] and all(row["ratio"] for row in members):
            label, members = f"{label}, worst of {len(members)}", [min(members, key=lambda row: row["ratio"])]
        for row in members:
            ratio = number(row["ratio"], 2) if row["ratio"] else ""
            lines.append(
                [
                    label if row is members[0] else "",
                    operation(row) + (row["note"] and f" ({row['note']})"),
                    duration(row["seconds"]),
                    row["baseline"] or "",
                    duration(row["baseline_seconds"]),
                    f"**{ratio} {LOSS}**" if is_loss(row) else ratio,
                    f"{row['share']:.0%} {row['floor'].partition(':')[0]}" if row["share"] else "",
                    error(row),
                ]
            )
    return markdown(["Case", "Operation", "Ours", "Baseline", "Its time", "Ratio", "Of the floor", "Error"], lines)


def overhead_table(rows: list[Row]) -> str:
    lines = ([row["operation"], duration(row["seconds"]) + (row["note"] and f" ({row['note']})")] for row in rows)
    return markdown(["Call", "Time"], lines).replace(" us ", " µs ")


def pivot(rows: list[Row], first: str, heading: Callable[[int], str], cell: Callable[[Row], str]) -> str:
    """A line for each operation but for its last part."""
    groups = grouped(rows, lambda row: row["operation"].rpartition(", ")[0])
    width = max(map(len, groups.values()))
    lines = ([name, *map(cell, members), *[""] * (width - len(members))] for name, members in groups.items())
    return markdown([first, *map(heading, range(width))], lines)


def auto_table(rows: list[Row]) -> str:
    def cell(row: Row) -> str:
        size, times, excess = row["operation"].rpartition(", ")[2], row["note"].partition(";")[0], 1 / row["ratio"]
        verdict = f"**{number(excess, 2)} {LOSS}**" if excess > SETTINGS["auto_noise"] else number(excess, 2)
        return f"{size}<br>{times}<br>{verdict}"

    return pivot(rows, "Call", lambda i: f"Size {i + 1}", cell)


def threads_table(rows: list[Row]) -> str:
    def cell(row: Row) -> str:
        return number(row["ratio"], 2) if row["ratio"] else duration(row["seconds"])

    return pivot(rows, "Call", lambda i: f"Speed-up on {2**i}" if i else "One thread", cell)


RUNTIME_TABLES = {"overhead": overhead_table, "auto": auto_table, "threads": threads_table}


def section(name: str, rows: list[Row]) -> str:
    """A table for each machine and processor, under its hardware and command."""
    if name == "headlines":
        return headlines(rows)
    solver, table = ("runtime", RUNTIME_TABLES[name]) if name in RUNTIME_TABLES else (name, solver_table)
    rows = [row for row in rows if row["solver"] == solver and (solver == name or row["case"] == name)]
    parts = []
    for members in grouped(rows, lambda row: (row["machine"], row["device"])).values():
        if measured := [row for row in members if "failure" not in row]:
            hardware = "; ".join(dict.fromkeys(row["hardware"] for row in measured))
            commands = (re.sub(r"\S+$", "CASE" if solver == name else name, row["command"]) for row in measured)
            parts += [f"{hardware}: " + " or ".join(f"`{command}`" for command in dict.fromkeys(commands))]
            parts += [table(measured)]
        parts += [f"`{row['command']}` failed: {row['failure']}" for row in members if "failure" in row]
    return "\n\n".join(parts) or "Not measured."


def headlines(rows: list[Row]) -> str:
    def cell(name: str, words: str) -> str:
        row = compared(rows, name)
        return f"**{number(row['ratio'], 2)}x** {words}" if row else "not measured"

    lines = ([h["solver"], h["job"], cell(*h["gpu"]), cell(*h["cpu"])] for h in SETTINGS["headlines"])
    return markdown(["Solver", "Job", "Speed on a GPU", "On a CPU"], lines)


def rewritten(page: str, rows: list[Row]) -> str:
    return TABLE.sub(lambda found: f"{found[1]}\n{section(found[2], rows)}\n\n{found[3]}", page)


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    bars = [(label, row) for label, name in SETTINGS["chart"].items() if (row := compared(rows, name))]
    others = [row for row in rows if is_loss(row) and all(row is not shown for _, shown in bars)]
    bars += [(f"{row['solver']}, {operation(row)}", row) for row in others]
    panels = {gpu: found for gpu in (True, False) if (found := [bar for bar in bars if on_gpu(bar[1]) == gpu])}
    figure = Figure(figsize=(10, 1.4 + 0.22 * len(bars)), layout="constrained")
    heights, ratios = [len(panel) for panel in panels.values()], [row["ratio"] for _, row in bars]
    grid = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (gpu, panel) in zip(grid[:, 0], panels.items(), strict=True):
        for y, (_, row) in enumerate(panel):
            axes.barh(y, row["ratio"] - 1, left=1, height=0.7, color="#c0392b" if is_loss(row) else "#2b6cb0")
            text = f"{number(row['ratio'], 2)}x  {row['baseline'].partition(', scaled')[0]}"
            axes.annotate(text, (max(row["ratio"], 1), y), (4, 0), textcoords="offset points", va="center", size=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", xlim=(min(*ratios, 1) / 1.5, max(*ratios, 1) * 5), ylim=(len(panel) - 0.4, -0.6))
        axes.set_yticks(range(len(panel)), [label for label, _ in panel], size=8)
        axes.set_title(panel[0][1]["hardware"] if gpu else "CPU", loc="left", size=10)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    grid[-1, 0].set_xlabel("The baseline's time over ours. Losses point left, in red.")
    with matplotlib.rc_context({"svg.hashsalt": "headrace"}):  # The same data gives the same file.
        figure.savefig(path, bbox_inches="tight", metadata={"Date": None})


def achieved(row: Row, by: str) -> float | None:
    if by in UNITS:
        return float(row["seconds"] / UNITS[by])
    if by == "share" or not row["ratio"]:
        return row[by] if by == "share" else None
    if by == "gain":
        threads = re.search(r"(\d+) threads", row["operation"])
        return max(row["ratio"] - 1, 1e-3) / (int(threads[1]) - 1) if threads else None
    return float(row["ratio"] if by == "ratio" else 1 / row["ratio"])


def ranking(rows: list[Row]) -> list[str]:
    """Those under their bars first. The distance is how many times as fast a row must be for its goal, or its bar."""
    ranked, remarks = [], []
    for name, target in SETTINGS["targets"].items():
        by, bar, goal = target["by"], target.get("bar"), target.get("goal")
        power = 1 if by in UNITS or by == "times" else -1
        values = [(row, value) for row in named(rows, name) if (value := achieved(row, by))]
        remarks += [] if values else [f"not measured: {name}"]
        for row, value in values:
            under, distance = bool(bar and (value / bar) ** power > 1), (value / (goal or bar)) ** power
            share = f"{row['share']:.0%}" if row["share"] else ""
            text = f"{'UNDER' * under:5} {distance:8.2f} {number(value):>8} {by:5} {bar or '':>6} {goal or '':>6}"
            text += f" {share:>5}  {row['solver']} {row['case']}: {operation(row)} [{row['machine']}]"
            ranked.append((not under, -distance, text))
    remarks += [f"failed: {row['command']}: {row['failure']}" for row in rows if "failure" in row]
    remarks += [f"below its floor: {r['command']}: {r['operation']}" for r in rows if (r.get("share") or 0) > 1]
    header = f"{'':5} distance {'ours':>8} {'':5} {'bar':>6} {'goal':>6} floor"
    return [header, *(text for *_, text in sorted(ranked)), *remarks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank", action="store_true", help="list the rows by their distance from their goals")
    parser.add_argument("--root", type=Path, default=ROOT, help="the folder that holds docs/ and README.md")
    arguments = parser.parse_args()
    docs = arguments.root / "docs"
    if not (rows := read(docs / "benchmarks")):
        parser.error(f"{docs / 'benchmarks'} has no measurements; keep the output of `headrace bench --json` there")
    if arguments.rank:
        print(*ranking(rows), sep="\n")
        return
    for page in docs / "performance.md", arguments.root / "README.md":
        page.write_text(rewritten(page.read_text(encoding="utf-8"), rows), encoding="utf-8")
    draw(rows, docs / "performance.svg")


if __name__ == "__main__":
    main()
