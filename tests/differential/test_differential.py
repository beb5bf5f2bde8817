from runner.runs import Runs

run = Runs(__file__)

# To repeat one program, give a line its seed and PROGRAMS=1.
run("random", compare=True, SEED=100, PROGRAMS=6, GPUMPI_SIM_SEED=1, nodes="aa")
run("random", compare=True, SEED=200, PROGRAMS=6, GPUMPI_SIM_SEED=2, nodes="aaa", smoke=True)
run("random", compare=True, SEED=300, PROGRAMS=6, GPUMPI_SIM_SEED=3, nodes="ab")
run("random", compare=True, SEED=400, PROGRAMS=6, GPUMPI_SIM_SEED=4, nodes="abab", smoke=True)
run("random", compare=True, SEED=500, PROGRAMS=6, GPUMPI_SIM_SEED=5, nodes="aab",
    GPUMPI_STAGING="whole")
run("random", compare=True, SEED=600, PROGRAMS=6, GPUMPI_SIM_SEED=6, nodes="aaa",
    GPUMPI_STAGING="pipeline", GPUMPI_CHUNK_SIZE="64K")
run("random", compare=True, SEED=700, PROGRAMS=6, GPUMPI_SIM_SEED=7, nodes="aab", GPUMPI_IPC="off",
    GPUMPI_CHUNK_SIZE="4K")
run("random", compare=True, SEED=800, PROGRAMS=6, GPUMPI_SIM_SEED=8, nodes="aab",
    GPUMPI_PINNED_LIMIT=0)
run("random", compare=True, SEED=900, PROGRAMS=6, GPUMPI_SIM_SEED=9, nodes="aa", GPUMPI_IPC="own",
    GPUMPI_PINNED_LIMIT="2M")
run("random", compare=True, SEED=1000, PROGRAMS=6, GPUMPI_SIM_SEED=10, nodes="aaa",
    GPUMPI_SIM_GPU="peer", GPUMPI_SIM_DELAY=400, only="sim")
run("random", compare=True, SEED=1400, PROGRAMS=6, GPUMPI_SIM_SEED=21, nodes="abab",
    GPUMPI_CHUNK_SIZE="4K")
run("random", compare=True, SEED=1300, PROGRAMS=1, ONLY_WINDOWS=1, nodes=["aa", "ab"])
run("random", compare=True, SEED=1100, PROGRAMS=4, ENQUEUED=1, nodes=["aa", "aab"], timeout=60)
run("random", compare=True, SEED=1200, PROGRAMS=3, ENQUEUED=1, GPUMPI_KERNELS="off",
    GPUMPI_IPC="off", only="sim", timeout=60)

# Over a million operations in all.
run("random", compare=True, SEED=list(range(10000, 17000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=11,
    long=True, timeout=900, nodes="aa")
run("random", compare=True, SEED=list(range(20000, 27000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=12,
    long=True, timeout=900, nodes="aaa")
run("random", compare=True, SEED=list(range(30000, 37000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=13,
    long=True, timeout=900, nodes="ab")
run("random", compare=True, SEED=list(range(40000, 47000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=14,
    long=True, timeout=900, nodes="abab")
run("random", compare=True, SEED=list(range(50000, 57000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=15,
    long=True, timeout=900, nodes="aab", GPUMPI_STAGING="whole")
run("random", compare=True, SEED=list(range(60000, 67000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=16,
    long=True, timeout=900, nodes="aaa", GPUMPI_STAGING="pipeline", GPUMPI_CHUNK_SIZE="64K")
run("random", compare=True, SEED=list(range(70000, 77000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=17,
    long=True, timeout=900, nodes="aab", GPUMPI_IPC="off", GPUMPI_CHUNK_SIZE="4K")
run("random", compare=True, SEED=list(range(80000, 87000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=18,
    long=True, timeout=900, nodes="aab", GPUMPI_PINNED_LIMIT=0)
run("random", compare=True, SEED=list(range(90000, 97000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=19,
    long=True, timeout=900, nodes="aa", GPUMPI_IPC="own", GPUMPI_PINNED_LIMIT="2M")
run("random", compare=True, SEED=list(range(100000, 107000, 200)), PROGRAMS=20, GPUMPI_SIM_SEED=20,
    long=True, timeout=900, nodes="aaa", GPUMPI_SIM_GPU="peer", GPUMPI_SIM_DELAY=400, only="sim")
