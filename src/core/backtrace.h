/* Call stacks, by libunwind. */
#ifndef GPUMPI_CORE_BACKTRACE_H
#define GPUMPI_CORE_BACKTRACE_H

#include <stdbool.h>
#include <stddef.h>

/* Writes the calling thread's stack to standard error, a frame a line. */
void backtrace_print(void);

/* Stores the calling thread's return addresses, innermost first, and returns how many. Fast. */
int backtrace_collect(void **addresses, int capacity);

/* Names a return address that is on the calling thread's stack now. Returns false instead if it
 * lies in gpumpi or in a library of the host MPI, such as its Fortran bindings. Slow. */
bool backtrace_name_caller(void *address, char *name, size_t capacity);

#endif
