#ifndef GPUMPI_TESTS_IO_CALL_COUNTER_H
#define GPUMPI_TESTS_IO_CALL_COUNTER_H

/* How often the host MPI has been given MPI_File_iwrite_at_all. */
__attribute__((visibility("default"))) int calls_with_an_offset(void);

/* Has the host MPI's next MPI_Test call the function first. */
__attribute__((visibility("default"))) void before_next_test(void (*function)(void));

#endif
