#ifndef GPUMPI_TESTS_COUNTING_H
#define GPUMPI_TESTS_COUNTING_H

/* How often MPI_Test has reached the host MPI. Not for threads. */
long long host_test_count(void);

/* How many ranks the host MPI has been asked to find in another group. */
long long host_translation_count(void);

#endif
