check_LIBRARIES += tests/memory/libexchange.a
tests_memory_libexchange_a_SOURCES = tests/memory/exchange.h tests/memory/exchange.c
MEMORY_TEST_LIBS = tests/memory/libexchange.a $(TEST_LIBS)

check_PROGRAMS += tests/memory/absent tests/memory/contexts tests/memory/kernels \
    tests/memory/kinds tests/memory/ordering tests/memory/reuse tests/memory/steady \
    tests/memory/callers tests/memory/mappings tests/memory/recovery
tests_memory_absent_LDADD = $(MPI_LIBS)
tests_memory_contexts_LDADD = $(MEMORY_TEST_LIBS) $(CUDA_DRIVER_LIBS)
tests_memory_kinds_LDADD = $(MEMORY_TEST_LIBS)
tests_memory_ordering_LDADD = $(MEMORY_TEST_LIBS)
tests_memory_callers_LDADD = $(MEMORY_TEST_LIBS)
tests_memory_mappings_LDADD = $(MEMORY_TEST_LIBS)
tests_memory_recovery_LDADD = $(MEMORY_TEST_LIBS)
tests_memory_reuse_LDADD = $(MEMORY_TEST_LIBS)

tests_memory_kernels_SOURCES = tests/memory/kernels.cu
tests_memory_kernels_LDADD = tests/memory/libexchange.a tests/support/libharness.a $(MPI_LIBS) \
    -L$(CUDA_LIBDIR) -lcudart_static -lstdc++ -lrt -ldl -lm

EXTRA_DIST += tests/memory/test_memory.py
