check_PROGRAMS += tests/enqueue/calls tests/enqueue/collectives tests/enqueue/errors \
    tests/enqueue/graphs
EXTRA_DIST += tests/enqueue/python_stream.py tests/enqueue/queue.h tests/enqueue/test_enqueue.py
