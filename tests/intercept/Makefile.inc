check_PROGRAMS += tests/intercept/arrays tests/intercept/pointers tests/intercept/exchange \
    tests/intercept/memory_kinds tests/intercept/worlds

check_PROGRAMS += tests/intercept/load_locally tests/intercept/without_libmpi
tests_intercept_load_locally_LDADD = -ldl
tests_intercept_without_libmpi_LDADD = -ldl

INTERCEPT_MODULE = -module -avoid-version -rpath /nowhere
check_LTLIBRARIES += tests/intercept/profiler.la tests/intercept/other_mpi.la \
    tests/intercept/exchange_module.la
tests_intercept_profiler_la_LDFLAGS = $(INTERCEPT_MODULE)
tests_intercept_profiler_la_LIBADD = $(MPI_LIBS)
tests_intercept_other_mpi_la_LDFLAGS = $(INTERCEPT_MODULE)
tests_intercept_exchange_module_la_SOURCES = tests/intercept/exchange.c
tests_intercept_exchange_module_la_CFLAGS = $(AM_CFLAGS)
tests_intercept_exchange_module_la_LDFLAGS = $(INTERCEPT_MODULE)
tests_intercept_exchange_module_la_LIBADD = $(MPI_LIBS) $(CUDART_LIBS)

LINKED_PROFILER = -Wl,--no-as-needed,$(abs_builddir)/tests/intercept/.libs/profiler.so \
    -Wl,-rpath,$(abs_builddir)/tests/intercept/.libs
check_PROGRAMS += tests/intercept/linked_profiler
tests_intercept_linked_profiler_SOURCES = tests/intercept/exchange.c
tests_intercept_linked_profiler_LDFLAGS = $(LINKED_PROFILER)
tests_intercept_linked_profiler_LDADD = $(MPI_LIBS) $(CUDART_LIBS)
EXTRA_tests_intercept_linked_profiler_DEPENDENCIES = tests/intercept/profiler.la
check_LTLIBRARIES += tests/intercept/next_profiler.la
tests_intercept_next_profiler_la_LDFLAGS = $(INTERCEPT_MODULE)
tests_intercept_next_profiler_la_LIBADD = -ldl
check_PROGRAMS += tests/intercept/linked_next_profiler
tests_intercept_linked_next_profiler_SOURCES = tests/intercept/exchange.c
tests_intercept_linked_next_profiler_LDFLAGS = $(LINKED_PROFILER:/profiler.so=/next_profiler.so)
tests_intercept_linked_next_profiler_LDADD = $(MPI_LIBS) $(CUDART_LIBS)
EXTRA_tests_intercept_linked_next_profiler_DEPENDENCIES = tests/intercept/next_profiler.la
check_LTLIBRARIES += tests/intercept/profiled_module.la
tests_intercept_profiled_module_la_SOURCES = tests/intercept/exchange.c
tests_intercept_profiled_module_la_CFLAGS = $(AM_CFLAGS)
tests_intercept_profiled_module_la_LDFLAGS = $(INTERCEPT_MODULE) $(LINKED_PROFILER)
# MPI comes through the profiler, since libtool would name it first.
tests_intercept_profiled_module_la_LIBADD = $(CUDART_LIBS)
EXTRA_tests_intercept_profiled_module_la_DEPENDENCIES = tests/intercept/profiler.la

EXTRA_DIST += tests/wheel/arrays.py tests/wheel/cases.py tests/wheel/visible.c scripts/test-wheel
EXTRA_DIST += tests/intercept/test_intercept.py tests/intercept/call_table.py
