check_PROGRAMS += tests/faults/growth tests/faults/workload
EXTRA_DIST += tests/faults/runs.txt tests/faults/sweep.py

check_LTLIBRARIES += tests/faults/libscarcity.la
tests_faults_libscarcity_la_SOURCES = tests/faults/scarcity.c
tests_faults_libscarcity_la_LDFLAGS = $(TEST_PRELOAD_LDFLAGS)
tests_faults_libscarcity_la_LIBADD = -ldl
