check_PROGRAMS += tests/differential/random
tests_differential_random_SOURCES = tests/differential/program.h tests/differential/random.c \
    tests/differential/draw.c tests/differential/messages.c tests/differential/operation.c \
    tests/differential/pending.c tests/differential/collectives.c tests/differential/window.c
tests_differential_random_SOURCES += tests/differential/enqueued.c
tests_differential_random_SOURCES += tests/differential/wrong_access.c
EXTRA_DIST += tests/differential/test_differential.py
