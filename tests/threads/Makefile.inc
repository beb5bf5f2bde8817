check_PROGRAMS += tests/threads/threads
tests_threads_threads_LDADD = $(P2P_TEST_LIBS)
check_PROGRAMS += tests/threads/slow_calls
tests_threads_slow_calls_LDADD = $(P2P_TEST_LIBS)
check_PROGRAMS += tests/threads/thread_ranks
EXTRA_DIST += tests/threads/test_threads.py
