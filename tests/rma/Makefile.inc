RMA_FIXTURE = tests/rma/fixture.c tests/rma/fixture.h
EXTRA_DIST += tests/rma/test_rma.py

check_PROGRAMS += tests/rma/accumulates
tests_rma_accumulates_SOURCES = tests/rma/accumulates.c $(RMA_FIXTURE)

check_PROGRAMS += tests/rma/dynamic
tests_rma_dynamic_SOURCES = tests/rma/dynamic.c $(RMA_FIXTURE)

check_PROGRAMS += tests/rma/epochs
tests_rma_epochs_SOURCES = tests/rma/epochs.c $(RMA_FIXTURE) tests/sim/fixture.c
tests_rma_epochs_LDADD = $(TEST_LIBS) $(CUDA_DRIVER_LIBS)

check_PROGRAMS += tests/rma/failures
tests_rma_failures_SOURCES = tests/rma/failures.c $(RMA_FIXTURE)

check_PROGRAMS += tests/rma/flavors
tests_rma_flavors_SOURCES = tests/rma/flavors.c $(RMA_FIXTURE)

check_PROGRAMS += tests/rma/pieces
tests_rma_pieces_SOURCES = tests/rma/pieces.c $(RMA_FIXTURE)

check_LTLIBRARIES += tests/rma/refusing_host.la
tests_rma_refusing_host_la_SOURCES = tests/rma/refusing_host.c tests/rma/refusing_host.h
tests_rma_refusing_host_la_LDFLAGS = $(TEST_PRELOAD_LDFLAGS)
tests_rma_refusing_host_la_LIBADD = -ldl
check_PROGRAMS += tests/rma/host_refusals
tests_rma_host_refusals_LDFLAGS = $(AM_LDFLAGS) \
    -Wl,--no-as-needed,$(abs_builddir)/tests/rma/.libs/refusing_host.so \
    -Wl,-rpath,$(abs_builddir)/tests/rma/.libs
EXTRA_tests_rma_host_refusals_DEPENDENCIES = tests/rma/refusing_host.la

check_PROGRAMS += tests/rma/shadow
tests_rma_shadow_SOURCES = tests/rma/shadow.c $(RMA_FIXTURE)

check_PROGRAMS += tests/rma/threads
tests_rma_threads_SOURCES = tests/rma/threads.c $(RMA_FIXTURE)

check_PROGRAMS += tests/rma/transfers
tests_rma_transfers_SOURCES = tests/rma/transfers.c $(RMA_FIXTURE)

check_PROGRAMS += tests/rma/windows
tests_rma_windows_SOURCES = tests/rma/windows.c $(RMA_FIXTURE)
