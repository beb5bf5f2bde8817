/* MPI 4.1's info keys for kinds of memory, on hosts of any age. mpi_memory_alloc_kinds lists what
 * an object takes. mpi_assert_memory_alloc_kinds is the program's promise to use only some; a host
 * drops the key, or a kind that it does not know, so gpumpi keeps it. Thread-safe.
 */
#ifndef GPUMPI_INTERCEPT_MEMORY_KINDS_H
#define GPUMPI_INTERCEPT_MEMORY_KINDS_H

#include "core/error.h"

/* `object` is a communicator, window or file. The wrappers call these for each function that gives
 * one hints, and that frees one. */
int memory_kinds_keep(const struct origin *object, MPI_Info hints);
void memory_kinds_forget(const struct origin *object);

/* Adds both keys to what the host's get_info gave; the assertion only if it can be honoured. */
int memory_kinds_report(const struct origin *object, MPI_Info info);

#endif
