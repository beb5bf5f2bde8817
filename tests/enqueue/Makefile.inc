check_PROGRAMS += tests/enqueue/calls tests/enqueue/collectives tests/enqueue/errors \
    tests/enqueue/every_collective tests/enqueue/graphs
tests_enqueue_every_collective_LDADD = tests/coll/libtrial.a $(TEST_LIBS)
EXTRA_DIST += tests/enqueue/python_stream.py tests/enqueue/queue.h tests/enqueue/test_enqueue.py
