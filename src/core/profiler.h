/* Where a library that defines MPI functions belongs, if it comes between gpumpi and the host MPI
 * in the search order, as a linked profiler does. Free of MPI's headers.
 */
#ifndef GPUMPI_CORE_PROFILER_H
#define GPUMPI_CORE_PROFILER_H

#include "core/loaded.h"

enum profiler_place {
    PROFILER_NONE,  /* the host MPI, or a tool whose PMPI name the host's table reaches */
    PROFILER_ABOVE, /* it calls the PMPI name, which is gpumpi's: it takes the program's calls */
    PROFILER_BELOW  /* it finds the host's function by dlsym: it takes gpumpi's calls */
};

/* `object` defines `name`, such as MPI_Send. */
enum profiler_place profiler_place(const struct loaded_object *object, const char *name);

/* The function that comes next after gpumpi under that name, if its place is below; else NULL. */
void *profiler_below(const char *name);

#endif
