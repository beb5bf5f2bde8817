check_PROGRAMS += tests/threads/threads
tests_threads_threads_LDADD = $(P2P_TEST_LIBS)
EXTRA_DIST += tests/threads/test_threads.py
