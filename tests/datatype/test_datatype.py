from runner.runs import Runs

run = Runs(__file__)

run("forms", ranks=1, gpumpi=False)
run("quirks", ranks=1, gpumpi=False)
run("constructors", ranks=1, smoke=True)
run("constructors", ranks=1, cases="irregular_halo_is_one_kernel", only="sim")
run("addresses", GPUMPI_STAGING=["auto", "pipeline"], GPUMPI_CHUNK_SIZE="64K")
run("lifetime")
run("first_use", only="sim", GPUMPI_SIM_DELAY=20000, GPUMPI_SYNC="none")
run("errors", ranks=1)
run("errors", ranks=1, cases="overrun_ends_the_job_with_a_message",
    fatal="MPI_Pack.*inbuf.*runs past its device allocation of 4000 bytes")

run("property", ranks=1, cases="pack*", TEST_TYPES=250)
run("property", cases="-pack*", GPUMPI_CHUNK_SIZE="32K", smoke=True)
run("property", cases="chunks*,short*", TEST_SEED=1000, TEST_TYPES=200, GPUMPI_CHUNK_SIZE="32K",
    GPUMPI_STAGING="pipeline")
run("property", cases="chunks*,short*", TEST_SEED=2000, TEST_TYPES=100, GPUMPI_CHUNK_SIZE="32K",
    nodes="ab")
run("property", cases="chunks*,short*", TEST_SEED=3000, TEST_TYPES=200, GPUMPI_CHUNK_SIZE="32K",
    GPUMPI_SIM_GPU="peer", only="sim")
run("property", TEST_SEED=10000, TEST_TYPES=5000, GPUMPI_CHUNK_SIZE="32K", long=True, timeout=600)

# The slower ways: pageable images, no device buffers, no kernels, no 2D copies.
run("property", cases="-short*", TEST_TYPES=40, GPUMPI_PINNED_LIMIT=0)
run("property", cases="pack*,any*", TEST_TYPES=40, GPUMPI_PINNED_LIMIT=0, GPUMPI_DEVICE_LIMIT=0)
run("property", cases="pack*,any*", TEST_TYPES=40, GPUMPI_SIM_FAIL="cuModuleLoadData:all",
    only="sim", output=r"(?s)\A(?!.*rank 0: the driver did not load.*rank 0: the driver did not)"
    r".*rank 0: the driver did not load gpumpi's kernels: CUDA_ERROR_\w+")
run("property", cases="pack*,any*", TEST_TYPES=40,
    GPUMPI_SIM_FAIL="cuModuleLoadData:all,cuMemcpy2DAsync:all", only="sim")
