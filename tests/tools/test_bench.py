"""bench/run, on a stand-in for a benchmark program whose times and faults are known."""

import json
import sys
from pathlib import Path

import pytest

# Neither MPI nor a GPU takes part, so once is enough.
pytestmark = [pytest.mark.only("sim"), pytest.mark.mpi("mpich")]

BENCH = Path(__file__).resolve().parents[2] / "bench/run"

PROGRAM = f"""#!{sys.executable} -S
import json, os, sys, time
if "--list" in sys.argv:
    for name in "first", "second":
        print(json.dumps(dict(measure=name, summary="", ranks=2, floor_of="", kinds=["device"],
                              sizes=[8, 1024])))
    sys.exit()
for series, _, sizes in (word.partition("@") for word in sys.argv[1:]):
    name, kind = series.split(":")
    for size in map(int, (sizes or "8,1024").split(",")):
        fault = os.environ.get("FAULT") if (name, size) == ("first", 1024) else None
        if fault == "crash":
            os._exit(1)
        if fault == "orphan" and os.fork() == 0:
            os.setsid()
            with open("orphan", "w") as file:
                print(os.getpid(), file=file)
        if fault in ("hang", "orphan"):
            time.sleep(600)
        time_taken = float(os.environ["TIME"]) * (4 if name == "second" else 1)
        print("a launcher's chatter")
        print(json.dumps(dict(measure=name, kind=kind, ranks=2, bytes=size, result=fault or "ok",
                              median_us=time_taken)), flush=True)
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


@pytest.fixture
def bench(shell):
    def run(*options, ours="", fast="", config=CONFIG, status=0):
        program = Path("bench/bench-fake")
        program.parent.mkdir(exist_ok=True)
        program.write_text(PROGRAM)
        program.chmod(0o755)
        Path("stacks.ini").write_text(config.replace("OURS", ours).replace("FAST", fast))
        return shell.run(sys.executable, BENCH, "stacks.ini", "--no-plots", *options, status=status)

    return run


def table_rows():
    return [line for line in Path("results/table.md").read_text().splitlines() if "B |" in line]


def test_subject_is_set_against_the_fastest_rival(bench):
    bench()
    assert table_rows()[0] == "| 8 B | 10.0 | 50.0 | 20.0 | 2.00x |", table_rows()
    rows = [json.loads(line) for line in Path("results/rows.jsonl").read_text().splitlines()]
    assert len(rows) == 12


def test_failed_rival_is_marked_and_its_next_measure_runs(bench):
    for fault, word in ("crash", "crashed"), ("hang", "hung"), ("wrong data", "wrong data"):
        bench("--patience=2", fast=f"'FAULT={fault}'")
        assert table_rows()[1] == f"| 1 KiB | 10.0 | 50.0 | {word} | 5.00x |", table_rows()
        assert table_rows()[3] == "| 1 KiB | 40.0 | 200 | 80.0 | 2.00x |", table_rows()


def test_rank_that_outlives_its_launcher_is_ended(bench):
    bench("--patience=2", fast="FAULT=orphan")
    assert not Path("/proc", Path("orphan").read_text().strip()).exists()


def test_subject_is_divided_by_each_reference(bench):
    bench(config=CONFIG + "measures = first\nreferences = fast ours:device:second\n")
    expected = "| 8 B | 10.0 | 50.0 | 20.0 | 20.0 | 40.0 | 2.00x | 0.500 | 0.250 |"
    assert table_rows()[0] == expected, table_rows()


def test_comparison_takes_its_own_sizes_and_a_stack_its_largest(bench):
    config = CONFIG.replace("TIME=20 FAST", "TIME=20\nlargest = First = 512 B")
    bench(config=config + "measures = first\nsizes = 512 : 1 kib, 1M\n")
    assert table_rows() == [
        "| 512 B | 10.0 | 50.0 | 20.0 | 2.00x |",
        "| 1 KiB | 10.0 | 50.0 | not run | 5.00x |",
    ], table_rows()
    assert len(Path("results/rows.jsonl").read_text().splitlines()) == 5


def test_optional_comparison_runs_only_when_measures_are_named(bench):
    config = CONFIG + "measures = first\n[compare More]\nmeasures = second\nsubject = ours\n"
    assert "More" not in bench(config=config + "optional = yes").stdout
    assert "More" in bench("--measures=second", config=config + "optional = yes").stdout


def test_list_has_a_line_for_each_chosen_point(bench):
    config = CONFIG.replace("TIME=20 FAST", "TIME=20\nnever = sec*:device")
    bench(config=config + "layout = list\nmeasures = second@8 first@1K\n")
    assert table_rows() == [
        "|  | 8 B | 40.0 | 200 | not run | 5.00x |",
        "|  | 1 KiB | 10.0 | 50.0 | 20.0 | 2.00x |",
    ], table_rows()


def test_map_lists_only_the_cells_that_are_behind(bench):
    for time, lost in (21, 0), (23, 4):
        text = bench(ours=f"TIME={time}", config=CONFIG + "layout = map\n").stdout
        assert f"Of 4 cells, 4 have a rival. In {lost} " in text, text
        assert len(table_rows()) == lost


def test_page_gets_the_chosen_tables_and_keeps_the_rest(bench):
    page = "Before\n<!-- More -->\nold\n<!-- -->\n<!-- All -->\nkept\n<!-- -->\nAfter\n"
    Path("page.md").write_text(page)
    more = "[compare More]\noptional = yes\nlayout = list\nmeasures = first@8\nsubject = ours\n"
    bench("--titles= MORE", "--page=page.md", config=CONFIG + more)
    table = "\n| Median µs | Size | ours |\n| --- | ---: | ---: |\n|  | 8 B | 10.0 |\n"
    assert Path("page.md").read_text(encoding="utf-8") == page.replace("old", table)


def test_redrawing_uses_the_saved_rows(bench):
    table = bench().stdout
    assert bench("--redraw", ours="FAULT=crash").stdout == table


def test_failed_subject_fails_the_run(bench):
    bench(ours="FAULT=crash", status=1)
    assert table_rows()[1] == "| 1 KiB | crashed | 50.0 | 20.0 |  |", table_rows()


def test_mistakes_in_the_configuration_are_named(bench):
    for old, new, message in (
        ("rivals = slow", "rivals = slwo", "no [stack slwo]"),
        ("rivals =", "rival =", "no key 'rival'"),
        ("subject = ours", "subject = ours:gpu", "'gpu' is not a kind"),
        ("rivals = slow", "rivals = slow:device:third", "no measure is named 'third'"),
        ("rivals =", "sizes = 4X\nrivals =", "'4X' is not a size"),
        ("env RANKS={ranks}", "'env RANKS={ranks}'", "quotes make it one word"),
    ):
        assert message in bench(config=CONFIG.replace(old, new), status=2).stderr
    assert "the measure frist" in bench(config=CONFIG + "measures = frist second").stderr


def test_stack_with_an_unset_variable_is_left_out(bench):
    done = bench(config=CONFIG.replace("slow]\nbuild = .", "slow]\nbuild = $NO_SUCH_FOLDER/x"))
    assert "slow: left out, since $NO_SUCH_FOLDER is not set" in done.stderr
    assert table_rows()[0] == "| 8 B | 10.0 | 20.0 | 2.00x |", table_rows()


def test_pasted_spaces_and_quotes_change_nothing(bench):
    config = CONFIG.replace("slow fast", '"slow fast"').replace("10 OURS", "10\xa0OTHER=1")
    assert bench(config=config).stdout == bench().stdout
