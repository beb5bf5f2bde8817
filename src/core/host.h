/* The host MPI, reached through one table: host.Send(...) is its PMPI_Send.
 *
 * The library does not link libmpi, so it never chooses which MPI a program runs on. Include this
 * header instead of <mpi.h>. On Open MPI it turns predefined handles such as MPI_INT into table
 * look-ups, so they cannot be used in static initialisers or before host_resolve.
 *
 * HOST_HAS_<Name>, such as HOST_HAS_Isend_c, is defined for each function that mpi.h declares. The
 * MPI that runs may be older, so call a function from after MPI 3.1 only on behalf of the program's
 * own call to it, under HOST_HAS(Name), or through HOST_LARGE. An extension MPIX_Name is
 * host.X_Name.
 */
#ifndef GPUMPI_CORE_HOST_H
#define GPUMPI_CORE_HOST_H

#include <stdbool.h>

#include "core/host_headers.h"

#include "core/host_table.h"

extern struct host_mpi host;

/* The addresses of the host's data symbols, which the macros of mpi.h are redirected to. */
extern struct host_data host_data;

/* Loads the MPI that gpumpi was built with, if the program has none. Returns false if that fails.
 */
bool host_load(void);

/* Fills the table from the MPI that the program has loaded. Any thread may call it, many times. */
void host_resolve(void);

/* Its version and file; NULL before host_resolve. */
const char *host_name(void);

/* Whether the running MPI has a function of the table. A call to one that it lacks stops the job.
 */
#define HOST_HAS(name) host_has((const void *)host.name)
bool host_has(const void *function);

/* The host MPI's own definition of a function that the table lacks. Stops the process if none. */
void *host_symbol(const char *name);

/* The address of one of the host MPI's variables, or NULL. */
const void *host_variable(const char *name);

/* Whether the host MPI says that it takes CUDA memory by itself. */
bool host_supports_cuda(void);

/* Calls the large-count form of a function where the host has one. Elsewhere counts fit an int.
 * Not for functions that take arrays of counts (host_narrow.h). */
#ifdef HOST_HAS_Send_c
#define HOST_LARGE(name) host.name##_c
typedef MPI_Count host_count;
#else
#define HOST_LARGE(name) host.name
typedef int host_count;
#endif

#endif
