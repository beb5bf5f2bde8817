"""Runs the benchmarks on every stack that CONFIG names, and writes table.md, rows.jsonl, log.txt
and a plot for each comparison. Exits with 1 if a comparison's subject failed at any point."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import signal
import sys
from pathlib import Path
from time import monotonic

from . import config, launch, markdown, page, plan
from .model import OK, Results, Row, RunError, Stack, Table, size_text


def _names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _titles(text: str) -> list[str]:
    return [" ".join(title.split()) for title in text.lower().split(",") if title.strip()]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    stacks = Path(__file__).parent.parent / "stacks.ini"
    add("config", metavar="CONFIG", nargs="?", type=Path, default=stacks, help="(bench/stacks.ini)")
    add("--out", type=Path, default=Path("results"), help="folder to write to (results)")
    add("--titles", type=_titles, default=[], help="only these comparisons, such as 'sweep*'")
    add("--measures", type=_names, default=[], help="only these, such as 'latency,call-*'")
    add("--stacks", type=_names, help="only these stacks")
    add("--sizes", help="in place of CONFIG's, such as 8,64K,1M:64M, where a range doubles")
    add("--seconds", help="time to spend on each point (0.03)")
    add("--patience", type=float, default=30, help="seconds without a point that mean a hang (30)")
    add("--limit", type=float, default=math.inf, help="seconds for all launches together")
    add("--no-plots", action="store_true", help="do without matplotlib")
    add("--redraw", action="store_true", help="launch nothing, and use the folder's rows.jsonl")
    add("--page", type=Path, help="also refresh the marked tables of this Markdown file")
    return parser.parse_args()


def _collect(
    tables: list[Table], stacks: dict[str, Stack], options: list[str], arguments: argparse.Namespace
) -> list[Row]:
    rows = []
    out: Path = arguments.out
    with (out / "log.txt").open("w") as log, (out / "rows.jsonl").open("w") as raw:
        session = launch.Session(options, arguments.patience, monotonic() + arguments.limit, log)
        for group in plan.launches(tables):
            stack, start = stacks[group[0].column.stack], monotonic()
            for row in launch.run(stack, group, session):
                rows.append(row)
                print(json.dumps(dataclasses.asdict(row)), file=raw, flush=True)
                if row.result != OK:
                    where = f"{row.measure}:{row.kind} at {size_text(row.bytes)}"
                    print(f"{stack.name}: {where}: {row.result}", file=sys.stderr)
            elapsed = monotonic() - start
            print(f"{stack.name}: {group[0].measure.program}, {elapsed:.1f} s", file=sys.stderr)
    return rows


def _saved_rows(path: Path) -> list[Row]:
    try:
        return [Row(**json.loads(line)) for line in path.read_text().splitlines()]
    except (ValueError, TypeError) as error:
        raise RunError(f"{path} is not from bench/run: {error}") from error


def _chosen(stacks: dict[str, Stack], arguments: argparse.Namespace) -> dict[str, Stack]:
    chosen = {}
    for name in arguments.stacks or stacks:
        if name not in stacks:
            raise RunError(f"--stacks: {arguments.config} has no [stack {name}]")
        if variable := stacks[name].unset_variable:
            print(f"{name}: left out, since {variable} is not set", file=sys.stderr)
        else:
            chosen[name] = stacks[name]
    return chosen


def _run(arguments: argparse.Namespace) -> int:
    stacks, comparisons = config.read(arguments.config)
    chosen = _chosen(stacks, arguments)
    subjects = [each.subject.stack for each in comparisons if each.subject.stack in chosen]
    if not subjects:
        raise RunError("nothing to run: no [compare TITLE] has its subject among the stacks")

    options = []
    for name in "sizes", "seconds":
        if getattr(arguments, name) is not None:
            options.append(f"--{name}={getattr(arguments, name)}")
    measures = launch.list_measures(stacks[subjects[0]], options)
    choice = plan.Choice(chosen, arguments.titles, arguments.measures, arguments.sizes is not None)
    tables = plan.tables(comparisons, measures, choice)
    if not tables:
        raise RunError("nothing to run: no comparison has these measures at these sizes")
    if not arguments.no_plots:
        try:
            from . import plots
        except ImportError as error:
            raise RunError(f"{error}; install matplotlib or pass --no-plots") from error

    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.redraw:
        results = Results(_saved_rows(arguments.out / "rows.jsonl"))
    else:
        results = Results(_collect(tables, stacks, options, arguments))
    sections = markdown.render(tables, results)
    text = "\n".join(f"## {title}\n\n{body}" for title, body in sections.items())
    (arguments.out / "table.md").write_text(text, encoding="utf-8")
    print(text)
    if arguments.page:
        page.refresh(arguments.page, sections)
    if not arguments.no_plots:
        plots.draw(tables, results, arguments.out)
    subjects_right = all(
        results.verified(table.subject, size) for table in tables for size in table.subject.sizes
    )
    return 0 if subjects_right else 1


def main() -> int:
    # Jobs run in sessions of their own, and are ended only if this process unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(_arguments())
    except KeyboardInterrupt:
        return 130
    except (RunError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 2
