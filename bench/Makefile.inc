# Benchmarks use plain MPI and CUDA, never the library. bench/run finds them as bench/bench-*.
noinst_LIBRARIES += bench/libbench.a
bench_libbench_a_SOURCES = bench/support/bench.c bench/support/bench.h bench/support/buffer.c \
    bench/support/buffer.h bench/support/options.c bench/support/options.h
BENCH_LIBS = bench/libbench.a $(MPI_LIBS) $(CUDART_LIBS) $(CUDA_DRIVER_LIBS)

noinst_PROGRAMS += bench/bench-p2p
bench_bench_p2p_SOURCES = bench/p2p.c
bench_bench_p2p_LDADD = $(BENCH_LIBS)
