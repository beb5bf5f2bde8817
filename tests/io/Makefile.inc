check_PROGRAMS += tests/io/files
EXTRA_DIST += tests/io/test_io.py

check_LTLIBRARIES += tests/io/call_counter.la
tests_io_call_counter_la_SOURCES = tests/io/call_counter.c tests/io/call_counter.h
tests_io_call_counter_la_LDFLAGS = $(TEST_PRELOAD_LDFLAGS)
tests_io_call_counter_la_LIBADD = -ldl
check_PROGRAMS += tests/io/host_calls
tests_io_host_calls_LDFLAGS = $(AM_LDFLAGS) \
    -Wl,--no-as-needed,$(abs_builddir)/tests/io/.libs/call_counter.so \
    -Wl,-rpath,$(abs_builddir)/tests/io/.libs
EXTRA_tests_io_host_calls_DEPENDENCIES = tests/io/call_counter.la
