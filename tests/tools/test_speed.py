"""The lines that gpumpi-check --speed chooses for gpumpi.conf, from made-up timings."""

from speed import Cell, Point, Timings, print_table, recommend

POINTS = [Point(measure, 1 << 25) for measure in ("send", "bcast", "allreduce")]
WRONG = Cell("wrong data", "passthrough", 1)


def timings(**columns):
    """Each column has times for a send, a broadcast and an allreduce; the default's are 100."""
    return Timings(
        {
            name.replace("_", "-"): {
                point: time if isinstance(time, Cell) else Cell("ok", "any", time)
                for point, time in zip(POINTS, times)
                if time is not None
            }
            for name, times in {"default": [100] * 3, **columns}.items()
        }
    )


def lines(sound=("p2p", "coll", "reduce"), **columns):
    return recommend(timings(**columns), lambda family: family in sound)


def test_small_gain_earns_no_line():
    assert lines(passthrough=[95, 92, 300], chunk_1M=[91, 91, 91], nccl=[None, 50, 400]) == {}


def test_each_family_gets_its_fastest_policy():
    chosen = lines(passthrough=[50, 80, 900], whole=[70, 60, 100])
    assert chosen == {"GPUMPI_STAGING": "auto,p2p=passthrough,coll=whole"}


def test_wrong_data_never_wins():
    assert lines(passthrough=[WRONG, 100, 100], chunk_1M=[WRONG, 10, 10]) == {}


def test_passthrough_must_pass_the_checks_of_its_family():
    chosen = lines(sound=["coll"], passthrough=[10, 10, 10], whole=[80, 100, 100])
    assert chosen == {"GPUMPI_STAGING": "auto,p2p=whole,coll=passthrough"}


def test_passthrough_must_also_beat_nccl():
    chosen = lines(nccl=[None, 20, 20], passthrough=[50, 50, 10])
    assert chosen["GPUMPI_NCCL"] == "on"
    assert chosen["GPUMPI_STAGING"] == "auto,p2p=passthrough,reduce=passthrough"


def test_host_cuda_is_denied_only_where_nothing_is_passed_through():
    assert lines(staged=[30, 100, 100]) == {"GPUMPI_HOST_CUDA": "no"}
    assert "GPUMPI_HOST_CUDA" not in lines(staged=[30, 100, 100], passthrough=[100, 50, 100])


def test_simulated_or_failed_defaults_give_no_lines():
    assert lines(default=[0, 0, 0], whole=[0, 0, 0]) is None
    assert lines(default=[100, WRONG, 100], whole=[1, 1, 1]) is None


def test_table_ends_with_the_lines(capsys):
    measured = timings(chunk_1M=[80, 80, 80], chunk_16M=[50, 50, 1500])
    print_table(measured, recommend(measured, bool))
    text = capsys.readouterr().out
    assert "allreduce 32M  0.1 any   0.1 any    1.5 any\n" in text
    assert text.endswith("Lines for gpumpi.conf:\n\nGPUMPI_CHUNK_SIZE=1M\n")
