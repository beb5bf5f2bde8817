check_LIBRARIES += tests/coll/libtrial.a
tests_coll_libtrial_a_SOURCES = tests/coll/invoke.c tests/coll/trial.c tests/coll/trial.h

check_PROGRAMS += tests/coll/arguments tests/coll/matrix tests/coll/operations \
    tests/coll/failures tests/coll/flight tests/coll/promises tests/coll/routes tests/coll/scarce
tests_coll_matrix_LDADD = tests/coll/libtrial.a $(TEST_LIBS)
tests_coll_arguments_LDADD = $(tests_coll_matrix_LDADD)
tests_coll_failures_LDADD = $(tests_coll_matrix_LDADD)
tests_coll_flight_LDADD = $(tests_coll_matrix_LDADD)
tests_coll_promises_LDADD = $(tests_coll_matrix_LDADD)
tests_coll_routes_LDADD = $(tests_coll_matrix_LDADD)

EXTRA_DIST += tests/coll/test_coll.py
