#ifndef GPUMPI_TESTS_COUNTING_H
#define GPUMPI_TESTS_COUNTING_H

/* How often MPI_Test has reached the host MPI. Not for threads. */
long long host_test_count(void);

#endif
