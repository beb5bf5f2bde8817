# Benchmarks use plain MPI and CUDA, never the library. bench/run finds them as bench/bench-*.
noinst_LIBRARIES += bench/libbench.a
bench_libbench_a_SOURCES = bench/support/bench.c bench/support/bench.h bench/support/buffer.c \
    bench/support/buffer.h bench/support/floor.c bench/support/floor.h \
    bench/support/options.c bench/support/options.h bench/support/shape.c bench/support/shape.h
BENCH_LIBS = bench/libbench.a $(MPI_LIBS) $(CUDART_LIBS) $(CUDA_DRIVER_LIBS)

noinst_PROGRAMS += bench/bench-p2p
bench_bench_p2p_SOURCES = bench/p2p.c bench/ping_pong.c bench/ping_pong.h bench/kernels.cu \
    bench/kernels.h
bench_bench_p2p_LDADD = $(BENCH_LIBS) -lstdc++

noinst_PROGRAMS += bench/bench-datatype
bench_bench_datatype_SOURCES = bench/datatype.c bench/datatype_kernels.cu bench/datatype_kernels.h
bench_bench_datatype_LDADD = $(BENCH_LIBS) -lstdc++

EXTRA_DIST += bench/run bench/stacks.ini bench/runner/__init__.py bench/runner/command.py \
    bench/runner/config.py bench/runner/launch.py bench/runner/markdown.py bench/runner/model.py \
    bench/runner/heat_map.py bench/runner/page.py bench/runner/plan.py bench/runner/plots.py

noinst_PROGRAMS += bench/bench-rma
bench_bench_rma_SOURCES = bench/rma.c
bench_bench_rma_LDADD = $(BENCH_LIBS)
noinst_PROGRAMS += bench/bench-io
bench_bench_io_SOURCES = bench/io.c
bench_bench_io_LDADD = $(BENCH_LIBS)

noinst_PROGRAMS += bench/bench-coll
bench_bench_coll_SOURCES = bench/coll.c bench/collective.c bench/collective.h bench/kernels.cu \
    bench/kernels.h bench/steps.c bench/steps.h bench/stencil.cu bench/stencil.h
bench/stencil.$(OBJEXT): examples/heat.h bench/support/bench.h
bench_bench_coll_LDADD = $(BENCH_LIBS) -lstdc++ -lm

noinst_PROGRAMS += bench/bench-enqueue
bench_bench_enqueue_SOURCES = bench/enqueue.cu
bench/enqueue.$(OBJEXT): bench/support/bench.h include/gpumpi_stream.h
bench_bench_enqueue_LDADD = $(BENCH_LIBS) -lstdc++
