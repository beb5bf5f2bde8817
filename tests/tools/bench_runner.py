"""bench/run, on a stand-in for a benchmark program whose times and faults are known."""

import json
import sys
from pathlib import Path

from script_cases import SOURCE, case, main, run

PROGRAM = f"""#!{sys.executable} -S
import json, os, sys, time
if "--list" in sys.argv:
    for name in "first", "second":
        print(json.dumps(dict(measure=name, summary="", ranks=2, floor_of="", kinds=["device"],
                              sizes=[8, 1024])))
    sys.exit()
for name, kind in (word.split(":") for word in sys.argv[1:]):
    for size in 8, 1024:
        fault = os.environ.get("FAULT") if (name, size) == ("first", 1024) else None
        if fault == "crash":
            os._exit(1)
        if fault == "hang":
            time.sleep(600)
        print("a launcher's chatter")
        print(json.dumps(dict(measure=name, kind=kind, ranks=2, bytes=size, result=fault or "ok",
                              median_us=float(os.environ["TIME"]))), flush=True)
"""

CONFIG = """
[stack ours]
build = .
launcher = env RANKS={ranks}
environment = TIME=10 OURS

[stack fast]
build = .
launcher = env RANKS={ranks}
environment = TIME=20 FAST

[stack slow]
build = .
launcher = env RANKS={ranks}
environment = TIME=50

[compare All]
subject = ours
rivals = slow fast
"""


def bench(*options, ours="", fast="", config=CONFIG, status=0):
    program = Path("bench/bench-fake")
    program.parent.mkdir(exist_ok=True)
    program.write_text(PROGRAM)
    program.chmod(0o755)
    Path("stacks.ini").write_text(config.replace("OURS", ours).replace("FAST", fast))
    return run(
        sys.executable, SOURCE / "bench/run", "stacks.ini", "--no-plots", *options, status=status
    )


def table_rows():
    return [line for line in Path("results/table.md").read_text().splitlines() if "B |" in line]


@case
def subject_is_set_against_the_fastest_rival():
    bench()
    assert table_rows()[0] == "| 8 B | 10.0 | 50.0 | 20.0 | 2.00x |", table_rows()
    rows = [json.loads(line) for line in Path("results/rows.jsonl").read_text().splitlines()]
    assert len(rows) == 12


@case
def failed_rival_is_marked_and_its_next_measure_runs():
    for fault, word in ("crash", "crashed"), ("hang", "hung"), ("wrong data", "wrong data"):
        bench("--patience=2", fast=f"'FAULT={fault}'")
        assert table_rows()[1] == f"| 1 KiB | 10.0 | 50.0 | {word} | 5.00x |", table_rows()
        assert table_rows()[3] == "| 1 KiB | 10.0 | 50.0 | 20.0 | 2.00x |", table_rows()


@case
def failed_subject_fails_the_run():
    bench(ours="FAULT=crash", status=1)
    assert table_rows()[1] == "| 1 KiB | crashed | 50.0 | 20.0 |  |", table_rows()


@case
def mistakes_in_the_configuration_are_named():
    for old, new, message in (
        ("rivals = slow", "rivals = slwo", "no [stack slwo]"),
        ("rivals =", "rival =", "no key 'rival'"),
        ("subject = ours", "subject = ours:gpu", "'gpu' is not a kind"),
    ):
        assert message in bench(config=CONFIG.replace(old, new), status=2).stderr


main()
