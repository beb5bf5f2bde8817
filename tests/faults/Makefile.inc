check_PROGRAMS += tests/faults/growth tests/faults/limits tests/faults/workload
EXTRA_DIST += tests/faults/test_faults.py tests/faults/sweep.py

check_LTLIBRARIES += tests/faults/libscarcity.la
tests_faults_libscarcity_la_SOURCES = tests/faults/scarcity.c
tests_faults_libscarcity_la_LDFLAGS = $(TEST_PRELOAD_LDFLAGS)
tests_faults_libscarcity_la_LIBADD = -ldl

check_PROGRAMS += tests/faults/backlog
tests_faults_backlog_LDFLAGS = -no-install
tests_faults_backlog_LDADD = tests/faults/libcounting.la $(TEST_LIBS)
check_LTLIBRARIES += tests/faults/libcounting.la
tests_faults_libcounting_la_SOURCES = tests/faults/counting.c tests/faults/counting.h
tests_faults_libcounting_la_LDFLAGS = -rpath /nowhere
