check_PROGRAMS += tests/enqueue/calls tests/enqueue/collectives tests/enqueue/errors \
    tests/enqueue/every_collective tests/enqueue/graphs
tests_enqueue_every_collective_LDADD = tests/coll/libtrial.a $(TEST_LIBS)
check_PROGRAMS += tests/enqueue/calls_on_unknown_host
tests_enqueue_calls_on_unknown_host_SOURCES = tests/enqueue/calls.c
tests_enqueue_calls_on_unknown_host_LDFLAGS = -no-install -Wl,--no-as-needed
tests_enqueue_calls_on_unknown_host_LDADD = tests/p2p/libunknown_host.la $(TEST_LIBS)
EXTRA_DIST += tests/enqueue/python_stream.py tests/enqueue/queue.h tests/enqueue/test_enqueue.py
